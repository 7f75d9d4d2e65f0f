"""A training step, or a forward pass, as WebAssembly that a web page can run with no Python."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import NamedTuple

import numpy as np

from ..engine import Function, Node, Numeric, holding
from ..nn import without_side_effects
from ..optim import SGD, Optimizer, State
from .codegen import WEBASSEMBLY
from .compiled_step import CompiledStep, EagerStep
from .fingerprint import Fingerprint
from .native_step import NativeStep
from .tracing import CompileError, Instruction, Program, Symbol, Trace, symbol, variables

_RATE, _GRADIENT = "(learning rate)", "(gradient)"  # names that no optimiser's state has


class WasmProgram(NamedTuple):
    """A module whose function `run` is the driver's. `cells` tells where named vectors lie."""

    code: bytes
    memory: bytes  # what it holds at the start
    start: int  # the argument `memory` of `run`
    cells: dict[str, np.ndarray]  # a row for each number: its address, and its size in bytes


class WasmCompiler:
    """Compiles for batches like the one batch that `eager` has. The model does not change.

    The "weights" of each program are the optimiser's parameters, followed by the `buffers`.
    """

    def __init__(self, eager: EagerStep) -> None:
        fingerprint = Fingerprint(eager.loss_fn, eager.optimizer)
        self.eager, self.leaves, self.buffers = eager, fingerprint.leaves, fingerprint.buffers
        if fingerprint.has_user_code:  # a few steps, with all the checks of `compile=True`
            trial, plan = copy(eager), np.tile(np.arange(eager.batches.samples), (3, 1))
            trial.optimizer = copy(eager.optimizer)
            trial.optimizer.state = list(eager.optimizer.state)
            with self._undone(), np.errstate(all="ignore"):
                (steps := _WithoutWarning(trial)).run(plan, 0, 3, np.empty(3))
            if steps.hidden_state:
                raise CompileError(
                    f"The training step has hidden state: {steps.hidden_state}. A web page has no "
                    "Python to keep that state. Let the model and the loss depend only on the "
                    "batch and the parameters."
                )

    @contextmanager
    def _undone(self, evaluating: bool = False) -> Iterator[None]:
        with holding({x: x.snapshot() for x in self.leaves}), without_side_effects(evaluating):
            yield

    def step(self) -> WasmProgram:
        """Its cells are all "variables", the "weights", "gradients", and the learning "rates".

        There are no rates if the optimiser's update does not read its `lr`.
        """
        task = copy(self.eager)
        task.optimizer = _Instrumented(task.optimizer)
        with self._undone():  # a page measures the loss with `forward`, so a step need not
            trace = Trace(task, task.batches.X, task.batches.y, self.leaves, reports_loss=False)
            trace.finish()
        named = [(name, s) for own in trace.inputs for name, s in own.items()]
        rates = [s for name, s in named if name == _RATE]
        return _compiled(
            trace,
            variables=[s for name, s in named if name not in (_RATE, _GRADIENT)],
            weights=[s for name, s in named if name == ""],
            gradients=[s for name, s in named if name == _GRADIENT],
            rates=rates if _reads(trace.program, rates) else [],
        )

    def forward(self, loss_fn: Function, results: list[Node]) -> WasmProgram:
        """The loss of one sample, as after `.eval()`. Its cells are "weights" and "results".

        `loss_fn` puts the nodes that are wanted in the list `results`.
        """
        task = copy(self.eager)
        task.loss_fn, task.optimizer = loss_fn, SGD(task.optimizer.params, lr=0)  # with no state
        with self._undone(evaluating=True):
            trace = _ForwardTrace(task, task.batches.X[:1], task.batches.y[:1], self.leaves)
        weights = [own[""] for own in trace.inputs]
        return _compiled(trace, weights=weights, results=trace.store(results))

    def starting_values(self, optimizer: Optimizer) -> np.ndarray:
        """What the cells "variables" hold for training to go on from where `optimizer` is."""
        states = variables(optimizer, self.buffers)
        return np.concatenate([np.ravel(x) for own in states for x in own.values()], dtype=float)


class _Instrumented(Optimizer):
    """Another optimiser's update, with the learning rate and the gradient as variables."""

    def __init__(self, inner: Optimizer) -> None:
        self.inner, self.params = copy(inner), inner.params
        self.state = variables(inner)
        for own in self.state:  # tracing needs only each entry's shape and type
            own |= {_RATE: inner.lr, _GRADIENT: 0 * own.pop("")}

    def update(self, theta: Numeric, grad: Numeric, state: State) -> tuple[Numeric, State]:
        self.inner.lr = rate = state.pop(_RATE)
        del state[_GRADIENT]
        theta, state = self.inner.update(theta, grad, state)
        return theta, {**state, _RATE: rate, _GRADIENT: grad}


class _ForwardTrace(Trace):
    def store(self, results: list[Node]) -> Iterable[Symbol]:
        """In place of `finish`: copy `results` into new variables, and update nothing else."""
        parts = [symbol(node.snapshot()) for node in results]
        if self.task.on_values:  # a variable of bytecode is one number
            parts = [part[index] for part in parts for index in np.ndindex(part.shape)]
        stores, updates = {}, []
        for number, part in enumerate(parts, sum(map(len, self.inputs))):
            params = {"name": number}
            stores[str(number)] = Symbol("astype", (part,), part.shape, part.dtype, params)
            updates.append((number, self.listing.add(stores[str(number)])))
        self.inputs.append(stores)
        valid = self.listing.add(symbol(True))
        x, y = (Instruction("input", (), s.shape, s.dtype, s.params["name"]) for s in self.batch)
        instructions = tuple(self.listing.instructions)
        self.program = Program(instructions, x, y, self.loss_number, valid, tuple(updates))
        return stores.values()


class _WithoutWarning(CompiledStep):
    def _fall_back(self, reason: str) -> None:
        self.hidden_state = reason


def _reads(program: Program, inputs: list[Symbol]) -> bool:
    """Whether any of these variables is used for more than its own next value."""
    names = {s.params["name"] for s in inputs}
    code, copies = program.instructions, {number for _, number in program.updates}
    used = (code[arg] for number, i in enumerate(code) if number not in copies for arg in i.args)
    return any(i.op == "input" and i.detail in names for i in used)


def _compiled(trace: Trace, **groups: Iterable[Symbol]) -> WasmProgram:
    step = NativeStep([trace], WEBASSEMBLY)
    start = step.code.margin
    cells = {}
    for name, group in groups.items():
        rows: list[tuple[int, int]] = []
        for place in (step.code.variables[s.params["name"]] for s in group):
            offsets = np.tensordot(place.strides, np.indices(place.shape), 1)
            rows += [(start + place.offset + at, place.dtype.itemsize) for at in np.ravel(offsets)]
        cells[name] = np.array(rows, np.int32)
    unaligned = step.address - start - step.memory.ctypes.data
    memory = step.memory[unaligned:][: step.code.size + 2 * start]
    return WasmProgram(step.code.run, memory.tobytes(), start, cells)

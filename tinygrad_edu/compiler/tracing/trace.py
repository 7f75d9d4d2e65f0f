"""Record one training step, by running the engine's own code on symbols.

The parameters are lent symbols in place of their data. Then the user's loss, the engine's rules
and the optimiser's formula all run as usual, and leave a program behind.
"""

import itertools
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...engine import Builtin, Tensor, Value, gradients, order
from ...optim import SGD, Adam, Optimizer, State
from .program import Instruction, Listing, Program
from .symbols import FLOAT64, VIEWS, CompileError, Symbol, requirements, symbol

_LIBRARIES = (str(Path(__file__).parents[2]), str(Path(np.__file__).parent))


class EngineSteps(Protocol):
    """What the compiler needs from uncompiled training."""

    loss_fn: Any
    optimizer: Optimizer
    batches: Any
    on_values: bool

    def loss(self, x: Any, y: Any) -> Any: ...
    def run(self, plan: np.ndarray, start: int, stop: int, losses: np.ndarray) -> None: ...
    def require_gradient(self, grads: list[Any]) -> None: ...


class Recording(NamedTuple):
    program: Program
    constants: list[Any]


def variables(optimizer: Optimizer) -> list[State]:
    """All that a step changes: for each parameter its data, under "", and the optimiser's state."""
    thetas = [p.snapshot() for p in optimizer.params]
    return [
        {"": theta, **(state or optimizer.initial_state(theta))}
        for theta, state in zip(thetas, optimizer.state, strict=True)
    ]


class Forward:
    """The loss of one batch of `rows` samples, on symbols."""

    def __init__(self, steps: EngineSteps, rows: int) -> None:
        self.steps, self.optimizer = steps, steps.optimizer
        numbers = itertools.count()
        self.inputs = [
            {name: _input(next(numbers), data) for name, data in own.items()}
            for own in variables(self.optimizer)
        ]
        self.batch = [
            Symbol("input", (), (rows, *data.shape[1:]), data.dtype, {"name": name})
            for name, data in (("x", steps.batches.X), ("y", steps.batches.y))
        ]
        self.listing = Listing()
        self.requirements: list[Symbol] = []
        with self._recording():
            for p, own in zip(self.optimizer.params, self.inputs, strict=True):
                _hide_gradient(p, own[""])
            self.loss = steps.loss(
                *map(_values if steps.on_values else Tensor.constant, self.batch)
            )
            held = zip(self.optimizer.params, self.inputs, strict=True)
            if any(p.snapshot() is not own[""] for p, own in held):
                raise CompileError("The loss changes a parameter. Leave that to a callback.")
            self.loss_number = self._add_loss(symbol(self.loss.snapshot()).reshape(()))
        own_inputs = {*self.batch, *(own[""] for own in self.inputs)}
        if not own_inputs.issuperset(self.listing.inputs):
            raise CompileError(
                "The loss uses a value from an earlier step, such as a running mean or a .grad. "
                "Compute it before the training or in a callback, or use compile=False."
            )
        self.instructions = self.listing.instructions.copy()
        self.constants = self.listing.constants.copy()

    def _add_loss(self, loss: Symbol) -> int:
        """It is read after the update, so it must not be a mere view of a parameter."""
        number = self.listing.add(loss)
        while (base := self.listing.instructions[number]).op in VIEWS:
            number = base.args[0]
        copy = Symbol("astype", (loss,), (), loss.dtype, {"copy": True})
        return self.listing.add(copy if base.op == "input" else loss)

    @contextmanager
    def _recording(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(requirements.reset, requirements.set(self.requirements))
            for p, own in zip(self.optimizer.params, self.inputs, strict=True):
                stack.enter_context(p.holding(own[""]))
            with explaining_refusals():
                yield

    @cached_property
    def wiring(self) -> list[Any] | None:
        """Where the gradients go. None if a user's rule is on the way, as that may do anything."""
        nodes = order(self.loss)
        if not all(node.op is None or isinstance(node.op, Builtin) for node in nodes):
            return None
        number = {node: i for i, node in enumerate(nodes)}.get
        edges = [(node.op, *map(number, node.sources)) for node in nodes]
        return [*edges, *map(number, self.optimizer.params)]

    def trial_update(self) -> Listing:
        """The optimiser's step on one parameter, with any gradient."""
        listing, own = Listing(), self.inputs[0]
        if type(self.optimizer) in (SGD, Adam):  # known to be the same at each call
            return listing
        with explaining_refusals():
            for _, next_value in self._updated(own, own[""]):
                listing.add(next_value)
        return listing

    def with_update(self) -> Recording:
        """Go on through the backward pass and the optimiser's step."""
        with self._recording():
            shape, dtype = np.shape(self.loss.snapshot()), symbol(self.loss.snapshot()).dtype
            seed = symbol(1.0 if isinstance(self.loss, Value) else np.ones(shape, dtype))
            totals = gradients(order(self.loss), seed)
            grads = [totals.get(p, p.peek_grad()) for p in self.optimizer.params]
            self.steps.require_gradient(grads)
            updates = [
                (variable.params["name"], self.listing.add(next_value))
                for own, grad in zip(self.inputs, grads, strict=True)
                if grad is not None
                for variable, next_value in self._updated(own, grad)
            ]
            valid = symbol(True)
            for holds in self.requirements:
                valid = valid & holds.min() if holds.size else valid
            valid_number = self.listing.add(valid)
        x, y = (Instruction("input", (), s.shape, s.dtype, s.params["name"]) for s in self.batch)
        instructions = tuple(self.listing.instructions)
        program = Program(instructions, x, y, self.loss_number, valid_number, tuple(updates))
        return Recording(program, self.listing.constants)

    def _updated(self, own: State, grad: Any) -> Iterator[tuple[Symbol, Symbol]]:
        state = dict(own)
        theta, grad = state.pop(""), symbol(grad)
        if grad.dtype != theta.dtype:
            grad = grad.astype(theta.dtype)
        theta, state = self.optimizer.update(theta, grad, state)
        results = {"": theta, **state}
        for name in own.keys() | results.keys():
            if name not in own or name not in results or own[name].shape != np.shape(results[name]):
                raise CompileError(
                    f"The optimiser's update changes the shape of {name or 'a parameter'!r}, or "
                    "adds or drops it. Let initial_state give every entry, in its final shape."
                )
        for name, variable in own.items():
            # A copy of its own, so that it can be written straight into the variable's place.
            result, shape, dtype = (symbol(results[name]),), variable.shape, variable.dtype
            yield variable, Symbol("astype", result, shape, dtype, variable.params)


@contextmanager
def explaining_refusals() -> Iterator[None]:
    """Whatever a symbol cannot do becomes a CompileError that points at the user's line."""
    try:
        yield
    except CompileError as error:
        raise CompileError(f"{error}{_users_line(error)}") from error
    except AttributeError as error:
        if not isinstance(error.obj, Symbol):
            raise
        message = f"The method .{error.name} cannot be compiled. Use the library's ops."
        raise CompileError(f"{message}{_users_line(error)}") from error


def _hide_gradient(p: Any, theta: Symbol) -> None:
    """While the loss runs, `.grad` is that of the step before, which is not known."""
    unknown = Symbol("input", (), theta.shape, theta.dtype, {"name": "grad"}, theta.weak)
    if isinstance(p, Value):
        p.grad = unknown
    else:
        p.receive(unknown)


def _input(number: int, data: Any) -> Symbol:
    if not isinstance(data, int | float | np.ndarray | np.generic):
        raise CompileError(
            f"An optimiser compiles if its state is numbers and arrays, but it holds {data!r}. "
            "Start with zeros, or use compile=False."
        )
    weak = isinstance(data, int | float) and not isinstance(data, np.generic)
    dtype = getattr(data, "dtype", FLOAT64)
    return Symbol("input", (), getattr(data, "shape", ()), dtype, {"name": number}, weak)


def _values(batch: Symbol, key: tuple[int, ...] = ()) -> Any:
    if len(key) < batch.ndim:
        return [_values(batch, (*key, i)) for i in range(batch.shape[len(key)])]
    value = Value(0.0)
    value.assign(Symbol("index", (batch,), (), FLOAT64, {"key": key}, weak=True))
    return value


def _users_line(error: BaseException | None) -> str:
    """The innermost line of the user's own code on the way to an error."""
    frames: list[traceback.FrameSummary] = []
    while error is not None:
        frames += traceback.extract_tb(error.__traceback__)
        error = error.__cause__
    for frame in reversed(frames):
        if not frame.filename.startswith(_LIBRARIES) and not frame.filename.endswith(
            "contextlib.py"
        ):
            return f'\n  File "{frame.filename}", line {frame.lineno}\n    {frame.line}'
    return ""

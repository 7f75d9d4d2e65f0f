"""Trace one training step, by running the engine's own code on symbols.

For a while the parameters hold symbols in place of their data. The user's loss, the engine's rules
and the optimiser's update all run as usual, and the ops that they call form a program.
"""

import itertools
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np

from ...engine import Builtin, DataValue, Node, Numeric, Tensor, Value, gradients, holding, order
from ...nn import Buffer
from ...optim import Optimizer, State
from .live_state import HiddenState, hiding_gradient, hiding_state
from .program import Instruction, Listing, Program
from .symbols import FLOAT64, VIEWS, CompileError, Symbol, requirements, symbol

_LIBRARIES = (str(Path(__file__).parents[2]), str(Path(np.__file__).parent))


class Task(Protocol):
    """What is trained."""

    optimizer: Optimizer
    on_values: bool  # the batches are lists of Values, not Tensors

    def loss(self, x: Numeric, y: Numeric) -> Node: ...
    def require_gradient(self, grads: list[Numeric]) -> None: ...


def variables(optimizer: Optimizer, buffers: Sequence[Buffer] = ()) -> list[State]:
    """All that a step changes: for each parameter its data, under "", and the optimiser's state.

    The layers' buffers come last.
    """
    thetas = [p.snapshot() for p in optimizer.params]
    return [
        {"": theta, **(state or optimizer.initial_state(theta))}
        for theta, state in zip(thetas, optimizer.state, strict=True)
    ] + [{"": buffer.snapshot()} for buffer in buffers]


class Trace:
    """A step on batches shaped like `x` and `y`. `leaves` are those that the loss can reach.

    The constructor traces the forward pass, and `finish` the backward pass and the update.
    Without `reports_loss`, the program reports 0, and computes only what the gradients need.
    """

    program: Program
    has_user_rules: bool  # whether the user's code also runs in the backward pass or the update

    def __init__(
        self,
        task: Task,
        x: np.ndarray,
        y: np.ndarray,
        leaves: Sequence[Node],
        reports_loss: bool = True,
    ) -> None:
        self.task, self.optimizer = task, task.optimizer
        self.buffers = [leaf for leaf in leaves if isinstance(leaf, Buffer)]
        if task.on_values and any(buffer.shape for buffer in self.buffers):
            raise CompileError("Batch norm compiles in a network of Tensors, but not of Values.")
        numbers = itertools.count()
        self.inputs = [
            {name: _input(next(numbers), data) for name, data in own.items()}
            for own in variables(self.optimizer, self.buffers)
        ]
        self.batch = [_input("x", x), _input("y", y)]
        self.held = {leaf: leaf.snapshot() for leaf in leaves}
        moving = [*self.optimizer.params, *self.buffers]
        self.held |= {leaf: own[""] for leaf, own in zip(moving, self.inputs, strict=True)}
        self.listing = Listing()
        self.requirements: list[Symbol] = []
        with self._tracing():
            self.loss = task.loss(*map(_values if task.on_values else Tensor.constant, self.batch))
            reported = symbol(self.loss.snapshot()).reshape(()) if reports_loss else symbol(0.0)
            self.loss_number = self._add_loss(reported)
            self.buffer_updates = []
            for buffer in self.buffers:
                if (now := buffer.snapshot()) is not (variable := self.held[buffer]):
                    number = self.listing.add(_next_value(variable, now))
                    self.buffer_updates.append((variable.params["name"], number))
                    buffer.assign(variable)

    @contextmanager
    def _tracing(self) -> Iterator[None]:
        """Afterwards every leaf is as it was, whatever the user's code did to it."""
        with ExitStack() as stack:
            stack.callback(requirements.reset, requirements.set(self.requirements))
            stack.enter_context(hiding_state(self.optimizer))
            stack.enter_context(holding(self.held))
            stack.enter_context(hiding_gradient([leaf for leaf in self.held if leaf.requires_grad]))
            with explaining_refusals():
                yield
            for leaf, data in self.held.items():
                now = leaf.snapshot()
                if now is not data and Symbol in (type(now), type(data)):
                    raise HiddenState(f"the step itself changes {leaf.label or 'a leaf'!r}")

    def _add_loss(self, loss: Symbol) -> int:
        """It is read after the update, so it must not be a mere view of a parameter."""
        number = self.listing.add(loss)
        while (base := self.listing.instructions[number]).op in VIEWS:
            number = base.args[0]
        copy = Symbol("astype", (loss,), (), loss.dtype, {"copy": True})
        return self.listing.add(copy if base.op == "input" else loss)

    def finish(self) -> None:
        nodes = order(self.loss)
        self.has_user_rules = type(self.optimizer).__module__ != Optimizer.__module__ or any(
            node.op is not None and not isinstance(node.op, Builtin) for node in nodes
        )
        loss = symbol(self.loss.snapshot())
        seed = symbol(1.0 if isinstance(self.loss, Value) else np.ones(loss.shape, loss.dtype))
        with self._tracing():
            totals = gradients(nodes, seed)
            # A Value that the loss does not reach has the gradient 0, and a Tensor has none.
            grads = [
                totals.get(p, 0.0 if isinstance(p, Value) else None) for p in self.optimizer.params
            ]
            self.task.require_gradient(grads)
            updates = self.buffer_updates + [
                (variable.params["name"], self.listing.add(next_value))
                for own, grad in zip(self.inputs, grads, strict=False)
                if grad is not None
                for variable, next_value in self._updated(own, grad)
            ]
            valid = symbol(True)
            for holds in self.requirements:
                valid = valid & holds.min() if holds.size else valid
            valid_number = self.listing.add(valid)
        x, y = (Instruction("input", (), s.shape, s.dtype, s.params["name"]) for s in self.batch)
        instructions = tuple(self.listing.instructions)
        self.program = Program(instructions, x, y, self.loss_number, valid_number, tuple(updates))

    def _updated(self, own: State, grad: Numeric) -> Iterator[tuple[Symbol, Symbol]]:
        """Each of one parameter's variables, with its next value."""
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
            yield variable, _next_value(variable, results[name])


def _next_value(variable: Symbol, result: Numeric) -> Symbol:
    """A copy of its own, so that it can be written straight into the variable's place."""
    return Symbol("astype", (symbol(result),), variable.shape, variable.dtype, variable.params)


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


def _input(name: int | str, data: object) -> Symbol:
    if isinstance(data, np.ndarray | np.generic):
        return Symbol("input", (), data.shape, data.dtype, {"name": name})
    if isinstance(data, int | float):
        return Symbol("input", (), (), FLOAT64, {"name": name}, weak=True)
    raise CompileError(
        f"An optimiser compiles if its state is numbers and arrays, but it holds {data!r}. "
        "Start with zeros, or use compile=False."
    )


def _values(batch: Symbol, key: tuple[int, ...] = ()) -> Value | list:
    if len(key) < batch.ndim:
        return [_values(batch, (*key, i)) for i in range(batch.shape[len(key)])]
    value = DataValue(0.0)
    value.assign(Symbol("index", (batch,), (), FLOAT64, {"key": key}, weak=True))
    return value


def _users_line(error: BaseException | None) -> str:
    """The innermost line of the user's own code in an error's traceback."""
    frames: list[traceback.FrameSummary] = []
    while error is not None:
        frames += traceback.extract_tb(error.__traceback__)
        error = error.__cause__
    for frame in reversed(frames):
        file = frame.filename
        if not file.startswith(_LIBRARIES) and not file.endswith("contextlib.py"):
            return f'\n  File "{file}", line {frame.lineno}\n    {frame.line}'
    return ""

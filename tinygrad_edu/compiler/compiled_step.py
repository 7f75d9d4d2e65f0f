"""Take training steps in machine code, wherever that gives the weights that the engine would.

A step with hidden state is left to the engine. So is any unusual step, such as one with a label
out of range or a first NaN: the engine's errors, warnings and rules then apply unchanged.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from ..engine import Node, Numeric
from ..garbage_collector import garbage_collector_paused
from ..optim import Optimizer, State
from .codegen import require_llvm
from .fingerprint import Fingerprint
from .native_step import NativeStep
from .tracing import CompileError, HiddenState, Task, Trace, variables


class EagerStep(Task, Protocol):
    """Uncompiled training."""

    loss_fn: Callable[[Numeric, Numeric], Node]
    batches: Any  # a training.Batches

    def run(self, plan: np.ndarray, start: int, stop: int, losses: np.ndarray) -> None: ...


@cache
def _blas() -> ThreadpoolController:
    """NumPy's BLAS is not the one that machine code calls. If a trial woke its threads, they would
    compete for the cores for the next tenth of a second."""
    return ThreadpoolController().select(user_api="blas")


class CompiledStep:
    """Has the `run` and `refresh` of the `EagerStep` that it is made from."""

    native: NativeStep
    fingerprint: Fingerprint

    def __init__(self, eager: EagerStep) -> None:
        require_llvm()
        for name in ("step", "zero_grad", "commit"):
            method = getattr(eager.optimizer, name)
            if getattr(method, "__func__", None) is not getattr(Optimizer, name):
                raise CompileError(
                    f"An optimiser compiles if it defines `update`, and leaves `{name}` alone."
                )
        self.eager, self.optimizer, self.batches = eager, eager.optimizer, eager.batches
        self.traces: dict[int, Trace] = {}  # by the number of rows: a last batch may have fewer
        self.changed_state: set[int] = set()  # the batch sizes whose latest trial did so
        self.has_moved = self.has_diverged = False
        self.hidden_state = ""  # what it is, if there is any

    @garbage_collector_paused()
    def refresh(self) -> None:
        """A callback has run. If it changed anything that the step depends on, trace again."""
        if self.traces and self.fingerprint.has_user_code and not self.fingerprint.changed():
            with suppress(HiddenState, CompileError):
                self._check_same_trace(self.batches.size)
                return self.native.use_samples(self.batches.X, self.batches.y)
        self.traces.clear()

    def run(self, plan: np.ndarray, start: int, stop: int, losses: np.ndarray) -> None:
        per_epoch, limit = self.batches.per_epoch, stop
        while start < stop and not self.hidden_state:
            if self.batches.rows(start) not in self.traces:
                if not self._compile_or_step(plan, start, losses):
                    start += 1
                self.has_moved = True
                continue
            # A smaller last batch gets its own trial, when its turn comes.
            last = start - start % per_epoch + per_epoch - 1
            if self.batches.rows(last) not in self.traces:
                limit = min(limit, last)
            reached = self._try(plan, range(start, limit), losses)
            if reached == limit:
                start, limit = limit, stop
            elif reached > start:
                limit = reached
            else:
                self.eager.run(plan, start, start + 1, losses)
                self.has_diverged |= not np.isfinite(losses[start])
                start, limit = start + 1, stop
        self.eager.run(plan, start, stop, losses)  # what is left, if there is hidden state

    def _try(self, plan: np.ndarray, steps: range, losses: np.ndarray) -> int:
        """Take all these steps and return their end, or take none and say how far to try next."""
        before = self.native.flatten(self._variables())
        reached, after = self.native.run(before, plan, steps, losses, strict=not self.has_diverged)
        if reached < steps.stop:
            return reached
        if (nans := _nans(after)) and nans > _nans(before):
            return (steps.start + steps.stop) // 2  # it may be a 0 × ∞, which the engine resolves
        states, count = self.native.unflatten(after), len(self.optimizer.params)
        self.optimizer.commit([(i, state.pop(""), state) for i, state in enumerate(states[:count])])
        for buffer, state in zip(self.fingerprint.buffers, states[count:], strict=True):
            buffer.assign(state[""])
        self.optimizer.zero_grad()
        return steps.stop

    def _variables(self) -> list[State]:
        return variables(self.optimizer, self.fingerprint.buffers)

    @garbage_collector_paused()
    def _compile_or_step(self, plan: np.ndarray, step: int, losses: np.ndarray) -> bool:
        """Compile for this step's batch size and return True, or let the engine take the step."""
        rows = self.batches.rows(step)
        try:
            if not self.traces:
                self.fingerprint = Fingerprint(self.eager.loss_fn, self.optimizer)
                self.fingerprint.require_complete()
            if not self.fingerprint.has_user_code:  # as in an estimator: there is nothing to check
                self._compile(self.batches.size, self.batches.rows(-1))
                return True
            # A trial on real numbers. If it changes any state it is kept, so that no draw is lost.
            undo = self._checkpoint()
            with _blas().limit(limits=1):
                self.eager.run(plan, step, step + 1, losses)
            if name := self.fingerprint.changed():
                if rows in self.changed_state:  # a single change may only have filled a cache
                    self._fall_back(f"each step changes {name!r}")
                self.changed_state.add(rows)
                self.traces.clear()
                return False
            self.changed_state.discard(rows)
            if not self.traces and rows < self.batches.size:
                return False  # machine code needs the full size, so start with the next epoch
            expected = self._variables()
            undo()
            self._compile(rows)
            self._check_same_trace(rows)
            self._check_same_numbers(plan, step, losses[step], expected)
            return True
        except (HiddenState, CompileError) as error:
            if isinstance(error, CompileError) and not self.has_moved:
                raise
            self._fall_back(str(error))
        self.eager.run(plan, step, step + 1, losses)
        return False

    def _checkpoint(self) -> Callable[[], None]:
        """A function that undoes a step without hidden state."""
        optimizer = self.optimizer
        moves = [(i, p.snapshot(), optimizer.state[i]) for i, p in enumerate(optimizer.params)]
        grads = {leaf: leaf.peek_grad() for leaf in self.fingerprint.leaves if leaf.requires_grad}
        buffers = {buffer: buffer.snapshot() for buffer in self.fingerprint.buffers}

        def undo() -> None:
            optimizer.commit(moves)
            for buffer, data in buffers.items():
                buffer.assign(data)
            for leaf, grad in grads.items():
                leaf.zero_grad()
                if grad is not None:
                    leaf.receive(grad)

        return undo

    def _fall_back(self, reason: str) -> None:
        self.hidden_state = reason
        self.traces.clear()
        warnings.warn(
            f"Training goes on without compiling, which is slower, because: {reason}\nTo compile, "
            "use nn.Dropout or pass random draws in X, and keep other state in a callback or in "
            "the optimiser's initial_state. To silence this, use compile=False.",
            stacklevel=6,  # the call of `train`
        )

    def _trace(self, rows: int) -> Trace:
        X, y = self.batches.X[:rows], self.batches.y[:rows]
        return Trace(self.eager, X, y, self.fingerprint.leaves)

    def _compile(self, *sizes: int) -> None:
        for rows in dict.fromkeys(sizes):
            self.traces[rows] = self._trace(rows)
            self.traces[rows].finish()
        self.native = NativeStep(list(self.traces.values()))
        self.native.use_samples(self.batches.X, self.batches.y)

    def _check_same_trace(self, rows: int) -> None:
        """State outside the fingerprint, such as an unseeded generator, gives another trace."""
        first, second = self.traces[rows], self._trace(rows)
        if first.has_user_rules:
            second.finish()
        if op := second.listing.first_difference(first.listing):
            raise HiddenState(f"the step differs from call to call, at the op {op!r}")
        if name := self.fingerprint.changed():
            raise HiddenState(f"some steps change {name!r}")

    def _check_same_numbers(
        self, plan: np.ndarray, step: int, loss: float, expected: list[State]
    ) -> None:
        """Code may take another path on symbols than on numbers, so compare with the trial."""
        trace, losses = self.traces[self.batches.rows(step)], np.empty(step + 1)
        before = self.native.flatten(self._variables())
        reached, after = self.native.run(before, plan, range(step, step + 1), losses, strict=True)
        if reached == step:  # an unusual step, which machine code leaves to the engine
            return
        pairs = [(losses[step], loss)]
        if trace.has_user_rules:
            pairs += zip(after, self.native.flatten(expected), strict=True)
        has_float32 = np.dtype(np.float32) in {i.dtype for i in trace.program.instructions}
        tolerance = 1e-2 if has_float32 else 1e-6  # far above rounding
        with np.errstate(all="ignore"):
            for a, b in pairs:
                if np.linalg.norm(a - b) > tolerance * (1 + np.linalg.norm(b)):
                    raise HiddenState("the step gives other numbers when it is traced")


def _nans(data: list[Numeric]) -> int:
    return sum(x != x if type(x) is float else int(np.count_nonzero(x != x)) for x in data)

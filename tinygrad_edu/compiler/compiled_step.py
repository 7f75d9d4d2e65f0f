"""Take training steps in machine code.

The code works on its own copy of the parameters. Whatever is unusual, such as a label out of
range or a first NaN, is left to the engine: its errors, warnings and rules then apply unchanged.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..optim import SGD, Adam
from .codegen import ALIGNMENT, processor, require_llvm, tape
from .repeating import difference, record
from .scheduling import arrays
from .tracing import FLOAT64, EngineSteps, Forward, variables


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Symbols form no cycles, yet searching them for some would double the time to record."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class CompiledSteps:
    """Has the `run` and `refresh` of the `EngineSteps` that it is made from."""

    def __init__(self, engine: EngineSteps) -> None:
        self.engine, self.optimizer, self.batches = engine, engine.optimizer, engine.batches
        require_llvm()
        self.has_warned = False
        self._prepare()

    @_collector_paused()
    def _prepare(self) -> None:
        """Record the step afresh, so that nothing that the loss has captured is stale."""
        batches = self.batches
        sizes = [size for size in (batches.size, batches.samples % batches.size) if size]
        self.forwards, recordings = zip(*(record(self.engine, size) for size in sizes), strict=True)
        self.settings = _settings(self.optimizer)
        data = [item for own in variables(self.optimizer) for item in own.values()]
        image = np.empty(0, np.uint8)
        if self.engine.on_values:
            code, image = tape.build(recordings, len(data))
        else:
            types = tuple((np.shape(item), getattr(item, "dtype", FLOAT64)) for item in data)
            code = arrays.build(tuple(r.program for r in recordings), types, processor())
        self.code = code
        self.memory = np.zeros(code.size + 2 * code.margin + ALIGNMENT, np.uint8)
        start = code.margin - self.memory.ctypes.data % -ALIGNMENT
        self.address = self.memory.ctypes.data + start
        self.memory[start : start + len(image)] = image
        for recording, places in zip(recordings, code.constants, strict=True):
            for number, place in places.items():
                place.within(self.memory, start)[...] = recording.constants[number]
        self.variables = [place.within(self.memory, start) for place in code.variables]
        self.stale = False
        self._read_samples()

    def _read_samples(self) -> None:
        self.X = np.asarray(self.batches.X, self.code.steps[0].x.dtype)
        self.y = np.asarray(self.batches.y, self.code.steps[0].y.dtype)

    def refresh(self) -> None:
        self.stale = True

    @_collector_paused()
    def _is_unchanged(self) -> bool:
        """Most of the time to record Values goes to the backward pass, so first check the rest."""
        if not self.engine.on_values or type(self.optimizer) not in (SGD, Adam):
            return False
        pairs = ((old, Forward(self.engine, len(old.batch[0]))) for old in self.forwards)
        return (
            self.settings == _settings(self.optimizer)
            and all(old.wiring is not None for old in self.forwards)
            and all(not difference(old, new) and old.wiring == new.wiring for old, new in pairs)
        )

    def run(self, plan: np.ndarray, start: int, stop: int, losses: np.ndarray) -> None:
        if self.stale and self._is_unchanged():
            self._read_samples()
        elif self.stale:
            self._prepare()
        self.stale = False
        limit = stop
        while start < stop:
            reached = self._try(plan, start, limit, losses)
            if reached == limit:
                start, limit = limit, stop
            elif reached > start:
                limit = reached
            else:
                self.engine.run(plan, start, start + 1, losses)
                self.has_warned |= not np.isfinite(losses[start])
                start, limit = start + 1, stop

    def _try(self, plan: np.ndarray, start: int, stop: int, losses: np.ndarray) -> int:
        """Take all these steps and return `stop`, or take none and say how far to try next."""
        before = variables(self.optimizer)
        data = [item for own in before for item in own.values()]
        for view, item in zip(self.variables, data, strict=True):
            view[...] = item
        pointers = [array.ctypes.data for array in (self.X, self.y, plan, losses)]
        samples, watch = self.batches.samples, not self.has_warned
        reached = self.code.run(self.address, *pointers, start, stop, samples, watch)
        if reached < stop:
            return reached
        after = [
            view.copy() if isinstance(item, np.ndarray | np.generic) else view.item()
            for view, item in zip(self.variables, data, strict=True)
        ]
        if (nans := _nans(after)) and nans > _nans(data):
            return (start + stop) // 2  # it may be a 0 × ∞ inside a matrix product
        results = iter(after)
        states = [{name: next(results) for name in own} for own in before]
        self.optimizer.commit([(i, state.pop(""), state) for i, state in enumerate(states)])
        self.optimizer.zero_grad()
        return stop


def _nans(data: list[Any]) -> int:
    return sum(x != x if type(x) is float else int(np.count_nonzero(x != x)) for x in data)


def _settings(optimizer: Any) -> str:
    return repr({k: v for k, v in vars(optimizer).items() if k not in ("params", "state")})

"""A traced step as machine code, with the block of memory that it works in."""

from collections.abc import Sequence

import numpy as np

from ..engine import Numeric
from ..optim import State
from .codegen import ALIGNMENT, Processor, bytecode, processor
from .scheduling import build
from .tracing import Trace


class NativeStep:
    """Made from one trace, or from two if the last batch of an epoch is smaller."""

    def __init__(self, traces: Sequence[Trace], target: Processor | None = None) -> None:
        target = target or processor()
        inputs, constants = traces[0].inputs, [trace.listing.constants for trace in traces]
        programs = tuple(trace.program for trace in traces)
        self.names = [list(own) for own in inputs]
        types = tuple((s.shape, s.dtype) for own in inputs for s in own.values())
        if traces[0].task.on_values:
            code, image = bytecode.build(programs, constants, len(types), target)
        else:
            code, image = build(programs, types, target), np.empty(0, np.uint8)
        self.code = code
        self.memory = np.zeros(code.size + 2 * code.margin + ALIGNMENT, np.uint8)
        start = code.margin - self.memory.ctypes.data % -ALIGNMENT
        self.address = self.memory.ctypes.data + start
        self.memory[start : start + len(image)] = image
        for numbers, places in zip(constants, code.constants, strict=True):
            for number, place in places.items():
                place.within(self.memory, start)[...] = numbers[number]
        self.views = [place.within(self.memory, start) for place in code.variables]

    def use_samples(self, X: np.ndarray, y: np.ndarray) -> None:
        step = self.code.steps[0]
        self.X, self.y = np.asarray(X, step.x.dtype), np.asarray(y, step.y.dtype)

    def flatten(self, variables: list[State]) -> list[Numeric]:
        return [own[name] for own, keys in zip(variables, self.names, strict=True) for name in keys]

    def unflatten(self, data: list[Numeric]) -> list[State]:
        items = iter(data)
        return [{name: next(items) for name in keys} for keys in self.names]

    def run(
        self, data: list[Numeric], plan: np.ndarray, steps: range, losses: np.ndarray, strict: bool
    ) -> tuple[int, list[Numeric]]:
        """Take steps from the variables `data`. Returns the step reached, and the variables.

        It stops early, with variables that are of no use, at an index that is out of range or,
        if `strict`, at a loss that is not finite.
        """
        for view, item in zip(self.views, data, strict=True):
            view[...] = item
        pointers = [array.ctypes.data for array in (self.X, self.y, plan, losses)]
        reached = self.code.run(
            self.address, *pointers, steps.start, steps.stop, len(self.X), strict
        )
        return reached, [
            view.copy() if isinstance(item, np.ndarray | np.generic) else view.item()
            for view, item in zip(self.views, data, strict=True)
        ]

"""Register tiling of a matrix product, chosen by a cost model in processor cycles.

A small product is a loop over rows, columns and the shared axis. Vectors may run along any of the
three. A tile of the other two keeps its totals in registers, so each load serves several of them.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from ..codegen import Body, Kernel, Loop, Memory, Place, Processor, Reduction, Transpose, blas

_BLAS_FROM = 3_000_000  # multiplications; below this, its packing and threads cost too much
_LATENCY = 4  # cycles before the result of a multiply-add can be used again
_PER_CYCLE = 2  # multiply-adds, and loads, that can start in one cycle
_REPACK = 0.8  # cycles to move one number into another layout
_ADD_LANES = 3  # cycles to add up the lanes of one vector
_ROUND_TRIP = 3  # cycles to store a vector, and to load it again later


class Tiling(NamedTuple):
    cycles: float
    axis: int  # of the vectors
    tile: dict[int, int]
    overlaps: bool


class Product:
    """a @ b, which is instruction `number`, as a sum over the axes (…, rows, columns, shared)."""

    def __init__(
        self,
        a: Place,
        b: Place,
        shape: tuple[int, ...],
        number: int,
        memory: Memory,
        processor: Processor,
    ) -> None:
        self.operands, self.shape, self.number, self.memory = [a, b], shape, number, memory
        self.space = (*shape, a.shape[-1])
        self.shared = len(shape)
        registers = processor.registers
        self.registers = min(registers, registers * memory.dtype.itemsize // a.dtype.itemsize)
        self.is_large = processor.is_host and (
            len(shape) == 2 and min(self.space) > 16 and math.prod(self.space) >= _BLAS_FROM
        )
        self.tilings = sorted(self._tilings(), key=lambda tiling: tiling.cycles)
        self.tilings = self.tilings or [Tiling(0, self.shared, {}, False)]  # the result is empty

    def alone(self) -> tuple[list[Kernel], Place]:
        """The kernels that store the product, and its place."""
        dtype, usual_axis = self.operands[0].dtype, self.memory.vector_axis(self.shape)
        if self.is_large:
            kernels = [self._repack(i, 1) for i in (0, 1) if not blas.takes(self.operands[i])]
            result = self.memory.allocate(self.shape, dtype, usual_axis)
            return [*kernels, blas.Gemm(self.operands[0], self.operands[1], result)], result
        best = self.tilings[0]
        axis = usual_axis if best.axis == self.shared else best.axis
        result = self.memory.allocate(self.shape, dtype, axis)
        return self.fused_with(Body(stores={self.number: result}), best), result

    def tiling_for_fusion(self, operands: int) -> Tiling | None:
        """A tiling to fuse with elementwise ops that need registers for `operands`, if it pays."""
        if self.is_large:
            return None
        saved = _ROUND_TRIP * math.prod(self.shape) / self.memory.width
        for tiling in self.tilings:
            if (
                tiling.cycles <= self.tilings[0].cycles + saved
                and tiling.axis == self.memory.vector_axis(self.shape)
                and math.prod(tiling.tile.values()) + operands <= self.registers
                and not tiling.overlaps  # or a parameter would be updated twice
            ):
                return tiling
        return None

    def fused_with(self, body: Body, tiling: Tiling) -> list[Kernel]:
        """The kernels that compute the product, and run `body` on it while it is in registers."""
        kernels = [
            self._repack(side, -1 if (tiling.axis == self.shared) == (side == 0) else -2)
            for side, factor in enumerate(self._factors())
            if not _is_contiguous(factor, tiling.axis)
        ]
        a, b = self._factors()
        total = Reduction("sum", (self.shared,), Body({0: a, 1: b}), (0, 1), a.kind, self.number)
        lanes = self.memory.lanes(self.space[tiling.axis])
        return [*kernels, Loop(self.space, tiling.axis, lanes, body, total, tiling.tile)]

    def _repack(self, side: int, axis: int) -> Kernel:
        """Copy an operand so that its vectors lie along another axis."""
        old = self.operands[side]
        axis %= len(old.shape)
        new = self.operands[side] = self.memory.allocate(old.shape, old.dtype, axis)
        is_matrix = len(old.shape) == 2 and min(old.shape) >= self.memory.width
        if is_matrix and old.strides[1 - axis] == old.dtype.itemsize:
            source, target = (old, new) if axis == 0 else (old.T, new.T)
            return Transpose(source, target, self.memory.width)
        return Loop(old.shape, axis, self.memory.lanes(old.shape[axis]), Body.copy(old, new))

    def _factors(self) -> tuple[Place, Place]:
        a = self.operands[0].viewed(lambda a: a[..., None, :])
        b = self.operands[1].viewed(lambda b: b.mT[..., None, :, :])
        return a.broadcast(self.space), b.broadcast(self.space)

    def _tilings(self) -> Iterator[Tiling]:
        space, shared, factors = self.space, self.shared, self._factors()
        rows, columns = shared - 2, shared - 1
        for axis in (columns, rows, shared):
            trips = [self.memory.vectors(n) if i == axis else n for i, n in enumerate(space)]
            moved = sum(
                space[own] * space[shared]
                for own, factor in zip((rows, columns), factors, strict=True)
                if not _is_contiguous(factor, axis)
            )
            if axis not in (shared, self.memory.vector_axis(self.shape)):
                moved += space[rows] * space[columns]  # what comes next wants the other layout
            outer, inner = (columns, rows) if axis == rows else (rows, columns)
            sides = [range(1, min(trips[i], self.registers) + 1) for i in (outer, inner)]
            for height, width in itertools.product(*sides):
                totals, loads = height * width, height + width
                if totals + (width if height > 1 else 1) + 1 > self.registers:
                    continue  # the totals must fit beside one row of loads and one more
                each_term = max(_LATENCY, totals / _PER_CYCLE, loads / _PER_CYCLE)
                each_term += 0.1 * loads  # not every load hits the nearest cache
                finish = totals * (_ADD_LANES if axis == shared else 1) + 2
                tiles = math.ceil(trips[outer] / height) * math.ceil(trips[inner] / width)
                cycles = tiles * (trips[shared] * each_term + finish) + moved * _REPACK
                overlaps = bool(trips[outer] % height or trips[inner] % width)
                yield Tiling(cycles, axis, {outer: height, inner: width}, overlaps)


def _is_contiguous(place: Place, axis: int) -> bool:
    """Whether one instruction can load a vector along this axis."""
    return place.strides[axis] in (0, place.dtype.itemsize)

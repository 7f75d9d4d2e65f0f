"""Kernels: the loop nests that a program is made of. Each writes itself as IR."""

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

from ..tracing import Instruction
from .ir import BYTES, FLOAT_TYPES, Index, Module, Vector
from .memory import Place
from .vector_math import OPS, REDUCTIONS, multiply_add

Position = dict[int, tuple[Index, int]]  # for each axis: the loop's index, and an offset from it
Values = dict[int, Vector]  # by the number of their instruction


class Kernel(Protocol):
    def write(self, module: Module) -> None: ...


def compute(op: str, args: Sequence[Vector], result: str | None) -> Vector:
    """One elementwise op. `result` is its float type, or None for a mask."""
    floats = {arg.kind for arg in args if arg.kind != "i1"}
    kind = result or ("float" if floats == {"float"} else "double")
    if op in ("where", "zero_wins") and args[0].kind != "i1":  # it only has to be 0 or not
        return OPS[op](args[0], *(arg.to(kind) for arg in args[1:]))
    return OPS[op](*(arg.to(kind) for arg in args))


def address(module: Module, place: Place, position: Position) -> str:
    offset = place.offset + sum(place.strides[axis] * at[1] for axis, at in position.items())
    return module.pointer(offset, *((at[0], place.strides[axis]) for axis, at in position.items()))


@dataclass
class Body:
    """Fused elementwise instructions: they run in one loop, so their results stay in registers."""

    loads: dict[int, Place] = field(default_factory=dict)
    instructions: dict[int, Instruction] = field(default_factory=dict)
    stores: dict[int, Place] = field(default_factory=dict)

    @staticmethod
    def copy(source: Place, target: Place) -> "Body":
        return Body(loads={0: source.broadcast(target.shape)}, stores={0: target})

    def write(
        self,
        module: Module,
        position: Position,
        axis: int | None,
        lanes: int,
        given: Values | None = None,
    ) -> Values:
        values = dict(given or {})
        for number, place in self.loads.items():
            stride = None if axis is None else place.strides[axis]
            pointer = address(module, place, position)
            values[number] = module.load(pointer, place.kind, lanes, stride)
        for number, (op, args, _, dtype, _) in self.instructions.items():
            if op == "zero":
                values[number] = module.constant(0.0, FLOAT_TYPES[dtype], lanes)
            else:
                values[number] = compute(op, [values[arg] for arg in args], FLOAT_TYPES.get(dtype))
        for number, place in self.stores.items():
            module.store(address(module, place, position), values[number].to(place.kind))
        return values


@dataclass
class Reduction:
    """Combines the `terms` of a body along `axes`. Two terms are multiplied first."""

    op: str
    axes: tuple[int, ...]
    body: Body
    terms: tuple[int, ...]
    kind: str
    result: int


@dataclass
class Loop:
    """Runs `body` at each position of `shape`, `lanes` at a time along `axis`.

    With a reduction, that runs first, and `body` sees its result. A matrix product is the sum of
    two terms along a third axis. `tile` says how many positions along an axis are worked on at
    once: their totals stay in registers, and they share their loads.
    """

    shape: tuple[int, ...]
    axis: int | None
    lanes: int
    body: Body
    reduction: Reduction | None = None
    tile: dict[int, int] = field(default_factory=dict)

    def unroll(self, most: int) -> None:
        """Work on up to `most` positions in each turn of the loop, in tiles that do not overlap."""
        for axis in sorted(range(len(self.shape)), key=lambda i: (i != self.axis, -i)):
            turns = math.ceil(self.shape[axis] / self._lanes(axis))
            self.tile[axis] = max(n for n in range(1, most + 1) if turns % n == 0)
            most //= self.tile[axis]

    def write(self, module: Module) -> None:
        reduced = self.reduction.axes if self.reduction else ()
        kept = [axis for axis in range(len(self.shape)) if axis not in reduced]
        kept.sort(key=lambda axis: axis == self.axis)
        if any(self.shape[axis] == 0 for axis in kept):
            return
        with self._loops(module, kept) as indices:
            steps = [range(0, self._step(axis), self._lanes(axis)) for axis in kept]
            tile = [
                dict(zip(kept, zip(indices, offsets, strict=True), strict=True))
                for offsets in itertools.product(*steps)
            ]
            axis, lanes = (None, 1) if self.axis in reduced else (self.axis, self.lanes)
            totals = self._reduce(module, self.reduction, tile) if self.reduction else []
            for position, given in itertools.zip_longest(tile, totals):
                self.body.write(module, position, axis, lanes, given)

    def _lanes(self, axis: int) -> int:
        return self.lanes if axis == self.axis else 1

    def _step(self, axis: int) -> int:
        return self._lanes(axis) * self.tile.get(axis, 1)

    def _loops(self, module: Module, axes: Sequence[int]) -> AbstractContextManager[list[Index]]:
        padded = [self.shape[axis] + -self.shape[axis] % self._lanes(axis) for axis in axes]
        return module.tiles(padded, [self._step(axis) for axis in axes])

    def _reduce(self, module: Module, reduction: Reduction, tile: list[Position]) -> list[Values]:
        op, start = REDUCTIONS[reduction.op]
        add_term: Callable[..., Vector] = multiply_add if len(reduction.terms) == 2 else OPS[op]
        neutral = module.constant(start, reduction.kind, self.lanes)
        totals = [module.variable(neutral.type) for _ in tile]
        for total in totals:
            module.store(total, neutral)

        def accumulate(at: Position, used: int = self.lanes) -> None:
            module.next_block()
            for position, total in zip(tile, totals, strict=True):
                values = reduction.body.write(module, position | at, self.axis, self.lanes)
                terms = [values[term].to(reduction.kind) for term in reduction.terms]
                if used < self.lanes:  # the padding must not count
                    picks = [i if i < used else self.lanes + i for i in range(self.lanes)]
                    terms = [term.shuffle(neutral, picks) for term in terms]
                so_far = module.load(total, reduction.kind, self.lanes)
                module.store(total, add_term(*terms, so_far))

        across = [axis for axis in reduction.axes if axis != self.axis]
        if all(self.shape[axis] for axis in reduction.axes):
            with self._loops(module, across) as indices:
                at: Position = {axis: (i, 0) for axis, i in zip(across, indices, strict=True)}
                if self.axis is None or self.axis not in reduction.axes:
                    accumulate(at)
                else:
                    rest = self.shape[self.axis] % self.lanes
                    if whole := self.shape[self.axis] - rest:
                        with module.loop(whole, self.lanes) as index:
                            accumulate(at | {self.axis: (index, 0)})
                    if rest:
                        accumulate(at | {self.axis: (whole, 0)}, used=rest)
        module.next_block()
        results = [module.load(total, reduction.kind, self.lanes) for total in totals]
        while self.axis in reduction.axes and (half := results[0].lanes // 2):
            low, high = range(half), range(half, 2 * half)
            results = [OPS[op](r.shuffle(r, low), r.shuffle(r, high)) for r in results]
        return [{reduction.result: result} for result in results]


@dataclass
class Transpose:
    """Copies a matrix with contiguous rows to one with contiguous columns, in square blocks."""

    source: Place
    target: Place
    lanes: int

    def write(self, module: Module) -> None:
        n = self.lanes
        with module.tiles(self.source.shape, (n, n)) as (i, j):
            starts = [address(module, self.source, {0: (i, k), 1: (j, 0)}) for k in range(n)]
            rows = [module.load(start, self.source.kind, n) for start in starts]
            # Swap the top right quarter with the bottom left one, then do so in each quarter.
            size = n
            while size := size // 2:
                upper = [n + k - size if k & size else k for k in range(n)]
                lower = [pick + size for pick in upper]
                for k in range(n):
                    if k & size:  # a row in the bottom half of its square
                        a, b = rows[k - size], rows[k]
                        rows[k - size], rows[k] = a.shuffle(b, upper), a.shuffle(b, lower)
            for k, column in enumerate(rows):
                module.store(address(module, self.target, {0: (i, 0), 1: (j, k)}), column)


@dataclass
class Lookup:
    """`take`: items = table[positions]. `put`: table[positions] += items."""

    op: str
    table: Place  # a plain C array
    positions: Place
    items: Place

    def write(self, module: Module) -> None:
        size, kind = math.prod(self.table.shape), self.table.kind
        if 0 in self.positions.shape or not size:
            return
        with module.tiles(self.positions.shape, [1] * len(self.positions.shape)) as loops:
            at: Position = {axis: (index, 0) for axis, index in enumerate(loops)}
            position = module.load(address(module, self.positions, at), "double")
            # A step with a bad index is thrown away, but even so it must stay inside the table.
            position = ((position >= 0) & (position < size)).select(position, 0)
            index = module.value(f"fptosi double {position.scalar()} to i64")
            entry = module.pointer(self.table.offset, (index, BYTES[kind]))
            item = address(module, self.items.broadcast(self.positions.shape), at)
            if self.op == "take":
                module.store(item, module.load(entry, kind).to(self.items.kind))
            else:
                addend = module.load(item, self.items.kind).to(kind)
                module.store(entry, module.load(entry, kind) + addend)

"""Group a program's instructions into kernels, and give their results places in memory.

This is loop fusion. An elementwise instruction is deferred until a kernel needs it, and is fused
into that kernel. It is stored only if another needs it too. A view only changes the strides.
"""

from collections.abc import Sequence

import numpy as np

from ..codegen import LONG, Body, Kernel, Lookup, Loop, Memory, Place, Processor, Reduction
from ..tracing import ELEMENTWISE, REDUCTIONS, VIEWS, Instruction, Program
from .matmul_tiling import Product

_FUSED_AFTER_PRODUCT = 20  # instructions; each is written out once for every position of a tile
_SHORT_BODY = 8  # instructions; up to here, a loop's own counting and jumping take much of its time


class Schedule:
    """The kernels of one program, in order, and the places of its inputs and results."""

    def __init__(
        self, program: Program, variables: Sequence[Place], memory: Memory, processor: Processor
    ) -> None:
        self.code, self.memory, self.processor = program.instructions, memory, processor
        self.kernels: list[Kernel] = []
        self.constants: dict[int, Place] = {}
        self.x, self.y = (memory.for_vectors(i.shape, i.dtype) for i in (program.x, program.y))
        self._inputs: dict[int | str, Place] = {"x": self.x, "y": self.y}
        self._inputs.update(enumerate(variables))
        self._places: dict[int, Place] = {}
        self._done: set[int] = set()
        self._replaces = {number: variable for variable, number in program.updates}
        self._results = {program.loss, program.valid, *self._replaces}
        self._users: list[set[int]] = [set() for _ in self.code]
        self._reads = {i.detail: n for n, i in enumerate(self.code) if i.op == "input"}
        for number, instruction in enumerate(self.code):
            for arg in instruction.args:
                self._users[arg].add(number)

        for number, instruction in enumerate(self.code):
            if instruction.op == "matmul":  # deferred too, to fuse it with what follows
                for arg in instruction.args:
                    self.place(arg)
            elif instruction.op not in ELEMENTWISE and instruction.op != "zero":
                self.place(number)
        self.loss, self.valid = self.place(program.loss), self.place(program.valid)
        self._update(program.updates)

    def place(self, number: int) -> Place:
        """Where an instruction's result is, scheduling the work if that has not been done."""
        if number not in self._places:
            op = self.code[number].op
            if op in ELEMENTWISE or op == "zero":
                self._elementwise([number])
            else:
                kind = "view" if op in VIEWS else "reduction" if op in REDUCTIONS else op
                self._places[number] = getattr(self, f"_{kind}")(number)
                self._done.add(number)
        return self._places[number]

    def _update(self, updates: Sequence[tuple[int, int]]) -> None:
        """A parameter and its state move in one loop, and in place where that is safe."""
        for _, number in updates:
            if number not in self._places:
                members = self._fusable([number])
                at_hand, shape = members + self._operands(members), self.code[number].shape
                waiting = [n for _, n in updates if n not in self._places]
                waiting = [n for n in waiting if self.code[n].shape == shape]
                self._elementwise([n for n in waiting if self.code[n].args[0] in at_hand])
        for variable, number in updates:
            if self._places[number] != (target := self._inputs[variable]):
                self._copy(self._places[number], target, self.memory.vector_axis(target.shape))

    # --- Elementwise instructions ---

    def _fusable(self, roots: Sequence[int]) -> list[int]:
        """The deferred instructions that can share a loop with `roots`."""
        shape, members, stack = self.code[roots[0]].shape, set(), list(roots)
        while stack:
            number = stack.pop()
            instruction = self.code[number]
            deferred = instruction.op in ELEMENTWISE and number not in self._places
            if number not in members and (
                instruction.op == "zero" or (deferred and instruction.shape == shape)
            ):
                members.add(number)
                stack += instruction.args
        return sorted(members)

    def _operands(self, members: Sequence[int], roots: Sequence[int] = ()) -> list[int]:
        """What a loop of `members` has to be given, for them and for `roots`."""
        needed = {*roots, *(arg for number in members for arg in self.code[number].args)}
        return sorted(needed - {*members})

    def _vector_axis(self, roots: Sequence[int]) -> int | None:
        """For images, keep the layout of the inputs: a convolution puts the samples last."""
        shape, members = self.code[roots[0]].shape, self._fusable(roots)
        if len(shape) > 3 and self._results.isdisjoint(members):
            for place in map(self.place, self._operands(members, roots)[::-1]):
                is_whole = place.shape == shape and 0 not in place.strides  # not broadcast
                for axis, stride in enumerate(place.strides if is_whole else ()):
                    if stride == place.dtype.itemsize and shape[axis] >= self.memory.width:
                        return axis
        return self.memory.vector_axis(shape)

    def _body(
        self,
        roots: Sequence[int],
        axis: int | None,
        reader: int | None = None,
        given: int | None = None,
    ) -> Body:
        """What computes `roots`, to be stored or for the reduction `reader`.

        The vectors lie along `axis`. `given` is a product whose result the loop has in registers.
        """
        shape, members = self.code[roots[0]].shape, self._fusable(roots)
        operands = [number for number in self._operands(members, roots) if number != given]
        loads = {number: self.place(number).broadcast(shape) for number in operands}
        body = Body(loads, {number: self.code[number] for number in members})
        inside = {*members, reader}
        for number in members:
            _, _, own_shape, dtype, _ = self.code[number]
            wanted = number in self._results or not self._users[number] <= inside
            if (wanted and self.code[number].op != "zero") or (reader is None and number in roots):
                variable = self._replaces.get(number)
                if reader is None and variable is not None and self._is_free(variable, members):
                    body.stores[number] = self._inputs[variable]
                else:
                    body.stores[number] = self.memory.allocate(own_shape, dtype, axis)
        self._places.update(body.stores)
        self._done.update(members)
        return body

    def _is_free(self, variable: int, members: Sequence[int]) -> bool:
        """Whether a loop of `members` may overwrite a variable: nothing else will read it."""
        old = self._reads.get(variable)
        stack = [] if old is None else [n for n in self._users[old] if n not in members]
        while stack:
            number = stack.pop()
            if self.code[number].op in VIEWS and number not in self._results:
                stack += self._users[number]
            elif number not in self._done or number in self._results:
                return False
        return old not in self._results

    def _elementwise(self, roots: Sequence[int]) -> None:
        shape, members = self.code[roots[0]].shape, self._fusable(roots)
        operands = self._operands(members)
        is_long = any(self.code[member].op in LONG for member in members)
        for number in operands:
            if not is_long and self._can_fuse(number, members):
                product = self._product(number)
                if tiling := product.tiling_for_fusion(len(operands) - 1):
                    body = self._body(roots, tiling.axis, given=number)
                    self.kernels += product.fused_with(body, tiling)
                    self._done.add(number)
                    return
        axis = self._vector_axis(roots)
        loop = self._loop(shape, axis, self._body(roots, axis))
        if not is_long and len(members) <= _SHORT_BODY:
            loop.unroll(self.processor.registers // 4)

    def _can_fuse(self, number: int, members: Sequence[int]) -> bool:
        """Whether this is a deferred product that only these few instructions need."""
        return (
            self.code[number].op == "matmul"
            and self.code[number].shape == self.code[members[-1]].shape
            and number not in self._places
            and number not in self._results
            and self._users[number] <= set(members)
            and len(members) <= _FUSED_AFTER_PRODUCT
        )

    def _loop(self, shape: tuple[int, ...], axis: int | None, body: Body) -> Loop:
        loop = Loop(shape, axis, 1 if axis is None else self.memory.lanes(shape[axis]), body)
        self.kernels.append(loop)
        return loop

    def _copy(self, source: Place, target: Place, axis: int | None) -> Place:
        self._loop(target.shape, axis, Body.copy(source, target))
        return target

    def _zeros(self, shape: tuple[int, ...], dtype: np.dtype, axis: int | None) -> Place:
        place = self.memory.allocate(shape, dtype, axis)
        self._loop(shape, axis, Body({}, {0: Instruction("zero", (), (), place.dtype)}, {0: place}))
        return place

    def _dense(self, place: Place) -> Place:
        if place.is_dense():
            return place
        # Each row's last vector spills into the next row, which is written after it.
        target = self.memory.allocate(place.shape, place.dtype, None)
        return self._copy(place, target, axis=len(place.shape) - 1)

    # --- The other instructions: each returns the place of its result ---

    def _input(self, number: int) -> Place:
        return self._inputs[self.code[number].detail]

    def _constant(self, number: int) -> Place:
        _, _, shape, dtype, index = self.code[number]
        self.constants[index] = self.memory.for_vectors(shape, dtype)
        return self.constants[index]

    def _view(self, number: int) -> Place:
        instruction = self.code[number]
        source = self.place(instruction.args[0])
        try:
            return source.viewed(instruction.view_of)
        except ValueError:  # a reshape across padding
            return self._dense(source).viewed(instruction.view_of)

    def _reduction(self, number: int) -> Place:
        op, (arg,), kept, dtype, axes = self.code[number]
        shape = self.code[arg].shape
        axis = self._vector_axis([arg])
        own_axis = self.memory.vector_axis(kept) if axis in axes else axis
        result = self.memory.allocate(kept, dtype, own_axis)
        body = self._body([arg], axis, reader=number)
        loop = self._loop(shape, axis, Body(stores={number: result}))
        loop.reduction = Reduction(op, axes, body, (arg,), result.kind, number)
        if axis is not None and axis not in axes and len(body.instructions) <= 4:
            loop.tile = {axis: max(1, min(4, self.memory.vectors(shape[axis])))}
        return result

    def _concatenate(self, number: int) -> Place:
        _, args, shape, dtype, axis = self.code[number]
        result, start = self.memory.for_vectors(shape, dtype), 0
        for part in map(self.place, args):
            offset = result.offset + start * result.strides[axis]
            self._copy(part, result._replace(offset=offset, shape=part.shape), axis=None)
            start += part.shape[axis]
        return result

    def _scatter(self, number: int) -> Place:
        """Zeros, with the items added to a view of them."""
        instruction = self.code[number]
        _, (arg,), shape, dtype, _ = instruction
        items, own = self.place(arg), self.memory.vector_axis(shape)
        result = self._zeros(shape, dtype, own)
        view = result.viewed(instruction.view_of)
        # A vector may only spill into padding, so the view must have the whole of that axis.
        whole = None if own is None else (shape[own], result.strides[own])
        axes = list(zip(view.shape, view.strides, strict=True))
        axis = axes.index(whole) if whole in axes else None
        add = Instruction("add", (0, 1), view.shape, result.dtype)
        body = Body({0: view, 1: items.broadcast(view.shape)}, {2: add}, {2: view})
        self._loop(view.shape, axis, body)
        return result

    _add_windows = _scatter

    def _take(self, number: int) -> Place:
        _, (table, positions), shape, dtype, _ = self.code[number]
        items = self.memory.for_vectors(shape, dtype)
        dense = self._dense(self.place(table))
        self.kernels.append(Lookup("take", dense, self.place(positions), items))
        return items

    def _put(self, number: int) -> Place:
        _, (items, positions), shape, dtype, _ = self.code[number]
        table = self._zeros(shape, dtype, axis=None)
        self.kernels.append(Lookup("put", table, self.place(positions), self.place(items)))
        return table

    def _matmul(self, number: int) -> Place:
        kernels, result = self._product(number).alone()
        self.kernels += kernels
        return result

    def _product(self, number: int) -> Product:
        _, (a, b), shape, _, _ = self.code[number]
        return Product(self.place(a), self.place(b), shape, number, self.memory, self.processor)

"""Machine code for networks of Values: bytecode of scalar ops, and a small interpreter for it.

LLVM would need minutes for the 200,000 ops of such a network. The interpreter is the same for all
networks. An entry of the bytecode is (op, result, a, b, c), the last four being cells of memory.
"""

import inspect
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine import Numeric
from ..tracing import ELEMENTWISE, FLOAT64, VIEWS, CompileError, Instruction, Program
from .driver import Executable, Step, link
from .ir import Module
from .machine import Processor
from .memory import Place
from .vector_math import OPS, REDUCTIONS

MAX_ENTRIES = 20_000_000
_CODES = {op: code for code, op in enumerate(OPS)}

Cells = Any  # the number of one cell, or an array of such numbers


class _Bytecode:
    """Expands programs into scalar ops. An array is a NumPy array of cell numbers."""

    def __init__(self, variables: int) -> None:
        self.cells = [0.0] * variables  # what memory holds at the start
        self.entries: list[int] = []
        self.zero = self.constant(0.0)
        self.array_cells = 0  # cell numbers held in arrays

    def constant(self, data: Numeric) -> Cells:
        first = len(self.cells)
        if type(data) is float:
            self.cells.append(data)
            return first
        self.cells += np.ravel(data).tolist()
        return np.arange(first, len(self.cells)).reshape(np.shape(data))

    def scalar(self, op: str, a: int, b: int = 0, c: int = 0) -> int:
        self.entries += (_CODES[op], len(self.cells), a, b, c)
        self.cells.append(0.0)
        return len(self.cells) - 1

    def elementwise(self, op: str, *args: Cells) -> np.ndarray:
        a, b, c = np.broadcast_arrays(*args, *[0] * (3 - len(args)))
        self.array_cells += a.size
        if max(self.array_cells, len(self.cells)) > MAX_ENTRIES:
            raise CompileError(
                f"One step is over {MAX_ENTRIES:,} operations on Values. Use smaller batches, "
                "or Tensors."
            )
        # The gradient of one row of a table is mostly zeros, and adding those takes no entry.
        needed = (op != "add") | ((a != self.zero) & (b != self.zero))
        results = np.where(a == self.zero, b, a)
        results[needed] = self.constant(np.zeros(np.count_nonzero(needed)))
        entries = [np.full(a.shape, _CODES[op]), results, a, b, c]
        self.entries += np.stack([field[needed] for field in entries], -1).ravel().tolist()
        return results

    def reduce(self, op: str, cells: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
        combine, neutral = REDUCTIONS[op]
        terms = np.moveaxis(cells, axes, range(len(axes)))
        terms = terms.reshape(math.prod(terms.shape[: len(axes)]), *terms.shape[len(axes) :])
        if not len(terms):
            return np.full(terms.shape[1:], self.constant(neutral))
        while (half := len(terms) // 2) > 0:
            pairs = self.elementwise(combine, terms[:half], terms[half : 2 * half])
            terms = np.concatenate([pairs, terms[2 * half :]])
        return terms[0]

    def lookup(self, op: str, items: np.ndarray, positions: np.ndarray, size: int) -> np.ndarray:
        """`take` and `put`. Bytecode has no indirect addressing, so it tests each position."""
        every = self.constant(np.arange(size, dtype=float))
        hits = self.elementwise("equal", positions.reshape(-1, 1), every)
        if op == "take":
            items, axis = items.ravel(), 1
        else:
            items, axis = np.broadcast_to(items, positions.shape).reshape(-1, 1), 0
        return self.reduce("sum", self.elementwise("where", hits, items, self.zero), (axis,))

    def fixed_lookup(
        self, op: str, items: Cells, positions: Numeric, shape: tuple[int, ...]
    ) -> Cells:
        """`take` and `put` at positions that are known now only renumber cells."""
        places = np.asarray(positions, np.intp)
        if op == "take":
            return np.ravel(items)[places]
        cells = np.full(math.prod(shape), self.zero)
        for place, item in np.broadcast(places, items):
            empty = cells[place] == self.zero
            cells[place] = item if empty else self.scalar("add", cells[place], item)
        return cells.reshape(shape)

    def array(self, instruction: Instruction, args: list[np.ndarray]) -> np.ndarray:
        op, _, shape, _, detail = instruction
        if op in ELEMENTWISE:
            return self.elementwise(op, *args)
        if op in VIEWS:
            return args[0].reshape(shape) if op == "reshape" else instruction.view_of(args[0])
        if op in ("scatter", "add_windows"):
            places = instruction.view_of(np.arange(math.prod(shape)).reshape(shape))
            return self.fixed_lookup("put", args[0], places, shape)
        if op == "concatenate":
            return np.concatenate(args, detail)
        if op == "matmul":
            terms = self.elementwise("mul", args[0][..., None], args[1][..., None, :, :])
            return self.reduce("sum", terms, (terms.ndim - 2,))
        if op in ("take", "put"):
            size = args[0].size if op == "take" else math.prod(shape)
            return self.lookup(op, args[0], args[1], size).reshape(shape)
        return self.reduce(op, args[0], detail).reshape(shape)

    def add(self, program: Program, constants: Sequence[Numeric]) -> list[Place]:
        """Append a program. Returns the places of its x, y, loss and `valid`."""
        batch = {i.detail: self.constant(np.zeros(i.shape)) for i in (program.x, program.y)}
        cells: list[Cells] = []
        result: Cells
        for instruction in program.instructions:
            op, args, shape, _, detail = instruction
            if op in ELEMENTWISE and not shape:
                result = self.scalar(op, *[cells[arg] for arg in args])
            elif op == "input":
                result = batch.get(detail, detail)
            elif op in ("constant", "zero"):
                result = self.zero if op == "zero" else self.constant(constants[detail])
            elif op in ("take", "put") and program.instructions[args[1]].op == "constant":
                positions = constants[program.instructions[args[1]].detail]
                result = self.fixed_lookup(op, cells[args[0]], positions, shape)
            else:
                result = self.array(instruction, [np.asarray(cells[arg]) for arg in args])
            cells.append(result if shape else int(result))
        # Copied, as it may share its cell with a parameter that is about to move.
        loss = self.scalar("astype", cells[program.loss])
        for variable, number in program.updates:
            self.entries += (_CODES["astype"], variable, cells[number], 0, 0)
        return [_place(c) for c in (*batch.values(), loss, cells[program.valid])]


def _place(cells: Cells) -> Place:
    """The place of consecutive cells."""
    shape = np.shape(cells)
    first = int(np.ravel(cells)[0]) if np.size(cells) else 0
    return Place(8 * first, shape, np.empty(shape).strides, FLOAT64)


def build(
    programs: Sequence[Program],
    constants: Sequence[Sequence[Numeric]],
    variables: int,
    target: Processor,
) -> tuple[Executable, np.ndarray]:
    """The code, and what its memory must hold at the start: the cells, then the bytecode."""
    bytecode, module = _Bytecode(variables), Module()
    parts = []
    for program, numbers in zip(programs, constants, strict=True):
        start = len(bytecode.entries)
        parts.append((bytecode.add(program, numbers), start, len(bytecode.entries)))
    cells, entries = np.array(bytecode.cells, float), np.array(bytecode.entries, np.int32)
    memory = np.concatenate([cells.view(np.uint8), entries.view(np.uint8)])
    _write_interpreter(module)
    steps = []
    for places, start, stop in parts:
        name = module.name("step")
        with module.function(f"internal void @{name}(ptr %memory)"):
            bounds = f"i64 {cells.nbytes + 4 * start}, i64 {cells.nbytes + 4 * stop}"
            module.do(f"call void @interpret(ptr %memory, {bounds})")
        steps.append(Step([name], *places))
    places = [_place(cell) for cell in range(variables)]
    run = link(module, steps, target, keep_order=False)
    return Executable(run, len(memory), 0, places, steps, [{}] * len(steps)), memory


def _write_interpreter(module: Module) -> None:
    with (
        module.function("internal void @interpret(ptr %memory, i64 %start, i64 %stop)"),
        module.loop("%stop", 20, start="%start") as entry,
    ):

        def field(number: int) -> str:
            word = module.value(f"load i32, ptr {module.pointer(4 * number, (entry, 1))}")
            return module.value(f"zext i32 {word} to i64")

        def cell(number: int) -> str:
            return module.pointer(0, (field(number), 8))

        cases = " ".join(f"i64 {code}, label %{op}" for op, code in _CODES.items())
        module.do(f"switch i64 {field(0)}, label %done [{cases}]")
        for op, function in OPS.items():
            module.block(op)
            inputs = len(inspect.signature(function).parameters)
            result = function(*(module.load(cell(2 + i), "double") for i in range(inputs)))
            module.store(cell(1), result.to("double"))
            module.do("br label %done")
        module.block("done")

"""A straight-line program: numbered instructions, with no data in them.

Programs that differ only in their numbers are equal, so they share their machine code.
"""

from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from ...engine import CHEAP_TO_COPY, Numeric, order
from ...engine.arrays import windows
from .lowering import lower
from .symbols import Symbol


class Slice(NamedTuple):
    """A slice that can be hashed."""

    start: int | None
    stop: int | None
    step: int | None


class Instruction(NamedTuple):
    op: str
    args: tuple[int, ...]  # the numbers of earlier instructions
    shape: tuple[int, ...]
    dtype: np.dtype
    detail: Any = None  # an input's name, a constant's number, a view's key, or axes

    def view_of(self, array: np.ndarray) -> np.ndarray:
        """What a view instruction makes of a NumPy array, or where its partner adds to one."""
        if self.op in ("windows", "add_windows"):
            return windows.forward(array, *self.detail)
        if self.op in ("index", "scatter"):
            key = [slice(*part) if isinstance(part, Slice) else part for part in self.detail]
            return array[(*key, ...) if ... not in key else tuple(key)]  # ...: never a copy
        if self.op == "transpose":
            return array.transpose(self.detail)
        if self.op == "reshape":
            return array.reshape(self.shape, copy=False)
        return np.broadcast_to(array, self.shape)


class Program(NamedTuple):
    """One training step. Its inputs are "x", "y", and the variables, by number.

    The variables are the parameters and the optimiser's state.
    """

    instructions: tuple[Instruction, ...]
    x: Instruction
    y: Instruction
    loss: int
    valid: int  # true unless a label or an index is out of range, or the like
    updates: tuple[tuple[int, int], ...]  # a variable, and the instruction with its next value


class Listing:
    """Lowers symbols and numbers them, inputs first. Dead code is left out."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.constants: list[Numeric] = []
        self._numbers: dict[Symbol, int] = {}
        self._known: dict[Instruction, int] = {}  # common subexpression elimination
        self._arrays: dict[object, int] = {}  # an array that is used often is kept once
        self._counts: dict[tuple[float, np.dtype], int] = {}

    def add(self, result: Symbol) -> int:
        numbers = self._numbers
        for s in order(result, lambda s: () if s in numbers else s.args):
            if s not in numbers:
                simpler = lower(s)
                numbers[s] = self._append(s) if simpler is s else self.add(simpler)
        return numbers[result]

    def first_difference(self, other: "Listing") -> str | None:
        """The first op that, or whose constant, is not as in `other`, which may be longer."""
        changed = {
            number
            for number, (a, b) in enumerate(zip(self.constants, other.constants, strict=False))
            if not (a is b or (type(a) is float and a == b) or np.array_equal(a, b, equal_nan=True))
        }
        for own, others in zip(self.instructions, other.instructions, strict=False):
            args = [self.instructions[arg] for arg in own.args] if changed else []
            if own != others or any(a.op == "constant" and a.detail in changed for a in args):
                return "index" if own.op == "take" else own.op
        return None

    def _first_use(self, array: np.ndarray, number: int) -> int:
        """Whether equal arrays share one snapshot is up to chance, so compare their contents."""
        if id(array) not in self._arrays:
            if array.nbytes > CHEAP_TO_COPY:
                contents = array.shape, array.dtype, sha256(array.tobytes()).digest()
                number = self._arrays.setdefault(contents, number)
            self._arrays[id(array)] = number
        return self._arrays[id(array)]

    def _append(self, s: Symbol) -> int:
        op, number = s.op, len(self.instructions)
        detail: Any = None
        if op == "constant":
            data = s.params["data"]
            if s.shape and self._first_use(data, number) != number:
                return self._arrays[id(data)]
            if s.weak and data == 0 and str(data) == "0.0":
                op = "zero"  # the one number that is built into the code
            elif s.weak and data > 0 and data.is_integer() and (data, s.dtype) in self._counts:
                return self._counts[data, s.dtype]  # so that a mean is a common subexpression
            else:
                if s.weak:
                    self._counts[data, s.dtype] = number
                detail = len(self.constants)
                self.constants.append(data)
        elif op in ("windows", "add_windows"):
            detail = tuple(tuple(s.params[name]) for name in ("size", "step", "axes"))
        elif op in ("index", "scatter"):
            parts = s.params["key"]
            detail = tuple(Slice(p.start, p.stop, p.step) if type(p) is slice else p for p in parts)
        elif s.params:
            detail = next((s.params[k] for k in ("name", "axes", "axis") if k in s.params), None)
        args = tuple([self._numbers[arg] for arg in s.args])
        instruction = Instruction(op, args, s.shape, s.dtype, detail)
        if s.shape and self._known.setdefault(instruction, number) != number:
            return self._known[instruction]
        self.instructions.append(instruction)
        return number

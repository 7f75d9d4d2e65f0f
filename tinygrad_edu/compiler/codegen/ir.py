"""A small writer of LLVM's intermediate representation (IR), and vectors that compute in it."""

import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeAlias

import numpy as np

Index = int | str  # a number that is known now, or the name of a register that will hold it
Operand: TypeAlias = "Vector | float"  # a number stands for a constant vector

FLOAT_TYPES = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}
BYTES = {"float": 4, "double": 8}


class Module:
    """The text of some functions. Each sees the program's memory as `%memory`."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self._numbers = itertools.count()
        self._known: dict[str, str] = {}
        self._entry = 0
        self.reach = 0  # in bytes: how far from its first lane the last lane of any load lies

    def text(self) -> str:
        return "\n".join([*self.declarations, *self.lines])

    def name(self, prefix: str = "r") -> str:
        return f"{prefix}{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def value(self, instruction: str) -> str:
        """The register with an instruction's result. Within a block, it is computed once."""
        if instruction not in self._known:
            self._known[instruction] = register = f"%{self.name()}"
            self.do(f"{register} = {instruction}")
        return self._known[instruction]

    def integer(self, op: str, a: Index, b: Index) -> str:
        """An instruction on two 64-bit integers, such as "add", or "icmp slt" for a < b."""
        return self.value(f"{op} i64 {a}, {b}")

    def smaller(self, a: Index, b: Index) -> str:
        return self.call("i64", "llvm.smin.i64", ("i64", a), ("i64", b))

    def block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self._known = {}

    def next_block(self) -> str:
        label = self.name("block")
        self.do(f"br label %{label}")
        self.block(label)
        return label

    @contextmanager
    def function(self, header: str, result: str = "void") -> Iterator[None]:
        self.lines.append(f"define {header} nounwind {{")
        self.block("entry")
        self._entry = len(self.lines)
        yield
        self.do(f"ret {result}")
        self.lines.append("}")

    def variable(self, type: str) -> str:
        """A pointer to a local variable. LLVM will keep it in a register if it can."""
        pointer = f"%{self.name()}"
        self.lines.insert(self._entry, f"  {pointer} = alloca {type}")
        return pointer

    def call(self, result: str, function: str, *args: tuple[str, Index]) -> str:
        self.declarations[f"declare {result} @{function}({', '.join(t for t, _ in args)})"] = None
        text = f"{result} @{function}({', '.join(f'{t} {arg}' for t, arg in args)})"
        if result == "void":
            self.do(f"call {text}")
            return ""
        return self.value(f"call {text}")

    @contextmanager
    def loop(self, stop: Index, step: int = 1, start: Index = 0) -> Iterator[Index]:
        """for index in range(start, stop, step), which must not be empty"""
        if isinstance(start, int) and isinstance(stop, int) and start + step >= stop:
            yield start
            return
        before = self.next_block()
        top, bottom, after = self.next_block(), self.name("bottom"), self.name("after")
        index, following = f"%{self.name('i')}", f"%{self.name('i')}"
        self.do(f"{index} = phi i64 [{start}, %{before}], [{following}, %{bottom}]")
        yield index
        self.do(f"br label %{bottom}")
        self.block(bottom)
        self.do(f"{following} = add nsw i64 {index}, {step}")
        self.do(f"br i1 {self.integer('icmp slt', following, stop)}, label %{top}, label %{after}")
        self.block(after)

    @contextmanager
    def tiles(self, lengths: Sequence[int], steps: Sequence[int]) -> Iterator[list[Index]]:
        """Nested loops. Where a step does not divide its length, the last tile overlaps another."""
        with ExitStack() as stack:
            indices = []
            for length, step in zip(lengths, steps, strict=True):
                index = stack.enter_context(self.loop(length, step))
                indices.append(self.smaller(index, length - step) if length % step else index)
            yield indices

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        then, after = self.name("then"), self.name("after")
        self.do(f"br i1 {condition}, label %{then}, label %{after}")
        self.block(then)
        yield
        self.do(f"br label %{after}")
        self.block(after)

    def leave(self, result: str) -> None:
        """Return from the middle of a function."""
        self.do(f"ret {result}")
        self.block(self.name("unreachable"))

    def pointer(self, offset: int, *terms: tuple[Index, int], base: str = "%memory") -> str:
        """base + offset + Σ index × stride, in bytes"""
        for index, stride in terms:
            if isinstance(index, int):
                offset += index * stride
            elif stride:
                distance = self.integer("mul nsw", index, stride)
                base = self.value(f"getelementptr inbounds i8, ptr {base}, i64 {distance}")
        return (
            self.value(f"getelementptr inbounds i8, ptr {base}, i64 {offset}") if offset else base
        )

    def load(self, pointer: str, kind: str, lanes: int = 1, stride: int | None = None) -> "Vector":
        """`lanes` numbers that lie `stride` bytes apart, or else contiguous."""
        vector = Vector(self, "poison", kind, lanes)
        self.reach = max(self.reach, lanes * abs(stride or BYTES[kind]))
        if lanes == 1 or stride in (None, BYTES[kind]):
            return vector.like(f"load {vector.type}, ptr {pointer}, align 4")
        for lane in range(lanes if stride else 1):
            address = self.pointer(lane * (stride or 0), base=pointer)
            number = self.value(f"load {kind}, ptr {address}")
            vector = vector.like(f"insertelement {vector}, {kind} {number}, i32 {lane}")
        return vector if stride else vector.shuffle(vector, [0] * lanes)

    def store(self, pointer: str, vector: "Vector") -> None:
        self.do(f"store {vector}, ptr {pointer}, align 4")

    def constant(self, number: float, kind: str, lanes: int) -> "Vector":
        if kind in BYTES:
            exact = float(np.float32(number)) if kind == "float" else number
            literal = f"{kind} 0x{struct.pack('>d', exact).hex()}"
        else:
            literal = f"{kind} {int(number)}"
        return Vector(self, f"<{', '.join([literal] * lanes)}>", kind, lanes)


def _arithmetic(on_floats: str, on_integers: str = "") -> Callable[["Vector", Operand], "Vector"]:
    def method(self: "Vector", other: Operand) -> "Vector":
        instruction = on_floats if self.kind in BYTES else on_integers
        kind = "i1" if instruction.startswith("fcmp") else self.kind
        return self.like(f"{instruction} {self}, {self.lift(other).name}", kind)

    return method


class Vector:
    """A register of `lanes` numbers. Python's operators on it write instructions."""

    def __init__(self, module: Module, name: str, kind: str, lanes: int) -> None:
        self.module, self.name, self.kind, self.lanes = module, name, kind, lanes
        self.type = f"<{lanes} x {kind}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __sub__ = _arithmetic("fsub", "sub")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __truediv__ = _arithmetic("fdiv")
    __lt__, __le__ = _arithmetic("fcmp olt"), _arithmetic("fcmp ole")
    __gt__, __ge__ = _arithmetic("fcmp ogt"), _arithmetic("fcmp oge")
    equals, differs = _arithmetic("fcmp oeq"), _arithmetic("fcmp une")
    __and__, __or__ = _arithmetic("", "and"), _arithmetic("", "or")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr")

    def __neg__(self) -> "Vector":
        return self.like(f"fneg {self}")

    def like(self, instruction: str, kind: str | None = None) -> "Vector":
        return Vector(self.module, self.module.value(instruction), kind or self.kind, self.lanes)

    def lift(self, other: Operand) -> "Vector":
        if isinstance(other, Vector):
            return other
        return self.module.constant(other, self.kind, self.lanes)

    def select(self, a: Operand, b: Operand) -> "Vector":
        """a where this mask is true, and b elsewhere"""
        model = next(option for option in (a, b) if isinstance(option, Vector))
        return model.like(f"select {self}, {model.lift(a)}, {model.lift(b)}")

    def intrinsic(self, function: str, *others: Operand) -> "Vector":
        args = [(self.type, self.lift(arg).name) for arg in (self, *others)]
        suffix = f"v{self.lanes}f{8 * BYTES[self.kind]}"
        name = self.module.call(self.type, f"llvm.{function}.{suffix}", *args)
        return Vector(self.module, name, self.kind, self.lanes)

    def to(self, kind: str) -> "Vector":
        """The same numbers in another type. As a mask ("i1"), true is all but 0."""
        if kind == self.kind:
            return self
        if kind == "i1":
            return self.differs(0)
        if self.kind == "i1":
            return self.select(self.module.constant(1, kind, self.lanes), 0)
        conversion = "fpext" if kind == "double" else "fptrunc"
        return self.like(f"{conversion} {self} to <{self.lanes} x {kind}>", kind)

    def reinterpreted(self) -> "Vector":
        """The same bits: a float's as an integer, or an integer's as a float."""
        kind = {"float": "i32", "double": "i64", "i32": "float", "i64": "double"}[self.kind]
        return self.like(f"bitcast {self} to <{self.lanes} x {kind}>", kind)

    def shuffle(self, other: "Vector", picks: Sequence[int]) -> "Vector":
        """Some of the lanes of two vectors. Those of `other` are numbered after this one's."""
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        name = self.module.value(f"shufflevector {self}, {other}, {mask}")
        return Vector(self.module, name, self.kind, len(picks))

    def scalar(self, lane: int = 0) -> str:
        return self.module.value(f"extractelement {self}, i32 {lane}")

"""Formulas: run an op's rule on them, and the result is that rule, written down."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine import BUILTINS, Builtin, Numeric, Op, Params
from .expression import Expression


class Formula(Expression):
    """An expression that carries its numbers, so that a rule may even branch on it.

    A leaf is a "name" or a "number". A "call" is a function that is none of our ops.
    """

    precedence = 3
    args: tuple["Formula", ...]

    def __init__(self, op: str, args: Sequence["Formula"], data: Numeric, **params: Any) -> None:
        self.data = np.float64(data) if isinstance(data, float | int) else data
        dtype = getattr(self.data, "dtype", np.dtype(float))
        super().__init__(op, tuple(args), np.shape(data), dtype, params)
        self.length: int = 1 + sum(arg.length for arg in self.args)

    @classmethod
    def apply(cls, op: Op, args: Sequence[Any], params: Params) -> "Formula":
        formulas = [as_formula(arg) for arg in args]
        data = op(*(formula.data for formula in formulas), **params)
        write = tidied if isinstance(op, Builtin) else call
        return write(op.name, formulas, data, **params)

    def on_data(self, function: Any, args: Any, kwargs: Any) -> Any:
        """A function that is none of our ops, such as SciPy's erf, appears by its name."""
        plain = [arg.data if isinstance(arg, Formula) else arg for arg in args]
        data = function(*plain, **kwargs)
        if function in (np.shape, np.ndim, np.size):
            return data
        if function in (np.ones_like, np.zeros_like):
            return Formula("number", (), data)
        return call(function.__name__, [as_formula(arg) for arg in args], data)

    def __bool__(self) -> bool:
        return bool(self.data)

    def with_data(self, data: Numeric, **params: Any) -> "Formula":
        """The same formula, where it stands for other numbers."""
        return Formula(self.op, self.args, data, **self.params | params)

    def named_parts(self) -> list["Formula"]:
        """Each use of a name, or of a derivative such as ∂y/∂x."""
        if self.op in ("name", "partial"):
            return [self]
        return [part for arg in self.args for part in arg.named_parts()]

    def equals(self, number: float) -> bool:
        return self.op == "number" and bool(np.all(self.data == number))


def named(name: str, data: Numeric) -> Formula:
    return Formula("name", (), data, name=name)


def as_formula(data: Numeric) -> Formula:
    if isinstance(data, Formula):
        return data
    array = np.asarray(data, dtype=None if hasattr(data, "dtype") else float)
    return named("array", array) if array.size != 1 else Formula("number", (), array[()])


def call(name: str, args: Sequence[Formula], data: Numeric, /, **params: Any) -> Formula:
    """A function that is none of our ops. Of its options, only an axis is written."""
    return Formula("call", args, data, name=name, axis=params.get("axis"))


def as_written(op_name: str, *args: Formula) -> Formula:
    """One of our elementwise ops, with nothing left out."""
    return Formula(op_name, args, BUILTINS[op_name](*(arg.data for arg in args)))


def tidied(op_name: str, args: Sequence[Formula], data: Numeric, /, **params: Any) -> Formula:
    """Leave out what a person would not write: 1·x, x¹, 2 − 1, and the engine's guards."""
    first, last = args[0], args[-1]
    if op_name in ("add", "sub", "mul", "neg") and all(arg.op == "number" for arg in args):
        return Formula("number", (), data)
    if op_name in ("zero_wins", "identity", "astype"):
        return last.with_data(data)
    if op_name in ("reshape", "broadcast_to") and first.shape == np.shape(data):
        return first.with_data(data)
    if (op_name == "mul" and first.equals(1)) or (op_name == "add" and first.equals(0)):
        return last.with_data(data)
    if op_name in ("mul", "div", "pow") and last.equals(1):
        return first.with_data(data)
    if op_name == "mul" and first is last:
        return Formula("pow", [first, as_formula(2)], data)
    if op_name == "mul" and first.equals(-1):
        return tidied("neg", [last], data)
    if op_name == "matmul" and first.op == "transpose" and _is_row(first.args[0]) and _is_row(last):
        return Formula("outer", [first.args[0].args[0], last.args[0]], data)
    if op_name == "neg" and first.op == "neg":
        return first.args[0].with_data(data)
    return Formula(op_name, args, data, **params)


def _is_row(formula: Formula) -> bool:
    """Whether it is a vector that was made a matrix of one row."""
    return formula.op == "reshape" and formula.shape == (1, *formula.args[0].shape)

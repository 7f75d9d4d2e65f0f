"""Symbols: run an op's rule on them, and out comes its formula.

A symbol carries its numbers along. So it knows its shape, and a rule may even branch on it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine import ArrayMethods, Builtin, Op, Params


class Symbol(ArrayMethods):
    """A tree of calls. `head` is an op's name, or the kind of leaf: "name" or "number"."""

    precedence = 3

    def __init__(self, head: str, args: Sequence[Any], data: Any, **params: Any) -> None:
        self.head, self.args, self.params = head, tuple(args), params
        self.data = np.float64(data) if isinstance(data, float | int) else data
        self.shape = np.shape(data)
        self.length: int = 1 + sum(arg.length for arg in self.args)

    @property
    def dtype(self) -> Any:
        return self.data.dtype

    @classmethod
    def apply(cls, op: Op, args: Sequence[Any], params: Params) -> "Symbol":
        symbols = [as_symbol(arg) for arg in args]
        return call(op, symbols, op(*(symbol.data for symbol in symbols), **params), params)

    def on_data(self, function: Any, args: Any, kwargs: Any) -> Any:
        """A function that is none of our ops, such as SciPy's erf, appears by its name."""
        symbols = [as_symbol(arg) for arg in args]
        plain = [arg.data if isinstance(arg, Symbol) else arg for arg in args]
        data = function(*plain, **kwargs)
        if function in (np.shape, np.ndim, np.size):
            return data
        if function in (np.ones_like, np.zeros_like):
            return Symbol("number", (), data)
        return Symbol("call", symbols, data, name=function.__name__)

    def __bool__(self) -> bool:
        return bool(self.data)

    def equals(self, number: float) -> bool:
        return self.head == "number" and bool(np.all(self.data == number))


def named(name: str, data: Any) -> Symbol:
    return Symbol("name", (), data, name=name)


def as_symbol(data: Any) -> Symbol:
    if isinstance(data, Symbol):
        return data
    array = np.asarray(data, dtype=None if hasattr(data, "dtype") else float)
    return named("array", array) if array.size != 1 else Symbol("number", (), array[()])


def call(op: Op, args: Sequence[Symbol], data: Any, params: Params, tidy: bool = True) -> Symbol:
    """The symbol for `op(*args)`, whose numbers are `data`."""
    if not isinstance(op, Builtin):
        return Symbol("call", args, data, name=op.name)
    if tidy:
        return _tidied(op.name, args, data, params)
    return Symbol(op.name, args, data, **params)


def _tidied(head: str, args: Sequence[Symbol], data: Any, params: Params) -> Symbol:
    """Leave out what a person would not write: 1·x, x¹, 2 − 1, and the engine's guards."""
    first, last = args[0], args[-1]

    def just(symbol: Symbol) -> Symbol:
        return Symbol(symbol.head, symbol.args, data, **symbol.params)

    if head in ("add", "sub", "mul", "neg") and all(arg.head == "number" for arg in args):
        return Symbol("number", (), data)
    if head in ("zero_wins", "identity", "astype"):
        return just(last)
    if head in ("reshape", "broadcast_to") and first.shape == np.shape(data):
        return just(first)
    if (head == "mul" and first.equals(1)) or (head == "add" and first.equals(0)):
        return just(last)
    if head in ("mul", "div", "pow") and last.equals(1):
        return just(first)
    if head == "mul" and first is last:
        return Symbol("pow", [first, as_symbol(2)], data)
    if head == "mul" and first.equals(-1):
        return _tidied("neg", [last], data, {})
    if head == "matmul" and first.head == "transpose" and _is_row(first.args[0]) and _is_row(last):
        return Symbol("outer", [first.args[0].args[0], last.args[0]], data)
    if head == "neg" and first.head == "neg":
        return just(first.args[0])
    return Symbol(head, args, data, **params)


def _is_row(symbol: Symbol) -> bool:
    """Whether it is a vector that was made a matrix of one row."""
    return symbol.head == "reshape" and symbol.shape == (1, *symbol.args[0].shape)

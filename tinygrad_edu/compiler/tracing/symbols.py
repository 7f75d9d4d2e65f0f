"""Symbols stand for arrays whose numbers are not known yet. Ops on them are written down."""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from ...engine import OF_SHAPE, Builtin, DType, Numeric, Op, Params, as_data, prepare
from ...engine.arrays import ARRAY
from ...symbolic import Expression
from .identities import IDENTITIES

BOOL, FLOAT32, FLOAT64 = np.dtype(bool), np.dtype(np.float32), np.dtype(np.float64)

# The primitives. Any other op is replaced by what its forward function does to symbols.
LOGICAL = {"logical_and", "logical_or", "logical_not"}
BOOLEAN = LOGICAL | {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
ELEMENTWISE = BOOLEAN | {
    *("add", "sub", "mul", "div", "pow", "neg", "abs", "sign", "maximum", "minimum", "sqrt"),
    *("exp", "expm1", "log", "log1p", "sin", "cos", "arctan", "tanh", "where", "zero_wins"),
    *("astype", "floor"),
}
VIEWS = {"reshape", "transpose", "broadcast_to", "index", "windows"}
REDUCTIONS = {"sum", "max", "min", "prod"}
_STRUCTURAL = VIEWS | REDUCTIONS | {"scatter", "add_windows", "stack", "concatenate", "overwritten"}
_ARITHMETIC = {"add", "sub", "mul", "div", "zero_wins"}
_OWN_TYPE = {"where", "zero_wins"}  # their first input only selects, and sets no precision

_broadcast_shapes = lru_cache(maxsize=256)(np.broadcast_shapes)

requirements: ContextVar[list["Symbol"]] = ContextVar("requirements")


class CompileError(TypeError):
    """The loss does something that cannot be recorded. It still trains with compile=False."""


class Symbol(Expression):
    """The result of a primitive `op` on other symbols, or an "input", or a "constant".

    A `weak` symbol stands for a Python number, and so never sets the precision of a result.
    """

    __slots__ = ("call", "weak")
    args: tuple["Symbol", ...]

    def __init__(
        self,
        op: str,
        args: tuple["Symbol", ...],
        shape: tuple[int, ...],
        dtype: np.dtype,
        params: Params | None = None,
        weak: bool = False,
    ) -> None:
        Expression.__init__(self, op, args, shape, dtype, params)
        self.weak = weak
        self.call: tuple[Op, Symbol] | None = None  # the activation that made it, and its input

    @classmethod
    def apply(cls, op: Op, args: Sequence[Numeric], params: Params) -> Any:
        name = op.name if isinstance(op, Builtin) else ""
        if name == "astype":
            return Symbol(name, (args[0],), args[0].shape, np.dtype(params["dtype"]))
        if name in _ARITHMETIC and _is_number(args[0]) and _is_number(args[1]):
            return Symbol(name, tuple(args), (), FLOAT64, None, True)  # most ops on Values
        if name in ("add", "mul", "matmul") and all(map(_is_boolean, args)):
            if name == "mul":
                return elementwise("logical_and", *args)
            raise CompileError(
                "It adds booleans, and True + True is True in NumPy but 2 in Python. Write a | b "
                "for the one, or start with 1.0 * a for the other."
            )
        if name in ELEMENTWISE or name in IDENTITIES:
            return elementwise(name, *args)
        if name == "matmul":
            return _matmul(op, symbol(args[0]), symbol(args[1]), params)
        if name in _STRUCTURAL:
            return _structural(op, args, params)
        if name == "require":
            return requirements.get([]).append(args[0])
        try:
            out = symbol(op.forward(*prepare(op, args), **params))
        except CompileError as error:
            raise CompileError(f"The op {op.name!r} cannot be compiled. {error}") from error
        if op.activation and name and not params:
            out.call = op, args[0]
        return out

    def on_data(self, function: Any, args: Any, kwargs: Any) -> Any:
        if function in OF_SHAPE and args[0] is self:
            return function(placeholder(self), *args[1:], **kwargs)
        if function in _TESTS and not kwargs:
            return _TESTS[function](self)
        raise CompileError(
            f"{function.__name__}() needs the numbers themselves, which are not known while "
            "compiling. Write it with operators and the library's ops."
        )

    def astype(self, dtype: DType) -> Any:
        kind = np.dtype(dtype).kind
        if kind == "b":
            return _truth(self)
        if kind in "iu" and self.dtype is BOOL:  # whole floats serve as integers
            return super().astype(np.result_type(dtype, FLOAT32))
        return super().astype(dtype) if np.dtype(dtype) in (FLOAT32, FLOAT64) else self.__round__()

    def __round__(self, *args: Any) -> NoReturn:
        raise CompileError(
            "round(), //, % and astype(int) do not compile. Use np.round or np.floor."
        )

    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __round__

    def __bool__(self) -> NoReturn:
        raise CompileError(
            "Python decides something by a value here (if, while, max, min, and, or), and the "
            "value changes at every step. Use where(condition, a, b), maximum or minimum."
        )

    def __float__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise CompileError(
            "Python reads a value here (.item(), .data, float, print), and the value changes at "
            "every step. To stop a gradient use .detach(); to watch the training use callback=."
        )

    __array__ = __int__ = __index__ = __float__

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise CompileError("It assigns into an array. Build a new one with where(mask, new, old).")

    def __repr__(self) -> str:
        return f"Symbol({self.op}, shape={self.shape}, {self.dtype})"


_TESTS = {
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(x) == math.inf,
    np.isfinite: lambda x: abs(x) < math.inf,
}


def symbol(data: Numeric, precision: np.dtype = FLOAT64) -> Symbol:
    """`data` as a symbol. A Python number becomes a constant of the given precision."""
    if type(data) is Symbol:
        return data
    data = as_data(data)
    if type(data) is float:
        return Symbol("constant", (), (), precision, {"data": data}, weak=True)
    return Symbol("constant", (), data.shape, data.dtype, {"data": data})


def placeholder(x: Symbol) -> np.ndarray:
    """Zeros that take no memory, to ask NumPy what shape a result has."""
    return _zeros(x.shape, x.dtype)


@lru_cache(maxsize=256)
def _zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.broadcast_to(np.zeros((), dtype), shape)


def _is_number(x: Numeric) -> bool:
    return type(x) is Symbol and x.weak and x.dtype is FLOAT64


def _is_boolean(x: Numeric) -> bool:
    return type(x) is bool or getattr(x, "dtype", None) is BOOL


def _precision(args: Sequence[Numeric]) -> np.dtype | None:
    """The widest float type among the arrays, or None if there are only numbers and booleans."""
    found = None
    for arg in args:
        if type(arg) is not float and not arg.weak and arg.dtype is not BOOL:
            found = FLOAT64 if found is FLOAT64 else arg.dtype
    return found


def elementwise(op: str, *given: Numeric) -> Symbol:
    args: Any = [a if type(a) is Symbol else _number_or_symbol(a) for a in given]
    if op in LOGICAL:
        args = [_truth(arg) for arg in args]
    elif op == "where":
        args[0] = _truth(args[0])
    elif op == "zero_wins" and type(args[0]) is float and args[0] != 0:
        return args[1]
    typed = args[1:] if op in _OWN_TYPE else args
    precision = _precision(typed)
    dtype, shape = precision or FLOAT64, ()
    for position, arg in enumerate(args):
        if type(arg) is float:
            args[position] = symbol(arg, dtype)
        elif arg.shape != shape and arg.shape:
            shape = _broadcast_shapes(shape, arg.shape) if shape else arg.shape
        elif dtype is FLOAT32 and arg.weak and arg.dtype is FLOAT64:
            args[position] = arg.astype(FLOAT32)
    if op in BOOLEAN or (op == "where" and args[1].dtype is args[2].dtype is BOOL):
        dtype = BOOL
    return Symbol(op, tuple(args), shape, dtype, None, precision is None and not shape)


def _number_or_symbol(data: Numeric) -> Any:
    return float(data) if type(data) in (float, int) else symbol(data)


def _truth(x: Numeric) -> Symbol:
    x = symbol(x)
    return x if x.dtype is BOOL else x != 0


def _matmul(op: Op, a: Symbol, b: Symbol, params: Params) -> Symbol:
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        op.forward(placeholder(a), placeholder(b))  # raises the engine's own error
    stacked = _broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*stacked, *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))
    return Symbol("matmul", (a, b), shape, _precision((a, b)) or FLOAT64, params)


def _structural(op: Op, given: Sequence[Numeric], params: Params) -> Symbol:
    args = tuple(map(symbol, given))
    examples = list(map(placeholder, args))
    if ARRAY in params.get("key", ()):
        for position, arg in enumerate(args[1:], 1):
            if arg.op == "constant":
                examples[position] = arg.params["data"]
            elif arg.dtype is BOOL:
                raise CompileError(
                    "It indexes by a computed mask, so the shape would change at every step. "
                    "Use where(mask, x, 0), and divide by mask.sum() for a mean."
                )
    typed = args[:1] if "key" in params else args
    dtype = _precision(typed) or (FLOAT64 if op.name in ("sum", "prod") else typed[0].dtype)
    if dtype is BOOL and any(arg.dtype is not BOOL for arg in typed):
        dtype = FLOAT64
    return Symbol(op.name, args, op.forward(*examples, **params).shape, dtype, params)

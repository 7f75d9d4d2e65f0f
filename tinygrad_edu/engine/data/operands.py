"""The arguments of an op: which of them records the call, and floats of one precision."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np
from numpy import ndarray

from .aliases import Numeric, Params
from .conversion import FLOATS, as_array, as_float

_FLOAT_TYPES = (np.float32, np.float64)


class Operand:
    """Base class of nodes and symbols. An op that is called on one dispatches to its `apply`."""

    __slots__ = ()
    precedence = 0  # among the arguments of one call, the highest records it

    @classmethod
    def apply(cls, op: Any, args: Sequence[Numeric], params: Params) -> Numeric:
        raise NotImplementedError

    def snapshot(self) -> Numeric:
        """The data as it is now, in a form that will never change. Do not write to it."""
        return self

    def as_index(self) -> Numeric:
        """What it stands for inside square brackets."""
        return self


def data_of(x: Numeric) -> Numeric:
    """The data of a node. Anything else stays as it is."""
    return x.snapshot() if isinstance(x, Operand) else x


def recorder_among(args: Sequence[Numeric]) -> Operand | None:
    """The argument that records a call: a Tensor before a Value, and a Value before a symbol."""
    found = None
    for arg in args:
        if isinstance(arg, Operand) and (found is None or arg.precedence > found.precedence):
            found = arg
    return found


def compute(op: Any, args: Sequence[Numeric], params: Params) -> Numeric:
    """Run an op on plain data. Python floats give a Python float."""
    if op.on_floats is None or type(args[0]) is not float or type(args[-1]) is not float:
        return op.forward(*prepare(op, args), **params)
    try:
        if isfinite(result := op.on_floats(*args)):
            return result
    except (ArithmeticError, ValueError):
        pass  # Python raises where IEEE 754 has an answer. NumPy gives that answer, and warns.
    return float(op.forward(*args))


def run(op: Any, operands: Sequence[Numeric], params: Params) -> Numeric:
    """Run an op on operands that are prepared already. While compiling, they are symbols."""
    for operand in operands:
        if type(operand) is not ndarray and isinstance(operand, Operand):  # the first is quick
            return operand.apply(op, operands, params)
    return op.forward(*operands, **params)


def prepare(op: Any, args: Sequence[Numeric]) -> Sequence[Any]:
    """Make floats of the arguments. Numbers and booleans follow the arrays' precision."""
    for arg in args:
        if type(arg) is ndarray:
            if arg.dtype.char not in "df":  # float64 or float32
                break
        elif type(arg) not in _FLOAT_TYPES and not (type(arg) is float and op.on_floats):
            break
    else:
        return args
    args = [as_data(arg) for arg in args]
    numbers = [arg for i, arg in enumerate(args) if op.rules[i : i + 1] != (None,)]
    dtypes = {getattr(arg, "dtype", None) for arg in numbers or args}  # a condition does not count
    dtype = np.float32 if FLOATS[1] in dtypes and FLOATS[0] not in dtypes else np.float64
    for position, arg in enumerate(args):
        if type(arg) is float:
            args[position] = arg if op.on_floats else dtype(arg)
        elif arg.dtype == bool and not op.takes_booleans:
            args[position] = arg.astype(dtype)
    return args


def as_data(arg: Numeric) -> Numeric:
    """A Python float for a number, and an array for anything else that holds numbers."""
    if isinstance(arg, Operand | np.float32 | np.bool_) or type(arg) is np.float64:
        return arg
    if isinstance(arg, bool):
        return np.bool_(arg)
    return as_float(arg) if isinstance(arg, float | int | np.integer) else as_array(arg)

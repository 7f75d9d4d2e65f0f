"""What an op's functions are handed: floats of one precision, and for a user's op, copies."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from numpy import ndarray

from .data.conversion import FLOATS, as_array, as_float

_FLOATS, _FLOAT_TYPES = frozenset(FLOATS), (np.float32, np.float64)
_MUTABLE = (ndarray, list, tuple, dict, set)


class Operand:
    """Anything that wants a say when an op is called on it: a node, or a symbol."""

    __slots__ = ()
    precedence = 0  # among the arguments of one call, the highest decides

    @classmethod
    def apply(cls, op: Any, args: Sequence[Any], params: dict[str, Any]) -> Any:
        raise NotImplementedError


def prepare(op: Any, args: Sequence[Any]) -> Sequence[Any]:
    """Make floats of the arguments. Numbers and booleans follow the arrays' precision."""
    for arg in args:
        if type(arg) is ndarray:
            if arg.dtype not in _FLOATS:
                break
        elif type(arg) not in _FLOAT_TYPES and not (type(arg) is float and op.on_floats):
            break
    else:
        return args
    args = [as_data(arg) for arg in args]
    numbers = [arg for i, arg in enumerate(args) if op.rules[i : i + 1] != (None,)]
    dtypes = {getattr(arg, "dtype", None) for arg in numbers or args}  # a condition has no say
    dtype = np.float32 if FLOATS[1] in dtypes and FLOATS[0] not in dtypes else np.float64
    for position, arg in enumerate(args):
        if type(arg) is float:
            args[position] = arg if op.on_floats else dtype(arg)
        elif arg.dtype == bool and not op.takes_booleans:
            args[position] = arg.astype(dtype)
    return args


def as_data(arg: Any) -> Any:
    """A Python float for a number, and an array for anything else that holds numbers."""
    if isinstance(arg, Operand | np.float32 | np.bool_) or type(arg) is np.float64:
        return arg
    if isinstance(arg, bool):
        return np.bool_(arg)
    return as_float(arg) if isinstance(arg, float | int | np.integer) else as_array(arg)


class OnCopies:
    """Calls a user's function on copies, so that `grad *= 2` inside it harms no graph."""

    def __init__(self, function: Callable[..., Any], description: str) -> None:
        self.function, self.description = function, description

    def __call__(self, *args: Any, **params: Any) -> Any:
        args = tuple(map(_copy, args))
        result = self.function(*args, **copies(params))
        if result is None:
            raise TypeError(f"{self.description} returned None. Is a `return` missing?")
        if hasattr(result, "snapshot") and not any(isinstance(arg, Operand) for arg in args):
            if result.requires_grad:
                raise TypeError(
                    f"{self.description} uses a node that is not one of its inputs, and that "
                    "node would get no gradient. Pass it as an input, or use its .data."
                )
            result = result.snapshot()
        result = _copy(result)
        if getattr(result, "dtype", None) == np.bool_:  # booleans would carry no gradient
            return result.astype(np.result_type(np.float32, *(arg.dtype for arg in args)))
        return result


def copies(params: dict[str, Any]) -> dict[str, Any]:
    """Keyword arguments that share no array or list with the given ones."""
    return {name: deepcopy(v) if isinstance(v, _MUTABLE) else v for name, v in params.items()}


def _copy(data: Any) -> Any:
    return data if isinstance(data, Operand) else as_array(data).copy()[()]

"""Rewrite the primitives into the few forms that the code generators know.

After this, a product has operands of two or more axes, a reduction keeps its axes, a view needs
no index arrays, nor does a scatter, and all other indexing
is `take` and `put` at positions in a flat array.
"""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ...engine import require
from ...engine.arrays import ARRAY, axes_of, concatenate, count, full_key
from ...engine.ops import sqrt, where
from .identities import IDENTITIES
from .symbols import BOOL, FLOAT32, FLOAT64, REDUCTIONS, CompileError, Symbol, elementwise, symbol

_LONG_SUM = 4096  # beyond this many terms, a running float32 total loses digits that NumPy keeps

_POWERS: dict[float, Callable[[Symbol], Symbol]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
    -1: lambda x: 1 / x,
    0.5: sqrt,
}


def lower(s: Symbol) -> Symbol:
    """An equal symbol in a simpler form, or `s` itself if it has none."""
    if s.op in IDENTITIES:
        return IDENTITIES[s.op](*s.args)
    rule = _RULES.get(s.op)
    return rule(s, *s.args) if rule else s


def _power(s: Symbol, x: Symbol, exponent: Symbol) -> Symbol:
    if exponent.op == "constant" and exponent.weak and x.dtype is s.dtype:
        return _POWERS.get(exponent.params["data"], lambda x: s)(x)
    return s


def _matmul(s: Symbol, a: Symbol, b: Symbol) -> Symbol:
    if a.ndim == 1 or b.ndim == 1:
        return ((a[None] if a.ndim == 1 else a) @ (b[:, None] if b.ndim == 1 else b)).reshape(
            s.shape
        )
    if a.shape[-1] == 1:
        return a * b  # an outer product has nothing to sum
    if a.dtype is not s.dtype or b.dtype is not s.dtype:
        return a.astype(s.dtype) @ b.astype(s.dtype)
    return s


def _reduction(s: Symbol, x: Symbol) -> Symbol:
    if "axes" in s.params:
        return s
    axes = tuple(sorted(axis for axis in axes_of(x, s.params["axis"]) if x.shape[axis] != 1))
    if axes:
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
        wide = s.op == "sum" and x.dtype is FLOAT32 and count(x, axes) > _LONG_SUM
        exact = wide or (x.dtype is BOOL and s.dtype is FLOAT64 and x.size > 2**24)
        x = x.astype(FLOAT64) if exact else x
        x = Symbol(s.op, (x,), kept, x.dtype, {"axes": axes})
    x = x if x.dtype is s.dtype else x.astype(s.dtype)
    return x if x.shape == s.shape else Symbol("reshape", (x,), s.shape, x.dtype)


def _stack(s: Symbol, *parts: Symbol) -> Symbol:
    axis = s.params["axis"]
    shape = (*s.shape[:axis], 1, *s.shape[axis + 1 :])
    joined = concatenate([Symbol("reshape", (p,), shape, p.dtype) for p in parts], axis)
    joined.dtype = s.dtype
    return joined


def _index(s: Symbol, x: Symbol, *arrays: Symbol) -> Symbol:
    return take(x, _positions(x.shape, s.params["key"], arrays)) if arrays else s


def take(x: Symbol, positions: Symbol) -> Symbol:
    return Symbol("take", (x, positions), positions.shape, x.dtype)


def _scatter(s: Symbol, x: Symbol, *arrays: Symbol) -> Symbol:
    if not arrays:
        return s
    return Symbol("put", (x, _positions(s.shape, s.params["key"], arrays)), s.shape, s.dtype)


def _positions(shape: tuple[int, ...], key: tuple[Any, ...], arrays: tuple[Symbol, ...]) -> Symbol:
    """Where each element of `x[key]` lies in the flattened x. NumPy's own indexing finds out."""
    known = [a.params["data"] if a.op == "constant" else np.zeros(a.shape) for a in arrays]
    parts = list(full_key(key, known))
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    along = [_counting(shape, axis, size)[tuple(parts)] for axis, size in enumerate(shape)]
    start = np.zeros(np.broadcast_to(0, shape)[tuple(parts)].shape)
    positions = symbol(np.asarray(sum(map(np.multiply, along, strides), start)))

    places = [place for place, part in enumerate(key) if part == ARRAY]
    for place, array in zip(places, arrays, strict=True):
        if array.op == "constant":
            continue
        axis = _axis_indexed(parts, place, len(shape))
        i, size = array.astype(FLOAT64), shape[axis]
        require((-size <= i) & (i < size) & (elementwise("floor", i) == i), lambda: None)
        numbered = np.arange(array.size).reshape(array.shape)
        which = _counting(shape, axis, array.size)[(*parts[:place], numbered, *parts[place + 1 :])]
        steps = where(i < 0, i + size, i) * strides[axis]
        positions = positions + take(steps, symbol(np.asarray(which, float)))
    return positions


def _counting(shape: tuple[int, ...], axis: int, size: int) -> np.ndarray:
    """An array that counts from 0 to `size` along one axis, and has `shape` along the others."""
    counts = np.arange(size).reshape(size, *[1] * (len(shape) - axis - 1))
    return np.broadcast_to(counts, (*shape[:axis], size, *shape[axis + 1 :]))


def _axis_indexed(parts: list[object], place: int, ndim: int) -> int:
    def axes_used(some: list[Any]) -> int:
        masks = [p for p in some if getattr(p, "dtype", None) == BOOL]
        return sum(p is not None for p in some) + sum(mask.ndim - 1 for mask in masks)

    if any(part is Ellipsis for part in parts[:place]):
        return ndim - axes_used(parts[place:])
    return axes_used(parts[:place])


def _overwritten(s: Symbol, x: Symbol) -> NoReturn:
    raise CompileError(
        "It changes an array in place, and then reads it through another view, as x after "
        "`column = x[:, 0]; column *= 2`. Build a new array, as in x * [2, 1, 1]."
    )


_RULES: dict[str, Callable[..., Symbol]] = {
    "pow": _power,
    "overwritten": _overwritten,
    "matmul": _matmul,
    "stack": _stack,
    "index": _index,
    "scatter": _scatter,
    "reshape": lambda s, x: x if x.shape == s.shape else s,
    "broadcast_to": lambda s, x: x if x.shape == s.shape else s,
    "astype": lambda s, x: x if x.dtype is s.dtype and not s.params else s,
    **dict.fromkeys(REDUCTIONS, _reduction),
}

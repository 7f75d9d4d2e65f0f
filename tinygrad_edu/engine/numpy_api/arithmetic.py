"""Reductions, statistics, rounding and logic."""

import math
from typing import Any

import numpy as np

from .. import arrays, ops
from ..arrays import Axis, reshape, stack
from ..data import as_data, data_of
from ..op import Function, Numeric
from ..zeros import require


def reducer(op: Function) -> Function:
    def reduce(a: Numeric, axis: Axis = None, keepdims: bool = False, **others: Numeric) -> Numeric:
        if others:
            raise TypeError(f"{op} takes axis= and keepdims=, but not {', '.join(others)}=.")
        return op(a, axis=axis, keepdims=keepdims)

    return reduce


total, mean = reducer(arrays.reduce_sum), reducer(arrays.reduce_mean)
largest, smallest = reducer(arrays.reduce_max), reducer(arrays.reduce_min)
product = reducer(arrays.reduce_prod)


def var(a: Numeric, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Numeric:
    deviation = a - mean(a, axis, keepdims=True)
    return total(deviation * deviation, axis, keepdims) / max(arrays.count(a, axis) - ddof, 0)


def std(a: Numeric, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Numeric:
    return arrays.root(var(a, axis, ddof=ddof, keepdims=keepdims), degree=2)


def norm(x: Numeric, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Numeric:
    of_vectors = len(arrays.axes_of(x, axis)) == 1
    if ord in (None, "fro") or (of_vectors and ord == 2):
        return arrays.root(total(x * x, axis, keepdims), degree=2)
    if not of_vectors or not ord >= 1:
        raise TypeError(
            f"Cannot differentiate numpy.linalg.norm with ord={ord!r} here. "
            "Use ord >= 1 for vectors, or the default for matrices."
        )
    if ord == math.inf:
        return largest(abs(x), axis, keepdims)
    return arrays.root(total(abs(x) ** ord, axis, keepdims), degree=ord)


def clip(
    a: Numeric,
    a_min: Numeric = None,
    a_max: Numeric = None,
    *,
    min: Numeric = None,
    max: Numeric = None,
) -> Numeric:
    low = next(bound for bound in (a_min, min, -math.inf) if bound is not None)
    high = next(bound for bound in (a_max, max, math.inf) if bound is not None)
    return ops.clip(a, low, high)


def logaddexp(x: Numeric, y: Numeric) -> Numeric:
    first = np.ones(np.broadcast_shapes(np.shape(x), np.shape(y)), bool)
    both = stack([ops.where(first, x, y), ops.where(first, y, x)])  # in one shape and dtype
    return arrays.logsumexp(both, axis=0, keepdims=False)


def bitwise(op: Function) -> Function:
    """`&`, `|` and `~`. On 0 and 1 they are logic; on other numbers NumPy means their bits."""

    def refuse() -> None:
        raise TypeError("&, | and ~ take masks, or 0s and 1s. Compare first, as in (t > 0) & mask.")

    def call(*args: Any) -> Numeric:
        result = op(*args)
        for arg in args:
            data = as_data(data_of(arg))
            if getattr(data, "dtype", None) != np.bool_:
                require((data == 0) | (data == 1), refuse)
        return result

    return call


def numpy_reducer(op: Function, default_axis: Axis = None) -> Function:
    """NumPy's third argument is `dtype` or `out`, and must not be taken for `keepdims`."""
    return lambda a, axis=default_axis, *, keepdims=False: op(a, axis=axis, keepdims=keepdims)


def cumsum(a: Numeric, axis: int | None = None) -> Numeric:
    if axis is None:
        a, axis = reshape(a, shape=(-1,)), 0
    return arrays.cumsum(a, axis=arrays.axes_of(a, axis)[0])


def diff(a: Numeric, n: int = 1, axis: int = -1) -> Numeric:
    if n < 0:
        raise ValueError(f"The order n of np.diff must be at least 0, but is {n}.")
    (axis,) = arrays.axes_of(a, axis)
    for _ in range(n):
        later, earlier = a[arrays.along(axis, slice(1, None))], a[arrays.along(axis, slice(-1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a


def rounded(a: Numeric, decimals: int = 0) -> Numeric:
    decimals = int(decimals)  # NumPy's small integers overflow
    if decimals < 0:
        return ops.rint(a / 10**-decimals) * 10**-decimals
    return ops.rint(a * 10**decimals) / 10**decimals if decimals else ops.rint(a)

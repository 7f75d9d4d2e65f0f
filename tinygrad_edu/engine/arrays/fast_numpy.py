"""Quicker routes to what NumPy does. Skip this file on a first reading.

On small arrays, calling NumPy costs more than the arithmetic does, and some calls cost more than
others. Each function here means what its docstring says, for nodes and symbols too, and takes its
short cut only on NumPy's own arrays.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy import ndarray

from ..data import Numeric

_SHORT = 1024  # longer sums are left to NumPy, which adds in pairs and so rounds less


def product_without_nan(a: Numeric, b: Numeric) -> Numeric:
    """`a @ b` if both are NumPy matrices and the product has no NaN. Else None."""
    # `dot` treats a single number apart, and then gives 0 for ∞ × 0.
    if type(a) is type(b) is ndarray and a.ndim == b.ndim == 2 and b.size > 1 and len(a):
        product = a.dot(b)
        if (largest := product.item(product.argmax())) == largest:
            return product
    return None


def product_with_transpose(x: Numeric, w: Numeric) -> Numeric:
    """`x @ w.T`, for a matrix `w`"""
    if type(x) is type(w) is ndarray and x.ndim == 2 and (features := w.shape[1]) > 1:
        if features > 256 and len(x) < 16 and w.itemsize == 4:
            return w.dot(x.T).T.copy()  # BLAS is slow on a few long rows of float32
        return x.dot(w.T)
    return x @ w.T


@lru_cache(maxsize=64)
def _ones(shape: Any, dtype: np.dtype) -> ndarray:
    return np.ones(shape, dtype)


@lru_cache(maxsize=8)
def arange(n: int) -> ndarray:
    """`np.arange(n, dtype=float)`. Do not write to it."""
    return np.arange(n, dtype=float)


def sum_to_ndim(x: Numeric, ndim: int) -> Numeric:
    """`x` summed over its first axes, so that `ndim` axes are left"""
    if type(x) is ndarray and ndim == 1 and x.ndim == 2 and (rows := len(x)) < _SHORT:
        return _ones(rows, x.dtype).dot(x)
    return np.add.reduce(x, axis=tuple(range(x.ndim - ndim)))


def total(x: Numeric, axis: Any) -> Numeric:
    """`x.sum(axis, keepdims=True)`"""
    if type(x) is ndarray and axis == -1 and x.ndim == 2 and (columns := x.shape[1]) < _SHORT:
        return x.dot(_ones((columns, 1), x.dtype))
    return np.add.reduce(x, axis=axis, keepdims=True)


def moderate(x: Numeric) -> bool:
    """Whether `x` is known to be so near 0 that eˣ, and any ratio of two such, is safe."""
    return type(x) is ndarray and x.size > 0 and -40 < x.item(x.argmin()) <= x.item(x.argmax()) < 40


def count_true(mask: Numeric) -> Numeric:
    """`mask.sum()`"""
    return mask.tobytes().count(1) if type(mask) is ndarray else np.add.reduce(mask, axis=None)


def add_at(total: ndarray, key: tuple[Any, ...], x: Numeric) -> None:
    """`np.add.at(total, key, x)`, for NumPy's own arrays only"""
    if len(key) == 1 and key[0].dtype != bool and total.flags.c_contiguous and x.size > _SHORT:
        width = total[0].size  # NumPy is quick on single elements, but not on rows
        elements = key[0].reshape(-1, 1) * width + np.arange(width)
        np.add.at(total.ravel(), elements.ravel(), x.ravel())
    else:
        np.add.at(total, key, x)


def broadcast_to(x: Numeric, shape: tuple[int, ...]) -> Numeric:
    """`np.broadcast_to(x, shape)`"""
    if isinstance(x, np.floating):  # one number, seen everywhere: every stride is 0
        return ndarray(shape, x.dtype, x, 0, (0,) * len(shape))
    return np.broadcast_to(x, shape)

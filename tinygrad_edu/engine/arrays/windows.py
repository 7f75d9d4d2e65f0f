"""Sliding windows, for convolution and pooling.

`windows` and `add_windows` are partners, as `index` and `scatter` are: an element that lies in
several windows was used several times, so its gradient is a sum.
"""

import operator
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..op import Builtin, Numeric

Numbers = tuple[int, ...]  # one for each axis along which the window slides


def _windows(x: np.ndarray, size: Numbers, step: Numbers, axes: Numbers) -> np.ndarray:
    """A view of x, in which `axes` count the windows, and new last axes run inside one window.

    >>> _windows(np.arange(5), size=(3,), step=(2,), axes=(0,))
    array([[0, 1, 2],
           [2, 3, 4]])
    """
    shape, strides = list(x.shape), list(x.strides)
    for axis, length, distance in zip(axes, size, step, strict=True):
        if not 0 < length <= shape[axis]:
            raise ValueError(f"A window of size {size} does not fit in shape {x.shape}.")
        shape[axis] = (shape[axis] - length) // distance + 1
        strides[axis] *= distance
    shape, strides = [*shape, *size], strides + [x.strides[axis] for axis in axes]
    if x.flags.c_contiguous and x.size:  # the same, five times as quickly
        return np.ndarray(shape, x.dtype, x, 0, strides)
    return as_strided(x, shape, strides)


def _add_windows(parts: np.ndarray, shape: Numbers, **window: Numbers) -> np.ndarray:
    """Zeros of this shape, with each window added where it came from."""
    total = np.zeros(shape, parts.dtype)
    places = _windows(total, **window)
    if all(map(operator.le, window["size"], window["step"])):  # no windows overlap
        places[...] = parts
        return total
    for offset in product(*map(range, window["size"])):  # at one offset, no two places overlap
        key: Any = (..., *offset)
        place = places[key]
        place += parts[key]
    return total


def _windows_rule(grad: Numeric, out: Numeric, x: Numeric, **window: Numbers) -> Numeric:
    return add_windows(grad, shape=x.shape, **window)


windows = Builtin("windows", _windows, _windows_rule, elementwise=False, takes_booleans=True)
add_windows: Builtin = Builtin(
    "add_windows",
    _add_windows,
    lambda grad, out, parts, shape, **window: windows(grad, **window),
    elementwise=False,
)

"""Functions that only move, pick, repeat or pad elements."""

import operator
from typing import Any

import numpy as np

from .. import arrays, ops
from ..arrays import Axis, concatenate, getitem, reshape, transpose
from ..data import Data, Operand, nested, whole_numbers
from ..op import Function, Numeric


def permute(a: Numeric, axes: Any = None) -> Numeric:
    order = range(a.ndim)[::-1] if axes is None else arrays.axes_of(a, axes)
    return transpose(a, axes=tuple(order))


def swapaxes(a: Numeric, axis1: int, axis2: int) -> Numeric:
    order = list(range(a.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return permute(a, order)


def as_shape(shape: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if np.iterable(shape) else [shape]))


def reshaping(function: Function) -> Function:
    """For a function that only changes the shape: let NumPy work out the new one."""

    def call(a: Numeric, *args: Any, **kwargs: Any) -> Numeric:
        shape = function(np.broadcast_to(False, np.shape(a)), *args, **kwargs).shape
        return reshape(a, shape=shape)

    return call


def of_each(function: Function) -> Function:
    return lambda a, *more: tuple(map(function, (a, *more))) if more else reshaping(function)(a)


def picking(function: Function) -> Function:
    """For a function that only picks elements: run it on their positions, then index."""

    def call(a: Numeric, *args: Any, **kwargs: Any) -> Numeric:
        positions = np.arange(np.size(a)).reshape(np.shape(a))
        args = tuple(
            whole_numbers(np.asarray(arg)) if isinstance(arg, Operand) else arg for arg in args
        )
        return getitem(reshape(a, shape=(-1,)), function(positions, *args, **kwargs))

    return call


def sliding_windows(x: Numeric, window_shape: Any, axis: Axis = None) -> Numeric:
    size = as_shape(window_shape)
    axes = range(x.ndim) if axis is None else as_shape(axis)
    if len(size) != len(axes):
        raise ValueError(f"The window {size} needs one size for each of the axes {tuple(axes)}.")
    for length, along in zip(size, [arrays.axes_of(x, each) for each in axes], strict=True):
        x = arrays.windows(x, size=(length,), step=(1,), axes=along)
    return x


def diag(v: Numeric, k: int = 0) -> Numeric:
    if v.ndim > 1:
        return np.diagonal(v, k)
    return getitem(concatenate([[False], v]), np.diag(np.arange(1, len(v) + 1), k))  # 0 elsewhere


def flip(m: Numeric, axis: Axis = None) -> Numeric:
    axes = arrays.axes_of(m, axis)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


def moveaxis(a: Numeric, source: Any, destination: Any) -> Numeric:
    numbered = np.broadcast_to(False, range(a.ndim))  # the length of each axis is its number
    return permute(a, np.moveaxis(numbered, source, destination).shape)


def column_stack(tup: Data) -> Numeric:
    columns = [part if np.ndim(part) > 1 else np.reshape(part, (-1, 1)) for part in tup]
    return concatenate(columns, axis=1)


def hstack(tup: Data) -> Numeric:
    parts = [np.atleast_1d(part) for part in tup]
    return concatenate(parts, axis=0 if parts[0].ndim == 1 else 1)


def sort(a: Numeric, axis: int | None = -1) -> Numeric:
    return np.take_along_axis(a, np.argsort(a, axis), axis)


def splitting(function: Function, axis_of: Function | None = None) -> Function:
    """For `np.split` or `np.array_split`: run it on the positions along the axis, then slice."""

    def call(ary: Numeric, indices_or_sections: Any, axis: int = 0) -> list[Numeric]:
        (axis,) = arrays.axes_of(ary, axis_of(ary) if axis_of else axis)
        parts = function(np.arange(ary.shape[axis]), indices_or_sections)
        slices = [slice(part[0], part[-1] + 1) if len(part) else slice(0) for part in parts]
        return [ary[arrays.along(axis, part)] for part in slices]

    return call


def triangle(function: Function) -> Function:
    """For `np.tril` and `np.triu`."""
    return lambda m, k=0: ops.where(function(np.ones(m.shape[-2:], bool), k), m, False)


def pad(
    array: Numeric, pad_width: Any, mode: str = "constant", constant_values: Any = 0
) -> Numeric:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return picking(np.pad)(array, pad_width, mode)
    if mode != "constant":
        raise TypeError(
            f"Cannot differentiate numpy.pad with mode={mode!r}. Use 'constant', 'edge', "
            "'reflect', 'symmetric' or 'wrap'."
        )
    if any(getattr(value, "requires_grad", False) for _, value in nested.leaves(constant_values)):
        raise TypeError(
            "Cannot differentiate numpy.pad by its constant_values=. Give it .data if it needs no "
            "gradient, or build the border with numpy.concatenate."
        )
    widths, values = (np.broadcast_to(x, (array.ndim, 2)) for x in (pad_width, constant_values))
    for axis in np.flatnonzero(widths.any(axis=1)):
        before, after = (
            np.full((*array.shape[:axis], width, *array.shape[axis + 1 :]), value, array.dtype)
            for width, value in zip(widths[axis], values[axis], strict=True)
        )
        array = concatenate([before, array, after], axis)
    return array

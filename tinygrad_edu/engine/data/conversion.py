"""Turn what users bring into arrays that are safe to keep in a graph."""

from math import inf
from numbers import Complex, Number, Real
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from .aliases import Data, Numeric

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_KEPT = (*FLOATS, np.dtype(bool))
CHEAP_TO_COPY = 1024  # bytes
_snapshots: WeakValueDictionary[tuple[Any, ...], np.ndarray] = WeakValueDictionary()


def as_array(data: Data) -> np.ndarray:
    """`data` as float64, unless it came as float32 or as booleans. May share its memory."""
    if type(data) is np.ndarray and data.dtype in _KEPT:
        return data
    if hasattr(data, "toarray"):
        raise TypeError("Sparse data is not supported. Make it dense with .toarray().")
    if isinstance(data, np.ndarray) and np.any(getattr(data, "mask", False)):
        raise ValueError("The data has masked entries. Choose their value with .filled(value).")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError("The data is ragged. Give every row the same length.") from error
    if array.dtype in _KEPT:
        return array
    if array.dtype.kind not in "iuf":
        for item in array.flat if array.dtype == object else array.ravel()[:1].tolist():
            if array.dtype != object or not _is_real(item):
                raise TypeError(_not_a_number(item))
        if array.size and all(isinstance(item, bool | np.bool_) for item in array.flat):
            return array.astype(bool)
        return np.array([as_float(item) for item in array.flat]).reshape(array.shape)
    return array.astype(np.float32 if array.dtype.str[1:] == "f4" else np.float64)


def _is_real(item: Any) -> bool:
    is_decimal = isinstance(item, Number) and not isinstance(item, Complex)
    return is_decimal or isinstance(item, Real | np.bool_)


def as_float(number: Numeric) -> float:
    """`float(number)`, but an integer past the largest float, such as 200!, rounds to ∞."""
    try:
        return float(number)
    except OverflowError:
        return inf if number > 0 else -inf


def _not_a_number(item: Any) -> str:
    if hasattr(item, "backward"):
        return "An array of Values would lose their gradients. Make a Tensor with stack([...])."
    if isinstance(item, str | bytes):
        return f"Expected numbers, but got text ({item!r}). Convert or encode it as numbers first."
    if isinstance(item, complex):
        return f"Expected real numbers, but got a complex one ({item!r}). Use .real or abs()."
    return f"Expected numbers, but got {item!r}. Pass a number, a list of numbers or an array."


def snapshot(data: Data) -> np.ndarray:
    """A private copy of `data`. One copy serves for as long as the contents stay the same."""
    array = as_array(data)
    if array.nbytes <= CHEAP_TO_COPY:
        return array.copy()
    source = data if isinstance(data, np.ndarray) else array
    place = (source.ctypes.data, source.shape, source.strides, array.dtype)
    contents = array.tobytes()
    copy = _snapshots.get(place)
    if copy is None or copy.base != contents:
        copy = _snapshots[place] = np.ndarray(array.shape, array.dtype, contents)
    return copy


def whole_numbers(array: Numeric) -> Any:
    """Indices travel through a graph as floats. This turns them back."""
    if array.dtype == bool:
        return array
    with np.errstate(invalid="ignore"):
        integers = array.astype(np.intp)
    wrong = integers != array
    if wrong.any():
        raise IndexError(f"An index must be a whole number, but got {array[wrong].flat[0]}.")
    return integers


def shape_of(data: Data) -> tuple[int, ...]:
    return getattr(data, "shape", ())


def ones(shape: tuple[int, ...]) -> Numeric:
    """An upstream gradient of 1. For the shape (), it is a number and not an array."""
    return np.ones(shape)[()]


def has_nan(data: Data) -> bool:
    """`np.isnan(data).any()`, but faster."""
    if type(data) is np.ndarray:
        if data.ndim > 2:
            data = data.ravel("K")  # argmax would copy transposed images
        data = data.size and data.item(data.argmax())  # a NaN counts as the largest
    return data != data


def read_only(data: Data) -> np.ndarray:
    view = np.asarray(data).view()
    view.flags.writeable = False
    return view

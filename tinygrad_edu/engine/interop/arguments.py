"""Checks of what users pass to `Tensor(...)` and to `backward(...)`."""

from typing import Any

import numpy as np

from ..data import FLOATS, Data, DType, as_array
from ..op import Numeric


def new_leaf_data(data: Data, requires_grad: Any, dtype: DType) -> np.ndarray:
    """The array that `Tensor(data, requires_grad, dtype=dtype)` holds."""
    if not isinstance(requires_grad, int | np.bool_) or requires_grad not in (False, True):
        raise TypeError(
            f"The second argument is requires_grad, True or False, but got {requires_grad!r}. "
            "Put the numbers in one list, and give a label by keyword."
        )
    array = as_array(data)
    if dtype is None:
        dtype = np.float64 if requires_grad and array.dtype == bool else array.dtype
    elif np.dtype(dtype) not in FLOATS:
        raise TypeError(
            f"A Tensor holds float64 or float32, not {np.dtype(dtype)}. "
            "Leave dtype out: whole floats serve as indices and labels."
        )
    return array.astype(dtype, order="C")


def checked_seed(tensor: Any, upstream: Numeric) -> Numeric:
    """The gradient that a backward pass from `tensor` starts with: `upstream`, or else 1."""
    data = tensor.result
    if not tensor.requires_grad:
        raise RuntimeError(
            "This Tensor needs no gradient, so backward() has nothing to do. Create its "
            "inputs with requires_grad=True, and compute it outside no_grad()."
        )
    if upstream is None and data.size != 1:
        raise ValueError(
            f"backward() needs a single number, but the shape is {data.shape}. "
            "Call .sum() or .mean() first, or pass backward(upstream)."
        )
    if upstream is None:
        return np.ones(data.shape, data.dtype) if data.shape else data.dtype.type(1)
    seed = as_array(upstream).astype(data.dtype)
    if seed.shape != data.shape:
        raise ValueError(f"upstream has shape {seed.shape}, but must have shape {data.shape}.")
    return seed

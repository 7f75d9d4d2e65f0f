"""From the data that users bring to arrays.

scikit-learn's checks convert the data, or say what is wrong with it. They take longer than a small
model does, so arrays that are clean already go without them.
"""

import math
from numbers import Real
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils.validation import validate_data

_MAX_SPARSE_CELLS = 500_000_000
_FLOATS = [np.float64, np.float32]


def is_clean(data: ArrayLike) -> TypeGuard[np.ndarray]:
    """Whether this is a plain array of finite numbers."""
    if type(data) is not np.ndarray or data.dtype.kind not in "biuf":
        return False
    return bool(data.size and np.isfinite(data).all())


def training_data(
    model: BaseEstimator, X: ArrayLike, y: ArrayLike, dtype: np.dtype | None
) -> tuple[np.ndarray, np.ndarray]:
    """X as dense floats, and y. `dtype` is the model's, or None if it starts from scratch."""
    dtypes = _FLOATS if dtype is None else [dtype]
    ready = (
        is_clean(X) and is_clean(y) and X.dtype in dtypes and (X.ndim, y.shape) == (2, X.shape[:1])
    )
    options = {"accept_sparse": "csr", "dtype": dtypes, "multi_output": is_regressor(model)}
    data, labels = validate_data(model, X, y, dtype is None, skip_check_array=ready, **options)
    if issparse(data) and math.prod(data.shape) > _MAX_SPARSE_CELLS:
        raise ValueError(
            f"Training makes sparse data dense, and {data.shape[0]:,} x {data.shape[1]:,} is "
            f"over the limit of {_MAX_SPARSE_CELLS:,} numbers. Keep fewer features, or give "
            "partial_fit a part of the rows at a time."
        )
    return np.ascontiguousarray(data.toarray() if issparse(data) else data), labels


def prediction_data(model: BaseEstimator, X: ArrayLike) -> np.ndarray:
    """X as floats, with the columns that the model was fitted on. It may stay sparse."""
    refuse_masked(X=X)
    unnamed = not hasattr(model, "feature_names_in_")
    if unnamed and is_clean(X) and X.dtype in _FLOATS and X.shape[1:] == (model.n_features_in_,):
        return X
    return validate_data(model, X, reset=False, dtype=_FLOATS, accept_sparse="csr")


def refuse_masked(**arguments: object) -> None:
    """Converting a masked array drops the mask, and the hidden values would count as data."""
    for name, data in arguments.items():
        rows = data if isinstance(data, list | tuple) else [data]
        if any(isinstance(row, np.ma.MaskedArray) and np.ma.is_masked(row) for row in rows):
            raise ValueError(
                f"{name} is a masked array, and the models cannot leave out its masked values. "
                f"Drop the samples that have any, or fill them in with np.ma.filled({name}, value)."
            )


def unboxed(y: ArrayLike) -> np.ndarray:
    """Numbers in an array of dtype object, as a DataFrame may have, as an array of numbers."""
    y = np.asarray(y)
    if y.dtype != object:
        return y
    labels = np.ravel(y).tolist()
    if all(isinstance(label, Real | np.bool_) for label in labels):
        return np.array(labels).reshape(y.shape)
    if not all(isinstance(label, str) for label in labels):
        kinds = ", ".join(sorted({type(label).__name__ for label in labels}))
        raise ValueError(
            f"Unknown label type: y holds {kinds}. Give only whole numbers or only text, and drop "
            "the samples that have no label."
        )
    return y

"""The matrix product. For C = A @ B, the gradients are grad @ Bᵀ and Aᵀ @ grad."""

import numpy as np

from ..data import Numeric, has_nan
from ..op import Builtin
from ..zeros import times
from . import fast_numpy
from .shapes import unbroadcast


def _matmul(a: Numeric, b: Numeric, zero_wins: int | None = None) -> Numeric:
    """`a @ b`. In a rule, `zero_wins` is the position of the upstream gradient (see `times`)."""
    try:
        product = np.matmul(a, b)
    except ValueError as error:
        raise ValueError(
            f"Cannot multiply shapes {a.shape} @ {b.shape}: the columns of the first must match "
            "the rows of the second. Is a transpose missing? For a single number, use *."
        ) from error
    if zero_wins is None or not has_nan(product):
        return product
    left, right = np.atleast_2d(a), b[:, None] if b.ndim == 1 else b
    upstream, local = (left, right.mT) if zero_wins == 0 else (right.mT, left)
    # Only a term with a zero upstream and a non-finite local needs care. BLAS does the rest.
    others = [tuple(range(m.ndim - 1)) for m in (upstream, local)]
    risky = (upstream == 0).any(axis=others[0]) & ~np.isfinite(local).all(axis=others[1])
    total = left[..., ~risky] @ right[..., ~risky, :]
    for k in np.flatnonzero(risky):
        column, row = left[..., :, k, None], right[..., None, k, :]
        total += times(column, row) if zero_wins == 0 else times(row, column)
    return total.reshape(product.shape)


def upstream_matmul(grad: Numeric, local: Numeric) -> Numeric:
    """`grad @ local`, where a 0 in `grad` gives 0 even against ∞ or NaN."""
    product = fast_numpy.product_without_nan(grad, local)
    return matmul(grad, local, zero_wins=0) if product is None else product


def _left_rule(
    grad: Numeric, out: Numeric, a: Numeric, b: Numeric, zero_wins: int | None = None
) -> Numeric:
    if b.ndim == 1:
        return times(grad[..., None] if grad.ndim else grad, b)
    if a.ndim == 1 and b.ndim > 2:
        return unbroadcast(upstream_matmul(grad[..., None, :], b.mT), a.shape)
    return unbroadcast(upstream_matmul(grad, b.mT), a.shape)


def _right_rule(
    grad: Numeric, out: Numeric, a: Numeric, b: Numeric, zero_wins: int | None = None
) -> Numeric:
    if a.ndim == 1:
        return times(grad, a) if b.ndim == 1 else times(grad[..., None, :], a[:, None])
    if b.ndim == 1 and a.ndim > 2:
        return unbroadcast(upstream_matmul(grad[..., None, :], a), b.shape)
    return unbroadcast(matmul(a.mT, grad, zero_wins=1), b.shape)


matmul = Builtin(
    "matmul", _matmul, _left_rule, _right_rule, notation="@", elementwise=False, is_product=True
)

"""Inverses, linear systems and determinants, of a matrix or of a stack of matrices."""

import numpy as np

from ..data import data_of
from ..op import Builtin, Numeric
from .shapes import unbroadcast

_LARGEST_BY_MINORS = 6

inv: Builtin = Builtin(
    "inv",
    lambda a: np.linalg.inv(np.asarray(a)),
    lambda grad, out, a: -(out.mT @ grad @ out.mT),
    elementwise=False,
)
# out = A⁻¹B, where B has a column for each system.
solve: Builtin = Builtin(
    "solve",
    lambda a, b: np.linalg.solve(np.asarray(a), np.asarray(b)),
    lambda grad, out, a, b: unbroadcast(-(solve(a.mT, grad) @ out.mT), a.shape),
    lambda grad, out, a, b: unbroadcast(solve(a.mT, grad), b.shape),
    elementwise=False,
)
log_abs_det = Builtin(
    "slogdet",
    lambda a: np.linalg.slogdet(np.asarray(a)).logabsdet,
    lambda grad, out, a: grad[..., None, None] * inv(a).mT,
    elementwise=False,
)


def _cofactors(determinant: Numeric, a: Numeric) -> Numeric:
    """∂det/∂A = det(A)·A⁻ᵀ. Minors are slower, but also work where A has no inverse."""
    n = a.shape[-1]
    if n > _LARGEST_BY_MINORS and np.all(np.linalg.slogdet(data_of(a))[0]):
        return determinant[..., None, None] * inv(a).mT
    if n <= 1:
        return np.ones(a.shape, a.dtype)
    others = np.array([np.delete(np.arange(n), i) for i in range(n)])
    minors = det(a[..., others[:, None, :, None], others[None, :, None, :]])
    return ((-1.0) ** np.add.outer(range(n), range(n))).astype(a.dtype) * minors


det: Builtin = Builtin(
    "det",
    lambda a: np.linalg.det(np.asarray(a)),
    lambda grad, out, a: grad[..., None, None] * _cofactors(out, a),
    elementwise=False,
)

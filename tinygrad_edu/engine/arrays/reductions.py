"""Ops that work along an axis: reductions, running sums and softmax."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..op import Builtin, Function, Numeric
from ..ops import astype, power, sqrt, where
from ..zeros import times
from . import fast_numpy
from .shapes import along, broadcast_to, concatenate, inverse_order

Axis = int | tuple[int, ...] | None


def axes_of(x: Numeric, axis: Axis) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def _reduction(name: str, forward: Function, rule: Function) -> Builtin:
    """The rule is `(grad, out, x, axes)`, with `grad` and `out` ready to broadcast against x."""

    def with_axes_restored(
        grad: Numeric, out: Numeric, x: Numeric, axis: Axis, keepdims: bool
    ) -> Numeric:
        axes = axes_of(x, axis) if x.ndim else ()  # NumPy allows axis=0 on a single number
        if not keepdims and grad.ndim:
            kept = tuple(1 if i in axes else size for i, size in enumerate(x.shape))
            grad, out = grad.reshape(kept), out.reshape(kept)
        return rule(grad, out, x, axes)

    return Builtin(name, forward, with_axes_restored, elementwise=False)


def count(x: Numeric, axis: Axis) -> int:
    """How many elements go into each result of a reduction."""
    return x.size if axis is None else math.prod([x.shape[i] for i in axes_of(x, axis)])


def _shared_among_ties(grad: Numeric, out: Numeric, x: Numeric, axes: tuple[int, ...]) -> Numeric:
    ties = astype(x == out, dtype=x.dtype)
    return times(ties, grad / ties.sum(axis=axes, keepdims=True))


def _product_of_others(x: Numeric, axes: tuple[int, ...]) -> Numeric:
    """∂(∏x)/∂xᵢ, as (all before i) × (all after i). Dividing by xᵢ would fail at a zero."""
    order = (*(axis for axis in range(x.ndim) if axis not in axes), *axes)
    moved = x.transpose(order)
    rows = moved.reshape((*moved.shape[: x.ndim - len(axes)], count(x, axes)))
    others = _product_before(rows) * _product_before(rows[..., ::-1])[..., ::-1]
    return others.reshape(moved.shape).transpose(inverse_order(order))


def _product_before(rows: Numeric) -> Numeric:
    shifted = concatenate([np.ones(rows[..., :1].shape, rows.dtype), rows[..., :-1]], axis=-1)
    return _running(np.multiply, shifted, rows.ndim - 1)


def _running(combine: np.ufunc, x: Numeric, axis: int) -> Numeric:
    """The running sums or products along an axis."""
    if type(x) is np.ndarray:
        return combine.accumulate(x, axis=axis)
    reach = 1  # on nodes and symbols, each round doubles the number of terms
    while reach < x.shape[axis]:
        longer = combine(x[along(axis, slice(reach, None))], x[along(axis, slice(-reach))])
        x = concatenate([x[along(axis, slice(reach))], longer], axis=axis)
        reach *= 2
    return x


def _cumsum_rule(grad: Numeric, out: Numeric, x: Numeric, axis: int) -> Numeric:
    """An element is in all later sums, so its gradient is a running sum from the end."""
    backwards = along(axis, slice(None, None, -1))
    return cumsum(grad[backwards], axis=axis)[backwards]


cumsum: Builtin = Builtin(
    "cumsum", lambda x, axis: _running(np.add, x, axis), _cumsum_rule, elementwise=False
)


def _logsumexp(x: Numeric, axis: Axis, keepdims: Any) -> Numeric:
    largest = np.maximum.reduce(x, axis=axis, keepdims=True)
    shift = np.where(abs(largest) < math.inf, largest, 0.0)  # so that exp cannot overflow
    total = np.add.reduce(np.exp(x - shift), axis=axis, keepdims=keepdims)
    return np.log(total) + shift.reshape(total.shape)


reduce_sum = _reduction(
    "sum", np.add.reduce, lambda grad, out, x, axes: broadcast_to(grad, shape=x.shape)
)
reduce_mean = _reduction(
    "mean",
    lambda x, axis, keepdims: np.add.reduce(x, axis=axis, keepdims=keepdims) / count(x, axis),
    lambda grad, out, x, axes: broadcast_to(grad / count(x, axes), shape=x.shape),
)
reduce_max = _reduction("max", np.maximum.reduce, _shared_among_ties)
reduce_min = _reduction("min", np.minimum.reduce, _shared_among_ties)
reduce_prod = _reduction(
    "prod", np.multiply.reduce, lambda grad, out, x, axes: times(grad, _product_of_others(x, axes))
)
logsumexp = _reduction(
    "logsumexp", _logsumexp, lambda grad, out, x, axes: times(grad, softmax(x, axis=axes))
)


# --- The root in a norm ---
# A norm has a kink at 0, as abs has, and takes the same gradient there: 0. The slope is an op of
# its own, so that its derivative at 0 is infinite, and no second derivative is a wrong 0.


def _root(x: Numeric, degree: float) -> Numeric:
    return sqrt(x) if degree == 2 else power(x, 1 / degree)


root_slope: Builtin = Builtin(
    "root_slope",
    lambda x, degree: where(x == 0, 0.0, _root(x, degree) / where(x == 0, 1.0, degree * x)),
    lambda grad, out, x, degree: grad * (1 - degree) / degree**2 * power(x, 1 / degree - 2),
    domain_edge=True,
)
root = Builtin("root", _root, lambda grad, out, x, degree: grad * root_slope(x, degree=degree))


# --- Softmax ---


def _shifted(h: Numeric, axis: Axis) -> Numeric:
    return h - np.maximum.reduce(h, axis=axis, keepdims=True)  # same softmax, and no overflow


def _softmax(h: Numeric, axis: Axis) -> Numeric:
    e = np.exp(h if fast_numpy.moderate(h) else _shifted(h, axis))
    return e / fast_numpy.total(e, axis)


def _softmax_rule(grad: Numeric, z: Numeric, h: Numeric, axis: Axis) -> Numeric:
    weighted = times(grad, z)
    return weighted - times(fast_numpy.total(weighted, axis), z)


def _log_softmax(h: Numeric, axis: Axis) -> Numeric:
    if fast_numpy.moderate(h):
        e = np.exp(h)
        return np.log(e / fast_numpy.total(e, axis))
    h = _shifted(h, axis)
    return h - np.log(fast_numpy.total(np.exp(h), axis))


softmax: Builtin = Builtin("softmax", _softmax, _softmax_rule, elementwise=False)
log_softmax = Builtin(
    "log_softmax",
    _log_softmax,
    lambda grad, out, h, axis: grad - times(fast_numpy.total(grad, axis), np.exp(out)),
    elementwise=False,
)

"""Losses. Each takes Tensors, arrays, Values or lists of Values, with samples along axis 0."""

import math
import warnings
from contextlib import nullcontext
from functools import wraps
from typing import Any

import numpy as np

from ..engine import (
    Builtin,
    Data,
    Function,
    Numeric,
    Tensor,
    Value,
    arrays,
    as_tensor,
    as_value,
    nested,
    recording,
    require,
    times,
    zero_wins,
)
from ..engine.ops import div, log, log1p, sigmoid, step
from ..other_spellings import answers_keywords
from .targets import (
    matched,
    one_hot_rows,
    probability_rows,
    require_binary_output,
    require_binary_target,
    require_zero_or_one,
    with_classes_last,
)


def _as_values(tensor: Tensor) -> Numeric:
    return [_as_values(row) for row in tensor] if tensor.shape else as_value(tensor)


def _values_in_values_out(function: Function) -> Function:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        output = args[0] if args else kwargs[function.__code__.co_varnames[0]]
        if type(output) is Tensor or not isinstance(result, Tensor):
            return result
        return _as_values(result) if nested.contains(output, Value) else result

    return call


def _elementwise(
    formula: Function, output: Data, target: Data, check: Function | None = None
) -> Numeric:
    """`formula(y, t)` for each output: a Tensor, or an array of Values if the outputs are Values.

    Values keep a graph of single numbers, which is faster and is drawn as in a lecture.
    """
    on_values = type(output) is not Tensor and all(
        isinstance(y, Value) for _, y in nested.leaves(output)
    )
    on_values = on_values and not nested.contains(target, Tensor)
    with recording(False) if on_values else nullcontext():
        y, t = matched(output, target)
    if check is not None:
        check(y, t)
    if not on_values:
        return formula(y, t)
    if not nested.contains(target, Value):
        target = t.snapshot().tolist()
    outputs, targets = ([leaf for _, leaf in nested.leaves(item)] for item in (output, target))
    return np.fromiter(map(formula, outputs, targets), object).reshape(y.shape)


def _reduce(losses: Numeric, reduction: str, *, over_samples: bool = False) -> Numeric:
    """With `over_samples`, the losses of one sample's outputs are added, not averaged."""
    _check_reduction(reduction)
    if over_samples and losses.ndim > 1:
        losses = losses.sum(tuple(range(1, losses.ndim)))
    if isinstance(losses, Tensor):
        return losses if reduction == "none" else getattr(losses, reduction)()
    if reduction == "none":
        return losses.tolist()
    return losses.sum() / losses.size if reduction == "mean" and losses.size > 1 else losses.sum()


def _check_reduction(reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")


@answers_keywords
@_values_in_values_out
def softmax(h: Numeric, axis: int = -1) -> Numeric:
    """zᵢ = exp(hᵢ) / Σⱼ exp(hⱼ), with no overflow. Plain numbers give a plain array.

    >>> softmax([-3, 2, -1, 0]).round(4)
    array([0.0057, 0.839 , 0.0418, 0.1135])
    """
    z = as_tensor(h).softmax(axis)
    return z if isinstance(h, Tensor) or z.requires_grad or nested.contains(h, Value) else z.data


@_values_in_values_out
def squared_error(output: Data, target: Data, reduction: str = "sum") -> Numeric:
    """E = ½ Σ (t − y)². "mean" divides by the number of samples."""
    losses = _elementwise(lambda y, t: 0.5 * (t - y) ** 2, output, target)
    return _reduce(losses, reduction, over_samples=True)


@_values_in_values_out
def mse_loss(output: Data, target: Data, reduction: str = "mean") -> Numeric:
    """The mean of (y − t)² over all elements, with no ½."""
    return _reduce(_elementwise(lambda y, t: (y - t) ** 2, output, target), reduction)


@_values_in_values_out
def perceptron_loss(net: Numeric, target: Data, reduction: str = "sum") -> Numeric:
    """(y − t)·net, with y = step(net) and t 0 or 1. Descent on it is the perceptron rule."""
    losses = _elementwise(lambda net, t: (step(net) - t) * net, net, target, require_zero_or_one)
    return _reduce(losses, reduction, over_samples=True)


def _log_loss(y: Numeric, t: Numeric) -> Numeric:
    with np.errstate(divide="ignore", invalid="ignore"):
        loss = -times(t, np.log(y)) - times(1 - t, np.log1p(-y))
    message = (
        "binary_cross_entropy is infinite: a probability is exactly 0 or 1, against its target. "
        "Pass the logits to binary_cross_entropy_with_logits, which cannot saturate."
    )
    is_expected = (abs(loss) < math.inf) | (y != y)  # a run that has diverged gives NaN
    require(is_expected, lambda: warnings.warn(message, RuntimeWarning, stacklevel=2))
    return loss


def _logistic_loss(net: Numeric, t: Numeric) -> Numeric:
    with np.errstate(invalid="ignore"):  # 0 × ∞ counts as 0
        error = np.subtract(step(net), t)  # NumPy's numbers warn of an overflow
        return times(error, net) + np.log1p(np.exp(-abs(net)))


log_loss = Builtin(
    "binary_cross_entropy",
    _log_loss,
    lambda grad, out, y, t: grad * (zero_wins(1 - t, div(1 - t, 1 - y)) - zero_wins(t, div(t, y))),
    lambda grad, out, y, t: grad * (log1p(-y) - log(y)),
    on_floats=lambda y, t: -t * math.log(y) - (1 - t) * math.log1p(-y),
)
logistic_loss = Builtin(
    "binary_cross_entropy_with_logits",
    _logistic_loss,
    lambda grad, out, net, t: grad * (sigmoid(net) - t),
    lambda grad, out, net, t: -grad * net,
    on_floats=lambda net, t: ((net > 0) - t) * net + math.log1p(math.exp(-abs(net))),
)


@_values_in_values_out
def binary_cross_entropy(output: Data, target: Data, reduction: str = "mean") -> Numeric:
    """−[t log y + (1 − t) log(1 − y)] for probabilities y. Nothing is clamped."""
    return _reduce(_elementwise(log_loss, output, target, require_binary_output), reduction)


@_values_in_values_out
def binary_cross_entropy_with_logits(
    output: Data, target: Data, reduction: str = "mean"
) -> Numeric:
    """`binary_cross_entropy(sigmoid(output), target)`, but exact for logits of any size."""
    return _reduce(_elementwise(logistic_loss, output, target, require_binary_target), reduction)


def _nll(log_z: Numeric, t: Numeric, axis: int | None, scale: float) -> Numeric:
    if axis is None and type(log_z) is type(t) is np.ndarray:
        loss = 0.0 - scale * np.vdot(t, log_z)  # quicker, but wrong where a logit is −∞
        if loss == loss:
            return loss
    with np.errstate(invalid="ignore"):  # 0 × log 0 counts as 0
        return 0.0 - scale * np.add.reduce(times(t, log_z), axis=axis)


def _scaled(grad: Numeric, local: Numeric, axis: int | None, scale: float) -> Numeric:
    return times(scale * (grad if axis is None else grad[..., None]), local)


def _softmax(h: Numeric) -> Numeric:
    return arrays.softmax.forward(h, -1) if type(h) is np.ndarray else arrays.softmax(h, axis=-1)


# The negative log-likelihood −Σ t log z, summed over `axis` and multiplied by `scale`.
nll = Builtin(
    "nll",
    _nll,
    lambda grad, out, log_z, t, axis, scale: _scaled(grad, t, axis, -scale),
    lambda grad, out, log_z, t, axis, scale: _scaled(grad, log_z, axis, -scale),
    elementwise=False,
    is_product=True,
)
# For a label, the gradients of log_softmax and nll multiply out to z − e_y.
softmax_loss = Builtin(
    "cross_entropy",
    lambda h, e_y, axis, scale: _nll(arrays.log_softmax.forward(h, -1), e_y, axis, scale),
    lambda grad, out, h, e_y, axis, scale: _scaled(grad, _softmax(h) - e_y, axis, scale),
    None,
    elementwise=False,
)


@_values_in_values_out
def cross_entropy(
    output: Data, target: Data, reduction: str = "mean", *, axis: int | None = None
) -> Numeric:
    """ℓ = −h_y + log Σⱼ exp(hⱼ), for logits h and labels 0…k−1, or for one-hot rows.

    The classes are on the last axis, as in (samples, positions, classes), unless `axis` says
    otherwise. "mean" is over all labels.

    >>> cross_entropy([[900, 0]], [1]).item()
    900.0
    """
    _check_reduction(reduction)
    h, t = with_classes_last(as_tensor(output), as_tensor(target), axis)
    shape = h.shape
    params = {
        "axis": -1 if reduction == "none" else None,
        "scale": 1 / math.prod(shape[:-1]) if reduction == "mean" else 1.0,
    }
    if t.shape == shape:
        return nll(h.log_softmax(), probability_rows(h, t), **params)
    return Tensor.apply(softmax_loss, (h, one_hot_rows(h, t)), params)

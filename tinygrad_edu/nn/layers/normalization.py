"""Layers that give their input the mean 0 and the variance 1, and then scale and shift it.

y = (x − mean) / √(variance + ε) × weight + bias. They differ in what the mean is taken over.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine import Data, DType, Numeric, Tensor, as_tensor
from ...engine.ops import sqrt
from ...validation import checked_count, checked_number
from ..module import Module
from ..side_effects import Buffer, watched
from .basic import present, wrong_shape
from .composite import Composite

Axes = tuple[int, ...]


def _statistics(x: Numeric, axes: Axes) -> tuple[Numeric, Numeric, Numeric]:
    """The mean, x − mean, and the variance."""
    mean = x.mean(axis=axes, keepdims=True)
    centred = x - mean
    return mean, centred, (centred * centred).mean(axis=axes, keepdims=True)


def _normalized(centred: Numeric, variance: Numeric, eps: float, affine: Sequence[Any]) -> Numeric:
    scale = 1 / sqrt(variance + eps)
    y = centred * (scale * affine[0] if affine else scale)
    return y + affine[1] if affine[1:] else y


def _other_axes(x: Numeric) -> Axes:
    return (0, *range(2, x.ndim))


def _along_channels(x: Numeric, vectors: Sequence[Numeric]) -> Sequence[Numeric]:
    """Vectors with a number for each channel, in the shape that broadcasts against x."""
    return [v.reshape(-1, *[1] * (x.ndim - 2)) for v in vectors] if x.ndim > 2 else vectors


@Composite
def batch_norm(x: Numeric, *affine: Numeric, eps: float) -> Numeric:
    _, centred, variance = _statistics(x, _other_axes(x))
    return _normalized(centred, variance, eps, _along_channels(x, affine))


@Composite
def batch_norm_eval(x: Numeric, *vectors: Numeric, eps: float) -> Numeric:
    mean, variance, *affine = _along_channels(x, vectors)
    return _normalized(x - mean, variance, eps, affine)


@Composite
def layer_norm(x: Numeric, *affine: Numeric, axes: Axes, eps: float) -> Numeric:
    _, centred, variance = _statistics(x, axes)
    return _normalized(centred, variance, eps, affine)


class BatchNorm1d(Module):
    """Normalises each feature over the batch (Ioffe and Szegedy).

    Training also keeps running means of the statistics. After `.eval()` the layer uses those, so
    that a sample's output does not depend on the other samples.
    """

    _shapes = "(samples, {0}) or (samples, {0}, length)"
    _ndims: tuple[int, ...] = (2, 3)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: DType = None,
    ) -> None:
        self.num_features = n = checked_count("num_features", num_features)
        self.eps = checked_number("eps", eps, at_least=0)
        self.momentum = momentum and checked_number("momentum", momentum, at_least=0, at_most=1)
        self.weight = Tensor(np.ones(n), requires_grad=True, dtype=dtype) if affine else None
        self.bias = Tensor(np.zeros(n), requires_grad=True, dtype=dtype) if affine else None
        self.track_running_stats = track_running_stats
        if track_running_stats:
            self.running_mean = Buffer(np.zeros(n), label="running_mean", dtype=dtype)
            self.running_var = Buffer(np.ones(n), label="running_var", dtype=dtype)
            self.num_batches_tracked = Buffer(0)

    @watched
    def forward(self, x: Data) -> Tensor:
        x, affine = as_tensor(x), present(self.weight, self.bias)
        if x.ndim not in self._ndims or x.shape[1] != self.num_features:
            raise wrong_shape(self, self._shapes.format(self.num_features), x)
        if self.track_running_stats and not self.training:
            return batch_norm_eval(x, self.running_mean, self.running_var, *affine, eps=self.eps)
        if (count := x.size // self.num_features) < 2:
            raise ValueError(
                f"{self} needs at least 2 samples in a training batch, to take their variance, but "
                f"got shape {x.shape}. To predict, call net.eval() first. To train, choose a "
                "batch_size that leaves no last batch of one."
            )
        if self.track_running_stats:
            self._track(x.snapshot(), count)
        return batch_norm(x, *affine, eps=self.eps)

    def _track(self, x: Numeric, count: int) -> None:
        mean, _, variance = _statistics(x, _other_axes(x))
        unbiased = variance * (count / (count - 1))
        self.num_batches_tracked.assign(batches := self.num_batches_tracked.snapshot() + 1)
        share = 1 / batches if self.momentum is None else self.momentum
        for running, new in ((self.running_mean, mean), (self.running_var, unbiased)):
            running.assign((1 - share) * running.snapshot() + share * new.reshape(-1))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.num_features})"


class BatchNorm2d(BatchNorm1d):
    """Normalises each channel over the batch and all pixels."""

    _shapes, _ndims = "(samples, {0}, height, width)", (4,)


class LayerNorm(Module):
    """Normalises each sample by itself, over the last axes (Ba, Kiros and Hinton)."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: DType = None,
    ) -> None:
        sizes = np.ravel(normalized_shape).tolist() or [0]
        self.normalized_shape = shape = tuple(checked_count("normalized_shape", n) for n in sizes)
        self.eps = checked_number("eps", eps, at_least=0)
        self.weight = self.bias = None
        if elementwise_affine:
            self.weight = Tensor(np.ones(shape), requires_grad=True, dtype=dtype)
            self.bias = Tensor(np.zeros(shape), requires_grad=True, dtype=dtype) if bias else None

    def forward(self, x: Data) -> Tensor:
        x, shape = as_tensor(x), self.normalized_shape
        if x.shape[-len(shape) :] != shape:
            raise wrong_shape(self, f"(..., {', '.join(map(str, shape))})", x)
        axes = tuple(range(x.ndim - len(shape), x.ndim))
        return layer_norm(x, *present(self.weight, self.bias), axes=axes, eps=self.eps)

    def __repr__(self) -> str:
        return f"LayerNorm({self.normalized_shape})"

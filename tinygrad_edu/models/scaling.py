"""Standardise the data for training, and fold that into the weights afterwards.

If z = (x − shift) / scale, then w·z + b = (w / scale)·x + b − (w / scale)·shift. So a network that
was trained on z becomes one on the user's own x, with no extra layer.
"""

from collections.abc import Callable

import numpy as np

from .. import nn
from ..engine import Tensor
from .outliers import distances, median_and_deviation
from .solvers import chunks, linear_layers

Affine = tuple[float | np.ndarray, float | np.ndarray]  # a factor and an offset


class Columns:
    """A shift and a scale for each column. Without a bias to take it up, there is no shift."""

    def __init__(self, data: np.ndarray, centre: bool) -> None:
        low, high = data.min(axis=0).astype(float), data.max(axis=0).astype(float)
        span, size = high - low, np.maximum(abs(low), abs(high))
        mean = mean_square = np.zeros(len(low))
        for rows in chunks(*data.shape):
            part = (data[rows] - low) / np.where(span, span, 1)  # from 0 to 1, so no sum overflows
            mean = mean + np.einsum("ij->j", part) / len(data)
            mean_square = mean_square + np.einsum("ij,ij->j", part, part) / len(data)
        self.std = span * np.sqrt(mean_square - mean**2)
        spread = self.std if centre else np.hypot(self.std, low + span * mean)

        # A rare 1 among 0s has a tiny variance. Dividing by it would inflate the feature.
        two_valued = mean == mean_square
        scale = np.maximum(spread, two_valued * span / 2)

        self.rounding = 2 * np.finfo(data.dtype).eps * size  # smaller differences mean nothing
        self.constant = span <= self.rounding if centre else size == 0
        self.shift = np.where(self.constant, low, (low + span * mean) * centre)
        self.scale = np.where(self.constant, np.maximum(size, 1), scale)
        self.total_variance = float(np.square(spread / self.scale)[~self.constant].sum())

    def standardised(self, data: np.ndarray, dtype: np.dtype) -> np.ndarray:
        result = np.empty(data.shape, dtype)
        for rows in chunks(*data.shape):
            np.divide(data[rows] - self.shift, self.scale, out=result[rows])
        return result

    def distances(self, data: np.ndarray) -> np.ndarray:
        return distances(data, (self.shift, np.where(self.constant, np.inf, self.scale)))


class Scaling:
    """The units in which a model that tunes itself sees features, and a regressor's targets."""

    def __init__(
        self, X: np.ndarray, t: np.ndarray | None, centre: bool, l2: float, layers: int
    ) -> None:
        self.x = Columns(X, centre)
        self.t = None if t is None else Columns(t, centre)
        self.loss_unit = 1.0  # what a loss of 1 on standardised targets is in the user's units
        if self.t is not None:
            self.loss_unit = float(np.square(self.t.scale).mean())
            if l2:  # one penalty stands against all the errors, so they must share a unit
                self.t.scale[:] = np.sqrt(self.loss_unit)
        # The penalty would otherwise make the loss very steep along a tiny feature's weight.
        if l2:
            first = l2 / self.loss_unit if layers > 1 else l2
            self.x.scale = np.hypot(self.x.scale, np.sqrt(first))

    def standardised(self, X: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        t = t if self.t is None else self.t.standardised(t, X.dtype)
        return self.x.standardised(X, X.dtype), t

    def has_heavy_tails(self, X: np.ndarray, t: np.ndarray) -> bool:
        """In a normal distribution, the standard deviation is 0.9 of the typical deviation."""
        if self.t is not None and (self.t.std / 1.5 > median_and_deviation(t)[1]).any():
            return True
        return bool((self.x.std / 2.5 > median_and_deviation(X)[1]).any())

    def distances(self, X: np.ndarray, t: np.ndarray) -> np.ndarray:
        """The largest |z| of each sample."""
        distance = self.x.distances(X)
        return distance if self.t is None else np.maximum(distance, self.t.distances(t))

    def penalties(self, l2: float, layers: int) -> list[float | np.ndarray]:
        """For each layer, the l2 in standard units that has the effect of `l2` in the user's."""
        strengths = [l2 / self.loss_unit] * (layers - 1) + [l2]
        return [strengths[0] / self.x.scale / self.x.scale, *strengths[1:]]

    def untrained(self, hypothesis: Callable[[int], list[nn.Module]]) -> list[nn.Module]:
        """`hypothesis(features)` in standard units, with no weight on what is constant.

        So a constant column changes nothing, not even the random start.
        """
        constant = self.x.constant & ~self.x.constant.all()
        layers = hypothesis(int(np.count_nonzero(~constant)))
        first, last = linear_layers(layers)[0], linear_layers(layers)[-1]
        weight = np.zeros((first.out_features, len(constant)), first.weight.dtype)
        weight[:, ~constant] = first.weight.snapshot()
        first.weight, first.in_features = Tensor(weight, requires_grad=True), len(constant)
        if self.t is not None and self.t.constant.any():
            _rescale(last, y=(~self.t.constant, 0))
        return layers

    def to_user_units(self, network: nn.Sequential) -> None:
        layers = linear_layers(network)
        _rescale(layers[0], x=(1 / self.x.scale, -self.x.shift / self.x.scale))
        if self.t is not None:
            _rescale(layers[-1], y=(self.t.scale, self.t.shift))

    def to_standard_units(self, network: nn.Sequential) -> None:
        layers = linear_layers(network)
        _rescale(layers[0], x=(self.x.scale, self.x.shift))
        if self.t is not None:
            _rescale(layers[-1], y=(1 / self.t.scale, -self.t.shift / self.t.scale))


def _rescale(layer: nn.Linear, x: Affine = (1, 0), y: Affine = (1, 0)) -> None:
    """Make the layer f compute f(x·x_factor + x_offset)·y_factor + y_offset."""
    (x_factor, x_offset), (y_factor, y_offset) = x, y
    w = layer.weight.snapshot().astype(float)
    layer.weight.data = w * x_factor * np.reshape(y_factor, (-1, 1))
    if layer.bias is not None:
        layer.bias.data = (layer.bias.snapshot() + (w * x_offset).sum(axis=1)) * y_factor + y_offset

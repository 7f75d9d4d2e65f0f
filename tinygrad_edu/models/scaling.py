"""Standardise the data for training, and fold that into the weights afterwards.

If z = (x − shift) / scale, then w·z + b = (w / scale)·x + b − (w / scale)·shift. So a network that
was trained on z becomes one on the user's own x, with no extra layer.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import nn
from ..engine import Tensor
from .problem import chunks, linear_layers


class Columns:
    """A shift and a scale for each column. Without a bias to take it up, there is no shift."""

    def __init__(self, data: np.ndarray, centre: bool) -> None:
        low, high = data.min(axis=0).astype(float), data.max(axis=0).astype(float)
        size = np.maximum(abs(low), abs(high))
        size[size == 0] = 1
        parts = [data[rows] for rows in chunks(*data.shape)]
        # All sums are in units of the column's size, so that they cannot overflow.
        mean = sum((part / size).sum(axis=0) for part in parts) / len(data) * centre
        variance = sum(np.square(part / size - mean).sum(axis=0) for part in parts) / len(data)
        span = high / size - low / size

        # A rare 1 among 0s has a tiny variance. Dividing by that would make it shout.
        two_valued = np.all([((p == low) | (p == high)).all(axis=0) for p in parts], axis=0)
        spread = np.maximum(np.sqrt(variance), two_valued * span / 2)

        rounding = 2 * np.finfo(data.dtype).eps
        self.constant = span <= rounding if centre else spread == 0
        self.shift = np.where(self.constant, low, mean * size)
        self.scale = np.where(self.constant, np.maximum(size, 1), spread * size)
        self.total_variance = float((variance / np.where(self.constant, np.inf, spread**2)).sum())
        self.rounding = rounding * size  # differences below this may be no more than that

    def standardised(self, data: np.ndarray, dtype: Any) -> np.ndarray:
        result = np.empty(data.shape, dtype)
        for rows in chunks(*data.shape):
            result[rows] = (data[rows] - self.shift) / self.scale
        return result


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

    def penalties(self, l2: float, layers: int) -> list[Any]:
        """For each layer, the l2 in standard units that has the effect of `l2` in the user's."""
        strengths: list[Any] = [l2 / self.loss_unit for _ in range(layers - 1)] + [l2]
        strengths[0] = strengths[0] / self.x.scale / self.x.scale
        return strengths

    def untrained(self, hypothesis: Callable[[int], nn.Sequential]) -> nn.Sequential:
        """`hypothesis(features)` in the user's units, with no weight on what is constant.

        So a constant column changes nothing, not even the random start.
        """
        constant = self.x.constant & ~self.x.constant.all()
        network = hypothesis(int(np.count_nonzero(~constant)))
        first, last = linear_layers(network)[0], linear_layers(network)[-1]
        weight = np.zeros((first.out_features, len(constant)), first.weight.dtype)
        weight[:, ~constant] = first.weight.snapshot()
        first.weight, first.in_features = Tensor(weight, requires_grad=True), len(constant)
        if self.t is not None:
            _rescale(last, y_factor=~self.t.constant)
        self.to_user_units(network)
        return nn.Sequential(*network)  # which labels the new weight

    def to_user_units(self, network: nn.Sequential) -> None:
        layers = linear_layers(network)
        _rescale(layers[0], x_factor=1 / self.x.scale, x_offset=-self.x.shift / self.x.scale)
        if self.t is not None:
            _rescale(layers[-1], y_factor=self.t.scale, y_offset=self.t.shift)

    def to_standard_units(self, network: nn.Sequential) -> None:
        layers = linear_layers(network)
        _rescale(layers[0], x_factor=self.x.scale, x_offset=self.x.shift)
        if self.t is not None:
            _rescale(layers[-1], y_factor=1 / self.t.scale, y_offset=-self.t.shift / self.t.scale)


def _rescale(
    layer: nn.Linear, x_factor: Any = 1, x_offset: Any = 0, y_factor: Any = 1, y_offset: Any = 0
) -> None:
    """Make the layer f compute f(x·x_factor + x_offset)·y_factor + y_offset."""
    w = layer.weight.snapshot().astype(float)
    layer.weight.data = w * x_factor * np.reshape(y_factor, (-1, 1))
    if layer.bias is not None:
        layer.bias.data = (layer.bias.snapshot() + (w * x_offset).sum(axis=1)) * y_factor + y_offset

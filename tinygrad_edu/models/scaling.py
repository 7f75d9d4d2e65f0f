"""Standardise the data for training, and fold that into the weights afterwards.

If z = (x − shift) / scale, then w·z + b = (w / scale)·x + b − (w / scale)·shift. So a network that
was trained on z becomes one on the user's own x, with no extra layer.

One outlier can set a column's mean and standard deviation, and all other samples then have the same
z. Robust scaling uses the median and a quantile for such a column, and damps the outliers.
"""

from collections.abc import Callable

import numpy as np

from .. import nn
from ..engine import Tensor
from .solvers import chunks, linear_layers

Affine = tuple[float | np.ndarray, float | np.ndarray]  # a factor and an offset
_OUTLIER = 10  # a |z| from which a sample is damped


def median_and_deviation(data: np.ndarray, centre: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and its typical deviation: the upper quartile of those that are not 0.

    Leaving out the zeros keeps a sparse column from looking like a constant with outliers.
    """
    if len(data) > 1000:
        data = data[np.random.default_rng(0).integers(len(data), size=1000)]
    median = np.sort(data, axis=0)[(len(data) - 1) // 2].astype(float) * centre
    deviations = np.sort(abs(data - median), axis=0)
    quartile = len(data) - 1 - (np.count_nonzero(deviations, axis=0) + 2) // 4
    return median, deviations[quartile, np.arange(data.shape[1])]


class Columns:
    """A shift and a scale for each column. Without a bias to take it up, there is no shift."""

    limit: float | np.ndarray = np.inf  # the largest |z| that is not an outlier

    def __init__(self, data: np.ndarray, centre: bool, robust: bool, target: bool) -> None:
        low, high = data.min(axis=0).astype(float), data.max(axis=0).astype(float)
        size = np.maximum(abs(low), abs(high))
        size[size == 0] = 1
        parts = [data[rows] for rows in chunks(*data.shape)]
        # All sums are in units of the column's size, so that they cannot overflow.
        mean = sum((part / size).sum(axis=0) for part in parts) / len(data) * centre
        variance = sum(np.square(part / size - mean).sum(axis=0) for part in parts) / len(data)
        span = high / size - low / size

        # A rare 1 among 0s has a tiny variance. Dividing by it would inflate the feature.
        two_valued = np.all([((p == low) | (p == high)).all(axis=0) for p in parts], axis=0)
        spread = np.maximum(np.sqrt(variance), two_valued * span / 2)

        rounding = 2 * np.finfo(data.dtype).eps
        self.constant = span <= rounding if centre else spread == 0
        self.shift = np.where(self.constant, low, mean * size)
        self.scale = np.where(self.constant, np.maximum(size, 1), spread * size)
        self.total_variance = float((variance / np.where(self.constant, np.inf, spread**2)).sum())
        self.rounding = rounding * size  # differences below this may be no more than that

        median, typical = median_and_deviation(data, centre)
        farthest = np.maximum(high - median, median - low)
        # One far feature can outweigh only so many samples. A far target is squared in the loss.
        extreme = farthest / (_OUTLIER if target else max(_OUTLIER, len(data) / 10)) > typical
        self.heavy = ~self.constant & (typical > 0) & (extreme | (self.scale / 3 > typical))
        reach = np.maximum(high - self.shift, self.shift - low) / self.scale
        self.limit = np.where(self.constant, np.inf, np.maximum(_OUTLIER, 2 * reach))
        if robust:
            self.limit[self.heavy] = _OUTLIER / 2 if target else _OUTLIER
            self.shift = np.where(self.heavy, median, self.shift)
            self.scale = np.where(self.heavy, typical, self.scale)

    def standardised(self, data: np.ndarray, dtype: np.dtype) -> np.ndarray:
        result = np.empty(data.shape, dtype)
        for rows in chunks(*data.shape):
            result[rows] = (data[rows] - self.shift) / self.scale
        return result

    def excess(self, z: Tensor) -> Tensor:
        """For each row, by what factor it exceeds the limit. 1 if it does not."""
        ratios = abs(z) * np.asarray(1 / self.limit, z.dtype)
        return (ratios.max(axis=1, keepdims=True) - 1).relu() + 1


class Scaling:
    """The units in which a model that tunes itself sees features, and a regressor's targets."""

    def __init__(
        self,
        X: np.ndarray,
        t: np.ndarray | None,
        centre: bool,
        robust: bool,
        l2: float,
        layers: int,
    ) -> None:
        self.x = Columns(X, centre, robust, target=False)
        self.t = None if t is None else Columns(t, centre, robust, target=True)
        self.heavy_tails = self.x.heavy.any() or (self.t is not None and self.t.heavy.any())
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

    def damping(self, z: Tensor, t: Tensor) -> Tensor:
        """A factor for each sample's output, which makes the gradient of an outlier small.

        It changes neither the class that an output stands for, nor whether it equals its target.
        """
        if self.t is None:
            return (1 / self.x.excess(z)) ** 2
        return (1 / self.t.excess(t)) ** 2 / self.x.excess(z)  # the loss will square this

    def penalties(self, l2: float, layers: int) -> list[float | np.ndarray]:
        """For each layer, the l2 in standard units that has the effect of `l2` in the user's."""
        strengths = [l2 / self.loss_unit] * (layers - 1) + [l2]
        return [strengths[0] / self.x.scale / self.x.scale, *strengths[1:]]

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
            _rescale(last, y=(~self.t.constant, 0))
        self.to_user_units(network)
        return nn.Sequential(*network)  # which labels the new weight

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

"""Starting weights that keep the size of the signal from layer to layer.

Each function fills a weight of shape (outputs, inputs, ...) in place, and returns it. `fan_in` is
the number of inputs of one neuron, and `fan_out` the number of neurons that one input feeds.
"""

import math

import numpy as np

from ..engine import Seed, Tensor

__all__ = [
    "calculate_gain",
    "kaiming_normal_",
    "kaiming_uniform_",
    "xavier_normal_",
    "xavier_uniform_",
]


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for an activation. `param` is the slope of a leaky ReLU."""
    gains = {"linear": 1.0, "conv2d": 1.0, "sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2)}
    gains["leaky_relu"] = math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in gains:
        raise ValueError(f"nonlinearity must be one of {list(gains)}, but is {nonlinearity!r}.")
    return gains[nonlinearity]


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, rng: Seed = None) -> Tensor:
    """Variance gain² × 2 / (fan_in + fan_out), for tanh and sigmoid (Glorot and Bengio)."""
    return _uniform(tensor, gain * math.sqrt(2 / sum(_fans(tensor).values())), rng)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, rng: Seed = None) -> Tensor:
    """The same variance, from a normal distribution."""
    return _normal(tensor, gain * math.sqrt(2 / sum(_fans(tensor).values())), rng)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    rng: Seed = None,
) -> Tensor:
    """Variance 2 / fan_in, for ReLU, which drops half of the signal (He et al.)."""
    return _uniform(tensor, _kaiming_std(tensor, a, mode, nonlinearity), rng)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    rng: Seed = None,
) -> Tensor:
    """The same variance, from a normal distribution."""
    return _normal(tensor, _kaiming_std(tensor, a, mode, nonlinearity), rng)


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    if mode not in (fans := _fans(tensor)):
        raise ValueError(f'mode must be "fan_in" or "fan_out", but is {mode!r}.')
    return calculate_gain(nonlinearity, slope) / math.sqrt(fans[mode])


def _fans(tensor: Tensor) -> dict[str, int]:
    if not isinstance(tensor, Tensor) or tensor.ndim < 2:
        raise ValueError(
            "Pass a Tensor with at least two axes, such as layer.weight, without .data. "
            "For a bias, write layer.bias.data = 0."
        )
    return {"fan_in": tensor.size // tensor.shape[0], "fan_out": tensor.size // tensor.shape[1]}


def _uniform(tensor: Tensor, std: float, rng: Seed) -> Tensor:
    tensor.data = math.sqrt(3) * std * np.random.default_rng(rng).uniform(-1, 1, tensor.shape)
    return tensor


def _normal(tensor: Tensor, std: float, rng: Seed) -> Tensor:
    tensor.data = np.random.default_rng(rng).normal(0, std, tensor.shape)
    return tensor

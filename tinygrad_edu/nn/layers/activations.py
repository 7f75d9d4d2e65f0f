"""Activation functions, as layers."""

import math

import numpy as np

from ...engine import Builtin, Data, Numeric, Tensor, as_tensor
from ...engine.ops import exp, relu, sigmoid, tanh, where
from ...validation import checked_number
from ..module import Module


class Activation(Module):
    """An elementwise op, as a layer."""

    op: Builtin

    def forward(self, x: Data) -> Tensor:
        return Tensor.apply(self.op, (as_tensor(x),), {})

    def __repr__(self) -> str:
        options = (f"{name}={x}" for name, x in vars(self).items() if isinstance(x, float))
        return f"{type(self).__name__}({', '.join(options)})"


class Sigmoid(Activation):
    op = sigmoid


class Tanh(Activation):
    op = tanh


class ReLU(Activation):
    op = relu


leaky_relu = Builtin(
    "leaky_relu",
    lambda x, slope=0.01: where(x > 0, x, slope * x),
    lambda grad, out, x, slope=0.01: where(x > 0, grad, slope * grad),
    activation="unbounded",
)


class LeakyReLU(Activation):
    """x where x > 0, and negative_slope × x elsewhere, so that no unit can die."""

    op = leaky_relu

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = checked_number("negative_slope", negative_slope)

    def forward(self, x: Data) -> Tensor:
        return leaky_relu(as_tensor(x), slope=self.negative_slope)


def _normal_cdf(x: Numeric) -> Numeric:
    from scipy.special import ndtr  # imported late, to keep `import tinygrad_edu` quick

    return ndtr(x)


def _normal_density(x: Numeric) -> Numeric:
    return exp(-x * x / 2) / math.sqrt(2 * math.pi)


normal_cdf = Builtin(
    "normal_cdf", _normal_cdf, lambda grad, out, x: grad * _normal_density(x), notation="Φ"
)
gelu = Builtin(
    "gelu",
    lambda x: x * normal_cdf(x),
    lambda grad, out, x: grad * (normal_cdf(x) + x * _normal_density(x)),
    activation="unbounded",
)


def _tanh_gate(x: Numeric) -> Numeric:
    return (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) / 2


def _gelu_tanh_rule(grad: Numeric, out: Numeric, x: Numeric) -> Numeric:
    gate, inner_slope = _tanh_gate(x), math.sqrt(2 / math.pi) * (1 + 3 * 0.044715 * x * x)
    return grad * (gate + 2 * out * (1 - gate) * inner_slope)


gelu_tanh = Builtin(
    "gelu_tanh", lambda x: x * _tanh_gate(x), _gelu_tanh_rule, activation="unbounded"
)


class GELU(Activation):
    """x Φ(x), where Φ is the standard normal distribution function (Hendrycks and Gimpel)."""

    def __init__(self, approximate: str = "none") -> None:
        if approximate not in ("none", "tanh"):
            raise ValueError(f'approximate must be "none" or "tanh", but is {approximate!r}.')
        self.op = gelu_tanh if approximate == "tanh" else gelu

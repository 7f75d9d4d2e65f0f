"""Networks of whole layers, on Tensors. The names and shapes are PyTorch's."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import ndarray

from ..engine import Builtin, Tensor, as_tensor
from ..engine.arrays import fast_numpy, unbroadcast, upstream_matmul
from ..engine.ops import relu, sigmoid, tanh
from .module import Module, positive_count


def _linear(x: Any, w: Any, b: Any = None) -> Any:
    net = fast_numpy.product_with_transpose(x, w)
    if b is None:
        return net
    if type(b) is type(net) is ndarray and b.dtype is net.dtype and b.ndim == 1:
        net += b  # spares an array
        return net
    return net + b


def _weight_rule(grad: Any, out: Any, x: Any, w: Any, b: Any = None) -> Any:
    if x.ndim != 2:  # one row for each sample
        grad, x = grad.reshape((-1, w.shape[0])), x.reshape((-1, w.shape[1]))
    return upstream_matmul(grad.T, x)


# One op, where x @ W.T + b would be three, and would keep a gradient of W's size for each use.
linear = Builtin(
    "linear",
    _linear,
    lambda grad, out, x, w, b=None: upstream_matmul(grad, w),
    _weight_rule,
    lambda grad, out, x, w, b: unbroadcast(grad, b.shape),
    elementwise=False,
    is_product=True,
)


class Linear(Module):
    """net = x @ weight.T + bias, for one sample or a batch with one sample in each row.

    `weight` has a row for each neuron. All numbers start uniform in ±1/√in_features.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        dtype: Any = None,
        rng: Any = None,
    ) -> None:
        self.in_features = positive_count("in_features", in_features)
        self.out_features = positive_count("out_features", out_features)
        rng, bound = np.random.default_rng(rng), 1 / math.sqrt(in_features)

        def parameter(*shape: int) -> Tensor:
            return Tensor(rng.uniform(-bound, bound, shape), requires_grad=True, dtype=dtype)

        self.weight = parameter(out_features, in_features)
        self.bias = parameter(out_features) if bias else None

    def forward(self, x: Any) -> Any:
        x = as_tensor(x)
        if not (shape := x.shape) or shape[-1] != self.weight.shape[1]:
            raise ValueError(
                f"{self} takes {self.weight.shape[-1]} features, but got "
                f"{shape[-1] if shape else 'a bare number'} (shape {shape}). "
                "Put the features along the last axis, with one sample in each row."
            )
        inputs = (x, self.weight) if self.bias is None else (x, self.weight, self.bias)
        return Tensor.apply(linear, inputs, {})

    def __repr__(self) -> str:
        bias = ", bias=False" if self.bias is None else ""
        return f"Linear({self.in_features}, {self.out_features}{bias})"


class Activation(Module):
    """An elementwise op, as a layer."""

    op: Builtin

    def forward(self, x: Any) -> Any:
        return Tensor.apply(self.op, (as_tensor(x),), {})

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Sigmoid(Activation):
    op = sigmoid


class Tanh(Activation):
    op = tanh


class ReLU(Activation):
    op = relu


class Sequential(Module):
    """Layers that each feed the next. `net[0]` is the first.

    >>> from tinygrad_edu import nn
    >>> net = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 3))
    >>> net([[0.5, -1.0]]).shape, list(net.state_dict())
    ((1, 3), ['0.weight', '0.bias', '2.weight', '2.bias'])
    """

    def __init__(self, *layers: Any) -> None:
        for position, layer in enumerate(layers):
            if isinstance(layer, type) or not callable(layer):
                raise TypeError(
                    f"Layer {position} is {layer!r}, which is no layer. "
                    "Write Sequential(Linear(2, 4), ReLU(), ...), or Sequential(*layers)."
                )
            setattr(self, str(position), layer)

    def forward(self, x: Any) -> Any:
        for name, layer in vars(self).items():
            if name.isdigit():
                x = layer(x)
        return x

    def __iter__(self) -> Iterator[Any]:
        return iter([layer for name, layer in vars(self).items() if name.isdigit()])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, position: int | slice) -> Any:
        picked = list(iter(self))[position]
        if not isinstance(position, slice):
            return picked
        part = Sequential()
        vars(part).update((str(i), layer) for i, layer in enumerate(picked))  # keeps the labels
        return part

    def __repr__(self) -> str:
        return f"Sequential({', '.join(map(repr, self))})"

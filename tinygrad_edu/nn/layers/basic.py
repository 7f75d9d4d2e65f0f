"""Linear, Embedding, Flatten and Sequential, and what all layers share."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import ndarray

from ...engine import Builtin, Data, DType, Generator, Numeric, Seed, Tensor, as_tensor, require
from ...engine.arrays import fast_numpy, unbroadcast, upstream_matmul
from ...engine.ops import where
from ...validation import checked_count
from ..module import Module


def uniform_parameter(shape: tuple[int, ...], inputs: int, dtype: DType, rng: Generator) -> Tensor:
    """Uniform in ±1/√inputs, for neurons with that many inputs."""
    bound = 1 / math.sqrt(inputs)
    return Tensor(rng.uniform(-bound, bound, shape), requires_grad=True, dtype=dtype)


def present(*parameters: Tensor | None) -> list[Tensor]:
    return [p for p in parameters if p is not None]


def wrong_shape(layer: Module, expected: str, x: Tensor, remedy: str = "") -> ValueError:
    return ValueError(f"{layer} takes a shape {expected}, but got {x.shape}.{remedy}")


def _linear(x: Numeric, w: Numeric, b: Numeric = None) -> Numeric:
    net = fast_numpy.product_with_transpose(x, w)
    if b is None:
        return net
    if type(b) is type(net) is ndarray and b.dtype is net.dtype and b.ndim == 1:
        net += b  # spares an array
        return net
    return net + b


def _weight_rule(grad: Numeric, out: Numeric, x: Numeric, w: Numeric, b: Numeric = None) -> Numeric:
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
        dtype: DType = None,
        rng: Seed = None,
    ) -> None:
        self.in_features = checked_count("in_features", in_features)
        self.out_features = checked_count("out_features", out_features)
        rng = np.random.default_rng(rng)
        self.weight = uniform_parameter((out_features, in_features), in_features, dtype, rng)
        self.bias = uniform_parameter((out_features,), in_features, dtype, rng) if bias else None

    def forward(self, x: Data) -> Tensor:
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


class Embedding(Module):
    """A table with a row of weights for each index, such as a word's. It returns weight[indices].

    The row `padding_idx` starts as zeros, and gets no gradient. The result does depend on that row,
    so `gradcheck` fails on it, as PyTorch's does. Check with indices that leave it out.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        dtype: DType = None,
        rng: Seed = None,
    ) -> None:
        self.num_embeddings = rows = checked_count("num_embeddings", num_embeddings)
        self.embedding_dim = checked_count("embedding_dim", embedding_dim)
        table = np.random.default_rng(rng).normal(size=(rows, embedding_dim))
        if padding_idx is not None and padding_idx not in range(-rows, rows):
            raise ValueError(f"padding_idx={padding_idx!r} is none of the {rows} rows.")
        self.padding_idx = None if padding_idx is None else padding_idx % rows
        if padding_idx is not None:
            table[padding_idx] = 0
        self.weight = Tensor(table, requires_grad=True, dtype=dtype)

    def forward(self, indices: Data) -> Tensor:
        indices = as_tensor(indices)
        i, last = indices.snapshot(), len(self.weight) - 1
        valid = (i >= 0) & (i <= last) & (np.floor(1.0 * i) == i)

        def refuse() -> None:
            raise IndexError(
                f"{self} takes whole numbers from 0 to {last}, but got "
                f"{np.asarray(i)[~valid].flat[0]:g}. Number the items from 0."
            )

        require(valid, refuse)
        rows = self.weight[Tensor.constant(1.0 * i, indices.label)]  # never a mask
        if self.padding_idx is None:
            return rows
        frozen = rows.detach().named("padding_idx")  # gradcheck reports this name
        return where(indices[..., None] == self.padding_idx, frozen, rows)

    def __repr__(self) -> str:
        return f"Embedding({self.num_embeddings}, {self.embedding_dim})"


class Flatten(Module):
    """Joins the axes from `start_dim` to `end_dim`. By default, each sample becomes one row."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Data) -> Tensor:
        x = as_tensor(x)
        start, end = (axis + x.ndim * (axis < 0) for axis in (self.start_dim, self.end_dim))
        if not 0 <= start <= end < x.ndim:
            raise wrong_shape(self, f"with the axes {self.start_dim} to {self.end_dim}", x)
        return x.reshape(*x.shape[:start], math.prod(x.shape[start : end + 1]), *x.shape[end + 1 :])

    def __repr__(self) -> str:
        return "Flatten()"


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

    def __setattr__(self, name: str, value: Any) -> None:
        if type(self) is Sequential and isinstance(value, Module) and not name.isdigit():
            raise TypeError(f"The layer {name!r} would never run. Write Sequential(*net, layer).")
        super().__setattr__(name, value)

    def forward(self, x: Data) -> Any:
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

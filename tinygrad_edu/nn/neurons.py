"""Networks of single neurons, on Values. The names and defaults are micrograd's."""

import operator
import random
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..engine import ACTIVATIONS, Data, Numeric, Seed, Value
from ..validation import checked_count
from .module import Module


def _generator(rng: Seed) -> Any:
    """Without a seed, draw from Python's `random`, so that `random.seed` decides the weights."""
    return None if rng is None else np.random.default_rng(rng)


def _check_activation(name: str) -> None:
    if name not in (names := [*ACTIVATIONS, "identity"]):
        raise ValueError(f"activation must be one of {names}, not {name!r}.")


def _features(x: Data) -> list[Numeric]:
    """One sample, as a list."""
    is_table = False
    if type(x) is not list:
        is_table = len(getattr(x, "shape", ())) > 1
        x = list(x.values() if isinstance(x, dict) else x) if np.iterable(x) else [x]
    if is_table or (x and (isinstance(x[0], list | tuple) or getattr(x[0], "shape", ()))):
        raise ValueError(
            "A Neuron takes one sample, but got a batch of them. Write [net(x) for x in X]."
        )
    return x


class Neuron(Module):
    """y = activation(w·x + b). The weights start uniform in (−1, 1), and the bias at 0.

    The activation is "relu", or "identity" if `nonlin` is false, unless it is named.
    """

    def __init__(
        self, nin: int, nonlin: bool = True, activation: str | None = None, rng: Seed = None
    ) -> None:
        if isinstance(nonlin, str):
            raise TypeError(f"Name the activation by keyword: activation={nonlin!r}.")
        if activation is None:
            activation = "relu" if nonlin else "identity"
        _check_activation(activation)
        uniform = (_generator(rng) or random).uniform
        self.w = [Value(uniform(-1, 1)) for _ in range(checked_count("nin", nin))]
        self.b = Value(0.0)
        self.activation = activation

    @property
    def nonlin(self) -> bool:
        return self.activation != "identity"

    @nonlin.setter
    def nonlin(self, nonlin: bool) -> None:
        if bool(nonlin) != self.nonlin:
            self.activation = "relu" if nonlin else "identity"

    def net(self, x: Data) -> Numeric:
        """The weighted sum w·x + b, for one sample."""
        x = _features(x)
        if len(x) != len(self.w):
            raise ValueError(f"This Neuron takes {len(self.w)} features, but got {len(x)}.")
        return sum(map(operator.mul, self.w, x), self.b)

    def forward(self, x: Data) -> Numeric:
        return self.activate(self.net(x))

    def activate(self, net: Numeric) -> Numeric:
        return net if self.activation == "identity" else ACTIVATIONS[self.activation](net)

    def __repr__(self) -> str:
        kind = {"relu": "ReLU", "identity": "Linear"}.get(self.activation, self.activation.title())
        return f"{kind}Neuron({len(self.w)})"


class Layer(Module):
    """`nout` neurons on the same input. Returns a list of Values, or one Value if `nout` is 1."""

    def __init__(self, nin: int, nout: int, rng: Seed = None, **kwargs: Any) -> None:
        rng = _generator(rng)
        self.neurons = [Neuron(nin, rng=rng, **kwargs) for _ in range(checked_count("nout", nout))]

    def forward(self, x: Data) -> Numeric:
        x = _features(x)
        outputs = [neuron(x) for neuron in self.neurons]
        return outputs[0] if len(outputs) == 1 else outputs

    def __repr__(self) -> str:
        return f"Layer of [{', '.join(map(repr, self.neurons))}]"


class MLP(Module):
    """Layers of the sizes in `nouts`, each feeding the next.

    >>> from tinygrad_edu import nn
    >>> net = nn.MLP(2, [3, 1], activation="sigmoid", output_activation="sigmoid", rng=0)
    >>> 0 < net([0.5, -1.0]) < 1, len(net.parameters())
    (True, 13)
    """

    def __init__(
        self,
        nin: int,
        nouts: Sequence[int],
        activation: str = "relu",
        output_activation: str = "identity",
        rng: Seed = None,
    ) -> None:
        if not np.iterable(nouts) or not len(nouts):
            raise ValueError(f"nouts lists the layers' sizes, as in [16, 1], but is {nouts!r}.")
        _check_activation(activation)
        rng = _generator(rng)
        activations = [activation] * (len(nouts) - 1) + [output_activation]
        self.layers = [
            Layer(*sizes, activation=name, rng=rng)
            for sizes, name in zip(pairwise([nin, *nouts]), activations, strict=True)
        ]

    def forward(self, x: Data) -> Numeric:
        for layer in self.layers:
            x = layer(x)
        return x

    def __repr__(self) -> str:
        return f"MLP of [{', '.join(map(repr, self.layers))}]"

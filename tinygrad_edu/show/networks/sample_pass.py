"""Run one sample through a network, and read off every neuron's net, y and δ."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ... import nn
from ...engine import Function, Node, Tensor, as_array, as_tensor, order, recording
from ...nn.layers import Activation
from ...nn.neurons import ACTIVATIONS
from .evaluation import (
    gradients_of,
    in_fitted_order,
    network_and_loss,
    of_plain_neurons,
    plain,
)

SIGN = "δ = −∂E/∂net"
SQUARED_ERROR = "½ Σ (t − y)²"
_LOSSES = {
    SQUARED_ERROR: {"sub", "pow", "mul"},
    "Σ (step(net) − t)·net": {"step", "sub", "mul"},
    "−t log σ(y) − (1 − t) log(1 − σ(y))": {"binary_cross_entropy_with_logits"},
    "−Σ t log softmax(y)": {"cross_entropy"},
}


@dataclass
class Layer:
    """`weights` has a row for each neuron. `net` and `output` are nodes of the graph."""

    weights: np.ndarray
    biases: np.ndarray | None
    net: Any
    output: Any
    activations: list[str] = field(default_factory=list)  # for each neuron

    @property
    def activation(self) -> str:
        return " / ".join(dict.fromkeys(self.activations))


class Pass:
    """One forward and one backward pass. It changes no `.data` and no `.grad`."""

    def __init__(self, net: Any, x: Any, target: Any, loss: Function | None) -> None:
        self.model, self.target = net, target
        network, self.loss = network_and_loss(net, loss)
        with recording(True):
            self.layers: list[Layer] = []
            output = self._forward(network, _one_sample(in_fitted_order(net, x)))
            error = as_tensor(self._error(output, target))
        self._totals, self.error = gradients_of(error), error.item()
        if loss is None and self.loss is not None:
            self.loss_name = _formula_of(error, output) or f"the loss of {type(net).__name__}"
        elif loss in (None, nn.squared_error):
            self.loss_name = SQUARED_ERROR
        else:
            self.loss_name = _function_name(loss, "the loss")
        self.nets = [numbers_of(layer.net) for layer in self.layers]
        self.outputs = [numbers_of(layer.output) for layer in self.layers]
        self.deltas = [0.0 - self.gradient(layer.net) for layer in self.layers]

    def gradient(self, nodes: Any) -> np.ndarray:
        """∂E/∂nodes, by the engine."""
        found = [self._totals.get(node, np.zeros(node.shape)) for node in as_list(nodes)]
        return np.array(found, dtype=float).ravel()

    def _forward(self, network: Any, x: Any) -> Any:
        if not isinstance(network, nn.Module):
            raise TypeError(
                f"Expected an nn.MLP, an nn.Sequential or a fitted model, not a "
                f"{type(network).__name__}. For any other expression, use draw or explain."
            )
        for part in nn.layers_of(network):
            if nn.is_standard(part, nn.Linear, nn.Layer, nn.Neuron):
                if not self.layers:
                    self.x = numbers_of(x)
                    x = Tensor(as_tensor(x).snapshot(), requires_grad=True)  # δ, even if frozen
                self.layers.append(
                    (_linear if nn.is_standard(part, nn.Linear) else _neurons)(part, x)
                )
                x = self.layers[-1].output
                continue
            if isinstance(part, nn.Module) and part.parameters():
                raise TypeError(
                    f"Cannot find the neurons of a {type(part).__name__}. Use an nn.MLP, an "
                    "nn.Sequential of Linear layers and activations, or a fitted model. "
                    "draw(loss) and explain(loss) work on any network."
                )
            x = part(x)
            if self.layers:
                _activate(self.layers[-1], part, x)
        if not self.layers:
            raise ValueError("The network has no neurons. Give it a Linear layer.")
        return x

    def _error(self, output: Any, target: Any) -> Any:
        if self.loss is not None:
            if not isinstance(target, Node | list) and hasattr(target, "to_numpy"):
                target = target.to_numpy()
            if np.ndim(target) == 2 and len(target) == 1:  # a batch of one
                target = target[0]
            return self.loss(output, target)
        y, t = as_tensor(output), numbers_of(target)
        if t.size != y.size:
            raise ValueError(
                f"The network has {y.size} output(s), but the target has {t.size} number(s). Give "
                "one target for each output. For a class label, pass loss=nn.cross_entropy."
            )
        return nn.squared_error(y, t.reshape(y.shape))


def numbers_of(data: Any) -> np.ndarray:
    """A flat copy of the numbers in nodes, lists or arrays."""
    return plain(data).ravel()


def as_list(nodes: Any) -> list[Any]:
    return nodes if isinstance(nodes, list) else [nodes]


def _one_sample(x: Any) -> Tensor:
    data = as_array(as_tensor(x).snapshot())
    if sum(size != 1 for size in data.shape) > 1:
        raise ValueError(f"x must be one sample, but has shape {data.shape}. Pass a row: X[0].")
    return Tensor(data.ravel())


def _linear(layer: Any, x: Any) -> Layer:
    net = layer(x)
    biases = None if layer.bias is None else numbers_of(layer.bias)
    return Layer(
        np.array(layer.weight.snapshot(), float), biases, net, net, ["identity"] * len(net)
    )


def _neurons(layer: Any, x: Any) -> Layer:
    neurons = getattr(layer, "neurons", [layer])
    if not of_plain_neurons(layer):
        raise TypeError("Cannot read a Neuron that has its own forward. Use draw or explain.")
    x = x.tolist() if isinstance(x, Tensor) and x.op is None else x
    nets = [neuron.net(x) for neuron in neurons]
    names = [neuron.activation for neuron in neurons]
    outputs = [ACTIVATIONS[name](net) for name, net in zip(names, nets, strict=True)]
    weights = np.array([[w.item() for w in neuron.w] for neuron in neurons])
    biases = np.array([neuron.b.item() for neuron in neurons])
    return Layer(weights, biases, nets, outputs if outputs[1:] else outputs[0], names)


def _activate(layer: Layer, function: Any, output: Any) -> None:
    """What follows a layer, and has no parameters, is its activation."""
    if numbers_of(output).size != len(layer.weights):
        raise ValueError(f"{function!r} must give one output for each neuron of its layer.")
    name = (
        function.op.name if nn.is_standard(function, Activation) else _function_name(function, "f")
    )
    if not nn.is_standard(function, Activation) and name in ACTIVATIONS:
        name += "()"  # it shares no more than a name with ours
    layer.output = output
    layer.activations = [name if a == "identity" else f"{name} ∘ {a}" for a in layer.activations]


def _function_name(function: Any, unnamed: str) -> str:
    name = getattr(function, "__name__", getattr(function, "name", type(function).__name__))
    return unnamed if name in ("<lambda>", "partial") else str(name)


def _formula_of(error: Any, output: Any) -> str | None:
    """A fitted model's loss, known by the ops that lead from its output to its error."""
    nodes = order(error, lambda node: () if node is output else node.sources)
    used = {node.op.name for node in nodes if node is not output and node.op} - {"sum"}
    return next((formula for formula, names in _LOSSES.items() if names == used), None)

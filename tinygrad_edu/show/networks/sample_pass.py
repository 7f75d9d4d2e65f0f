"""Run one sample through a network, and record every neuron's net, y and δ."""

from dataclasses import dataclass

import numpy as np

from ... import nn
from ...engine import ACTIVATIONS, Function, Node, Tensor, as_tensor
from . import evaluation
from .evaluation import Data, Model, to_array

SIGN = "δ = −∂E/∂net"
SQUARED_ERROR = "½ Σ (t − y)²"


@dataclass
class Layer:
    weights: np.ndarray  # a row for each neuron
    biases: np.ndarray | None
    net: Tensor
    output: Tensor
    activations: list[str]  # one name, unless its neurons differ

    @property
    def activation(self) -> str:
        return " / ".join(self.activations)


class SamplePass:
    """One forward and one backward pass. `nets`, `outputs` and `deltas` have an array a layer."""

    def __init__(self, model: Model, x: Data, target: Data, loss: Function | None) -> None:
        self.model, self.target = model, target
        self.layers: list[Layer] = []
        network, self.loss = evaluation.network_and_loss(model, loss)
        if not isinstance(network, nn.Module):
            raise TypeError(
                f"Expected an nn.MLP, an nn.Sequential or a fitted model, not a "
                f"{type(network).__name__}. For any other expression, use draw or explain."
            )
        with evaluation.unchanged_models(record=True):
            output = self._forward(network, _one_sample(evaluation.in_fitted_order(model, x)))
            error = as_tensor(self._error(output, target))
            self._totals, self.error = evaluation.gradients_of(error), error.item()
        if loss is None and self.loss is not None:
            self.loss_name = model.loss_formula
        elif loss in (None, nn.squared_error):
            self.loss_name = SQUARED_ERROR
        else:
            self.loss_name = _function_name(loss, "the loss")
        self.nets = [to_array(layer.net).ravel() for layer in self.layers]
        self.outputs = [to_array(layer.output).ravel() for layer in self.layers]
        self.deltas = [0.0 - self.gradient(layer.net) for layer in self.layers]

    def gradient(self, node: Tensor) -> np.ndarray:
        """∂E/∂node, by the engine."""
        return to_array(self._totals.get(node, np.zeros(node.shape))).ravel()

    def _forward(self, network: nn.Module, x: Data) -> Data:
        for part in nn.layers_of(network):
            neurons = evaluation.standard_neurons(part)
            if neurons or nn.is_standard(part, nn.Linear):
                if not self.layers:
                    self.x = to_array(x).ravel()
                    x = Tensor(as_tensor(x).snapshot(), requires_grad=True)  # δ, even if frozen
                self.layers.append(_neurons(neurons, x) if neurons else _linear(part, x))
                x = self.layers[-1].output
                if len(neurons) == 1:  # one neuron gives a number, and no list
                    x = x[0]
            elif isinstance(part, nn.Module) and part.parameters():
                raise TypeError(
                    f"Cannot find the neurons of a {type(part).__name__} with its own forward. Use "
                    "an nn.MLP, an nn.Sequential of Linear layers and activations, or a fitted "
                    "model. draw(loss) and explain(loss) work on any network."
                )
            else:
                x = as_tensor(part(x))
                if self.layers:
                    _add_activation(self.layers[-1], part, x)
        if not self.layers:
            raise ValueError("The network has no neurons. Give it a Linear layer.")
        return x

    def _error(self, output: Data, target: Data) -> Data:
        if self.loss is not None:
            if not isinstance(target, Node | list) and hasattr(target, "to_numpy"):
                target = target.to_numpy()
            if np.ndim(target) == 2 and len(target) == 1:  # a batch of one
                target = target[0]
            return self.loss(output, target)
        y, t = as_tensor(output), to_array(target)
        if t.size != y.size:
            raise ValueError(
                f"The network has {y.size} output(s), but the target has {t.size} number(s). Give "
                "one target for each output. For a class label, pass loss=nn.cross_entropy."
            )
        return nn.squared_error(y, t.reshape(y.shape))


def _one_sample(x: Data) -> Tensor:
    data = np.asarray(as_tensor(x).snapshot())
    if sum(size != 1 for size in data.shape) > 1:
        raise ValueError(f"x must be one sample, but has shape {data.shape}. Pass a row: X[0].")
    return Tensor(data.ravel())


def _linear(layer: nn.Linear, x: Data) -> Layer:
    net = layer(x)
    biases = None if layer.bias is None else to_array(layer.bias)
    return Layer(to_array(layer.weight), biases, net, net, ["identity"])


def _neurons(neurons: list[nn.Neuron], x: Tensor) -> Layer:
    net, output = evaluation.net_and_output(neurons, x.reshape(-1))
    weights, biases = to_array([n.w for n in neurons]), to_array([n.b for n in neurons])
    return Layer(weights, biases, net, output, list(dict.fromkeys(n.activation for n in neurons)))


def _add_activation(layer: Layer, function: Function, output: Tensor) -> None:
    """What follows a layer, and has no parameters, is its activation."""
    if output.size != layer.net.size:
        raise ValueError(f"{function!r} must give one output for each neuron of its layer.")
    op = getattr(function, "op", None) if nn.is_standard(function, nn.Activation) else function
    name = _function_name(op, "f")
    if ACTIVATIONS.get(name, op) is not op:
        name += "()"  # it shares no more than a name with ours
    layer.output = output
    layer.activations = [name if a == "identity" else f"{name} ∘ {a}" for a in layer.activations]


def _function_name(function: object, unnamed: str) -> str:
    name = getattr(function, "__name__", getattr(function, "name", type(function).__name__))
    return unnamed if name in ("<lambda>", "partial") else str(name)

"""Run one sample through a network, and record every neuron's net, y and δ."""

import re
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from ... import nn
from ...engine import ACTIVATIONS, Data, Function, Node, Tensor, as_tensor, gradients, ops, order
from . import evaluation
from .evaluation import Model, to_array

SQUARED_ERROR = "½ Σ (t − y)²"


@dataclass
class Layer:
    weights: np.ndarray  # a row for each neuron
    biases: np.ndarray | None
    parameters: list[Node]  # where those numbers came from: the weights first
    activations: list[str]  # for each neuron
    functions: list[Function] = field(default_factory=list)  # they turn net into the output
    # A classifier's network ends at its net, and its loss applies the sigmoid, softmax or step.
    # As in a lecture, the result of that function is the output y.
    in_loss: str = ""

    @property
    def activation(self) -> str:
        return self.in_loss or " / ".join(dict.fromkeys(self.activations))


class SamplePass:
    """One forward and one backward pass. `nets`, `outputs` and `deltas` have an array a layer.

    Here δ is always −∂E/∂net. With no target and no loss, there is only the forward pass.
    """

    def __init__(self, model: Model, x: Data, target: Data, loss: Function | None) -> None:
        network, self.loss = evaluation.network_and_loss(model, loss)
        if not isinstance(network, nn.Module):
            raise TypeError(
                f"Expected an nn.MLP, an nn.Sequential or a fitted model, not a "
                f"{type(network).__name__}. For any other expression, use draw or explain."
            )
        self.model, self.has_loss = model, target is not None or loss is not None
        preparation, layers = _read_layers(network)
        layers[-1].in_loss = _activation_in_loss(model, loss, layers[-1])
        if loss is None and self.loss is not None:
            self.loss_name = model.loss_formula
        elif loss in (None, nn.squared_error):
            self.loss_name = SQUARED_ERROR
        else:
            self.loss_name = _function_name(loss, "the loss")
        if layers[-1].in_loss:  # what the network gives to the loss is not y
            self.loss_name = re.sub(r"\by\b", "net", self.loss_name)
        if x is None:
            x, preparation = np.zeros(layers[0].weights.shape[1]), []
        x = evaluation.in_fitted_order(model, x)
        labels = _labels(model, x)
        if preparation and nn.is_standard(preparation[0], nn.Flatten):  # x may be an image
            x, preparation = to_array(x).ravel(), preparation[1:]
        x = _one_sample(x)
        with evaluation.unchanged_models(record=True):  # dropout acts as it does in the layers
            for function in preparation:
                x = as_tensor(function(x))
        self.labels = labels if len(labels) == x.size else [""] * x.size
        self._run(layers, x, target)

    def again(self, layers: list[Layer], x: Data, target: Data) -> "SamplePass":
        """The same pass on other numbers."""
        other = copy(self)
        other._run(layers, _one_sample(x), target)
        return other

    def after_update(self, learning_rate: float, biases: bool) -> "SamplePass":
        """The pass after w ← w + η δ x. Frozen parameters stay as they are."""
        parameters = [parameter for layer in self.layers for parameter in layer.parameters]
        if len(set(parameters)) < len(parameters) or any(p in self._totals for p in parameters):
            raise ValueError(
                "A parameter is used in two places, as with tied weights or a penalty in the loss, "
                "so its update is a sum of terms. Leave learning_rate out, or use explain(loss)."
            )
        layers = []
        for i, (layer, x) in enumerate(zip(self.layers, [self.x, *self.outputs], strict=False)):
            weights_move, biases_move = self.trained(i)
            step = learning_rate * self.deltas[i]
            weights = layer.weights + np.where(weights_move, np.outer(step, x), 0)
            layers.append(replace(layer, weights=weights))
            if biases and layer.biases is not None:
                layers[-1].biases = layer.biases + np.where(biases_move, step, 0)
        return self.again(layers, self.x, self.target)

    def trained(self, i: int) -> tuple[np.ndarray, np.ndarray]:
        """Which weights and which biases of a layer need a gradient."""
        layer = self.layers[i]
        flags = [np.full(p.shape, p.requires_grad) for p in layer.parameters]
        weights, biases = np.split(np.concatenate(flags, axis=None), [layer.weights.size])
        return weights.reshape(layer.weights.shape), biases

    def gradient(self, node: Tensor) -> np.ndarray:
        """∂E/∂node, by the engine."""
        return to_array(self._totals.get(node, np.zeros(node.shape))).ravel()

    def through_activation(self, i: int, error: np.ndarray) -> np.ndarray:
        """f′(net) × error, by the rules of the activation's ops."""
        net, output = self.nodes[i]
        nodes = order(output, lambda node: () if node is net else node.sources)
        totals = gradients(nodes, error.reshape(output.shape))
        return to_array(totals.get(net, np.zeros(net.shape)))

    def _run(self, layers: list[Layer], x: Tensor, target: Data) -> None:
        self.layers, self.x, self.target = layers, to_array(x).ravel(), copy(target)
        self.nodes: list[tuple[Tensor, Tensor]] = []  # each layer's net and output
        y = Tensor(self.x, requires_grad=True)
        with evaluation.unchanged_models(record=True):
            for layer in layers:
                if y.size != (count := layer.weights.shape[1]):
                    raise ValueError(f"The network takes {count} features, but got {y.size}.")
                y = y.reshape(-1) @ layer.weights.T
                y = net = y if layer.biases is None else y + layer.biases
                for function in layer.functions:
                    y = as_tensor(function(y))
                    if y.size != net.size:
                        raise ValueError(
                            f"{function!r} must give one output for each neuron of its layer."
                        )
                self.nodes.append((net, y))
            error = as_tensor(self._error(y, target)) if self.has_loss else y.sum() * 0
            self._totals, self.error = evaluation.gradients_of(error), error.item()
        self.nets = [to_array(net).ravel() for net, _ in self.nodes]
        self.outputs = [to_array(output).ravel() for _, output in self.nodes]
        self.deltas = [0.0 - self.gradient(net) for net, _ in self.nodes]
        if name := layers[-1].in_loss:
            self.outputs[-1] = ACTIVATIONS.get(name, nn.softmax)(self.nets[-1])
        self.targets = self._targets()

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

    @property
    def classes(self) -> np.ndarray | None:
        """The class of each output of a fitted classifier."""
        if evaluation.is_estimator(self.model) and hasattr(self.model, "classes_"):
            return self.model.classes_[-len(self.outputs[-1]) :]
        return None

    def _targets(self) -> np.ndarray | None:
        """What each output should be, if the target says so."""
        count = len(self.outputs[-1])
        if self.target is None:
            return None
        if self.classes is not None:
            return (self.classes == np.ravel(self.target)[0]).astype(float)
        try:
            targets = to_array(self.target).ravel()
        except (TypeError, ValueError):  # a user's loss may take any kind of target
            return None
        if self.loss is nn.cross_entropy and targets.size == 1:
            return (np.arange(count) == targets).astype(float)
        return targets if targets.size == count else None


def _activation_in_loss(model: Model, loss: Function | None, last: Layer) -> str:
    if last.activation != "identity":
        return ""
    if hasattr(model, "classes_") and hasattr(model, "predict_proba"):
        return "softmax" if len(last.weights) > 1 else "sigmoid"
    if hasattr(model, "classes_") or loss is nn.perceptron_loss:
        return "step"
    if loss is nn.binary_cross_entropy_with_logits:
        return "sigmoid"
    return "softmax" if loss is nn.cross_entropy else ""


def _one_sample(x: Data) -> Tensor:
    data = np.asarray(as_tensor(list(x.values()) if isinstance(x, Mapping) else x).snapshot())
    if sum(size != 1 for size in data.shape) > 1:
        raise ValueError(f"x must be one sample, but has shape {data.shape}. Pass a row: X[0].")
    return Tensor(data.ravel())


def _labels(model: Model, x: Data) -> list[str]:
    """The inputs' own names: a model's features, a table's columns, or the labels of Values."""
    names = getattr(model, "feature_names_in_", x.keys() if hasattr(x, "keys") else None)
    if names is None:
        items = x if isinstance(x, list | tuple) else [x]
        names = [getattr(item, "label", "") for item in items]
    return [name if isinstance(name, str) else "" for name in names]


def _read_layers(network: nn.Module) -> tuple[list[Function], list[Layer]]:
    """What comes before the first layer, and a copy of each layer."""
    preparation: list[Function] = []
    layers: list[Layer] = []
    for part in nn.layers_of(network):
        if neurons := evaluation.standard_neurons(part):
            layers.append(_neurons(neurons))
        elif nn.is_standard(part, nn.Linear):
            biases = None if part.bias is None else to_array(part.bias)
            parameters = [part.weight] if biases is None else [part.weight, part.bias]
            weights = to_array(part.weight)
            layers.append(Layer(weights, biases, parameters, ["identity"] * len(weights)))
        elif isinstance(part, nn.Module) and part.parameters():
            raise TypeError(
                f"Cannot find the neurons of a {type(part).__name__} with its own forward. Use "
                "an nn.MLP, an nn.Sequential of Linear layers and activations, or a fitted "
                "model. draw(loss) and explain(loss) work on any network."
            )
        elif layers:
            _add_activation(layers[-1], part)
        else:
            preparation.append(part)
    if not layers:
        raise ValueError("The network has no neurons. Give it a Linear layer.")
    return preparation, layers


def _neurons(neurons: list[nn.Neuron]) -> Layer:
    def activate(net: Tensor) -> Tensor:
        y = evaluation.activate(neurons, net)
        return y if neurons[1:] else y[0]  # one neuron gives a number, and no list

    weights, biases = [n.w for n in neurons], [n.b for n in neurons]
    parameters: list[Node] = [*(w for row in weights for w in row), *biases]
    own = (type(n).activate is not nn.Neuron.activate for n in neurons)
    names = ["f" if is_own else n.activation for n, is_own in zip(neurons, own, strict=True)]
    return Layer(to_array(weights), to_array(biases), parameters, names, [activate])


def _add_activation(layer: Layer, function: Function) -> None:
    """What follows a layer, and has no parameters, is its activation."""
    op = getattr(function, "op", None) if nn.is_standard(function, nn.Activation) else function
    name = _function_name(op, "f")
    if ACTIVATIONS.get(name, op) is not op or (name == "identity" and op is not ops.identity):
        name += "()"  # it shares no more than a name with ours
    layer.functions.append(function)
    layer.activations = [name if a == "identity" else f"{name} ∘ {a}" for a in layer.activations]


def _function_name(function: object, unnamed: str) -> str:
    name = getattr(function, "__name__", getattr(function, "name", type(function).__name__))
    return unnamed if name in ("<lambda>", "partial") else str(name)

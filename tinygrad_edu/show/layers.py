"""Run one sample through a network, and read off every neuron's net, y and δ."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import nn
from ..engine import Node, Tensor, Value
from ..engine.arrays import as_array
from ..engine.graph import gradients, order
from ..engine.op import Function
from ..engine.recording import switched
from ..engine.shape_ops import stack
from ..engine.tensor import as_tensor
from ..nn.layers import Activation, linear
from ..nn.neurons import ACTIVATIONS

SIGN = "δ = −∂E/∂net"
SQUARED_ERROR = "½ Σ (t − y)²"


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


def is_estimator(net: Any) -> bool:
    return hasattr(net, "loss_of")


def network_and_loss(net: Any, loss: Function | None) -> tuple[Any, Function | None]:
    """An estimator stands for its network and, unless another is given, its own loss."""
    if not is_estimator(net):
        return net, loss
    if not hasattr(net, "network_"):
        raise ValueError(f"This {type(net).__name__} has no network yet. Call fit first.")
    return net.network_, loss or net.loss_of


def in_fitted_order(model: Any, x: Any) -> Any:
    """A DataFrame's columns, or a Series' entries, in the order that a model was fitted on."""
    names = list(getattr(model, "feature_names_in_", []))
    if not names or not hasattr(x, "keys") or not all(isinstance(k, str) for k in x.keys()):  # noqa: SIM118
        return x
    if missing := [name for name in names if name not in x.keys()]:  # noqa: SIM118
        raise ValueError(f"The model was fitted with the features {missing}, which x lacks.")
    return x[names]


def forward(network: Any, X: np.ndarray) -> Any:
    """The outputs for a batch, with a row for each sample, also from a network of Values."""
    if _is(network, nn.MLP | nn.Layer | nn.Neuron) and all(map(_of_plain_neurons, _parts(network))):
        y = as_tensor(np.atleast_2d(X))
        for layer in _parts(network):  # the whole batch at once is far quicker
            neurons = getattr(layer, "neurons", [layer])
            if (wanted := len(neurons[0].w)) != y.shape[1]:
                raise ValueError(f"The network takes {wanted} features, but got {y.shape[1]}.")
            nets = linear(y, stack([n.w for n in neurons]), stack([n.b for n in neurons]))
            y = stack([ACTIVATIONS[n.activation](nets[:, j]) for j, n in enumerate(neurons)], 1)
        return y if X.ndim > 1 else y[0]
    parameters = network.parameters() if isinstance(network, nn.Module) else []
    if X.ndim > 1 and any(isinstance(parameter, Value) for parameter in parameters):
        return as_tensor([network([Value(x_i) for x_i in x]) for x in X.tolist()])
    return network(as_tensor(X))


def ends_unbounded(network: Any) -> bool:
    """Whether a network's last step is a weighted sum, so that its output is no probability."""
    parts = list(_parts(network)) if isinstance(network, nn.Module) else []
    last = getattr(parts[-1], "neurons", parts)[-1] if parts else None
    return _is(last, nn.Linear) or (_is(last, nn.Neuron) and not last.nonlin)  # type: ignore[union-attr]


def _of_plain_neurons(layer: Any) -> bool:
    neurons = layer.neurons if _is(layer, nn.Layer) else [layer]
    return all(_is(neuron, nn.Neuron) for neuron in neurons)


class Pass:
    """One forward and one backward pass. It changes no `.data` and no `.grad`."""

    def __init__(self, net: Any, x: Any, target: Any, loss: Function | None) -> None:
        self.model, self.target = net, target
        network, self.loss = network_and_loss(net, loss)
        self.loss_name = SQUARED_ERROR if self.loss is None else _loss_name(net, loss)
        with switched("recording", True):
            self.layers: list[Layer] = []
            output = self._forward(network, _one_sample(in_fitted_order(net, x)))
            error = as_tensor(self._error(output, target))
        if error.size != 1 or not error.requires_grad:
            raise ValueError(
                "loss(output, target) must return one number that was computed from `output`, as "
                f"nn.squared_error does, but it returned {error!r}."
            )
        self.error = error.item()
        self._totals = gradients(order(error), np.ones(error.shape, error.dtype)[()])
        self.nets = [numbers_of(layer.net) for layer in self.layers]
        self.outputs = [numbers_of(layer.output) for layer in self.layers]
        self.deltas = [0.0 - self.gradient(layer.net) for layer in self.layers]

    def gradient(self, nodes: Any) -> np.ndarray:
        """∂E/∂nodes, by the engine."""
        found = [self._totals.get(node, np.zeros(node.shape)) for node in _listed(nodes)]
        return np.array(found, dtype=float).ravel()

    def _forward(self, network: Any, x: Any) -> Any:
        for part in _parts(network):
            if _is(part, nn.Linear | nn.Layer | nn.Neuron):
                if not self.layers:
                    self.x = numbers_of(x)
                    x = Tensor(as_tensor(x).snapshot(), requires_grad=True)  # δ, even if frozen
                self.layers.append((_linear if _is(part, nn.Linear) else _neurons)(part, x))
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
    return np.array(as_tensor(data).snapshot(), dtype=float).ravel()


def _listed(nodes: Any) -> list[Any]:
    return nodes if isinstance(nodes, list) else [nodes]


def _is(part: Any, kinds: Any) -> bool:
    """Whether `part` computes what one of the library's modules does. A subclass may not."""
    kinds = getattr(kinds, "__args__", (kinds,))
    return any(isinstance(part, kind) and type(part).forward is kind.forward for kind in kinds)


def _parts(network: Any, outermost: bool = True) -> Iterator[Any]:
    if _is(network, nn.MLP | nn.Sequential):
        for part in network.layers if isinstance(network, nn.MLP) else network:
            yield from _parts(part, outermost=False)
    elif isinstance(network, nn.Module) or not outermost:
        yield network
    else:
        raise TypeError(
            f"Expected an nn.MLP, an nn.Sequential or a fitted model, not a "
            f"{type(network).__name__}. For any other expression, use draw or explain."
        )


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
    if not _of_plain_neurons(layer):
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
    name = function.op.name if _is(function, Activation) else _function_name(function, "f")
    if not _is(function, Activation) and name in ACTIVATIONS:
        name += "()"  # it shares no more than a name with ours
    layer.output = output
    layer.activations = [name if a == "identity" else f"{name} ∘ {a}" for a in layer.activations]


def _function_name(function: Any, unnamed: str) -> str:
    name = getattr(function, "__name__", getattr(function, "name", type(function).__name__))
    return unnamed if name in ("<lambda>", "partial") else str(name)


def _loss_name(net: Any, loss: Function | None) -> str:
    if loss is None:
        return f"the loss of {type(net).__name__}"
    return SQUARED_ERROR if loss is nn.squared_error else _function_name(loss, "the loss")

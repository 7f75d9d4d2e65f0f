"""Treat an MLP of Values, a Sequential and a fitted model alike."""

from typing import Any

import numpy as np

from ... import nn
from ...engine import Function, Totals, Value, as_tensor, gradients, order
from ...engine.arrays import stack
from ...nn.layers import linear
from ...nn.neurons import ACTIVATIONS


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
    of_values = nn.is_standard(network, nn.MLP, nn.Layer, nn.Neuron)
    if of_values and all(map(of_plain_neurons, nn.layers_of(network))):
        y = as_tensor(np.atleast_2d(X))
        for layer in nn.layers_of(network):  # the whole batch at once is far quicker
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
    parts = nn.layers_of(network)
    last: Any = getattr(parts[-1], "neurons", parts)[-1] if parts else None
    return nn.is_standard(last, nn.Linear) or (nn.is_standard(last, nn.Neuron) and not last.nonlin)


def of_plain_neurons(layer: Any) -> bool:
    neurons = layer.neurons if nn.is_standard(layer, nn.Layer) else [layer]
    return all(nn.is_standard(neuron, nn.Neuron) for neuron in neurons)


def gradients_of(loss: Any) -> Totals:
    """The gradient at every node behind what a loss function returned. Changes no `.grad`."""
    if loss.size != 1 or not loss.requires_grad:
        raise ValueError(
            "loss(output, target) must return one number that was computed from `output`, as "
            f"nn.squared_error does, but it returned {loss!r}."
        )
    return gradients(order(loss), np.ones(loss.shape, loss.dtype)[()])


def plain(data: Any) -> np.ndarray:
    """A copy of the numbers in arrays, DataFrames, nodes or lists of them."""
    return np.array(as_tensor(data).snapshot(), dtype=float)

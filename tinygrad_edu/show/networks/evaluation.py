"""Evaluate an MLP of Values, a Sequential and a fitted model in the same way."""

from typing import Any

import numpy as np

from ... import nn
from ...engine import (
    ACTIVATIONS,
    Function,
    Node,
    Totals,
    Value,
    as_tensor,
    gradients,
    order,
    recording,
)
from ...engine.arrays import stack

Model = Any  # a module, a fitted estimator or, for `plot_boundary`, a function
Data = Any  # numbers as users bring them: lists, arrays, DataFrames or nodes


def to_array(data: Data) -> np.ndarray:
    """A copy of the numbers, as floats."""
    return np.array(as_tensor(data).snapshot(), dtype=float)


def is_estimator(model: Model) -> bool:
    return hasattr(model, "loss_of")


def network_and_loss(model: Model, loss: Function | None) -> tuple[nn.Module, Function | None]:
    """An estimator stands for its network and, unless another is given, its own loss."""
    if not is_estimator(model):
        return model, loss
    if not hasattr(model, "network_"):
        raise ValueError(f"This {type(model).__name__} has no network yet. Call fit first.")
    return model.network_, loss or model.loss_of


def in_fitted_order(model: Model, x: Data) -> Data:
    """A DataFrame's columns, or a Series' entries, in the order that a model was fitted on."""
    names = list(getattr(model, "feature_names_in_", []))
    keys = list(x.keys()) if hasattr(x, "keys") else [None]
    if not names or not all(isinstance(key, str) for key in keys):
        return x
    if missing := [name for name in names if name not in keys]:
        raise ValueError(f"The model was fitted with the features {missing}, which x lacks.")
    return x[names]


def standard_neurons(layer: object) -> list[nn.Neuron]:
    """The neurons of a Layer, or a lone Neuron. Empty if a subclass computes something else."""
    neurons: Any = getattr(layer, "neurons", []) if nn.is_standard(layer, nn.Layer) else [layer]
    return neurons if all(nn.is_standard(neuron, nn.Neuron) for neuron in neurons) else []


def activate(neuron: nn.Neuron, net: Node) -> Node:
    return ACTIVATIONS[neuron.activation](net) if neuron.nonlin else net


def forward(network: Model, X: np.ndarray) -> Data:
    """The outputs for a batch, with a row for each sample, also from a network of Values."""
    layers = [standard_neurons(layer) for layer in nn.layers_of(network)]
    if all(layers):  # on Tensors, the whole batch at once is far quicker
        y: Any = as_tensor(np.atleast_2d(X))
        for neurons in layers:
            if (wanted := len(neurons[0].w)) != y.shape[1]:
                raise ValueError(f"The network takes {wanted} features, but got {y.shape[1]}.")
            y = stack([activate(n, y @ stack(n.w) + n.b) for n in neurons], 1)
        return y if X.ndim > 1 else y[0]
    parameters = network.parameters() if isinstance(network, nn.Module) else []
    if X.ndim > 1 and any(isinstance(parameter, Value) for parameter in parameters):
        return as_tensor([network([Value(x_i) for x_i in x]) for x in X.tolist()])
    return network(as_tensor(X))


def call_recording(function: Function, *args: object) -> Data:
    """Call a user's forward pass while recording. Under `no_grad`, its `+=` could move a leaf."""
    try:
        with recording(True):
            return function(*args)
    except TypeError:  # it turns a result into plain numbers, which only `no_grad` allows
        with recording(False):
            return function(*args)


def gradients_of(loss: Node) -> Totals:
    """The gradient at every node behind what a loss function returned. Changes no `.grad`."""
    if np.size(loss.snapshot()) != 1 or not loss.requires_grad:
        raise ValueError(
            "loss(output, target) must return one number that was computed from `output`, as "
            f"nn.squared_error does, but it returned {loss!r}."
        )
    return gradients(order(loss), np.ones_like(loss.snapshot())[()])

"""Evaluate an MLP of Values, a Sequential and a fitted model in the same way."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ... import nn
from ...engine import (
    Data,
    Function,
    Node,
    Tensor,
    Totals,
    Value,
    as_tensor,
    gradients,
    order,
    recording,
)
from ...engine.arrays import stack

Model = Any  # a module, a fitted estimator or, for `plot_boundary`, a function


@contextmanager
def unchanged_models(*, record: bool) -> Iterator[None]:
    """Run a user's model or loss in this block: its parameters and its state stay as they were.

    Predictions are made as after `.eval()`. Gradients are those of the mode that the model is in.
    """
    with recording(record), nn.without_side_effects(evaluating=not record):
        yield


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


def standard_neurons(layer: Model) -> list[nn.Neuron]:
    """The neurons of a Layer, or a lone Neuron. Empty if a subclass computes something else."""
    neurons = layer.neurons if nn.is_standard(layer, nn.Layer) else [layer]
    standard = (nn.is_standard(n, nn.Neuron) and type(n).net is nn.Neuron.net for n in neurons)
    return neurons if all(standard) else []


def activate(neurons: list[nn.Neuron], net: Tensor) -> Tensor:
    if all(type(n) is nn.Neuron and n.activation == neurons[0].activation for n in neurons):
        return neurons[0].activate(net)
    return stack([neuron.activate(net[..., j]) for j, neuron in enumerate(neurons)], -1)


def forward(network: Model, X: np.ndarray) -> Data:
    """The outputs for a batch, with a row for each sample, also from a network of Values."""
    layers = [standard_neurons(layer) for layer in nn.layers_of(network)]
    if all(layers):
        y = as_tensor(np.atleast_1d(X))
        for neurons in layers:  # on Tensors, a whole batch takes one matrix product
            if (count := len(neurons[0].w)) != y.shape[-1]:
                raise ValueError(f"The network takes {count} features, but got {y.shape[-1]}.")
            weights, biases = as_tensor([n.w for n in neurons]), as_tensor([n.b for n in neurons])
            y = activate(neurons, y @ weights.T + biases)
        return y
    parameters = network.parameters() if isinstance(network, nn.Module) else []
    if X.ndim > 1 and any(isinstance(parameter, Value) for parameter in parameters):
        return as_tensor([network([Value(x_i) for x_i in x]) for x in X.tolist()])
    return network(as_tensor(X))


def gradients_of(loss: Tensor) -> Totals:
    """The gradient at every node behind what a loss function returned. Changes no `.grad`."""
    if loss.size != 1 or not loss.requires_grad:
        raise ValueError(
            "loss(output, target) must return one number that was computed from `output`, as "
            f"nn.squared_error does, but it returned {loss!r}."
        )
    return gradients(order(loss), np.ones_like(loss.snapshot())[()])


def require_pairs(loss: Node, samples: int) -> None:
    """Refuse a loss in which a column meets a vector, and so each output meets every target."""
    shapes = {(samples, 1), (samples,)}
    for node in order(loss):
        if node.shape == (samples, samples) != (1, 1) and {*map(np.shape, node.operands)} == shapes:
            raise ValueError(
                f"The loss broadcasts shapes {(samples, 1)} and {(samples,)}, so each output "
                "meets the targets of all samples. Give both one shape, as in "
                "output.ravel() - target.ravel(), or use a loss from nn."
            )

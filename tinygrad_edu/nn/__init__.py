"""Networks and losses: neurons on Values, layers on Tensors."""

from ..other_spellings import module_getattr
from .layers import Activation, Linear, ReLU, Sequential, Sigmoid, Tanh
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    mse_loss,
    perceptron_loss,
    softmax,
    squared_error,
)
from .module import Module, ParameterName, positive_count
from .neurons import MLP, Layer, Neuron
from .saving import load, save
from .side_effects import without_side_effects
from .structure import find_layers, is_standard, layers_of

__all__ = [
    "MLP",
    "Layer",
    "Linear",
    "Module",
    "Neuron",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Tanh",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "load",
    "mse_loss",
    "perceptron_loss",
    "save",
    "softmax",
    "squared_error",
]


__getattr__ = module_getattr(__name__)

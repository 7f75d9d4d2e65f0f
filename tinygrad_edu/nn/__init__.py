"""Networks and losses: neurons on Values, layers on Tensors."""

from ..other_spellings import module_getattr
from . import init
from .layers import (
    GELU,
    Activation,
    AvgPool2d,
    BatchNorm1d,
    BatchNorm2d,
    Composite,
    Conv2d,
    Dropout,
    Embedding,
    Flatten,
    LayerNorm,
    LeakyReLU,
    Linear,
    MaxPool2d,
    ReLU,
    Sequential,
    Sigmoid,
    Tanh,
    linear,
)
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    mse_loss,
    perceptron_loss,
    softmax,
    squared_error,
)
from .module import Module, ParameterName
from .neurons import MLP, Layer, Neuron
from .saving import load, save
from .side_effects import Buffer, restoring_buffers_on_error, without_side_effects
from .structure import is_standard, layers_of
from .targets import is_one_hot

__all__ = [
    "GELU",
    "MLP",
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "Layer",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "MaxPool2d",
    "Module",
    "Neuron",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Tanh",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "init",
    "load",
    "mse_loss",
    "perceptron_loss",
    "save",
    "softmax",
    "squared_error",
]


__getattr__ = module_getattr(__name__)

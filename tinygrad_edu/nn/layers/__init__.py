"""Networks of whole layers, on Tensors. The names, arguments and numbers are PyTorch's."""

from .activations import GELU, Activation, LeakyReLU, ReLU, Sigmoid, Tanh
from .basic import Embedding, Flatten, Linear, Sequential, linear
from .composite import Composite
from .convolution import AvgPool2d, Conv2d, MaxPool2d
from .dropout import Dropout
from .normalization import BatchNorm1d, BatchNorm2d, LayerNorm

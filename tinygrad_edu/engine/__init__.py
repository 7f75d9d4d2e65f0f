"""Reverse-mode differentiation. Read `op`, `ops` and `value` first, in that order."""

from . import arrays, ops
from .data import nested
from .data.conversion import as_array, shape_of, takes_axis
from .functional import grad, hessian, jacobian, value_and_grad
from .graph import Totals, broadcasts, contribution, gradients, order
from .methods import ArrayMethods
from .node import Node
from .numpy_functions import OF_SHAPE
from .op import ACTIVATIONS, Builtin, Function, Numeric, Op, Params
from .operands import Operand, as_data
from .recording import mode, no_grad, recording
from .tensor import Tensor, as_tensor
from .value import Value, as_value

__all__ = [
    "Node",
    "Op",
    "Tensor",
    "Value",
    "grad",
    "hessian",
    "jacobian",
    "no_grad",
    "value_and_grad",
]

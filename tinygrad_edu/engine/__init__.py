"""Reverse-mode differentiation. Read `op`, `ops` and `value` first, in that order.

What this file imports is all that the rest of the library uses.
"""

from . import arrays, ops
from .arrays import broadcasts
from .batch_values import DataTensor, DataValue, as_value
from .data import (
    CHEAP_TO_COPY,
    Data,
    DType,
    Generator,
    Operand,
    Seed,
    as_array,
    as_data,
    data_of,
    nested,
    ones,
    prepare,
    shape_of,
)
from .domain_edges import Edge, backward_edges, gradients
from .functional import grad, hessian, jacobian, value_and_grad
from .graph import Totals, along_edge, backward_pass, contribution, order
from .interop import ArrayMethods, Node, holding, register_old_paths
from .mixing import along_mixed_edge
from .numpy_api import OF_SHAPE
from .op import ACTIVATIONS, BUILTINS, Builtin, Function, Numeric, Op, Params
from .recording import DIFFERENTIATING, is_recording, no_grad, recording
from .replay import leaf_values, quietly, replay
from .tensor import Tensor, as_tensor
from .value import Value
from .zeros import require, times, zero_wins

register_old_paths()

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

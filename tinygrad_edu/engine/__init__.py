"""Reverse-mode differentiation. Read `op`, `ops`, `graph` and `value` first, in that order."""

from .functional import grad, hessian, jacobian, value_and_grad
from .node import Node
from .op import Op
from .recording import no_grad
from .tensor import Tensor
from .value import Value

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

"""Backpropagation for people who learn and teach it.

`tinygrad_edu.show`, `tinygrad_edu.models` and `tinygrad_edu.compiler` are imported by name.
"""

from . import nn, optim, textbook
from .check import assert_gradcheck, check_engine, diagnose, gradcheck
from .engine import Op, Tensor, Value, grad, hessian, jacobian, no_grad, value_and_grad
from .engine.arrays import concatenate, stack
from .engine.ops import absolute as abs
from .engine.ops import (
    cos,
    exp,
    log,
    log1p,
    maximum,
    minimum,
    relu,
    sigmoid,
    sin,
    softplus,
    sqrt,
    step,
    tanh,
    where,
)
from .nn import softmax
from .other_spellings import module_getattr
from .training import History, train

# `abs` is left out, so that `import *` does not hide Python's own.
__all__ = [
    "History",
    "Op",
    "Tensor",
    "Value",
    "assert_gradcheck",
    "check_engine",
    "concatenate",
    "cos",
    "diagnose",
    "exp",
    "grad",
    "gradcheck",
    "hessian",
    "jacobian",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "nn",
    "no_grad",
    "optim",
    "relu",
    "sigmoid",
    "sin",
    "softmax",
    "softplus",
    "sqrt",
    "stack",
    "step",
    "tanh",
    "textbook",
    "train",
    "value_and_grad",
    "where",
]


__getattr__ = module_getattr(__name__)

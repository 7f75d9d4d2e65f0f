"""The elementwise ops: each forward function stands beside its derivative."""

import math
import operator
from typing import Any

import numpy as np
from numpy import ndarray

from .data.conversion import has_nan
from .op import Builtin, Function, Operand

# --- Arithmetic ---

add = Builtin(
    "add",
    np.add,
    lambda grad, out, x, y: grad,
    lambda grad, out, x, y: grad,
    on_floats=operator.add,
    selects=True,
)
sub = Builtin(
    "sub",
    np.subtract,
    lambda grad, out, x, y: grad,
    lambda grad, out, x, y: -grad,
    on_floats=operator.sub,
    selects=True,
)
mul = Builtin(
    "mul",
    np.multiply,
    lambda grad, out, x, y: grad * y,
    lambda grad, out, x, y: grad * x,
    on_floats=operator.mul,
)
div: Builtin = Builtin(
    "div",
    np.divide,
    lambda grad, out, x, y: grad / y,
    lambda grad, out, x, y: -grad * div(out, y),  # x / y² would overflow sooner
    on_floats=operator.truediv,
)
power: Builtin = Builtin(
    "pow",
    np.power,
    lambda grad, out, x, y: grad * times(y, power(x, y - 1)),
    lambda grad, out, x, y: grad * times(out, log(x)),
    on_floats=math.pow,
)
neg = Builtin("neg", np.negative, lambda grad, out, x: -grad, on_floats=operator.neg, selects=True)

# --- Functions ---

exp = Builtin("exp", np.exp, lambda grad, out, x: grad * out, on_floats=math.exp)
expm1 = Builtin("expm1", np.expm1, lambda grad, out, x: grad * exp(x), on_floats=math.expm1)
log: Builtin = Builtin("log", np.log, lambda grad, out, x: grad / x, on_floats=math.log)
log1p = Builtin("log1p", np.log1p, lambda grad, out, x: grad / (1 + x), on_floats=math.log1p)
sqrt = Builtin("sqrt", np.sqrt, lambda grad, out, x: grad / (2 * out), on_floats=math.sqrt)
sin = Builtin("sin", np.sin, lambda grad, out, x: grad * cos(x), on_floats=math.sin)
cos: Builtin = Builtin("cos", np.cos, lambda grad, out, x: -grad * sin(x), on_floats=math.cos)
arctan = Builtin("arctan", np.arctan, lambda grad, out, x: grad / (1 + x * x), on_floats=math.atan)


def _sigmoid(x: Any, minimum: Any = np.minimum) -> Any:
    e = np.exp(minimum(x, 40.0))  # σ(40) already rounds to 1, and exp cannot overflow
    e /= 1 + e
    return e


# Near 1, `1 - out` magnifies the last bit of `out`. So floats take NumPy's too, and not `math`'s.
sigmoid = Builtin(
    "sigmoid",
    _sigmoid,
    lambda grad, out, x: grad * (out * (1 - out)),
    on_floats=lambda x: float(_sigmoid(x, min)),
    activation="saturates",
)
tanh = Builtin(
    "tanh",
    np.tanh,
    lambda grad, out, x: grad * (1 - out * out),
    on_floats=lambda x: float(np.tanh(float(x))),
    activation="saturates",
)
softplus = Builtin(
    "softplus",
    lambda x: np.maximum(x, 0.0) + np.log1p(np.exp(-abs(x))),
    lambda grad, out, x: grad * sigmoid(x),
    on_floats=lambda x: max(x, 0.0) + math.log1p(math.exp(-abs(x))),
    activation="unbounded",
)

# --- Kinks and jumps ---

relu = Builtin(
    "relu",
    lambda x: np.maximum(x, 0.0),
    lambda grad, out, x: times(x > 0, grad),
    on_floats=lambda x: 0.0 if x <= 0 else x,
    selects=True,
    activation="dies",
)
absolute = Builtin("abs", np.abs, lambda grad, out, x: grad * sign(x), on_floats=abs)
sign: Builtin = Builtin(
    "sign",
    np.sign,
    lambda grad, out, x: 0.0,
    on_floats=lambda x: x if x == 0 or x != x else math.copysign(1.0, x),
)
step = Builtin(
    "step",
    lambda x: np.sign(np.maximum(x, 0.0)),
    lambda grad, out, x: 0.0,
    on_floats=lambda x: 0.0 if x <= 0 else 1.0 if x > 0 else x,
    activation="flat",
)


def _share_of_larger(grad: Any, x: Any, y: Any) -> Any:
    return times(x > y, grad) + times(x == y, grad / 2)  # a tie splits the gradient


maximum = Builtin(
    "maximum",
    np.maximum,
    lambda grad, out, x, y: _share_of_larger(grad, x, y),
    lambda grad, out, x, y: _share_of_larger(grad, y, x),
    on_floats=lambda x, y: x if x > y or x != x else y,
)
minimum = Builtin(
    "minimum",
    np.minimum,
    lambda grad, out, x, y: _share_of_larger(grad, y, x),
    lambda grad, out, x, y: _share_of_larger(grad, x, y),
    on_floats=lambda x, y: x if x < y or x != x else y,
)
clip = Builtin(
    "clip",
    lambda x, low, high: np.minimum(np.maximum(x, low), high),
    lambda grad, out, x, low, high: times((low <= x) & (x <= high), grad),
    lambda grad, out, x, low, high: times((x < low) & (low <= high), grad),
    lambda grad, out, x, low, high: times((high < x) | (high < low), grad),
)
where: Builtin = Builtin(
    "where",
    np.where,
    None,
    lambda grad, out, condition, x, y: where(condition, grad, 0.0),
    lambda grad, out, condition, x, y: where(condition, 0.0, grad),
    takes_booleans=True,
)

# --- Comparisons and logic have no rules: no gradient passes through them ---

less = Builtin("less", np.less, takes_booleans=True)
less_equal = Builtin("less_equal", np.less_equal, takes_booleans=True)
greater = Builtin("greater", np.greater, takes_booleans=True)
greater_equal = Builtin("greater_equal", np.greater_equal, takes_booleans=True)
equal = Builtin("equal", np.equal, takes_booleans=True)
not_equal = Builtin("not_equal", np.not_equal, takes_booleans=True)
logical_and = Builtin("logical_and", np.logical_and, takes_booleans=True)
logical_or = Builtin("logical_or", np.logical_or, takes_booleans=True)
logical_not = Builtin("logical_not", np.logical_not, takes_booleans=True)

# --- Ops that the engine itself needs ---

identity = Builtin("identity", lambda x: x, lambda grad, out, x: grad, takes_booleans=True)
astype = Builtin(
    "astype",
    lambda x, dtype: x.astype(dtype),
    lambda grad, out, x, dtype: grad,
    takes_booleans=True,
)


def _poisoned(factor: Any, product: Any) -> Any:
    return (factor == 0) & (product != product)


_zero_wins = Builtin(
    "zero_wins",
    lambda factor, product: np.where(_poisoned(factor, product), 0.0, product),
    None,
    lambda grad, out, factor, product: where(_poisoned(factor, product), 0.0, grad),
    takes_booleans=True,
)


def zero_wins(factor: Any, product: Any) -> Any:
    """`product`, but 0 where it is NaN and its `factor` is 0.

    IEEE says 0 × ∞ = NaN. By that rule, a branch that was not taken would spoil the gradient of
    the branch that was.
    """
    if type(product) is ndarray:
        return _zero_wins(factor, product) if has_nan(product) else product
    if isinstance(product, _NUMBERS) and product == product:
        return product
    if type(product) is float:
        return 0.0 if factor == 0 else product
    return _zero_wins(factor, product)


_NUMBERS = (float, np.generic)


def times(factor: Any, other: Any) -> Any:
    """factor × other, where a `factor` of 0 gives 0 even against ∞ or NaN."""
    product = factor * other
    if type(product) is ndarray and not has_nan(product):
        return product
    return zero_wins(factor, product)


_require = Builtin("require", np.all, takes_booleans=True)


def require(holds: Any, otherwise: Function) -> None:
    """Call `otherwise` unless all of `holds` is true. Unlike an `if`, this can be compiled."""
    if isinstance(holds, Operand):
        _require(holds)
    elif not (holds if type(holds) is bool else np.count_nonzero(holds) == holds.size):
        otherwise()

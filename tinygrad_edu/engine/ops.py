"""The table of elementwise ops: a name, the forward function, and a rule for each input.

To add an op, add a row. The keywords are optional, and op.py explains them. A function of one input
also becomes a method, as in `x.exp()`. A rule that must give exactly 0 where a is 0, even if b is
infinite, writes `times(a, b)` for a × b.
"""

import math
import operator

import numpy as np

from .op import Builtin, Function, Numeric
from .zeros import times

# --- Arithmetic ---

add = Builtin(
    "add",
    np.add,
    lambda grad, out, x, y: grad,
    lambda grad, out, x, y: grad,
    on_floats=operator.add,
    notation="+",
    bounded_slope=True,
)
sub = Builtin(
    "sub",
    np.subtract,
    lambda grad, out, x, y: grad,
    lambda grad, out, x, y: -grad,
    on_floats=operator.sub,
    notation="-",
    bounded_slope=True,
)
mul = Builtin(
    "mul",
    np.multiply,
    lambda grad, out, x, y: grad * y,
    lambda grad, out, x, y: grad * x,
    on_floats=operator.mul,
    notation="*",
    is_product=True,
)
div: Builtin = Builtin(
    "div",
    np.divide,
    lambda grad, out, x, y: grad / y,
    lambda grad, out, x, y: -grad * div(out, y),  # x / y² would overflow sooner
    on_floats=operator.truediv,
    notation="/",
    is_product=True,
)
power: Builtin = Builtin(
    "pow",
    np.power,
    lambda grad, out, x, y: grad * times(y, power(x, y - 1)),
    lambda grad, out, x, y: grad * times(out, log(x)),
    on_floats=math.pow,
    notation="**",
    domain_edge=True,
)
neg = Builtin(
    "neg",
    np.negative,
    lambda grad, out, x: -grad,
    on_floats=operator.neg,
    notation="-",
    bounded_slope=True,
)

# --- Functions ---

exp = Builtin("exp", np.exp, lambda grad, out, x: grad * out, on_floats=math.exp)
expm1 = Builtin("expm1", np.expm1, lambda grad, out, x: grad * exp(x), on_floats=math.expm1)
log: Builtin = Builtin("log", np.log, lambda grad, out, x: grad / x, on_floats=math.log)
log1p = Builtin("log1p", np.log1p, lambda grad, out, x: grad / (1 + x), on_floats=math.log1p)
log2 = Builtin("log2", np.log2, lambda grad, out, x: grad / (x * math.log(2)))
log10 = Builtin("log10", np.log10, lambda grad, out, x: grad / (x * math.log(10)))
sqrt = Builtin(
    "sqrt",
    np.sqrt,
    lambda grad, out, x: grad / (2 * out),
    on_floats=math.sqrt,
    notation="√",
    domain_edge=True,
)
sin = Builtin("sin", np.sin, lambda grad, out, x: grad * cos(x), on_floats=math.sin)
cos: Builtin = Builtin("cos", np.cos, lambda grad, out, x: -grad * sin(x), on_floats=math.cos)
tan = Builtin("tan", np.tan, lambda grad, out, x: grad * (1 + out * out))
arctan = Builtin("arctan", np.arctan, lambda grad, out, x: grad / (1 + x * x), on_floats=math.atan)
arcsin = Builtin(
    "arcsin", np.arcsin, lambda grad, out, x: grad / sqrt((1 - x) * (1 + x)), domain_edge=True
)
arccos = Builtin(
    "arccos", np.arccos, lambda grad, out, x: -grad / sqrt((1 - x) * (1 + x)), domain_edge=True
)
arctan2 = Builtin(
    "arctan2",
    np.arctan2,
    lambda grad, out, y, x: grad * (x / hypot(x, y) / hypot(x, y)),
    lambda grad, out, y, x: -grad * (y / hypot(x, y) / hypot(x, y)),
    domain_edge=True,
)
hypot: Builtin = Builtin(
    "hypot",
    np.hypot,
    lambda grad, out, x, y: grad * div(x, out),
    lambda grad, out, x, y: grad * div(y, out),
    domain_edge=True,
)
sinh = Builtin("sinh", np.sinh, lambda grad, out, x: grad * cosh(x))
cosh: Builtin = Builtin("cosh", np.cosh, lambda grad, out, x: grad * sinh(x))
arcsinh = Builtin("arcsinh", np.arcsinh, lambda grad, out, x: grad / cosh(out))
arccosh = Builtin("arccosh", np.arccosh, lambda grad, out, x: grad / sinh(out), domain_edge=True)
arctanh = Builtin("arctanh", np.arctanh, lambda grad, out, x: grad / ((1 - x) * (1 + x)))

# --- Activations ---


def _sigmoid(x: Numeric, minimum: Function = np.minimum) -> Numeric:
    e = np.exp(minimum(x, 40.0))  # σ(40) already rounds to 1, and exp cannot overflow
    e /= 1 + e
    return e


# Floats use NumPy's exp and tanh too: near 1, `1 - out` would magnify a different last bit.
sigmoid = Builtin(
    "sigmoid",
    _sigmoid,
    lambda grad, out, x: grad * (out * (1 - out)),
    on_floats=lambda x: float(_sigmoid(x, min)),
    notation="σ",
    activation="saturates",
)
tanh = Builtin(
    "tanh",
    np.tanh,
    lambda grad, out, x: grad * (1 - out * out),
    on_floats=lambda x: float(np.tanh(x)),
    activation="saturates",
)
softplus = Builtin(
    "softplus",
    lambda x: np.maximum(x, 0.0) + np.log1p(np.exp(-abs(x))),
    lambda grad, out, x: grad * sigmoid(x),
    on_floats=lambda x: max(x, 0.0) + math.log1p(math.exp(-abs(x))),
    activation="unbounded",
)
relu = Builtin(
    "relu",
    lambda x: np.maximum(x, 0.0),
    lambda grad, out, x: times(x > 0, grad),
    on_floats=lambda x: 0.0 if x <= 0 else x,
    activation="dies",
    bounded_slope=True,
)
step = Builtin(
    "step",
    lambda x: np.sign(np.maximum(x, 0.0)),
    lambda grad, out, x: 0.0,
    on_floats=lambda x: 0.0 if x <= 0 else 1.0 if x > 0 else x,
    activation="flat",
)

# --- Kinks, jumps and choices ---

absolute = Builtin(
    "abs", np.abs, lambda grad, out, x: grad * sign(x), on_floats=abs, notation="|x|"
)
sign: Builtin = Builtin(
    "sign",
    np.sign,
    lambda grad, out, x: 0.0,
    on_floats=lambda x: x if x == 0 or x != x else math.copysign(1.0, x),
)
floor = Builtin("floor", np.floor, lambda grad, out, x: 0.0)
ceil = Builtin("ceil", np.ceil, lambda grad, out, x: 0.0)
trunc = Builtin("trunc", np.trunc, lambda grad, out, x: 0.0)
rint = Builtin("rint", np.rint, lambda grad, out, x: 0.0)


def _share_of_larger(grad: Numeric, x: Numeric, y: Numeric) -> Numeric:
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

# --- Copies ---

identity = Builtin("identity", lambda x: x, lambda grad, out, x: grad, takes_booleans=True)
astype = Builtin(
    "astype",
    lambda x, dtype: x.astype(dtype),
    lambda grad, out, x, dtype: grad,
    takes_booleans=True,
)

# --- Comparisons and logic have no rules: no gradient passes through them ---

less = Builtin("less", np.less, notation="<", takes_booleans=True)
less_equal = Builtin("less_equal", np.less_equal, notation="<=", takes_booleans=True)
greater = Builtin("greater", np.greater, notation=">", takes_booleans=True)
greater_equal = Builtin("greater_equal", np.greater_equal, notation=">=", takes_booleans=True)
equal = Builtin("equal", np.equal, notation="==", takes_booleans=True)
not_equal = Builtin("not_equal", np.not_equal, notation="!=", takes_booleans=True)
logical_and = Builtin("logical_and", np.logical_and, notation="&", takes_booleans=True)
logical_or = Builtin("logical_or", np.logical_or, notation="|", takes_booleans=True)
logical_not = Builtin("logical_not", np.logical_not, takes_booleans=True)

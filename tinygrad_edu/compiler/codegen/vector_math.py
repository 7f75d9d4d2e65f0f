"""The elementwise primitives, on vectors.

The C library's exp and log take one number at a time. Those here take a vector, are good to a few
units in the last place, and give IEEE's answers at 0, ∞ and NaN.
"""

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from .ir import Operand, Vector

_FORMATS: dict[str, np.finfo] = {"float": np.finfo(np.float32), "double": np.finfo(np.float64)}
_LN2_HIGH = 0.693359375  # few bits, so that its product with an exponent is exact
_LN2_LOW = -2.1219444005469058e-4  # ln 2 − _LN2_HIGH


def multiply_add(a: Vector, b: Operand, c: Operand) -> Vector:
    return a.intrinsic("fmuladd", b, c)


def _polynomial(x: Vector, coefficients: Sequence[Operand]) -> Vector:
    """c₀ + c₁x + c₂x² + …, by Estrin's scheme, whose pairs of terms are independent."""
    if len(coefficients) == 1:
        return x.lift(coefficients[0])
    pairs = [
        multiply_add(x, coefficients[i + 1], coefficients[i])
        for i in range(0, len(coefficients) - 1, 2)
    ]
    return _polynomial(x * x, [*pairs, *coefficients[2 * len(pairs) :]])


def _power_of_two(x: Vector, factor: float, plus: int = 0) -> tuple[Vector, Vector]:
    """n = round(x × factor) as a float, and n + `plus` as a biased exponent, in the low bits."""
    format = _FORMATS[x.kind]
    magic = 1.5 * 2.0**format.nmant + format.maxexp - 1 + plus  # the sum has no fraction
    shifted = multiply_add(x, factor, magic)
    return shifted - magic, shifted.reinterpreted()


def _as_exponent(bits: Vector, kind: str) -> Vector:
    return (bits << _FORMATS[kind].nmant).reinterpreted()


def _at_most(x: Vector, limit: float) -> Vector:
    return (x > limit).select(limit, x)  # written so that a NaN passes


def exp(x: Vector, minus_one: bool) -> Vector:
    """With x = n ln 2 + r and r near 0, eˣ = 2ⁿ(1 + p), where Taylor's series gives p = eʳ − 1."""
    limit, terms = (110, 7) if x.kind == "float" else (760, 13)
    x = _at_most((x < -limit).select(-limit, x), limit)
    n, whole = _power_of_two(x, 1 / math.log(2), plus=_FORMATS[x.kind].maxexp - 1)
    r = multiply_add(n, -_LN2_LOW, multiply_add(n, -_LN2_HIGH, x))
    taylor = [1 / math.factorial(k) for k in range(2, terms + 1)]
    p = multiply_add(r * r, _polynomial(r, taylor), r)
    # 2ⁿ may be out of range where eˣ is not, so it comes as two factors.
    _, half = _power_of_two(x, 0.5 / math.log(2))
    first, second = _as_exponent(half, x.kind), _as_exponent(whole - half, x.kind)
    return multiply_add(p, first, first - x.lift(1) / second if minus_one else first) * second


def tanh(x: Vector) -> Vector:
    """With 2|x| = n ln 2 + 2r and tanh r = p/q, it is (p + w)/(q + w), where w = (2ⁿ − 1)(p + q)/2.

    p/q is a Padé approximant, which needs half the terms of a series, and no division of its own.
    """
    size = _at_most(x.intrinsic("fabs"), 20)  # tanh 20 rounds to 1
    n, bits = _power_of_two(size, 2 / math.log(2), plus=-1)
    r = multiply_add(n, -math.log(2) / 2, size)
    s = r * r
    if x.kind == "float":  # r(15 + r²) / (15 + 6r²)
        p, q = r * (s + 15), multiply_add(s, 6, 15)
    else:  # r(10395 + 1260r² + 21r⁴) / (10395 + 4725r² + 210r⁴ + r⁶)
        p = 21 * r * multiply_add(s + 60, s, 495)
        q = multiply_add(multiply_add(s + 210, s, 4725), s, 10395)
    w = (_as_exponent(bits, x.kind) - 0.5) * (p + q)
    return ((p + w) / (q + w)).intrinsic("copysign", x)


def log(x: Vector) -> Vector:
    """With x = 2ⁿm and m near 1, log x = n ln 2 + 2 artanh((m − 1) / (m + 1))."""
    format = _FORMATS[x.kind]
    subnormal = x < float(format.tiny)
    bits = subnormal.select(x * 2.0**64, x).reinterpreted()
    exponent = (bits - x.lift(math.sqrt(0.5)).reinterpreted()) >> format.nmant
    m = (bits - (exponent << format.nmant)).reinterpreted()
    magic = x.lift(1.5 * 2.0**format.nmant)
    n = (exponent + magic.reinterpreted()).reinterpreted() - magic
    n = subnormal.select(n - 64, n)
    s = (m - 1) / (m + 1)
    series = [2 / k for k in range(3, 11 if x.kind == "float" else 23, 2)]
    log_m = multiply_add(s * (s * s), _polynomial(s * s, series), s + s)
    result = multiply_add(n, _LN2_HIGH, multiply_add(n, _LN2_LOW, log_m))
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def log1p(x: Vector) -> Vector:
    u = 1 + x
    lost = (x - (u - 1)) / u  # what rounding 1 + x took from the result
    return log(u) + lost.differs(lost).select(0, lost)


def arctan(x: Vector) -> Vector:
    """The C library's, lane by lane. LLVM has no intrinsic for it before version 19."""
    function, result = "atanf" if x.kind == "float" else "atan", x
    for lane in range(x.lanes):
        angle = x.module.call(x.kind, function, (x.kind, x.scalar(lane)))
        result = x.like(f"insertelement {result}, {x.kind} {angle}, i32 {lane}")
    return result


OPS: dict[str, Callable[..., Vector]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "astype": lambda x: x,
    "abs": lambda x: x.intrinsic("fabs"),
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "floor": lambda x: x.intrinsic("floor"),
    "sin": lambda x: x.intrinsic("sin"),
    "cos": lambda x: x.intrinsic("cos"),
    "arctan": arctan,
    "pow": lambda x, y: x.intrinsic("pow", y),
    "exp": lambda x: exp(x, minus_one=False),
    "expm1": lambda x: exp(x, minus_one=True),
    "log": log,
    "log1p": log1p,
    "tanh": tanh,
    "maximum": lambda x, y: x.differs(x).select(x, (x > y).select(x, y)),  # a NaN passes
    "minimum": lambda x, y: x.differs(x).select(x, (x < y).select(x, y)),
    "sign": lambda x: (x > 0).select(1, (x < 0).select(-1, x.intrinsic("fabs"))),
    "where": lambda condition, x, y: condition.to("i1").select(x, y),
    "zero_wins": lambda factor, x: (factor.equals(0) & x.differs(x)).select(0, x),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Vector.equals,
    "not_equal": Vector.differs,
    "logical_and": lambda x, y: x.to("i1") & y.to("i1"),
    "logical_or": lambda x, y: x.to("i1") | y.to("i1"),
    "logical_not": lambda x: x.equals(0),
}

# These take many instructions and registers.
LONG = {"exp", "expm1", "log", "log1p", "tanh", "pow", "sin", "cos", "arctan"}

# For each reduction: its binary op, and that op's neutral element.
REDUCTIONS = {
    "sum": ("add", 0.0),
    "prod": ("mul", 1.0),
    "max": ("maximum", -math.inf),
    "min": ("minimum", math.inf),
}

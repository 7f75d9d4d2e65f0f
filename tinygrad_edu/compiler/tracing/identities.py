"""NumPy's rarer functions, in terms of those that the compiler has machine code for."""

import math

import numpy as np

from ...engine import Function, Numeric
from ...engine.ops import (
    arctan,
    cos,
    exp,
    expm1,
    floor,
    log,
    log1p,
    maximum,
    sign,
    sin,
    sqrt,
    where,
)


def _hypot(x: Numeric, y: Numeric) -> Numeric:
    size = maximum(abs(x), abs(y))  # so that no square overflows
    is_usual = (size > 0) & (size < math.inf)
    return where(is_usual, size * sqrt((x / size) ** 2 + (y / size) ** 2), size)


def _arctan2(y: Numeric, x: Numeric) -> Numeric:
    angle = where(x == 0, sign(y) * (math.pi / 2), arctan(y / x))
    return where(x < 0, where(y < 0, angle - math.pi, angle + math.pi), angle)


def _rint(x: Numeric) -> Numeric:
    """To the nearest whole number, and from a half to the even one."""
    below = floor(x)
    is_odd = floor(below / 2) != below / 2
    return where((x - below > 0.5) | ((x - below == 0.5) & is_odd), below + 1, below)


def _normal_cdf(x: Numeric) -> Numeric:
    """Φ(−|x|) = exp(−x²/2) × a smooth function of t = (4 − |x|) / (4 + |x|): a polynomial fits."""
    from scipy.special import erfcx  # slow to import

    def smooth(t: np.ndarray) -> np.ndarray:
        return erfcx(4 * (1 - t) / (1 + t) / np.sqrt(2)) / 2

    degree = 10 if x.dtype == np.float32 else 22  # to the last digits of each
    fit = np.polynomial.Chebyshev.interpolate(smooth, degree).convert(kind=np.polynomial.Polynomial)
    t, total = 8 / (4 + abs(x)) - 1, 0.0
    for coefficient in fit.coef[::-1].tolist():
        total = total * t + coefficient
    tail = exp(-x * x / 2) * total
    return where(x < 0, tail, 1 - tail)


IDENTITIES: dict[str, Function] = {
    "log2": lambda x: log(x) / math.log(2),
    "log10": lambda x: log(x) / math.log(10),
    "tan": lambda x: sin(x) / cos(x),
    "arcsin": lambda x: arctan(x / sqrt((1 - x) * (1 + x))),
    "arccos": lambda x: 2 * arctan(sqrt((1 - x) / (1 + x))),
    "arctan2": _arctan2,
    "hypot": _hypot,
    "sinh": lambda x: (expm1(x) - expm1(-x)) / 2,
    "cosh": lambda x: (exp(x) + exp(-x)) / 2,
    "arcsinh": lambda x: sign(x) * log1p(abs(x) + x * (x / (1 + _hypot(x, 1.0)))),
    "arccosh": lambda x: log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)),
    "arctanh": lambda x: (log1p(x) - log1p(-x)) / 2,
    "ceil": lambda x: -floor(-x),
    "trunc": lambda x: sign(x) * floor(abs(x)),
    "rint": _rint,
    "normal_cdf": _normal_cdf,
}

"""An expression of the compiler's primitives as NumPy code."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ..engine import Numeric
from .expression import Expression
from .printer import (
    AND,
    ATOM,
    COMPARISON,
    NEGATIVE,
    OR,
    POWER,
    PRODUCT,
    SUM,
    Operator,
    Printed,
    Printer,
    axis_of,
)

# Functions that a program may need, beyond NumPy's.
HELPERS = {
    "scatter": '''def scatter(grad, key, shape):
    """The gradient of x[key]: zeros, with `grad` added where the elements came from."""
    total = np.zeros(shape, np.result_type(grad))
    np.add.at(total, key, grad)
    return total''',
    "windows": '''def windows(x, size, step, axes):
    """A view in which `axes` count the windows, and new last axes run inside one window."""
    every = [slice(None, None, dict(zip(axes, step)).get(axis)) for axis in range(x.ndim)]
    return np.lib.stride_tricks.sliding_window_view(x, size, axes)[tuple(every)]''',
    "add_windows": '''def add_windows(grad, shape, **window):
    """The gradient of windows(x): zeros, with each window added where it came from."""
    places = windows(np.arange(np.prod(shape)).reshape(shape), **window)
    total = np.bincount(places.ravel(), grad.ravel(), np.prod(shape))
    return total.reshape(shape).astype(grad.dtype)''',
    "normal_cdf": """def normal_cdf(x):
    from scipy.special import ndtr

    return ndtr(x)""",
    "zero_wins": '''def zero_wins(factor, product):
    """0 times infinity counts as 0, so that a branch that was not taken spoils nothing."""
    return np.where((factor == 0) & np.isnan(product), 0.0, product)''',
    "matmul_zero_wins": '''def matmul_zero_wins(a, b, upstream):
    """a @ b, without the terms in which operand number `upstream` is 0."""
    pair = np.atleast_2d(a)[..., None], (b[:, None] if b.ndim == 1 else b)[..., None, :, :]
    terms = np.where(pair[upstream] == 0, 0.0, pair[0] * pair[1])
    return terms.sum(axis=-2).reshape(np.shape(a @ b))''',
}


def _infix(sign: str, precedence: int, groups_left: bool = True) -> Operator:
    left = precedence if groups_left else precedence + 1
    return Operator(f"{{}} {sign} {{}}", precedence, (left, precedence + 1))


class NumPy(Printer):
    """Unless `guarded`, 0 × ∞ and 1 / 0 are left to NumPy and Python."""

    operators: ClassVar = {
        **{sign: _infix(sign, COMPARISON, False) for sign in ("<", "<=", ">", ">=", "==", "!=")},
        "|": _infix("|", OR),
        "&": _infix("&", AND),
        **{sign: _infix(sign, SUM) for sign in "+-"},
        **{sign: _infix(sign, PRODUCT) for sign in "*/@"},
        "**": _infix("**", POWER, False),
        "neg": Operator("-{}", NEGATIVE, (POWER,)),
        "T": Operator("{}.T", ATOM, (ATOM,)),
    }

    def __init__(self, guarded: bool) -> None:
        self.guarded = guarded

    def write(self, expression: Expression, parts: Sequence[Printed]) -> Printed:
        op, args, params = expression.op, expression.args, expression.params
        if op == "constant":
            return _literal(params["data"])
        first, *others = parts
        if op == "matmul" and self.guarded and params.get("zero_wins") is not None:
            return Printed(
                f"matmul_zero_wins({first.text}, {parts[1].text}, {params['zero_wins']})"
            )
        if op == "scatter":
            key = self.key(expression, parts)
            return Printed(f"scatter({first.text}, np.s_[{key}], {expression.shape})")
        if op == "pow" and parts[1].text == "1":
            return first
        if self.guarded and all(type(arg.params.get("data")) is float for arg in args):
            first = Printed(f"np.{args[0].dtype}({first.text})")  # Python raises at 1 / 0
        is_arithmetic = op in ("add", "sub", "mul", "div", "pow", "neg", "matmul")
        if is_arithmetic and all(arg.dtype == bool for arg in args):  # NumPy's True + True is True
            first = Printed(f"1.0 * {self.within(first, NEGATIVE)}", PRODUCT)
        return super().write(expression, [first, *others])

    def index_array(self, array: Expression, text: str) -> str:
        return text if array.dtype == bool else f"np.asarray({text}, int)"

    def call(self, expression: Any, arguments: list[str]) -> str:
        op, params, listed = expression.op, expression.params, ", ".join(arguments)
        if op in ("zero_wins", "normal_cdf"):
            return f"{op}({listed})"
        if op in ("windows", "add_windows"):
            return f"{op}({listed}, {', '.join(f'{k}={v}' for k, v in params.items())})"
        if op == "astype":
            return f"np.asarray({listed}, np.{expression.dtype})"
        if op in ("stack", "concatenate"):
            listed = f"[{listed}], axis={params['axis']}"
        elif "keepdims" in params:
            listed += "" if params["axis"] is None else f", axis={axis_of(expression)}"
            listed += ", keepdims=True" if params["keepdims"] else ""
        elif params:
            listed += f", {params.get('axes', expression.shape)}"
        return f"np.{op}({listed})"


def _literal(data: Numeric) -> Printed:
    if np.ndim(data):
        first = data.flat[0] if data.size else 0.0
        if (data == first).all():
            return Printed(f"np.full({data.shape}, {_literal(first).text}, np.{data.dtype})")
        numbers = ", ".join(_literal(number).text for number in data.flat)
        return Printed(f"np.array([{numbers}], np.{data.dtype}).reshape({data.shape})")
    number = np.asarray(data).item()
    if isinstance(number, bool):
        return Printed(f"np.{number}_")
    code = repr(number).removesuffix(".0") if math.isfinite(number) else f"np.{abs(number)}"
    code = "-0.0" if code == "-0" else code  # the integer 0 has no sign
    code = f"-{code}" if number == -math.inf else code
    return Printed(code, NEGATIVE if code.startswith("-") else ATOM)

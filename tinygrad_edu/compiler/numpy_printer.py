"""How each primitive is written in NumPy."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..engine.arrays import ARRAY
from .tracing import BOOL, REDUCTIONS, Symbol


class Text(NamedTuple):
    """An expression, and how tightly it binds: Python's operator precedence."""

    code: str
    binding: int = 9

    def within(self, binding: int) -> str:
        return self.code if self.binding >= binding else f"({self.code})"


_OPERATORS = {
    **{"less": ("<", 1), "less_equal": ("<=", 1), "greater": (">", 1)},
    **{"greater_equal": (">=", 1), "equal": ("==", 1), "not_equal": ("!=", 1)},
    **{"logical_or": ("|", 2), "logical_and": ("&", 3), "add": ("+", 4), "sub": ("-", 4)},
    **{"mul": ("*", 5), "div": ("/", 5), "matmul": ("@", 5), "pow": ("**", 7)},
}
_NEGATIVE = 6

# Functions that a program may need, beyond NumPy's.
HELPERS = {
    "scatter": '''def scatter(grad, key, shape):
    """The gradient of x[key]: zeros, with `grad` added where the elements came from."""
    total = np.zeros(shape, np.result_type(grad))
    np.add.at(total, key, grad)
    return total''',
    "zero_wins": '''def zero_wins(factor, product):
    """0 times infinity counts as 0, so that a branch that was not taken spoils nothing."""
    return np.where((factor == 0) & np.isnan(product), 0.0, product)''',
    "matmul_zero_wins": '''def matmul_zero_wins(a, b, upstream):
    """a @ b, without the terms in which operand number `upstream` is 0."""
    pair = np.atleast_2d(a)[..., None], (b[:, None] if b.ndim == 1 else b)[..., None, :, :]
    terms = np.where(pair[upstream] == 0, 0.0, pair[0] * pair[1])
    return terms.sum(axis=-2).reshape(np.shape(a @ b))''',
}


def spell(s: Symbol, args: list[Text], guarded: bool) -> Text:
    """`s`, given its arguments. Unless `guarded`, 0 × ∞ is left to IEEE."""
    op, params, listed = s.op, s.params, ", ".join(arg.code for arg in args)
    if op == "constant":
        return _literal(params["data"])
    if s.call:
        return Text(f"{s.call[0].name}({listed})")
    if op == "zero_wins":
        return Text(f"zero_wins({listed})")
    if op == "matmul" and guarded and params.get("zero_wins") is not None:
        return Text(f"matmul_zero_wins({listed}, {params['zero_wins']})")
    if guarded and all(a.op == "constant" and a.weak for a in s.args):
        args[0] = Text(f"np.{s.args[0].dtype}({args[0].code})")  # Python raises at 1 / 0
    if s.dtype is not BOOL and op in ("neg", *_OPERATORS) and all(a.dtype is BOOL for a in s.args):
        args[0] = Text(f"1.0 * {args[0].within(6)}", 5)  # NumPy's True + True is True
    if op in _OPERATORS:
        sign, binding = _OPERATORS[op]
        if op == "pow" and args[1].code == "1":
            return args[0]
        left = args[0].within(binding + (binding in (1, 7)))  # these two do not group leftwards
        return Text(f"{left} {sign} {args[1].within(binding + 1)}", binding)
    if op == "neg":
        return Text(f"-{args[0].within(_NEGATIVE + 1)}", _NEGATIVE)
    if op == "index":
        return Text(f"{args[0].within(9)}[{_key(s, args[1:])}]")
    if op == "scatter":
        return Text(f"scatter({args[0].code}, np.s_[{_key(s, args[1:])}], {s.shape})")
    if op == "transpose" and params["axes"] == (1, 0):
        return Text(f"{args[0].within(9)}.T")
    if op == "astype":
        return Text(f"np.asarray({listed}, np.{s.dtype})")
    if op in ("stack", "concatenate"):
        listed = f"[{listed}], axis={params['axis']}"
    elif op in REDUCTIONS:
        axis = params["axis"]
        axis = axis[0] if isinstance(axis, tuple) and len(axis) == 1 else axis
        listed += f", axis={axis}" * (axis is not None) + ", keepdims=True" * params["keepdims"]
    elif params:
        listed += f", {params.get('axes', s.shape)}"
    return Text(f"np.{op}({listed})")


def _key(s: Symbol, arrays: list[Text]) -> str:
    remaining = zip(s.args[1:], arrays, strict=True)

    def part(item: Any) -> str:
        if item == ARRAY:
            array, text = next(remaining)
            return text.code if array.dtype is BOOL else f"np.asarray({text.code}, int)"
        if isinstance(item, slice):
            bounds = (item.start, item.stop, *[item.step] * (item.step is not None))
            return ":".join("" if bound is None else str(bound) for bound in bounds)
        return "..." if item is Ellipsis else str(item)

    return ", ".join(map(part, s.params["key"])) or "()"


def _literal(data: Any) -> Text:
    if np.ndim(data):
        first = data.flat[0] if data.size else 0.0
        if (data == first).all():
            return Text(f"np.full({data.shape}, {_literal(first).code}, np.{data.dtype})")
        numbers = ", ".join(_literal(number).code for number in data.flat)
        return Text(f"np.array([{numbers}], np.{data.dtype}).reshape({data.shape})")
    number = np.asarray(data).item()
    if isinstance(number, bool):
        return Text(f"np.{number}_")
    code = repr(number).removesuffix(".0") if math.isfinite(number) else f"np.{abs(number)}"
    code = "-0.0" if code == "-0" else code  # the integer 0 has no sign
    code = f"-{code}" if number == -math.inf else code
    return Text(code, _NEGATIVE if code.startswith("-") else 9)

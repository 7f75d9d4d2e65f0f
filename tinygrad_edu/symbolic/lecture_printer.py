"""A formula as a lecture writes it: Xᵀ(Z − I_y)/m, with ⊙, Σ and subscripts."""

import re
import unicodedata
from fractions import Fraction
from functools import cache
from typing import Any, ClassVar

import numpy as np

from ..engine import BUILTINS
from .formula import Formula, as_formula, call
from .latex_printer import Latex
from .printer import ATOM, LOWEST, POWER, PRODUCT, SUM, Operator, Printed, axis_of, notation_of
from .text import GREEK, greek_in_latex
from .text_printer import Text

_SUBSCRIPTS = str.maketrans("0123456789ijk", "₀₁₂₃₄₅₆₇₈₉ᵢⱼₖ")
_SYMBOL = re.compile(rf"([A-Za-z]+|[{GREEK}ℓ])_?((?<=_)[A-Za-z0-9]+|\d*)")
_ENDS_IN_PARTIAL = re.compile(r"∂[\w.]*$")
_GREEK = ("alpha", "beta", "gamma", "delta", "eta", "theta", "lambda", "mu", "sigma", "phi")
# Operands that need brackets in a product, as A ⊙ B C could be read in two ways.
_CLASHES = {"⊙": {"matmul"}, "matmul": {"⊙"}}


class Lecture(Text):
    """The shapes of its operands decide how a product or a sum is written."""

    half = "½"
    operators: ClassVar = Text.operators | {
        "·": Operator("{}·{}", PRODUCT, (PRODUCT, PRODUCT)),
        "beside": Operator("{}{}", PRODUCT, (PRODUCT, PRODUCT)),
        "apart": Operator("{} {}", PRODUCT, (PRODUCT, PRODUCT)),
        "⊙": Operator("{} ⊙ {}", PRODUCT, (PRODUCT, PRODUCT)),
        "partial": Operator("∂{}/∂{}", PRODUCT, (ATOM, ATOM)),
        "chain": Operator("{} · {}", PRODUCT, (PRODUCT, PRODUCT)),
    }

    def __init__(self) -> None:
        super().__init__(digits=6)
        self.printed = cache(self.printed)  # type: ignore[method-assign]  # parts recur

    def printed(self, formula: Any) -> Printed:
        op, args = formula.op, formula.args
        if op in BUILTINS and BUILTINS[op].elementwise:
            args = _as_broadcast(formula)
        elif op == "matmul" or notation_of(formula) == "T":
            args = [_as_matrix(arg) for arg in args]
        formula = Formula(op, args, formula.data, **formula.params)
        if op in ("mul", "matmul", "chain"):
            return self.product(formula)
        if op == "div":
            return self.quotient(formula)
        if op == "sum":
            return self.summation(formula)
        if op in ("identity", "as_written"):
            return self.printed(args[0])
        if op == "pick":  # one element of each row
            return Printed(self.subscript(self(args[0], ATOM), formula.params["at"]))
        if op == "scatter":  # zeros, with the first argument added at an index
            parts = [self.printed(arg) for arg in args]
            return Printed(self.call(formula, [parts[0].text, f"[{self.key(formula, parts)}]"]))
        if op == "name" and formula.params["name"][0].isdigit():  # such as 0.weight
            return Printed(super().printed(formula).text, SUM)
        if op == "number" and formula.size and 0 < (x := float(np.ravel(formula.data)[0])) < 100:
            ratio = Fraction(x).limit_denominator(1000)
            if x == 0.5:
                return Printed(self.half)
            if float(ratio) == x and 10**6 % ratio.denominator:  # 1/3, and not 0.333333
                return self.printed(Formula("div", [*map(as_formula, ratio.as_integer_ratio())], x))
        return super().printed(formula)

    def product(self, formula: Formula) -> Printed:
        kind, args = _kind_of_product(formula), formula.args
        clashes = _CLASHES.get(kind, set())
        left, right = (
            Printed(self(arg), SUM) if _kinds_in(arg) & clashes else self.printed(arg)
            for arg in args
        )
        # Without brackets, a Σ or a ∂ would seem to cover the next factor.
        if "sum" in _kinds_in(args[0]) or (kind == "matmul" and _ENDS_IN_PARTIAL.search(left.text)):
            left = Printed(left.text, SUM)
        if kind == "mul" and args[1].op == "number":
            kind, right = "·", super().printed(args[1]) if args[1].equals(0.5) else right  # w·0.5
        elif kind in ("mul", "matmul"):
            kind = self.spacing(kind, self.within(left, PRODUCT), self.within(right, PRODUCT))
        return self.write(Formula(kind, args, 0), [left, right])

    def spacing(self, kind: str, left: str, right: str) -> str:
        """What stands between two factors. Two names need something, or would read as one."""
        dot = "apart" if kind == "matmul" else "·"
        if _ENDS_IN_PARTIAL.search(left) or right[0] == "∂":
            return "apart" if kind == "matmul" else "chain"
        ends_in_divisor = re.search(r"/(\w+|\(.*\))$", left)
        if ends_in_divisor or right[0].isnumeric() or re.match("[a-z]{2}", right):
            return dot
        return "beside" if left[-1] in ")ᵀ" or right[0] == "(" or left.isnumeric() else dot

    def quotient(self, formula: Formula) -> Printed:
        top, bottom = map(self.printed, formula.args)
        is_sum_over_array = formula.args[1].size > 1 and "sum" in _kinds_in(formula.args[0])
        if is_sum_over_array or _ENDS_IN_PARTIAL.search(top.text):
            top = Printed(top.text, SUM)
        return self.shorter("div", [top, bottom]) or self.write(formula, [top, bottom])

    def summation(self, formula: Formula) -> Printed:
        (terms,) = formula.args
        axis, sign = axis_of(formula), self.sum
        while formula.size == 1 and terms.op == "sum":
            (terms,) = terms.args
        if formula.size > 1:
            axes = axis if isinstance(axis, tuple) else (axis,)
            indices = [chr(ord("i") + i % terms.ndim) for i in axes]
            sign = self.subscript(sign, "".join(indices))
        return Printed(f"{sign} {self(terms, PRODUCT)}", PRODUCT)

    def name(self, formula: Formula) -> str:
        base, index = _base_and_index(formula)
        return self.subscript(base, index) if index else formula.params["name"]

    def subscript(self, base: str, index: str) -> str:
        small = index.translate(_SUBSCRIPTS)
        return base + small if not re.search("[ -~]", small) else f"{base}_{index}"


class LectureLatex(Lecture, Latex):
    """A label such as w1, e_y or theta becomes a symbol. Any other label stays text."""

    half = r"\frac{1}{2}"
    operators: ClassVar = Latex.operators | {
        "·": Operator(r"{} \cdot {}", PRODUCT, (PRODUCT, PRODUCT)),
        "apart": Operator(r"{} \, {}", PRODUCT, (PRODUCT, PRODUCT)),
        "⊙": Operator(r"{} \odot {}", PRODUCT, (PRODUCT, PRODUCT)),
        "chain": Operator(r"{} \cdot {}", PRODUCT, (PRODUCT, PRODUCT)),
        "partial": Latex.operators["partial"]._replace(precedence=PRODUCT),
        "**": Operator("{}^{{{}}}", POWER, (ATOM, LOWEST)),
        "T": Operator(r"{}^\top", POWER, (ATOM,)),
    }

    def quotient(self, formula: Formula) -> Printed:
        """Before an array or a sum, 1/m stands on its own."""
        top, bottom = formula.args
        is_tall = top.size > 1 or top.op == "partial" or "sum" in _kinds_in(top)
        if bottom.size > 1 or bottom.args or not is_tall or top.op == "neg":
            return super().quotient(formula)
        share = Formula("div", (as_formula(1), bottom), 0)
        return self.printed(Formula("mul", (share, top), formula.data))

    def spacing(self, kind: str, left: str, right: str) -> str:
        return "·" if left == right or re.match(r"(\\frac|\\mathbf)?\{*\d", right) else "apart"

    def subscript(self, base: str, index: str) -> str:
        index = index if re.fullmatch(r"[A-Za-z0-9]{1,3}|\d+", index) else self.words(index)
        return f"{{{base}}}_{{{index}}}" if "_" in base else f"{base}_{{{index}}}"

    def name(self, formula: Formula) -> str:
        base, index = _base_and_index(formula)
        if not base:
            return self.words(formula.params["name"])
        if base == "ℓ":
            base = r"\ell"
        elif not base.isascii():
            base = greek_in_latex(base)
        elif len(base) > 1:
            base = "\\" + base if base in _GREEK else rf"\mathrm{{{base}}}"
        return self.subscript(base, index) if index else base


def _base_and_index(name: Formula) -> tuple[str, str]:
    """("w", "41") for w41, w_41 or w₄₁. Both are empty if the name is no such symbol."""
    plain = re.sub("[₀-₉]", lambda digit: str(unicodedata.digit(digit[0])), name.params["name"])
    match = None if name.params.get("is_literal") else _SYMBOL.fullmatch(plain)
    return (match[1], match[2]) if match else ("", "")


def _as_broadcast(formula: Formula) -> list[Formula]:
    """Its operands. A vector and a column are written alike, except where that would mislead."""
    arrays = [arg for arg in formula.args if arg.size > 1]
    readings = {shape for shape in map(_apparent_shape, arrays) if len(shape) > 1}
    if len(readings) <= 1 and all(arg.size == formula.size for arg in arrays):
        return list(formula.args)

    def marked(arg: Formula) -> Formula:
        if arg.size == 1 or _padded(_apparent_shape(arg)) == _padded(arg.shape):
            return arg
        name = "reshape" if formula.ndim > 2 else "column" if arg.shape[-1] == 1 else "row"
        return call(name, [arg], arg.data)

    return [marked(arg) for arg in formula.args]


def _as_matrix(part: Formula) -> Formula:
    """With a ᵀ, if it is a row that would be read as a column, or the reverse."""

    def is_row(shape: tuple[int, ...]) -> bool:
        return len(shape) == 2 and shape[0] == 1 < shape[1]

    if notation_of(part) == "T" or is_row(part.shape) == is_row(_apparent_shape(part)):
        return part
    return Formula("T", [Formula("as_written", [part], 0)], part.data)


def _apparent_shape(formula: Formula) -> tuple[int, ...]:
    """The shape that a reader takes it to have, as no reshape is shown."""
    if formula.size == 1 or (formula.ndim > 1 and 1 not in formula.shape):
        return formula.shape  # a number or a matrix is what it seems
    if "reshaped" in formula.params:
        return _apparent_shape(formula.params["reshaped"])
    if formula.op == "sum":
        return np.sum(formula.args[0].data, formula.params["axis"], keepdims=True).shape
    if formula.op in BUILTINS and BUILTINS[formula.op].elementwise:
        whole = (_apparent_shape(arg) for arg in _as_broadcast(formula) if arg.size == formula.size)
        return max(whole, key=len, default=formula.shape)
    return formula.shape


def _padded(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (1,) * (8 - len(shape)) + shape


def _kind_of_product(formula: Formula) -> str:
    is_elementwise = formula.op == "mul" and all(arg.size > 1 for arg in formula.args)
    return "⊙" if is_elementwise else formula.op


def _kinds_in(formula: Formula) -> set[str]:
    """The kinds of product and sum that it shows outside any brackets."""
    if formula.op in ("mul", "matmul"):
        kind = _kind_of_product(formula)
        return {kind}.union(*map(_kinds_in, formula.args)) - _CLASHES.get(kind, set())
    if formula.op == "div":
        return _kinds_in(formula.args[0])
    return {formula.op} if formula.op == "sum" else set()

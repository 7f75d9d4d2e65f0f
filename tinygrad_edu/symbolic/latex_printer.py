"""A formula as LaTeX, for maths mode."""

import re
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ..engine import Numeric
from . import text
from .formula import Formula
from .printer import ATOM, LOWEST, POWER, PRODUCT, SUM, Operator, Printed
from .text_printer import Text

_COMPARISONS = {"<": "<", "<=": r"\le", ">": ">", ">=": r"\ge", "==": "=", "!=": r"\ne"}
_LONGEST_FRACTION = 50  # characters. TeX cannot break a longer one into lines


class Latex(Text):
    """With `math`, the user's labels are LaTeX already."""

    times, sum, ellipsis = r"\times", r"\sum", r"\dots"
    operators: ClassVar = Text.operators | {
        "-": Operator("{} - {}", SUM, (SUM, PRODUCT)),
        "*": Operator(r"{} \cdot {}", PRODUCT, (PRODUCT, PRODUCT)),
        "&": Operator(r"{} \cdot {}", PRODUCT, (PRODUCT, PRODUCT)),
        "/": Operator(r"\frac{{{}}}{{{}}}", PRODUCT, (LOWEST, LOWEST)),
        "**": Operator("{{{}}}^{{{}}}", POWER, (ATOM, LOWEST)),
        "@": Operator(r"{} \mathbin{{@}} {}", SUM, (POWER, POWER)),
        "neg": Operator("-{}", SUM, (PRODUCT,)),
        "|x|": Operator(r"\left|{}\right|", ATOM, (LOWEST,)),
        "√": Operator(r"\sqrt{{{}}}", POWER, (LOWEST,)),
        "T": Operator(r"{{{}}}^\top", POWER, (ATOM,)),
        "outer": Operator(r"{} \otimes {}", SUM, (POWER, POWER)),
        "partial": Operator(r"\frac{{\partial {}}}{{\partial {}}}", ATOM, (ATOM, ATOM)),
        **{
            python: Operator(r"\mathbf{{1}}\{{{} " + sign + r" {}\}}", ATOM, (SUM, SUM))
            for python, sign in _COMPARISONS.items()
        },
    }

    def __init__(self, digits: int = 4, math: bool = False) -> None:
        super().__init__(digits)
        self.math = math

    def numbers(self, data: Numeric) -> str:
        if not np.shape(data):
            written = text.number(data, self.digits).replace("−", "-").replace("∞", r"\infty")
            return re.sub(r"e(-?\d+)", r" \\cdot 10^{\1}", written).replace("NaN", r"\mathrm{NaN}")
        if not text.is_small(data):
            return self.words(text.numbers(data))
        rows = (" & ".join(map(self.numbers, row)) for row in np.atleast_2d(data))
        return r"\begin{bmatrix}" + r" \\ ".join(rows) + r"\end{bmatrix}"

    def name(self, formula: Formula) -> str:
        name = formula.params["name"]
        if formula.params.get("tex"):
            return formula.params["tex"]
        if self.math:
            return f"{{{name}}}"
        return rf"\mathit{{{name}}}" if name.isascii() and name.isalnum() else self.words(name)

    def words(self, words: str) -> str:
        return rf"\text{{{text.latex(words)}}}"

    def function(self, name: str) -> str:
        if len(name) == 1 and name in text.GREEK:
            return text.greek_in_latex(name)
        return rf"\mathop{{{self.words(name)}}}\!"

    def brackets(self, inside: str) -> str:
        return rf"\left({inside}\right)"

    def shorter(self, op: str, parts: Sequence[Printed]) -> Printed | None:
        if op == "div" and any(text.latex_length(part.text) > _LONGEST_FRACTION for part in parts):
            return Printed(
                f"{self.within(parts[0], PRODUCT)}/{self.within(parts[1], POWER)}", PRODUCT
            )
        return None

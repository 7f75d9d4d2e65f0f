"""A formula as plain text."""

import re
from collections.abc import Sequence
from copy import copy
from typing import Any, ClassVar

import numpy as np

from ..engine import BUILTINS, Numeric
from . import text
from .formula import Formula
from .printer import (
    ATOM,
    LOWEST,
    POWER,
    PRODUCT,
    SUM,
    Operator,
    Printed,
    Printer,
    axis_of,
    notation_of,
)

_COMPARISONS = {"<": "<", "<=": "≤", ">": ">", ">=": "≥", "==": "=", "!=": "≠"}
_SHORT_NAMES = {"broadcast_to": "broadcast", "|": "or", "logical_not": "not"}
_HAS_OPERATOR = re.compile(r"[\w) ][-−+*/·×=]|^[-−]")
_MAX_ARGUMENTS = 6


class Text(Printer):
    """Call it on a formula."""

    times, sum, ellipsis = "×", "Σ", "…"
    operators: ClassVar = {
        "+": Operator("{} + {}", SUM, (SUM, SUM)),
        "-": Operator("{} − {}", SUM, (SUM, PRODUCT)),
        "*": Operator("{}·{}", PRODUCT, (PRODUCT, PRODUCT)),
        "&": Operator("{}·{}", PRODUCT, (PRODUCT, PRODUCT)),
        "/": Operator("{}/{}", PRODUCT, (PRODUCT, POWER)),
        "**": Operator("{}^{}", POWER, (ATOM, ATOM)),
        "@": Operator("{} @ {}", SUM, (POWER, POWER)),
        "neg": Operator("−{}", SUM, (PRODUCT,)),
        "|x|": Operator("|{}|", ATOM, (LOWEST,)),
        "√": Operator("√{}", POWER, (ATOM,)),
        "T": Operator("{}ᵀ", POWER, (ATOM,)),
        "outer": Operator("{} ⊗ {}", SUM, (POWER, POWER)),
        "partial": Operator("∂{}/∂{}", SUM, (ATOM, ATOM)),
        "identity": Operator("{}", ATOM, (ATOM,)),
        **{
            python: Operator("1{{{} " + sign + " {}}}", ATOM, (SUM, SUM))
            for python, sign in _COMPARISONS.items()
        },
    }

    def __init__(self, digits: int = 4) -> None:
        self.digits, self.values = digits, False

    def __call__(self, formula: Formula, precedence: int = LOWEST) -> str:
        return self.within(self.printed(formula), precedence)

    def with_values(self, formula: Formula) -> str:
        """With the number in place of each name that stands for one."""
        other = copy(self)
        other.values = True
        return other(formula)

    def numbers(self, data: Numeric) -> str:
        return text.numbers(data, self.digits)

    def factor(self, data: Numeric) -> str:
        """A number that follows an operator."""
        written = self.numbers(data)
        return self.brackets(written) if written[0] in "−-" else written

    def name(self, formula: Formula) -> str:
        return formula.params["name"]

    def function(self, name: str) -> str:
        return name

    def partial(self, of: Formula, by: Formula) -> str:
        return self(Formula("partial", (of, by), 0))

    def printed(self, formula: Any) -> Printed:
        op, args, params = formula.op, formula.args, formula.params
        if op == "number" or (op == "name" and self.values and not formula.shape):
            written = self.numbers(np.ravel(formula.data)[0] if formula.size else 0)
            return Printed(written, ATOM if re.fullmatch(r"[\d.]+", written) else SUM)
        if op == "name":  # a label such as "a+b" needs brackets of its own
            copy = self.words(f"#{params['copy']}") if params.get("copy", 1) > 1 else ""
            precedence = LOWEST if _HAS_OPERATOR.search(params["name"]) else ATOM
            return Printed(self.name(formula) + copy, precedence)
        if op == "linear":
            product = Formula("matmul", (args[0], Formula("T", args[1:2], 0)), 0)
            return self.printed(Formula("add", (product, args[2]), 0) if args[2:] else product)
        if len(args) > _MAX_ARGUMENTS and op != "index":
            first, second, last = map(self.printed, (args[0], args[1], args[-1]))
            parts = [first, second, Printed(self.ellipsis), last]
        else:
            parts = [self.printed(arg) for arg in args]
        if op == "terms":  # a long sum
            return Printed(" + ".join(self.within(part, SUM) for part in parts), SUM)
        if op == "add" and parts[1].text[0] in "−-":
            parts[1] = Printed(self.brackets(parts[1].text))
        return self.shorter(op, parts) or self.write(formula, parts)

    def shorter(self, op: str, parts: Sequence[Printed]) -> Printed | None:
        """A form that is easier to read than the operator's own, if there is one."""
        if op == "mul" and (factor := self.within(parts[1], PRODUCT))[0].isdigit():
            return Printed(f"{self.within(parts[0], PRODUCT)} · {factor}", PRODUCT)  # not w.1·0.1
        if op == "pow" and re.fullmatch(r"−?\d+", parts[1].text):
            return Printed(self.within(parts[0], ATOM) + text.superscript(parts[1].text), POWER)
        return None

    def call(self, expression: Any, arguments: list[str]) -> str:
        usual = 0 if expression.op in ("stack", "concatenate") else -1
        if axis_of(expression) not in (None, usual):
            arguments.append(self.words(f"axis={axis_of(expression)}"))
        if getattr(BUILTINS.get(expression.op), "activation", ""):  # such as a leaky ReLU's slope
            options = (item for item in expression.params.items() if type(item[1]) is float)
            arguments += [self.words(f"{option}={x:g}") for option, x in options]
        name = expression.params["name"] if expression.op == "call" else notation_of(expression)
        name = text.printable(_SHORT_NAMES.get(name, name))
        return self.function(name) + self.brackets(", ".join(arguments))

"""What one variant says, whatever kind of problem it comes from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...engine import Numeric
from ...symbolic import SUM, Formula, Printed, Text, text
from ..documents import Equation, Section

VALUES, LOCAL, GRADIENTS, UPDATE = QUESTIONS = "values", "local derivatives", "gradients", "update"
EXACT_DECIMALS, ROUNDED_DECIMALS = 3, 4

Numbers = dict[Any, np.ndarray]  # for each leaf, or each array of a network, that is drawn anew


@dataclass
class Exercise:
    """Its equations are all in plain text, or all in LaTeX."""

    given: list[Equation]
    formulas: list[Equation]
    answers: dict[str, list[Equation]]  # for each kind of question. The last side is the answer
    working: list[Section]
    drawn: list[Equation] = field(default_factory=list)  # formulas that a picture makes needless


def as_printed(data: Numeric) -> Numeric:
    """Numbers as a sheet shows them. A half rounds away from 0, as it does by hand."""
    return np.round(np.round(np.asarray(data, float), 10) * (1 + 1e-12), ROUNDED_DECIMALS)


def rounding(printer: type[Text]) -> Text:
    """A printer of that kind, with a fixed number of decimals and so with no rounding noise."""

    class Rounding(printer):  # type: ignore[valid-type,misc]
        def numbers(self, data: Numeric) -> str:
            return super().numbers(as_printed(data))

        def printed(self, formula: Formula) -> Printed:
            """A constant of the problem, such as 1/3, is not rounded: the key uses all of it."""
            if formula.op != "number" or formula.size != 1:
                return super().printed(formula)
            x = float(np.ravel(formula.data)[0])
            if as_printed(x) != x and "/" in (fraction := text.exact(x, 10)):
                return Printed(self.words(fraction), SUM)
            return printer(digits=10).printed(formula)

    return Rounding(digits=10)

"""What every printer of expressions does: operators, with brackets where precedence needs them."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from ..engine import BUILTINS
from ..engine.arrays import ARRAY
from .expression import Expression

LOWEST, COMPARISON, OR, AND, SUM, PRODUCT, NEGATIVE, POWER, ATOM = range(9)


class Printed(NamedTuple):
    text: str
    precedence: int = ATOM


class Operator(NamedTuple):
    template: str
    precedence: int
    needs: tuple[int, ...]  # for each operand, the least precedence that takes no brackets


def notation_of(expression: Expression) -> str:
    """The operator or symbol in the row of its op. A transposed matrix has "T"."""
    if expression.op == "transpose" and tuple(expression.params["axes"]) == (1, 0):
        return "T"
    if expression.op == "neg":
        return "neg"  # its − is not that of a subtraction
    op = BUILTINS.get(expression.op)
    return op.notation if op and op.notation else expression.op


def axis_of(expression: Expression) -> Any:
    axis = expression.params.get("axis")
    return axis[0] if isinstance(axis, tuple) and len(axis) == 1 else axis


class Printer:
    operators: ClassVar[dict[str, Operator]]  # by notation
    ellipsis = "..."

    def write(self, expression: Expression, parts: Sequence[Printed]) -> Printed:
        """An expression, given its arguments as they are printed."""
        if operator := self.operators.get(notation_of(expression)):
            texts = map(self.within, parts, operator.needs)
            return Printed(operator.template.format(*texts), operator.precedence)
        if expression.op == "index":
            return Printed(f"{self.within(parts[0], ATOM)}[{self.key(expression, parts)}]")
        return Printed(self.call(expression, [part.text for part in parts]))

    def within(self, part: Printed, precedence: int) -> str:
        return part.text if part.precedence >= precedence else self.brackets(part.text)

    def brackets(self, inside: str) -> str:
        return f"({inside})"

    def words(self, words: str) -> str:
        return words

    def call(self, expression: Expression, arguments: list[str]) -> str:
        """An op that is no operator."""
        raise NotImplementedError

    def index_array(self, array: Expression, text: str) -> str:
        return text

    def key(self, expression: Expression, parts: Sequence[Printed]) -> str:
        """What stands between the square brackets of an index."""
        arrays = zip(expression.args[1:], (part.text for part in parts[1:]), strict=True)

        def item(part: Any) -> str:
            if isinstance(part, slice):
                bounds = [part.start, part.stop] + ([] if part.step is None else [part.step])
                return ":".join("" if bound is None else str(bound) for bound in bounds)
            if part is Ellipsis:
                return self.ellipsis
            return self.index_array(*next(arrays)) if part == ARRAY else self.words(str(part))

        return ", ".join(map(item, expression.params["key"])) or "()"

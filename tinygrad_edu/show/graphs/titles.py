"""The words of `draw`: the title of each box, and the formula on an arrow."""

from functools import cached_property
from typing import Any

import numpy as np

from ...engine import ops
from ...nn.module import ParameterName
from ...symbolic import Names, Symbol, Text, as_symbol, edges, named, text
from .groups import lecture_names, name_in_frame
from .outline import Outline

_LONGEST_TITLE, _LONGEST_RULE = 24, 40  # characters
_MOST_TERMS = 6
_UNNAMED = "(…)"
_NOUNS = {"add": "sum", "sub": "difference", "mul": "product", "div": "quotient", "pow": "power"}


class Titles:
    def __init__(self, outline: Outline, digits: int) -> None:
        self.outline, self.write = outline, Text(digits)
        self.lecture_names = lecture_names(outline.inputs, outline.groups)

    @cached_property
    def made_up(self) -> Names:
        return Names(self.outline.inputs)

    def name(self, node: Any) -> str:
        """A node's label. Formulas refer to leaves and arrays, so those get `explain`'s names."""
        if isinstance(node.label, ParameterName) and node in self.outline.groups:
            return text.shortened(name_in_frame(node.label))
        if node.label:
            return text.shortened(text.printable(node.label))
        if node in self.lecture_names:
            return self.lecture_names[node]
        box = self.outline.box_of.get(node)
        if box and box.kind == "node" and (node.op is None or node.shape):
            return self.write(self.made_up(node))
        return ""

    def title(self, node: Any) -> str:
        name = self.name(node)
        if node.op is None:
            return name
        written = self._long_sum(node) or self._short_formula(node)
        if not written:
            written = op_title(node) + _UNNAMED * bool(name and node.op.name not in _NOUNS)
        return f"{name} = {written}" if name else written

    def rule(self, node: Any, position: int, whole: bool) -> str:
        """The local derivative or, if `whole`, the rule with `grad` for its upstream."""

        def symbol(given: Any, data: Any) -> Symbol:
            return named(self.name(given) or ("out" if given is node else _UNNAMED), data)

        upstream = named("grad", np.ones(node.shape)[()]) if whole else None
        formula = edges.rule_formula(node, position, symbol, upstream)
        return text.shortened(self.write(formula), _LONGEST_RULE)

    def _long_sum(self, node: Any) -> str:
        if node.op is not ops.add:
            return ""
        terms, inputs = self.outline.terms(node), self.outline.inputs
        products = {user for user, _ in terms if user.op is ops.mul}
        others = [(user, position) for user, position in terms if user not in products]
        given = [inputs[user][position] for user, position in others]
        if products and len(given) == 1 and given[0] is not None and self.name(given[0]):
            return f"{self.name(given[0])} + Σ w·x"
        if not products and len(terms) <= _MOST_TERMS:
            return ""
        # Python's sum() starts from a bare 0, which is no term.
        zero = bool(given) and given[0] is None and others[0][0].operands[others[0][1]] == 0
        return f"sum of {len(products) + len(others) - bool(zero):,} terms"

    def _short_formula(self, node: Any) -> str:
        """How a result was made, if that is short and says more than the name of its op."""
        for depth in (1, 0) if len(self.outline.terms(node)) <= _MOST_TERMS else ():
            formula = self._formula(node, depth)
            written = self.write(formula).replace(f"({_UNNAMED}, ", "(…, ")
            unnamed = [arg.params.get("name") == _UNNAMED for arg in formula.args]
            vague = all(unnamed) or (any(unnamed) and (depth or formula.head == "terms"))
            if len(written) <= _LONGEST_TITLE and not vague:
                return written
        return ""

    def _formula(self, node: Any, depth: int) -> Symbol:
        terms = self.outline.terms(node)
        if len(terms) == len(node.operands):
            return edges.forward_formula(node, lambda n, data: self._symbol(n, data, depth))
        parts = []
        for user, position in terms:
            source, data = self.outline.inputs[user][position], user.operands[position]
            parts.append(as_symbol(data) if source is None else self._symbol(source, data, depth))
        return Symbol("terms", [part for part in parts if not part.equals(0)], node.result)

    def _symbol(self, node: Any, data: Any, depth: int) -> Symbol:
        """A node by its name. One with none is spelt out, down to `depth` more ops."""
        if name := self.name(node):
            return named(name, data)
        if depth and node.op is not None and not self._long_sum(node):
            formula = self._formula(node, depth - 1)
            if _UNNAMED not in self.write(formula):
                return formula
        return named(_UNNAMED, data)


def op_title(node: Any) -> str:
    return text.shortened(text.printable(_NOUNS.get(node.op.name, node.op.name)))

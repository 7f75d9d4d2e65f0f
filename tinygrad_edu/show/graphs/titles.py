"""The words of `draw`: the title of each box, and the formula on an arrow."""

import numpy as np

from ...engine import Node, Numeric, Op, ones, ops
from ...symbolic import Formula, Names, Text, as_formula, edges, named, text
from .folding import FoldedGraph

_MAX_TITLE, _MAX_RULE = 24, 40  # characters
_MAX_TERMS = 6
_UNNAMED = "(…)"
_NOUNS = {"add": "sum", "sub": "difference", "mul": "product", "div": "quotient", "pow": "power"}


class _WithFractions(Text):
    def numbers(self, data: Numeric) -> str:
        return super().numbers(data) if np.shape(data) else text.exact(data, self.digits)


class Titles:
    def __init__(self, graph: FoldedGraph, digits: int) -> None:
        self.graph, self.write = graph, _WithFractions(digits)
        self.names = Names(graph.inputs)

    def name(self, node: Node) -> str:
        """A node's name, or "" if it needs none. Formulas refer to leaves and arrays by name."""
        box = self.graph.box_of.get(node)
        in_formulas = box and box.kind == "node" and (node.op is None or node.shape)
        if node in self.names.chosen or in_formulas:
            return text.shortened(self.write(self.names(node)))
        return ""

    def title(self, node: Node) -> str:
        name = self.name(node)
        if node.op is None:
            return name
        written = self._long_sum(node) or self._short_formula(node)
        if not written:
            written = op_title(node.op) + (_UNNAMED if name and node.op.name not in _NOUNS else "")
        return f"{name} = {written}" if name else written

    def rule(self, node: Node, position: int, whole: bool) -> str:
        """The local derivative or, if `whole`, the rule with `grad` for its upstream."""

        def symbol(given: Node, data: Numeric) -> Formula:
            return named(self.name(given) or ("out" if given is node else _UNNAMED), data)

        upstream = named("grad", ones(node.shape)) if whole else None
        formula = edges.rule_formula(node, position, symbol, upstream)
        return text.shortened(self.write(formula), _MAX_RULE)

    def _long_sum(self, node: Node) -> str:
        if node.op is not ops.add:
            return ""
        terms, inputs = self.graph.terms[node], self.graph.inputs
        products = {user for user, _ in terms if user.op is ops.mul}
        others = [(user, position) for user, position in terms if user not in products]
        given = [inputs[user][position] for user, position in others]
        if products and len(given) == 1 and given[0] is not None and self.name(given[0]):
            return f"{self.name(given[0])} + Σ w·x"
        if not products and len(terms) <= _MAX_TERMS:
            return ""
        # Python's sum() starts from a bare 0, which is no term.
        zero = bool(given) and given[0] is None and others[0][0].operands[others[0][1]] == 0
        return f"sum of {len(products) + len(others) - bool(zero):,} terms"

    def _short_formula(self, node: Node) -> str:
        """How a result was made, if that is short and says more than the name of its op."""
        if len(self.graph.terms[node]) > _MAX_TERMS:
            return ""
        for depth in (2, 1, 0):
            formula = self._formula(node, depth)
            written = self.write(formula).replace(f"({_UNNAMED}, ", "(…, ")
            unnamed = [arg.params.get("name") == _UNNAMED for arg in formula.args]
            vague = all(unnamed) or (any(unnamed) and (depth or formula.op == "terms"))
            if len(written) <= _MAX_TITLE and not vague:
                return written
        return ""

    def _formula(self, node: Node, depth: int) -> Formula:
        terms = self.graph.terms[node]
        if len(terms) == len(node.operands):
            return edges.forward_formula(node, lambda n, data: self._symbol(n, data, depth))
        parts = []
        for user, position in terms:
            source, data = self.graph.inputs[user][position], user.operands[position]
            parts.append(as_formula(data) if source is None else self._symbol(source, data, depth))
        return Formula("terms", [part for part in parts if not part.equals(0)], node.result)

    def _symbol(self, node: Node, data: Numeric, depth: int) -> Formula:
        """A node by its name. One with none is written out, down to `depth` more ops."""
        if name := self.name(node):
            return named(name, data)
        if depth and node.op is not None and not self._long_sum(node):
            formula = self._formula(node, depth - 1)
            if _UNNAMED not in self.write(formula):
                return formula
        return named(_UNNAMED, data)


def op_title(op: Op) -> str:
    return text.shortened(_NOUNS.get(op.name, op.name))

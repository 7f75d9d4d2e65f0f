"""A graph as definitions of its named nodes, and the engine's rules on those definitions."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from sympy import Expr, Symbol

from ...engine import (
    BUILTINS,
    Builtin,
    Node,
    Numeric,
    Op,
    backward_pass,
    contribution,
    leaf_values,
    ones,
    order,
)
from ...engine.arrays import index
from ...nn import is_one_hot
from ...symbolic import Formula, LectureLatex, Names, edges, lecture_names
from .algebra import IDENTITY_NOTE, Algebra, run
from .terms import MASK_NOTE, Term, applied, as_term, of_symbol, one_hot_symbol

_LONGEST, _LONGEST_SUM = 40, 200  # symbols in a definition, before its node gets a name
_ON_SCORES = ("softmax", "log_softmax", "cross_entropy")
# These rules are whole algorithms, which avoid a division. A formula has only their names.
_NAMED_SLOPES = {"prod": "product_of_others", "det": "cofactors"}


class NamedGraph:
    """The steps of a derivation run between named nodes, which are those in `symbols`."""

    def __init__(
        self, root: Node, nodes: Sequence[Node], wanted: set[Node], by_element: bool
    ) -> None:
        self.root, self.nodes = root, nodes
        self.users = Counter(source for node in nodes for source in node.sources)
        self.algebra = Algebra({node.label for node in nodes} - {"e_y"}, by_element)
        self.symbols: dict[Node, Symbol] = {}
        self.terms: dict[Node, Term] = {}  # what an op sees of its input: a name, or a definition
        self.definitions: dict[Node, Term] = {}
        self._operands: dict[Node, list[Numeric]] = {}
        self._typeset: set[str] = set()
        named, suggested = self._nodes_to_name(wanted)
        self._names = Names([*(n for n in nodes if n in named and n is not root), root], suggested)
        for leaf, data in leaf_values(nodes).items():
            if leaf.label == "e_y" and not leaf.requires_grad and is_one_hot(data):
                one_hot_symbol(self.algebra, data, "y")  # cross_entropy made it from the labels
            elif leaf in named:
                self._name(leaf, data)
        for node in nodes:
            if node.op is not None:
                self._operands[node] = self._operands_of(node)
                term = Term.apply(node.op, self._operands[node], node.params)
                self.terms[node] = self.definitions[node] = term
                if node in named:
                    self._name(node, node.result)
                    self.algebra.definitions[self.symbols[node]] = term.expr

    def _nodes_to_name(self, wanted: set[Node]) -> tuple[set[Node], dict[Node, str]]:
        """The root, `wanted`, leaves, labelled nodes, neurons, and what would be too long."""
        named = {n for n in self.nodes if n.label or (n.op is None and n in self.users)}
        named |= {self.root, *wanted}
        in_sums = {source for node in self.nodes if _is_sum(node) for source in node.sources}
        length: dict[Node, int] = {}
        suggested: dict[Node, str] = {}
        neurons, in_pictures = (
            count(1),
            lecture_names({n: edges.inputs(n) for n in self.nodes}),
        )
        for node in self.nodes:
            lengths = [1 if x in named else length.get(x, 1) for x in node.call()[1]]
            length[node] = 1 + sum(lengths)
            takes_scores = node.op is not None and node.op.name in _ON_SCORES
            if takes_scores and lengths[0] > 3 and not self.algebra.by_element:
                named.add(node.sources[0])
                suggested.setdefault(node.sources[0], "scores")
            if node in named or node.op is None or (self.algebra.by_element and node.shape):
                continue
            goes_on = _is_sum(node) and node in in_sums and self.users[node] == 1
            if node.op.activation and lengths[0] > 3:
                if not in_pictures.get(node, ("", ""))[1]:  # else it has its neuron's number
                    number = next(neurons)
                    suggested |= {node.sources[0]: f"net{number}", node: f"a{number}"}
                named |= {node.sources[0], node}
            elif length[node] > (_LONGEST_SUM if goes_on else _LONGEST):
                named.add(node)
        return named, suggested

    def _name(self, node: Node, data: Numeric) -> None:
        if self.algebra.by_element and node.shape:
            raise TypeError("An array with a name is not taken apart.")
        name = self._names(node, data)
        if (typeset := LectureLatex()(name)) in self._typeset:  # w1 and w_1 must not look alike
            name.params["is_literal"] = True
        self._typeset.add(typeset)
        note = MASK_NOTE if name.dtype == bool else ""
        self.symbols[node] = symbol = self.algebra.symbol(name, note)
        self.terms[node] = of_symbol(self.algebra, symbol)
        if not node.requires_grad:
            self.algebra.constants.append(symbol)

    def _operands_of(self, node: Node) -> list[Numeric]:
        if _is_diagonal_of_trace(node) and not self.algebra.by_element:
            identity = self.algebra.constant("I", node.operands[0], IDENTITY_NOTE)
            matrix, zero = self.terms[node.sources[1]], as_term(self.algebra, 0.0)
            return [of_symbol(self.algebra, identity), matrix, zero]
        if _is_variance(node) and not self.algebra.by_element:
            squares = self.terms[node.sources[0]]
            m = squares.count(terms := np.size(node.sources[0].operands[0]) // squares.size)
            return [squares, m if terms == node.operands[1] else m - 1]
        operands: list[Numeric] = []
        for given, data in zip(node.call()[1], node.operands, strict=True):
            if given in self.terms:
                data = self.terms[given]
            elif node.op is not index or not operands:
                if node.op is BUILTINS["where"] and operands and data is np.False_:  # as in np.tril
                    data = 0.0
                elif getattr(given, "dtype", None) == np.bool_:  # the op saw it as 0.0 and 1.0
                    data = np.asarray(data, bool)
                data = as_term(self.algebra, data, given is not None and type(data) is not float)
            operands.append(data)
        return operands

    def between_names(self, node: Node, wanted: set[Node]) -> list[Node]:
        """The nodes in the definition of `node` that lead to `wanted`, in topological order."""

        def is_inside(other: Node) -> bool:
            return other is node or (other in wanted and other not in self.symbols)

        return list(filter(is_inside, order(node, lambda n: n.sources if is_inside(n) else ())))

    def backward(
        self, nodes: Sequence[Node], seed: Term, wanted: set[Node], opaque: bool
    ) -> dict[Node, Expr]:
        """The engine's backward pass over `nodes`, on symbols. What reaches each named input."""

        def edge(node: Node, position: int, upstream: Term) -> Term | None:
            if node.sources[position] not in wanted:
                return None
            return self._rule(node, position, upstream, opaque and not isinstance(node.op, Builtin))

        totals = backward_pass(nodes, seed, edge)
        inputs = (v for v in totals if v in self.symbols and v is not nodes[-1])
        return {v: totals[v].expr for v in inputs}

    def _rule(self, node: Node, position: int, upstream: Term, opaque: bool) -> Term:
        op, params = node.op, node.params
        out, operands = self.definitions[node], self._operands[node]
        if opaque or not op.rules:  # a layer such as a convolution has no rule of its own
            return self._opaque_rule(node, position, upstream)
        if op.name == "zero_wins":  # a guard against 0 × ∞, which a formula leaves out
            return upstream
        if op.name in _NAMED_SLOPES and not self.algebra.by_element:
            kept = np.sum(operands[0].data, params.get("axis", (-2, -1)), keepdims=True).shape
            return upstream.reshape(kept) * self._slope(node, 0, _NAMED_SLOPES[op.name])
        # A mean divides by a number. In the formula, that number is m.
        if op.name == "mean":
            terms = operands[0].size // out.size
            upstream = upstream.scaled(upstream * terms, 1 / terms)
        if isinstance(op, Builtin) and "scale" in params:
            upstream, params = upstream.scaled(upstream, params["scale"]), params | {"scale": 1.0}
        return as_term(self.algebra, contribution(op, position, upstream, out, operands, params))

    def _opaque_rule(self, node: Node, position: int, upstream: Term) -> Term:
        """A user's rule that needs real numbers, as a function with a name: f′(x)."""
        operands = self._operands[node]
        is_elementwise = operands[position].shape == node.shape
        if is_elementwise and edges.local_derivative(node, position) is not None:
            return upstream * self._slope(node, position, edges.slope_name(node, position))
        name = f"{node.op.name}_backward" + (f"_{position + 1}" if operands[1:] else "")
        rule = partial(_on_numbers, node.op, position)
        return applied(name, rule, [upstream, *operands], node.params)

    def _slope(self, node: Node, position: int, name: str) -> Term:
        rule = partial(_on_numbers, node.op, position, ones(node.shape))
        return applied(name, rule, self._operands[node], node.params)

    def partial(self, of: Node, by: Node, data: Numeric) -> Formula:
        """∂of/∂by, as a name."""
        return Formula("partial", [self.terms[of], self.terms[by]], data)


def _on_numbers(op: Op, i: int, grad: Numeric, /, *inputs: Numeric, **params: Any) -> Numeric:
    return contribution(op, i, grad, run(op, inputs, params), inputs, params)


def _is_sum(node: Node) -> bool:
    return node.op is not None and node.op.name in ("add", "sub")


def _is_variance(node: Node) -> bool:
    """Σ (x − mean)²/(m − ddof), as `var` writes it."""
    part = node
    for name, position in ("div", 0), ("sum", 0), ("mul", 0), ("sub", 1), ("mean", 0):
        if part is None or part.op is not BUILTINS[name]:
            return False
        part = part.sources[position]
    terms = np.size(node.sources[0].operands[0]) // np.size(node.result)
    return type(node.operands[1]) in (int, float) and terms - node.operands[1] in (0, 1)


def _is_diagonal_of_trace(node: Node) -> bool:
    """where(I, A, False), as np.trace writes it. Any other mask equals I only by chance."""
    if node.op is not BUILTINS["where"] or node.sources[1] is None:
        return False
    mask, _, other = node.operands
    return other is np.False_ and mask.size > 1 and np.array_equal(mask, np.eye(len(mask)))

"""Check each op of a graph by itself, on the numbers that it saw.

Behind saturated units, a wrong rule changes the whole gradient by less than its rounding error.
Tested alone, with an upstream of ordinary size, the same rule is plainly wrong.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ...engine import Builtin, Node, Numeric, Op, contribution
from ..report import Report, index_text, number, origin, title
from .arguments import argument_names
from .claim import Claim, WrongShape, is_elementwise
from .compare import compare, compare_elsewhere
from .elements import EDGE, KINK, RANDOM, WRONG, Outcome
from .messages import worst_element
from .mistakes import name_mistake, name_shape_mistake
from .program import Graph

MOST_ELEMENTS = 20_000  # of one use of a built-in elementwise op


@dataclass
class Edge:
    """One use of one rule."""

    op: Op
    position: int
    operands: Sequence[Numeric]
    nodes: Sequence[Node]  # the node; or many scalar nodes, whose operands are here as arrays

    @classmethod
    def of(cls, node: Node, position: int) -> "Edge":
        assert node.op is not None
        operands = [np.asarray(data) for data in node.operands]
        operands = [(data if data.dtype == bool else data.astype(float))[()] for data in operands]
        return cls(node.op, position, operands, [node])

    @property
    def vectorised(self) -> bool:
        return isinstance(self.op, Builtin) and self.op.elementwise

    @property
    def input_name(self) -> str:
        """What the rule calls this input, as `x` in `lambda grad, out, x: ...`."""
        rules, position = self.op.rules, self.position
        if len(self.operands) <= len(rules) and self.op.name not in ("stack", "concatenate"):
            rule = getattr(rules[position], "function", rules[position])
            if rule and position < len(names := argument_names(rule)[2:]):
                return names[position]
        return "x" if len(rules) == 1 and position == 0 else f"x{position}"

    def claim(self) -> Claim:
        op, position, params = self.op, self.position, self.nodes[0].params
        before, after = self.operands[:position], self.operands[position + 1 :]

        def f(x: np.ndarray) -> np.ndarray:
            out = np.asarray(op.forward(*before, x[()], *after, **params))
            return out if out.dtype.kind == "f" else out.astype(float)

        def gradient(x: np.ndarray, upstream: np.ndarray) -> np.ndarray:
            call = (position, upstream[()], f(x)[()], (*before, x[()], *after), params)
            try:
                return np.asarray(contribution(op, *call), float)
            except ValueError:
                raise WrongShape(np.asarray(op.backward(*call)), x.shape) from None

        x = np.asarray(self.operands[position])
        elementwise = op.elementwise and (self.vectorised or is_elementwise(f, x))
        if isinstance(op, Builtin):
            return Claim(f, gradient, x, elementwise, budget=24, repeats=0)
        work = 5000 + sum(np.size(data) for data in self.operands)
        return Claim(f, gradient, x, elementwise, budget=max(5_000_000 // work, 128), repeats=8)

    def on_ordinary_numbers(self, low: float, high: float, rng: Generator) -> "Edge":
        operands = list(self.operands)
        for position, data in enumerate(operands):
            if self.vectorised:
                drawn = rng.uniform(-1.0, 1.5, 64)
                operands[position] = drawn > 0 if data.dtype == bool else drawn
            elif self.nodes[0].sources[position] is not None:  # labels and options stay
                operands[position] = rng.uniform(low, high, data.shape)[()]
        return replace(self, operands=operands)


class RuleChecks:
    """Checks every rule that the gradient passes through, each in up to `most` of its uses."""

    def __init__(self, graph: Graph, most: int, rng: Generator) -> None:
        self.rng, self.checked = rng, 0
        self.failure: Report | None = None
        self.all_confirmed = True  # every rule agreed at a point where a mistake would have shown
        self.notes: dict[tuple[str, str], str] = {}  # on kinks and edges, one of each for an op

        uses: dict[tuple[Op, int], list[tuple[Node, int]]] = defaultdict(list)
        for node in graph.inner:
            for position, source in enumerate(node.sources):
                if source in graph.dependent:  # stack has one rule, for any number of inputs
                    uses[node.op, min(position, len(node.op.rules) - 1)].append((node, position))
        self.uses, self.ops = sum(map(len, uses.values())), {op.name for op, _ in uses}
        for (op, _), group in uses.items():
            if self.failure is None:
                self._check_rule(op, list(self._edges(op, group, most)))

    def _edges(self, op: Op, uses: list[tuple[Node, int]], most: int) -> Iterator[Edge]:
        scalars = [node for node, _ in uses if not node.shape]
        if op.on_floats and len(scalars) > 1:  # the thousands in a network are checked as one array
            columns = np.array([node.operands for node in scalars], float).T
            yield Edge(op, uses[0][1], list(columns), scalars)
            uses = [(node, position) for node, position in uses if node.shape]
        if len(uses) > most:
            uses = [uses[i] for i in np.sort(self.rng.choice(len(uses), most, replace=False))]
        yield from (Edge.of(node, position) for node, position in uses)

    def _check_rule(self, op: Op, edges: list[Edge]) -> None:
        informative = False
        for edge in edges:
            self.checked += len(edge.nodes)
            outcome = self._check_edge(edge)
            if outcome is None or outcome.verdict == RANDOM:
                self.all_confirmed = False
                return
            informative |= outcome.informative
            places = {"on a kink": outcome.slopes.kink}
            places["at the edge of its domain"] = outcome.slopes.edge
            for place, found in places.items():
                for x in outcome.function.x.flat[outcome.elements[found][:1]]:
                    note = f"Note: {op.name!r} is {place}, at {number(x)}."
                    self.notes.setdefault((op.name, place), note)
        if informative:
            return
        # Every use was flat, saturated or on a kink, where a wrong formula can look right.
        confirmed = isinstance(op, Builtin)
        for low, high in [(-2.0, 2.0), (0.1, 0.9)] * 3:
            outcome = self._check_edge(edges[0].on_ordinary_numbers(low, high, self.rng), True)
            if self.failure is not None or edges[0].vectorised or (outcome and outcome.informative):
                return
            confirmed |= outcome is not None and outcome.verdict <= KINK
        self.all_confirmed &= confirmed

    def _check_edge(self, edge: Edge, moved: bool = False) -> Outcome | None:
        """Returns None if the rule has failed, or has refused a point that we `moved` it to."""
        node, rng = edge.nodes[0], self.rng
        if edge.vectorised and not moved and np.size(node.result) > MOST_ELEMENTS:
            drawn = rng.integers(0, node.result.size, MOST_ELEMENTS)
            operands = [np.broadcast_to(data, node.shape).flat[drawn] for data in edge.operands]
            outcome = compare_elsewhere(replace(edge, operands=operands).claim(), rng)
            if outcome and outcome.verdict != WRONG:
                return outcome
        try:
            claim = edge.claim()
            outcome = compare_elsewhere(claim, rng) if moved else compare(claim, rng)
        except WrongShape as error:
            self._fail(edge, "returns the wrong shape", *name_shape_mistake(claim, error, rng))
            return None
        except (ValueError, TypeError, IndexError, AttributeError, ArithmeticError) as error:
            if not moved:  # the forward function has run on these numbers before, so it is the rule
                self._fail(edge, "raises an error", "other", f"{type(error).__name__}: {error}")
            return None
        if outcome is None or outcome.verdict != WRONG:
            return outcome

        if len(edge.nodes) > 1 and not moved:  # show the one scalar node that is worst
            return self._check_edge(
                Edge.of(edge.nodes[outcome.elements[outcome.worst]], edge.position)
            )
        kind, hint = name_mistake(outcome, rng)
        if kind == "nan" and not all(np.isfinite(data).all() for data in edge.operands):
            return replace(outcome, verdict=EDGE)  # it was given an infinity, and is not at fault

        def element_name(element: int) -> str:
            return edge.input_name + index_text(element, claim.x.shape)

        self._fail(
            edge, "is wrong", kind, *worst_element(outcome, element_name, "out", "the rule"), hint
        )
        return None

    def _fail(self, edge: Edge, verb: str, kind: str, *details: str) -> None:
        node, source = edge.nodes[0], origin(edge.nodes[0].sources[edge.position])
        where = f"In the graph, that is input {edge.position} of {title(node)}"
        where += f": {source}." if source else "."
        summary = f"the rule of {edge.op.name!r} for its input {edge.input_name} {verb}."
        self.failure = Report("fail", summary, (*details, where), edge.op.name, kind)

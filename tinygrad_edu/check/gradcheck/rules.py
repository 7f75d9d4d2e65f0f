"""Check each op of a graph by itself, on the numbers that it saw.

Behind saturated units, a wrong rule changes the whole gradient by less than its rounding error.
Tested alone, with an upstream of ordinary size, the same rule is plainly wrong.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...engine import Builtin, Generator, Node, Numeric, Op, contribution
from ...symbolic import describe
from ..report import Report, index_text, number, origin
from .arguments import argument_names
from .claim import OUT_OF_DOMAIN, Claim, WrongShape, is_elementwise
from .compare import Outcome, Verdict, compare, compare_at_point
from .messages import worst_element
from .mistakes import name_mistake, name_shape_mistake
from .program import Graph

MAX_ELEMENTS = 50_000  # of all the uses of a built-in elementwise op
RULE_ERRORS = (*OUT_OF_DOMAIN, TypeError, AttributeError)

Edge = tuple[Node, int]  # a node, and the position of one of its inputs


@dataclass
class RuleUse:
    """The rule for one input of `node`, and the operands on which to test it."""

    node: Node
    position: int
    operands: Sequence[Numeric]
    pooled: bool = False  # the operands are flat arrays, with the numbers of many uses
    moved: bool = False  # the operands are our own choice

    def __post_init__(self) -> None:
        self.op: Op = self.node.op
        arrays = map(np.asarray, self.operands)
        self.operands = [(x if x.dtype == bool else x.astype(float))[()] for x in arrays]

    @property
    def input_name(self) -> str:
        """What the rule calls this input, as `x` in `lambda grad, out, x: ...`."""
        rules, position = self.op.rules, self.position
        if len(self.operands) <= len(rules) and self.op.name not in ("stack", "concatenate"):
            rule = getattr(rules[position], "function", rules[position])
            if rule and position < len(names := argument_names(rule)[2:]):
                return names[position]
        return "x" if len(rules) == 1 and position == 0 else f"x{position}"

    def claim(self, rng: Generator) -> Claim:
        op, position, params = self.op, self.position, self.node.params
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

        def name(element: int) -> str:
            return self.input_name + ("" if self.pooled else index_text(element, x.shape))

        x = np.asarray(self.operands[position])
        claim = Claim(f, gradient, x, rng, name, budget=24, repeats=0, moved=self.moved)
        claim.elementwise = op.elementwise and (self.pooled or is_elementwise(f, x))
        if not isinstance(op, Builtin):  # a user's op gets a closer look
            work = 5000 + sum(np.size(data) for data in self.operands)
            claim.budget, claim.repeats = max(5_000_000 // work, 128), 8
        return claim

    def on_ordinary_numbers(self, low: float, high: float, rng: Generator) -> "RuleUse":
        operands = list(self.operands)
        for position, data in enumerate(operands):
            if self.pooled:
                drawn = rng.uniform(-1.0, 1.5, 64)
                operands[position] = drawn > 0 if data.dtype == bool else drawn
            elif self.node.sources[position] is not None:  # labels and options stay
                operands[position] = rng.uniform(low, high, data.shape)[()]
        return replace(self, operands=operands, moved=True)


def _can_pool(op: Op) -> bool:
    return isinstance(op, Builtin) and op.elementwise


def _uses_to_check(edges: list[Edge], most: int, rng: Generator) -> list[RuleUse]:
    """Up to `most` uses of one rule. Those of a built-in elementwise op are pooled into one."""
    first, position = edges[0]
    if not _can_pool(first.op):
        chosen = [edges[i] for i in _sample(len(edges), most, rng)]
        return [RuleUse(node, position, node.operands) for node, position in chosen]
    rows = [np.broadcast_arrays(*n.operands) if n.shape else n.operands for n, _ in edges]
    columns = [np.concatenate(column, axis=None) for column in zip(*rows, strict=True)]
    drawn = _sample(columns[0].size, MAX_ELEMENTS, rng)
    return [RuleUse(first, position, [column[drawn] for column in columns], pooled=True)]


def _sample(count: int, most: int, rng: Generator) -> np.ndarray:
    return np.sort(rng.choice(count, most, replace=False)) if count > most else np.arange(count)


class WrongRule(Exception):
    def __init__(self, use: RuleUse, verb: str, kind: str, *details: str) -> None:
        source = origin(use.node.sources[use.position])
        where = f"In the graph, that is input {use.position} of {describe(use.node)}"
        where += f": {source}." if source else "."
        summary = f"the rule of {use.op.name!r} for its input {use.input_name} {verb}."
        self.op, self.position = use.op, use.position
        self.report = Report("fail", summary, (*details, where), use.op.name, kind)


class RuleChecks:
    """Checks every rule that the gradient passes through, each in up to `most` of its uses.

    Raises `WrongRule` at the first that is wrong.
    """

    def __init__(self, graph: Graph, most: int, rng: Generator) -> None:
        self.rng, self.skipped, self.all_confirmed = rng, 0, True
        self.notes: dict[tuple[str, str], str] = {}  # on kinks and edges, one of each for an op
        by_rule: dict[tuple[Op, int, str], list[Edge]] = defaultdict(list)
        for node in graph.inner:
            for position, source in enumerate(node.sources):
                if source in graph.dependent:  # stack has one rule, for any number of inputs
                    rule = min(position, len(node.op.rules) - 1)
                    keywords = str(node.params) if _can_pool(node.op) else ""
                    by_rule[node.op, rule, keywords].append((node, position))
        self.uses, self.ops = sum(map(len, by_rule.values())), {op.name for op, *_ in by_rule}
        for edges in by_rule.values():
            uses = _uses_to_check(edges, most, rng)
            self.skipped += 0 if uses[0].pooled else len(edges) - len(uses)
            self.all_confirmed &= self._confirm(uses)

    def _confirm(self, uses: list[RuleUse]) -> bool:
        """Whether a rule agrees at a point where a mistake would have shown."""
        informative = False
        for use in uses:
            outcome = self._check(use)
            if outcome is None or outcome.verdict == Verdict.RANDOM:
                return False
            informative |= outcome.informative
            places = {"on a kink": outcome.slopes.kink}
            places["at the edge of its domain"] = outcome.slopes.edge
            for place, found in places.items():
                for x in outcome.claim.x.flat[outcome.elements[found][:1]]:
                    note = f"Note: {use.op.name!r} is {place}, at {number(x)}."
                    self.notes.setdefault((use.op.name, place), note)
        if informative:
            return True
        # Every use was flat, saturated or on a kink, where a wrong formula can look right.
        confirmed = isinstance(use.op, Builtin)
        for low, high in [(-2.0, 2.0), (0.1, 0.9)] * 3:
            outcome = self._check(use.on_ordinary_numbers(low, high, self.rng))
            if use.pooled or (outcome and outcome.informative):
                return True
            confirmed |= outcome is not None and outcome.verdict <= Verdict.KINK
        return confirmed

    def _check(self, use: RuleUse) -> Outcome | None:
        """Returns None if the op refuses numbers of our own choice."""
        try:
            claim = use.claim(self.rng)
            outcome = compare_at_point(claim) if use.moved else compare(claim)
        except WrongShape as error:
            mistake = name_shape_mistake(claim, error)
            raise WrongRule(use, "returns the wrong shape", *mistake) from None
        except RULE_ERRORS as error:
            if use.moved:
                return None
            # The forward function has run on these numbers before, so it is the rule.
            message = f"{type(error).__name__}: {error}"
            raise WrongRule(use, "raises an error", "other", message) from None
        if not outcome.wrong:
            return outcome
        kind, hint = name_mistake(outcome, use.input_name)
        if kind == "nan" and not all(np.isfinite(data).all() for data in use.operands):
            return replace(outcome, verdict=Verdict.EDGE)  # it was given an infinity: no fault
        raise WrongRule(use, "is wrong", kind, *worst_element(outcome, "out", "the rule"), hint)

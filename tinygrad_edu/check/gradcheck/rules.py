"""Check each op of a graph by itself, on the numbers that it saw.

Behind saturated units, a wrong rule changes the whole gradient by less than its rounding error.
Tested alone, with an upstream of ordinary size, the same rule is plainly wrong.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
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

MAX_ELEMENTS = 20_000  # of one use of a built-in elementwise op
RULE_ERRORS = (*OUT_OF_DOMAIN, TypeError, AttributeError)


@dataclass
class RuleUse:
    """One use of one rule."""

    op: Op
    node: Node
    position: int
    operands: Sequence[Numeric]
    moved: bool = False  # the operands are our own choice
    # If the operands were collected from one or more uses: the use that an element came from.
    source_of: Callable[[int], "RuleUse"] | None = None

    @classmethod
    def of(cls, node: Node, position: int) -> "RuleUse":
        operands = [np.asarray(data) for data in node.operands]
        operands = [(data if data.dtype == bool else data.astype(float))[()] for data in operands]
        return cls(node.op, node, position, operands)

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
            return self.input_name + index_text(element, x.shape)

        x = np.asarray(self.operands[position])
        claim = Claim(f, gradient, x, rng, name, budget=24, repeats=0, moved=self.moved)
        claim.elementwise = op.elementwise and (self.vectorised or is_elementwise(f, x))
        if not isinstance(op, Builtin):  # a user's op gets a closer look
            work = 5000 + sum(np.size(data) for data in self.operands)
            claim.budget, claim.repeats = max(5_000_000 // work, 128), 8
        return claim

    def sampled(self, rng: Generator) -> "RuleUse":
        if not self.vectorised or np.size(self.node.result) <= MAX_ELEMENTS:
            return self
        drawn = rng.integers(0, self.node.result.size, MAX_ELEMENTS)
        operands = [np.broadcast_to(data, self.node.shape).flat[drawn] for data in self.operands]
        return replace(self, operands=operands, source_of=lambda element: self)

    def on_ordinary_numbers(self, low: float, high: float, rng: Generator) -> "RuleUse":
        operands = list(self.operands)
        for position, data in enumerate(operands):
            if self.vectorised:
                drawn = rng.uniform(-1.0, 1.5, 64)
                operands[position] = drawn > 0 if data.dtype == bool else drawn
            elif self.node.sources[position] is not None:  # labels and options stay
                operands[position] = rng.uniform(low, high, data.shape)[()]
        return replace(self, operands=operands, moved=True, source_of=None)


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
        self.rng, self.skipped = rng, 0
        self.notes: dict[tuple[str, str], str] = {}  # on kinks and edges, one of each for an op
        uses: dict[tuple[Op, int], list[tuple[Node, int]]] = defaultdict(list)
        for node in graph.inner:
            for position, source in enumerate(node.sources):
                if source in graph.dependent:  # stack has one rule, for any number of inputs
                    uses[node.op, min(position, len(node.op.rules) - 1)].append((node, position))
        self.uses, self.ops = sum(map(len, uses.values())), {op.name for op, _ in uses}
        confirmed = [
            self._confirm(self._to_check(op, group, most)) for (op, _), group in uses.items()
        ]
        self.all_confirmed = all(confirmed)

    def _to_check(self, op: Op, uses: list[tuple[Node, int]], most: int) -> Iterator[RuleUse]:
        scalars = [use for use in uses if not use[0].shape]
        if op.on_floats and len(scalars) > 1:  # the thousands in a network are checked as one array
            columns = np.array([node.operands for node, _ in scalars], float).T
            yield RuleUse(
                op, *scalars[0], list(columns), source_of=lambda i: RuleUse.of(*scalars[i])
            )
            uses = [use for use in uses if use[0].shape]
        if len(uses) > most:
            self.skipped += len(uses) - most
            uses = [uses[i] for i in np.sort(self.rng.choice(len(uses), most, replace=False))]
        yield from (RuleUse.of(*use).sampled(self.rng) for use in uses)

    def _confirm(self, uses: Iterator[RuleUse]) -> bool:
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
            if use.vectorised or (outcome and outcome.informative):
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
        if use.source_of:
            return self._check(use.source_of(outcome.elements[outcome.worst]))
        kind, hint = name_mistake(outcome, use.input_name)
        if kind == "nan" and not all(np.isfinite(data).all() for data in use.operands):
            return replace(outcome, verdict=Verdict.EDGE)  # it was given an infinity: no fault
        raise WrongRule(use, "is wrong", kind, *worst_element(outcome, "out", "the rule"), hint)

"""Check each op of a graph by itself, on the numbers that it saw.

Behind saturated units, a wrong rule changes the whole gradient by less than the rounding. Alone,
with an upstream of ordinary size, it has nowhere to hide.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...engine import Builtin, Op, Params, contribution
from ..report import Report, index_text, number
from .arguments import argument_names
from .claim import Claim, WrongShape, is_elementwise
from .compare import EDGE, KINK, RANDOM, WRONG, Outcome, compare, compare_elsewhere
from .messages import worst_element
from .mistakes import mean_counts, name_mistake, name_shape_mistake

MOST_ELEMENTS = 20_000  # of one use of a built-in elementwise op


@dataclass
class Edge:
    """One use of one rule."""

    op: Op
    position: int
    operands: Sequence[Any]
    params: Params
    nodes: Sequence[Any]  # the node; or many scalar nodes, whose operands are here as arrays

    @property
    def vectorised(self) -> bool:
        return isinstance(self.op, Builtin) and self.op.elementwise

    def claim(self) -> Claim:
        op, position, params = self.op, self.position, self.params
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
        return Claim(f, gradient, x, elementwise, budget=128, repeats=8)


@dataclass
class Survey:
    """What checking the ops one at a time has shown."""

    failure: Report | None = None
    uses: int = 0
    checked: int = 0
    ops: set[str] = field(default_factory=set)
    unproven: set[str] = field(default_factory=set)  # ops that no point could vouch for
    kinks: dict[str, str] = field(default_factory=dict)  # op → where
    edges: dict[str, str] = field(default_factory=dict)


def check_rules(nodes: Sequence[Any], live: set[Any], most: int, rng: Any) -> Survey:
    """Check the rules on the paths to the `live` nodes, each in up to `most` of its uses."""
    uses: dict[tuple[Op, int], list[tuple[Any, int]]] = defaultdict(list)
    for node in nodes:
        for position, source in enumerate(node.sources):
            if source in live:  # stack has one rule, for any number of inputs
                uses[node.op, min(position, len(node.op.rules) - 1)].append((node, position))
    survey = Survey(uses=sum(map(len, uses.values())), ops={op.name for op, _ in uses})
    for group in uses.values():
        _check_rule(list(_edges(group, most, rng)), survey, rng)
        if survey.failure is not None:
            break
    return survey


def _edges(uses: list[tuple[Any, int]], most: int, rng: Any) -> Iterator[Edge]:
    op, position = uses[0][0].op, uses[0][1]
    if op.on_floats and len(uses) > 1:  # the thousands of scalars in a network go as one array
        scalars = [node for node, _ in uses if not node.shape]
        uses = [use for use in uses if use[0].shape]
        if scalars:
            columns = np.array([node.operands for node in scalars], float).T
            yield Edge(op, position, list(columns), {}, scalars)
    if len(uses) > most:
        uses = [uses[i] for i in np.sort(rng.choice(len(uses), most, replace=False))]
    for node, position in uses:
        yield _edge(node, position)


def _edge(node: Any, position: int) -> Edge:
    operands = [np.asarray(data) for data in node.operands]
    operands = [(data if data.dtype == bool else data.astype(float))[()] for data in operands]
    return Edge(node.op, position, operands, node.params, [node])


def _check_rule(edges: list[Edge], survey: Survey, rng: Any) -> None:
    name, telling = edges[0].op.name, False
    for edge in edges:
        survey.checked += len(edge.nodes)
        outcome = _try(edge, survey, rng, moved=False)
        if survey.failure is not None or outcome is None:
            return
        telling |= outcome.telling
        if outcome.finding == RANDOM:
            survey.unproven.add(name)
            return
        for found, ops in (
            (outcome.slopes.kink, survey.kinks),
            (outcome.slopes.edge, survey.edges),
        ):
            for element in outcome.elements[found][:1]:
                ops.setdefault(name, number(outcome.lines.x.flat[element]))
    if telling:
        return
    # Every use was flat, saturated or on a kink, where a wrong formula can give the right number.
    passed = False
    for attempt in range(1 if edges[0].vectorised else 6):
        outcome = _try(_elsewhere(edges[0], attempt, rng), survey, rng, moved=True)
        passed |= bool(outcome and (outcome.telling or outcome.finding <= KINK))
        if survey.failure is not None or (outcome and outcome.telling):
            return
    if not passed and not isinstance(edges[0].op, Builtin):
        survey.unproven.add(name)


def _elsewhere(edge: Edge, attempt: int, rng: Any) -> Edge:
    """The same use of a rule, on numbers of ordinary size."""
    operands, low = list(edge.operands), 0.1 if attempt % 2 else -2.0
    for position, data in enumerate(operands):
        if edge.vectorised:
            drawn = rng.uniform(-1.0, 1.5, 64)
            operands[position] = drawn > 0 if data.dtype == bool else drawn
        elif edge.nodes[0].sources[position] is not None:  # labels and options stay
            operands[position] = rng.uniform(low, 0.9 if low > 0 else 2.0, data.shape)[()]
    return replace(edge, operands=operands)


def _try(edge: Edge, survey: Survey, rng: Any, moved: bool) -> Outcome | None:
    """Check one edge, and put a failure into the survey."""
    node = edge.nodes[0]
    if edge.vectorised and not moved and np.size(node.result) > MOST_ELEMENTS:
        drawn = rng.integers(0, node.result.size, MOST_ELEMENTS)
        operands = [np.broadcast_to(data, node.shape).flat[drawn] for data in edge.operands]
        outcome = _try(replace(edge, operands=operands), Survey(), rng, moved=True)
        if outcome and outcome.finding != WRONG:
            return outcome

    name, claim = _input_name(edge), None
    subject = f"the rule of {edge.op.name!r} for its input {name}"

    def fail(verb: str, kind: str, *details: str) -> None:
        where = _where(node, edge.position)
        survey.failure = Report("fail", f"{subject} {verb}.", (*details, where), edge.op.name, kind)

    try:
        claim = edge.claim()
        outcome = compare_elsewhere(claim, rng) if moved else compare(claim, rng)
    except WrongShape as error:
        assert claim is not None
        fail("returns the wrong shape", *name_shape_mistake(claim, error, rng))
        return None
    except (ValueError, TypeError, IndexError, AttributeError, ArithmeticError) as error:
        if not moved:  # the forward function has run on these numbers before, so it is the rule
            fail("raises an error", "other", f"{type(error).__name__}: {error}")
        return None
    if outcome is None or outcome.finding != WRONG:
        return outcome

    element = int(outcome.elements[outcome.worst])
    if len(edge.nodes) > 1 and not moved:  # show the one scalar node that is worst
        _try(_edge(edge.nodes[element], edge.position), survey, rng, moved=False)
        return outcome
    counts = {} if claim.elementwise else mean_counts(edge.operands)
    kind, hint = name_mistake(outcome, counts, rng)
    if kind == "nan" and not all(np.isfinite(data).all() for data in edge.operands):
        return replace(outcome, finding=EDGE)  # it was handed an infinity, and is not to blame
    shown = worst_element(outcome, lambda i: name + index_text(i, claim.x.shape), "out", "the rule")
    note = "That point is the check's own choice: on your numbers, the mistake does not show."
    fail("is wrong", kind, *shown, hint, note * outcome.moved)
    return outcome


def _input_name(edge: Edge) -> str:
    """What the rule calls this input, as `x` in `lambda grad, out, x: ...`."""
    if len(edge.operands) <= len(edge.op.rules):
        rule: Any = edge.op.rules[edge.position]
        names = argument_names(getattr(rule, "function", rule))[2:]
        if edge.position < len(names) and edge.op.name not in ("stack", "concatenate"):
            return names[edge.position]
    return "x" if len(edge.op.rules) == 1 and edge.position == 0 else f"x{edge.position}"


def _where(node: Any, position: int) -> str:
    source = node.sources[position]
    origin = (
        repr(str(source.label))
        if source.label
        else source.op and f"the result of {source.op.name!r}"
    )
    place = f"In the graph, that is input {position} of {node.op.name!r}"
    return place + (f" ({node.label})" if node.label else "") + (f": {origin}." if origin else ".")

"""Check the engine's gradient of a function of nodes: each op by itself, and then the whole."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from typing import Any

import numpy as np

from ..engine import Node, Tensor, Value
from ..engine.graph import gradients, order
from ..engine.op import Builtin, Function
from ..engine.shape_ops import concatenate
from ..engine.tensor import as_tensor
from .arguments import Variable, filled, find_parameters, find_variables, movable
from .compare import BESIDE_KINK, KINK, NOT_FINITE, ROUNDING, WRONG, Outcome, compare
from .lines import OUT_OF_DOMAIN, Claim, nudged, same
from .mistakes import worst_element
from .non_finite import first_in_backward, first_in_forward
from .report import Report, counted, index_text, listed
from .rules import Survey, check_rules
from .slopes import EPS
from .wording import BESIDE, coverage, held_note, kink_note, why_undecided

USES = 32  # of each rule are checked, and a hundred times more if the whole turns out wrong
WORK = 2e7  # how many numbers may be computed for each step of the finite differences


class Program:
    """The user's `f`, as a function of one flat vector that holds all inputs and parameters."""

    def __init__(self, f: Function, inputs: Sequence[Any], parameters: Any) -> None:
        self.f = f
        self.template, variables = find_variables(f, inputs)
        given = {v.original for v in variables if isinstance(v.original, Node)}
        self.parameters = [
            Variable(name, node, np.array(node.snapshot(), float))
            for node, name in find_parameters(() if parameters is None else parameters).items()
            if node.requires_grad and node not in given
        ]
        free = movable(variables, self._result_at) if variables else []
        self.held = [v for v in variables if v not in free]
        self.variables = free + self.parameters
        self.starts = (0, *accumulate(v.x.size for v in self.variables))
        if not self.starts[-1]:
            raise ValueError(
                "There is nothing to check. Pass the point, as in gradcheck(f, 2.0), or "
                "parameters that need a gradient: gradcheck(loss_fn, parameters=net.parameters())."
            )
        self.x = np.concatenate([v.x.ravel() for v in self.variables])
        self._last: tuple[np.ndarray, Graph] | None = None

    def _result_at(self, point: dict[Variable, np.ndarray]) -> np.ndarray:
        with self._run({v: v.x for v in self.parameters} | point) as (root, _):
            return _data(root)

    @contextmanager
    def _run(self, point: dict[Variable, np.ndarray]) -> Iterator[tuple[Any, list[Any]]]:
        """Call f on leaves that hold the point. The user's own leaves are lent it for a while."""
        with ExitStack() as stack:
            leaves = {}
            for variable, x in point.items():
                node = variable.original
                if isinstance(node, Node) and node.op is None and node.requires_grad:
                    data = float(x) if isinstance(node, Value) else np.array(x)
                    stack.enter_context(node.holding(data))
                elif isinstance(node, Tensor | np.ndarray) or x.shape:
                    node = Tensor(x, requires_grad=True, label=variable.name)
                else:
                    node = Value(float(x), variable.name)
                leaves[variable] = node
            yield _one_node(self.f(*filled(self.template, leaves))), list(leaves.values())

    def _point(self, x: np.ndarray) -> dict[Variable, np.ndarray]:
        spans = zip(self.variables, self.starts, self.starts[1:], strict=False)
        return {v: x[start:end].reshape(v.x.shape) for v, start, end in spans}

    def value(self, x: np.ndarray) -> np.ndarray:
        return self._result_at(self._point(x))

    def graph(self, x: np.ndarray) -> "Graph":
        if self._last is None or self._last[0] is not x:
            with self._run(self._point(x)) as (root, leaves):
                self._last = x, Graph(root, leaves)
        return self._last[1]

    def name_of(self, element: int) -> str:
        which = bisect_right(self.starts, element) - 1
        variable = self.variables[which]
        return variable.name + index_text(element - self.starts[which], variable.x.shape)


class Graph:
    """One run of f. `live` holds the nodes that depend on the leaves that are being checked."""

    def __init__(self, root: Any, leaves: list[Any]) -> None:
        self.root, self.leaves, self.nodes, self.out = root, leaves, order(root), _data(root)
        self.live = set(leaves)
        for node in self.nodes:
            if not self.live.isdisjoint(node.sources):
                self.live.add(node)
        self.inner = [node for node in self.nodes if node.op and node in self.live]
        self._last: tuple[np.ndarray, Any] | None = None

    def totals(self, upstream: np.ndarray) -> Any:
        if self._last is None or self._last[0] is not upstream:
            self._last = upstream, gradients(self.nodes, upstream[()])
        return self._last[1]

    def gradient(self, upstream: np.ndarray) -> np.ndarray:
        totals = self.totals(upstream)
        parts = [totals[leaf] if leaf in totals else np.zeros(leaf.shape) for leaf in self.leaves]
        return np.concatenate([np.ravel(part) for part in parts], dtype=float)

    def noise(self, upstream: np.ndarray) -> float:
        """Each op rounds its result, and the gradient there says how much that moves f."""
        totals, noise = self.totals(upstream), 0.0
        for node in self.inner:
            moves = abs(totals[node] * node.result)
            moves = moves[np.isfinite(moves)].sum() if node.shape else moves
            eps = np.finfo(node.dtype).eps if isinstance(node, Tensor) else EPS
            noise += float(eps * moves) if moves < np.inf else 0.0
        return noise


def _one_node(result: Any) -> Any:
    if result is None:
        raise TypeError("f returned None. Is a `return` missing?")
    if isinstance(result, dict):
        result = tuple(result.values())
    if isinstance(result, list | tuple) and len({getattr(r, "shape", ()) for r in result}) > 1:
        return concatenate([as_tensor(part) for part in result], axis=None)
    return result if isinstance(result, Node) else as_tensor(result)


def _data(node: Any) -> np.ndarray:
    data = np.asarray(node.snapshot())
    return data if data.dtype.kind == "f" else data.astype(float)


def check_engine(f: Function, inputs: Sequence[Any], parameters: Any, rng: Any) -> Report:
    program = Program(f, inputs, parameters)
    graph = program.graph(program.x)
    if not graph.out.size:
        raise ValueError("There is nothing to check: f returned an empty array.")
    if program.parameters and graph.root not in graph.live and not _leak(program, graph, rng):
        remedy = "Are they those of another model, or is the loss computed outside the function?"
        return Report("inconclusive", "the loss depends on none of the parameters.", (remedy,))
    survey = check_rules(graph.inner, graph.live, USES, rng)
    if survey.failure is not None:
        return survey.failure

    # Python takes about as long over a node as NumPy over some hundreds of numbers.
    work = sum(500 + np.size(node.result) for node in graph.nodes if node.op) + 4 * program.x.size
    budget = int(min(WORK / (work + 1000 * len(graph.leaves)), 256))
    claim = Claim(
        program.value,
        lambda x, upstream: program.graph(x).gradient(upstream),
        program.x,
        budget=budget,
        repeats=2 + budget // 8,
        starts=program.starts[:-1],
        noise=lambda x, upstream: program.graph(x).noise(upstream),
    )
    if any(isinstance(node, Tensor) and node.dtype == np.float32 for node in graph.inner):
        claim.agree = 1e-4
    outcome = compare(claim, rng)
    if outcome.finding == WRONG:
        return _explain_failure(program, graph, survey, outcome, rng)
    return _verdict(program, graph, survey, outcome, rng)


def _verdict(program: Program, graph: Graph, survey: Survey, outcome: Outcome, rng: Any) -> Report:
    names = listed((variable.name for variable in program.variables), 4)
    notes = [held_note(program.held), *_places(survey)]
    if unused := listed(v.name for v in _unused(program, graph)):
        notes.append(f"Note: no gradient reaches {unused}.")

    # If every rule is right and nothing leaves the graph, the chain rule vouches for the whole.
    vouched = outcome.finding in (ROUNDING, BESIDE_KINK) and not survey.unproven
    if outcome.finding > KINK and not (vouched and not _leak(program, graph, rng)):
        summary, remedy = why_undecided(outcome, program.name_of)
        origin = first_in_forward(graph.nodes) if outcome.finding == NOT_FINITE else None
        details = (*(origin.paragraphs() if origin else [remedy]), *notes)
        return Report("inconclusive", summary, details)

    summary = "the gradient agrees with finite differences."
    if outcome.finding == ROUNDING:
        summary = "every op's rule agrees with finite differences."
        notes.append("Note: rounding hides some slopes of the whole, so the ops decide.")
    share = "" if survey.checked == survey.uses else f"a sample of {survey.checked:,} of "
    uses = share + counted(survey.uses, "edge")
    ops = f"Checked the rules of {listed(sorted(survey.ops), 8)} by themselves, on {uses}."
    details = (
        coverage(outcome, names),
        ops * bool(survey.uses),
        kink_note(outcome, program.name_of),
    )
    return Report("pass", summary, (*details, *notes))


def _unused(program: Program, graph: Graph) -> list[Variable]:
    reached = set(graph.nodes)
    pairs = zip(program.variables, graph.leaves, strict=True)
    return [variable for variable, leaf in pairs if leaf not in reached]


def _places(survey: Survey) -> list[str]:
    kinks = [f"Note: {op!r} is on a kink, at {x}." for op, x in survey.kinks.items()]
    return kinks + [
        f"Note: {op!r} is at the edge of its domain, at {x}." for op, x in survey.edges.items()
    ]


def _explain_failure(
    program: Program, graph: Graph, survey: Survey, outcome: Outcome, rng: Any
) -> Report:
    """The whole is wrong, though the rules that were checked are right."""
    if outcome.moved:
        graph = program.graph(outcome.lines.x)
    if not set(graph.inner).isdisjoint(program.graph(program.x.copy()).inner):
        remedy = "Move the whole forward pass into f, so that it is run again when an input moves."
        return Report(
            "inconclusive", "f uses a node that was computed before the check.", (remedy,)
        )
    if survey.checked < survey.uses or outcome.moved:
        survey = check_rules(graph.inner, graph.live, 100 * USES, rng)
        if survey.failure is not None:
            return survey.failure
    kind, op, cause = "other", None, []
    if not np.isfinite(outcome.claimed[outcome.worst]):
        kind = "nan"
        if origin := first_in_backward(graph.nodes, graph.totals(outcome.lines.upstream)):
            op, cause = origin.op, origin.paragraphs()
    elif leak := _leak(program, graph, rng):
        cause = [
            f"Every rule is right, but {leak} changes with the inputs and passes no gradient back. "
            "Look for .detach(), .data, .item(), no_grad() or a rule that is None."
        ]
    elif survey.kinks or survey.edges:
        cause = ["Every rule is right, but the chain rule holds only where each op is smooth."]
        cause += _places(survey)
    else:
        cause = [
            "Every rule is right. Does f write to .data, or take a branch for this point alone?"
        ]
    shown = worst_element(outcome, program.name_of, "f", "backward()")
    summary = f"the gradient for {program.name_of(int(outcome.elements[outcome.worst]))} is wrong."
    sampled = coverage(outcome, "the inputs") * (len(outcome.elements) < program.x.size)
    return Report("fail", summary, (*shown, *cause, BESIDE * outcome.moved, sampled), op, kind)


def _leak(program: Program, graph: Graph, rng: Any) -> str:
    """Find a number that the graph takes for a constant, though it moves when the inputs do."""
    try:
        other = program.graph(nudged(program.x, 1e-6, rng))
    except OUT_OF_DOMAIN:
        return ""
    if graph.root not in graph.live:
        return "" if same(graph.out, other.out) else "the result of f"
    if [node.op.name for node in graph.inner] != [node.op.name for node in other.inner]:
        return ""
    for node, twin in zip(graph.inner, other.inner, strict=True):
        operands = zip(node.sources, node.operands, twin.operands, strict=False)
        for position, (source, before, after) in enumerate(operands):
            is_switch = isinstance(node.op, Builtin) and node.op.rule(position) is None
            if source in graph.live or is_switch or np.asarray(before).dtype == bool:
                continue
            if not same(np.asarray(before), np.asarray(after)):
                return f"input {position} of {node.op.name!r}"
    return ""

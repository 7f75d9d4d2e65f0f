"""Check the engine's gradient of a function of nodes: each op by itself, and then the whole."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine import Builtin, Function, Tensor
from ..diagnose import first_in_backward, first_in_forward
from ..report import Report, counted, listed
from .arguments import Variable
from .claim import OUT_OF_DOMAIN, Claim, nudged, same
from .compare import BESIDE_KINK, KINK, NOT_FINITE, ROUNDING, WRONG, Outcome, compare
from .messages import BESIDE, coverage, held_note, kink_note, why_undecided, worst_element
from .program import Graph, Program
from .rules import Survey, check_rules

USES = 32  # of each rule are checked, and a hundred times more if the whole turns out wrong
WORK = 2e7  # how many numbers may be computed for each step of the finite differences


def check_by_engine(f: Function, inputs: Sequence[Any], parameters: Any, rng: Any) -> Report:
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
    ops = f"Checked each op by itself, on {uses}: {listed(sorted(survey.ops), 8)}."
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

"""Check the engine's gradient of a function of nodes, in three ways.

1. Each op's rule by itself (`rules`).
2. The whole gradient, against finite differences of f (`compare`).
3. That no gradient leaves the graph (`lost_gradient`).
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from ...engine import Function, Tensor
from ..diagnose import first_in_backward, first_in_forward
from ..parameters import Parameters
from ..report import Report, counted, listed
from .claim import FLOAT32_TOLERANCE, Claim
from .compare import compare
from .elements import KINK, KINKS_MEET, NOT_FINITE, ROUNDING, WRONG, Outcome
from .lost_gradient import find_lost_gradient
from .messages import coverage, kink_note, labels_note, why_inconclusive, worst_element
from .program import Graph, Program
from .rules import RuleChecks

USES = 32  # of each rule are checked, and a hundred times more if the whole turns out wrong
WORK = 2e7  # every element is tested if one run of f for each stays below this (see `Graph.work`)


def check_by_engine(
    f: Function, inputs: Sequence[object], parameters: Parameters | None, rng: Generator
) -> Report:
    program = Program(f, inputs, parameters)
    graph = program.graph(program.x)
    if not graph.out.size:
        raise ValueError("There is nothing to check: f returned an empty array.")
    rules = RuleChecks(graph, USES, rng)
    if rules.failure is not None:
        return rules.failure

    budget = int(WORK / graph.work())
    claim = Claim(
        program.value,
        lambda x, upstream: program.graph(x).gradient(upstream),
        program.x,
        budget=budget,
        repeats=min(2 + budget // 8, 30),
        starts=program.starts[:-1],
        noise=lambda x, upstream: program.graph(x).noise(upstream),
        rules_confirmed=rules.all_confirmed,
    )
    if any(isinstance(node, Tensor) and node.dtype == np.float32 for node in graph.inner):
        claim.tolerance = FLOAT32_TOLERANCE
    outcome = compare(claim, rng)
    if outcome.verdict == WRONG:
        return _explain_failure(program, graph, rules, outcome, rng)

    if outcome.verdict < NOT_FINITE and (lost := find_lost_gradient(program, graph, rng)):
        return Report("fail", "the graph loses a gradient.", (lost,), kind="other")
    if program.parameters and graph.root not in graph.dependent and outcome.verdict < NOT_FINITE:
        remedy = "Are they those of another model, or is the loss computed outside the function?"
        return Report("inconclusive", "the loss depends on none of the parameters.", (remedy,))
    return _pass_or_inconclusive(program, graph, rules, outcome)


def _pass_or_inconclusive(
    program: Program, graph: Graph, rules: RuleChecks, outcome: Outcome
) -> Report:
    notes = [labels_note(program.labels), *rules.notes.values()]
    if unreached := listed(v.name for v in program.unreached(graph)):
        notes.append(f"Note: no gradient reaches {unreached}.")

    # If every rule is right and no gradient is lost, the chain rule makes the whole right.
    by_chain_rule = outcome.verdict in (ROUNDING, KINKS_MEET) and rules.all_confirmed
    if outcome.verdict > KINK and not by_chain_rule:
        summary, remedy = why_inconclusive(outcome, program.element_name)
        origin = first_in_forward(graph.nodes) if outcome.verdict == NOT_FINITE else None
        causes = origin.paragraphs() if origin else [remedy]
        return Report("inconclusive", summary, (*causes, *notes))

    summary = "the gradient agrees with finite differences."
    if outcome.verdict == ROUNDING:
        notes.append("Note: rounding hides some slopes of the whole. For those, the ops decide.")
        if not outcome.informative:
            summary = "every op's rule agrees with finite differences."
    details = [coverage(outcome, listed((v.name for v in program.variables), 4))]
    if rules.uses:
        share = "" if rules.checked == rules.uses else f"a sample of {rules.checked:,} of "
        edges = share + counted(rules.uses, "edge")
        details.append(f"Checked each op by itself, on {edges}: {listed(sorted(rules.ops), 8)}.")
    return Report("pass", summary, (*details, kink_note(outcome, program.element_name), *notes))


def _explain_failure(
    program: Program, graph: Graph, rules: RuleChecks, outcome: Outcome, rng: Generator
) -> Report:
    """The whole is wrong, though the rules that were checked are right."""
    if outcome.moved:
        graph = program.graph(outcome.function.x)
    if not set(graph.inner).isdisjoint(program.graph(program.x.copy()).inner):
        summary = "f uses a node that was computed before the check."
        remedy = "Move the whole forward pass into f, so that it is run again when an input moves."
        return Report("inconclusive", summary, (remedy,))
    if rules.checked < rules.uses or outcome.moved:
        rules = RuleChecks(graph, 100 * USES, rng)
        if rules.failure is not None:
            return rules.failure

    kind, op = "other", None
    if not np.isfinite(outcome.claimed[outcome.worst]):
        origin = first_in_backward(graph.nodes, graph.totals(outcome.function.upstream))
        kind, op, cause = (
            "nan",
            origin.op if origin else None,
            origin.paragraphs() if origin else [],
        )
    elif lost := find_lost_gradient(program, graph, rng):
        cause = [lost]
    elif rules.notes:
        cause = ["Every rule is right, but the chain rule holds only where each op is smooth."]
        cause += rules.notes.values()
    else:
        cause = ["Every rule is right. Does f write to .data, or branch at exactly this point?"]
    details = [*worst_element(outcome, program.element_name, "f", "backward()"), *cause]
    if outcome.groups:
        details.append(coverage(outcome, "the inputs"))
    element = program.element_name(int(outcome.elements[outcome.worst]))
    return Report("fail", f"the gradient for {element} is wrong.", tuple(details), op, kind)

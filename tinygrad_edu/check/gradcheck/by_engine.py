"""Check the engine's gradient of a function of nodes, in three ways.

1. Each op's rule by itself (`rules`).
2. The whole gradient, against finite differences of f (`compare`).
3. That no gradient leaves the graph (`find_lost_gradient`).
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...engine import Builtin, Generator, Node, Tensor
from ...phrases import counted, listed
from ...symbolic import describe
from ..diagnose import first_in_backward, first_in_forward
from ..parameters import Parameters
from ..report import Report
from . import messages
from .arguments import Call, Variable
from .claim import FLOAT32_TOLERANCE, OUT_OF_DOMAIN, Claim, same
from .compare import Outcome, Verdict, compare
from .finite_differences import finite
from .program import Graph, Program
from .rules import RULE_ERRORS, RuleChecks, WrongRule

USES = 32  # of each rule are checked, and a hundred times more if the whole turns out wrong
ROUNDS = 5  # at most so many failures are looked for
WORK = 2e7  # every element is tested if one run of f for each stays below this (see `Graph.work`)


def check_by_engine(call: Call, parameters: Parameters | None, rng: Generator) -> Report:
    """After a failure, set aside the inputs that it affects, and check the others again."""
    program = Program(call, parameters)
    undecided = Report("inconclusive", "a gradient is wrong, and this one may be affected.")
    results = {v.name: undecided for v in program.variables}
    results |= {v.name: Report("unchecked", messages.IS_LABEL) for v in program.labels}
    for attempt in range(ROUNDS):
        try:
            report, affected = _check(program, rng)
        except WrongRule as error:
            graph, at = program.graph(program.x), error.position
            uses = [n.sources[at] for n in graph.inner if n.op is error.op and at < len(n.sources)]
            report, affected = error.report, program.feeding(graph, uses)
        except RULE_ERRORS:
            if attempt == 0:
                raise
            break  # a rule that was set aside stops the backward pass for all
        if report.status != "fail" or len(program.variables) == 1:
            affected = program.variables
        elif attempt == 0 and not affected:  # the failure cannot be traced to an input
            return replace(report, results=results)
        results |= {v.name: report for v in affected}
        rest = [v for v in program.variables if results[v.name] is undecided]
        if not affected or not any(v.x.size for v in rest):
            break
        program.select(rest)
    return messages.combined(results)


def _check(program: Program, rng: Generator) -> tuple[Report, list[Variable]]:
    """The report on the selected variables, and those that a failure is known to affect."""
    graph = program.graph(program.x)
    if not graph.out.size:
        raise ValueError("There is nothing to check: f returned an empty array.")
    rules = RuleChecks(graph, USES, rng)

    budget = int(WORK / graph.work())
    claim = Claim(
        program.value,
        lambda x, upstream: program.graph(x).gradient(upstream),
        program.x,
        rng,
        program.element_name,
        budget=budget,
        repeats=min(2 + budget // 8, 30),
        starts=program.starts[:-1],
        inner_noise=lambda x, upstream: program.graph(x).noise(upstream),
        rules_confirmed=rules.all_confirmed,
    )
    if any(isinstance(node, Tensor) and node.dtype == np.float32 for node in graph.inner):
        claim.tolerance = FLOAT32_TOLERANCE
    outcome = compare(claim)
    if outcome.wrong:
        elements = outcome.elements[outcome.verdicts == Verdict.WRONG]
        affected = [program.variable_of(element) for element in elements]
        if len(outcome.elements) < claim.x.size:  # the sample will have missed some
            affected += program.unreached(graph)
        return _explain_failure(program, rules, outcome), affected

    if outcome.verdict < Verdict.NOT_FINITE:
        if lost := find_lost_gradient(program, graph, claim):
            report = Report("fail", "the graph loses a gradient.", (lost,), kind="other")
            return report, program.unreached(graph)
        if program.parameters and graph.root not in graph.dependent:
            hint = "Are they those of another model, or is the loss computed outside the function?"
            summary = "the loss depends on none of the parameters."
            return Report("inconclusive", summary, (hint,)), []
    return _pass_or_inconclusive(program, graph, rules, outcome), []


def _pass_or_inconclusive(
    program: Program, graph: Graph, rules: RuleChecks, outcome: Outcome
) -> Report:
    notes = list(rules.notes.values())
    if unreached := listed(v.name for v in program.unreached(graph)):
        notes.append(f"Note: no gradient reaches {unreached}.")

    # If every rule is right and no gradient is lost, the chain rule makes the whole right.
    worst_to_pass = Verdict.KINKS_MEET if rules.all_confirmed else Verdict.KINK
    if outcome.verdict > worst_to_pass:
        report = messages.inconclusive(outcome)
        origin = first_in_forward(graph.nodes) if outcome.verdict == Verdict.NOT_FINITE else None
        causes = origin.paragraphs() if origin else report.details
        return replace(report, details=(*causes, *notes))

    summary = "the gradient agrees with finite differences."
    if outcome.verdict == Verdict.ROUNDING:
        notes.append("Note: rounding hides some slopes of the whole. For those, the ops decide.")
        if not outcome.informative:
            summary = "every op's rule agrees with finite differences."
    details = messages.notes_on_pass(outcome, listed((v.name for v in program.variables), 4))
    if rules.uses:
        share = f"a sample of {rules.uses - rules.skipped:,} of " if rules.skipped else ""
        edges = share + counted(rules.uses, "edge")
        details.append(f"Checked each op by itself, on {edges}: {listed(sorted(rules.ops), 8)}.")
    return Report("pass", summary, (*details, *notes))


def _explain_failure(program: Program, rules: RuleChecks, outcome: Outcome) -> Report:
    """The whole is wrong, though the rules that were checked are right."""
    claim = outcome.claim
    graph = program.graph(claim.x)
    if not set(graph.inner).isdisjoint(program.graph(program.x.copy()).inner):
        summary = "f uses a node that was computed before the check."
        remedy = "Move the whole forward pass into f, so that it is run again when an input moves."
        return Report("inconclusive", summary, (remedy,))
    if rules.skipped or claim.moved:
        rules = RuleChecks(graph, 100 * USES, claim.rng)

    kind, op, cause = "other", None, []
    if not np.isfinite(outcome.claimed[outcome.worst]):
        kind = "nan"
        if origin := first_in_backward(graph.nodes, graph.totals(claim.upstream)):
            op, cause = origin.op, origin.paragraphs()
    elif lost := find_lost_gradient(program, graph, claim):
        cause = [lost]
    elif rules.notes:
        cause = ["Every rule is right, but the chain rule holds only where each op is smooth."]
        cause += rules.notes.values()
    else:
        cause = ["Every rule is right. Does f write to .data, or branch at exactly this point?"]
    sampled = messages.coverage(outcome, "the inputs") if outcome.groups else ""
    details = (*messages.worst_element(outcome, "f", "backward()"), *cause, sampled)
    element = claim.name(outcome.elements[outcome.worst])
    return Report("fail", f"the gradient for {element} is wrong.", details, op, kind)


def find_lost_gradient(program: Program, graph: Graph, claim: Claim) -> str:
    """Say what passes no gradient back though it depends on the inputs, or return "".

    Finite differences of f miss such a loss when its effect is below the rounding error of f. So
    look at the graph: a number that it treats as a constant must not change when the inputs do.
    """
    unreached, lost = program.unreached(graph), ""
    with suppress(*OUT_OF_DOMAIN):
        lost = _lost_at(program, claim, 1.0) or ""
        # Saturation can make a harmless constant look harmful, so let a point nearer to 0 clear it.
        if lost and not unreached and _lost_at(program, claim, 1e-3) == "":
            return ""
    if not lost and unreached and np.isfinite(graph.out).all():
        # A NaN spreads to everything that is computed from it, however weak the dependence.
        with suppress(*OUT_OF_DOMAIN):
            point = {v: v.x * np.nan if v in unreached else v.x for v in program.all_variables}
            lost = "a constant of the graph" if np.isnan(program.result_at(point)).any() else ""
    if not lost:
        return ""
    names = f" No gradient reaches {listed(v.name for v in unreached)}." if unreached else ""
    return (
        f"Every rule is right, but {lost} changes with the inputs and passes no gradient back."
        f"{names} Unless that is by design, look for .detach(), .data, .item(), no_grad() or a "
        "rule that is None."
    )


def _lost_at(program: Program, claim: Claim, factor: float) -> str | None:
    """The constant that loses a gradient near factor · x: "" if they cancel, None if none moves."""
    x = factor * claim.x
    step = finite(claim.near(1e-6, factor) - x)
    before, graph = program.graph(x + step), program.graph(x + 2 * step)
    if graph.root not in graph.dependent:
        return None if same(before.out, graph.out) else "the result of f"
    if not (moving := _changing_constants(before, graph)):
        return None
    # A mask changes at most once on so short a line. What is differentiable keeps changing.
    later = _changing_constants(graph, program.graph(x + 3 * step))
    # The second upstream gives the same gradients but for rounding, which shows how large that is.
    upstream = np.resize(claim.upstream, graph.out.shape)
    passes = {k: graph.totals(k * upstream) for k in (1.0, 1.37)}
    uses: dict[bytes, list[tuple[str, np.ndarray]]] = defaultdict(list)
    for (index, position), first in moving.items():
        node, second = graph.inner[index], later.get((index, position), 0 * first)
        change = np.where((first != 0) & (second != 0), first + second, 0.0)
        effect = np.array([_effect(node, position, t[node], change) / k for k, t in passes.items()])
        if change.any() and effect.any():
            place, given = f"input {position} of {describe(node)}", node.call()[1][position]
            if given is not None and given.label:
                place = f"{describe(given)}, which is {place},"
            uses[change.tobytes()].append((place, effect))

    # The maximum that is subtracted before a softmax changes too, but its effects add up to 0.
    harmful = [use for constant in uses.values() if not _cancel(constant) for use in constant]
    if harmful and not _cancel(harmful):
        return harmful[0][0]
    return "" if uses else None


def _changing_constants(before: Graph, after: Graph) -> dict[tuple[int, int], np.ndarray]:
    """How the operands that get no gradient differ between two runs, by node and position."""
    changes = {}
    if [node.op.name for node in before.inner] != [node.op.name for node in after.inner]:
        return {}
    for index, (old, new) in enumerate(zip(before.inner, after.inner, strict=True)):
        for position, source in enumerate(old.sources[: len(new.sources)]):
            is_condition = isinstance(old.op, Builtin) and old.op.rule(position) is None
            if source in before.dependent or is_condition:
                continue
            a, b = np.asarray(old.operands[position]), np.asarray(new.operands[position])
            if a.dtype.kind == "f" and a.shape == b.shape and not same(a, b):
                changes[index, position] = finite(b - a)
    return changes


def _effect(node: Node, position: int, upstream: np.ndarray, change: np.ndarray) -> np.ndarray:
    """By the chain rule, the terms by which f changes when one operand does."""
    if node.op is None or node.op.rule(position) is None:
        return np.array([np.nan])
    operands = [np.asarray(operand)[()] for operand in node.operands]
    grad = node.op.backward(position, np.asarray(upstream)[()], node.result, operands, node.params)
    return finite(np.ravel(grad * change))


def _cancel(uses: list[tuple[str, np.ndarray]]) -> bool:
    terms, again = np.concatenate([effect for _, effect in uses], axis=1)
    return bool(abs(terms.sum()) < 1e-6 * abs(terms).max() + 100 * abs(terms - again).sum())

"""Put the outcome of a comparison into words."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from ...phrases import counted, listed
from ..report import Report, index_text, number, overview
from .claim import Claim
from .compare import DIRECTIONS, Outcome, Verdict, judge

MAX_OUTPUTS = 64  # among so many, the report looks for the worst entry of the Jacobian
ONE_PART = (
    "If it is (loss, grad), write gradcheck(lambda x: f(x)[0], x, gradient=lambda x: f(x)[1]). "
    "If it is (out, cache), use gradient=lambda x, upstream: backward(upstream, f(x)[1])."
)
IS_LABEL = "f does not accept a small change (labels or indices?)."
NOT_RETURNED = "no gradient was returned."
INCONCLUSIVE = {
    Verdict.RANDOM: (
        "f gives different results for the same input.",
        "It is random, or keeps state between calls. Draw the random numbers (a dropout mask, "
        "a batch) once, outside f, or seed the generator inside it.",
    ),
    Verdict.NOT_FINITE: (
        "f is NaN or infinite at this point, so it has no gradient there.",
        "Check at a point where f is finite.",
    ),
    Verdict.EDGE: (
        "{at} is at the edge of the domain of f.",
        "f is undefined on one side, so there is no two-sided derivative to compare with. "
        "Check at a point inside the domain.",
    ),
    Verdict.KINKS_MEET: (
        "f has a kink at {at}, and the gradient is not between its two slopes.",
        "The chain rule can give that where several kinks meet. Check at a point off the kink.",
    ),
    Verdict.ROUNDING: (
        "at {at}, rounding hides the slope of f.",
        "f changes too little beside its own size or that of its intermediate results. Remove a "
        "large constant, scale the data, use float64, or check where f is not saturated.",
    ),
    Verdict.UNSTABLE: (
        "at {at}, the measured slope depends on the step.",
        "f jumps there, is infinitely steep, has a very narrow peak, or loses most of its digits "
        "to rounding. Check at another point.",
    ),
}


def _place(claim: Claim, element: int) -> str:
    return f"{claim.name(element)} = {number(claim.x.flat[element])}"


def coverage(outcome: Outcome, of: str) -> str:
    """What was tested, and what was only sampled."""
    size, tested = outcome.claim.x.size, len(outcome.elements)
    if tested == size:
        return f"Compared {'all ' if size > 1 else ''}{counted(size, 'element')} of {of}."
    text = f"Sampled the {size:,} elements of {of}: {tested} one at a time"
    if outcome.groups > 1:
        text += f", {outcome.groups} groups with slopes of similar size"
    return text + (f", and all along {DIRECTIONS} random directions." if outcome.groups else ".")


def inconclusive(outcome: Outcome) -> Report:
    """Why the numbers cannot decide, and what to do about it."""
    at = "this point"
    if outcome.verdict in outcome.verdicts:  # and not found along a random direction
        at = _place(outcome.claim, outcome.elements[outcome.worst])
    summary, remedy = INCONCLUSIVE[Verdict(outcome.verdict)]
    return Report("inconclusive", summary.format(at=at), (remedy,))


def notes_on_pass(outcome: Outcome, of: str) -> list[str]:
    notes = [coverage(outcome, of)]
    if outcome.verdict in (Verdict.KINK, Verdict.KINKS_MEET):
        kinks = outcome.elements[outcome.verdicts == Verdict.KINK]
        where = listed((_place(outcome.claim, element) for element in kinks), 3)
        notes.append(
            f"Note: f has a kink at {where or 'this point'}. It has no derivative there, and any "
            "number between the slopes of the two sides is accepted."
        )
    if outcome.retested:
        small = counted(outcome.retested, "slope")
        notes.append(f"Note: {small} could be confirmed only at a point nearer to 0.")
    return notes


def combined(results: dict[str, Report], pattern: Sequence[str] = ()) -> Report:
    """One report from those of the inputs. The worst decides, and one of each kind is shown."""
    wrong = {name: report for name, report in results.items() if report.status == "fail"}
    if not wrong:
        reports = {id(r): r for r in results.values() if r.status != "unchecked"}.values()
        first = min(reports, key=bool)
        details = [*first.details, *chain(*(r.details for r in reports if r and r is not first))]
        for reason in (IS_LABEL, NOT_RETURNED):
            if names := listed(
                name for name, report in results.items() if report.summary == reason
            ):
                details.append(f"Not checked: {names}, because {reason}")
        return replace(first, details=tuple(details), results=results)

    first, table = next(iter(wrong.values())), overview(results) if len(results) > 1 else []
    if all(report is first for report in wrong.values()):
        return replace(first, details=(*table, *first.details, *pattern), results=results)
    examples: dict[tuple[str | None, str | None], list[str]] = {}
    for report in wrong.values():
        heading = report.summary[0].upper() + report.summary[1:]
        examples.setdefault((report.kind, report.op), [heading, *report.details])
    summary = f"the gradients for {listed(wrong)} are wrong."
    details = [*table, *chain(*examples.values()), *pattern]
    return replace(first, summary=summary, details=tuple(details), results=results)


def worst_element(outcome: Outcome, out_name: str, who: str) -> list[str]:
    """Lines that show the claimed and the measured number for the element that is worst."""
    claim, place, lines = outcome.claim, outcome.worst, []
    element, upstream = int(outcome.elements[place]), claim.upstream
    if (tested := len(outcome.elements)) > 1:
        wrong = (outcome.verdicts == Verdict.WRONG).sum()
        lines.append(f"Wrong in {wrong:,} of the {tested:,} elements tested. The worst:")

    # Show a plain derivative where there is one, and not its product with a random upstream.
    what = "the gradient for a random upstream"
    if claim.is_linear(2) and (entries := _wrong_jacobian_entries(claim, element)):
        output = max(entries, key=lambda i: abs(entries[i].claimed - entries[i].slopes.slope)[0])
        index = index_text(output, upstream.shape) if upstream.size > 1 else ""
        outcome, place, what = entries[output], 0, f"d{out_name}{index}/d{claim.name(element)}"
    elif upstream.size == 1:
        what = f"the gradient for an upstream of {number(upstream.item())}"

    slopes = outcome.slopes
    slope, gap = slopes.slope[place], slopes.gap[place]
    measured = f"{number(slope)} +/- {slopes.error[place]:.0e}"
    if slopes.kink[place]:
        measured = f"{number(slope - gap / 2)} to the left, {number(slope + gap / 2)} to the right"
    lines.append(f"    {what}, at {_place(claim, element)}")
    lines.append(f"      {who:<20}{number(outcome.claimed[place])}")
    lines.append(f"      {'finite differences':<20}{measured}")
    if claim.moved:
        lines.append(
            "That point is the check's own choice, beside yours or nearer to 0. At yours, a kink "
            "or a slope too small to measure hides the mistake."
        )
    return lines


def _wrong_jacobian_entries(claim: Claim, element: int) -> dict[int, Outcome]:
    """By output. An upstream that is 1 for one output picks that row of the Jacobian."""
    outputs, entries = list(range(min(claim.out.size, MAX_OUTPUTS))), {}
    if claim.elementwise and claim.out.size == claim.x.size:
        outputs = [element]
    for output in outputs:
        row = np.eye(1, claim.out.size, output).reshape(claim.out.shape)
        entry = judge(replace(claim, weights=row), np.array([element]))
        if entry.wrong:
            entries[output] = entry
    return entries

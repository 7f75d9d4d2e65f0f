"""Put the outcome of a comparison into words."""

from collections.abc import Callable, Sequence

import numpy as np

from ..report import counted, index_text, listed, number
from .arguments import Variable
from .claim import WeightedSum, same
from .compare import DIRECTIONS
from .elements import (
    EDGE,
    KINK,
    KINKS_MEET,
    NOT_FINITE,
    RANDOM,
    ROUNDING,
    UNSTABLE,
    WRONG,
    Outcome,
    judge,
)

ElementName = Callable[[int], str]  # from a flat index to a name such as "W[1, 2]"

MOST_OUTPUTS = 64  # up to here, the report looks for the worst entry of the Jacobian
INCONCLUSIVE = {
    RANDOM: (
        "f gives different results for the same input.",
        "It is random, or keeps state between calls. Draw the random numbers (a dropout mask, "
        "a batch) once, outside f, or seed the generator inside it.",
    ),
    NOT_FINITE: (
        "f is NaN or infinite at this point, so it has no gradient there.",
        "Check at a point where f is finite.",
    ),
    EDGE: (
        "{at} is at the edge of the domain of f.",
        "f is undefined on one side, so there is no two-sided derivative to compare with. "
        "Check at a point inside the domain.",
    ),
    KINKS_MEET: (
        "f has a kink at {at}, and the gradient is not between its two slopes.",
        "The chain rule can give that where several kinks meet. Check at a point off the kink.",
    ),
    ROUNDING: (
        "at {at}, rounding hides the slope of f.",
        "f changes too little beside its own size or that of its intermediate results. Remove a "
        "large constant, scale the data, use float64, or check where f is not saturated.",
    ),
    UNSTABLE: (
        "at {at}, the measured slope depends on the step.",
        "f jumps there, is infinitely steep, has a very narrow peak, or loses most of its digits "
        "to rounding. Check at another point.",
    ),
}


def _place(outcome: Outcome, name: ElementName, element: int) -> str:
    return f"{name(element)} = {number(outcome.function.x.flat[element])}"


def why_inconclusive(outcome: Outcome, name: ElementName) -> tuple[str, str]:
    """Why the numbers cannot decide, and what to do about it."""
    at = "this point"
    if outcome.verdict in outcome.verdicts:  # and not found along a random direction
        at = _place(outcome, name, int(outcome.elements[outcome.worst]))
    summary, remedy = INCONCLUSIVE[outcome.verdict]
    return summary.format(at=at), remedy


def kink_note(outcome: Outcome, name: ElementName) -> str:
    if outcome.verdict not in (KINK, KINKS_MEET):
        return ""
    where = listed(
        (_place(outcome, name, i) for i in outcome.elements[outcome.verdicts == KINK]), 3
    )
    return (
        f"Note: f has a kink at {where or 'this point'}. It has no derivative there, and any "
        "number between the slopes of the two sides is accepted."
    )


def coverage(outcome: Outcome, of: str) -> str:
    """What was tested, and what was only sampled."""
    size, tested = outcome.function.x.size, len(outcome.elements)
    if tested == size:
        return f"Compared {'all ' if size > 1 else ''}{counted(size, 'element')} of {of}."
    text = f"Sampled the {size:,} elements of {of}: {tested} one at a time"
    if outcome.groups > 1:
        text += f", {outcome.groups} groups with slopes of similar size"
    return text + (f", and all along {DIRECTIONS} random directions." if outcome.groups else ".")


def labels_note(labels: Sequence[Variable]) -> str:
    names = listed(variable.name for variable in labels)
    return names and f"Not checked: {names}, which f does not let move (labels or indices?)."


def worst_element(outcome: Outcome, name: ElementName, out_name: str, who: str) -> list[str]:
    """Lines that show the claimed and the measured number for the element that is worst."""
    function, place, moved = outcome.function, outcome.worst, outcome.moved
    element, upstream = int(outcome.elements[place]), function.upstream
    wrong, tested = (outcome.verdicts == WRONG).sum(), len(outcome.elements)
    lines = (
        [f"Wrong in {wrong:,} of the {tested:,} elements tested. The worst:"] if tested > 1 else []
    )

    def derivative(output: int) -> str:
        index = index_text(output, upstream.shape) if upstream.size > 1 else ""
        return f"d{out_name}{index}/d{name(element)}"

    # Show a plain derivative where there is one, and not its product with a random upstream.
    linear = same(function.claim.gradient(function.x, 2 * upstream).ravel(), 2 * function.claimed)
    divisor, what = 1.0, "the gradient for a random upstream"
    if linear and upstream.size == 1:
        divisor, what = upstream.item(), derivative(0)
    elif linear and function.claim.elementwise and upstream.size == function.x.size:
        divisor, what = upstream.flat[element], derivative(element)
    elif linear and (entry := _worst_jacobian_entry(function, element)):
        outcome, place, what = entry[0], 0, derivative(entry[1])
    elif upstream.size == 1:
        what = f"the gradient for an upstream of {number(upstream.item())}"

    slopes = outcome.slopes
    slope, gap = slopes.slope[place] / divisor, slopes.gap[place] / divisor
    measured = f"{number(slope)} +/- {slopes.error[place] / abs(divisor):.0e}"
    if slopes.kink[place]:
        measured = f"{number(slope - gap / 2)} to the left, {number(slope + gap / 2)} to the right"
    lines.append(f"    {what}, at {_place(outcome, name, element)}")
    lines.append(f"      {who:<20}{number(outcome.claimed[place] / divisor)}")
    lines.append(f"      {'finite differences':<20}{measured}")
    if moved:
        lines.append(
            "That point is the check's own choice, beside yours or nearer to 0. At yours, a kink "
            "or a slope too small to measure hides the mistake."
        )
    return lines


def _worst_jacobian_entry(function: WeightedSum, element: int) -> tuple[Outcome, int] | None:
    if function.out.size > MOST_OUTPUTS:
        return None
    out, rng, entries = function.claim.f(function.x), np.random.default_rng(0), []
    for output, one_hot in enumerate(np.eye(out.size)):
        row = WeightedSum(function.claim, out, one_hot.reshape(out.shape))
        entry = judge(row, np.array([element]), rng)
        if entry.verdict == WRONG:
            entries.append((entry, output))
    return max(entries, key=lambda e: abs(e[0].claimed - e[0].slopes.slope)[0], default=None)

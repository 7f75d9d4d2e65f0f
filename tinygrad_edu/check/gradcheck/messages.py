"""Put the outcome of a comparison into words."""

from collections.abc import Callable, Sequence

import numpy as np

from ..report import counted, index_text, listed, number
from .arguments import Variable
from .claim import Lines, same
from .compare import BESIDE_KINK, EDGE, KINK, NOT_FINITE, RANDOM, ROUNDING, WRONG, Outcome, judge

MOST_OUTPUTS = 64  # up to here, the entry of the Jacobian that is worst is looked for
BESIDE = "Your point is on a kink, which hides the mistake, so this is from a point beside it."


def why_undecided(outcome: Outcome, name_of: Callable[[int], str]) -> tuple[str, str]:
    """Why the numbers cannot decide, and what to do about it."""
    if outcome.finding == RANDOM:
        return "f gives different results for the same input.", (
            "It is random, or keeps state between calls. Draw the random numbers (a dropout mask, "
            "a batch) once, outside f, or seed the generator inside it."
        )
    if outcome.finding == NOT_FINITE:
        return "f is NaN or infinite at this point, so it has no gradient there.", (
            "Check at a point where f is finite."
        )
    place = outcome.worst
    element = int(outcome.elements[place])
    at = f"{name_of(element)} = {number(outcome.lines.x.flat[element])}"
    if outcome.findings[place] != outcome.finding:
        at = "this point"  # it was a random direction that showed it
    if outcome.finding == EDGE:
        return f"{at} is at the edge of the domain of f.", (
            "f is undefined on one side, so there is no two-sided derivative to compare with. "
            "Check at a point inside the domain."
        )
    if outcome.finding == BESIDE_KINK:
        return f"f has a kink at {at}, and the gradient is not between its two slopes.", (
            "The chain rule can give that where several kinks meet. Check at a point off the kink."
        )
    if outcome.finding == ROUNDING:
        return f"at {at}, rounding hides the slope of f.", (
            "f changes too little beside its own size or that of its intermediate results. Remove "
            "a large constant, use float64 throughout, or check where f is not saturated."
        )
    return f"at {at}, the measured slope depends on the step.", (
        "f jumps there, is infinitely steep, or loses most of its digits to rounding. "
        "Check at another point."
    )


def kink_note(outcome: Outcome, name_of: Callable[[int], str]) -> str:
    places = outcome.elements[outcome.findings == KINK]
    if outcome.finding not in (KINK, BESIDE_KINK):
        return ""
    where = listed((f"{name_of(i)} = {number(outcome.lines.x.flat[i])}" for i in places[:3]), 3)
    more = f" and {len(places) - 3:,} more" if len(places) > 3 else ""
    return (
        f"Note: f has a kink at {where or 'this point'}{more}. It has no derivative there, and any "
        "number between the slopes of the two sides is accepted."
    )


def coverage(outcome: Outcome, of: str) -> str:
    """What was tested, and what was only sampled."""
    size = outcome.lines.x.size
    if len(outcome.elements) == size:
        return f"Compared {'all ' * (size > 1)}{counted(size, 'element')} of {of}."
    together = f", and all together along {counted(outcome.directions, 'random direction')}"
    return (
        f"Sampled the {size:,} elements of {of}: {len(outcome.elements)} one at a time"
        f"{together if outcome.directions else ''}."
    )


def held_note(held: Sequence[Variable]) -> str:
    names = listed(variable.name for variable in held)
    return f"Not checked: {names}, which f does not let move (labels or indices?)." * bool(held)


def worst_element(
    outcome: Outcome, name_of: Callable[[int], str], out_name: str, who: str
) -> list[str]:
    """Lines that show the claimed and the measured number for the element that is worst."""
    lines, place = outcome.lines, outcome.worst
    element, upstream = int(outcome.elements[place]), lines.upstream
    wrong, tested = (outcome.findings == WRONG).sum(), len(outcome.elements)
    heading = f"Wrong in {wrong:,} of the {tested:,} elements tested. The worst:" * (tested > 1)
    at = f"at {name_of(element)} = {number(lines.x.flat[element])}"

    # Show a plain derivative where there is one, and not its product with a random upstream.
    linear = same(lines.claim.gradient(lines.x, 2 * upstream).ravel(), 2 * lines.claimed)
    divisor, what = 1.0, "the gradient for a random upstream"
    if linear and upstream.size == 1:
        divisor, what = upstream.item(), f"∂{out_name}/∂{name_of(element)}"
    elif linear and lines.claim.elementwise and upstream.size == lines.x.size:
        divisor = upstream.flat[element]
        what = f"∂{out_name}{index_text(element, upstream.shape)}/∂{name_of(element)}"
    elif linear and (entry := _worst_entry(lines, element)):
        (outcome, output), place = entry, 0
        what = f"∂{out_name}{index_text(output, upstream.shape)}/∂{name_of(element)}"
    elif upstream.size == 1:
        what = f"the gradient for an upstream of {number(upstream.item())}"

    slopes = outcome.slopes
    slope, gap = slopes.slope[place] / divisor, slopes.gap[place] / divisor
    measured = f"{number(slope)} ± {slopes.error[place] / abs(divisor):.0e}"
    if slopes.kink[place]:
        measured = f"{number(slope - gap / 2)} to the left, {number(slope + gap / 2)} to the right"
    rows = {who: number(outcome.claimed[place] / divisor), "finite differences": measured}
    return [heading, f"    {what}, {at}", *(f"      {k:<20}{v}" for k, v in rows.items())]


def _worst_entry(lines: Lines, element: int) -> tuple[Outcome, int] | None:
    if lines.out.size > MOST_OUTPUTS:
        return None
    out, rng, entries = lines.claim.f(lines.x), np.random.default_rng(0), []
    for output, one_hot in enumerate(np.eye(out.size)):
        row = Lines(lines.claim, out, one_hot.reshape(out.shape))
        entry = judge(row, np.array([element]), rng)
        if entry.finding == WRONG:
            entries.append((entry, output))
    return max(entries, key=lambda e: abs(e[0].claimed - e[0].slopes.slope)[0], default=None)

"""Put the outcome of a comparison into words."""

from collections.abc import Callable, Sequence

from .arguments import Variable
from .compare import BESIDE_KINK, EDGE, KINK, NOT_FINITE, RANDOM, ROUNDING, Outcome
from .report import counted, listed, number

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

"""Tell which of the usual mistakes a wrong gradient is.

A mistake is named only if undoing it makes every element right, at a second point too.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...engine import broadcasts
from ...phrases import listed
from ..report import Report
from .claim import ArrayFunction, Claim, Gradient, WrongShape, same
from .compare import Outcome, Verdict, compare_at_point, compare_near, judge
from .finite_differences import finite


def name_mistake(outcome: Outcome, name: str) -> tuple[str, str]:
    """The kind of mistake in the gradient for the input `name`, and a hint."""
    claim = outcome.claim
    if not np.isfinite(outcome.claimed[outcome.verdicts == Verdict.WRONG]).all():
        return "nan", "The function has a finite slope here. Look for 0/0, inf/inf or 0 * inf."
    if not claim.claimed.any():
        return "other", "The gradient is 0 everywhere, but the function does change."
    if same(claim.gradient(claim.x, claim.upstream / -1000).ravel(), claim.claimed):
        return "missing upstream", (
            "The result is the same whatever gradient arrives from upstream. "
            "The chain rule is upstream * local derivative."
        )
    for kind, hint, corrected in _corrections(outcome, name):
        if _holds(replace(claim, gradient=corrected)):
            return kind, hint
    if _is_taken_at_output(claim):
        return "input and output", (
            f"The input {name} and the output f({name}) were confused: this is the derivative at "
            f"f({name}), and not at {name}. For the sigmoid s, with y = s(x), the derivative is "
            "y * (1 - y), and not s(y) * (1 - s(y))."
        )
    if _uses_transposed_jacobian(claim):
        return "transposed", (
            "It would be right with the Jacobian transposed. Row i of a Jacobian belongs to "
            "output i, and a backward rule multiplies upstream by its transpose."
        )
    return "other", ""


def _corrections(outcome: Outcome, name: str) -> Iterator[tuple[str, str, Gradient]]:
    """Each mistake that may have been made: its kind, a hint, and the gradient with it undone."""
    claim, slopes, claimed = outcome.claim, outcome.slopes, outcome.claimed
    gradient = claim.gradient
    clearest = np.argmax(np.where(slopes.precise, abs(slopes.slope) / slopes.error, 0))
    factor = float(claimed[clearest] / slopes.slope[clearest])
    if abs(factor + 1) < 1e-3:
        hint = "The size is right and the sign is wrong. Look for a lost minus."
        yield "sign", hint, lambda x, u: -gradient(x, u)
    if outcome.informative and factor != 0 and slopes.allow(claimed / factor, 1e-4).all():
        hint = _factor_hint(factor, claim.elementwise)
        yield "factor", hint, lambda x, u: gradient(x, u) / factor
    if claim.x.ndim > 1 and claim.x.shape[-1] == claim.x.shape[-2]:
        hint = "Its transpose is right. Swap the factors of a product, or add a .T."
        yield "transposed", hint, lambda x, u: gradient(x, u).mT
    if claim.elementwise and claim.out.shape == claim.x.shape:
        hint = (
            f"The input {name} and the output f({name}) were confused: the formula is right with "
            f"f({name}) in place of {name}. For the sigmoid s, with y = s(x), the derivative is "
            "y * (1 - y), and not x * (1 - x)."
        )
        yield "input and output", hint, lambda x, u: gradient(claim.f(x), u)
    if claim.out.size == 1:
        point = claim.x.ravel()[outcome.elements] * claim.upstream.item()
        clearest = np.argmax(finite(abs(point) / slopes.error))
        lost = float((slopes.slope - claimed)[clearest] / point[clearest])
        hint = (
            f"The error is a multiple of {name}: with {lost:+.6g} * {name}, it is right. Check the "
            f"L2 term (weight decay): the gradient of c * sum({name}**2) is 2 * c * {name}."
        )
        if slopes.allow(claimed + lost * point, 1e-4).all():
            yield "L2 term", hint, lambda x, u: gradient(x, u) + lost * u.item() * x


def _holds(claim: Claim) -> bool:
    """Whether a corrected claim is right, at its x and at a second, informative point."""
    here = compare_at_point(claim) if claim.at(claim.x) else None
    if not here or here.wrong or not here.informative:
        return False
    for by in (0.2, 0.2, 0.05, 0.01, 1e-4):  # at 2, x² passes for 2x
        there = compare_near(claim, by)
        if there and (there.wrong or there.informative):
            return not there.wrong
    return False


def _factor_hint(factor: float, elementwise: bool) -> str:
    ratio = max(abs(factor), 1 / abs(factor))
    count, too_small = round(ratio), abs(factor) < 1
    is_whole = count > 1 and abs(ratio - count) < 1e-4 * count
    fraction = f" = {'-' if factor < 0 else ''}1/{count}" if is_whole and too_small else ""
    hint = f"It is the right gradient times a constant factor of {factor:.6g}{fraction}."
    if factor < 0:
        hint += " So the sign is wrong too."
    if not is_whole or elementwise:
        return hint
    if too_small:
        return (
            f"{hint} If {count} is the batch size, a mean was taken for a sum: do not divide by it."
        )
    return f"{hint} If {count} is the batch size, a sum was taken for a mean: divide by it."


def _is_taken_at_output(claim: Claim) -> bool:
    """Whether the gradient that is claimed at x is the right one at f(x), at a second point too."""

    def holds_at_output(here: Claim | None) -> bool:
        if here is None or (there := here.at(here.out)) is None:
            return False
        there.claimed = here.claimed
        outcome = judge(there, np.arange(there.x.size), quick=True)
        return outcome.informative and outcome.verdict <= Verdict.ROUNDING

    if not claim.elementwise or claim.out.shape != claim.x.shape:
        return False
    return holds_at_output(claim) and holds_at_output(claim.at(claim.near(0.05)))


def _uses_transposed_jacobian(claim: Claim) -> bool:
    """A rule should give Jᵀu. Ju is the slope of f in the direction u, which can be measured."""
    if claim.elementwise or claim.out.shape != claim.x.shape:
        return False
    line = claim.along(claim.upstream.ravel())
    line.gradient = lambda t, upstream: np.asarray(upstream.ravel() @ claim.claimed)
    outcomes = [compare_at_point(replace(line, weights=None)) for _ in range(2)]
    return all(found.informative and not found.wrong for found in outcomes)


def name_shape_mistake(claim: Claim, error: WrongShape) -> tuple[str, str]:
    """As `name_mistake`, for a gradient that does not have the shape of its input."""
    found, wanted = error.found.shape, error.wanted
    hint = f"It has shape {found}, but must have shape {wanted}."
    if error.remedy:
        return "shape", f"{hint} {error.remedy}"

    def corrected_by(correct: ArrayFunction) -> bool:
        def gradient(x: np.ndarray, upstream: np.ndarray) -> np.ndarray:
            try:
                return claim.gradient(x, upstream)
            except WrongShape as wrong:
                corrected = correct(wrong.found).reshape(wanted)
                if wrong.axes is None:
                    return corrected
                return np.tensordot(upstream, corrected, wrong.axes).reshape(x.shape)

        return _holds(replace(claim, gradient=gradient))

    if found[::-1] == wanted and corrected_by(np.transpose):
        return "transposed", f"{hint} Its transpose is right."
    if error.found.size == np.prod(wanted):
        hint += " Reshaped, it is right." if corrected_by(np.asarray) else ""
    elif broadcasts(wanted, found):
        padded = (None,) * (len(found) - len(wanted)) + wanted
        axes = tuple(axis for axis, size in enumerate(found) if size != padded[axis])
        over = f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
        hint += f" An input that is broadcast is used many times: a sum over {over} is missing."
        hint += " With that sum, it is right." if corrected_by(lambda g: g.sum(axes)) else ""
    return "shape", hint


def locate_mistake(results: dict[str, Report]) -> list[str]:
    """What it says of a backward pass that the gradients of some inputs are right."""
    right = [name for name, report in results.items() if report.ok]
    wrong = [name for name, report in results.items() if report.status == "fail"]
    kinds = {results[name].kind for name in wrong}
    if not right and len(wrong) > 1 and kinds in ({"sign"}, {"factor"}, {"other"}):
        return ["None is right, so look first at their shared step: the derivative of the loss."]
    if not right or "other" not in kinds:
        return []
    lines = [
        f"The steps that lead to {listed(right)} are right, so the fault is in a step that leads "
        f"only to {listed(wrong)}.",
        "If a later layer is right and an earlier one is wrong, the fault lies between the layers, "
        "in the hidden delta. Is the derivative of the activation there, and taken at the "
        "activation's input? Is the delta computed before any weight is updated?",
    ]
    if len(wrong) == 1 and len(right) > 1:
        lines.append("If the layer's bias is right, so is its delta: check delta times the input.")
    return lines

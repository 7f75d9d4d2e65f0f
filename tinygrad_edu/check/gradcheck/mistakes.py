"""Tell which of the usual mistakes a wrong gradient is.

A mistake is named only if undoing it makes every element right, at a second point too.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...engine import broadcasts
from ...phrases import listed
from ..report import Report
from .claim import OUT_OF_DOMAIN, ArrayFunction, Claim, Gradient, WrongShape, same
from .compare import Outcome, Verdict, compare_at_point
from .finite_differences import finite

Undo = Callable[[Claim], Claim]  # from a claim to one that is right if that mistake was made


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
    for kind, hint, undo in _usual_mistakes(outcome, name):
        if _is_right_after(undo, claim):
            return kind, hint
    return "other", ""


def _is_right_after(undo: Undo, claim: Claim) -> bool:
    """Whether undoing a mistake makes the claim right, at its x and at a second point."""

    def is_right_at(x: np.ndarray) -> bool | None:
        with suppress(*OUT_OF_DOMAIN):
            outcome = compare_at_point(undo(replace(claim, x=x)))
            if outcome.wrong or outcome.informative:
                return not outcome.wrong
        return None

    # At 2, x² passes for 2x. The second point must be in the domain, and show a slope.
    others = (is_right_at(claim.near(by)) for by in (0.2, 0.2, 0.05, 0.01, 1e-4))
    return bool(is_right_at(claim.x)) and next((r for r in others if r is not None), False)


def _using(gradient: Gradient) -> Undo:
    return lambda claim: replace(claim, gradient=gradient)


def _usual_mistakes(outcome: Outcome, name: str) -> Iterator[tuple[str, str, Undo]]:
    """Each mistake that may have been made: its kind, a hint, and how to undo it."""
    claim, slopes, claimed = outcome.claim, outcome.slopes, outcome.claimed
    gradient = claim.gradient
    clearest = np.argmax(np.where(slopes.precise, abs(slopes.slope) / slopes.error, 0))
    factor = float(claimed[clearest] / slopes.slope[clearest])
    if abs(factor + 1) < 1e-3:
        hint = "The size is right and the sign is wrong. Look for a lost minus."
        yield "sign", hint, _using(lambda x, u: -gradient(x, u))
    if outcome.informative and factor != 0 and slopes.allow(claimed / factor, 1e-4).all():
        hint = _factor_hint(factor, claim.elementwise)
        yield "factor", hint, _using(lambda x, u: gradient(x, u) / factor)
    if claim.x.ndim > 1 and claim.x.shape[-1] == claim.x.shape[-2]:
        hint = "Its transpose is right. Swap the factors of a product, or add a .T."
        yield "transposed", hint, _using(lambda x, u: gradient(x, u).mT)
    if claim.out.shape == claim.x.shape and claim.elementwise:
        confused = f"The input {name} and the output f({name}) were confused"
        sigmoid = "For the sigmoid s, with y = s(x), the derivative is y * (1 - y), and not"
        hint = f"{confused}: the formula is right with f({name}) in place of {name}. {sigmoid}"
        yield (
            "input and output",
            f"{hint} x * (1 - x).",
            _using(lambda x, u: gradient(claim.f(x), u)),
        )
        hint = f"{confused}: this is the derivative at f({name}), and not at {name}. {sigmoid}"
        yield "input and output", f"{hint} s(y) * (1 - s(y)).", _at_output
    elif claim.out.shape == claim.x.shape:
        hint = (
            "It would be right with the Jacobian transposed. Row i of a Jacobian belongs to "
            "output i, and a backward rule multiplies upstream by its transpose."
        )
        yield "transposed", hint, _as_directional_derivative
    if claim.out.size == 1:
        point = claim.x.ravel()[outcome.elements] * claim.upstream.item()
        clearest = np.argmax(finite(abs(point) / slopes.error))
        lost = float((slopes.slope - claimed)[clearest] / point[clearest])
        hint = (
            f"The error is a multiple of {name}: with {lost:+.6g} * {name}, it is right. Check the "
            f"L2 term (weight decay): the gradient of c * sum({name}**2) is 2 * c * {name}."
        )
        if slopes.allow(claimed + lost * point, 1e-4).all():
            yield "L2 term", hint, _using(lambda x, u: gradient(x, u) + lost * u.item() * x)


def _at_output(claim: Claim) -> Claim:
    """What is claimed at x, as a claim about the slope at f(x)."""
    return replace(claim, x=claim.out, gradient=lambda y, u: claim.gradient(claim.x, u))


def _as_directional_derivative(claim: Claim) -> Claim:
    """A rule should give Jᵀu. Ju is the slope of f in the direction u, which can be measured."""
    line = claim.along(claim.upstream.ravel())
    return replace(line, weights=None, gradient=lambda t, u: np.asarray(u.ravel() @ claim.claimed))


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

        return _is_right_after(_using(gradient), claim)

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

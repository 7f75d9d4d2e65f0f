"""Tell which of the usual mistakes a wrong gradient is.

A mistake is named only if undoing it makes every element right, at a second point too.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ...engine import broadcasts
from .claim import ArrayFunction, Claim, WeightedSum, WrongShape, perturbed, same
from .compare import compare_elsewhere
from .elements import WRONG, Outcome


def name_mistake(outcome: Outcome, rng: Generator) -> tuple[str, str]:
    """The kind of mistake, and a hint."""
    function, slopes, claimed = outcome.function, outcome.slopes, outcome.claimed
    claim = function.claim
    if not np.isfinite(claimed[outcome.verdicts == WRONG]).all():
        return "nan", "The function has a finite slope here. Look for 0/0, inf/inf or 0 * inf."
    if not function.claimed.any():
        return "other", "The gradient is 0 everywhere, but the function does change."
    if same(claim.gradient(claim.x, function.upstream / -1000).ravel(), function.claimed):
        return "missing upstream", (
            "The result is the same whatever gradient arrives from upstream. "
            "The chain rule is upstream * local derivative."
        )

    def corrected_by(correct: ArrayFunction) -> bool:
        return _holds(replace(claim, gradient=lambda x, u: correct(claim.gradient(x, u))), rng)

    if outcome.informative:
        clearest = np.argmax(np.where(slopes.precise, abs(slopes.slope) / slopes.error, 0))
        factor = float(claimed[clearest] / slopes.slope[clearest])
        if abs(factor + 1) < 1e-3 and corrected_by(np.negative):
            return "sign", "The size is right and the sign is wrong. Look for a lost minus."
        proportional = factor != 0 and slopes.allow(claimed / factor, 1e-4).all()
        if proportional and corrected_by(lambda g: g / factor):
            return "factor", _factor_hint(factor, claim.elementwise)
    if claim.x.ndim > 1 and claim.x.shape[-1] == claim.x.shape[-2] and corrected_by(lambda g: g.mT):
        return "transposed", "Its transpose is right. Swap the factors of a product, or add a .T."
    if _uses_transposed_jacobian(function):
        return "transposed", (
            "It would be right with the Jacobian transposed. Row i of a Jacobian belongs to "
            "output i, and a backward rule multiplies upstream by its transpose."
        )
    return "other", ""


def _holds(claim: Claim, rng: Generator) -> bool:
    """Whether a corrected claim is right, at its x and at a second, informative point."""
    here = compare_elsewhere(claim, rng)
    if not here or here.verdict == WRONG or not here.informative:
        return False
    for by in (0.2, 0.2, 0.05, 0.01, 1e-4):  # at 2, x² passes for 2x
        there = compare_elsewhere(replace(claim, x=perturbed(claim.x, by, rng)), rng)
        if there and (there.verdict == WRONG or there.informative):
            return there.verdict != WRONG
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


def _uses_transposed_jacobian(function: WeightedSum) -> bool:
    """A rule should give Jᵀu. Ju is the slope of f in the direction u, which can be measured."""
    claim, u = function.claim, function.upstream
    if claim.elementwise or u.shape != claim.x.shape:
        return False
    forward = Claim(
        lambda t: claim.f(claim.x + t * u),
        lambda t, v: np.asarray(v.ravel() @ function.claimed),
        np.zeros(()),
    )
    rng = np.random.default_rng(1)
    outcomes = [compare_elsewhere(forward, rng) for _ in range(2)]
    return all(found and found.informative and found.verdict != WRONG for found in outcomes)


def name_shape_mistake(claim: Claim, error: WrongShape, rng: Generator) -> tuple[str, str]:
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

        return _holds(replace(claim, gradient=gradient), rng)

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

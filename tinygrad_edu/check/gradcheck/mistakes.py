"""Tell which of the usual mistakes a wrong gradient is.

A mistake is named only if undoing it makes every element right, at a second point too.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...engine import broadcasts, shape_of
from .claim import Claim, Lines, WrongShape, nudged, same
from .compare import WRONG, Outcome, compare_elsewhere


def name_mistake(outcome: Outcome, counts: Mapping[int, str], rng: Any) -> tuple[str, str]:
    """The kind of mistake, and a hint. `counts` describes sizes that a mean may divide by."""
    lines, slopes, claimed = outcome.lines, outcome.slopes, outcome.claimed
    claim = lines.claim
    if not np.isfinite(claimed[outcome.findings == WRONG]).all():
        return "nan", "The function has a finite slope here. Look for 0/0, ∞/∞ or 0 × ∞."
    if not lines.claimed.any():
        return "other", "The gradient is 0 everywhere, but the function does change."
    if same(claim.gradient(claim.x, lines.upstream / -1000).ravel(), lines.claimed):
        return "missing upstream", (
            "The result is the same whatever gradient arrives from upstream. "
            "The chain rule is upstream × local derivative."
        )

    def mended_by(mend: Callable[[np.ndarray], np.ndarray]) -> bool:
        return _holds(replace(claim, gradient=lambda x, u: mend(claim.gradient(x, u))), rng)

    if outcome.telling:
        clearest = np.argmax(np.where(slopes.sharp, abs(slopes.slope) / slopes.error, 0))
        factor = float(claimed[clearest] / slopes.slope[clearest])
        if abs(factor + 1) < 1e-3 and mended_by(np.negative):
            return "sign", "The size is right and the sign is wrong. Look for a lost minus."
        if (
            factor
            and slopes.allow(claimed / factor, 1e-4).all()
            and mended_by(lambda g: g / factor)
        ):
            return "factor", _factor_hint(factor, counts)
    if claim.x.ndim > 1 and claim.x.shape[-1] == claim.x.shape[-2] and mended_by(lambda g: g.mT):
        return "transposed", "Its transpose is right. Swap the factors of a product, or add a .T."
    if _uses_transposed_jacobian(lines):
        return "transposed", (
            "It would be right with the Jacobian transposed. Row i of a Jacobian belongs to "
            "output i, and a backward rule multiplies upstream by its transpose."
        )
    return "other", ""


def _holds(claim: Claim, rng: Any) -> bool:
    """Whether a mended claim is right, at its x and at another point that has something to say."""
    here = compare_elsewhere(claim, rng)
    if not here or here.finding == WRONG or not here.telling:
        return False
    for by in (0.2, 0.2, 0.05, 0.01, 1e-4):  # at 2, x² passes for 2x
        there = compare_elsewhere(replace(claim, x=nudged(claim.x, by, rng)), rng)
        if there and (there.finding == WRONG or there.telling):
            return there.finding != WRONG
    return False


def _factor_hint(factor: float, counts: Mapping[int, str]) -> str:
    size = abs(factor)
    inverse = size < 1 and abs(1 / size - round(1 / size)) < 1e-4 / size
    shown = f"{factor:.6g}" + (f" = {'-' * (factor < 0)}1/{1 / size:.0f}" if inverse else "")
    hint = f"It is the right gradient times a constant factor of {shown}."
    if factor < 0:
        hint += " So the sign is wrong too."
    for count, meaning in counts.items():
        if count > 1 and abs(max(size, 1 / size) - count) < 1e-4 * count:
            taken = "a sum was taken for a mean" if size > 1 else "a mean was taken for a sum"
            remedy = "divide" if size > 1 else "do not divide"
            return f"{hint} {count} is {meaning}, as if {taken}: {remedy} by it."
    return hint


def _uses_transposed_jacobian(lines: Lines) -> bool:
    """A rule should give Jᵀu. Ju is the slope of f in the direction u, which can be measured."""
    claim, u = lines.claim, lines.upstream
    if claim.elementwise or u.shape != claim.x.shape:
        return False
    forward = Claim(
        lambda t: claim.f(claim.x + t * u),
        lambda t, v: np.asarray(v.ravel() @ lines.claimed),
        np.zeros(()),
    )
    rng = np.random.default_rng(1)
    outcomes = [compare_elsewhere(forward, rng) for _ in range(2)]
    return all(found and found.telling and found.finding != WRONG for found in outcomes)


def name_shape_mistake(claim: Claim, error: WrongShape, rng: Any) -> tuple[str, str]:
    """As `name_mistake`, for a gradient that does not have the shape of its input."""
    found, wanted = error.found.shape, error.wanted
    hint = f"It has shape {found}, but must have shape {wanted}."
    if error.remedy:
        return "shape", f"{hint} {error.remedy}"

    def mended_by(mend: Callable[[np.ndarray], np.ndarray]) -> bool:
        def gradient(x: np.ndarray, upstream: np.ndarray) -> np.ndarray:
            try:
                return claim.gradient(x, upstream)
            except WrongShape as wrong:
                mended = mend(wrong.found).reshape(wanted)
                if wrong.axes is None:
                    return mended
                return np.tensordot(upstream, mended, wrong.axes).reshape(x.shape)

        return _holds(replace(claim, gradient=gradient), rng)

    if found[::-1] == wanted and mended_by(np.transpose):
        return "transposed", f"{hint} Its transpose is right."
    if error.found.size == np.prod(wanted):
        return "shape", hint + " Reshaped, it is right." * mended_by(np.asarray)
    if broadcasts(wanted, found):
        padded = (1,) * (len(found) - len(wanted)) + wanted
        axes = tuple(
            a for a, size in enumerate(found) if size != padded[a] or a < len(found) - len(wanted)
        )
        over = f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
        hint += f" An input that is broadcast is used many times: a sum over {over} is missing."
        hint += " With that sum, it is right." * mended_by(lambda g: g.sum(axes))
    return "shape", hint


def mean_counts(arrays: Sequence[Any]) -> dict[int, str]:
    """The numbers by which a mean over these arrays might divide, and what each is."""
    counts: dict[int, str] = {}
    shapes = [shape for shape in map(shape_of, arrays) if shape]
    for shape in shapes:
        counts.setdefault(shape[0], f"the batch size (the length of an array of shape {shape})")
    for shape in shapes:
        counts.setdefault(int(np.prod(shape)), f"the size of an array of shape {shape}")
        for size in shape[1:]:
            counts.setdefault(size, f"the length of an axis of an array of shape {shape}")
    return counts

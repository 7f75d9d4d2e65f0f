"""The verdict on a whole gradient: which elements are tested, and at which points."""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.random import Generator

from .claim import OUT_OF_DOMAIN, Claim, WeightedSum, perturbed, random_factors, same
from .elements import (
    AGREES,
    EDGE,
    KINK,
    KINKS_MEET,
    NOT_FINITE,
    RANDOM,
    ROUNDING,
    UNSTABLE,
    WRONG,
    ZERO,
    Outcome,
    judge,
)
from .finite_differences import PRECISE, Slopes, finite

DIRECTIONS = 3


def compare(claim: Claim, rng: Generator) -> Outcome:
    """Test a claim at its x. A kink can hide a mistake, so then test beside it too."""
    outcome = _compare_at_point(claim, rng)
    no_gradient = outcome.verdict == WRONG and any(_kinks_meet(outcome, rng) for _ in range(3))
    on_kink = outcome.verdict in (KINK, KINKS_MEET) or outcome.slopes.kink.any()
    if no_gradient or (on_kink and outcome.verdict < RANDOM):
        beside = compare_elsewhere(replace(claim, x=perturbed(claim.x, 1e-3, rng)), rng)
        if beside and beside.verdict == WRONG:
            return outcome if no_gradient else beside
        if beside and no_gradient:
            outcome.verdict = outcome.verdicts[outcome.verdicts == WRONG] = KINKS_MEET
    return outcome


def compare_elsewhere(claim: Claim, rng: Generator) -> Outcome | None:
    """Test a claim at a point of our own choice, which the function is free to refuse."""
    try:
        return replace(_compare_at_point(claim, rng), moved=True)
    except OUT_OF_DOMAIN:
        return None


def retest_small_elements(outcome: Outcome, rng: Generator) -> Outcome:
    """Test slopes that were too small to measure at points nearer to 0, where less saturates."""
    claim, verdicts = outcome.function.claim, outcome.verdicts
    if outcome.verdict > ROUNDING or not (outcome.informative or claim.scale):
        return outcome
    for quick, factor in product((True, False), (0.2, 1e-2, 1e-4)):
        small = np.flatnonzero((verdicts == ZERO) | (verdicts == ROUNDING))
        if not len(small) or (not quick and outcome.verdict != ROUNDING):
            break
        nearer = replace(claim, x=np.asarray(factor * perturbed(claim.x, 0.01, rng)))
        try:
            function = WeightedSum(nearer, claim.f(nearer.x), outcome.function.upstream)
        except OUT_OF_DOMAIN:
            continue
        if same(function.claimed, outcome.function.claimed):  # it may be a stored array
            break
        there = judge(function, outcome.elements[small], rng, quick)
        if there.verdict == WRONG:
            return replace(there, moved=True)
        verdicts[small[there.verdicts == AGREES]] = AGREES
        outcome.retested += int((there.verdicts == AGREES).sum())
        outcome.verdict = int(verdicts.max())
    return outcome


def _compare_at_point(claim: Claim, rng: Generator) -> Outcome:
    def is_random(repeats: int) -> bool:
        return not all(same(claim.f(claim.x), out) for _ in range(repeats))

    out = claim.f(claim.x)
    function = WeightedSum(claim, out, random_factors(rng, out.shape))
    if is_random(min(claim.repeats, 1)):
        return Outcome(function, np.arange(0), Slopes(0), np.arange(0), RANDOM)
    outcome = _compare_elements(function, rng)
    # A rule must be linear in upstream. One that clips it or drops its sign is not.
    upstream, expected = -64 * function.upstream, -64 * function.claimed
    if outcome.verdict != WRONG and not same(claim.gradient(claim.x, upstream).ravel(), expected):
        other = _compare_elements(WeightedSum(claim, out, upstream), rng)
        outcome = other if other.verdict == WRONG else outcome
    if is_random(claim.repeats):  # dropout on a few numbers often draws the same mask twice
        outcome.verdict = RANDOM
    elif not function.all_finite:
        outcome.verdict = max(outcome.verdict, NOT_FINITE)
    return outcome


def _kinks_meet(outcome: Outcome, rng: Generator) -> bool:
    """Whether f has partial derivatives but no gradient, so that a mismatch shows no mistake.

    The median of three equal numbers does not change with any one of them, yet does with two.
    """
    function, partial, elements = outcome.function, outcome.slopes, outcome.elements
    if function.claim.elementwise or len(elements) < 2 or not np.isfinite(outcome.claimed).all():
        return False
    weights, direction = random_factors(rng, elements.shape), np.zeros(function.x.size)
    direction[elements] = weights
    expected = partial.slope @ weights
    found = function.directional_derivative(direction, expected)
    error = found.error[0] + (partial.error + PRECISE * abs(partial.slope)) @ abs(weights)
    return bool(found.kink[0] or abs(found.slope[0] - expected) > error)


def _compare_elements(function: WeightedSum, rng: Generator) -> Outcome:
    """Test every element if that is cheap. Otherwise test a sample, and random directions."""
    claim = function.claim
    if claim.elementwise or claim.x.size <= claim.budget:
        return judge(function, np.arange(claim.x.size), rng)

    size = finite(abs(claim.x.ravel()))
    size = np.maximum(size, size.mean() or 1.0) * np.isfinite(claim.x.ravel() + function.claimed)
    # In a direction that moves all elements, large slopes hide the errors of small ones. So the
    # elements are also moved in groups, within which the slopes differ by a factor of 100 at most.
    effect = finite(abs(function.claimed)) * size
    group = np.minimum(np.log10((effect.max() or 1.0) / effect) // 2, 8)
    group[effect == 0] = 9
    groups = [group == number for number in np.unique(group)]

    outcome = judge(function, _sample(function, groups, rng), rng)
    for mask in [None] * DIRECTIONS + (groups if len(groups) > 1 else []):
        if outcome.verdict == WRONG:
            break
        direction = size * random_factors(rng, size.shape) / 4 * (1 if mask is None else mask)
        verdict = _judge_direction(function, direction, quick=mask is not None)
        if direction.any() and (verdict == WRONG or (mask is None and verdict in (EDGE, UNSTABLE))):
            suspect = _bisect(function, direction, verdict)
            again = judge(function, np.union1d(outcome.elements, [suspect]), rng)
            outcome = replace(again, verdict=max(again.verdict, outcome.verdict))
        if mask is None:  # only an element can fail: a direction may have crossed a kink
            unconfirmed = KINKS_MEET if KINK in outcome.verdicts else UNSTABLE
            outcome.verdict = max(outcome.verdict, unconfirmed if verdict == WRONG else verdict)
        outcome.groups = len(groups)
    return outcome


def _sample(function: WeightedSum, groups: list[np.ndarray], rng: Generator) -> np.ndarray:
    """Some elements of each input, one of each group, the largest, and one that is not finite."""
    claim, claimed = function.claim, function.claimed
    bounds = np.array([*claim.starts, claim.x.size])
    inputs = rng.permutation(np.flatnonzero(np.diff(bounds)))
    inputs = np.resize(inputs, max(min(claim.budget // 2, 32), 2))
    chosen = [rng.choice(np.flatnonzero(mask)) for mask in groups]
    chosen += [finite(abs(claimed)).argmax(), np.isfinite(claimed).argmin()]
    return np.union1d(rng.integers(bounds[inputs], bounds[inputs + 1]), chosen)


def _judge_direction(function: WeightedSum, direction: np.ndarray, quick: bool) -> int:
    terms = (function.claimed * direction)[direction != 0]
    slopes = function.directional_derivative(direction, terms.sum(), quick)
    # The terms have random signs, so the typical size of their sum is their norm.
    typical, error = np.linalg.norm(terms), slopes.error[0]
    if slopes.edge[0] or slopes.kink[0]:
        return EDGE if slopes.edge[0] else KINK
    if slopes.distance(terms.sum())[0] > error + function.tolerance * typical + 1e-13:
        return WRONG
    if error <= max(PRECISE * typical if typical else 1e-9, 1e-8 * function.claim.scale):
        return AGREES
    return ROUNDING if error <= 30 * slopes.rounding[0] else UNSTABLE


def _bisect(function: WeightedSum, direction: np.ndarray, verdict: int) -> int:
    """Halve a direction that got this verdict, until one element is left."""
    suspects = np.flatnonzero(direction)
    while len(suspects) > 1:
        first, second = np.array_split(suspects, 2)
        half = np.zeros_like(direction)
        half[first] = direction[first]
        suspects = first if _judge_direction(function, half, True) == verdict else second
    return int(suspects[0])

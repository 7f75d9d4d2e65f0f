"""The verdict on a claim.

`judge` gives each element a verdict, on its own scale. `compare` chooses the elements and the
points at which to do so. The claim as a whole gets the worst verdict of its elements.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from .claim import OUT_OF_DOMAIN, Claim, random_factors, same
from .finite_differences import PRECISE, TOLERANCE, Slopes, finite

DIRECTIONS = 3


class Verdict(IntEnum):
    """From the best to the worst. Up to KINK they pass, WRONG fails, the rest are inconclusive."""

    AGREES = 0  # the claim matches a slope that is known to 0.1%
    ZERO = 1  # the claim and the slope are both 0, as far as float64 can tell
    KINK = 2  # the claim lies between the two one-sided derivatives
    ROUNDING = 3  # rounding errors hide the slope
    KINKS_MEET = 4  # several kinks coincide, and the chain rule need not hold
    UNSTABLE = 5  # the estimate depends on the step size
    EDGE = 6  # f is undefined on one side
    NOT_FINITE = 7  # f is NaN or infinite
    RANDOM = 8  # f gives different results for the same input
    WRONG = 9


@dataclass
class Outcome:
    """A verdict for each of the `elements` (flat indices) of x that were tested."""

    claim: Claim
    elements: np.ndarray
    slopes: Slopes
    verdicts: np.ndarray
    verdict: int  # on the claim as a whole
    groups: int = 0  # if x was sampled: in how many groups its elements were also moved together
    retested: int = 0  # how many elements were too small to measure, and agreed nearer to 0

    @property
    def claimed(self) -> np.ndarray:
        return self.claim.claimed[self.elements]

    @property
    def wrong(self) -> bool:
        return self.verdict == Verdict.WRONG

    @property
    def worst(self) -> int:
        """The place in `elements` of the one that shows the verdict best."""
        miss = np.nan_to_num(abs(self.claimed - self.slopes.slope), nan=np.inf)
        return int(np.lexsort((miss, self.verdicts))[-1])

    @property
    def informative(self) -> bool:
        """Whether a mistake in the formula would have shown: some slope is known, and not 0."""
        return bool(self.slopes.precise.any())


# --- Single elements ---


def judge(claim: Claim, elements: np.ndarray, quick: bool = False) -> Outcome:
    """Measure some partial derivatives, and compare each with the claim."""
    slopes, claimed = claim.slopes(elements, quick), claim.claimed[elements]
    is_finite, kink = np.isfinite(claimed), slopes.kink
    differs = ~slopes.allow(claimed, claim.tolerance) & np.isfinite(slopes.error)
    error, by_rounding = slopes.error, slopes.error <= 30 * slopes.rounding
    if (differs & is_finite).any():
        excused = differs & _claim_is_rounded(claim, elements, slopes, differs)
        error = np.where(excused, slopes.distance(claimed), error)
        differs, by_rounding = differs & ~excused, by_rounding | excused

    # 0 has no scale of its own, so it takes that of the other slopes, or of those nearby.
    scale = max(finite(abs(claim.claimed)).max(initial=0.0), claim.scale)
    zero = (abs(claimed) <= 1e-13 * scale) & (error <= 1e-8 * scale)
    stationary = (error <= 1e-8 * slopes.nearby) | ((claimed == 0) & (error <= 1e-9))
    zero |= stationary & (error <= slopes.error)

    # Each line overrides those above it.
    verdicts = np.full(len(elements), Verdict.UNSTABLE)
    verdicts[by_rounding | (error <= 1e-4 * scale)] = Verdict.ROUNDING
    verdicts[is_finite & zero] = Verdict.ZERO
    verdicts[is_finite & (error <= PRECISE * abs(claimed))] = Verdict.AGREES
    verdicts[kink] = Verdict.KINK
    verdicts[differs] = Verdict.UNSTABLE
    # A NaN is a mistake only where f has a slope that is clearly finite.
    has_slope = slopes.error <= PRECISE * (1 + abs(slopes.slope) + abs(slopes.gap))
    wrong = differs & np.where(is_finite, ~slopes.ambiguous, has_slope & claim.all_finite)
    verdicts[wrong & np.isfinite(claim.x.ravel()[elements])] = Verdict.WRONG
    if not claim.elementwise:
        verdicts[differs & kink & is_finite] = Verdict.KINKS_MEET
    verdicts[slopes.edge] = Verdict.EDGE
    return Outcome(claim, elements, slopes, verdicts, int(verdicts.max(initial=0)))


def _claim_is_rounded(
    claim: Claim, elements: np.ndarray, slopes: Slopes, differs: np.ndarray
) -> np.ndarray:
    """Where the difference may be a rounding error of the claim, which is computed in floats."""
    claimed, size = claim.claimed[elements], abs(claim.x.ravel()[elements])
    miss = slopes.distance(claimed)
    excused = miss <= 8 * _noise_of_claim(claim, elements, differs * slopes.step / 100)
    # The claim shares the rounding errors of f.
    excused |= miss <= finite(10 * np.broadcast_to(claim.noise, claim.x.size)[elements] / size)

    # σ(40) − 1 rounds to 0, and shows no noise. So small a difference counts only if it stays the
    # same fraction of the slope when x moves, which a rounding error does not.
    last_digits = 1e-13 if claim.tolerance == TOLERANCE else 1e-6  # of float64, or of float32
    tiny = differs & (miss <= last_digits * abs(claim.upstream).max())
    systematic = slopes.precise
    if tiny.any() and not (differs & ~tiny & ~excused).any():
        other, ratio = claim.at(claim.near(1e-3)), claimed / slopes.slope
        again = other.claimed[elements] / other.slopes(elements).slope if other else np.nan
        systematic &= (abs(again - ratio) < PRECISE * abs(ratio - 1)) & (claimed != 0)
    return excused | (tiny & ~systematic)


def _noise_of_claim(claim: Claim, elements: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The rounding error of the claimed gradient, within `reach` of each element.

    Over so short a distance a smooth gradient is linear, and what is left of it is noise. All the
    points lie on one side of x, since a gradient may also jump at a tie.
    """
    noise, step = np.zeros(len(elements)), np.zeros_like(claim.x)
    for by in np.logspace(-15, -1, 8):
        length = np.minimum(by * abs(claim.x.flat[elements]), reach)
        step.flat[elements] = finite(length * random_factors(claim.rng, length.shape))
        with suppress(*OUT_OF_DOMAIN):
            points = (np.asarray(claim.x + t * step) for t in (0.63, 1, 2))
            a, b, c = (claim.gradient(x, claim.upstream).flat[elements] for x in points)
            noise = np.fmax(noise, abs((a - b) + 0.37 * (c - b)))
    return noise


# --- At which points ---


def compare(claim: Claim) -> Outcome:
    """Test a claim at its x. A kink can hide a mistake, so then test beside it too."""
    outcome = compare_at_point(claim)
    no_gradient = outcome.wrong and any(_kinks_meet(outcome) for _ in range(3))
    on_kink = outcome.verdict in (Verdict.KINK, Verdict.KINKS_MEET) or outcome.slopes.kink.any()
    if no_gradient or (on_kink and outcome.verdict < Verdict.RANDOM):
        moved = claim.at(claim.near(1e-3))
        beside = moved and compare_at_point(moved)
        if beside and beside.wrong:
            return outcome if no_gradient else beside
        if beside and no_gradient:
            outcome.verdict = Verdict.KINKS_MEET
            outcome.verdicts[outcome.verdicts == Verdict.WRONG] = Verdict.KINKS_MEET
    return outcome


def compare_at_point(claim: Claim) -> Outcome:
    # Dropout on a few numbers often draws the same mask twice, so f is run again several times.
    if not all(same(claim.f(claim.x), claim.out) for _ in range(claim.repeats)):
        return Outcome(claim, np.arange(0), Slopes(0), np.arange(0), Verdict.RANDOM)
    outcome = _compare_elements(claim)
    if not outcome.wrong and not claim.is_linear(-64):  # it may clip the upstream, or drop its sign
        other = _compare_elements(replace(claim, weights=-64 * claim.upstream))
        outcome = other if other.wrong else outcome
    if not claim.all_finite:
        outcome.verdict = max(outcome.verdict, Verdict.NOT_FINITE)
    return outcome


def _kinks_meet(outcome: Outcome) -> bool:
    """Whether f has partial derivatives but no gradient, so that a mismatch shows no mistake.

    The median of three equal numbers does not change with any one of them, yet does with two.
    """
    claim, partial, elements = outcome.claim, outcome.slopes, outcome.elements
    if claim.elementwise or len(elements) < 2 or not np.isfinite(outcome.claimed).all():
        return False
    weights, direction = random_factors(claim.rng, elements.shape), np.zeros(claim.x.size)
    direction[elements] = weights
    line = claim.along(direction)
    line.claimed = np.array([partial.slope @ weights])
    found = line.slopes(np.arange(1))
    error = found.error + (partial.error + PRECISE * abs(partial.slope)) @ abs(weights)
    return bool(found.kink | (abs(found.slope - line.claimed) > error))


def retest_small_elements(outcome: Outcome) -> Outcome:
    """Test slopes that were too small to measure at points nearer to 0, where less saturates."""
    claim, verdicts = outcome.claim, outcome.verdicts
    if outcome.verdict > Verdict.ROUNDING or not (outcome.informative or claim.scale):
        return outcome
    is_small = ~outcome.slopes.precise | (abs(outcome.slopes.slope) < PRECISE)
    for factor in (0.2, 1e-2, 1e-4):
        small = np.flatnonzero(is_small & np.isin(verdicts, (Verdict.ZERO, Verdict.ROUNDING)))
        nearer = claim.at(claim.near(0.01, factor)) if len(small) else None
        if nearer and not same(nearer.claimed, claim.claimed):  # it may be a stored array
            there = judge(nearer, outcome.elements[small], quick=True)
            if there.wrong:
                return there
            agreed = small[there.verdicts == Verdict.AGREES]
            verdicts[agreed] = Verdict.AGREES
            outcome.verdict, outcome.retested = verdicts.max(), outcome.retested + len(agreed)
    return outcome


# --- Which elements ---


def _compare_elements(claim: Claim) -> Outcome:
    """Test every element if that is cheap. Otherwise test a sample, and random directions."""
    if claim.elementwise or claim.x.size <= claim.budget:
        return judge(claim, np.arange(claim.x.size))

    size = finite(abs(claim.x.ravel()))
    size = np.maximum(size, size.mean() or 1.0) * np.isfinite(claim.x.ravel() + claim.claimed)
    # In a direction that moves all elements, large slopes hide the errors of small ones. So the
    # elements are also moved in groups, within which the slopes differ by a factor of 100 at most.
    effect = finite(abs(claim.claimed)) * size
    group = np.minimum(-np.log10(effect / effect.max() + 1e-20) // 2, 8)
    group[effect == 0] = 9
    groups = [group == number for number in np.unique(group)]

    outcome = judge(claim, _sample(claim, groups))
    for mask in [None] * DIRECTIONS + (groups if len(groups) > 1 else []):
        if outcome.wrong:
            break
        lengths = size / 4 if mask is None else size / 4 * mask
        verdict = _judge_direction(claim, lengths, quick=mask is not None)
        if verdict == Verdict.WRONG or (mask is None and verdict >= Verdict.UNSTABLE):
            suspect = _bisect(claim, lengths, verdict)
            again = judge(claim, np.union1d(outcome.elements, [suspect]))
            outcome = replace(again, verdict=max(again.verdict, outcome.verdict))
        if mask is None:  # only an element can fail: a direction may have crossed a kink
            doubt = Verdict.KINKS_MEET if Verdict.KINK in outcome.verdicts else Verdict.UNSTABLE
            outcome.verdict = max(outcome.verdict, doubt if verdict == Verdict.WRONG else verdict)
        outcome.groups = len(groups)
    return outcome


def _sample(claim: Claim, groups: list[np.ndarray]) -> np.ndarray:
    """Some elements of each input, one of each group, the largest, and one that is not finite."""
    bounds, rng = np.array([*claim.starts, claim.x.size]), claim.rng
    inputs = rng.permutation(np.flatnonzero(np.diff(bounds)))
    inputs = np.resize(inputs, max(min(claim.budget // 2, 32), 2))
    chosen = [rng.choice(np.flatnonzero(mask)) for mask in groups]
    chosen += [finite(abs(claim.claimed)).argmax(), np.isfinite(claim.claimed).argmin()]
    return np.union1d(rng.integers(bounds[inputs], bounds[inputs + 1]), chosen)


def _judge_direction(claim: Claim, lengths: np.ndarray, quick: bool) -> int:
    """The verdict on a random direction, in which each element moves by about its length."""
    if not lengths.any():
        return Verdict.AGREES
    # Terms of random sign can cancel, and leave a slope too small to measure. So take the steepest.
    drawn = [lengths * random_factors(claim.rng, lengths.shape) for _ in range(3)]
    line = claim.along(max(drawn, key=lambda direction: abs(finite(claim.claimed) @ direction)))
    verdict = judge(line, np.arange(1), quick).verdict
    return Verdict.KINK if verdict == Verdict.KINKS_MEET else verdict


def _bisect(claim: Claim, lengths: np.ndarray, verdict: int) -> int:
    """Halve a direction that got this verdict, until one element is left."""
    suspects = np.flatnonzero(lengths)
    while len(suspects) > 1:
        first, second = np.array_split(suspects, 2)
        half = np.zeros_like(lengths)
        half[first] = lengths[first]
        suspects = first if _judge_direction(claim, half, True) == verdict else second
    return int(suspects[0])

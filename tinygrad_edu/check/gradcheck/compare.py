"""Hold a claimed gradient against measured slopes, and come to a verdict."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .claim import OUT_OF_DOMAIN, Claim, Lines, nudged, random_factors, same
from .finite_differences import EPS, SHARP, Slopes

DIRECTIONS = 3

# What can be found of one element, from the best to the worst.
AGREES, KINK, ROUNDING, BESIDE_KINK, UNSETTLED, EDGE, NOT_FINITE, RANDOM, WRONG = range(9)


@dataclass
class Outcome:
    """What was found for each of the `elements` (flat indices) of x that were tested."""

    lines: Lines
    elements: np.ndarray
    slopes: Slopes
    findings: np.ndarray
    finding: int  # of the claim as a whole
    directions: int = 0  # how many random directions stood in for the other elements
    moved: bool = False  # the test was made at another point than the user's

    @property
    def claimed(self) -> np.ndarray:
        return self.lines.claimed[self.elements]

    @property
    def worst(self) -> int:
        """The place in `elements` of the one that shows the finding best."""
        miss = np.nan_to_num(abs(self.claimed - self.slopes.slope), nan=np.inf)
        return int(np.lexsort((miss, self.findings))[-1])

    @property
    def has_kink(self) -> bool:
        return self.finding in (KINK, BESIDE_KINK) or bool(self.slopes.kink.any())

    @property
    def telling(self) -> bool:
        """Whether a mistake in the formula would have shown: some slope is known, and not 0."""
        return bool(self.slopes.sharp.any())


def compare(claim: Claim, rng: Any) -> Outcome:
    """Test a claim at its x. Where x is on a kink, which hides mistakes, test beside it too."""
    outcome = _compare_at_point(claim, rng)
    excusable = outcome.finding == WRONG and any(_kinks_meet(outcome, rng) for _ in range(3))
    if excusable or (outcome.finding < RANDOM and outcome.has_kink):
        beside = compare_elsewhere(replace(claim, x=nudged(claim.x, 1e-3, rng)), rng)
        if beside and beside.finding == WRONG:
            return outcome if excusable else beside
        if beside and excusable:
            outcome.finding = outcome.findings[outcome.findings == WRONG] = BESIDE_KINK
    return outcome


def _kinks_meet(outcome: Outcome, rng: Any) -> bool:
    """Whether f has no gradient here, so that its partial derivatives convict no one.

    The median of three equal numbers does not change with any one of them, yet does with two.
    """
    lines, partial = outcome.lines, outcome.slopes
    if (
        lines.claim.elementwise
        or len(outcome.elements) < 2
        or not np.isfinite(outcome.claimed).all()
    ):
        return False
    weights, direction = random_factors(rng, outcome.elements.shape), np.zeros(lines.x.size)
    direction[outcome.elements] = weights
    expected, doubt = partial.slope @ weights, partial.error @ abs(weights)
    found = lines.along(direction, expected)
    doubt += found.error[0] + SHARP * abs(partial.slope) @ abs(weights)
    return bool(found.kink[0] or abs(found.slope[0] - expected) > doubt)


def compare_elsewhere(claim: Claim, rng: Any) -> Outcome | None:
    """Test a claim at a point of our own choice, which the function is free to refuse."""
    try:
        return replace(_compare_at_point(claim, rng), moved=True)
    except OUT_OF_DOMAIN:
        return None


def _compare_at_point(claim: Claim, rng: Any) -> Outcome:
    out = claim.f(claim.x)
    lines = Lines(claim, out, random_factors(rng, out.shape))
    if not _repeats(claim, out, min(claim.repeats, 1)):
        return Outcome(lines, np.arange(0), Slopes(0), np.arange(0), RANDOM)
    outcome = _compare_lines(lines, rng)
    if outcome.finding != WRONG:
        # A rule must be linear in upstream. One that clips it or drops its sign is not.
        turned = claim.gradient(claim.x, -64 * lines.upstream).ravel()
        if not same(turned, -64 * lines.claimed):
            other = _compare_lines(Lines(claim, out, -64 * lines.upstream), rng)
            outcome = other if other.finding == WRONG else outcome
    # Dropout on a few numbers often draws the same mask twice.
    if not _repeats(claim, out, claim.repeats):
        outcome.finding = RANDOM
    elif not lines.all_finite:
        outcome.finding = max(outcome.finding, NOT_FINITE)
    return outcome


def _repeats(claim: Claim, out: np.ndarray, times: int) -> bool:
    return all(same(claim.f(claim.x), out) for _ in range(times))


def _compare_lines(lines: Lines, rng: Any) -> Outcome:
    claim = lines.claim
    if claim.elementwise or claim.x.size <= claim.budget:
        return judge(lines, np.arange(claim.x.size), rng)

    # Too many elements to move one at a time. A random direction moves them all at once.
    outcome = judge(lines, _sample(lines, rng), rng)
    x = claim.x.ravel()
    size = np.where(np.isfinite(x), abs(x), 0.0)
    size = np.maximum(size, size.mean() or 1.0) * np.isfinite(x) * np.isfinite(lines.claimed)
    while outcome.finding != WRONG and outcome.directions < DIRECTIONS:
        outcome.directions += 1
        direction = size * random_factors(rng, x.shape) / 4
        finding = _judge_direction(lines, direction)
        if finding in (WRONG, EDGE, UNSETTLED):
            culprit = _narrow_down(lines, direction, finding)
            again = judge(lines, np.union1d(outcome.elements, [culprit]), rng)
            if finding == WRONG and again.finding != WRONG:  # only an element can convict
                finding = BESIDE_KINK if KINK in again.findings else UNSETTLED
            finding = max(finding, again.finding)
            return replace(again, finding=finding, directions=outcome.directions)
        outcome.finding = max(outcome.finding, finding)
    return outcome


def _sample(lines: Lines, rng: Any) -> np.ndarray:
    """Some elements of each input, the one with the largest gradient, and one with a NaN."""
    claim, count = lines.claim, max(min(lines.claim.budget // 2, 32), 2)
    bounds = np.array([*claim.starts, claim.x.size])
    inputs = np.resize(rng.permutation(np.flatnonzero(np.diff(bounds))), count)
    drawn = rng.integers(bounds[inputs], bounds[inputs + 1])
    finite = np.isfinite(lines.claimed)
    return np.union1d(drawn, [np.argmax(np.where(finite, abs(lines.claimed), 0)), finite.argmin()])


def _judge_direction(lines: Lines, direction: np.ndarray, hasty: bool = False) -> int:
    terms = (lines.claimed * direction)[direction != 0]
    claimed = terms.sum()
    slopes = lines.along(direction, claimed, hasty)
    if slopes.edge[0]:
        return EDGE
    # The terms of the slope have random signs, so its usual size is the root of their squares.
    usual = np.linalg.norm(terms)
    if slopes.kink[0]:
        return KINK
    if slopes.distance(claimed)[0] > slopes.error[0] + lines.agree * usual + 1e-13:
        return WRONG
    if slopes.error[0] <= max(SHARP * usual, 1e-9 if usual == 0 else 0, 1e-8 * lines.claim.scale):
        return AGREES
    return ROUNDING if slopes.error[0] <= 30 * slopes.rounding[0] else UNSETTLED


def _narrow_down(lines: Lines, direction: np.ndarray, finding: int) -> int:
    """Halve a direction that shows a fault, until one element is left. The caller tries that."""
    low, high = 0, len(direction)
    while high - low > 1:
        middle, half = (low + high) // 2, np.zeros_like(direction)
        half[low:middle] = direction[low:middle]
        in_half = _judge_direction(lines, half, hasty=finding == WRONG) == finding
        low, high = (low, middle) if in_half else (middle, high)
    return low


def judge(lines: Lines, elements: np.ndarray, rng: Any) -> Outcome:
    """Measure some partial derivatives, and say for each what became of the claim."""
    slopes, claimed = lines.along_elements(elements), lines.claimed[elements]
    finite, kink = np.isfinite(claimed), slopes.kink
    differs = ~slopes.allow(claimed, lines.agree) & np.isfinite(slopes.error)
    error, rounding = slopes.error, slopes.error <= 30 * slopes.rounding
    if (differs & finite).any():
        excused = differs & _claim_is_rounded(lines, elements, slopes, differs, rng)
        error = np.where(excused, slopes.distance(claimed), error)
        differs, rounding = differs & ~excused, rounding | excused

    # An element is settled if its error is small beside its own slope, or the gradient's largest.
    largest = abs(lines.claimed[np.isfinite(lines.claimed)]).max(initial=0.0)
    stationary = 1e-8 * slopes.nearby * (error <= slopes.error)  # as cos is at π
    negligible = np.maximum(stationary, max(1e-4 * largest, 1e-8 * lines.claim.scale))
    settled = (error <= SHARP * abs(claimed)) | (error <= negligible)
    settled |= (claimed == 0) & (error <= 1e-9) & ~(error > slopes.error)
    findings = np.where(rounding, ROUNDING, UNSETTLED)
    findings[settled & finite] = AGREES
    findings[kink] = KINK
    findings[differs] = UNSETTLED

    # A NaN is a mistake only where f has a slope that is plainly finite.
    plain = lines.all_finite & (slopes.error <= SHARP * (1 + abs(slopes.slope) + abs(slopes.gap)))
    wrong = differs & np.where(finite, ~slopes.arguable, plain)
    findings[wrong & np.isfinite(lines.x.ravel()[elements])] = WRONG
    if not lines.claim.elementwise:  # where kinks meet, the chain rule may leave the two slopes
        findings[differs & kink & finite] = BESIDE_KINK
    findings[slopes.edge] = EDGE
    return Outcome(lines, elements, slopes, findings, int(findings.max(initial=AGREES)))


def _claim_is_rounded(
    lines: Lines, elements: np.ndarray, slopes: Slopes, differs: np.ndarray, rng: Any
) -> np.ndarray:
    """Where the difference may be rounding in the claim, which is itself a float computation."""
    claim, claimed = lines.claim, lines.claimed[elements]
    miss, wobble = slopes.distance(claimed), np.zeros(len(elements))
    # 1/x − 1/x need not be 0. If a change in the last bit of x moves the claim, that is rounding.
    for _ in range(6):
        x = np.asarray(claim.x * (1 + 2 * EPS * random_factors(rng, claim.x.shape)))
        try:
            moved = claim.gradient(x, lines.upstream).ravel()[elements]
        except OUT_OF_DOMAIN:
            continue
        wobble = np.fmax(wobble, abs(moved - claimed))
    slight = np.maximum(abs(slopes.slope), 1.0) * SHARP / 10  # unlike a claim that jumps at a tie
    size = abs(claim.x.ravel()[elements])
    slight += np.where(size > 0, 1e3 * np.max(lines.noise) / size, 0.0)
    excused = miss <= np.minimum(4 * wobble, slight)

    # σ(40) − 1 rounds to 0, and does not wobble. A miss that small counts only if it stays the
    # same share of the slope when x moves, which rounding does not.
    tiny = differs & (miss <= 1e-13 * abs(lines.upstream).max())
    if tiny.any() and not (differs & ~tiny & ~excused).any():
        beside = replace(claim, x=nudged(claim.x, 1e-3, rng))
        try:
            other = Lines(beside, claim.f(beside.x), lines.upstream)
        except OUT_OF_DOMAIN:
            return excused | tiny
        ratio = claimed / slopes.slope
        drift = other.claimed[elements] / other.along_elements(elements).slope - ratio
        tiny &= ~((abs(drift) < SHARP * abs(ratio - 1)) & (claimed != 0) & slopes.sharp)
        return excused | tiny
    return excused | (tiny & ~slopes.sharp)

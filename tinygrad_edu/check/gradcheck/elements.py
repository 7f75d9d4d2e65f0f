"""The verdict on single elements of a gradient. Each is judged on its own scale."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from .claim import OUT_OF_DOMAIN, WeightedSum, perturbed, random_factors
from .finite_differences import PRECISE, Slopes, finite

# The verdicts, from the best to the worst. Up to KINK they pass, WRONG fails, and the ones
# between are inconclusive.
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

    function: WeightedSum
    elements: np.ndarray
    slopes: Slopes
    verdicts: np.ndarray
    verdict: int  # on the claim as a whole
    groups: int = 0  # if x was sampled: in how many groups its elements were also moved together
    retested: int = 0  # how many elements were too small to measure, and agreed nearer to 0
    moved: bool = False  # the test was made at another point than the user's

    @property
    def claimed(self) -> np.ndarray:
        return self.function.claimed[self.elements]

    @property
    def worst(self) -> int:
        """The place in `elements` of the one that shows the verdict best."""
        miss = np.nan_to_num(abs(self.claimed - self.slopes.slope), nan=np.inf)
        return int(np.lexsort((miss, self.verdicts))[-1])

    @property
    def informative(self) -> bool:
        """Whether a mistake in the formula would have shown: some slope is known, and not 0."""
        return bool(self.slopes.precise.any())


def judge(
    function: WeightedSum, elements: np.ndarray, rng: Generator, quick: bool = False
) -> Outcome:
    """Measure some partial derivatives, and compare each with the claim."""
    slopes, claimed = function.partial_derivatives(elements, quick), function.claimed[elements]
    is_finite, kink = np.isfinite(claimed), slopes.kink
    differs = ~slopes.allow(claimed, function.tolerance) & np.isfinite(slopes.error)
    error, by_rounding = slopes.error, slopes.error <= 30 * slopes.rounding
    if (differs & is_finite).any():
        excused = differs & _claim_is_rounded(function, elements, slopes, differs, rng)
        error = np.where(excused, slopes.distance(claimed), error)
        differs, by_rounding = differs & ~excused, by_rounding | excused

    # 0 has no scale of its own, so it takes that of the other slopes, or of those nearby.
    scale = max(finite(abs(function.claimed)).max(initial=0.0), function.claim.scale)
    zero = (abs(claimed) <= 1e-13 * scale) & (error <= 1e-8 * scale)
    stationary = (error <= 1e-8 * slopes.nearby) | ((claimed == 0) & (error <= 1e-9))
    zero |= stationary & (error <= slopes.error)

    # Each line overrides those above it.
    verdicts = np.where(by_rounding | (error <= 1e-4 * scale), ROUNDING, UNSTABLE)
    verdicts[is_finite & zero] = ZERO
    verdicts[is_finite & (error <= PRECISE * abs(claimed))] = AGREES
    verdicts[kink] = KINK
    verdicts[differs] = UNSTABLE
    # A NaN is a mistake only where f has a slope that is clearly finite.
    has_slope = slopes.error <= PRECISE * (1 + abs(slopes.slope) + abs(slopes.gap))
    wrong = differs & np.where(is_finite, ~slopes.ambiguous, has_slope & function.all_finite)
    verdicts[wrong & np.isfinite(function.x.ravel()[elements])] = WRONG
    if not function.claim.elementwise:
        verdicts[differs & kink & is_finite] = KINKS_MEET
    verdicts[slopes.edge] = EDGE
    return Outcome(function, elements, slopes, verdicts, int(verdicts.max(initial=AGREES)))


def _claim_is_rounded(
    function: WeightedSum, elements: np.ndarray, slopes: Slopes, differs: np.ndarray, rng: Generator
) -> np.ndarray:
    """Where the difference may be a rounding error of the claim, which is computed in floats."""
    claim, upstream, claimed = function.claim, function.upstream, function.claimed[elements]
    miss, size = slopes.distance(claimed), abs(claim.x.ravel()[elements])
    noise, noise_of_f = _measure_noise(function, rng)
    # A gradient also jumps at a tie. That is no noise, unless it is small or f is as noisy.
    limit = np.maximum(abs(slopes.slope), 1.0) * PRECISE / 10
    limit += finite((1e3 * np.max(function.noise) + 10 * noise_of_f[elements]) / size)
    excused = miss <= np.minimum(8 * noise[elements], limit)
    if claim.rules_confirmed:  # then the rounding error inside f is known, and the claim shares it
        excused |= miss <= finite(10 * function.noise / size)

    # σ(40) − 1 rounds to 0, and shows no noise. So small a difference counts only if it stays the
    # same fraction of the slope when x moves, which a rounding error does not.
    tiny = differs & (miss <= 1e-13 * abs(upstream).max())
    if not tiny.any() or (differs & ~tiny & ~excused).any():
        return excused | (tiny & ~slopes.precise)
    nearby = replace(claim, x=perturbed(claim.x, 1e-3, rng))
    try:
        other = WeightedSum(nearby, claim.f(nearby.x), upstream)
    except OUT_OF_DOMAIN:
        return excused | tiny
    ratio = claimed / slopes.slope
    drift = other.claimed[elements] / other.partial_derivatives(elements).slope - ratio
    systematic = (abs(drift) < PRECISE * abs(ratio - 1)) & (claimed != 0) & slopes.precise
    return excused | (tiny & ~systematic)


def _measure_noise(function: WeightedSum, rng: Generator) -> np.ndarray:
    """The rounding errors of the claimed gradient and of f, for each element of x.

    Over a very short distance a smooth function is linear. What is left of it is noise.
    """
    x, noise = function.x, np.zeros((2, function.x.size))

    def changes(step: np.ndarray) -> np.ndarray:
        moved = np.asarray(x + step)
        of_claim = function.claim.gradient(moved, function.upstream).ravel() - function.claimed
        return np.array(np.broadcast_arrays(of_claim, function.change(moved)))

    for by in np.logspace(-15, -7, 7):
        step = finite(x * by * random_factors(rng, x.shape))
        with suppress(*OUT_OF_DOMAIN):
            noise = np.fmax(noise, abs(0.37 * changes(step) + changes(-0.37 * step)))
    return noise

"""Measure slopes by finite differences, and say how far each can be trusted.

No one step suits every function: a long step feels the curvature, and a short one the rounding.
So each slope is measured on a ladder of ever shorter steps, and the rung on which neighbouring
steps agree best is taken. How well they agree is the error.

Everything here works on many lines at once. Rungs run along axis 0, and lines along axis 1.
"""

from collections.abc import Callable

import numpy as np

EPS = float(np.finfo(float).eps)
AGREE = 1e-6  # a relative difference below this is no mistake: constants get typed with 7 digits
SHARP = 1e-3  # a slope is known once its relative error is below this
RATIO = 3.7  # between rungs. Not 2 or 4, whose steps would fall in with a period or with rounding
RUNGS = 24
MOST_LADDERS = 5000

# (which lines, a signed step for each) -> how much the function changes on each line
Change = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Slopes:
    """The slope on each line. At a kink, the two sides have `slope` ± `gap` / 2."""

    def __init__(self, lines: int) -> None:
        self.slope, self.gap, self.error = np.zeros((3, lines))
        self.rounding = np.zeros(lines)  # the part of the error that rounding accounts for
        self.nearby = np.zeros(lines)  # how steep the function is a long step away
        self.edge = np.zeros(lines, bool)  # the function is undefined on one side
        self.arguable = np.zeros(lines, bool)  # steps of some other length bear the claim out

    @property
    def kink(self) -> np.ndarray:
        return abs(self.gap) * SHARP > self.error

    @property
    def sharp(self) -> np.ndarray:
        return self.error + abs(self.gap) < SHARP * abs(self.slope)

    def distance(self, claimed: np.ndarray) -> np.ndarray:
        """How far a claim lies outside the slopes of the two sides."""
        return np.maximum(abs(claimed - self.slope) - abs(self.gap) / 2, 0)

    def allow(self, claimed: np.ndarray, agree: float = AGREE) -> np.ndarray:
        return self.distance(claimed) <= self.error + agree * (abs(self.slope) + abs(self.gap))


def measure(
    change: Change, x: np.ndarray, noise: np.ndarray, claimed: np.ndarray, hasty: bool = False
) -> Slopes:
    """The slopes of lines that start at `x`, where the function has a rounding error of `noise`.

    The slope that is `claimed` never sways a measurement. It only ends the work early: most
    claims are right, and a few short steps show it. If `hasty`, they may also show it wrong.
    """
    size, found = np.where(np.isfinite(x), abs(x), 0.0), Slopes(len(x))
    short = 1e-6 + 1e-9 * size  # stays clear of kinks close by
    lines = np.flatnonzero(~_confirmed_by_one_step(change, short, noise, claimed, found))
    if not len(lines):
        return found
    negligible = max(1e-9, 1e-8 * _finite(abs(claimed), 0.0).max())  # as for a dead unit's weight
    for longest in (1e-3 + 1e-7 * size, short):
        claim, steps = claimed[lines], longest[lines] / RATIO ** np.arange(3.0)[:, None]
        flat = _climb(change, lines, steps, noise[lines], claim, found)
        miss = (abs(claimed - found.slope) + abs(found.gap) + found.error)[lines]
        rounding = np.minimum(found.rounding[lines], SHARP / 10 * abs(claim))  # a cautious bound
        done = (miss <= AGREE * abs(claim) + rounding) | (flat & (claim == 0) & (miss < negligible))
        if hasty:
            done |= (found.sharp & (found.distance(claimed) > 10 * found.error))[lines]
        left = ~(done & np.isfinite(claim))
        lines, miss = lines[left], miss[left]
        if not len(lines):
            return found
    if len(lines) > MOST_LADDERS:  # the most suspicious get a ladder, and only they can fail
        found.arguable[:] = True
        suspicion = np.nan_to_num(miss / found.rounding[lines], nan=np.inf)
        lines = lines[np.argsort(-suspicion, kind="stable")[:MOST_LADDERS]]
    _climb(change, lines, _ladder(size[lines]), noise[lines], claimed[lines], found)
    return found


def _confirmed_by_one_step(
    change: Change, h: np.ndarray, noise: np.ndarray, claimed: np.ndarray, found: Slopes
) -> np.ndarray:
    """The central difference, into `found`. No wrong claim matches it to six digits by luck."""
    lines = np.arange(len(h))
    right, left = change(lines, h) / h, change(lines, -h) / -h
    found.slope[:], found.rounding[:] = (right + left) / 2, 4 * noise / h
    found.error[:] = abs(right - left) + found.rounding
    size = abs(found.slope)
    return (abs(claimed - found.slope) <= AGREE * size) & (found.error < SHARP / 10 * size)


def _ladder(size: np.ndarray) -> np.ndarray:
    """Steps from a third of x (or of 1) down to the last digits of x."""
    shrink = RATIO ** -np.arange(float(RUNGS))[:, None]
    steps = 0.3 * np.maximum(size, 1.0) * shrink
    small = (size > 0) & (size < 0.01)  # log at 1e-9 needs steps far below 1e-9, and exp far above
    if small.any():
        lower = np.minimum(steps[-1] / RATIO, 0.3 * size) * shrink
        lower[~small | (lower < 32 * EPS * size)] = np.nan
        steps = np.concatenate([steps, lower[~np.isnan(lower).all(axis=1)]])
    return steps


def _climb(
    change: Change,
    lines: np.ndarray,
    h: np.ndarray,
    noise: np.ndarray,
    claimed: np.ndarray,
    found: Slopes,
) -> np.ndarray:
    """Measure `lines` with the steps `h`, into `found`. Returns which of them are flat."""
    right = np.array([change(lines, step) for step in h]) / h
    left = np.array([change(lines, -step) for step in h]) / -h

    # Richardson's extrapolation to a step of 0. The mean of the two sides is off by a term in
    # h², and the gap between them by a term in h.
    ratio, mean, gap = h[:-1] / h[1:], (right + left) / 2, right - left
    slope = mean[1:] + (mean[1:] - mean[:-1]) / (ratio**2 - 1)
    gap = gap[1:] + (gap[1:] - gap[:-1]) / (ratio - 1)
    unrest = abs(slope[1:] - slope[:-1]) + abs(gap[1:] - gap[:-1])
    slope, gap, step = slope[1:], gap[1:], h[2:]

    # Rungs can agree by luck. But whatever disturbs a short step disturbs the longer ones too.
    unrest = np.maximum(unrest, _over_shorter(np.fmax, _finite(unrest * step, np.nan)) / step)
    still = (right == 0) & (left == 0)
    flat = still[:-2] & still[1:-1] & still[2:]
    # In log(1 + tiny) nothing moves, and the rounding to blame is that of the 1.
    noise = np.where(flat, np.maximum(noise, EPS), noise + 1e-320)
    rounding = 4 * (noise / step + EPS * (abs(right[2:]) + abs(left[2:])))
    error = _finite(2 * unrest + rounding, np.inf)
    width = _finite(error + abs(gap) / 2, np.inf)

    best = (0 if len(h) == 3 else _best_rung(slope, width, flat), np.arange(len(lines)))
    found.slope[lines], found.gap[lines], found.error[lines] = slope[best], gap[best], error[best]
    found.rounding[lines] = rounding[best]
    if len(h) == 3:
        return flat[best]

    found.nearby[lines] = _finite(np.minimum(abs(right[0]), abs(left[0])), 0.0)
    found.edge[lines] = np.isnan(right).all(axis=0) | np.isnan(left).all(axis=0)
    dissent = (width < abs(slope) / 4) & (abs(slope - slope[best]) > width + width[best])
    # Heavy rounding makes stairs: flat from close by, though they rise as claimed.
    stairs = flat[best] & (abs(mean - claimed) < abs(claimed) / 4)
    found.arguable[lines] = (dissent & (abs(claimed - slope) <= width)).any(0) | stairs.any(0)

    # If even the shortest step changes f a lot, it jumps, or swings faster than floats can follow.
    moves = _finite(np.maximum(abs(right), abs(left)) * h, np.nan)
    least, most = np.fmin.reduce(moves), np.fmax.reduce(moves)
    rough = (least > SHARP * most) & (most > 1e3 * EPS)
    found.error[lines[rough]] = np.inf
    found.rounding[lines[rough & (least < 1e3 * noise[0])]] = np.inf
    return flat[best]


def _best_rung(slope: np.ndarray, width: np.ndarray, flat: np.ndarray) -> np.ndarray:
    def contradicted_by(known: np.ndarray) -> np.ndarray:
        low = _over_shorter(np.fmax, np.where(known, slope - 4 * width, np.nan))
        high = _over_shorter(np.fmin, np.where(known, slope + 4 * width, np.nan))
        return (slope + width < low) | (slope - width > high)

    # Long steps stride over the waves of x + sin x, so shorter steps overrule them.
    sharp, clear = width < SHARP * abs(slope), width < abs(slope) / 20
    overruled = contradicted_by(sharp) | (contradicted_by(clear) & ~sharp)
    # But steps too short to change the result at all say nothing against a clear slope.
    overruled |= flat & clear.any(axis=0)
    return np.where(overruled, np.inf, width).argmin(axis=0)


def _over_shorter(extreme: np.ufunc, values: np.ndarray) -> np.ndarray:
    """For each rung, the extreme of its own value and those of all shorter steps."""
    return extreme.accumulate(values[::-1])[::-1]


def _finite(values: np.ndarray, otherwise: float) -> np.ndarray:
    return np.where(np.isfinite(values), values, otherwise)

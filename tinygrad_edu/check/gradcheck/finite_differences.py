"""Estimate derivatives by finite differences, each with a bound on its error.

No one step size suits every function: a long step has a truncation error, and a short one a
rounding error. So a slope is measured with ever shorter steps, and the step size at which
neighbouring estimates agree best is taken. How well they agree is the error.

Many slopes are measured at once. Step sizes run along axis 0, and slopes along axis 1.
"""

from collections.abc import Callable

import numpy as np

EPS = float(np.finfo(float).eps)
TOLERANCE = 1e-6  # relative. It is no smaller because constants get typed with 7 digits
PRECISE = 1e-3  # a slope counts as known once its relative error is below this
RATIO = 3.7  # between step sizes. Powers of 2 would coincide with periods and with rounding
MAX_SEARCHES = 5000  # for how many slopes all step sizes are tried

# (which slopes, a signed step for each) -> the change of the function for each
Change = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Slopes:
    """Measured slopes. At a kink, the two one-sided derivatives are `slope` ± `gap` / 2."""

    def __init__(self, count: int) -> None:
        self.slope, self.gap, self.error = np.zeros((3, count))
        self.rounding = np.zeros(count)  # the part of the error that is due to rounding
        self.step = np.zeros(count)  # the step size that gave the estimate
        self.nearby = np.zeros(count)  # how steep the function is a long step away
        self.edge = np.zeros(count, bool)  # the function is undefined on one side
        self.ambiguous = np.zeros(count, bool)  # another step size supports the claimed slope

    @property
    def kink(self) -> np.ndarray:
        return abs(self.gap) * PRECISE > self.error

    @property
    def precise(self) -> np.ndarray:
        return self.error + abs(self.gap) < PRECISE * abs(self.slope)

    def distance(self, claimed: np.ndarray) -> np.ndarray:
        """How far a claimed slope lies outside the two one-sided derivatives."""
        return np.maximum(abs(claimed - self.slope) - abs(self.gap) / 2, 0)

    def allow(self, claimed: np.ndarray, tolerance: float) -> np.ndarray:
        return self.distance(claimed) <= self.error + tolerance * (abs(self.slope) + abs(self.gap))


def measure(
    change: Change, x: np.ndarray, noise: np.ndarray, claimed: np.ndarray, quick: bool = False
) -> Slopes:
    """The slopes at `x` of a function whose values have a rounding error of `noise`.

    The `claimed` slopes never change an estimate. They only end the work early: most claims are
    right, and a few steps show it. If `quick`, a slope that rounding hides is not pursued either.
    """
    size, found = finite(abs(x)), Slopes(len(x))

    # 1. One central difference. No wrong claim matches it to six digits by chance.
    which, short = np.arange(len(x)), 1e-6 + 1e-9 * size
    right, left = change(which, short) / short, change(which, -short) / -short
    central, central_error = (right + left) / 2, abs(right - left) + 4 * noise / short
    found.slope[:], found.error[:], found.rounding[:] = central, central_error, 4 * noise / short
    matches = abs(claimed - central) <= TOLERANCE * abs(central)
    which = which[~(matches & (central_error < PRECISE / 10 * abs(central)))]

    # 2. Three long steps, which suit a small slope. Then three short ones, for a kink close by.
    # Long steps can pass over a narrow peak, so the first estimate must not contradict them.
    contradicted = abs(claimed - central) > central_error + PRECISE * abs(central)
    scale = finite(abs(claimed)).max(initial=0.0)
    for longest in (1e-3 + 1e-7 * size, short):
        if not len(which):
            return found
        table = Table(change, which, longest[which] / RATIO ** np.arange(3.0)[:, None], noise)
        table.copy_row(0, found)
        miss = abs(claimed - found.slope) + abs(found.gap) + found.error
        slack = np.minimum(3 * finite(found.rounding), np.inf if quick else abs(claimed) / 1e4)
        done = (miss <= TOLERANCE * abs(claimed) + slack) & np.isfinite(claimed) & ~contradicted
        zero = (abs(claimed) <= 1e-13 * scale) & (miss < max(1e-9, 1e-8 * scale))
        done[which] |= table.flat[0] & zero[which]  # such as a dead or saturated unit's weight
        if quick or len(which) > 64:  # a clear miss at two step sizes needs no further search
            doubt = found.error + abs(found.slope - central) + abs(found.slope) * PRECISE / 100
            done |= found.precise & (found.distance(claimed) > 100 * doubt)
        which = which[~done[which]]

    # 3. All step sizes. If too many slopes are left, only the most suspicious can fail.
    which = which[np.argsort(-np.nan_to_num(miss / found.rounding, nan=np.inf)[which])]
    found.ambiguous[which[MAX_SEARCHES:]] = True
    if len(which := which[:MAX_SEARCHES]):
        Table(change, which, _all_steps(size[which]), noise).copy_best(claimed[which], found)
    return found


def _all_steps(size: np.ndarray) -> np.ndarray:
    """Step sizes from a third of x (or of 1) down to the last digits of x."""
    shrink = RATIO ** -np.arange(24.0)[:, None]
    steps = 0.3 * np.maximum(size, 1.0) * shrink
    small = (size > 0) & (size < 0.01)  # log at 1e-9 needs steps far below 1e-9, and exp far above
    lower = np.minimum(steps[-1] / RATIO, 0.3 * size) * shrink
    lower[~small | (lower < 32 * EPS * size)] = np.nan
    return np.concatenate([steps, lower[~np.isnan(lower).all(axis=1)]])


class Table:
    """Estimates of the slopes `which`, with the step sizes `h`. Three steps make one estimate."""

    def __init__(self, change: Change, which: np.ndarray, h: np.ndarray, noise: np.ndarray) -> None:
        self.which, self.h = which, h
        self.right = right = np.array([change(which, step) for step in h]) / h
        self.left = left = np.array([change(which, -step) for step in h]) / -h

        # Richardson extrapolation to a step of 0. The central difference is off by a term in h²,
        # and the gap between the two sides by a term in h.
        ratio, central, gap = h[:-1] / h[1:], (right + left) / 2, right - left
        slope = central[1:] + (central[1:] - central[:-1]) / (ratio**2 - 1)
        gap = gap[1:] + (gap[1:] - gap[:-1]) / (ratio - 1)
        spread = abs(slope[1:] - slope[:-1]) + abs(gap[1:] - gap[:-1])
        self.slope, self.gap, step = slope[1:], gap[1:], h[2:]

        # Estimates can agree by chance. But noise that shows at a short step is in longer ones too.
        spread = np.maximum(spread, _over_shorter(np.fmax, finite(spread * step, np.nan)) / step)
        unchanged = (right == 0) & (left == 0)
        self.flat = unchanged[:-2] & unchanged[1:-1] & unchanged[2:]
        # log(1 + tiny) does not change at all, and its rounding error is that of the 1.
        self.noise = np.maximum(noise[which], np.where(self.flat, EPS, 1e-320))
        self.rounding = 4 * (self.noise / step + EPS * (abs(right[2:]) + abs(left[2:])))
        self.error = finite(2 * spread + self.rounding, np.inf)

    def copy_row(self, row: int | np.ndarray, found: Slopes) -> None:
        which, best = self.which, (row, np.arange(len(self.which)))
        found.slope[which], found.gap[which] = self.slope[best], self.gap[best]
        found.error[which], found.rounding[which] = self.error[best], self.rounding[best]
        found.step[which] = self.h[2:][best]

    def copy_best(self, claimed: np.ndarray, found: Slopes) -> None:
        """Take the estimate with the least error that no shorter step contradicts."""
        which, slope, right, left = self.which, self.slope, self.right, self.left
        width = finite(self.error + abs(self.gap) / 2, np.inf)
        # Long steps miss the oscillation of x + sin x, so shorter steps take precedence.
        precise = width < PRECISE * abs(slope)
        low = _over_shorter(np.fmax, np.where(precise, slope - 4 * width, np.nan))
        high = _over_shorter(np.fmin, np.where(precise, slope + 4 * width, np.nan))
        rejected = (slope + width < low) | (slope - width > high)
        # But steps too short to change the result at all are no evidence against a measured slope.
        rejected |= self.flat & (width < abs(slope) / 20).any(axis=0)
        row = np.where(rejected, np.inf, width).argmin(axis=0)
        self.copy_row(row, found)
        found.nearby[which] = finite(np.minimum(abs(right[0]), abs(left[0])))
        found.edge[which] = np.isnan(right).all(axis=0) | np.isnan(left).all(axis=0)

        # Rounding inside f turns it into a staircase or a sawtooth. Short steps measure one piece,
        # and the error rises abruptly at the step size that reaches the next. So two step sizes can
        # give two slopes, and a claim that matches either is not called wrong.
        best = row, np.arange(len(which))
        apart, miss = abs(slope - slope[best]), abs(claimed - slope)
        second = (width < abs(slope) / 4) & (apart > width + width[best]) & (miss <= width)
        abrupt = (self.error[:-1] > 1e3 * self.error[1:]).any(axis=0)
        second |= abrupt & (np.maximum(width, miss) < apart / 4)
        stairs = self.flat[best] & (abs((right + left) / 2 - claimed) < abs(claimed) / 4)
        found.ambiguous[which] = second.any(axis=0) | stairs.any(axis=0)

        # If even the shortest step changes f a lot, it jumps, or oscillates too fast for floats.
        changes = finite(np.maximum(abs(right), abs(left)) * self.h, np.nan)
        least, most = np.fmin.reduce(changes), np.fmax.reduce(changes)
        jumps = (least > PRECISE * most) & (most > 1e3 * EPS)
        found.error[which[jumps]] = np.inf
        found.rounding[which[jumps & (least < 1e3 * self.noise[0])]] = np.inf


def _over_shorter(extreme: np.ufunc, values: np.ndarray) -> np.ndarray:
    """For each step size, the extreme of its own value and those of all shorter steps."""
    return extreme.accumulate(values[::-1])[::-1]


def finite(values: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    return np.where(np.isfinite(values), values, otherwise)

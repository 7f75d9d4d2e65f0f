"""A claim about a gradient, and the lines through x along which it can be tested.

A function with many outputs is tested as the single number Σ upstream · f(x). Its gradient is what
a backward rule returns for that upstream.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...engine import broadcasts
from ...engine.arrays import unbroadcast
from .finite_differences import AGREE, EPS, Slopes, measure

# How a function says that a point is outside its domain. Any other error is a bug, and is raised.
OUT_OF_DOMAIN = (ValueError, ArithmeticError, AssertionError, IndexError)


@dataclass
class Claim:
    """The claim that `gradient(x, upstream)` is the gradient of Σ upstream · f(x)."""

    f: Callable[[np.ndarray], np.ndarray]
    gradient: Callable[[np.ndarray, np.ndarray], np.ndarray]
    x: np.ndarray
    elementwise: bool = False  # each output depends on one element of x alone
    budget: int = 256  # with more elements than this, x is sampled
    repeats: int = 32  # how often f is run again to see whether it is random
    starts: tuple[int, ...] = (0,)  # where each input begins, if x is several laid end to end
    noise: Callable[[np.ndarray, np.ndarray], float] | None = None  # the rounding inside f
    agree: float = AGREE
    scale: float = 0.0  # the size of the gradients of f's other inputs


class WrongShape(Exception):
    """A gradient came in a shape that cannot be compared."""

    def __init__(
        self, found: np.ndarray, wanted: tuple[int, ...], axes: int | None = None, remedy: str = ""
    ) -> None:
        self.found, self.wanted, self.remedy = found, wanted, remedy
        self.axes = axes  # over how many it is yet to be multiplied by upstream; None for a rule


def random_factors(rng: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Numbers of either sign, well away from 0 and ±1, where a mistake could hide."""
    drawn = rng.uniform(-1.0, 1.0, shape)
    return np.asarray(drawn + np.copysign(1.25, drawn))


def nudged(x: np.ndarray, by: float, rng: Any) -> np.ndarray:
    """A point close to x, on no kink that x is on."""
    size = np.where(np.isfinite(x) & (x != 0), abs(x), 1.0)
    return np.asarray(x + by * size * random_factors(rng, x.shape))


def same(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b))).all())


def is_elementwise(f: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> bool:
    """Whether moving some elements of x leaves the outputs of all the others as they were."""
    out = f(x)
    if not broadcasts(x.shape, out.shape):
        return False
    numbers = np.arange(x.size).reshape(x.shape)
    moved = x + 1e-4 * (abs(x) + (x == 0)) * (1.5 + np.sin(numbers))
    for bit in range(max(x.size - 1, 0).bit_length()):  # any two elements differ in some bit
        for side in (0, 1):
            mask = (numbers >> bit) & 1 == side
            try:
                after = f(np.where(mask, moved, x))
            except OUT_OF_DOMAIN:
                return False
            others = np.broadcast_to(~mask, out.shape)
            if after.shape != out.shape or not same(after[others], out[others]):
                return False
    return True


class Lines:
    """Σ upstream · f around the claim's x. Outputs that are not finite there are left out."""

    def __init__(self, claim: Claim, out: np.ndarray, upstream: np.ndarray) -> None:
        self.claim, self.x = claim, claim.x
        self.finite = np.isfinite(out)
        self.all_finite = bool(self.finite.all())
        self.out = np.where(self.finite, out, 0.0).astype(float)
        self.upstream = np.where(self.finite, upstream, 0.0)
        self.claimed = claim.gradient(self.x, self.upstream).ravel()
        self.agree = max(claim.agree, 1e-4 if out.dtype == np.float32 else 0.0)

        # f is rounded, and so is x + step, which moves f by the slope times that rounding.
        self.eps = float(np.finfo(out.dtype).eps)
        self.noise = self.eps * self._total(abs(self.upstream * self.out))
        self.noise += claim.noise(self.x, self.upstream) if claim.noise else 0.0
        noise_of_x = EPS * abs(self.x.ravel() * self.claimed)
        self.noise_of_x = np.where(np.isfinite(noise_of_x), noise_of_x, 0.0)

    def _total(self, terms: np.ndarray) -> Any:
        if not self.claim.elementwise:
            return terms.sum()
        return np.ravel(unbroadcast(terms, self.x.shape))

    def _change(self, moved: np.ndarray) -> Any:
        try:
            out = self.claim.f(moved.reshape(self.x.shape))
        except OUT_OF_DOMAIN:
            out = None
        if out is None or out.shape != self.out.shape:
            out = np.full(self.out.shape, np.nan)
        terms = self.upstream * (out - self.out)  # subtract first: less is lost to rounding
        return self._total(terms if self.all_finite else np.where(self.finite, terms, 0.0))

    def along_elements(self, elements: np.ndarray) -> Slopes:
        """The partial derivatives for some elements of x, given by their flat indices."""
        flat = self.x.ravel()

        def move(which: Any, step: Any) -> Any:
            moved = flat.copy()
            moved[which] += step
            return self._change(moved)

        def alone(element: int, step: float) -> float:
            return move(element, step)[element] if self.claim.elementwise else move(element, step)

        def change(lines: np.ndarray, steps: np.ndarray) -> np.ndarray:
            which, skip = elements[lines], np.isnan(steps)
            if self.claim.elementwise:  # one call of f serves them all, unless one makes it raise
                changes = move(which, np.where(skip, 0.0, steps))[which]
                if len(which) > self.claim.budget or not np.isnan(changes).all():
                    return np.where(skip, np.nan, changes)
            pairs = zip(which.tolist(), steps.tolist(), strict=True)
            return np.array([math.nan if math.isnan(h) else alone(i, h) for i, h in pairs])

        noise = (self.noise + self.noise_of_x)[elements]
        return measure(change, flat[elements], noise, self.claimed[elements])

    def along(self, direction: np.ndarray, expected: float, hasty: bool = False) -> Slopes:
        """The slope in one direction."""
        flat, moving = self.x.ravel(), direction != 0
        noise = np.array([self.noise + np.linalg.norm(self.noise_of_x[moving])])

        def change(lines: np.ndarray, steps: np.ndarray) -> np.ndarray:
            return np.array([self._change(flat + steps[0] * direction)])

        return measure(change, np.ones(1), noise, np.array([expected]), hasty)

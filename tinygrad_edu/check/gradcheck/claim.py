"""A claimed gradient, and the scalar function on which finite differences can test it.

A function with many outputs is tested as the single number Σ upstream · f(x), for a random
upstream. The gradient of that number is what a backward rule returns: a vector-Jacobian product.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ...engine import broadcasts
from ...engine.arrays import unbroadcast
from .finite_differences import EPS, TOLERANCE, Slopes, finite, measure

# How a function says that a point is outside its domain. Any other error is a bug, and is raised.
OUT_OF_DOMAIN = (ValueError, ArithmeticError, AssertionError, IndexError)
FLOAT32_TOLERANCE = 1e-4

ArrayFunction = Callable[[np.ndarray], np.ndarray]


@dataclass
class Claim:
    """The claim that `gradient(x, upstream)` is the gradient of Σ upstream · f(x)."""

    f: ArrayFunction
    gradient: Callable[[np.ndarray, np.ndarray], np.ndarray]
    x: np.ndarray
    elementwise: bool = False  # each output depends on one element of x alone
    budget: int = 256  # with more elements than this, x is sampled
    repeats: int = 30  # how often f is run again to see whether it is random
    starts: tuple[int, ...] = (0,)  # where each input begins, if x is several laid end to end
    noise: Callable[[np.ndarray, np.ndarray], float] | None = None  # the rounding error inside f
    tolerance: float = TOLERANCE
    rules_confirmed: bool = False  # f is a graph, and each op's rule has passed by itself
    scale: float = 0.0  # the size of the gradients of f's other inputs


@dataclass
class WrongShape(Exception):
    """A gradient came in a shape that cannot be compared."""

    found: np.ndarray
    wanted: tuple[int, ...]
    axes: int | None = None  # over how many it is yet to be multiplied by upstream; None for a rule
    remedy: str = ""


def random_factors(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Numbers of either sign, well away from 0, which would hide a mistake."""
    drawn = rng.uniform(-1.0, 1.0, shape)
    return np.asarray(drawn + np.copysign(1.25, drawn))


def perturbed(x: np.ndarray, by: float, rng: Generator) -> np.ndarray:
    """A random point at a relative distance of about `by` from x."""
    size = np.where(np.isfinite(x) & (x != 0), abs(x), 1.0)
    return np.asarray(x + by * size * random_factors(rng, x.shape))


def same(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b))).all())


def is_elementwise(f: ArrayFunction, x: np.ndarray) -> bool:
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


class WeightedSum:
    """Σ upstream · f around the claim's x. Outputs that are not finite there are left out."""

    def __init__(self, claim: Claim, out: np.ndarray, upstream: np.ndarray) -> None:
        self.claim, self.x = claim, claim.x
        self.finite = np.isfinite(out)
        self.all_finite = bool(self.finite.all())
        self.out = finite(out).astype(float)
        self.upstream = np.where(self.finite, upstream, 0.0)
        self.claimed = claim.gradient(self.x, self.upstream).ravel()
        self.tolerance = FLOAT32_TOLERANCE if out.dtype == np.float32 else claim.tolerance

        # f is rounded, and so is x + step, which moves f by the slope times that rounding.
        self.noise = float(np.finfo(out.dtype).eps) * self._total(abs(self.upstream * self.out))
        self.noise += claim.noise(self.x, self.upstream) if claim.noise else 0.0
        self.noise_of_x = finite(EPS * abs(self.x.ravel() * self.claimed))

    def _total(self, terms: np.ndarray) -> np.ndarray:
        """The sum. For an elementwise f, one sum for each element of x."""
        return np.ravel(unbroadcast(terms, self.x.shape)) if self.claim.elementwise else terms.sum()

    def change(self, moved: np.ndarray) -> np.ndarray:
        """How much the sum changes from x to a flat point `moved`. NaN outside the domain."""
        try:
            out = self.claim.f(moved.reshape(self.x.shape))
        except OUT_OF_DOMAIN:
            out = None
        if out is None or out.shape != self.out.shape:
            out = np.full(self.out.shape, np.nan)
        terms = self.upstream * (out - self.out)  # subtract first: less is lost to rounding
        return self._total(terms if self.all_finite else np.where(self.finite, terms, 0.0))

    def partial_derivatives(self, elements: np.ndarray, quick: bool = False) -> Slopes:
        """The slopes for some elements of x, given by their flat indices."""
        flat = self.x.ravel()

        def move(which: np.ndarray | int, step: np.ndarray | float) -> np.ndarray:
            moved = flat.copy()
            moved[which] += step
            return self.change(moved)[which] if self.claim.elementwise else self.change(moved)

        def change(which: np.ndarray, steps: np.ndarray) -> np.ndarray:
            if self.claim.elementwise:  # one call of f serves them all, unless one makes it raise
                changes = move(elements[which], finite(steps))
                if len(which) > self.claim.budget or not np.isnan(changes).all():
                    return np.where(np.isnan(steps), np.nan, changes)
            pairs = zip(elements[which].tolist(), steps.tolist(), strict=True)
            return np.array([math.nan if math.isnan(h) else move(i, h) for i, h in pairs])

        noise = (self.noise + self.noise_of_x)[elements]
        quick = quick or self.claim.rules_confirmed
        return measure(change, flat[elements], noise, self.claimed[elements], quick)

    def directional_derivative(
        self, direction: np.ndarray, expected: float, quick: bool = False
    ) -> Slopes:
        def change(which: np.ndarray, steps: np.ndarray) -> np.ndarray:
            return np.array([self.change(self.x.ravel() + steps[0] * direction)])

        noise = self.noise + np.linalg.norm(self.noise_of_x[direction != 0])
        return measure(change, np.ones(1), np.array([noise]), np.array([expected]), quick)

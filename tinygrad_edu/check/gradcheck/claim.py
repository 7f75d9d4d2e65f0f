"""A claimed gradient, and the scalar function on which finite differences can test it.

A function with many outputs is tested as the single number Σ upstream · f(x), for a random
upstream. The gradient of that number is what a backward rule returns: a vector-Jacobian product.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...engine import Generator, broadcasts
from ...engine.arrays import unbroadcast
from .finite_differences import EPS, TOLERANCE, Slopes, finite, measure

# How a function says that a point is outside its domain. Any other error is a bug, and is raised.
OUT_OF_DOMAIN = (ValueError, ArithmeticError, AssertionError, IndexError)
FLOAT32_TOLERANCE = 1e-4

ArrayFunction = Callable[[np.ndarray], np.ndarray]
Gradient = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of x and the upstream


@dataclass(eq=False)
class Claim:
    """The claim that `gradient(x, upstream)` is the gradient of Σ upstream · f(x).

    Outputs that are not finite at x are left out of the sum.
    """

    f: ArrayFunction
    gradient: Gradient
    x: np.ndarray
    rng: Generator
    name: Callable[[int], str] = str  # from a flat index to a name such as "W[1, 2]"
    weights: np.ndarray | None = None  # the upstream, if it is not to be random
    elementwise: bool = False  # each output depends on one element of x alone
    budget: int = 256  # with more elements than this, x is sampled
    repeats: int = 30  # how often f is run again to see whether it is random
    starts: tuple[int, ...] = (0,)  # where each input begins, if x is several laid end to end
    inner_noise: Callable[[np.ndarray, np.ndarray], float] = lambda x, upstream: 0.0
    tolerance: float = TOLERANCE
    rules_confirmed: bool = False  # f is a graph, and each op's rule has passed by itself
    scale: float = 0.0  # the size of the gradients of f's other inputs
    moved: bool = False  # x is our own choice, and not the user's

    def __post_init__(self) -> None:
        self.out = self.f(self.x)
        if self.weights is None or self.weights.shape != self.out.shape:
            self.weights = random_factors(self.rng, self.out.shape)
        self.finite = np.isfinite(self.out)
        self.all_finite = bool(self.finite.all())
        self.upstream = np.where(self.finite, self.weights, 0.0)
        if self.out.dtype == np.float32:
            self.tolerance = FLOAT32_TOLERANCE

    @cached_property
    def claimed(self) -> np.ndarray:
        return self.gradient(self.x, self.upstream).ravel()

    @cached_property
    def noise(self) -> np.ndarray:
        """The rounding error of the sum: that of the result of f, and that inside f."""
        size = self._total(abs(self.upstream * self.out))
        return float(np.finfo(self.out.dtype).eps) * size + self.inner_noise(self.x, self.upstream)

    @property
    def noise_of_x(self) -> np.ndarray:
        """x + step is rounded too, which moves f by the slope times that rounding."""
        return finite(EPS * abs(self.x.ravel() * self.claimed))

    def _total(self, terms: np.ndarray) -> np.ndarray:
        """The sum. For an elementwise f, one sum for each element of x."""
        terms = terms if self.all_finite else np.where(self.finite, terms, 0.0)
        return np.ravel(unbroadcast(terms, self.x.shape)) if self.elementwise else terms.sum()

    def is_linear(self, factor: float) -> bool:
        """Whether this multiple of the upstream gives that multiple of the gradient."""
        scaled = self.gradient(self.x, factor * self.upstream).ravel()
        return same(scaled, factor * self.claimed, within=1e-300)

    def change(self, moved: np.ndarray) -> np.ndarray:
        """How much the sum changes from x to a flat point `moved`. NaN outside the domain."""
        try:
            out = self.f(moved.reshape(self.x.shape))
        except OUT_OF_DOMAIN:
            out = None
        if out is None or out.shape != self.out.shape:
            out = np.full(self.out.shape, np.nan)
        # Subtract first: less is lost to rounding.
        return self._total(self.upstream * np.subtract(out, self.out, dtype=float))

    def slopes(self, elements: np.ndarray, quick: bool = False) -> Slopes:
        """The partial derivatives for some elements of x, given by their flat indices."""
        flat = self.x.ravel()

        def move(which: np.ndarray | int, step: np.ndarray | float) -> np.ndarray:
            moved = flat.copy()
            moved[which] += step
            return self.change(moved)[which] if self.elementwise else self.change(moved)

        def change(which: np.ndarray, steps: np.ndarray) -> np.ndarray:
            if self.elementwise:  # one call of f serves them all, unless one makes it raise
                changes = move(elements[which], finite(steps))
                if len(which) > self.budget or not np.isnan(changes).all():
                    return np.where(np.isnan(steps), np.nan, changes)
            pairs = zip(elements[which].tolist(), steps.tolist(), strict=True)
            return np.array([math.nan if math.isnan(h) else move(i, h) for i, h in pairs])

        noise, quick = (self.noise + self.noise_of_x)[elements], quick or self.rules_confirmed
        return measure(change, flat[elements], noise, self.claimed[elements], quick)

    def near(self, by: float, factor: float = 1.0) -> np.ndarray:
        """A random point at a relative distance of about `by` from `factor` · x."""
        size = np.where(np.isfinite(self.x) & (self.x != 0), abs(self.x), 1.0)
        return np.asarray(factor * (self.x + by * size * random_factors(self.rng, self.x.shape)))

    def at(self, x: np.ndarray) -> "Claim | None":
        """The same claim at a point of our own choice, or None if f or the gradient refuses it."""
        try:
            claim = replace(self, x=x, moved=True)
            # f may have looked elementwise only because it was flat at the user's point.
            if claim.elementwise and not is_elementwise(claim.f, x):
                return None
            claim.claimed = claim.gradient(x, claim.upstream).ravel()
            return claim
        except OUT_OF_DOMAIN:
            return None

    def along(self, direction: np.ndarray) -> "Claim":
        """What this claim says of f on a line, which passes through x at t = 1."""
        moving = direction != 0
        noise = self.inner_noise(self.x, self.upstream) + np.linalg.norm(self.noise_of_x[moving])

        def point(t: np.ndarray) -> np.ndarray:
            return self.x + (t - 1) * direction.reshape(self.x.shape)

        def slope(t: np.ndarray, upstream: np.ndarray) -> np.ndarray:
            gradient = self.claimed if t == 1 else self.gradient(point(t), upstream).ravel()
            return np.asarray(gradient[moving] @ direction[moving])

        line = replace(self, f=lambda t: self.f(point(t)), gradient=slope, x=np.ones(()))
        line.inner_noise = lambda t, upstream: float(noise)
        return line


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


def same(a: np.ndarray, b: np.ndarray, within: float = 0.0) -> bool:
    if a.shape != b.shape:
        return False
    return bool(((a == b) | (abs(a - b) <= within) | ((a != a) & (b != b))).all())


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

"""Find numbers for a problem, so that it can be worked by hand.

A variant is found by local search: start from random small numbers, change one at a time, and
keep each change that leaves no more faults than before.
"""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ...engine import Numeric, quietly
from .exercise import EXACT_DECIMALS, Numbers
from .graph_problem import GraphProblem
from .network_problem import NetworkProblem

_LARGEST_RESULT = 100
_STEPS, _ATTEMPTS = 400, 30

# Its `numbers` are drawn anew, and some of them are a loss's `targets`. Its `results` are the
# values that a student computes, and the gradients.
Problem = GraphProblem | NetworkProblem


class Faults(NamedTuple):
    """How many numbers of a variant are unfit, the worst kind first."""

    not_finite: int = 0
    inexact: int = 0
    zero_gradients: int = 0
    awkward: int = 0  # large results, and small gradients


def is_exact(data: Numeric) -> np.ndarray:
    return abs(data - np.round(data, EXACT_DECIMALS)) < 1e-11


class Search:
    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        if not problem.numbers:
            raise ValueError("There is no number to vary. Keep fewer of them.")
        self.problem, self.rng = problem, rng
        self.largest = 3  # of the numbers that are drawn
        self.wants_exact = self._ops_allow_exact_results()

    def variants(self, count: int) -> list[Numbers]:
        goal = self._fewest_faults()
        if goal.inexact:
            self.wants_exact = False
            goal = self._fewest_faults()
        found: dict[bytes, Numbers] = {}
        failures = 0
        while len(found) < count:
            numbers, faults = self._improve(goal)
            key = b"".join(data.tobytes() for data in numbers.values())
            objection = self._objection(numbers, faults, goal, key in found)
            if not objection:
                found[key], failures = numbers, 0
            elif (failures := failures + 1) == _ATTEMPTS:
                raise ValueError(f"Found only {len(found)} of the {count} variants: {objection}")
            elif failures % 4 == 0:
                self.largest = min(self.largest + 2, 12)
        return list(found.values())

    def _fewest_faults(self) -> Faults:
        """What the problem allows. Some graphs have a gradient of 0 whatever their numbers."""
        return min(self._improve(Faults())[1] for _ in range(3))

    def _objection(self, numbers: Numbers, faults: Faults, goal: Faults, is_repeated: bool) -> str:
        if faults.not_finite:
            return "small numbers give it a result that is not finite. Pass some leaves in keep=."
        if not self._is_smooth(numbers):
            return "small numbers put it at a kink or a jump, where it has no derivative."
        if is_repeated or faults[:3] > goal[:3]:
            return "no other small numbers are easy to work. Ask for fewer, or vary more leaves."
        return ""

    # --- Drawing numbers ---

    def _draw(self, name: Any) -> np.ndarray:
        old, rng = self.problem.numbers[name], self.rng
        if name in self.problem.targets:  # a new target is of the same kind as the old one
            are_probabilities = (old >= 0).all() and (old <= 1).all()
            if are_probabilities and old.shape[-1:] > (1,) and np.allclose(old.sum(axis=-1), 1):
                return np.eye(old.shape[-1])[rng.integers(old.shape[-1], size=old.shape[:-1])]
            if are_probabilities or (abs(old) == 1).all():
                return np.array(rng.choice([0.0 if are_probabilities else -1.0, 1.0], old.shape))
        sizes = rng.integers(1, self.largest + 1, old.shape) - (rng.random(old.shape) < 0.3) / 2
        return np.array(sizes * rng.choice([-1, 1], old.shape))

    def _draw_all(self) -> Numbers:
        return {name: self._draw(name) for name in self.problem.numbers}

    def _improve(self, goal: Faults) -> tuple[Numbers, Faults]:
        """Search until there are no more faults than in `goal`, or for as long as is allowed."""
        numbers = self._draw_all()
        faults = self._faults(numbers)
        places = [(name, i) for name, data in numbers.items() for i in np.ndindex(data.shape)]
        for _ in range(min(_STEPS, 30 * len(places))):
            if faults <= goal:
                break
            name, place = places[self.rng.integers(len(places))]
            data = self._draw(name)
            if name not in self.problem.targets:
                number, data = data[place], numbers[name].copy()
                data[place] = number
            if (new := self._faults(numbers | {name: data})) <= faults:
                numbers, faults = numbers | {name: data}, new
        return numbers, faults

    # --- Judging them ---

    def _results(self, numbers: Numbers) -> list[np.ndarray]:
        with quietly():
            results = self.problem.results(numbers)
        return [np.concatenate([[], *arrays], axis=None, dtype=float) for arrays in results]

    def _faults(self, numbers: Numbers) -> Faults:
        values, grads = self._results(numbers)
        everything = np.concatenate([values, grads])
        finite = everything[np.isfinite(everything)]
        return Faults(
            not_finite=everything.size - finite.size,
            inexact=int(np.sum(~is_exact(finite))) if self.wants_exact else 0,
            zero_gradients=int(np.sum(abs(grads) < 0.999 * 10.0**-EXACT_DECIMALS)),
            awkward=int(np.sum(abs(finite) > _LARGEST_RESULT) + np.sum(abs(grads) < 0.01)),
        )

    def _ops_allow_exact_results(self) -> bool:
        """σ, exp and log give no fractions, except at one point and where they saturate."""
        samples = np.concatenate([self._results(self._draw_all())[0] for _ in range(10)])
        samples = samples[abs(samples) < _LARGEST_RESULT]
        return all(abs(Fraction(x).limit_denominator(10**5) - x) < 1e-12 for x in samples)

    def _is_smooth(self, numbers: Numbers) -> bool:
        """At a kink or a jump, a gradient or a value differs between the two sides."""
        steps = {
            name: 1e-9 * self.rng.uniform(1, 2, data.shape) * (name not in self.problem.targets)
            for name, data in numbers.items()
        }
        sides = (
            {name: x + sign * steps[name] for name, x in numbers.items()} for sign in (-1, 0, 1)
        )
        left, middle, right = (np.concatenate(self._results(side)) for side in sides)
        return all(np.allclose(side, middle, rtol=1e-5, atol=1e-5) for side in (left, right))

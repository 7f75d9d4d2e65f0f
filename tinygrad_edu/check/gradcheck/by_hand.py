"""Check a gradient that was derived by hand, for a function in plain NumPy."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...engine import Function, Node, as_array
from ...engine.arrays import gathered, unbroadcast
from ..report import Report, index_text, listed
from .arguments import Variable, argument_names, filled, find_variables, movable
from .claim import Claim, WrongShape, is_elementwise, random_factors
from .compare import KINK, WRONG, compare
from .messages import BESIDE, coverage, held_note, kink_note, why_undecided, worst_element
from .mistakes import mean_counts, name_mistake, name_shape_mistake

Point = dict[Variable, np.ndarray]


class Derivation:
    """A function `f`, and the student's `g`. Each call gets its own copy of the inputs."""

    def __init__(self, f: Function, g: Function, inputs: Sequence[Any]) -> None:
        self.f, self.g = f, g
        self.template, self.variables = find_variables(f, inputs)
        for variable in self.variables:
            if isinstance(variable.original, Node):
                variable.original = variable.x
        self.names = argument_names(g)
        code = getattr(g, "__code__", None) and inspect.signature(g).parameters
        self.is_rule = "upstream" in (code or self.names)

    def _arguments(self, point: Point) -> list[Any]:
        return filled(self.template, {v: np.array(x)[()] for v, x in point.items()})

    def value(self, point: Point) -> np.ndarray:
        return _numbers(self.f(*self._arguments(point)), "f")

    def gradients(self, point: Point, upstream: np.ndarray) -> Point:
        """What `g` returns, sorted by variable."""
        self.value(point)  # a layer's backward may read what its forward has just stored
        args, named = self._arguments(point), {}
        if self.is_rule and "upstream" in self.names[: len(args) + 1]:
            args.insert(self.names.index("upstream"), upstream.copy()[()])
        elif self.is_rule:
            named["upstream"] = upstream.copy()[()]
        result = self.g(*args, **named)
        if result is None:
            raise TypeError("gradient returned None. Is a `return` missing?")
        return dict(_paired(self.template, self._one_for_each_input(result)))

    def _one_for_each_input(self, result: Any) -> Sequence[Any]:
        count, first = len(self.template), self.template[0]
        if isinstance(result, tuple) and len(result) == count and (count > 1 or _is_one(first)):
            return result
        if count == 1 or not isinstance(result, tuple | list):
            return [result] + [None] * (count - 1)  # a single gradient is that of the first input
        if isinstance(result, list) and isinstance(first, Variable):
            rows = first.x.shape[:1] == (len(result),)
            if rows and all(np.shape(row) == first.x.shape[1:] for row in result):
                return [result] + [None] * (count - 1)
        if len(result) != count:
            raise ValueError(
                f"gradient returned {len(result)} gradients for {count} inputs. Return one for "
                "each input, with None for those that have none, or only that of the first."
            )
        return result

    def claim(self, point: Point, variable: Variable) -> Claim:
        def f(x: np.ndarray) -> np.ndarray:
            return self.value(point | {variable: x})

        elementwise = is_elementwise(f, variable.x)

        def gradient(x: np.ndarray, upstream: np.ndarray) -> np.ndarray:
            found = self.gradients(point | {variable: x}, upstream)[variable].astype(float)
            if not self.is_rule:
                return np.asarray(_times_upstream(found, upstream, x.shape, elementwise))
            if found.shape != x.shape:
                raise WrongShape(found, x.shape)
            return found

        return Claim(f, gradient, variable.x, elementwise)


def _is_one(template: Any) -> bool:
    return isinstance(template, Variable) and template.x.shape != (1,)


def _numbers(result: Any, who: str) -> np.ndarray:
    if result is None:
        raise TypeError(f"{who} returned None. Is a `return` missing?")
    if isinstance(result, list | tuple) and any(isinstance(item, Node) for item in result):
        result = gathered(result)
    array = as_array(result.snapshot() if isinstance(result, Node) else result)
    return np.array(array, float if array.dtype == bool else None)


def _paired(template: Any, result: Any) -> Iterator[tuple[Variable, np.ndarray]]:
    if result is None:
        return
    if isinstance(template, Variable):
        yield template, _numbers(result, "gradient")
    elif isinstance(template, dict | list | tuple):
        keys = template.keys() if isinstance(template, dict) else range(len(template))
        found = result.keys() if isinstance(result, dict) else range(len(result))
        if set(found) != set(keys):
            raise ValueError(
                f"An input has the entries {list(keys)}, but its gradient has {list(found)}. "
                "Give the gradient the structure of the input, with None where there is none."
            )
        for key in keys:
            yield from _paired(template[key], result[key])


def _times_upstream(
    derivative: np.ndarray, upstream: np.ndarray, shape: tuple[int, ...], elementwise: bool
) -> np.ndarray:
    """The chain rule, for a gradient, a Jacobian or an elementwise derivative."""
    jacobian = upstream.shape + shape
    if derivative.shape == jacobian:
        return np.tensordot(upstream, derivative, upstream.ndim)
    if upstream.size == 1 and derivative.shape == shape:
        return upstream.item() * derivative
    if elementwise and upstream.ndim and derivative.shape in (upstream.shape, shape, ()):
        return unbroadcast(upstream * derivative, shape)
    if upstream.size == 1:
        raise WrongShape(derivative, shape, axes=0)
    remedy = (
        "f is not elementwise: one input moves several outputs, or another output than its own. "
        "Return the whole Jacobian, with ∂f[i]/∂x[j] at [i, j], or take a parameter `upstream`."
    )
    is_vector = derivative.shape in (shape, upstream.shape) and not elementwise
    raise WrongShape(derivative, jacobian, upstream.ndim, remedy * is_vector)


def check_by_hand(f: Function, g: Function, inputs: Sequence[Any], rng: Any) -> Report:
    derivation = Derivation(f, g, inputs)

    def run_both(point: Point) -> np.ndarray:
        out = derivation.value(point)
        derivation.gradients(point, np.ones(out.shape))
        return out

    point = {v: v.x for v in movable(derivation.variables, run_both)}
    out = derivation.value(point)
    given = derivation.gradients(point, random_factors(rng, out.shape))
    checked = [v for v in point if v in given and v.x.size]
    if not checked or not out.size:
        raise ValueError("There is nothing to check: no input has both numbers and a gradient.")
    scale = max(abs(found[np.isfinite(found)]).max(initial=0.0) for found in given.values())

    notes: list[str] = []
    right: list[str] = []
    undecided = None
    for variable in checked:
        name, claim = variable.name, replace(derivation.claim(point, variable), scale=scale)
        if given[variable].dtype == np.float32:
            claim.agree = 1e-4

        def name_of(element: int, variable: Variable = variable) -> str:
            return variable.name + index_text(element, variable.x.shape)

        try:
            outcome = compare(claim, rng)
        except WrongShape as error:
            kind, hint = name_shape_mistake(claim, error, rng)
            return Report(
                "fail", f"your gradient for {name} has the wrong shape.", (hint,), kind=kind
            )
        if outcome.finding == WRONG:
            data = [v.x for v in derivation.variables if v is not variable] + _captured(f)
            counts = mean_counts([*data, variable.x]) if out.size < variable.x.size or data else {}
            kind, hint = name_mistake(outcome, counts, rng)
            shown = worst_element(outcome, name_of, "f", "your gradient")
            details = (*shown, hint, BESIDE * outcome.moved)
            if right:
                details += (f"Your gradient for {listed(right)} is right.",)
            if len(outcome.elements) < variable.x.size:
                details += (coverage(outcome, name),)
            return Report("fail", f"your gradient for {name} is wrong.", details, kind=kind)
        if outcome.finding > KINK:
            undecided = undecided or why_undecided(outcome, name_of)
        else:
            right.append(name)
            notes += [coverage(outcome, name), kink_note(outcome, name_of)]

    notes.append(held_note([v for v in given if v not in point]))
    if skipped := listed(v.name for v in derivation.variables if v not in given):
        notes.append(f"Not checked: {skipped}, for which no gradient was returned.")
    if undecided:
        return Report("inconclusive", undecided[0], (undecided[1], *notes))
    return Report("pass", "your gradient agrees with finite differences.", tuple(notes))


def _captured(f: Function) -> list[np.ndarray]:
    """The arrays that f reads from outside, among which the batch usually is."""
    if not inspect.isfunction(f):
        return []
    outside = inspect.getclosurevars(f)
    found = [*outside.nonlocals.values(), *outside.globals.values(), *(f.__defaults__ or ())]
    return [item for item in found if isinstance(item, np.ndarray)]

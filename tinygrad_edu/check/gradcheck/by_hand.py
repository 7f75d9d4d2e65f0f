"""Check a gradient that was derived by hand, for a function in plain NumPy."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from ...engine import Function, Node, Numeric, as_array, data_of, nested
from ...engine.arrays import gathered, unbroadcast
from ..report import Report, index_text, listed
from .arguments import Call, Point, Variable, argument_names, without_labels
from .claim import FLOAT32_TOLERANCE, Claim, WrongShape, is_elementwise, random_factors
from .compare import Verdict, compare, retest_small_elements
from .finite_differences import finite
from .messages import coverage, labels_note, notes_on_pass, why_inconclusive, worst_element
from .mistakes import name_mistake, name_shape_mistake

# The work inside a NumPy function cannot be counted, so the size of its inputs stands for it.
MOST_ELEMENTS = 2000  # of one input are all tested
WORK = 2e8  # but no more than this, divided by the size of all inputs
AGREEMENT = "your gradient agrees with finite differences."


class Derivation:
    """A function `f`, and the student's `g`. Each call gets its own copy of the inputs."""

    def __init__(self, call: Call, g: Function) -> None:
        self.call, self.g, self.template = call, g, call.template
        for variable in call.variables:
            if isinstance(variable.original, Node):
                variable.original = variable.x
        self.names = argument_names(g)
        code = getattr(g, "__code__", None) and inspect.signature(g).parameters
        self.is_rule = "upstream" in (code or self.names)

    def value(self, point: Point) -> np.ndarray:
        return _numbers(self.call(_copied(point)))

    def gradients(self, point: Point, upstream: np.ndarray) -> Point:
        """What `g` returns, sorted by variable."""
        self.value(point)  # a layer's backward may read what its forward has just stored
        args, named = self.call.arguments(_copied(point)), {}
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
        is_wrapped = isinstance(first, Variable) and first.x.shape != (1,)  # as in `return (dx,)`
        if isinstance(result, tuple) and len(result) == count and (count > 1 or is_wrapped):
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

    def claim(self, point: Point, variable: Variable, rng: Generator) -> Claim:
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

        def name(element: int) -> str:
            return variable.name + index_text(element, variable.x.shape)

        budget = int(min(WORK / sum(v.x.size for v in self.call.variables), MOST_ELEMENTS))
        return Claim(f, gradient, variable.x, rng, name, elementwise=elementwise, budget=budget)


def _copied(point: Point) -> Point:
    return {variable: np.array(x)[()] for variable, x in point.items()}


def _numbers(result: Numeric) -> np.ndarray:
    if isinstance(result, list | tuple) and nested.contains(result, Node):
        result = gathered(result)
    array = as_array(data_of(result))
    return np.array(array, float if array.dtype == bool else None)


def _paired(template: Any, result: Any) -> Iterator[tuple[Variable, np.ndarray]]:
    if result is None:
        return
    if isinstance(template, Variable):
        yield template, _numbers(result)
    elif (entries := nested.children(template)) is not None:
        keys = [key for key, _ in entries]
        found = result.keys() if isinstance(result, dict) else range(len(result))
        if set(found) != set(keys):
            raise ValueError(
                f"An input has the entries {keys}, but its gradient has {list(found)}. "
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
        "Return the whole Jacobian, with df[i]/dx[j] at [i, j], or take a parameter `upstream`."
    )
    is_vector = derivative.shape in (shape, upstream.shape) and not elementwise
    raise WrongShape(derivative, jacobian, upstream.ndim, remedy if is_vector else "")


def check_by_hand(call: Call, g: Function, rng: Generator) -> Report:
    derivation = Derivation(call, g)

    def run_both(point: Point) -> np.ndarray:
        out = derivation.value(point)
        derivation.gradients(point, np.ones(out.shape))
        return out

    point = {v: v.x for v in without_labels(call.variables, run_both)}
    out = derivation.value(point)
    given = derivation.gradients(point, random_factors(rng, out.shape))
    checked = [v for v in point if v in given and v.x.size]
    if not checked or not out.size:
        raise ValueError("There is nothing to check: no input has both numbers and a gradient.")
    scale = max(finite(abs(gradient)).max(initial=0.0) for gradient in given.values())

    reports: dict[Variable, Report] = {}
    for variable in checked:
        claim = derivation.claim(point, variable, rng)
        claim.scale = scale
        if given[variable].dtype == np.float32:
            claim.tolerance = FLOAT32_TOLERANCE
        report = reports[variable] = _check_input(claim, variable.name)
        if report.status == "fail":
            if right := listed(v.name for v in reports if reports[v].ok):
                report.details += (f"Your gradient for {right} is right.",)
            return report

    notes = [line for report in reports.values() if report.ok for line in report.details]
    notes.append(labels_note([v for v in given if v not in point]))
    if skipped := listed(v.name for v in call.variables if v not in given):
        notes.append(f"Not checked: {skipped}, for which no gradient was returned.")
    for report in reports.values():
        if not report.ok:
            return Report("inconclusive", report.summary, (*report.details, *notes))
    return Report("pass", AGREEMENT, tuple(notes))


def _check_input(claim: Claim, name: str) -> Report:
    try:
        outcome = retest_small_elements(compare(claim))
    except WrongShape as error:
        kind, hint = name_shape_mistake(claim, error)
        return Report("fail", f"your gradient for {name} has the wrong shape.", (hint,), kind=kind)
    if outcome.wrong:
        kind, hint = name_mistake(outcome)
        sampled = coverage(outcome, name) if outcome.groups else ""
        details = (*worst_element(outcome, "f", "your gradient"), hint, sampled)
        return Report("fail", f"your gradient for {name} is wrong.", details, kind=kind)
    if outcome.verdict > Verdict.KINK:
        summary, remedy = why_inconclusive(outcome)
        return Report("inconclusive", summary, (remedy,))
    return Report("pass", AGREEMENT, tuple(notes_on_pass(outcome, name)))

"""Check a gradient that was derived by hand, for a function in plain NumPy."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...engine import Function, Generator, Node, Numeric, as_array, data_of, nested
from ...engine.arrays import gathered, unbroadcast
from ...phrases import counted, listed
from ..report import Report, index_text, overview
from . import messages
from .arguments import Call, Point, Variable, argument_names, without_labels
from .claim import FLOAT32_TOLERANCE, Claim, WrongShape, is_elementwise, random_factors
from .compare import Verdict, compare, retest_small_elements
from .finite_differences import finite
from .mistakes import locate_mistake, name_mistake, name_shape_mistake

# The work inside a NumPy function cannot be counted, so the size of its inputs stands for it.
MAX_ELEMENTS = 2000  # of one input are all tested
WORK = 2e8  # but no more than this, divided by the size of all inputs
UPSTREAM_NAMES = ("upstream", "dout", "grad_output")


class HandGradient:
    """A function `f`, and the student's `g`. Each call gets its own copy of the inputs."""

    def __init__(self, call: Call, g: Function) -> None:
        self.call, self.g, self.template = call, g, call.template
        for variable in call.variables:
            if isinstance(variable.original, Node):
                variable.original = variable.x
        self.names, self.upstream_name = argument_names(g), _upstream_name(call, g)

    def value(self, point: Point) -> np.ndarray:
        return _numbers(self.call(_copied(point)), "f")

    def gradients(self, point: Point, upstream: np.ndarray) -> Point:
        """What `g` returns, sorted by variable."""
        self.value(point)  # a layer's backward may read what its forward has just stored
        args, named = self.call.arguments(_copied(point)), {}
        if self.upstream_name in self.names[: len(args) + 1]:
            args.insert(self.names.index(self.upstream_name), upstream.copy()[()])
        elif self.upstream_name:
            named[self.upstream_name] = upstream.copy()[()]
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
            if not self.upstream_name:
                return np.asarray(_times_upstream(found, upstream, x.shape, elementwise))
            if found.shape != x.shape:
                raise WrongShape(found, x.shape)
            return found

        def name(element: int) -> str:
            return variable.name + index_text(element, variable.x.shape)

        budget = int(min(WORK / sum(v.x.size for v in self.call.variables), MAX_ELEMENTS))
        return Claim(f, gradient, variable.x, rng, name, elementwise=elementwise, budget=budget)


def _upstream_name(call: Call, g: Function) -> str:
    """The parameter of `g` that takes the upstream gradient, or "" if `g` is no backward rule."""
    if not inspect.isfunction(g) and not argument_names(g):  # written in C, with no signature
        return ""
    signature, inputs = inspect.signature(g), argument_names(call.f)[: len(call.template)]
    found = [name for name in UPSTREAM_NAMES if name in signature.parameters and name not in inputs]
    others = [p for p in signature.parameters.values() if p.name not in found[:1]]
    try:
        signature.replace(parameters=others).bind(*call.template)
    except TypeError:
        raise TypeError(
            f"gradient takes ({', '.join(signature.parameters)}), but must take the same "
            f"{counted(len(call.template), 'input')} as f. A backward rule takes one more, named "
            "`upstream` or `dout`. Anything else goes into a lambda, as in "
            "gradient=lambda x, upstream: backward(upstream, cache)."
        ) from None
    return found[0] if found else ""


def _copied(point: Point) -> Point:
    return {variable: np.array(x)[()] for variable, x in point.items()}


def _numbers(result: Numeric, who: str) -> np.ndarray:
    if isinstance(result, tuple):
        layouts = {np.shape(part) if nested.children(part) is None else None for part in result}
        if len(layouts) > 1:
            raise TypeError(f"{who} returns a tuple, and not one array. {messages.ONE_PART}")
    if isinstance(result, list | tuple) and nested.contains(result, Node):
        result = gathered(result)
    array = as_array(data_of(result))
    return np.array(array, float if array.dtype == bool else None)


def _paired(template: Any, result: Any) -> Iterator[tuple[Variable, np.ndarray]]:
    if result is None:
        return
    if isinstance(template, Variable):
        yield template, _numbers(result, "gradient")
    elif (entries := nested.children(template)) is not None:
        keys = [key for key, _ in entries]
        found = result.keys() if isinstance(result, dict) else range(len(result))
        if not set(found) <= set(keys) or (len(found) < len(keys) and not isinstance(result, dict)):
            raise ValueError(
                f"An input has the entries {keys}, but its gradient has {list(found)}. "
                "Give the gradient the structure of the input, with None where there is none."
            )
        for key in found:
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


def check_by_hand(call: Call, g: Function, require_all: bool, rng: Generator) -> Report:
    derivation = HandGradient(call, g)

    def run_both(point: Point) -> np.ndarray:
        out = derivation.value(point)
        derivation.gradients(point, np.ones(out.shape))
        return out

    point = {v: v.x for v in without_labels(call.variables, run_both)}
    out = derivation.value(point)
    given = derivation.gradients(point, random_factors(rng, out.shape))
    missing = listed(v.name for v in point if v not in given)
    checked = [v for v in point if v in given and v.x.size]
    if not out.size or not (checked or (require_all and missing)):
        raise ValueError("There is nothing to check: no input has both numbers and a gradient.")
    scale = max((finite(abs(found)).max(initial=0.0) for found in given.values()), default=0.0)

    results = {}
    for variable in call.variables:
        if variable in checked:
            claim = derivation.claim(point, variable, rng)
            claim.scale = scale
            if given[variable].dtype == np.float32:
                claim.tolerance = FLOAT32_TOLERANCE
            results[variable.name] = _check_input(claim, variable.name)
        else:
            reason = messages.NOT_RETURNED if variable in point else messages.IS_LABEL
            results[variable.name] = Report("unchecked", reason)
    if require_all and missing and all(report.status != "fail" for report in results.values()):
        summary = f"no gradient was returned for {missing}."
        return Report("fail", summary, tuple(overview(results)), kind="unchecked", results=results)
    return messages.combined(results, locate_mistake(results))


def _check_input(claim: Claim, name: str) -> Report:
    try:
        outcome = retest_small_elements(compare(claim))
    except WrongShape as error:
        kind, hint = name_shape_mistake(claim, error)
        return Report("fail", f"your gradient for {name} has the wrong shape.", (hint,), kind=kind)
    if outcome.wrong:
        kind, hint = name_mistake(outcome, name)
        sampled = messages.coverage(outcome, name) if outcome.groups else ""
        details = (*messages.worst_element(outcome, "f", "your gradient"), hint, sampled)
        return Report("fail", f"your gradient for {name} is wrong.", details, kind=kind)
    if outcome.verdict > Verdict.KINK:
        return messages.inconclusive(outcome)
    notes = messages.notes_on_pass(outcome, name)
    return Report("pass", "your gradient agrees with finite differences.", tuple(notes))

"""Sort the user's arguments into variables, which the check moves, and everything else."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ...engine import Function, Node, Numeric, as_array, data_of, nested
from ..parameters import distinct
from ..report import name_of
from .claim import OUT_OF_DOMAIN


@dataclass(eq=False)
class Variable:
    """A number, an array or a node among the arguments."""

    name: str
    original: Numeric
    x: np.ndarray  # its data, in float64

    @property
    def is_integer(self) -> bool:
        return not isinstance(self.original, Node) and np.asarray(self.original).dtype.kind in "iu"

    def as_given(self) -> Numeric:
        """What `f` gets if this is not moved: integers stay integers, and nothing is shared."""
        if isinstance(self.original, Node):
            return self.original.detach()
        if self.is_integer and isinstance(self.original, int | tuple):  # an axis, or a shape
            return self.original
        return np.array(self.original if self.is_integer else self.x)[()]


Point = dict[Variable, np.ndarray]


class Call:
    """The user's `f` and its inputs. `template` has a `Variable` for each number, array or node."""

    def __init__(self, f: Function, inputs: Sequence[object]) -> None:
        self.f, self.returns_tuple = f, False
        self.template, self.variables = _find_variables(f, inputs)
        make_names_distinct(self.variables)

    def arguments(self, values: Mapping[Variable, Numeric]) -> list[Any]:
        """Fresh arguments for one call: `values` for some Variables, and the others as given."""

        def fill(path: nested.Path, item: object) -> object:
            if isinstance(item, Variable):
                return values[item] if item in values else item.as_given()
            return item.copy() if isinstance(item, np.ndarray) else item

        return nested.map_leaves(fill, self.template)

    def __call__(self, values: Mapping[Variable, Numeric]) -> Numeric:
        result = self.f(*self.arguments(values))
        if result is None:
            raise TypeError("f returned None. Is a `return` missing?")
        self.returns_tuple = isinstance(result, tuple) and len(result) > 1
        return result


def make_names_distinct(variables: list[Variable]) -> None:
    for variable, name in zip(variables, distinct(v.name for v in variables), strict=True):
        variable.name = name


def _find_variables(f: Function, inputs: Sequence[object]) -> tuple[list[Any], list[Variable]]:
    names = argument_names(f)
    names += [f"x{i}" if len(inputs) > 1 else "x" for i in range(len(names), len(inputs))]
    variables: dict[Node | nested.Path, Variable] = {}  # a node that is passed twice is one

    def children(item: object) -> Iterable[tuple[Any, Any]] | None:
        is_array = all(isinstance(leaf, Real) for _, leaf in nested.leaves(item))
        return None if is_array and not isinstance(item, dict) else nested.children(item)

    def variable_for(path: nested.Path, item: Any) -> object:
        numeric = isinstance(item, Node | Real | complex | list | tuple)
        is_text = isinstance(item, np.ndarray) and item.dtype.kind in "US"
        if is_text or not (numeric or hasattr(item, "__array__")):
            return item  # an option, such as "mean" or a function
        data = as_array(data_of(item))
        if data.dtype == bool:
            return item
        name = names[path[0]] + "".join(f"[{key!r}]" for key in path[1:])
        key, name = (item, name_of(item, name)) if isinstance(item, Node) else (path, name)
        return variables.setdefault(key, Variable(name, item, np.array(data, float)))

    template = [nested.map_leaves(variable_for, x, children, (i,)) for i, x in enumerate(inputs)]
    return template, list(variables.values())


def argument_names(function: Function) -> list[str]:
    """The names of a function's positional parameters, as far as they can be known."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # some functions written in C have no signature
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def takes(function: Function, count: int) -> bool:
    """Whether a function can be called with so many inputs, as far as that can be known."""
    if isinstance(function, np.ufunc):  # it would take one more for its `out`
        return count == function.nin
    try:
        inspect.signature(function).bind(*range(count))
    except (TypeError, ValueError) as error:
        return isinstance(error, ValueError)  # it has no signature
    return True


def without_labels(variables: list[Variable], run: Callable[[Point], np.ndarray]) -> list[Variable]:
    """The variables that are not labels, indices or axes.

    A whole number may be a point, as 3 in x², or a label. Only the function knows which: it does
    not accept 3.0001 for a label.
    """
    whole = [v for v in variables if (v.x == np.round(v.x)).all()]
    if not whole:
        return variables
    integers = [v for v in whole if v.is_integer]

    def is_smooth_in(free: list[Variable]) -> bool:
        def change(step: float, moving: list[Variable]) -> np.ndarray:
            moved = {v: v.x + step if v in moving else v.x for v in free}
            return abs(run(moved) - out)[np.isfinite(out)]

        out = run({v: v.x for v in free})
        # (−2)³ is defined, but has no derivative in the exponent.
        if all([np.isnan(change(step, whole)).any() for step in (1e-4, -1e-4)]):
            return False
        # An index that goes through int() makes f jump.
        long, short = (change(-h, integers).sum() for h in (1e-4, 1e-8)) if integers else (0, 0)
        return not short > long / 2 > 1e-9 * abs(out[np.isfinite(out)]).sum()

    # The labels are none of the whole numbers, one of them, the integers, or all after the first.
    one_each = [[v] for v in sorted(whole, key=lambda v: not v.is_integer)]
    accepted = []
    for labels in [[], *one_each, integers, whole[1:], whole]:
        if free := [v for v in variables if v not in labels]:
            with suppress(*OUT_OF_DOMAIN, TypeError, AttributeError, KeyError):
                if is_smooth_in(free):
                    return free
                accepted.append(free)
    # Whatever is wrong will show in the check itself.
    return accepted[0] if accepted else [v for v in variables if v not in integers] or variables

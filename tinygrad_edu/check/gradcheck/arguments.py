"""Sort what the user passed into numbers that can be moved, and things that must stay."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations, islice
from numbers import Real
from typing import Any

import numpy as np

from ...engine import Node, as_array
from .claim import OUT_OF_DOMAIN


@dataclass(eq=False)
class Variable:
    """A number, an array or a node among the arguments."""

    name: str
    original: Any
    x: np.ndarray  # its data, in float64

    @property
    def is_integer(self) -> bool:
        return not isinstance(self.original, Node) and np.asarray(self.original).dtype.kind in "iu"

    def as_given(self) -> Any:
        """What `f` gets if this is not moved: integers stay integers, and nothing is shared."""
        if isinstance(self.original, Node):
            return self.original.detach()
        if self.is_integer and isinstance(self.original, int | tuple):  # an axis, or a shape
            return self.original
        return np.array(self.original if self.is_integer else self.x)[()]


def find_variables(f: Any, inputs: Sequence[Any]) -> tuple[list[Any], list[Variable]]:
    """The inputs with a `Variable` in place of each number, array or node, and those Variables."""
    variables: list[Variable] = []
    of_node: dict[Node, Variable] = {}

    def visit(item: Any, name: str) -> Any:
        if isinstance(item, dict) or (_is_sequence(item) and not _plain_numbers(item)):
            return _rebuilt(item, lambda key, part: visit(part, f"{name}[{key!r}]"))
        if isinstance(item, Node) and item in of_node:
            return of_node[item]
        if not (
            isinstance(item, Node | Real | complex | list | tuple) or hasattr(item, "__array__")
        ):
            return item  # an option, such as "mean" or a function
        if isinstance(item, np.ndarray) and item.dtype.kind in "US":
            return item
        data = as_array(item.snapshot() if isinstance(item, Node) else item)
        if data.dtype == bool:
            return item
        variables.append(Variable(name, item, np.array(data, float)))
        if isinstance(item, Node):
            variables[-1].name, of_node[item] = str(item.label) or name, variables[-1]
        return variables[-1]

    names = argument_names(f)
    names += [f"x{i}" if len(inputs) > 1 else "x" for i in range(len(names), len(inputs))]
    return [visit(item, name) for item, name in zip(inputs, names, strict=False)], variables


def argument_names(function: Any) -> list[str]:
    """The names of a function's positional parameters, as far as they can be known."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # some functions written in C have no signature
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _is_sequence(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        return item.dtype == object and item.ndim > 0
    return isinstance(item, list | tuple)


def _plain_numbers(item: Any) -> bool:
    return all(_plain_numbers(x) if _is_sequence(x) else isinstance(x, Real) for x in item)


def _rebuilt(container: Any, change: Callable[[Any, Any], Any]) -> Any:
    if isinstance(container, dict):
        return {key: change(key, part) for key, part in container.items()}
    parts = [change(i, part) for i, part in enumerate(container)]
    if isinstance(container, np.ndarray):
        array = np.empty(container.shape, object)
        for i, part in enumerate(parts):
            array[i] = part
        return array
    return getattr(container, "_make", type(container))(parts)  # _make: a named tuple


def filled(template: Any, values: Mapping[Variable, Any]) -> Any:
    """Fresh arguments for one call: `values` for some Variables, and the others as given."""
    if isinstance(template, Variable):
        return values[template] if template in values else template.as_given()
    if isinstance(template, dict) or _is_sequence(template):
        return _rebuilt(template, lambda key, part: filled(part, values))
    return template.copy() if isinstance(template, np.ndarray) else template


def movable(
    variables: list[Variable], run: Callable[[dict[Variable, np.ndarray]], np.ndarray]
) -> list[Variable]:
    """The variables that `run` lets move.

    A whole number may be a point, as 3 in x², or a label, an index or an axis. Only the function
    knows which: it refuses to take 3.0001 for a label.
    """
    whole = [v for v in variables if (v.x == np.round(v.x)).all()]
    whole.sort(key=lambda v: not v.is_integer)

    def is_label(free: list[Variable]) -> bool:
        """Whether f, without raising, shows that some whole number among these is no point."""
        at = {v: v.x for v in free}

        def change(step: float, moving: list[Variable]) -> np.ndarray:
            return abs(run(at | {v: v.x + step for v in moving}) - out)[np.isfinite(out)]

        out, integers = run(at), [v for v in free if v.is_integer]
        # (−2)³ is fine, but has no slope in the exponent.
        if all([np.isnan(change(h, [v for v in free if v in whole])).any() for h in (1e-4, -1e-4)]):
            return True
        # An index that goes through int() makes f jump.
        long, short = (change(-h, integers).sum() for h in (1e-4, 1e-8)) if integers else (0, 0)
        return short > long / 2 > 1e-9 * abs(out[np.isfinite(out)]).sum()

    runs = []
    for held in islice(_subsets(whole), 64 if whole else 0):
        if free := [v for v in variables if v not in held]:
            with suppress(*OUT_OF_DOMAIN, TypeError, AttributeError, KeyError):
                if not is_label(free):
                    return free
                runs.append(free)
    # Whatever is wrong will show in the check itself.
    return runs[0] if runs else [v for v in variables if not v.is_integer] or variables


def _subsets(items: list[Variable]) -> Iterator[tuple[Variable, ...]]:
    for count in range(min(len(items), 3) + 1):
        yield from combinations(items, count)
    yield tuple(items)

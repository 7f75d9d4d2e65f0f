"""Find what a module holds, by name, and put saved numbers back."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ..engine import DataValue, Node, Tensor, as_array, nested
from .side_effects import SET_BY_FORWARD

_ABSENT = object()


class Container:
    """The base of `Module`: an object whose attributes are searched for parameters."""

    has_own_forward = False  # a user's module may keep state in any attribute


def _children(item: object) -> Any:
    return vars(item).items() if isinstance(item, Container) else nested.children(item)


def walk(item: object, path: nested.Path = (), skip: Any = ()) -> Iterator[tuple[nested.Path, Any]]:
    """Each (path, item) inside. A container met again, or whose id is in `skip`, is not opened."""
    seen = set(skip)

    def children_once(item: object) -> Any:
        if (pairs := _children(item)) is None or id(item) in seen:
            return None
        seen.add(id(item))
        return pairs

    return nested.leaves(item, children_once, path)


def name_of(path: nested.Path) -> str:
    return ".".join(map(str, path))


def _along(module: Container, path: nested.Path) -> list[Any]:
    """The module, then each item on the way to `path`. Its keys may have been turned to text."""
    items: list[Any] = [module]
    for key in path:
        pairs = _children(items[-1]) or ()
        if isinstance(items[-1], list | tuple) and str(key).isdigit():
            pairs = [(key, item) for item in items[-1][int(key) : int(key) + 1]]
        items.append(next((item for k, item in pairs if str(k) == str(key)), _ABSENT))
    return items


def _set_by_forward(module: Container, path: nested.Path) -> str:
    """What a forward pass has made of the item at `path`: "cache", "state" or nothing."""
    for holder, key in zip(_along(module, path), path, strict=False):
        if isinstance(holder, Container) and key in vars(holder).get(SET_BY_FORWARD, ()):
            return vars(holder)[SET_BY_FORWARD][key]
    return ""


def is_parameter(module: Container, path: nested.Path, item: object) -> bool:
    if not isinstance(item, Node) or item.op is not None or not item.requires_grad:
        return False
    # Every Value needs a gradient, even an output that a forward pass kept under no_grad.
    is_output_or_input = item.is_computed or isinstance(item, DataValue)
    return not (is_output_or_input and _set_by_forward(module, path))


def _is_state(module: Container, path: nested.Path, item: object) -> bool:
    if isinstance(item, Node):
        if item.requires_grad:
            return is_parameter(module, path, item)
    elif isinstance(item, np.ndarray | np.generic):
        if item.dtype.kind not in "biuf":
            return False
    else:  # a Python number is a setting, unless the forward pass changes it
        return isinstance(item, Real) and _set_by_forward(module, path) == "state"
    return _set_by_forward(module, path) != "cache"


def state_of(module: Container) -> dict[str, Any]:
    """Each parameter, frozen Tensor and array, by name. What is shared has several names."""
    found = list(walk(module))
    shared = {id(item) for _, item in found if _children(item) is not None}
    items = []
    for path, item in found:
        if id(item) not in shared:
            items.append((path, item))
        elif all(holder is not item for holder in _along(module, path[:-1])):  # else its owner
            # To list the shared parts of a shared module again would take exponential time.
            items += walk(item, path, skip=shared - {id(item)})
    return {name_of(path): item for path, item in items if _is_state(module, path, item)}


def load_state(module: Container, state: Mapping[str, Any]) -> None:
    """Check all of `state`, and only then change the module."""
    own = state_of(module)
    changes: list[Callable[[], None]] = []
    loaded: dict[Node, tuple[str, np.ndarray]] = {}
    extra, problems = [], []
    for name, data in state.items():
        path = tuple(str(name).split("."))
        *_, holder, item = _along(module, path)
        item = own.get(name, item)
        if _is_replaced(module, path, holder, item):
            changes.append(partial(setattr, holder, path[-1], _like(item, data)))
        elif not isinstance(item, Node | np.ndarray) or getattr(item, "op", None):
            extra.append(name)
        elif (array := as_array(data)).shape != item.shape:
            problems.append(f"{name!r} has shape {array.shape}, but the module's has {item.shape}")
        elif isinstance(item, np.ndarray):
            if not np.array_equal(item, data):  # a constant table may be read-only
                changes.append(partial(np.copyto, item, np.asarray(data), "unsafe"))
        else:
            other, first = loaded.setdefault(item, (name, array))
            if not np.array_equal(first, array, equal_nan=True):
                problems.append(f"the module ties {other!r} to {name!r}, but their numbers differ")
            changes.append(partial(item.assign, array.copy()))
    # Files from PyTorch, and from version 0.1.0, hold no NumPy attributes: those may be missing.
    missing = [
        name
        for name, item in own.items()
        if isinstance(item, Node) and item not in loaded and name not in state
        if item.requires_grad or not _set_by_forward(module, tuple(name.split(".")))
    ]
    problems = [f"the module has no {_some(extra)}"] * bool(extra) + problems
    problems = [f"they lack {_some(missing)}"] * bool(missing) + problems
    if problems:
        raise ValueError(
            f"These weights are for another architecture: {'; '.join(problems[:4])}. "
            "Build the module with the layers and sizes that they were saved from."
        )
    for change in changes:
        change()


def _is_replaced(module: Container, path: nested.Path, holder: object, item: object) -> bool:
    """Whether an attribute takes any shape: a forward pass has set it, or is yet to."""
    if not getattr(holder, "has_own_forward", False) or is_parameter(module, path, item):
        return False
    return item is None or isinstance(item, Real) or bool(_set_by_forward(module, path))


def _like(item: object, data: Any) -> Any:
    as_array(data)  # refuses text
    if isinstance(item, Tensor):
        return Tensor(data)
    return np.array(data) if np.ndim(data) else np.array(data).item()


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:3])) + (f" and {len(names) - 3} more" if names[3:] else "")

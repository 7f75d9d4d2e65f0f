"""Find what a module holds, by name, and put saved numbers back."""

from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ..engine import DataValue, Node, Tensor, as_array, data_of, nested
from ..phrases import listed
from .side_effects import SET_BY_FORWARD

_ABSENT = object()


class Container:
    """The base of `Module`: an object whose attributes are searched for parameters."""


class StateDict(dict[str, np.ndarray]):
    """`buffers` names the entries that a new module need not have yet, such as a running mean.

    For each, it tells whether that was a Tensor.
    """

    buffers: Mapping[str, bool] = {}


def _children(item: object) -> Any:
    if isinstance(item, StateDict):  # as in `self.best = self.state_dict()`
        return None
    return vars(item).items() if isinstance(item, Container) else nested.children(item)


def walk(
    item: object, path: nested.Path = (), skip: Any = (), opened: Any = _children
) -> list[tuple[nested.Path, Any]]:
    """Each (path, item) inside. A container met again, or whose id is in `skip`, is not opened."""
    seen = set(skip)

    def children_once(item: object) -> Any:
        if isinstance(item, Node) or (pairs := opened(item)) is None or id(item) in seen:
            return None
        seen.add(id(item))
        return pairs

    return nested.leaves(item, children_once, path)


def modules_in(module: Container) -> list[Any]:
    """The module, and all that it holds."""
    found, seen = [module], {id(module)}
    for holder in found:  # it grows
        for _, item in walk(dict(vars(holder)), opened=nested.children):
            if isinstance(item, Container) and id(item) not in seen:
                seen.add(id(item))
                found.append(item)
    return found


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


def set_by_forward(module: Container, path: nested.Path) -> str:
    """What a forward pass has made of the item at `path`: "cache", "state" or nothing."""
    for holder, key in zip(_along(module, path), path, strict=False):
        if isinstance(holder, Container) and key in vars(holder).get(SET_BY_FORWARD, ()):
            return vars(holder)[SET_BY_FORWARD][key]
    return ""


def is_parameter(module: Container, path: nested.Path, item: object) -> bool:
    if not isinstance(item, Node) or item.op is not None:
        return False
    if not item.requires_grad:
        return item.is_frozen
    # Every Value needs a gradient, even an output that a forward pass kept under no_grad.
    is_output_or_input = item.is_computed or isinstance(item, DataValue)
    return not (is_output_or_input and set_by_forward(module, path))


def _is_state(module: Container, path: nested.Path, item: object) -> bool:
    if isinstance(item, Node):
        if item.requires_grad:
            return is_parameter(module, path, item) or set_by_forward(module, path) == "state"
    elif isinstance(item, np.ndarray | np.generic):
        if item.dtype.kind not in "biuf" or any("." in str(key) for key in path):  # it has no name
            return False
    else:  # a Python number is a setting, unless the forward pass changes it
        return isinstance(item, Real) and set_by_forward(module, path) == "state"
    return set_by_forward(module, path) != "cache"


def _state_items(module: Container) -> dict[str, Any]:
    """Each parameter, frozen Tensor and array, by name. What is shared has several names."""
    found = walk(module)
    shared = {id(item) for _, item in found if _children(item) is not None}
    items = []
    for path, item in found:
        if id(item) not in shared:
            items.append((path, item))
        elif all(holder is not item for holder in _along(module, path[:-1])):  # else its owner
            # To list the shared parts of a shared module again would take exponential time.
            items += walk(item, path, skip=shared - {id(item)})
    return {name_of(path): item for path, item in items if _is_state(module, path, item)}


def _is_buffer(module: Container, name: str, item: object) -> bool:
    path = tuple(name.split("."))
    if is_parameter(module, path, item):
        return False
    return not isinstance(item, Node) or item.is_computed or bool(set_by_forward(module, path))


def state_of(module: Container) -> StateDict:
    items = _state_items(module)
    state = StateDict({name: np.array(data_of(item)) for name, item in items.items()})
    state.buffers = {
        name: isinstance(item, Tensor)
        for name, item in items.items()
        if _is_buffer(module, name, item)
    }
    return state


def load_state(module: Container, state: Mapping[str, Any]) -> None:
    """Check all of `state`, and only then change the module."""
    own, buffers = _state_items(module), getattr(state, "buffers", {})
    changes: list[Callable[[], None]] = []
    loaded: dict[Node, tuple[str, np.ndarray]] = {}
    extra, problems = [], []
    for name, data in state.items():
        path, array = tuple(str(name).split(".")), as_array(data)
        item = own.get(name, _along(module, path)[-1])
        is_leaf = isinstance(item, Node) and item.op is None
        # A hidden state, such as `self.h`, may start in another shape, or as a parameter's alias.
        is_new_state = is_leaf and name in buffers and (array.shape != item.shape or item in loaded)
        if is_leaf and array.shape == item.shape and not is_new_state:
            other, first = loaded.setdefault(item, (name, array))
            if not np.array_equal(first, array, equal_nan=True):
                problems.append(f"the module ties {other!r} to {name!r}, but their numbers differ")
            changes.append(partial(item.assign, array.copy()))
        elif is_new_state or (_is_buffer(module, name, item) and (name in buffers or name in own)):
            is_tensor = isinstance(item, Tensor) or buffers.get(name)
            changes.append(
                partial(_put, module, path, Tensor(data) if is_tensor else _like(item, data))
            )
        elif is_leaf:
            problems.append(f"{name!r} has shape {array.shape}, but the module's has {item.shape}")
        else:
            extra.append(name)
    # Files from PyTorch, and from version 0.1.0, hold no NumPy attributes: those may be missing.
    required = {name: item for name, item in own.items() if not _is_buffer(module, name, item)}
    missing = [name for name, item in required.items() if item not in loaded and name not in state]
    if extra:
        problems.insert(0, f"the module has no {listed(map(repr, extra), 3)}")
    if missing:
        problems.insert(0, f"they lack {listed(map(repr, missing), 3)}")
    if problems:
        raise ValueError(
            f"These weights are for another architecture: {'; '.join(problems[:4])}. "
            "Build the module with the layers and sizes that they were saved from."
        )
    for change in changes:
        change()


def _like(item: object, data: Any) -> Any:
    is_array = np.ndim(data) or isinstance(item, np.ndarray)
    return np.array(data) if is_array else np.array(data).item()


def _put(holder: Any, path: nested.Path, value: Any) -> Any:
    """`holder` with `value` at `path`. Lists and dicts that are missing on the way are made."""
    if not path:
        return value
    key, rest = path[0], path[1:]
    if _children(holder) is None:
        holder = [] if key.isdigit() else {}
    if isinstance(holder, Container | dict):
        items = vars(holder) if isinstance(holder, Container) else holder
        key = next((known for known in items if str(known) == key), key)
        items[key] = _put(items.get(key), rest, value)
        return holder
    row = holder if isinstance(holder, list) else list(holder)
    row += [None] * (int(key) + 1 - len(row))
    row[int(key)] = _put(row[int(key)], rest, value)
    return getattr(holder, "_make", tuple)(row) if isinstance(holder, tuple) else row

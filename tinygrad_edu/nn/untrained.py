"""Refuse a module in which a weight would never train, or never be saved."""

from collections import deque
from collections.abc import Collection
from functools import wraps
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..engine import DataValue, Function, Node, nested
from .contents import Container, is_parameter, name_of, set_by_forward, walk

# A module's notes on what its `__init__` stored.
_PARAMETERS = "_parameter_attributes"  # the names of the attributes that held only parameters
_COMPUTED = "_computed_by_init"  # results of ops, until the first forward pass


def _own_items(module: Container) -> list[tuple[nested.Path, Any]]:
    return walk(vars(module), opened=nested.children)


def noting_contents(init: Function) -> Function:
    @wraps(init)
    def run(module: Container, /, *args: Any, **kwargs: Any) -> None:
        init(module, *args, **kwargs)
        names, others, seen, computed = set(), set(), set(), set()
        for path, item in _own_items(module):
            if is_parameter(module, path, item) and item not in seen:  # not `self.h = self.h0`
                item.mark_as_parameter()
                names.add(path[0])
                seen.add(item)
            else:
                others.add(path[0])
                if isinstance(item, Node) and item.is_computed and not set_by_forward(module, path):
                    computed.add(item)
        notes = vars(module)  # a base class may have left some already
        if names - others:
            notes[_PARAMETERS] = notes.get(_PARAMETERS, set()) | (names - others)
        if computed:
            notes[_COMPUTED] = computed

    return run


def refusing_old_results(forward: Function) -> Function:
    """After `self.w = 0.1 * leaf` in `__init__`, no training would ever change `self.w`."""

    @wraps(forward)
    def run(module: Container, /, *args: Any, **kwargs: Any) -> Any:
        result = forward(module, *args, **kwargs)
        if computed := vars(module).get(_COMPUTED):
            for path, item in _own_items(module):
                if isinstance(item, Node) and item in computed:  # forward did not renew it
                    raise ValueError(
                        f"{type(module).__name__}.__init__ computes {name_of(path)!r} only once, "
                        "so training would never change it. For a parameter, do that arithmetic "
                        "on the data, then wrap it. To follow a parameter, compute it in forward. "
                        "For a constant, store its .data."
                    )
            del vars(module)[_COMPUTED]
        return result

    return run


def require_no_lost_parameter(
    module: Container, parameters: Collection[Node], found: list[tuple[nested.Path, Any]]
) -> None:
    """`found` is all that the module holds, apart from its `parameters`."""
    declared: dict[nested.Path, Collection[str]] = {
        path[:-1]: names for path, names in found if path[-1] == _PARAMETERS
    }
    for path, item in found:
        if path[-1] == _PARAMETERS:
            continue
        if isinstance(item, (Node, np.ndarray, Real)):
            was_parameter = any(key in declared.get(path[:i], ()) for i, key in enumerate(path))
            if was_parameter and not set_by_forward(module, path):
                raise ValueError(
                    f"{name_of(path)!r} was a parameter, but an assignment has replaced it, so it "
                    "would never train. To set or update a parameter, assign to its .data, as in "
                    "w.data -= step. If it is no parameter, start it as plain data in __init__."
                )
        elif remedy := _remedy_if_left_out(item, parameters):
            raise TypeError(f"The parameters of {name_of(path)!r} would be left out. {remedy}")


def _remedy_if_left_out(item: Any, parameters: Collection[Node]) -> str:
    """`item` is something in which a module does not search for parameters."""
    if isinstance(item, (set, frozenset, deque, SimpleNamespace)):
        contents = vars(item) if isinstance(item, SimpleNamespace) else list(item)
        return "Keep them in a list or a dict." if _has_weights(contents, parameters) else ""
    if isinstance(item, (Container, type)):
        return ""
    is_layer = callable(item) or hasattr(item, "forward")
    if callable(getattr(item, "parameters", None)) or (
        is_layer and _has_weights(getattr(item, "__dict__", {}), parameters)
    ):
        return f"Make its class, {type(item).__name__}, a subclass of nn.Module."
    return ""


def require_no_class_parameter(cls: type) -> None:
    for name, item in vars(cls).items():
        if _has_weights(item):
            raise TypeError(
                f"{cls.__name__}.{name} belongs to the class, so it would never train. Create it "
                f"in __init__, as self.{name}. For a constant, use plain data."
            )


def _has_weights(contents: object, apart_from: Collection[Node] = ()) -> bool:
    nodes = (item for _, item in walk(contents) if isinstance(item, Node))
    leaves = (node for node in nodes if not node.is_computed and not isinstance(node, DataValue))
    return any(leaf.requires_grad and leaf not in apart_from for leaf in leaves)

"""Nested lists, tuples and dicts, such as a network's parameters or a function's arguments."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

Path = tuple[Any, ...]  # the keys and positions that lead to an item
Children = Callable[[Any], Iterable[tuple[Any, Any]] | None]


def children(item: object) -> Iterable[tuple[Any, Any]] | None:
    """The (key, child) pairs of a container, or None if `item` is no container."""
    if isinstance(item, dict):
        return item.items()
    if isinstance(item, (list, tuple)):
        return enumerate(item)
    if isinstance(item, np.ndarray) and item.dtype == object and item.ndim:
        return enumerate(item)
    return None


def leaves(item: object, children: Children = children, path: Path = ()) -> list[tuple[Path, Any]]:
    """Each (path, leaf). A leaf is any item that `children` does not take apart.

    >>> leaves({"w": [1, 2], "b": 3})
    [(('w', 0), 1), (('w', 1), 2), (('b',), 3)]
    """
    if (pairs := children(item)) is None:
        return [(path, item)]
    found = []
    for key, child in pairs:
        found += leaves(child, children, (*path, key))
    return found


def contains(item: object, kind: Any) -> bool:
    """Whether any leaf is an instance of `kind`."""
    return any(isinstance(leaf, kind) for _, leaf in leaves(item))


def map_leaves(
    function: Callable[[Path, Any], Any], item: Any, children: Children = children, path: Path = ()
) -> Any:
    """New containers of the same kinds, with `function(path, leaf)` in place of each leaf."""
    if (pairs := children(item)) is None:
        return function(path, item)
    mapped = {key: map_leaves(function, child, children, (*path, key)) for key, child in pairs}
    if isinstance(item, dict):
        return mapped
    if isinstance(item, np.ndarray):
        array = np.empty(item.shape, object)
        for position, child in mapped.items():
            array[position] = child
        return array
    return getattr(item, "_make", type(item))(mapped.values())  # _make: a named tuple

"""Lets pickle and deepcopy handle a graph of any depth.

Both follow references by recursion. If a node's state begins with its ancestors, inputs first,
they meet each input before the node that uses it, and never go deep.
"""

import threading
import weakref
from typing import Any

from .graph import order

_thread = threading.local()


class _Copy:
    """The nodes that one run of pickle or deepcopy has been told of, and has finished.

    It is part of each node's state, so the copier's memo keeps it alive for just that run.
    """

    def __init__(self) -> None:
        self.announced: set[Any] = set()
        self.finished: set[Any] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()


def ancestors_to_copy(node: Any) -> tuple[_Copy, list[Any]]:
    """What goes at the front of a node's state."""
    copy = _thread.copy() if hasattr(_thread, "copy") else None
    if copy is None or node in copy.finished:  # one run never asks twice for a node
        copy = _Copy()
        _thread.copy = weakref.ref(copy)
    copy.finished.add(node)
    if node in copy.announced:
        return copy, []
    nodes = order(node, lambda n: [s for s in n.sources if s not in copy.announced])
    copy.announced.update(nodes)
    return copy, nodes[:-1]

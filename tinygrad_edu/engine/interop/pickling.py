"""What `pickle` and `deepcopy` store of a node: its public content, and a format version.

Both follow references by recursion, which would fail on a deep graph. So a node's state begins
with its ancestors, inputs first: they then meet each input before the node that uses it.
"""

import threading
import weakref
from typing import Any

from ..graph import order
from .migration import upgraded
from .origin import Origin

VERSION = 1
_thread = threading.local()


def state_of(node: Any) -> dict[str, Any]:
    origin = getattr(node, "origin", None)
    return {
        "ancestors": _ancestors_to_copy(node) if node.op else None,
        "version": VERSION,
        "data": node.snapshot(),
        "grad": node.peek_grad(),
        "label": node.label,
        "requires_grad": node.requires_grad,
        "is_frozen": node.is_frozen,
        "origin": origin and origin.name,
        "result": node.result,
        "call": node.call() if node.op else None,  # op, inputs, sources, operands, params
        "attributes": getattr(node, "__dict__", None),  # those of a user's subclass
    }


def restore(node: Any, state: Any) -> None:
    state = state if isinstance(state, dict) else upgraded(state)
    if state["version"] > VERSION:
        raise ValueError(
            f"This pickle has format version {state['version']}, but this tinygrad_edu reads "
            f"up to version {VERSION}. Upgrade tinygrad_edu."
        )
    node.become_leaf(state["data"], state["label"])
    if hasattr(node, "origin"):  # a Tensor
        node.requires_grad = state["requires_grad"]
        node._was_trainable = state["requires_grad"] or state.get("is_frozen", False)
        node.origin = state["origin"] and Origin[state["origin"]]
    else:
        node.result = state["result"]
    if state["call"] is not None:
        node.set_call(*state["call"])
    node.grad = state["grad"]
    if state["attributes"]:
        vars(node).update(state["attributes"])


class _Copy:
    """The nodes that one run of pickle or deepcopy has been told of, and has finished.

    It is part of each node's state, so the copier's memo keeps it alive for just that run.
    """

    def __init__(self) -> None:
        self.announced: set[Any] = set()
        self.finished: set[Any] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()


def _ancestors_to_copy(node: Any) -> tuple[_Copy, list[Any]]:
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

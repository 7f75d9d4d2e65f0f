"""What a forward pass leaves behind in its module, such as a running mean or `self.out`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

import numpy as np

from ..engine import Function, Node, Numeric, Tensor, nested

# A module's note of the attributes that its forward pass has set. One that the module had before
# is "state", as a running mean is. A new one, or a list that grows, is a "cache".
SET_BY_FORWARD = "_set_by_forward"

_undo: ContextVar[tuple[ExitStack, set[int], bool] | None] = ContextVar("undo", default=None)
_moved: ContextVar[dict["Buffer", Numeric] | None] = ContextVar("moved", default=None)


class Buffer(Tensor):
    """A leaf that a layer's forward pass moves, such as a running mean. Compiled steps do too."""

    __slots__ = ()

    def assign(self, data: Numeric) -> None:
        if (moved := _moved.get()) is not None:
            moved.setdefault(self, self.snapshot())
        super().assign(data)


@contextmanager
def restoring_buffers_on_error() -> Iterator[dict[Buffer, Numeric]]:
    """Gives the old data of each Buffer that moves in the block. Clear it to keep the moves."""
    moved: dict[Buffer, Numeric] = {}
    token = _moved.set(moved)
    try:
        yield moved
    except BaseException:
        for buffer, data in moved.items():
            buffer.assign(data)
        raise
    finally:
        _moved.reset(token)


class RandomState:
    """Holds the Buffers of a random generator. They are not part of a `state_dict`."""


@contextmanager
def without_side_effects(evaluating: bool = False) -> Iterator[None]:
    """Every module that runs in this block is afterwards as it was. Plots and checks use it.

    If `evaluating`, the modules run as after `.eval()`.
    """
    with ExitStack() as stack:
        stack.callback(_undo.reset, _undo.set((stack, set(), evaluating)))
        yield


def watched(forward: Function) -> Function:
    """A forward pass that notes what it sets, and that `without_side_effects` can undo."""

    @wraps(forward)
    def run(module: Any, *args: Any, **kwargs: Any) -> Any:
        attributes = vars(module)
        if (undo := _undo.get()) is not None and id(module) not in undo[1]:
            undo[1].add(id(module))
            _prepare_undo(attributes, undo[0])
            if undo[2]:
                attributes["training"] = False
        before = dict(attributes)
        lengths = {name: len(value) for name, value in before.items() if type(value) is list}
        result = forward(module, *args, **kwargs)
        notes = {}
        for name, value in attributes.items():
            is_new = name not in before and not _looks_for(forward, module, name)
            if is_new or (type(value) is list and len(value) > lengths.get(name, len(value))):
                notes[name] = "cache"
            elif value is not before.get(name):
                notes[name] = "state"
        notes.pop(SET_BY_FORWARD, None)
        if notes.keys() - attributes.get(SET_BY_FORWARD, {}).keys():
            attributes[SET_BY_FORWARD] = notes | attributes.get(SET_BY_FORWARD, {})
        return result

    return run


def _looks_for(forward: Function, module: Any, name: str) -> bool:
    """Whether the attribute is made on first use, as after `if not hasattr(self, "mean")`."""
    return name in forward.__code__.co_consts or hasattr(type(module), name)


def _prepare_undo(attributes: dict[str, Any], undo: ExitStack) -> None:
    seen = set()

    def children(item: Any) -> Any:
        if isinstance(item, RandomState):
            return vars(item).items()
        if (pairs := nested.children(item)) is None:
            return None
        if id(item) in seen:
            return ()
        seen.add(id(item))
        if isinstance(item, list | dict):
            undo.callback(_refill, item, item.copy())
        return pairs

    for _, leaf in nested.leaves(attributes, children):
        if isinstance(leaf, Node) and leaf.op is None:
            undo.callback(leaf.assign, leaf.snapshot())
        elif isinstance(leaf, np.ndarray) and leaf.flags.writeable:
            undo.callback(np.copyto, leaf, leaf.copy())
        elif isinstance(leaf, np.random.Generator):
            undo.callback(setattr, leaf.bit_generator, "state", leaf.bit_generator.state)


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    if isinstance(container, list):
        container.extend(contents)
    else:
        container.update(contents)

"""What a loss or an optimiser has captured: the variables and attributes that it can reach.

Two recordings can agree by chance, as two flips of a coin do, or as a schedule does that only
changes at step 100. But the generator or the counter behind them has moved, and that shows here.
"""

import itertools
import random
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from operator import getitem, setitem
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ..engine import Builtin, Op, Operand
from ..engine.operands import OnCopies
from ..nn.module import Module
from ..optim import Optimizer

_MOST_ITEMS = 256  # a longer list or array is data, and only its length is watched
_INSTALLED = (
    str(Path(__file__).parent.parent),
    str(Path(np.__file__).parent.parent),
    sysconfig.get_path("stdlib"),
)
_ABSENT = object()
_LONG_LOG = 100_003
_ACCESS: Any = {False: (getitem, setitem), True: (getattr, setattr)}  # by: is it a cell?


class Captured:
    """The state, at one moment, of all that `roots` can reach in the user's own code."""

    def __init__(self, *roots: Any) -> None:
        self.states: dict[tuple[int, Any], tuple[str, Any, Any]] = {}  # by holder and key
        self.contents: list[tuple[Any, Any]] = []  # a list, dict or cell, and what it held
        self.globals: list[tuple[dict[str, Any], str, Any]] = []
        seen: dict[int, Any] = {}
        waiting = [("", root) for root in roots]
        while waiting:
            name, holder = waiting.pop()
            if id(holder) in seen:
                continue
            seen[id(holder)] = holder
            for key, item in self._inside(holder):
                label = key if isinstance(key, str) and not key.startswith("__") else name
                if isinstance(item, Operand | Builtin):
                    continue
                if (state := _state(item)) is not None:
                    self.states[id(holder), key] = label, state, item
                waiting.append((label, item))

    def _inside(self, holder: Any) -> Iterator[tuple[Any, Any]]:
        if isinstance(holder, dict | list | tuple | deque):
            if len(holder) <= _MOST_ITEMS:
                held = dict(holder) if isinstance(holder, dict) else list(holder)
                self.contents += [] if isinstance(holder, tuple) else [(holder, held)]
                yield from held.items() if isinstance(held, dict) else enumerate(held)
        elif isinstance(holder, FunctionType):
            yield from self._variables(holder)
        elif isinstance(holder, partial):
            yield from enumerate((holder.func, holder.args, holder.keywords))
        elif isinstance(holder, type):
            if _is_users(holder):
                yield from (*vars(holder).items(), ("__bases__", holder.__bases__))
        elif isinstance(holder, Module | Optimizer | Op | OnCopies | SimpleNamespace) or _is_users(
            type(holder)
        ):
            yield "__class__", type(holder)
            yield from self._inside(getattr(holder, "__dict__", None))
        elif callable(holder):  # a method leads to its object, as random.random does
            yield from ((key, getattr(holder, key, None)) for key in ("__self__", "__func__"))

    def _variables(self, function: FunctionType) -> Iterator[tuple[Any, Any]]:
        code = function.__code__
        yield from enumerate((function.__defaults__, function.__kwdefaults__, vars(function)))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # the variable has no value yet
                self.contents.append((cell, cell.cell_contents))
                yield name, cell.cell_contents
        if code.co_filename.startswith(_INSTALLED):
            return
        names = set(_names(code))
        scope = function.__globals__
        self.globals += [(scope, name, scope.get(name, _ABSENT)) for name in names]
        scopes = [scope]
        for scope in scopes:  # np, then np.random, then np.random.rand
            for name in names & scope.keys():
                if not isinstance(item := scope[name], ModuleType):
                    yield name, item
                elif not any(vars(item) is known for known in scopes):
                    scopes.append(vars(item))

    def changes_since(self, earlier: "Captured") -> list[tuple[str, Any]]:
        """What has changed, with its name."""
        return [
            (name, item)
            for place, (name, state, item) in self.states.items()
            if place in earlier.states and earlier.states[place][1] != state
        ]

    @contextmanager
    def disguised(self, unknown: Any, logs: list[list[Any]]) -> Iterator[None]:
        """For a while, the numbers that have changed are `unknown`, and the `logs` are long.

        A loss that only counts or logs its calls is none the wiser. One that reads them is caught.
        """
        slots: list[Any] = [slot for slot in self.globals if slot[1] in slot[0]]
        for holder, held in self.contents:
            if isinstance(holder, CellType):
                slots.append((holder, "cell_contents", held))
            elif len(holder) == len(held):
                items = held.items() if isinstance(held, dict) else enumerate(held)
                slots += [(holder, key, item) for key, item in items]
        with ExitStack() as undo:
            for holder, key, held in slots:
                get, put = _ACCESS[type(holder) is CellType]
                now = get(holder, key) if type(held) in (int, float) else None
                if type(now) in (int, float) and now != held:
                    undo.callback(put, holder, key, now)
                    put(holder, key, unknown)
            for log in logs:
                undo.callback(log.__delitem__, slice(len(log), None))
                log += log[-1:] * _LONG_LOG
            yield

    def restore(self) -> None:
        """Put everything back in its place, so that no symbol is left in the user's variables."""
        for holder, held in self.contents:
            if isinstance(holder, CellType):
                holder.cell_contents = held
            elif _identities(holder) != _identities(held):
                holder.clear()
                (holder.update if isinstance(holder, dict) else holder.extend)(held)
        for scope, name, held in self.globals:
            if held is _ABSENT:
                scope.pop(name, None)
            else:
                scope[name] = held


def _state(item: Any) -> Any:
    """What would change if `item` were counted up, drawn from or added to."""
    if isinstance(item, int | float | np.generic | itertools.count):
        return repr(item)
    if isinstance(item, np.ndarray):
        return item.tobytes() if item.size <= _MOST_ITEMS and item.dtype != object else None
    if isinstance(item, list | deque | dict | set):
        return len(item)
    if isinstance(item, np.random.Generator):
        return repr(item.bit_generator.state)
    if isinstance(item, np.random.RandomState):
        return [np.asarray(part).tobytes() for part in item.get_state()]
    return item.getstate() if type(item) is random.Random else None


def _identities(holder: Any) -> list[int]:
    return list(map(id, holder.values() if isinstance(holder, dict) else holder))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _is_users(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    in_python = kind.__module__.partition(".")[0] in sys.stdlib_module_names
    return not in_python and not file.startswith(_INSTALLED)

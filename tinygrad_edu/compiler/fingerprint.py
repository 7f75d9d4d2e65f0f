"""A fingerprint of all that a loss and its optimiser can reach, to detect hidden state.

Machine code repeats one step, so it would freeze a counter, a schedule or a random draw. Such
state shows as a change in the fingerprint, even if the loss only depends on it at step 100.
"""

import array
import dis
import gc
import operator
import pickle
import random
import sys
import weakref
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..engine import Builtin, Node
from ..nn import Buffer
from ..optim import Optimizer
from .tracing import HiddenState

# These keep no state that a loss depends on in their globals or classes, so only their instances
# are searched. All other code counts as the user's.
_LIBRARIES = {"tinygrad_edu", "numpy", "scipy", "pandas", "sklearn", "matplotlib", "torch"}
_LIBRARIES |= {"_pytest", *sys.stdlib_module_names}
_IMMUTABLE = {type(None), bool, int, float, str, bytes, np.float64, np.float32, np.int64, Builtin}
_GENERATORS = (
    np.random.Generator,
    np.random.RandomState,
    np.random.BitGenerator,
    np.random.SeedSequence,
)

References = dict[Any, object] | list[object]  # what an object refers to, by name if it has any


class Fingerprint:
    """The state, at one moment, of all that `loss_fn` and `optimizer` can reach. It only reads.

    What training is meant to change is left out: the parameters' data, the optimiser's `state`,
    gradients, and the buffers of dropout and batch norm. Tracing finds out whether the loss reads
    those.
    """

    def __init__(self, loss_fn: object, optimizer: Optimizer) -> None:
        self.has_user_code = False
        self._found: list[tuple[str, object, References]] = []
        self._seen = {id(optimizer.state)}
        self._search([("optimizer", optimizer), ("", loss_fn)])
        if self.has_user_code:  # any function that it calls may draw from a global generator
            self._search([("np.random", np.random.rand), ("random", random.random)])
        nodes = (item for _, item, _ in self._found if isinstance(item, Node))
        self.leaves = [node for node in nodes if node.op is None]
        self.buffers = [leaf for leaf in self.leaves if isinstance(leaf, Buffer)]
        self.parameters = {*optimizer.params, *self.buffers}
        self._checksums = [self._checksum(item) for _, item, _ in self._found]

    def _search(self, stack: list[tuple[str, object]]) -> None:
        while stack:
            name, item = stack.pop()
            if id(item) in self._seen:
                continue
            self._seen.add(id(item))
            references = _references(item)
            self._found.append((name, item, references))
            self.has_user_code |= isinstance(item, FunctionType | type) and _is_user_code(item)
            if not _IMMUTABLE.issuperset(map(type, _values(references))):  # quick on long lists
                pairs = (
                    references.items() if isinstance(references, dict) else enumerate(references)
                )
                for key, child in pairs:
                    if type(child) not in _IMMUTABLE:
                        stack.append((_path(name, key), child))

    def changed(self) -> str | None:
        """The name of something that has changed since, if anything has."""
        for (name, item, before), checksum in zip(self._found, self._checksums, strict=True):
            now = _references(item)
            if (
                len(now) != len(before)
                or _replaced(before, now)
                or self._checksum(item) != checksum
            ):
                return _path(name, _changed_key(before, now)) or "loss_fn"
        return None

    def require_complete(self) -> None:
        """Raise if there is state whose changes the fingerprint could miss."""
        if not self.has_user_code:
            return
        by_size: dict[int, list[Node]] = {}
        for p in self.parameters:
            if isinstance(data := p.snapshot(), np.ndarray):
                by_size.setdefault(data.size, []).append(p)
        for name, item, _ in self._found:
            if hasattr(type(item), "__next__"):  # it does not show its position
                raise HiddenState(f"the step can reach the iterator {name!r}")
            if isinstance(item, np.ndarray):  # a parameter's .data may only move at a later step
                candidates = by_size.get(getattr(item.base, "size", item.size), ())
                if any(np.may_share_memory(item, p.data) for p in candidates):
                    raise HiddenState(f"the step can reach a parameter's .data, as {name!r}")

    def _checksum(self, item: Any) -> object:
        """Stands for the contents of an object that holds raw numbers, not references."""
        if not self.has_user_code:  # the library's own losses and layers have only buffers
            return None
        if type(item) in (list, tuple, dict):
            return None
        if isinstance(item, Node):
            return item.requires_grad, item in self.parameters or _crc(item.snapshot())
        if isinstance(item, np.ndarray | bytearray | array.array | memoryview):
            return _crc(item)
        if isinstance(item, np.random.RandomState):  # three times as quick as its own pickle
            return pickle.dumps(item.get_state(legacy=False))
        if isinstance(item, _GENERATORS):
            return pickle.dumps(item)
        if isinstance(item, random.Random) and not isinstance(item, random.SystemRandom):
            return item.getstate()
        if _is_pandas(item):
            columns = [column for _, column in item.items()] if item.ndim == 2 else [item]
            return item.shape, [_crc(column) for column in columns if column.dtype.kind in "biuf"]
        return None


def _references(item: Any) -> References:
    """The objects that code can get from `item`."""
    if type(item) in (list, tuple):
        return list(item)
    if type(item) is dict:
        return [] if "__spec__" in item and _is_library(item.get("__name__")) else item.copy()
    if isinstance(item, FunctionType):
        return _variables(item)
    if isinstance(item, type):
        return {"__bases__": item.__bases__, **vars(item)} if _is_user_code(item) else []
    if isinstance(item, np.ndarray):
        return list(item.flat) if item.dtype == object else []
    if isinstance(item, weakref.ref):
        return [item()]
    if isinstance(item, Node):  # its slots hold caches, which change on mere reads
        return [vars(item)] if hasattr(item, "__dict__") else []
    if isinstance(item, _GENERATORS) or _is_pandas(item) or hasattr(type(item), "__next__"):
        return []
    if type(item).__dictoffset__:
        vars(item)  # Python may create an instance's dict only now
    return gc.get_referents(item)  # items, slots, the dict, the class, a method's object, ...


def _variables(function: FunctionType) -> dict[Any, object]:
    """A function's closure, its defaults, and only those globals that its code names."""
    found: dict[Any, object] = {0: function.__defaults__, 1: function.__kwdefaults__}
    found[2] = vars(function)
    if _is_user_code(function):
        global_names, attributes = _names(function.__code__)
        scope = function.__globals__
        if "globals" in global_names:
            global_names = tuple(scope)
        # A name that is not a global may be a module that the function imports.
        waiting = [(name, scope.get(name, sys.modules.get(name))) for name in global_names]
        modules = set()
        for name, item in waiting:  # it grows: np, np.random, np.random.rand
            if not isinstance(item, ModuleType):
                found[name] = item
            elif item not in modules:
                modules.add(item)
                waiting += [(f"{name}.{a}", vars(item)[a]) for a in attributes if a in vars(item)]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            found[name] = cell.cell_contents
    return found


@lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The global names that code uses, and all that it might use as an attribute's name."""
    instructions = dis.get_instructions(code)
    global_names = {i.argval for i in instructions if i.opname.endswith(("_GLOBAL", "_NAME"))}
    attributes = {*code.co_names, *(c for c in code.co_consts if isinstance(c, str))}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            global_names.update(_names(inner)[0])
            attributes.update(_names(inner)[1])
    return tuple(sorted(global_names)), tuple(sorted(attributes))


def _is_user_code(item: FunctionType | type) -> bool:
    module = item.__module__ if isinstance(item, type) else item.__globals__.get("__name__")
    return isinstance(module, str | None) and not _is_library(module)


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _is_pandas(item: object) -> bool:
    """Its objects hold caches too, so they are judged by their numbers."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(item, (pandas.DataFrame, pandas.Series, pandas.Index))


def _crc(data: object) -> object:
    if type(data) is float:
        return data.hex()
    numbers = np.asarray(data)
    if numbers.dtype.hasobject or isinstance(data, np.memmap):  # a file may be of any size
        return numbers.shape
    return numbers.shape, zlib.crc32(numbers.ravel("K").view(np.uint8).data)


def _values(references: References) -> Iterable[object]:
    return references.values() if isinstance(references, dict) else references


def _replaced(before: References, now: References) -> bool:
    return any(map(operator.is_not, _values(before), _values(now)))


def _changed_key(before: References, now: References) -> object:
    if isinstance(before, dict) and isinstance(now, dict):
        return next((key for key in now if before.get(key, before) is not now[key]), None)
    return None


def _path(name: str, key: object) -> str:
    if not isinstance(key, str) or key.startswith("__"):
        return name
    return f"{name}.{key}" if name else key

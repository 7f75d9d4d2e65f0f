"""What `Value` and `Tensor` have in common: a node is data, an op and its inputs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .copying import ancestors_to_copy
from .methods import NumberMethods
from .numpy_functions import OF_DATA, OF_SHAPE
from .op import Function, Op, Params
from .recording import mode


def in_place(op: Op, rebuild: Function) -> Function:
    """`x += other` and its kin: they move a leaf under `no_grad`, and else `rebuild` the node."""

    def method(self: "Node", other: Any) -> Any:
        if self.op is not None or mode.recording:
            return rebuild(self, other)
        moved = np.asarray(op(self, other).snapshot())
        if moved.shape != self.shape:
            raise ValueError(
                f"An in-place operator cannot turn shape {self.shape} into {moved.shape}. "
                "Write `x = x + y` to get a new node."
            )
        self.assign(moved)
        return self

    return method


class Node(NumberMethods):
    """A node of the graph. A leaf has no op and no inputs."""

    __slots__ = ("__weakref__", "_data", "_inputs", "label", "op")

    _data: Any
    _contents: tuple[str, ...]  # the attributes that hold the data and the gradient
    _inputs: Any
    label: str
    op: Op | None
    data: Any
    grad: Any
    requires_grad: bool
    shape: tuple[int, ...]

    # The record of the op's call. Later changes to any `.data` do not reach it.
    operands: Sequence[Any]  # the inputs' data, as the op saw it
    params: Params  # the op's keyword arguments, such as `axis`
    result: Any  # what the op returned
    sources: Sequence[Any]  # for each operand, the node that gets its gradient, or None

    @property
    def inputs(self) -> tuple[Any, ...]:
        """One node for each operand. A plain number or array appears as a constant leaf."""
        known: Any = self._inputs if hasattr(self, "_inputs") else list(self.sources)
        if type(known) is list:  # constants get their nodes when first asked for, which is rare
            self._inputs = known = tuple(
                self.constant(data) if node is None else node
                for node, data in zip(known, self.operands, strict=True)
            )
        return known

    @classmethod
    def constant(cls, data: Any) -> "Node":
        """A leaf that needs no gradient, around data that nothing else will change."""
        raise NotImplementedError

    def snapshot(self) -> Any:
        """The data as it is now, in a form that will never change. Do not write to it."""
        return self._data

    def assign(self, data: Any) -> None:
        """Move a leaf in place, as an optimiser does. `data` is neither checked nor copied."""
        raise NotImplementedError

    @contextmanager
    def holding(self, data: Any) -> Iterator[None]:
        """Let a leaf hold other data and no gradient for a while, then put back what it had."""
        saved = [getattr(self, name) for name in self._contents]
        try:
            for name in self._contents:
                setattr(self, name, None)
            self._data = data
            self.zero_grad()
            yield
        finally:
            for name, content in zip(self._contents, saved, strict=True):
                setattr(self, name, content)

    def peek_grad(self) -> Any:
        """`.grad` without the cost of a copy. Do not write to it."""
        raise NotImplementedError

    def zero_grad(self) -> None:
        """Forget the gradient: a Value's becomes 0.0, and a Tensor's None."""
        raise NotImplementedError

    def receive(self, grad: Any) -> None:
        """Take the gradient of one backward pass. A leaf adds it up; others show the latest."""
        raise NotImplementedError

    def item(self) -> Any:
        """The data as a Python number. No gradient follows it."""
        data = np.asarray(self.snapshot())
        if data.size != 1:
            raise ValueError(f".item() needs one number, but the shape is {data.shape}. Use .data.")
        return data.item()

    def __float__(self) -> float:
        if self.requires_grad:
            kind = next(cls.__name__ for cls in type(self).__mro__ if cls.__name__[0] != "_")
            raise TypeError(
                f"Turning a {kind} into a float would lose its gradient. Use its "
                "own methods (x.sin(), not math.sin(x)), or x.item() for the plain number."
            )
        return float(self.item())

    def __int__(self) -> int:
        return int(float(self))

    def __bool__(self) -> bool:
        return bool(self.snapshot())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def on_data(self, function: Any, args: Any, kwargs: Any) -> Any:
        def plain(arg: Any, harmless: bool) -> Any:
            if type(arg) in (list, tuple):
                return type(arg)(plain(item, harmless) for item in arg)
            if not isinstance(arg, Node):
                return arg
            if arg.requires_grad and not harmless:
                raise TypeError(_cannot_differentiate(function, kwargs))
            data = arg.snapshot()
            return read_only(data) if isinstance(data, np.ndarray) else data

        harmless = function in OF_DATA
        first = plain(args[:1], harmless or function in OF_SHAPE)
        options = {name: plain(arg, harmless) for name, arg in kwargs.items()}
        return function(*first, *plain(args[1:], harmless), **options)

    def __getstate__(self) -> tuple[Any, ...]:
        self.snapshot()  # brings `_data` up to date
        state: Any = object.__getstate__(self)
        attributes, slots = state
        if "_writable" in slots:  # a loaded array may be shared with others, or read-only
            slots |= {"_writable": None, "_own_grad": None, "_plain": self._data.dtype.kind == "f"}
        return ancestors_to_copy(self) if self.op else None, attributes, slots

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, attributes, slots = state
        for name, value in ((attributes or {}) | slots).items():
            setattr(self, name, value)


def read_only(data: Any) -> np.ndarray:
    view = np.asarray(data).view()
    view.flags.writeable = False
    return view


def _cannot_differentiate(function: Any, kwargs: Params) -> str:
    owner = getattr(function, "__self__", None)  # np.add, for np.add.accumulate
    prefix = f"numpy.{owner.__name__}" if owner else getattr(function, "__module__", "numpy")
    name = f"{prefix}.{function.__name__}"
    if "out" in kwargs:
        return (
            f"{name} cannot write a node into an array: the gradient would be lost. "
            "Write `a = a + x` in place of `a += x`, or use x.data for the plain numbers."
        )
    options = f" with {', '.join(kwargs)}=" if kwargs.keys() & {"where", "dtype"} else ""
    return (
        f"Cannot differentiate {name}{options}. Write it with the functions that tinygrad_edu "
        "knows, give it a rule with Op(...), or call it on .data if it needs no gradient."
    )

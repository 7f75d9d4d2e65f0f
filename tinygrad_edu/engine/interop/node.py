"""What `Value` and `Tensor` have in common: a node is data, an op and its inputs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from ..data import nested, read_only
from ..numpy_api import DIFFERENTIABLE, OF_DATA, OF_SHAPE, unsupported
from ..op import Numeric, Op, Params
from . import pickling
from .hints import cannot_differentiate
from .methods import NumberMethods


class Node(NumberMethods):
    """A node of the graph. A leaf has no op and no inputs."""

    __slots__ = ("__weakref__", "_inputs", "label", "op", "result")

    _contents: tuple[str, ...]  # the attributes that hold the data and the gradient
    _inputs: Any
    label: str
    data: Any
    grad: Any
    requires_grad: bool
    shape: tuple[int, ...]

    # The record of the op's call. Later changes to any `.data` do not reach it.
    op: Any  # an Op, or None for a leaf
    operands: Sequence[Numeric]  # the inputs' data, as the op saw it
    params: Params  # the op's keyword arguments, such as `axis`
    result: Numeric  # what the op returned
    sources: Sequence[Any]  # for each operand, the node that gets its gradient, or None

    @property
    def inputs(self) -> tuple["Node", ...]:
        """One node for each operand. A plain number or array appears as a constant leaf."""
        given = self.call()[1]
        if any(node is None for node in given):  # they are made when first asked for
            pairs = zip(given, self.operands, strict=True)
            self._inputs = given = [self.constant(x) if node is None else node for node, x in pairs]
        return tuple(given)

    @property
    def is_computed(self) -> bool:
        """Whether an op made it from a node that needs a gradient, be it under `no_grad`."""
        raise NotImplementedError

    @property
    def is_frozen(self) -> bool:
        return False

    def named(self, label: str) -> Self:
        """Set the label, and return this node: `y = (w * x).named("y")`."""
        if not isinstance(label, str):
            raise TypeError(f'A label is text, as in .named("y"), but got {label!r}.')
        self.label = label
        return self

    def item(self) -> Any:
        """The data as a Python number. No gradient follows it."""
        data = np.asarray(self.snapshot())
        if data.size != 1:
            raise ValueError(f".item() needs one number, but the shape is {data.shape}. Use .data.")
        return data.item()

    def zero_grad(self) -> None:
        """Forget the gradient: a Value's becomes 0.0, and a Tensor's None."""
        raise NotImplementedError

    # --- For the rest of the library ---

    @classmethod
    def constant(cls, data: Numeric, label: str = "") -> Any:
        """A leaf around data that nothing else will change. It is neither checked nor copied."""
        raise NotImplementedError

    def call(self) -> tuple[Op, Sequence[Any], Sequence[Any], Sequence[Numeric], Params]:
        """The op, the inputs (None for plain data), the sources, the operands and the params."""
        inputs = getattr(self, "_inputs", self.sources)
        return self.op, inputs, self.sources, self.operands, self.params

    def set_call(
        self,
        op: Op,
        inputs: Sequence[Any],
        sources: Sequence[Any],
        operands: Sequence[Numeric],
        params: Params,
    ) -> None:
        """Make this node the result of a call, which is given as `call` returns it."""
        raise NotImplementedError

    def mark_as_parameter(self) -> None:
        """From now on, it is frozen whenever it needs no gradient."""

    def assign(self, data: Numeric) -> None:
        """Move a leaf in place, as an optimiser does. `data` is neither checked nor copied."""
        raise NotImplementedError

    def peek_grad(self) -> Numeric:
        """`.grad` without the cost of a copy. Do not write to it."""
        raise NotImplementedError

    def receive(self, grad: Numeric) -> None:
        """Take the gradient of one backward pass. A leaf adds it up; others show the latest."""
        raise NotImplementedError

    # --- The ways by which a number could leave the graph unnoticed ---

    def __float__(self) -> float:
        if self.requires_grad:
            raise TypeError(
                f"Turning a {type(self).__name__} into a float would lose its gradient. To print "
                'it, write f"{x:.2f}" or "%.2f" % x.item(). To compute with it, use its own '
                "methods: x.sin(), not math.sin(x)."
            )
        return float(self.item())

    def __int__(self) -> int:
        return int(float(self))

    def __bool__(self) -> bool:
        return bool(self.snapshot())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def on_data(self, function: Any, args: Any, kwargs: Any) -> Any:
        def plain(path: nested.Path, arg: Numeric) -> Any:
            if not isinstance(arg, Node):
                return arg
            is_harmless = function in OF_DATA or (function in OF_SHAPE and path[:2] == (0, 0))
            if arg.requires_grad and not is_harmless:
                is_known = function in DIFFERENTIABLE or "out" in kwargs
                raise cannot_differentiate(
                    function, unsupported(function, kwargs) if is_known else None
                )
            data = arg.snapshot()
            return read_only(data) if isinstance(data, np.ndarray) else data

        plain_args, plain_kwargs = nested.map_leaves(plain, (args, kwargs))
        return function(*plain_args, **plain_kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return pickling.state_of(self)

    def __setstate__(self, state: Any) -> None:
        pickling.restore(self, state)


@contextmanager
def holding(data: Mapping[Node, Numeric]) -> Iterator[None]:
    """Let leaves hold other data and no gradient for a while, then put back what they had."""
    saved = [(leaf, name, getattr(leaf, name)) for leaf in data for name in leaf._contents]
    try:
        for leaf, name, _ in saved:
            setattr(leaf, name, data[leaf] if name == leaf._contents[0] else None)
        for leaf in data:
            leaf.zero_grad()
        yield
    finally:
        for leaf, name, content in saved:
            setattr(leaf, name, content)

"""What Python and NumPy expect of a `Value`: `.data`, comparisons, `+=` and printing."""

import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..other_spellings import OWN_OP, answers_spellings_of
from . import ops
from .data import NUMBERS, Data, Operand, as_array, as_float
from .interop import Node
from .op import Function, Numeric, Op, Params
from .recording import UPDATING
from .tensor import Tensor

NO_INPUT = object()  # in place of the second input of an op that has only one


class NotScalar(Exception):
    """The scalar backward pass has met something that it leaves to the general one."""


class _General:
    """Stands in `left`, for a call that `left` and `right` cannot describe."""

    @property
    def left(self) -> None:
        raise NotScalar


_GENERAL = _General()


def as_constant(arg: object) -> float | None:
    """A plain number as a float. None for anything else."""
    if type(arg) is float:
        return arg
    is_number = type(arg) is int or (arg is not NO_INPUT and isinstance(arg, NUMBERS))
    return as_float(arg) if is_number else None


def as_number(data: Data, label: object = "", others: Sequence[object] = ()) -> float:
    """The float that a Value is to hold, or an error that says why there is none."""
    if others or not isinstance(label, str):
        raise TypeError(f"A Value takes one number and a text label. {OWN_OP}")
    if isinstance(data, NUMBERS):
        return as_float(data)
    if isinstance(data, Node) and data.requires_grad:
        raise TypeError(
            f"A Value cannot hold a {type(data).__name__}: its gradient would be lost. "
            "Use the node itself, or its .item() for the plain number."
        )
    array = as_array(data)
    if array.shape:
        raise TypeError(
            f"A Value holds one number, but got shape {array.shape}. "
            "Use a Tensor, or one Value for each number."
        )
    return float(array)


def _reflected(op: Op) -> Function:
    return lambda self, other: self.apply(op, (other, self), {})


def _comparison(op: Op, on_floats: Function) -> Function:
    def compare(self: "ScalarNode", other: Numeric) -> Any:
        x, y = self.number, other.number if isinstance(other, ScalarNode) else other
        return on_floats(x, y) if type(x) is float and type(y) in (float, int) else op(self, other)

    return compare


def _in_place(op: Op, name: str) -> Function:
    """`v += other` makes a new Value, as for a float. Under `no_grad`, it moves a leaf."""

    def method(self: "ScalarNode", other: Numeric) -> Any:
        if self.op is not None or not UPDATING.get() or self.is_computed:
            return getattr(self, name)(other)
        if isinstance(other, Node) and (other.requires_grad or other.is_computed):
            sign = op.notation
            raise TypeError(
                f"Under no_grad, `v {sign}= node` on a leaf Value could mean two things. For a "
                f"new Value, write `v = v {sign} node`. To move the leaf, as an update does, write "
                f"`v.data {sign}= node.data`."
            )
        self.number = as_number(op(self, other).snapshot())
        return self

    return method


@answers_spellings_of("Value")
class ScalarNode(Node):
    """The base class of `Value`."""

    __slots__ = ("tensor",)  # holds the record of a general call

    number: Any
    left: Any
    right: Any
    x: Any
    y: Any
    tensor: Any
    precedence = 1
    requires_grad = True
    shape = ()
    ndim = 0
    _contents = ("number", "grad")

    @classmethod
    def constant(cls, data: Numeric, label: str = "") -> Self:
        value = object.__new__(cls)
        value.become_leaf(data, label)
        return value

    def become_leaf(self, data: Numeric, label: str) -> None:
        self.number, self.grad, self.label = _number(data), 0.0, label
        self.op = self.left = self.right = self.result = None

    @property
    def data(self) -> float:
        """The number. Changing it has no effect on graphs that are already built."""
        return float(self.number)

    @data.setter
    def data(self, data: Data) -> None:
        self.number = data if type(data) is float else as_number(data)

    @property
    def is_general(self) -> bool:
        """Whether its op had a Tensor as an input, keyword arguments, or over two inputs."""
        return self.left is _GENERAL

    @property
    def is_computed(self) -> bool:
        # A result from `no_grad` that a backward pass has reached since is a leaf like any other.
        return self.op is not None or (self.result is not None and not self.grad)

    @property
    def sources(self) -> Sequence[Any]:  # type: ignore[override]
        if self.op is None:
            return ()
        if self.left is _GENERAL:
            return self.tensor.sources
        return (self.left,) if self.y is None else (self.left, self.right)

    @property
    def operands(self) -> Sequence[Numeric]:  # type: ignore[override]
        if self.op is None:
            return ()
        if self.left is _GENERAL:
            return self.tensor.operands
        return (self.x,) if self.y is None else (self.x, self.y)

    @property
    def params(self) -> Params:  # type: ignore[override]
        return self.tensor.params if self.is_general else {}

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self.tensor.inputs if self.is_general else super().inputs

    def call(self) -> Any:
        return self.tensor.call() if self.is_general else super().call()

    def set_call(
        self,
        op: Op,
        inputs: Sequence[Any],
        sources: Sequence[Any],
        operands: Sequence[Numeric],
        params: Params,
    ) -> None:
        from_values = all(s is None or isinstance(s, ScalarNode) for s in sources)
        are_floats = all(isinstance(x, float) or getattr(x, "weak", False) for x in operands)
        self.op, self.left, self.right, self.x, self.y = op, None, None, None, None
        if op.elementwise and from_values and are_floats and len(sources) <= 2 and not params:
            self.left, self.right = (*sources, None)[:2]
            self.x, self.y = (*map(_number, operands), None)[:2]
            self._inputs = inputs
        else:
            self.left, self.tensor = _GENERAL, Tensor.constant(self.result)
            self.tensor.set_call(op, inputs, sources, operands, params)

    def snapshot(self) -> Numeric:
        return self.number

    def assign(self, data: Numeric) -> None:
        self.number = _number(data)

    def peek_grad(self) -> Numeric:
        return self.grad

    def zero_grad(self) -> None:
        self.grad = 0.0

    def receive(self, grad: Numeric) -> None:
        self.grad = float(grad) + ((self.grad or 0.0) if self.op is None else 0.0)

    __radd__, __rsub__, __rmul__ = _reflected(ops.add), _reflected(ops.sub), _reflected(ops.mul)
    __rtruediv__, __rpow__ = _reflected(ops.div), _reflected(ops.power)
    __iadd__, __isub__ = _in_place(ops.add, "__add__"), _in_place(ops.sub, "__sub__")
    __imul__, __itruediv__ = _in_place(ops.mul, "__mul__"), _in_place(ops.div, "__truediv__")
    __ipow__ = _in_place(ops.power, "__pow__")
    __lt__, __le__ = _comparison(ops.less, operator.lt), _comparison(ops.less_equal, operator.le)
    __gt__ = _comparison(ops.greater, operator.gt)
    __ge__ = _comparison(ops.greater_equal, operator.ge)

    def __eq__(self, other: object) -> Any:
        # Identity between Values, so that `v in nodes` finds the node and not its number.
        return self is other if isinstance(other, ScalarNode) else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return self is not other if isinstance(other, ScalarNode) else super().__ne__(other)

    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if any(type(arg) is np.ndarray and arg.dtype == object for arg in args):
            # An array of Values stays one: NumPy calls each element's own operator.
            boxed = [np.array(a, object) if isinstance(a, ScalarNode) else a for a in args]
            return getattr(ufunc, method)(*boxed, **kwargs)
        return super().__array_ufunc__(ufunc, method, *args, **kwargs)

    def conjugate(self) -> Self:
        return self  # np.var asks for it, on a list of Values

    def __repr__(self) -> str:
        label = f", label={self.label!r}" if self.label else ""
        return f"Value(data={self.data}, grad={self.grad}{label})"


def _number(data: Numeric) -> Numeric:
    return data if isinstance(data, Operand) else float(data)

"""`Value`: one number, and how it was made."""

from collections.abc import Sequence
from functools import cache
from math import isfinite
from operator import ge, gt, le, lt
from threading import Lock
from typing import Any

import numpy as np

from . import ops
from .data.conversion import NUMBERS, as_array, as_float, shape_of
from .graph import gradients, order
from .methods import instead
from .node import Node, in_place
from .op import Function, Op, Params
from .recording import mode
from .sweep import sweep
from .tensor import Tensor

_new = object.__new__
_sweeping = Lock()
_OWN_OP = "For an op of your own, write Op(name, forward, rule)."


@cache
def _binary(op: Op, reflected: bool = False) -> Function:
    """The method for an op of two floats. Networks of Values spend their time here."""
    on_floats: Any = op.on_floats

    def method(a: Any, b: Any) -> Any:
        x = a._data
        if type(b) is Value:
            y = b._data
        elif type(b) is float:
            b, y = None, b
        elif isinstance(b, NUMBERS):
            b, y = None, as_float(b)
        elif isinstance(b, Value):
            y = b._data
        else:
            return op(b, a) if reflected else op(a, b)
        if reflected:
            a, b, x, y = b, a, y, x
        try:
            data = on_floats(x, y)
            if type(data) is float and not isfinite(data):
                data = op(x, y)
        except (ArithmeticError, ValueError, TypeError):
            data = op(x, y)  # the op knows IEEE's answer
        if not mode.recording:
            return Value.constant(data)
        out = _new(Value)
        out._data = out.result = data
        out.grad = 0.0
        out.label = ""
        out.op = op
        out._a = a
        out._b = b
        out._x = x
        out._y = y
        out._seen = None
        return out

    return method


@cache
def _unary(op: Op) -> Function:
    """The method for an op of one float."""
    on_floats: Any = op.on_floats

    def method(a: Any) -> Any:
        x = a._data
        try:
            data = on_floats(x)
        except (ArithmeticError, ValueError, TypeError):
            data = op(x)
        if not mode.recording:
            return Value.constant(data)
        out = _new(Value)
        out._data = out.result = data
        out.grad, out.label, out.op = 0.0, "", op
        out._a, out._x = a, x
        out._b = out._y = out._seen = None
        return out

    return method


def _comparison(op: Op, on_floats: Function) -> Function:
    def method(a: Any, b: Any) -> Any:
        x, y = a._data, b._data if type(b) is Value else b
        return on_floats(x, y) if type(x) is float and type(y) in (float, int) else op(a, b)

    return method


class Value(Node):
    """A number that records the ops applied to it.

    >>> from tinygrad_edu import Value
    >>> x = Value(2.0)
    >>> y = 3 * x * x
    >>> y.backward()
    >>> x.grad
    12.0
    """

    # Up to two inputs, `_a` and `_b` (None for a plain number), and their data, `_x` and `_y`.
    # Slots in place of tuples halve a graph's memory and the garbage collector's work.
    # `_seen` and `_total` are scratch space for sweep.py.
    __slots__ = ("_a", "_b", "_seen", "_total", "_x", "_y", "grad", "result")
    _a: Any
    _b: Any
    _x: Any
    _y: Any
    precedence = 1
    requires_grad = True
    shape = ()
    ndim = 0
    params: Params = {}  # noqa: RUF012
    _contents = ("_data", "grad")

    def __init__(self, data: Any, label: str = "", *others: Any) -> None:
        if others or not isinstance(label, str):
            raise TypeError(f"A Value takes one number and a text label. {_OWN_OP}")
        self._data = data if type(data) is float else _as_float(data)
        self.grad = 0.0
        self.label = label
        self.op = self._seen = None

    __add__, __radd__ = _binary(ops.add), _binary(ops.add, reflected=True)
    __sub__, __rsub__ = _binary(ops.sub), _binary(ops.sub, reflected=True)
    __mul__, __rmul__ = _binary(ops.mul), _binary(ops.mul, reflected=True)
    __truediv__, __rtruediv__ = _binary(ops.div), _binary(ops.div, reflected=True)
    __pow__, __rpow__ = _binary(ops.power), _binary(ops.power, reflected=True)
    __iadd__, __isub__ = in_place(ops.add, __add__), in_place(ops.sub, __sub__)
    __imul__, __itruediv__ = in_place(ops.mul, __mul__), in_place(ops.div, __truediv__)
    __ipow__ = in_place(ops.power, __pow__)
    __lt__, __le__ = _comparison(ops.less, lt), _comparison(ops.less_equal, le)
    __gt__, __ge__ = _comparison(ops.greater, gt), _comparison(ops.greater_equal, ge)
    __neg__, __abs__ = _unary(ops.neg), _unary(ops.absolute)
    exp, log, log1p = _unary(ops.exp), _unary(ops.log), _unary(ops.log1p)
    sqrt, sin, cos = _unary(ops.sqrt), _unary(ops.sin), _unary(ops.cos)
    tanh, sigmoid, softplus = _unary(ops.tanh), _unary(ops.sigmoid), _unary(ops.softplus)
    relu, abs, step = _unary(ops.relu), _unary(ops.absolute), _unary(ops.step)

    def backward(self) -> None:
        """Add this value's gradient to the `.grad` of every leaf that it was made from."""
        if not _sweeping.acquire(False):  # another pass is running, and `sweep` has room for one
            for node, grad in gradients(order(self), 1.0).items():
                node.receive(grad)
            return
        try:
            sweep(self, Value)  # the same as that loop, but quicker
        finally:
            _sweeping.release()

    def assign(self, data: Any) -> None:
        self._data = data if type(data) is float else _number(data)

    def peek_grad(self) -> Any:
        return self.grad

    def zero_grad(self) -> None:
        self.grad = 0.0

    def receive(self, grad: Any) -> None:
        self.grad = float(grad) + ((self.grad or 0.0) if self.op is None else 0.0)

    @classmethod
    def apply(cls, op: Op, args: Sequence[Any], params: Params) -> Any:
        if op.on_floats and all(isinstance(arg, (Value, *NUMBERS)) for arg in args):
            if len(op.rules) == 1:
                return _unary(op)(*args)
            reflected = not isinstance(args[0], Value)
            return _binary(op, reflected)(*(args[::-1] if reflected else args))
        tensor = Tensor.apply(op, args, params)
        if tensor.shape:
            return tensor
        if tensor.dtype == bool:  # a comparison
            return bool(tensor) if isinstance(tensor.result, np.bool_) else tensor.result
        return as_value(tensor)

    @classmethod
    def constant(cls, data: Any, label: str = "") -> Any:
        if shape_of(data):
            return Tensor.constant(data)
        out = _new(_Constant)
        out._data, out.grad, out.label, out.op = _number(data), 0.0, label, None
        out._seen = None
        return out

    @property
    def data(self) -> float:
        """The number. Changing it has no effect on graphs that are already built."""
        return float(self._data)

    @data.setter
    def data(self, data: Any) -> None:
        self._data = data if type(data) is float else _as_float(data)

    @property
    def sources(self) -> Sequence[Any]:  # type: ignore[override]
        return (self._a, self._b)[: len(self.op.rules)] if self.op else ()

    @property
    def operands(self) -> Sequence[Any]:  # type: ignore[override]
        return (self._x, self._y)[: len(self.op.rules)] if self.op else ()

    def detach(self) -> "Value":
        """The same number in a new leaf. No gradient passes from it to this value."""
        leaf = Value(0.0, self.label)
        leaf.assign(self._data)
        return leaf

    def conjugate(self) -> "Value":
        return self  # np.var asks for it, on a list of Values

    _prev, _op, _backward = instead("Use .inputs."), instead("Use .op."), instead(_OWN_OP)

    def __eq__(self, other: object) -> Any:
        # Identity between Values, so that `v in nodes` finds the node and not its number.
        return self is other if isinstance(other, Value) else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return self is not other if isinstance(other, Value) else super().__ne__(other)

    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if any(type(arg) is np.ndarray and arg.dtype == object for arg in args):
            # An array of Values stays one: NumPy calls each element's own operator.
            boxed = [np.array(arg, object) if isinstance(arg, Value) else arg for arg in args]
            return getattr(ufunc, method)(*boxed, **kwargs)
        return super().__array_ufunc__(ufunc, method, *args, **kwargs)

    def __repr__(self) -> str:
        label = f", label={self.label!r}" if self.label else ""
        return f"Value(data={self.data}, grad={self.grad}{label})"


class _Constant(Value):
    """A plain number in a graph, or a result that was not recorded."""

    __slots__ = ()

    def backward(self) -> None:
        raise RuntimeError(
            "This Value has no graph, so backward() has nothing to do. "
            "Compute it from Values, outside no_grad()."
        )


class _General(Value):
    """A Value that keeps its record as a Tensor does: for any op, on inputs of any kind."""

    __slots__ = ("operands", "params", "sources")


def as_value(tensor: Tensor) -> Value:
    """Move a freshly computed Tensor of shape () into a Value, with its record."""
    if tensor.op is None:
        return Value.constant(tensor.result)
    out: Any = _new(_General)
    out._data = out.result = _number(tensor.result)
    out.grad, out.label, out.op, out._inputs = 0.0, "", tensor.op, tensor._inputs
    out.sources, out.operands, out.params = tensor.sources, tensor.operands, tensor.params
    out._seen = None
    return out


def _number(data: Any) -> Any:
    return float(data) if isinstance(data, np.generic | np.ndarray) else data


def _as_float(data: Any) -> float:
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

"""`Value`: one number, and how it was made."""

from collections.abc import Sequence
from functools import cache
from math import isfinite
from typing import Any

import numpy as np

from . import ops
from .arrays import as_array, shape_of
from .graph import Totals, pass_back
from .node import Node
from .op import Function, Op, Params
from .recording import mode
from .tensor import Tensor

_new = object.__new__


@cache
def _operator(op: Op, reflected: bool = False) -> Function:
    """The method for an op of one or two floats. Networks of Values spend their time here."""
    on_floats: Any = op.on_floats
    unary = len(op.rules) == 1

    def method(self: "Value", other: Any = None) -> Any:
        a, b, x = self, other, self._data
        if type(other) is Value:
            y = other._data
        elif type(other) is float or type(other) is int or type(other) is np.float64:
            b, y = None, float(other)
        elif unary:
            y = None
        elif isinstance(other, Value):
            y = other._data
        else:
            return op(other, self) if reflected else op(self, other)
        if reflected:
            a, b, x, y = b, a, y, x
        try:
            data = on_floats(x) if unary else on_floats(x, y)
            if type(data) is float and not isfinite(data):
                raise OverflowError
        except (ArithmeticError, ValueError, TypeError):
            data = op(x) if unary else op(x, y)  # the op knows IEEE's answer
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
        return out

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
    __slots__ = ("_a", "_b", "_x", "_y", "grad", "result")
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

    def __init__(self, data: Any, label: str = "") -> None:
        self._data = data if type(data) is float else _as_float(data)
        self.grad = 0.0
        self.label = label
        self.op = None

    __add__, __radd__ = _operator(ops.add), _operator(ops.add, reflected=True)
    __sub__, __rsub__ = _operator(ops.sub), _operator(ops.sub, reflected=True)
    __mul__, __rmul__ = _operator(ops.mul), _operator(ops.mul, reflected=True)
    __truediv__, __rtruediv__ = _operator(ops.div), _operator(ops.div, reflected=True)
    __pow__, __rpow__ = _operator(ops.power), _operator(ops.power, reflected=True)
    __neg__, __abs__ = _operator(ops.neg), _operator(ops.absolute)
    exp, log, log1p = _operator(ops.exp), _operator(ops.log), _operator(ops.log1p)
    sqrt, sin, cos = _operator(ops.sqrt), _operator(ops.sin), _operator(ops.cos)
    tanh, sigmoid, softplus = _operator(ops.tanh), _operator(ops.sigmoid), _operator(ops.softplus)
    relu, abs, step = _operator(ops.relu), _operator(ops.absolute), _operator(ops.step)

    def backward(self) -> None:
        """Add this value's gradient to the `.grad` of every leaf that it was made from."""
        for node, grad in _sweep(self).items():
            if type(node) is not Value or type(grad) is not float:
                node.receive(grad)
            elif node.op is None:
                node.grad += grad
            else:
                node.grad = grad

    def assign(self, data: Any) -> None:
        self._data = data if type(data) is float else _number(data)

    def peek_grad(self) -> Any:
        return self.grad

    def zero_grad(self) -> None:
        self.grad = 0.0

    def receive(self, grad: Any) -> None:
        self.grad = float(grad) + (self.grad if self.op is None else 0.0)

    @classmethod
    def apply(cls, op: Op, args: Sequence[Any], params: Params) -> Any:
        if op.on_floats and all(type(a) in (float, int) or isinstance(a, Value) for a in args):
            reflected = not isinstance(args[0], Value)
            return _operator(op, reflected)(*(args[::-1] if reflected else args))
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
    return out


def _number(data: Any) -> Any:
    return float(data) if isinstance(data, np.generic | np.ndarray) else data


def _as_float(data: Any) -> float:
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


@np.errstate(all="ignore")
def _sweep(root: Value) -> Totals:
    """`graph.gradients(graph.order(root), 1.0)`, written out for speed on Values."""
    totals: Totals = {None: 0.0}
    nodes, stack = [], [root]
    done: Any = object()
    while stack:
        node: Any = stack.pop()
        if node is done:
            nodes.append(stack.pop())
        elif node not in totals:
            totals[node] = 0.0
            if node.op is not None:
                inputs = (node._b, node._a) if type(node) is Value else node.sources[::-1]
                stack += (node, done)
                stack += inputs
    del totals[None]

    totals[root] = 1.0
    sums: set[Any] = set()
    for node in reversed(nodes):
        if type(node) is Value:
            grad, rules, a, b = totals[node], node.op.rules, node._a, node._b  # type: ignore[union-attr]
            try:
                if node._y is None:
                    to_a, to_b = rules[0](grad, node.result, node._x), 0.0  # type: ignore[misc]
                else:
                    out, x, y = node.result, node._x, node._y
                    to_a = 0.0 if a is None else rules[0](grad, out, x, y)  # type: ignore[misc]
                    to_b = 0.0 if b is None else rules[1](grad, out, x, y)  # type: ignore[misc]
                if to_a == to_a and to_b == to_b:
                    if a is not None:
                        totals[a] += to_a
                    if b is not None:
                        totals[b] += to_b
                    continue
            except ArithmeticError:
                pass  # like a NaN, a division by zero is left to the general walk
        pass_back(node, node.result, node.operands, totals, sums)
    return totals

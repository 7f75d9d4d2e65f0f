"""`Tensor`: an array, and how it was made."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from . import ops
from .arrays.matmul import matmul
from .arrays.shapes import gathered
from .data.conversion import FLOATS, NUMBERS, as_array, as_float, snapshot
from .graph import gradients, order
from .methods import ArrayMethods, instead
from .node import Node, in_place, read_only
from .op import Function, Op, Operand, Params
from .recording import mode

_new = object.__new__
_NUMPY = (np.ndarray, np.generic)


def _in_place(op: Op) -> Function:
    def rebuild(self: "Tensor", other: Any) -> Any:
        if self.op is None and self.requires_grad:
            raise RuntimeError(
                "An in-place operator would replace this leaf with a new node, and the parameter "
                "would not move. Update it under `with no_grad():`, or change its .data."
            )
        return op(self, other)

    return in_place(op, rebuild)


class Tensor(Node, ArrayMethods):
    """An array that records the ops applied to it, if it or any input requires a gradient.

    >>> from tinygrad_edu import Tensor
    >>> w = Tensor([1.0, -2.0], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> w.grad
    array([ 2., -4.])

    `data` is copied. It becomes float64, unless it came as float32 or `dtype` says so. Booleans
    stay booleans, to serve as a mask, unless they require a gradient.
    """

    # Graphs keep `_data`, so nothing ever writes to it. Whoever asks for a leaf's `.data` gets
    # a copy, `_writable`, which from then on is the truth. `_grad` too is copied on first use.
    # `_plain` says that an op can take `_data` as it is: NumPy floats, and up to date.
    __slots__ = (
        "_grad",
        "_own_grad",
        "_plain",
        "_writable",
        "operands",
        "params",
        "requires_grad",
        "sources",
    )
    _contents = ("_data", "_plain", "_writable", "_grad", "_own_grad")
    precedence = 2

    def __init__(
        self, data: Any, requires_grad: bool = False, label: str = "", dtype: Any = None
    ) -> None:
        if not isinstance(requires_grad, int | np.bool_) or requires_grad not in (False, True):
            raise TypeError(
                f"The second argument is requires_grad, True or False, but got {requires_grad!r}. "
                "Put the numbers in one list, and give a label by keyword."
            )
        array = as_array(data)
        if dtype is None:
            dtype = np.float64 if requires_grad and array.dtype == bool else array.dtype
        elif np.dtype(dtype) not in FLOATS:
            raise TypeError(
                f"A Tensor holds float64 or float32, not {np.dtype(dtype)}. "
                "Leave dtype out: whole floats serve as indices and labels."
            )
        self._fill(array.astype(dtype, order="C"), bool(requires_grad), label)

    def _fill(self, data: Any, requires_grad: bool, label: str) -> None:
        self._data, self.requires_grad, self.label = data, requires_grad, label
        self._plain = isinstance(data, _NUMPY) and data.dtype.kind == "f"
        self._writable: np.ndarray | None = None
        self._grad: Any = None
        self._own_grad: np.ndarray | None = None
        self.op = None
        self.sources = self.operands = self._inputs = ()
        self.params = {}

    @classmethod
    def constant(cls, data: Any, label: str = "") -> "Tensor":
        tensor = _new(Tensor)
        tensor._fill(np.float64(data) if type(data) is float else data, False, label)
        return tensor

    @classmethod
    def apply(cls, op: Op, args: Sequence[Any], params: Params) -> Any:
        """Run an op on the data of its arguments, and record the call in the result."""
        sources: list[Any] = []
        operands, needs_grad = [], False
        for arg in args:
            if type(arg) is not Tensor or not arg._plain:
                return _apply_to_anything(op, args, params)
            operands.append(arg._data)
            if arg.requires_grad and op.rule(len(sources)):
                sources.append(arg)
                needs_grad = True
            else:
                sources.append(None)
        data = op.forward(*operands, **params)
        if needs_grad:
            return _recorded(data, True, op, params, args, operands, sources)
        return Tensor.constant(data)

    def backward(self, upstream: Any = None) -> None:
        """Add this tensor's gradient to the `.grad` of every leaf that requires one.

        A tensor of several numbers needs `upstream`: the gradient that arrives at it.
        """
        data = self._data
        if not self.requires_grad:
            raise RuntimeError(
                "This Tensor needs no gradient, so backward() has nothing to do. Create its "
                "inputs with requires_grad=True, and compute it outside no_grad()."
            )
        if upstream is None and data.size != 1:
            raise ValueError(
                f"backward() needs a single number, but the shape is {self.shape}. "
                "Call .sum() or .mean() first, or pass backward(upstream)."
            )
        if upstream is None:
            seed = np.ones(data.shape, data.dtype) if data.shape else data.dtype.type(1)
        elif (seed := as_array(upstream).astype(data.dtype)).shape != data.shape:
            raise ValueError(f"upstream has shape {seed.shape}, but must have shape {self.shape}.")
        for node, grad in gradients(order(self), seed).items():
            if node.op is None or type(node) is not Tensor:
                node.receive(grad)
            else:
                node._grad = grad

    def receive(self, grad: Any) -> None:
        if self._grad is not None and self.op is None:
            grad = self._grad + grad
        dtype = self._data.dtype
        if type(grad) is float:
            grad = dtype.type(grad)
        if grad.dtype is not dtype and dtype.kind == "f":
            grad = grad.astype(dtype, copy=False)
        self._grad = grad

    @property
    def grad(self) -> Any:
        """None before a backward pass, then an array of this tensor's shape."""
        if self._grad is not None and self._grad is not self._own_grad:
            dtype = self.dtype if self.dtype.kind == "f" else float
            self._grad = self._own_grad = np.array(self._grad, dtype)
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is not None and grad is not self._grad:
            grad = self._fitted(grad, "grad").astype(self.dtype)
        self._grad = self._own_grad = grad

    @property
    def data(self) -> Any:
        """The numbers, as a NumPy array. A leaf's may be changed; an inner node's is read-only."""
        if self.op is not None:
            return read_only(self._data)
        if self._writable is None:
            self._writable, self._plain = np.array(self._data), False
        return self._writable

    @data.setter
    def data(self, data: Any) -> None:
        if self.op is not None:
            raise ValueError(
                f"The result of {self.op.name!r} is read-only: only a leaf's .data can change. "
                "Make a leaf with Tensor(t.data, requires_grad=True)."
            )
        if data is not self._writable:
            self._data = self._fitted(data, "data").astype(self.dtype, order="C")
            self._writable = None  # an array taken earlier keeps the old numbers
            self._plain = self.dtype.kind == "f"

    def _fitted(self, data: Any, name: str) -> np.ndarray:
        array = as_array(data)
        if array.shape not in (self.shape, ()):
            raise ValueError(
                f"Cannot set .{name} of a Tensor of shape {self.shape} to shape {array.shape}. "
                "Reshape the array, or make a new Tensor."
            )
        return np.broadcast_to(array, self.shape)

    def snapshot(self) -> Any:
        if self._writable is not None:
            self._data = snapshot(self._writable)
        return self._data

    def assign(self, data: Any) -> None:
        if type(data) is ndarray and data.dtype is self._data.dtype:
            self._data = data
        else:
            was = self.dtype
            self._data = data if data.dtype == was or was.kind == "b" else data.astype(was)
            self._plain = self._plain and isinstance(data, _NUMPY)
            if self.dtype != was:  # a mask has become numbers
                self._writable = None
        if self._writable is not None:
            self._writable[...] = data

    def peek_grad(self) -> Any:
        return self._grad

    def zero_grad(self) -> None:
        self._grad = self._own_grad = None

    @property
    def result(self) -> Any:
        return self._data

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return self._data.shape

    @property
    def dtype(self) -> np.dtype:
        return self._data.dtype

    def detach(self) -> "Tensor":
        """The same numbers in a new leaf that needs no gradient."""
        return Tensor.constant(self.snapshot(), self.label)

    def tolist(self) -> Any:
        return np.asarray(self.snapshot()).tolist()

    __iadd__, __isub__, __imul__ = _in_place(ops.add), _in_place(ops.sub), _in_place(ops.mul)
    __itruediv__, __ipow__ = _in_place(ops.div), _in_place(ops.power)
    __imatmul__ = _in_place(matmul)

    view, clamp = instead("Use .reshape(...)."), instead("Use .clip(low, high).")
    numpy, unsqueeze = instead("Use .data."), instead("Index with None, as in t[:, None].")

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError(
            "t[i] = ... cannot be differentiated. To change a leaf, write t.data[i] = ...; "
            "inside a computation, build a new tensor with where(mask, new, t)."
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.requires_grad:
            raise TypeError(
                "Turning a Tensor into an array would lose its gradient. Join several with "
                "stack([...]), or use .data or .detach() for the plain numbers."
            )
        return np.array(self.snapshot(), dtype)

    def __index__(self) -> int:
        if self.shape or self.dtype == bool or not float(self).is_integer():
            raise TypeError("Only a Tensor of one whole number, of shape (), is a Python index.")
        return int(self)

    def __contains__(self, number: Any) -> bool:
        return bool((self == number).any())

    def __repr__(self) -> str:
        parts = [np.array2string(np.asarray(self.snapshot()), separator=", ", prefix="Tensor(")]
        if self.dtype == np.float32:
            parts.append("dtype=float32")
        if self.requires_grad:
            parts.append(f"op={self.op.name}" if self.op else "requires_grad=True")
        if self.label:
            parts.append(f"label={self.label!r}")
        return f"Tensor({', '.join(parts)})"


def _apply_to_anything(op: Op, args: Sequence[Any], params: Params) -> Tensor:
    """`Tensor.apply`, where some arguments are Values, numbers, booleans, lists or symbols."""
    operands: Any = []
    sources: list[Any] = []
    inputs, needs_grad = [], False
    for arg in args:
        node = source = None
        if isinstance(arg, Node):
            node, arg = arg, arg.snapshot()
            if node.requires_grad and op.rule(len(sources)):
                source, needs_grad = node, True
        elif not isinstance(arg, (bool, np.bool_, Operand)):
            arg = as_float(arg) if isinstance(arg, NUMBERS) else snapshot(arg)
        operands.append(arg)
        inputs.append(node)
        sources.append(source)
    operands = op.prepare(operands)
    data = op(*operands, **params)
    data = np.float64(data) if type(data) is float else data
    if needs_grad:
        return _recorded(data, isinstance(data, _NUMPY), op, params, inputs, operands, sources)
    return Tensor.constant(data)


def _recorded(
    data: Any, plain: bool, op: Op, params: Params, inputs: Any, operands: Any, sources: Any
) -> Tensor:
    if not mode.recording or data.dtype.kind == "b":
        return Tensor.constant(data)
    out = _new(Tensor)
    out._data, out._plain = data, plain
    out._writable = out._grad = out._own_grad = None
    out.op, out.params, out._inputs = op, params, inputs
    out.operands, out.sources = operands, sources
    out.requires_grad, out.label = True, ""
    return out


def as_tensor(data: Any) -> Tensor:
    """A Tensor from a Tensor, a Value, nested lists of them, or plain data. Gradients pass."""
    if isinstance(data, Tensor):
        return data
    data = gathered(data)
    if isinstance(data, Operand):
        return data if isinstance(data, Tensor) else Tensor.apply(ops.identity, [data], {})
    return Tensor.constant(snapshot(data))

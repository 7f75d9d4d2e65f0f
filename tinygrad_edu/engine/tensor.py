"""`Tensor`: an array, and how it was made."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import FLOATS, as_array, snapshot
from .graph import gradients, order
from .methods import ArrayMethods
from .node import Node, read_only
from .op import Op, Operand, Params
from .ops import identity
from .recording import mode
from .shape_ops import gathered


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
    __slots__ = (
        "_grad",
        "_owns_grad",
        "_writable",
        "operands",
        "params",
        "requires_grad",
        "sources",
    )
    _contents = ("_data", "_writable", "_grad", "_owns_grad")
    precedence = 2

    def __init__(
        self, data: Any, requires_grad: bool = False, label: str = "", dtype: Any = None
    ) -> None:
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
        self._writable: np.ndarray | None = None
        self._grad: Any = None
        self._owns_grad = False
        self.op = None
        self.sources = self.operands = self._inputs = ()
        self.params = {}

    @classmethod
    def constant(cls, data: Any, label: str = "") -> "Tensor":
        tensor = object.__new__(Tensor)
        tensor._fill(np.float64(data) if type(data) is float else data, False, label)
        return tensor

    @classmethod
    def apply(cls, op: Op, args: Sequence[Any], params: Params) -> Any:
        """Run an op on the data of its arguments, and record the call in the result."""
        operands: Any = []
        sources, inputs = [], []
        plain, needs_grad = True, False
        for position, arg in enumerate(args):
            node = source = None
            if isinstance(arg, Node):
                node, data = arg, arg.snapshot()
                if arg.requires_grad and op.rule(position) is not None:
                    source, needs_grad = arg, True
            elif isinstance(arg, bool | Operand):
                data = arg
            elif isinstance(arg, int | float | np.integer):
                data = float(arg)
            else:
                data = snapshot(arg)
            plain = plain and type(data) is np.ndarray and data.dtype.kind == "f"
            operands.append(data)
            sources.append(source)
            inputs.append(node)
        if plain:
            out = Tensor.constant(op.forward(*operands, **params))
        else:  # numbers, booleans, or the compiler's symbols
            operands = op.prepare(operands)
            out = Tensor.constant(op(*operands, **params))
        if needs_grad and mode.recording and out._data.dtype != bool:
            out.op, out.operands, out.params = op, operands, params
            out.sources, out._inputs, out.requires_grad = sources, inputs, True
        return out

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
            node.receive(grad)

    def receive(self, grad: Any) -> None:
        dtype = self._data.dtype
        if self.op is None and self._grad is not None:
            grad = self._grad + grad
        if type(grad) is float:
            grad = dtype.type(grad)
        self._grad = grad if grad.dtype == dtype else grad.astype(dtype)
        self._owns_grad = False

    @property
    def grad(self) -> Any:
        """None before a backward pass, then an array of this tensor's shape."""
        if self._grad is not None and not self._owns_grad:
            self._grad, self._owns_grad = np.array(self._grad), True
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is not None and grad is not self._grad:
            grad = self._fitted(grad, "grad").astype(self.dtype)
        self._grad, self._owns_grad = grad, True

    @property
    def data(self) -> Any:
        """The numbers, as a NumPy array. A leaf's may be changed; an inner node's is read-only."""
        if self.op is not None:
            return read_only(self._data)
        if self._writable is None:
            self._writable = np.array(self._data)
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
        dtype = self._data.dtype
        self._data = data if data.dtype == dtype or dtype.kind == "b" else data.astype(dtype)
        if self._writable is not None:
            self._writable[...] = data

    def peek_grad(self) -> Any:
        return self._grad

    def zero_grad(self) -> None:
        self._grad = None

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

    def rebuilt(self, operator: str, other: Any) -> Any:
        if self.op is None and self.requires_grad:
            raise RuntimeError(
                "An in-place operator would replace this leaf with a new node, and the parameter "
                "would not move. Update it under `with no_grad():`, or change its .data."
            )
        return super().rebuilt(operator, other)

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


def as_tensor(data: Any) -> Tensor:
    """A Tensor from a Tensor, a Value, nested lists of them, or plain data. Gradients pass."""
    if isinstance(data, Tensor):
        return data
    data = gathered(data)
    if isinstance(data, Operand):
        return data if isinstance(data, Tensor) else Tensor.apply(identity, [data], {})
    return Tensor.constant(snapshot(data))

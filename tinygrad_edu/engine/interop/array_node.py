"""What Python and NumPy expect of a `Tensor`: `.data`, `.grad` and views.

A graph keeps the arrays that its ops saw, so those must never change. But users write into arrays.
So a leaf hands out a copy, `_shared`, and each op takes a snapshot of that copy.
"""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy import ndarray

from ...other_spellings import answers_spellings_of
from .. import arrays, ops
from ..data import (
    NUMBERS,
    Data,
    DType,
    Operand,
    as_array,
    as_float,
    nested,
    prepare,
    read_only,
    snapshot,
)
from ..op import Numeric, Op, Params
from ..recording import UPDATING
from .assignment import in_place, set_item
from .methods import ArrayMethods
from .node import Node
from .numbers import Size, whole_or_float
from .origin import VIEWS, Origin, origin_of, stays_boolean

_NO_PARAMS: Params = {}
_COMPUTED = (Origin.PARAMETER, Origin.PARAMETER_VIEW, Origin.PARAMETER_ROW)


@answers_spellings_of("Tensor")
class ArrayNode(Node, ArrayMethods):
    """The base class of `Tensor`."""

    __slots__ = (
        *("_grad", "_own_grad", "_shared", "_aliases", "origin", "_was_trainable"),
        *("operands", "params", "requires_grad", "sources"),
    )
    _contents = ("result", "_shared", "_grad", "_own_grad", "_aliases")
    precedence = 2

    def become_leaf(self, data: Numeric, label: str) -> None:
        self.result = np.float64(data) if type(data) is float else data
        self.label, self.requires_grad = label, False
        self.op = self._grad = self._own_grad = None
        self._shared: Any = None
        self._aliases: Any = None
        self.origin: Origin | None = None
        self.sources = self.operands = ()
        self.params = _NO_PARAMS

    def set_call(
        self, op: Op, inputs: Sequence[Any], sources: Sequence[Any], operands: Any, params: Params
    ) -> None:
        self.op, self._inputs, self.sources = op, inputs, sources
        self.operands, self.params, self.requires_grad = operands, params, True

    @staticmethod
    def record(op: Op, inputs: list[Node | None], operands: Any, params: Params) -> Any:
        raise NotImplementedError

    @classmethod
    def apply(cls, op: Op, args: Sequence[Numeric], params: Params) -> Any:
        """Take the data of the arguments, and have `record` run the op on it."""
        # A part of an array is taken without a snapshot of the whole.
        is_part = op in VIEWS and isinstance(args[0], ArrayNode)
        inputs, operands = ([args[0]], [args[0].result]) if is_part else ([], [])
        for arg in args[1:] if is_part else args:
            if isinstance(arg, Node):
                inputs.append(arg)
                operands.append(arg.snapshot())
            else:
                inputs.append(None)
                operands.append(_frozen(arg))
        record = args[0]._part if is_part else cls.record
        node = record(op, inputs, prepare(op, operands), params)
        if node.op is not None:
            node._inputs = inputs
        elif stays_boolean(op, operands):
            node.result = node.result != 0
        else:
            node.origin = origin_of(op, inputs, operands)
        return node

    def _part(self, op: Op, inputs: list[Any], operands: Any, params: Params) -> Any:
        """Index, reshape or transpose, in a time that does not depend on the rest of the array."""
        key = operands[1:]
        if any(isinstance(operand, Operand) for operand in operands):
            operands[0] = self.snapshot()
            if not (self.requires_grad or self.is_computed or key):
                # Symbols share no memory, so note which Tensors would be views of each other.
                view = self.record(op, inputs, operands, params)
                view._aliases = self._aliases = self._aliases or [self]
                view._aliases.append(view)
                return view
        elif not (self.requires_grad or self.is_computed):
            current = self.result if self._shared is None else self._shared
            node = self.constant(op.forward(current, *key, **params))
            if np.may_share_memory(node.result, current):  # a view, as in NumPy
                node.result = node._shared = op.forward(self.data, *key, **params)
            return node
        elif self._shared is not None:
            now, then = (op.forward(array, *key, **params) for array in (self._shared, self.result))
            if self.result is self._shared or now.tobytes() != then.tobytes():
                operands[0] = self.snapshot()
        return self.record(op, inputs, operands, params)

    @property
    def is_computed(self) -> bool:
        return self.op is not None or (self.origin in _COMPUTED and not self.requires_grad)

    @property
    def is_frozen(self) -> bool:
        """Whether it was a parameter, and `requires_grad` has since been switched off."""
        return not self.requires_grad and getattr(self, "_was_trainable", False)

    def mark_as_parameter(self) -> None:
        self._was_trainable = True

    # --- The data ---

    def snapshot(self) -> Numeric:
        if self._shared is not None:
            self.result = snapshot(self._shared)
        return self.result

    @property
    def data(self) -> Any:
        """The numbers, as a NumPy array. A leaf's may be changed; a computed one is read-only."""
        if self.is_computed:
            return read_only(self.snapshot())
        if self._shared is None:
            self.result = self._shared = np.array(self.result)
        return self._shared

    @data.setter
    def data(self, data: Data) -> None:
        if self.is_computed:
            raise ValueError(
                "This Tensor was computed from a parameter, and only a leaf's .data can change. "
                "Make a leaf with t.detach(), or Tensor(t.data, requires_grad=True)."
            )
        if data is not self._shared:
            array = self._fitted(data, "data").astype(self.dtype, order="C")
            if not self._is_view:
                self._shared = None  # an array that was taken earlier keeps the old numbers
            self.assign(array)

    @property
    def _is_view(self) -> bool:
        return self._shared is not None and self._shared.base is not None

    def assign(self, data: Numeric) -> None:
        dtype = self.result.dtype
        if data.dtype is not dtype and dtype.kind == "f":
            data = data.astype(dtype)
        if self._shared is not None:
            if data.dtype == dtype or isinstance(data, Operand):  # a symbol refuses this
                self._shared[...] = data
            elif self._is_view:
                raise TypeError("A part of a mask cannot hold numbers. Use mask.astype(float).")
            else:  # a mask has become numbers
                self._shared = None
        self.result = data

    def _fitted(self, data: Data, name: str) -> ndarray:
        array = as_array(data)
        if array.shape not in (self.shape, ()):
            raise ValueError(
                f"Cannot set .{name} of a Tensor of shape {self.shape} to shape {array.shape}. "
                "Reshape the array, or make a new Tensor."
            )
        return np.broadcast_to(array, self.shape)

    __iadd__, __isub__, __imul__ = in_place(ops.add), in_place(ops.sub), in_place(ops.mul)
    __itruediv__, __ipow__ = in_place(ops.div), in_place(ops.power)
    __imatmul__ = in_place(arrays.matmul)
    __setitem__ = set_item

    # --- The gradient. `_grad` may be another node's too, so it is copied on first use. ---

    @property
    def _grad_dtype(self) -> DType:
        return self.dtype if self.dtype.kind == "f" else float

    @property
    def grad(self) -> Any:
        """None before a backward pass, then an array of this tensor's shape."""
        if self._grad is not None and self._grad is not self._own_grad:
            self._grad = self._own_grad = np.array(self._grad, self._grad_dtype)
        return self._grad

    @grad.setter
    def grad(self, grad: Numeric) -> None:
        if grad is not None and grad is not self._grad:
            grad = self._fitted(grad, "grad").astype(self._grad_dtype)
        self._grad = self._own_grad = grad

    def receive(self, grad: Numeric) -> None:
        if self.op is None:
            if self._grad is not None:
                grad = self._grad + grad
            dtype = self.result.dtype
            if type(grad) is float:
                grad = np.float64(grad)
            if grad.dtype is not dtype and dtype.kind == "f":
                grad = grad.astype(dtype, copy=False)
        self._grad = grad

    def peek_grad(self) -> Numeric:
        return self._grad

    def zero_grad(self) -> None:
        self._grad = self._own_grad = None

    # --- As an array ---

    shape = property(attrgetter("result.shape"))  # quicker than a method, and read very often
    ndim = property(attrgetter("result.ndim"))
    dtype = property(attrgetter("result.dtype"))

    @property
    def size(self) -> int:
        return Size(self.result.size)

    def detach(self) -> Any:
        """A copy of the numbers, in a new leaf that needs no gradient."""
        leaf = self.constant(self.snapshot(), self.label)
        leaf.origin = self.origin if self.origin is Origin.MASKS else None
        return leaf

    def copy(self) -> Any:
        """A copy that passes gradients on. Under `no_grad` it is a new leaf, which may change."""
        return self.detach().named("") if UPDATING.get() else ops.identity(self)

    def flatten(self, *others: Numeric) -> Any:
        flat = super().flatten(*others)
        return flat if flat._shared is None else flat.detach()  # never a view, as in NumPy

    def as_index(self) -> Any:
        return self != 0 if self.origin is Origin.MASKS else self

    def item(self) -> Any:
        number = Node.item(self)
        return number if self.requires_grad or self.is_computed else whole_or_float(number)

    def tolist(self) -> Any:
        array = np.asarray(self.snapshot())
        if self.requires_grad or self.is_computed or (array != np.round(array)).any():
            return array.tolist()
        return nested.map_leaves(lambda _, number: whole_or_float(number), array.tolist())

    def __iter__(self) -> Iterator[Any]:
        for row in super().__iter__():
            if row.origin is Origin.PARAMETER_VIEW:
                row.origin = Origin.PARAMETER_ROW
            yield row

    def __array__(self, dtype: DType = None, copy: bool | None = None) -> ndarray:
        if self.requires_grad:
            raise TypeError(
                "Turning a Tensor into an array would lose its gradient. Join several with "
                "stack([...]). On its left, use an operator and a plain array: array @ t, "
                "df.to_numpy() @ t, masked.filled(0) - t. For the numbers, use .data or .detach()."
            )
        if copy is False:
            return np.asarray(self.data, dtype, copy=False)
        return np.array(self.snapshot(), dtype)

    def __index__(self) -> int:
        is_mask = self.dtype == bool or self.origin is Origin.MASKS
        if self.shape or is_mask or not float(self).is_integer():
            raise TypeError("Only a Tensor of one whole number, of shape (), is a Python index.")
        return int(self)

    def __contains__(self, number: Numeric) -> bool:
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


def _frozen(data: Data) -> Numeric:
    """Plain data, in a form that later changes to it do not reach."""
    if isinstance(data, bool | np.bool_ | Operand):
        return data
    return as_float(data) if isinstance(data, NUMBERS) else snapshot(data)

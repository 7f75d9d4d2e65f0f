"""`t += x` and `t[i] = x` on a Tensor. An assignment takes effect, makes a new node, or raises."""

from numbers import Integral
from typing import Any

import numpy as np

from .. import arrays
from ..data import Data, Operand, as_array, data_of, nested
from ..op import Builtin, Function, Numeric, Op
from ..recording import UPDATING
from .node import Node
from .origin import Origin

_overwritten = Builtin("overwritten", lambda x: x, takes_booleans=True)  # it does not compile


def in_place(op: Op) -> Function:
    """`t += other` writes into a leaf. It makes a new node if either side was computed."""

    def method(self: Any, other: Numeric) -> Any:
        if self.origin is Origin.PARAMETER_ROW and UPDATING.get():
            raise RuntimeError(
                "The rows of a parameter are copies, so this would not move it. Loop over W.data, "
                f"or write W[i] {op.notation}= .... For a new Tensor, write row = row + ...."
            )
        if self.is_computed:
            return op(self, other)
        if self.requires_grad and not UPDATING.get():
            raise RuntimeError(
                "An in-place operator would replace this leaf with a new node, and the parameter "
                "would not move. Update it under `with no_grad():`, or change its .data."
            )
        new = op(self, other)
        if new.is_computed and not UPDATING.get():
            return new
        if new.shape != self.shape:
            raise ValueError(
                f"An in-place operator cannot turn shape {self.shape} into {new.shape}. "
                "Write `x = x + y` to get a new node."
            )
        self.assign(new.snapshot())
        for alias in self._aliases or ():
            if alias is not self:
                alias.result = _overwritten(alias.result)
        self.origin = new.origin if new.origin is Origin.MASKS else None
        return self

    return method


def set_item(self: Any, key: Any, value: Data) -> None:
    """`t[key] = value`"""
    if self.is_computed:
        raise TypeError(
            "t[i] = ... cannot change a Tensor that was computed from a parameter. Build a new "
            "one with where(mask, new, t), or take t.detach() if it needs no gradient. To "
            "change the parameter itself, index it once: W[i, j], not W[i][j]."
        )
    nodes = [self, *(leaf for _, leaf in nested.leaves(value) if isinstance(leaf, Node))]
    if not UPDATING.get() and any(node.requires_grad or node.is_computed for node in nodes):
        raise TypeError(
            "t[i] = ... cannot be differentiated. To change a parameter, write t.data[i] = ... "
            "or use no_grad. Inside a computation, use where(mask, new, t) or stack([...])."
        )
    if isinstance(key, Integral) and _is_another_row(value, self, key):
        raise ValueError(
            "One row is a view of the other's array, so a swap or a shuffle would lose rows. "
            "Write X = X[rng.permutation(len(X))] to shuffle, or X[i] = X[j].copy() to copy."
        )
    if isinstance(self.result, Operand):
        self.result[key] = value  # type: ignore[index]  # a symbol says why it cannot
    parts, indices = arrays.split_key(key)
    indices = [as_array(data_of(index)) for index in indices]
    numbers = as_array(nested.map_leaves(lambda _, leaf: data_of(leaf), value))
    self.data[arrays.full_key(parts, indices)] = numbers


def _is_another_row(value: Data, tensor: Node, row: Integral) -> bool:
    view = getattr(value, "_shared", None)
    if view is None or not np.may_share_memory(view, tensor.data):
        return False
    return not np.shares_memory(view, tensor.data[row])

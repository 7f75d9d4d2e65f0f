"""Nodes that stand for plain data, such as the Values in a batch."""

from typing import Any

import numpy as np

from .interop import whole_or_float
from .mixing import moved_into
from .tensor import Tensor
from .value import Value


def as_value(tensor: Tensor) -> Value:
    """A Value in place of a Tensor of shape () that has just been computed. Gradients pass."""
    return moved_into(Value, tensor)


class DataValue(Value):
    """A feature or a label in a batch. It stands for its number, so `==` compares numbers."""

    __slots__ = ()

    def __eq__(self, other: object) -> Any:
        return np.equal(self, other) if isinstance(other, Value) else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return np.not_equal(self, other) if isinstance(other, Value) else super().__ne__(other)

    __hash__ = object.__hash__

    def item(self) -> Any:
        return whole_or_float(super().item())


class DataTensor(Tensor):
    """Plain data that `grad` differentiates by. It needs a gradient, but is no weight."""

    __slots__ = ()

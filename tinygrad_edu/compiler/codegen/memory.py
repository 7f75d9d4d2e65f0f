"""The memory layout of a program's arrays. All share one block of memory, which is allocated once.

An array is laid out for vector instructions: the axis that fills their lanes best comes last,
and is padded to whole vectors. The padding holds garbage that no result depends on.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .ir import FLOAT_TYPES

ALIGNMENT = 64


class Place(NamedTuple):
    """An array in the block. The offset and the strides are in bytes, as NumPy's are."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype

    @property
    def kind(self) -> str:
        return FLOAT_TYPES[self.dtype]

    @property
    def T(self) -> "Place":
        return self._replace(shape=self.shape[::-1], strides=self.strides[::-1])

    def within(self, block: np.ndarray, start: int = 0) -> np.ndarray:
        return np.ndarray(self.shape, self.dtype, block, start + self.offset, self.strides)

    def viewed(self, view: Callable[[np.ndarray], np.ndarray]) -> "Place":
        """The place of a view of this array. NumPy works it out, on uninitialised memory."""
        if 0 in self.shape:
            shape = view(np.empty(self.shape)).shape
            return Place(self.offset, shape, (0,) * len(shape), self.dtype)
        reach = sum(
            abs(stride) * size for stride, size in zip(self.strides, self.shape, strict=True)
        )
        array = self.within(np.empty(2 * reach + 8, np.uint8), start=reach - self.offset)
        result = view(array)
        offset = self.offset + result.ctypes.data - array.ctypes.data
        return Place(offset, result.shape, result.strides, self.dtype)

    def broadcast(self, shape: tuple[int, ...]) -> "Place":
        own = [stride * (size > 1) for stride, size in zip(self.strides, self.shape, strict=True)]
        return self._replace(shape=shape, strides=(*[0] * (len(shape) - len(own)), *own))

    def is_dense(self, first_axis: int = 0) -> bool:
        """Whether the axes from `first_axis` on are C-contiguous."""
        return all(
            self.shape[axis] == 1
            or self.strides[axis] == self.dtype.itemsize * math.prod(self.shape[axis + 1 :])
            for axis in range(first_axis, len(self.shape))
        )


class Memory:
    """A bump allocator. Booleans are kept as 0 and 1 in the program's main float type."""

    def __init__(self, dtype: np.dtype, vector_bytes: int) -> None:
        self.dtype, self.width = dtype, vector_bytes // dtype.itemsize
        self.size = 0

    def lanes(self, length: int) -> int:
        return min(self.width, 1 << max(length - 1, 0).bit_length())

    def vectors(self, length: int) -> int:
        return -(-length // self.width)

    def vector_axis(self, shape: tuple[int, ...]) -> int | None:
        """The axis that needs the fewest vectors, or the last if it is long enough to waste few."""
        axes = range(len(shape))[::-1]
        if shape and shape[-1] >= 5 * self.width:
            return axes[0]
        return min(axes, key=lambda i: self.vectors(shape[i]) / max(shape[i], 1), default=None)

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype, axis: int | None) -> Place:
        """Room for an array with its vectors along `axis`, or for a plain C array if None."""
        dtype = dtype if dtype in FLOAT_TYPES else self.dtype
        strides, stride = [0] * len(shape), dtype.itemsize
        for i in sorted(range(len(shape)), key=lambda i: (i != axis, -i)):
            lanes = self.lanes(shape[i]) if i == axis else 1
            strides[i] = stride
            stride *= -(-shape[i] // lanes) * lanes
        place = Place(self.size, shape, tuple(strides), dtype)
        overhang = self.width * dtype.itemsize if axis is None and shape else 0
        self.size += -(-(stride + overhang) // ALIGNMENT) * ALIGNMENT
        return place

    def for_vectors(self, shape: tuple[int, ...], dtype: np.dtype) -> Place:
        return self.allocate(shape, dtype, self.vector_axis(shape))

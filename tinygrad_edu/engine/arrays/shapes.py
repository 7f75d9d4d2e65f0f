"""Ops that move elements about: reshaping, broadcasting, indexing and joining.

Ops come in pairs (broadcast and sum, index and scatter). Each is the other's rule, so every
rule can itself be differentiated.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...other_spellings import answers_keywords
from ..data import Data, Operand, nested, shape_of, whole_numbers
from ..op import Builtin, Function, Numeric, Op, Params
from . import fast_numpy


def _moving_op(name: str, forward: Function, rule: Function) -> Builtin:
    return Builtin(name, forward, rule, elementwise=False, takes_booleans=True)


# --- Shapes ---

reshape = _moving_op(
    "reshape",
    lambda x, shape: x.reshape(shape),
    lambda grad, out, x, shape: grad.reshape(x.shape),
)
transpose = _moving_op(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda grad, out, x, axes: grad.transpose(inverse_order(axes)),
)
broadcast_to = _moving_op(
    "broadcast_to",
    fast_numpy.broadcast_to,
    lambda grad, out, x, shape: unbroadcast(grad, x.shape),
)


def inverse_order(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(axes.index, range(len(axes))))


def unbroadcast(grad: Numeric, shape: tuple[int, ...]) -> Numeric:
    """An input that was broadcast was used many times, so its gradient is a sum."""
    if grad.ndim > len(shape):
        grad = fast_numpy.sum_to_ndim(grad, len(shape))
    if grad.shape != shape:
        stretched = tuple(axis for axis, size in enumerate(shape) if size != grad.shape[axis])
        grad = np.add.reduce(grad, axis=stretched, keepdims=True)
    return grad


def broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    trailing = zip(shape[::-1], to[::-1], strict=False)
    return len(shape) <= len(to) and all(size in (1, wanted) for size, wanted in trailing)


def fit_to_input(
    grad: Numeric, op: Op, position: int, out: Numeric, operands: Sequence[Numeric]
) -> Numeric:
    """What a rule returned, in the shape of its input."""
    shape, found = shape_of(operands[position]), shape_of(grad)
    if isinstance(grad, float) and grad == 0:
        return broadcast_to(np.zeros((), operands[position].dtype), shape=shape)
    if found == shape_of(out) and broadcasts(shape, found):
        return unbroadcast(grad, shape)
    raise ValueError(
        f"The rule of {op.name!r} for input {position} returned shape {found}, but that input "
        f"has shape {shape}. A gradient has the shape of its input."
    )


# --- Indexing ---
# The arrays in a key are inputs of the op, like any others. ARRAY marks their places in the key.

ARRAY = "array"


def full_key(key: tuple[Any, ...], arrays: Sequence[Numeric]) -> tuple[Any, ...]:
    remaining = iter(arrays)
    return tuple(whole_numbers(next(remaining)) if part == ARRAY else part for part in key)


def _add_at(total: np.ndarray, grad: Numeric, *arrays: Numeric, key: tuple[Any, ...]) -> np.ndarray:
    if arrays:
        fast_numpy.add_at(total, full_key(key, arrays), grad)  # += counts a repeated index once
    else:
        total[key] += grad
    return total


index = _moving_op(
    "index",
    lambda x, *arrays, key: x[full_key(key, arrays) if arrays else key],
    lambda grad, out, x, *arrays, key: scatter(grad, *arrays, key=key, shape=x.shape),
)
scatter: Builtin = _moving_op(
    "scatter",
    lambda x, *arrays, key, shape: _add_at(np.zeros(shape, x.dtype), x, *arrays, key=key),
    lambda grad, out, x, *arrays, key, shape: index(grad, *arrays, key=key),
)


class RowSums:
    """Adds the gradient of `x[key]` into the total of x in place.

    Without this, a loop over n rows would scatter into n arrays of n rows each.
    """

    def __init__(self, totals: dict[Any, Numeric]) -> None:
        self.totals = totals
        self.own: dict[Any, np.ndarray] = {}  # totals that no other node shares

    def add(self, node: Any, source: Any) -> bool:
        """Returns False, and does nothing, unless `node` indexes an array of numbers."""
        if node.op is not index:
            return False
        total, upstream = self.totals[source], self.totals[node]
        if type(total) is not np.ndarray or isinstance(upstream, Operand):
            return False
        if self.own.get(source) is not total:
            total = self.totals[source] = self.own[source] = total.copy()
        _add_at(total, np.asarray(upstream), *node.operands[1:], **node.params)
        return True


def split_key(key: Any) -> tuple[tuple[Any, ...], list[Any]]:
    """The key with ARRAY in place of each array, and those arrays."""
    parts, arrays = [], []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, Operand | np.ndarray | Sequence | bool | np.bool_) or shape_of(part):
            arrays.append(part.as_index() if isinstance(part, Operand) else part)
            part = ARRAY
        elif isinstance(part, slice):  # a bound may be a 0-d array, which could change later
            bounds = (part.start, part.stop, part.step)
            part = slice(*(None if b is None else b.__index__() for b in bounds))
        parts.append(part)
    return tuple(parts), arrays


def getitem(x: Numeric, key: Any) -> Numeric:
    """`x[key]`, with NumPy's meaning."""
    parts, arrays = split_key(key)
    return index(x, *arrays, key=parts)


# --- Joining ---


class Join(Builtin):
    """An op with any number of inputs. One rule serves them all, and is told the position."""

    def __init__(self, name: str, forward: Function, rule: Function) -> None:
        super().__init__(name, forward, rule, elementwise=False, takes_booleans=True)

    def rule(self, position: int) -> Function | None:
        return self.rules[0]

    def backward(
        self,
        position: int,
        grad: Numeric,
        out: Numeric,
        operands: Sequence[Numeric],
        params: Params,
    ) -> Numeric:
        return super().backward(0, grad, out, (position,), params)


def along(axis: int, part: int | slice) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, part)


_stack = Join(
    "stack",
    lambda *parts, axis: np.stack(parts, axis) if axis or parts[0].ndim else np.array(parts),
    lambda grad, out, i, axis: grad[along(axis, i)],
)
_concatenate = Join(
    "concatenate",
    lambda *parts, axis, starts: np.concatenate(parts, axis),
    lambda grad, out, i, axis, starts: grad[along(axis, slice(starts[i], starts[i + 1]))],
)


def gathered(data: Data) -> Numeric:
    """Nested lists of nodes as one node. Lists of plain numbers become an array."""
    is_sequence = nested.children(data) is not None and not isinstance(data, dict)
    return stack(data) if is_sequence and len(data) else data


def _parts(arrays: Numeric, name: str) -> list[Any]:
    parts = [gathered(part) for part in arrays]
    if not parts:
        raise ValueError(f"{name} needs at least one array.")
    return parts


@answers_keywords
def stack(arrays: Numeric, axis: int = 0) -> Numeric:
    """Join Tensors, Values or arrays of one shape along a new axis, as `np.stack` does."""
    parts = _parts(arrays, "stack")
    if len(shapes := {shape_of(part) for part in parts}) > 1:
        raise ValueError(f"Cannot stack ragged shapes {sorted(shapes)}. Give them all one shape.")
    return _stack(*parts, axis=normalize_axis_index(axis, len(shapes.pop()) + 1))


@answers_keywords
def concatenate(arrays: Numeric, axis: int | None = 0) -> Numeric:
    """Join Tensors or arrays along an axis that they already have, as `np.concatenate` does."""
    parts = _parts(arrays, "concatenate")
    if axis is None:
        parts, axis = [reshape(part, shape=(-1,)) for part in parts], 0
    shapes = [shape_of(part) for part in parts]
    if not all(shapes) or len(set(map(len, shapes))) > 1:
        raise ValueError(
            f"Cannot concatenate shapes {shapes[:8]}: all need the same number of axes, and at "
            "least one. To join single numbers, use stack."
        )
    axis = normalize_axis_index(axis, len(shapes[0]))
    starts = (0, *accumulate(shape[axis] for shape in shapes))
    return _concatenate(*parts, axis=axis, starts=starts)

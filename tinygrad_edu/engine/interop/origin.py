"""What a Tensor with no graph remembers of how it was made.

It decides two things: whether an assignment may change the Tensor, and whether it is a mask.
"""

from collections.abc import Sequence
from enum import Enum
from typing import Any

from .. import arrays, ops
from ..op import Numeric, Op

VIEWS = {arrays.index, arrays.reshape, arrays.transpose, arrays.broadcast_to}

# In NumPy, all these give booleans for booleans. Here, the second kind count: True + True is 2.
_LOGICAL = {ops.mul, ops.maximum, ops.minimum, ops.absolute, ops.clip}
_LOGICAL |= {arrays.reduce_max, arrays.reduce_min}
_COUNTING = {ops.add, ops.sub, ops.neg, arrays.matmul}


class Origin(Enum):
    PARAMETER = "computed from a parameter, under no_grad"
    PARAMETER_VIEW = "likewise, by indexing, reshaping or transposing alone"
    PARAMETER_ROW = "likewise, by a loop over the rows"
    MASKS = "a sum of masks: numbers in arithmetic, and a mask as an index"


def stays_boolean(op: Op, operands: Sequence[Numeric]) -> bool:
    return op in _LOGICAL and all(map(_is_boolean, operands))


def origin_of(op: Op, inputs: Sequence[Any], operands: Sequence[Numeric]) -> Origin | None:
    """`inputs` has a node or None for each operand."""
    all_masks = op in _LOGICAL or op in _COUNTING or (op.takes_booleans and op is not ops.astype)
    for position, node in enumerate(inputs):
        if op.rule(position) is None:  # an index, a condition, or a side of a comparison
            continue
        origin = getattr(node, "origin", None)
        if node is not None and (node.requires_grad or node.is_computed):
            is_direct = node.op is None and origin is not Origin.PARAMETER
            return Origin.PARAMETER_VIEW if op in VIEWS and is_direct else Origin.PARAMETER
        all_masks = all_masks and (origin is Origin.MASKS or _is_boolean(operands[position]))
    return Origin.MASKS if all_masks and op.rules else None


def _is_boolean(data: Numeric) -> bool:
    return type(data) is bool or getattr(data, "dtype", None) == bool  # noqa: E721

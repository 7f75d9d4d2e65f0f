"""The rare cases of value.py. They are computed as Tensors, and differentiated by graph.py."""

from collections.abc import Callable, Sequence
from functools import wraps
from types import NoneType
from typing import Any

import numpy as np

from ..other_spellings import answers_keywords
from .data import Operand
from .domain_edges import gradients
from .graph import Totals, along_edge, order
from .op import Numeric, Op, Params
from .ops import add, mul
from .recording import is_recording
from .scalar_node import NotScalar, ScalarNode, as_constant
from .tensor import Tensor


def general_record(
    value_class: type[ScalarNode], op: Op, args: Sequence[Numeric], params: Params
) -> Any:
    """Run any op on Values and anything else. A result of one number is a Value."""
    numbers = [arg.number if isinstance(arg, ScalarNode) else as_constant(arg) for arg in args]
    if op.on_floats is not None and NoneType not in map(type, numbers):
        # The result is ∞ or NaN, or the compiler has put symbols in place of the numbers.
        value = value_class.constant(op(*numbers))
        value.result = value.number
        if is_recording():
            value.op = op
            value.left, value.right = (*map(_as_source, args), None)[:2]
            value.x, value.y = (*numbers, None)[:2]
        return value
    tensor = Tensor.apply(op, args, params)
    if tensor.shape:
        return tensor
    if tensor.dtype == bool:  # a comparison
        return tensor.result if isinstance(tensor.result, Operand) else bool(tensor)
    return moved_into(value_class, tensor)


def _as_source(arg: Numeric) -> ScalarNode | None:
    return arg if isinstance(arg, ScalarNode) else None


def moved_into(value_class: type[ScalarNode], tensor: Tensor) -> Any:
    """A Value in place of a Tensor of shape () that has just been computed."""
    value = value_class.constant(tensor.snapshot())
    value.result = value.number
    if tensor.op is not None:
        value.set_call(*tensor.call())
    return value


def general_pass_in_rare_cases(scalar_pass: Callable[[Any], None]) -> Callable[[Any], None]:
    """Where the scalar pass gives up, before it has changed any `.grad`, use that of graph.py."""

    @answers_keywords
    @wraps(scalar_pass)
    @np.errstate(all="ignore")  # an infinite gradient is a result, and needs no warning
    def backward(self: ScalarNode) -> None:
        if self.op is None and self.result is not None:
            raise RuntimeError(
                "This Value has no graph, so backward() has nothing to do. "
                "Compute it from Values, outside no_grad()."
            )
        try:
            return scalar_pass(self)
        except (NotScalar, ArithmeticError):  # Python's floats cannot be divided by 0
            pass
        for node, grad in gradients(order(self), 1.0, along_mixed_edge).items():
            node.receive(grad)

    return backward


def require_no_nan(totals: Totals) -> None:
    """A NaN may come from 0 × ∞, which only the general pass knows how to treat."""
    everything = sum(totals.values())
    if type(everything) is not float or everything != everything:
        raise NotScalar


def along_mixed_edge(node: Any, position: int, upstream: Numeric) -> Numeric:
    """`along_edge`, but faster on sums and products of Values, which are most of a network."""
    if node.op in (add, mul) and isinstance(node, ScalarNode) and node.y is not None:
        grad = node.op.rules[position](float(upstream), node.result, node.x, node.y)
        if grad == grad:
            return grad
    return along_edge(node, position, upstream)

"""An op that is written with other ops, and so needs no rule of its own.

A layer such as a convolution is ten ops. As a composite op it is one node of the graph, so
pictures, explanations and checks show one step for it.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...engine import (
    ArrayMethods,
    Builtin,
    Function,
    Numeric,
    Op,
    Params,
    Tensor,
    arrays,
    backward_pass,
    is_recording,
    order,
)


class _InnerNode(ArrayMethods):
    """A node of the graph inside a composite op. Its `result` is whatever a rule may be given."""

    precedence = 10  # above nodes and symbols, which it may hold
    op: Op | None = None
    sources: Sequence["_InnerNode | None"] = ()
    operands: Sequence[Numeric]
    params: Params

    def __init__(self, result: Numeric) -> None:
        self.result, self.shape, self.dtype = result, result.shape, result.dtype

    @classmethod
    def apply(cls, op: Op, args: Sequence[Any], params: Params) -> "_InnerNode":
        sources, operands = [], []
        function = op.forward  # quicker than the op itself, but only for arrays of floats
        for arg in args:
            sources.append(arg if type(arg) is cls else None)
            operands.append(x := arg.result if type(arg) is cls else arg)
            if type(x) is not np.ndarray or x.dtype.kind != "f":
                function = op
        node = cls(function(*operands, **params))
        node.op, node.sources, node.operands, node.params = op, sources, operands, params
        return node

    # The layers give plain numbers, so these two can skip the checks of a user's arguments.

    def reshape(self, *shape: int) -> "_InnerNode":
        return self.apply(arrays.reshape, [self], {"shape": shape})

    def transpose(self, *axes: int) -> "_InnerNode":
        return self.apply(arrays.transpose, [self], {"axes": axes})


class _Call(list[Numeric]):
    """The operands of one call, and its inner graph. `wanted` lists those that need a gradient."""

    def __init__(
        self, op: Op, operands: Sequence[Numeric], wanted: list[int], params: Params
    ) -> None:
        super().__init__(operands)
        self.leaves = {position: _InnerNode(operands[position]) for position in wanted}
        self.out = op.forward(*(self.leaves.get(i, x) for i, x in enumerate(operands)), **params)
        self.upstream: Numeric = None
        self.grads: dict[int, Numeric] = {}

    def gradient(self, position: int, upstream: Numeric) -> Numeric:
        if upstream is not self.upstream or position not in self.grads:  # one pass serves all
            totals = backward_pass(order(self.out), upstream)
            self.upstream, self.grads = upstream, {i: totals[x] for i, x in self.leaves.items()}
        return self.grads.pop(position)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class Composite(Builtin):
    """A decorator for a function of Tensors. Its rule is the backward pass through its ops."""

    def __init__(self, function: Function) -> None:
        super().__init__(function.__name__, function, elementwise=False)

    def __call__(self, *inputs: Numeric, **params: Any) -> Numeric:
        are_recorded = is_recording() and all(isinstance(x, Tensor) for x in inputs)
        wanted = [i for i, x in enumerate(inputs) if are_recorded and x.requires_grad]
        if not wanted:
            return super().__call__(*inputs, **params)
        call = _Call(self, [x.snapshot() for x in inputs], wanted, params)
        node = Tensor.constant(call.out.result)
        node.set_call(self, inputs, [x if x.requires_grad else None for x in inputs], call, params)
        return node

    def rule(self, position: int) -> Function:
        return partial(self._rule, position)

    def _rule(self, position: int, grad: Numeric, out: Numeric, *x: Numeric, **params: Any) -> Any:
        return _Call(self, x, [position], params).gradient(position, grad)

    def backward(
        self, position: int, grad: Numeric, out: Numeric, operands: Sequence[Any], params: Params
    ) -> Numeric:
        if isinstance(operands, _Call) and position in operands.leaves:  # no need to run it again
            return operands.gradient(position, grad)
        return self._rule(position, grad, out, *operands, **params)

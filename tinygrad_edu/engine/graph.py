"""The backward pass of value.py, for arrays: any number of inputs, and broadcasting."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from .arrays import RowSums, fit_to_input
from .data import shape_of
from .op import Numeric, Op, Params
from .zeros import zero_wins

# All that the pass needs of a node is its `op`, the `operands`, `params` and `result` that the op
# saw, and the `sources` that the operands came from.
AnyNode = Any
Totals = dict[AnyNode, Numeric]
EdgeFunction = Callable[[AnyNode, int, Numeric], Numeric]
T = TypeVar("T")
_SOURCES = attrgetter("sources")


def order(root: T, inputs_of: Callable[[T], Sequence[Any]] = _SOURCES) -> list[T]:
    """A topological order: every node that `root` has a gradient for, each after its inputs."""
    nodes, seen = [], {None, root}
    stack = [(root, iter(inputs_of(root)))]
    while stack:
        for node in stack[-1][1]:  # goes on where it left off
            if node not in seen:
                seen.add(node)
                if inputs := inputs_of(node):
                    stack.append((node, iter(inputs)))
                    break
                nodes.append(node)
        else:  # all its inputs are in the list
            nodes.append(stack.pop()[0])
    return nodes


def contribution(
    op: Op,
    position: int,
    upstream: Numeric,
    out: Numeric,
    operands: Sequence[Numeric],
    params: Params,
) -> Numeric:
    """The chain rule for one input: upstream × local derivative, in the shape of that input."""
    if type(upstream) is float:
        upstream = np.float64(upstream)  # NumPy's floats can be divided by 0
    grad = op.backward(position, upstream, out, operands, params)
    if not op.elementwise:  # such a rule takes care of its own shapes and zeros
        return grad
    shape = shape_of(grad)
    if not op.bounded_slope and shape_of(upstream) in (shape, ()):
        grad = zero_wins(upstream, grad)
    if shape == shape_of(operands[position]):
        return grad
    return fit_to_input(grad, op, position, out, operands)  # sums over the broadcast axes


def along_edge(node: AnyNode, position: int, upstream: Numeric) -> Numeric:
    """The contribution of a node to one of its inputs, from the numbers that it recorded."""
    return contribution(node.op, position, upstream, node.result, node.operands, node.params)


@np.errstate(all="ignore")  # an infinite gradient is a result, and needs no warning
def backward_pass(
    nodes: Sequence[AnyNode], seed: Numeric, edge: EdgeFunction = along_edge
) -> Totals:
    """The gradient of the last node with respect to each of `nodes`. It changes no `.grad`.

    Another `edge` can run the rules on other things than the recorded numbers, as `grad` does for
    higher derivatives. It may return None for an input that is of no interest.
    """
    totals: Totals = {nodes[-1]: seed}
    row_sums = RowSums(totals)
    for node in reversed(nodes):
        if node.op is None:
            continue
        upstream = totals[node]
        for position, source in enumerate(node.sources):
            if source is None:
                continue
            if source not in totals:
                if (grad := edge(node, position, upstream)) is not None:
                    totals[source] = grad
            elif not row_sums.add(node, source):
                totals[source] = totals[source] + edge(node, position, upstream)  # paths add up
    return totals

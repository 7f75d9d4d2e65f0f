"""Backpropagation: order the graph, then walk it backwards and apply the chain rule."""

from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from .arrays import shape_of
from .op import Op, Params
from .ops import zero_wins
from .shape_ops import broadcast_to, unbroadcast

# A node is a Value or a Tensor (see node.py). All that the walk needs of one is its `op`, the
# `operands`, `params` and `result` that the op saw, and the `sources` that the operands came from.
Totals = dict[Any, Any]


def order(root: Any, parents: Callable[[Any], Sequence[Any]] | None = None) -> list[Any]:
    """Every node that `root` has a gradient for, each after its inputs, and `root` last.

    It uses a stack and no recursion, so a graph may be as deep as memory allows.
    """
    nodes, seen, stack = [], {None}, [root]
    while stack:
        node = stack.pop()
        if node is _INPUTS_DONE:
            nodes.append(stack.pop())
        elif node not in seen:
            seen.add(node)
            stack += (node, _INPUTS_DONE)
            stack += (parents(node) if parents else node.sources)[::-1]
    return nodes


_INPUTS_DONE = object()


def contribution(
    op: Op, position: int, upstream: Any, out: Any, operands: Sequence[Any], params: Params
) -> Any:
    """The chain rule on one edge: upstream × local derivative, in the shape of that input."""
    grad = op.backward(position, upstream, out, operands, params)
    shape, found = shape_of(operands[position]), shape_of(grad)
    if op.elementwise and grad is not upstream and shape_of(upstream) in (found, ()):
        grad = zero_wins(upstream, grad)
    if found == shape:
        return grad
    if isinstance(grad, float) and grad == 0:
        return broadcast_to(np.zeros((), operands[position].dtype), shape=shape)
    if found == shape_of(out) and _broadcasts(shape, found):
        return unbroadcast(grad, shape)
    raise ValueError(
        f"The rule of {op.name!r} for input {position} returned shape {found}, but that input "
        f"has shape {shape}. A gradient has the shape of its input."
    )


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    trailing = zip(shape[::-1], to[::-1], strict=False)
    return len(shape) <= len(to) and all(size in (1, wanted) for size, wanted in trailing)


def pass_back(
    node: Any,
    out: Any,
    operands: Sequence[Any],
    totals: Totals,
    sums: set[Any],
    wanted: Container[Any] | None = None,
) -> None:
    """Add the contributions of one node to the totals of its inputs.

    `sums` holds the nodes whose total is an array of their own, which is safe to add into.
    """
    op, upstream = node.op, totals[node]
    if type(upstream) is float:
        upstream = np.float64(upstream)
    for position, source in enumerate(node.sources):
        if source is None or (wanted is not None and source not in wanted):
            continue
        if op.add_into and source in sums and isinstance(upstream, np.ndarray | np.generic):
            op.add_into(totals[source], upstream, *operands, **node.params)
            continue
        grad = contribution(op, position, upstream, out, operands, node.params)
        if source in totals:  # paths meet, so their gradients add
            grad = totals[source] + grad
            (sums.add if type(grad) is np.ndarray else sums.discard)(source)
        totals[source] = grad


@np.errstate(all="ignore")  # an infinite gradient is an answer, and 0 × ∞ is dealt with
def gradients(nodes: Sequence[Any], seed: Any) -> Totals:
    """The gradient of the last of `nodes` with respect to each of them. Changes no `.grad`."""
    totals: Totals = {nodes[-1]: seed}
    sums: set[Any] = set()
    for node in reversed(nodes):
        if node.op is not None:
            pass_back(node, node.result, node.operands, totals, sums)
    return totals

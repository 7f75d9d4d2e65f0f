"""Backpropagation: order the graph, then walk it backwards and apply the chain rule."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .arrays.shapes import broadcast_to, unbroadcast
from .data.conversion import shape_of
from .op import Op, Params
from .ops import zero_wins

# A node is a Value or a Tensor (see node.py). All that the walk needs of one is its `op`, the
# `operands`, `params` and `result` that the op saw, and the `sources` that the operands came from.
Totals = dict[Any, Any]


def order(root: Any, parents: Callable[[Any], Sequence[Any]] | None = None) -> list[Any]:
    """Every node that `root` has a gradient for, each after its inputs, and `root` last.

    It uses a stack and no recursion, so a graph may be as deep as memory allows.
    """
    nodes, seen = [], {None, root}
    path = [(root, iter(parents(root) if parents else root.sources))]
    while path:
        for node in path[-1][1]:  # goes on where it left off
            if node not in seen:
                seen.add(node)
                if inputs := parents(node) if parents else node.sources:
                    path.append((node, iter(inputs)))
                    break
                nodes.append(node)
        else:  # all its inputs are in the list
            nodes.append(path.pop()[0])
    return nodes


def contribution(
    op: Op, position: int, upstream: Any, out: Any, operands: Sequence[Any], params: Params
) -> Any:
    """The chain rule on one edge: upstream × local derivative, in the shape of that input."""
    grad = op.backward(position, upstream, out, operands, params)
    shape, found = shape_of(operands[position]), shape_of(grad)
    if op.elementwise and not op.selects and shape_of(upstream) in (found, ()):
        grad = zero_wins(upstream, grad)
    if found == shape:
        return grad
    if isinstance(grad, float) and grad == 0:
        return broadcast_to(np.zeros((), operands[position].dtype), shape=shape)
    if found == shape_of(out) and broadcasts(shape, found):
        return unbroadcast(grad, shape)
    raise ValueError(
        f"The rule of {op.name!r} for input {position} returned shape {found}, but that input "
        f"has shape {shape}. A gradient has the shape of its input."
    )


def broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    trailing = zip(shape[::-1], to[::-1], strict=False)
    return len(shape) <= len(to) and all(size in (1, wanted) for size, wanted in trailing)


def pass_back(
    node: Any,
    sources: Sequence[Any],
    out: Any,
    operands: Sequence[Any],
    totals: Totals,
    sums: set[Any],
) -> None:
    """Add the contributions of one node to the totals of its `sources`.

    `sums` holds the nodes whose total is an array of their own, which is safe to add into.
    """
    op, params, upstream = node.op, node.params, totals[node]
    if type(upstream) is float:
        upstream = np.float64(upstream)
    for position, source in enumerate(sources):
        if source is None:
            continue
        if op.complete and source not in totals:  # the usual case, spared two calls
            totals[source] = op.rules[position](upstream, out, *operands, **params)
        elif source not in totals:
            totals[source] = contribution(op, position, upstream, out, operands, params)
        elif op.add_into and source in sums and isinstance(upstream, np.ndarray | np.generic):
            op.add_into(totals[source], upstream, *operands, **params)
        else:  # paths meet, so their gradients add
            total = totals[source] + contribution(op, position, upstream, out, operands, params)
            totals[source] = total
            (sums.add if type(total) is np.ndarray else sums.discard)(source)


@np.errstate(all="ignore")  # an infinite gradient is an answer, and 0 × ∞ is dealt with
def gradients(nodes: Sequence[Any], seed: Any) -> Totals:
    """The gradient of the last of `nodes` with respect to each of them. Changes no `.grad`."""
    totals: Totals = {nodes[-1]: seed}
    sums: set[Any] = set()
    for node in reversed(nodes):
        if node.op is not None:
            pass_back(node, node.sources, node.result, node.operands, totals, sums)
    return totals

"""Gradients at the edge of a domain, where a finite value has an infinite slope, as √x at 0.

The backward pass lets an upstream of 0 win against any slope. At such an edge, that is right only
if the 0 means "not used". In cos(√x) the upstream is 0 by chance, and the true slope is −½. So if
a 0 has met an edge, a second pass finds which elements are used, and a third gives those NaN.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from . import ops
from .data import Operand, data_of, shape_of
from .graph import AnyNode, EdgeFunction, Totals, along_edge, backward_pass, contribution
from .op import Numeric
from .zeros import require


def gradients(nodes: Sequence[AnyNode], seed: Numeric, edge: EdgeFunction = along_edge) -> Totals:
    """The gradient of the last of `nodes` with respect to each of them. It changes no `.grad`."""
    totals = backward_pass(nodes, seed, edge)
    if _a_zero_met_an_edge(nodes, totals):
        return backward_pass(nodes, seed, _with_nan_where_used(nodes, seed, edge))
    return totals


class Edge(NamedTuple):
    """One use of the chain rule, from `node` to its input number `position`."""

    node: AnyNode
    position: int
    upstream: Numeric
    contribution: Numeric
    total: Numeric  # of that input, so far


@np.errstate(all="ignore")
def backward_edges(nodes: Sequence[AnyNode], seed: Numeric) -> list[Edge]:
    """The steps by which `gradients` comes to its totals, in its order."""
    edge: EdgeFunction = along_edge
    totals = backward_pass(nodes, seed)
    if _a_zero_met_an_edge(nodes, totals):
        edge = _with_nan_where_used(nodes, seed, edge)
        totals = backward_pass(nodes, seed, edge)
    paths_left = Counter(source for node in nodes for source in node.sources)
    steps, so_far = [], dict[AnyNode, Numeric]()
    for node in reversed(nodes):
        for position, source in enumerate(node.sources):
            if source is not None:
                grad = edge(node, position, totals[node])
                paths_left[source] -= 1
                total = so_far.get(source, 0.0) + grad if paths_left[source] else totals[source]
                so_far[source] = total
                steps.append(Edge(node, position, totals[node], grad, total))
    return steps


def _inputs_with_an_edge(node: AnyNode) -> Iterator[int]:
    if node.op is ops.power and node.sources[1] is None:
        exponent = node.operands[1]
        if isinstance(exponent, float) and not 0 < exponent < 1:
            return
    yield from (i for i, source in enumerate(node.sources) if source is not None)


@np.errstate(all="ignore")
def _zero_at_edge(node: AnyNode, position: int, upstream: Numeric) -> Numeric:
    """Where an upstream of 0 meets an infinite slope, although all values are finite."""
    upstream = data_of(upstream)
    if not isinstance(upstream, Operand):
        upstream = np.asarray(upstream)[()]
        if np.count_nonzero(upstream) == upstream.size:
            return False
    grad = node.op.backward(position, upstream, node.result, node.operands, node.params)
    if shape_of(upstream) not in (shape_of(grad), ()):
        return False
    is_nan = grad != grad
    if shape_of(grad) != shape_of(upstream):
        is_nan = np.max(is_nan)
    found = is_nan & (upstream == 0) & np.isfinite(node.result)
    for operand in node.operands:
        if shape_of(operand) in (shape_of(found), ()):
            found = found & np.isfinite(operand)
    return found


def _a_zero_met_an_edge(nodes: Sequence[AnyNode], totals: Totals) -> bool:
    """On symbols the answer is not known yet. Compiled code hands such a step to the engine."""
    met: list[AnyNode] = []
    for node in nodes:
        if node.op is not None and node.op.domain_edge:
            for position in _inputs_with_an_edge(node):
                if (found := _zero_at_edge(node, position, totals[node])) is not False:
                    require(np.logical_not(found), lambda node=node: met.append(node))
    return bool(met)


def _used_elements(nodes: Sequence[AnyNode], seed: Numeric) -> Totals:
    """NaN where an element is used. A NaN survives a slope of 0, but not an op that selects."""

    def spread_nan(node: AnyNode, position: int, upstream: Numeric) -> Numeric:
        if node.op.is_product and position < 2 and node.sources[1 - position] is None:
            # The other factor is a constant, and where that is 0 nothing is used.
            nonzero = [np.asarray(x != 0, float)[()] for x in node.operands]
            nonzero[position] = np.ones(shape_of(nonzero[position]))[()]
            out, used = node.op(*nonzero, **node.params), np.isnan(upstream) * 1.0
            paths = contribution(node.op, position, used, out, nonzero, node.params)
            return np.where(paths != 0, np.nan, 0.0)
        return along_edge(node, position, upstream)

    return backward_pass(nodes, np.where(data_of(seed) != 0, np.nan, 0.0), spread_nan)


def _with_nan_where_used(
    nodes: Sequence[AnyNode], seed: Numeric, edge: EdgeFunction
) -> EdgeFunction:
    used = _used_elements(nodes, seed)

    def careful_edge(node: AnyNode, position: int, upstream: Numeric) -> Numeric:
        if node.op.domain_edge:
            unknown = _zero_at_edge(node, position, upstream) & np.isnan(used[node])
            dtype = getattr(upstream, "dtype", float)
            upstream = upstream + np.where(unknown, np.nan, 0).astype(dtype)[()]
        return edge(node, position, upstream)

    return careful_edge

"""Find the op that first made a NaN or an infinity, forward or backward."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...engine import Builtin, Node, Numeric, Totals, along_edge, broadcasts, contribution, ops
from ...symbolic import describe, edges
from ..report import index_text, name_of, number, origin
from .finding import Finding
from .remedies import SMALLER, maker_of, remedy_for


def _recorded(node: Node) -> Numeric:
    return node.result if node.op else node.snapshot()


def _finite(data: Numeric) -> bool:
    return abs(data) < np.inf if isinstance(data, float) else bool(np.isfinite(data).all())


def _first_bad(data: Numeric) -> int:
    nans = np.isnan(data)
    return int(np.argmax(nans if nans.any() else np.isinf(data)))


def first_in_forward(nodes: Sequence[Node]) -> Finding | None:
    """Follow a result that is not finite back to the op or the data where it began.

    Going backwards passes over the harmless ones, such as a NaN that `where` did not choose.
    """
    node = nodes[-1]
    if _finite(_recorded(node)):
        return None
    bad, last_nan = ~np.isfinite(_recorded(node)), None
    while node.op is not None:
        last_nan = node if np.isnan(np.where(bad, node.result, 0.0)).any() else last_nan
        causes = [
            (position, mask) for position, mask in _non_finite_inputs(node, bad) if mask.any()
        ]
        if not causes:
            if (divisor := _infinite_divisor(node)) is None:
                return _made_by(node, bad)
            node, bad = divisor, np.isinf(divisor.result)
            continue
        position, bad = min(causes, key=lambda b: _is_mask(node, b[0]))
        if _is_mask(node, position) and last_nan is not None:
            return _made_by(last_nan, np.isnan(last_nan.result))
        source = node.sources[position]
        if source is None or source.op is None:  # the record, since a leaf may have moved
            leaf = node.inputs[position]
            name = describe(leaf) if name_of(leaf) else f"input {position} of {describe(node)}"
            return _came_in(leaf, name, node.operands[position], bad)
        node = source
    return _came_in(node, describe(node), _recorded(node), bad)


def _is_mask(node: Node, position: int) -> bool:
    """A constant −inf is put there on purpose, and is the last thing to suspect."""
    return node.sources[position] is None and bool(np.all(node.operands[position] < np.inf))


def _infinite_divisor(node: Node) -> Node | None:
    """In log(e / Σe), the 0 that log is given may come of an overflow in the sum."""
    source = maker_of(node, 0) if node.op is ops.log else None
    if source is None or source.op is not ops.div or not np.isinf(source.operands[1]).any():
        return None
    divisor = source.sources[1]
    return divisor if divisor is not None and divisor.op is not None else None


def _non_finite_inputs(node: Node, bad: Numeric) -> Iterator[tuple[int, Numeric]]:
    """For each operand, its elements that are not finite and went into the `bad` results."""
    for position, data in enumerate(node.operands):
        mask = ~np.isfinite(data)
        moves = isinstance(node.op, Builtin) and node.op.takes_booleans and node.op.rule(position)
        if mask.any() and moves:  # where, index, stack: the rule says which elements were taken
            upstream = np.asarray(bad, float)[()]
            operands = [np.asarray(operand)[()] for operand in node.operands]
            mask &= (
                contribution(node.op, position, upstream, node.result, operands, node.params) != 0
            )
        elif node.op.elementwise and mask.shape == np.shape(bad):
            mask = mask & bad if isinstance(node.op, Builtin) else mask
        yield position, mask


def _came_in(node: Node, name: str, data: Numeric, bad: Numeric) -> Finding:
    data, element = np.asarray(data), int(np.argmax(bad))
    place = index_text(element, data.shape)
    value = number(data.flat[element])
    return Finding(
        "nan" if np.isnan(data.flat[element]) else "inf",
        node,
        f"No op of this graph is the cause: {name} already holds {value}{place and ' at '}{place}.",
        "If it is data, fill in or drop the missing values. If it is a parameter, an earlier step "
        "made it so: start again with a lower learning rate.",
    )


def _inputs_at(node: Node, element: int) -> list[Numeric]:
    """Each operand's number at one element of the result, or all of it if it has no such number."""
    shape = np.shape(node.result)
    return [
        np.broadcast_to(data, shape).flat[element]
        if node.op.elementwise and broadcasts(np.shape(data), shape)
        else np.asarray(data)
        for data in node.operands
    ]


def _shown(node: Node, values: Sequence[Numeric]) -> tuple[str, ...]:
    lines = []
    for position, (value, source) in enumerate(zip(values[:4], node.inputs, strict=False)):
        if np.size(value) == 1:
            text = f"= {number(np.ravel(value)[0])}"
        else:
            text = f"has shape {value.shape}"
            text += f", from {number(value.min())} to {number(value.max())}" if value.size else ""
        lines.append(
            f"input {position} {text}" + (f"  ({origin(source)})" if origin(source) else "")
        )
    return tuple(lines)


def _non_finite(value: float, node: Node, summary: str, inputs: Sequence[Numeric]) -> Finding:
    kind = "nan" if np.isnan(value) else "inf"
    return Finding(kind, node, summary, remedy_for(node, inputs), _shown(node, inputs))


def _made_by(node: Node, bad: Numeric) -> Finding:
    result = np.asarray(node.result)
    element = _first_bad(np.where(bad, result, 0.0))
    value, place = result.flat[element], index_text(element, result.shape)
    values = _inputs_at(node, element)
    summary = f"{describe(node)} made the first {number(value)} of the forward pass"
    summary += f", at element {place}." if place else "."
    return _non_finite(value, node, summary, values)


def first_in_backward(nodes: Sequence[Node], totals: Totals) -> Finding | None:
    """Follow a leaf's gradient that is not finite back to the rule that made it so."""
    node = next((n for n in nodes if n.op is None and not _finite(totals[n])), None)
    if node is None:
        return None
    edges = [(user, i, source) for user in nodes for i, source in enumerate(user.sources)]
    for user, position, source in edges:  # in topological order, so one pass follows the path
        if source is node:
            grad = along_edge(user, position, np.asarray(totals[user])[()])
            if not _finite(grad) and _finite(totals[user]):
                return _made_by_rule(user, position, grad)
            node = node if _finite(grad) else user
    # In cos(√x) at 0, the engine makes 0 × ∞ a NaN, because the element is used.
    for user, position, source in edges:
        if source is node and user.op.domain_edge and not _finite(_local(user, position)):
            return _made_by_rule(user, position, totals[node])
    return Finding("inf", node, f"The gradients of {describe(node)} add up to inf.", SMALLER)


def _made_by_rule(node: Node, position: int, grad: Numeric) -> Finding:
    element = _first_bad(grad)
    value = np.ravel(grad)[element]
    summary = (
        f"The rule of {describe(node)} made the first {number(value)} of the backward pass, "
        f"for input {position}{index_text(element, np.shape(grad))}."
    )
    if np.shape(grad) != node.shape:  # the input was broadcast
        element = _first_bad(_local(node, position))
    return _non_finite(value, node, summary, _inputs_at(node, element))


def _local(node: Node, position: int) -> np.ndarray:
    """The derivative of an elementwise op, in the shape of its result."""
    local = edges.local_derivative(node, position)
    return np.zeros(node.shape) if local is None else np.asarray(local)


def zero_times_infinity(nodes: Sequence[Node], totals: Totals) -> Finding | None:
    """The first place, in a backward pass that ended well, where the engine took 0 × ∞ as 0."""
    for node in reversed(nodes):
        op, upstream = node.op, totals[node]
        if op is None or op is ops.add or not op.elementwise or op is ops.sub:
            continue
        if _finite(upstream) and (
            op.bounded_slope
            or (op is ops.mul and _finite(node.result))
            or (isinstance(upstream, float) and upstream != 0)
        ):
            continue
        zero = np.asarray(upstream == 0)
        for position, source in enumerate(node.sources):
            if source is None or (not zero.any() and _finite(upstream)):
                continue
            local = _local(node, position)
            dropped = (zero & ~np.isfinite(local)) | (~np.isfinite(upstream) & (local == 0))
            if dropped.any():
                element = int(np.argmax(dropped))
                place = index_text(element, node.shape)
                product = f"{number(np.ravel(upstream)[element])} * {number(local.flat[element])}"
                return Finding(
                    "zero times infinity",
                    node,
                    f"At {describe(node)}{place and ', element '}{place}, upstream * local "
                    f"derivative is {product}. Such a 0 * inf is taken as 0.",
                    "That is right for a branch that was not taken. If this element should count, "
                    "keep its input away from the edge of the domain, and from an overflow.",
                    _shown(node, _inputs_at(node, element)),
                )
    return None

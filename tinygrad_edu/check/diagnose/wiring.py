"""Mistakes in how a network and its loss are put together. Training cannot repair them."""

import math
from collections.abc import Iterator

import numpy as np

from ...engine import Builtin, Node, arrays, ops, order
from ...nn import is_one_hot
from ...symbolic import describe
from .activations import LINEAR, Activation
from .finding import Finding
from .graph import LossGraph, joined, moves_elements

# The ops that exponentiate their first input, and divide by a sum along `axis`.
SOFTMAXES = ("softmax", "log_softmax", "logsumexp", "cross_entropy")
LOGISTIC = ("sigmoid", "softplus", "binary_cross_entropy_with_logits")

# The node that adds up the exponentials, the logits, and the axes along which it adds.
Softmax = tuple[Node, list[Node], tuple[int, ...]]


def _softmaxes(graph: LossGraph) -> Iterator[Softmax]:
    for node, sources in graph.sources.items():
        op, x = node.op, sources[0]
        if op is ops.exp:  # written out
            yield from filter(None, (_written_out(graph, node, user) for user in graph.users[node]))
        elif op.name in SOFTMAXES and isinstance(op, Builtin) and x is not None:
            axis = -1 if op.name == "cross_entropy" else node.params["axis"]
            yield node, [x], arrays.axes_of(x, axis if x.ndim else None)
        elif not isinstance(op, Builtin) and node.shape and getattr(x, "shape", ()) == node.shape:
            for axis in [*range(node.ndim), None]:  # a user's op is known by its numbers
                if x.size and np.allclose(node.result, arrays.softmax(node.operands[0], axis=axis)):
                    yield node, [x], arrays.axes_of(x, axis)
                    break


def _written_out(graph: LossGraph, exp: Node, total: Node) -> Softmax | None:
    """The softmax of which `exp` is a numerator and `total`, which uses it, the denominator."""
    x = exp.sources[0]
    if total.op is arrays.reduce_sum and _normalises(graph, total):
        return total, [x], arrays.axes_of(x, total.params["axis"])
    if total.op is ops.div and total.sources[0] is total.sources[1]:
        return total, [x], ()
    if total.op is ops.add and total.sources[1] is exp and _normalises(graph, total):
        parts = order(total, lambda node: node.sources if node.op is ops.add else ())
        terms = [part for part in parts if part.op is not ops.add]
        constant = total.result - sum(term.snapshot() for term in terms)
        if np.allclose(constant / total.result, 0) and all(term.op is ops.exp for term in terms):
            return total, [term.sources[0] for term in terms], ()
    return None


def _normalises(graph: LossGraph, total: Node) -> bool:
    """Whether a sum is a divisor, or goes into a logarithm."""
    return any(
        user.op is ops.log
        or (user.op is ops.div and user.sources[1] is total)
        or (user.op is ops.power and np.all(user.operands[1] == -1))
        or (user.shape and moves_elements(user.op) and _normalises(graph, user))
        for user in graph.users[total]
    )


def output_mistakes(
    graph: LossGraph, activations: dict[Node, Activation]
) -> Iterator[Finding | None]:
    inner = {step for activation in activations.values() for step in activation.steps}
    softmaxes = [
        softmax
        for softmax in _softmaxes(graph)
        if softmax[0] not in inner and np.size(softmax[1][0])
    ]
    yield _softmax_axis(graph, softmaxes)

    takers = [(node, x) for node, logits, _ in softmaxes for x in logits]
    for node, activation in activations.items():
        if activation.curve.is_sigmoid or activation.steps[0].op is ops.exp:
            takers.append((node, activation.net))
    takers += [(n, sources[0]) for n, sources in graph.sources.items() if n.op.name in LOGISTIC]
    seen: set[Node] = set()
    for node, logits in takers:
        if node not in graph.hidden and (found := _bounded(logits, activations, seen)):
            source, what = found
            low, high = np.min(source.result), np.max(source.result)
            taker = activations.get(node) or describe(node)
            if node.op in (ops.add, arrays.reduce_sum):
                taker = "the softmax that you wrote out"
            yield Finding(
                "double activation",
                node,
                f"Logits of any size should go into {taker}, but it gets the output of {what}: "
                f"numbers from {low:.2g} to {high:.2g}.",
                "They are squashed twice, so the network can never be sure, and the loss stays "
                "high. Remove the first activation: cross_entropy and "
                "binary_cross_entropy_with_logits apply their own softmax or sigmoid.",
            )
            return


def _bounded(
    logits: Node | None, activations: dict[Node, Activation], seen: set[Node]
) -> tuple[Node, str] | None:
    """Look back from `logits`, past shifts and changes of shape, for a sigmoid, tanh or softmax."""
    waiting = [logits]
    while waiting:
        if (node := waiting.pop()) is None or node.op is None or node in seen or 0 in node.shape:
            continue
        seen.add(node)
        op, first, z = node.op, node.sources[0], node.result
        if node in activations:
            curve = activations[node].curve
            if curve.saturates and abs(curve.last - curve.first) < 2.01:
                return node, str(activations[node])
        elif moves_elements(op):
            waiting += node.sources
        elif op in (ops.sub, ops.neg):  # as in h - h.max()
            waiting.append(first)
        elif op is ops.mul and any(
            s is None and np.all(abs(x) == 1)
            for s, x in zip(node.sources, node.operands, strict=True)
        ):
            waiting += node.sources  # by labels of -1 and 1
        elif node.shape:
            sums = (np.sum(z, axis) for axis in range(node.ndim))
            if np.min(z, initial=0) >= 0 and any(np.allclose(s, 1) for s in sums) and np.ptp(z):
                return node, "a softmax"
        elif op in (ops.div, ops.mul) and getattr(first, "op", None) is ops.exp and 0 <= z <= 1:
            return node, "a softmax"
    return None


def _softmax_axis(graph: LossGraph, softmaxes: list[Softmax]) -> Finding | None:
    """A softmax should compare the different units of one sample."""
    across_samples, all_units = [], set[int]()
    for node, logits, axes in softmaxes:
        x, units = logits[0], graph.units(logits)
        count = len(logits) * arrays.count(x, axes)
        where = "The softmax" if node.op is arrays.softmax else f"The softmax in {describe(node)}"
        if axes:
            where += f" runs along axis {', '.join(map(str, axes))} of shape {x.shape}, and"
        if count == 1 and (units or node not in graph.hidden):
            return Finding(
                "softmax axis",
                node,
                f"{where} has a single number to normalise, so it always gives 1.",
                "No gradient passes it. For two classes, use one output with "
                "binary_cross_entropy_with_logits, or two outputs with cross_entropy.",
            )
        if units and node not in graph.hidden and (axes or not graph.has_guessed):
            all_units.update(np.unique(joined(units.values())))
            one_sum = tuple(slice(None) if axis in axes else 0 for axis in range(x.ndim))
            compared = [np.broadcast_to(units[logit], x.shape)[one_sum] for logit in logits]
            if len(np.unique(compared)) < count:
                across_samples.append((node, f"{where} adds up the outputs of different samples."))
    if not across_samples or len(all_units) < 2:  # one score for each item is a ranking
        return None
    return Finding(
        "softmax axis",
        *across_samples[0],
        "Each sample's probabilities should sum to 1, but here they depend on the rest of the "
        "batch. Normalise over the classes: with one sample in each row, that is softmax(axis=-1), "
        "or e / e.sum(axis=-1, keepdims=True).",
    )


def _linear_results(graph: LossGraph) -> dict[Node, Node]:
    """The nodes that hold a weighted sum and nothing more, each with one of its products."""
    linear: dict[Node, Node] = {}
    for node, sources in graph.sources.items():
        op = node.op
        if node in graph.products:
            is_sum = graph.maker.get(node) is node and isinstance(op, Builtin)
            if is_sum and not (op is ops.mul and node.shape):
                linear[node] = node
        elif (
            op in LINEAR
            or moves_elements(op)
            or op.name in ("sum", "avg_pool2d")
            or _is_dropout(node)
        ):
            for source in sources:
                if source in linear and len(graph.users[source]) == 1:
                    linear[node] = linear[source]
                elif source is not None and source not in graph.views:
                    linear.pop(node, None)
                    break
    return linear


def no_activation(graph: LossGraph) -> Finding | None:
    """Two weighted sums in a row, with nothing but linear ops between them."""
    products, linear = graph.products, _linear_results(graph)
    following = {}
    for between, first in linear.items():
        users = graph.users[between]
        if not users or users[0] not in products or (len(users) > 1 and between.shape):
            continue  # one result for several layers, as in attention, is linear on purpose
        is_recurrence = graph.views[products[first]] == graph.views[products[users[0]]]
        if not is_recurrence and all(linear.get(user) is user for user in users):
            following[between] = users[0]
    if not following:
        return None

    layers = graph.by_depth(products)
    weights = [{graph.views[products[n]]: products[n] for n in layer} for layer in layers]
    sizes = [sum(math.prod(w.shape[:2]) for w in of_layer.values()) for of_layer in weights]
    for i, layer in enumerate(layers):
        inputs = {s: following[s] for n in layer for s in graph.sources[n] if s in following}
        units = graph.units(inputs) or graph.units(linear[s] for s in inputs)  # as after pooling
        width = len(np.unique(joined(units.values()))) if units else 0
        if width < 2 or width**2 < min(sizes[i - 1 : i + 1]):  # a bottleneck is linear on purpose
            continue
        # Python's max(0, x) on Values leaves no trace in the graph, but passes nothing negative.
        telling = [node for node in inputs if node.shape or node.result < 0]
        # A product with one-hot rows is an embedding, which needs no activation.
        if telling and not any(map(is_one_hot, linear[between := telling[0]].operands)):
            first, second = products[linear[between]], products[inputs[between]]
            return Finding(
                "no activation",
                inputs[between],
                f"The weighted sum with {graph.name(first)} goes straight into the one with "
                f"{graph.name(second)}.",
                "Two linear layers in a row compute no more than one: a linear function. Put an "
                "activation between them, such as ReLU or tanh.",
            )
    return None


def _is_dropout(node: Node) -> bool:
    """A product with an array that the sign of the input does not decide, as it does in a ReLU."""
    if node.op is not ops.mul or not node.shape or all(s is not None for s in node.sources):
        return False
    x, factor = np.broadcast_arrays(*node.operands[:: -1 if node.sources[0] is None else 1])
    return len(np.unique(factor[x > 0])) > 1

"""A loss in which each output meets the targets of all samples."""

from collections import Counter, defaultdict

import numpy as np

from ...engine import Node, arrays, ops, order
from ...phrases import counted
from ...symbolic import describe
from .finding import Finding
from .graph import LossGraph


def broadcast(graph: LossGraph) -> Finding | None:
    """Each of n outputs meets all n targets, because one is a column and the other is not."""
    targets = defaultdict(list)  # on Values, the numbers that are subtracted from each
    for node, sources in graph.sources.items():
        if node.op is ops.add and not node.shape:
            continue
        if len(sources) != 2 or not node.op.elementwise or node in graph.hidden:
            continue
        position = int(sources[0] not in graph.maker)
        output, other = sources[position], sources[1 - position]
        target = node.operands[1 - position]
        if output not in graph.maker or other in graph.sources or other in graph.weights:
            continue
        if node.op is ops.sub and not node.shape:
            targets[output].append(float(target))
        n = getattr(target, "size", 1)
        is_square = node.shape == (n, n) and np.size(output) == n > 1
        if is_square and np.shape(target) != (1, n) and not _is_deliberate(graph, output, node):
            shapes = f"outputs of shape {output.shape} and targets of shape {np.shape(target)}"
            return _all_pairs(node, f"{describe(node)} broadcasts {shapes} to {node.shape}.", n)
    shared = Counter(tuple(numbers) for numbers in targets.values())
    for output, numbers in targets.items():
        if shared[tuple(numbers)] == len(numbers) > 2 and len(set(numbers)) > 1:
            evidence = f"The loss has {len(numbers) ** 2:,} differences, as if broadcast."
            return _all_pairs(graph.users[output][0], evidence, len(numbers))
    return None


def label_broadcast(graph: LossGraph) -> Finding | None:
    """z[:, labels] picks all n labels from each of the n rows of probabilities."""
    for node in graph.sources:
        if node.op is not arrays.index or node.params["key"] != (slice(None), arrays.ARRAY):
            continue
        z, labels = node.operands
        if z.ndim != 2 or not labels.shape == (len(z),) != (1,) or labels.dtype == bool:
            continue
        is_softmax = np.allclose(z.sum(axis=1), 1) or np.allclose(np.exp(z).sum(axis=1), 1)
        if is_softmax and _is_only_averaged(graph, node):
            return Finding(
                "broadcast",
                node,
                f"[:, labels] takes all {len(z):,} labels from every row, and gives shape "
                f"{node.shape}. Each sample meets every label, and not only its own.",
                "Pair each row with its label: z[np.arange(len(labels)), labels], or use "
                "cross_entropy.",
            )
    return None


def _is_deliberate(graph: LossGraph, output: Node, pairs: Node) -> bool:
    """An axis that was added by None is meant, and so are kernels and nearest neighbours."""
    if output.op is arrays.index and output.ndim > output.sources[0].ndim:
        return True
    return not _is_only_averaged(graph, pairs)


def _is_only_averaged(graph: LossGraph, pairs: Node) -> bool:
    later = {node.op for node in order(pairs, graph.users.__getitem__)[:-1]}
    plain = (arrays.reduce_sum, arrays.reduce_mean, arrays.reshape)
    return ops.exp not in later and all(op.elementwise or op in plain for op in later)


def _all_pairs(node: Node, evidence: str, n: int) -> Finding:
    return Finding(
        "broadcast",
        node,
        f"{evidence} Each of the {counted(n, 'output')} meets every target, and not only its own.",
        "The best that the network can do is to predict the mean of the targets. Give both one "
        "shape, as with y.reshape(-1, 1) or output.ravel(), or use a loss from nn.",
    )

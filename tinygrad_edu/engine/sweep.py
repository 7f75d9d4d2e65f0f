"""The walk of `graph.py` again, written out for speed on Values. A test keeps the two equal.

In place of a set and a dict, it uses two slots of each Value: `_seen` and `_total`. `quick` is the
class `Value` itself, whose inner nodes hold their inputs in `_a` and `_b`. Nodes of any other class
take the general walk's steps.
"""

from typing import Any

import numpy as np

from .graph import Totals, pass_back


@np.errstate(all="ignore")
def sweep(root: Any, quick: Any) -> None:
    """Give every node below `root` its gradient."""
    inner, leaves = _order(root, quick)
    totals: Totals = {}  # of the Tensors among them
    sums: set[Any] = set()
    root._total = 1.0
    node: Any
    for node in reversed(inner):
        if type(node) is quick:
            node.grad = grad = node._total
            if not grad:  # 0 times any local derivative counts as 0
                continue
            a, b, rules = node._a, node._b, node.op.rules
            try:
                if node._y is None:
                    a._total += rules[0](grad, node.result, node._x)
                elif b is None:
                    a._total += rules[0](grad, node.result, node._x, node._y)
                else:
                    to_b = rules[1](grad, node.result, node._x, node._y)
                    if a is not None:
                        a._total += rules[0](grad, node.result, node._x, node._y)
                    b._total += to_b
                continue
            except ArithmeticError:
                pass  # Python's floats cannot be divided by zero, but NumPy's can
        _general_step(node, quick, totals, sums)
    for leaf in leaves:
        if type(leaf) is quick:
            leaf.grad = (leaf.grad or 0.0) + leaf._total
        else:
            leaf.receive(leaf._total if isinstance(leaf, quick) else totals[leaf])


def _general_step(node: Any, quick: Any, totals: Totals, sums: set[Any]) -> None:
    if isinstance(node, quick):
        totals[node] = node._total
    node.receive(totals[node])
    pass_back(node, node.sources, node.result, node.operands, totals, sums)
    for source in node.sources:
        if isinstance(source, quick):
            source._total += float(totals.pop(source, 0.0))
            sums.discard(source)


def _order(root: Any, quick: Any) -> tuple[list[Any], list[Any]]:
    """The inner nodes in the order of `graph.order`, and the leaves. Their totals are set to 0."""
    if root.op is None:
        return [], [root]
    now = object()  # marks the Values that this pass has seen
    inner, leaves, path = [], [], [None]
    tensors: set[Any] = set()
    inputs_left: dict[Any, Any] = {}
    node = root
    while node is not None:
        if type(node) is quick:
            below = node._a
            if below is None or below._seen is now:
                below = node._b
                if below is None or below._seen is now:
                    inner.append(node)
                    node = path.pop()
                    continue
            below._seen, below._total = now, 0.0
        else:
            for below in inputs_left.setdefault(node, iter(node.sources)):
                if isinstance(below, quick):
                    if below._seen is not now:
                        below._seen, below._total = now, 0.0
                        break
                elif below is not None and below not in tensors:
                    tensors.add(below)
                    break
            else:
                inner.append(node)
                node = path.pop()
                continue
        if below.op is None:
            leaves.append(below)
        else:
            path.append(node)
            node = below
    return inner, leaves

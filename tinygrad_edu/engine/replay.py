"""Build a graph again, on other numbers."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from .interop import Node
from .op import Numeric
from .recording import recording
from .tensor import Tensor
from .value import Value


@contextmanager
def quietly() -> Iterator[None]:
    """For numbers that the user did not choose: an overflow or a NaN is no cause for a warning."""
    ignoring = warnings.catch_warnings(action="ignore", category=RuntimeWarning)
    with np.errstate(all="ignore"), ignoring:
        yield


def leaf_values(nodes: Sequence[Node]) -> dict[Node, Numeric]:
    """The numbers that each leaf among `nodes` had when the graph was built."""
    values = {node: node.snapshot() for node in nodes if node.op is None}
    for user in reversed(nodes):
        for given, data in zip(user.call()[1], user.operands, strict=True):
            if given in values:
                values[given] = data
    return values


def replay(nodes: Sequence[Node], values: Mapping[Node, Numeric]) -> dict[Node, Node]:
    """A copy of each of `nodes`, which are in topological order, with `values` in some leaves.

    Other leaves hold what they held when the graph was built. A graph does not record comparisons
    or the branches that Python took, so masks and branches stay as they were.
    """
    data = leaf_values(nodes) | dict(values)
    copies: dict[Node, Node] = {}

    def copy_of(leaf: Node, numbers: Numeric) -> Node:
        if leaf not in copies:
            numbers = data.get(leaf, numbers)
            if isinstance(leaf, Value):
                copies[leaf] = Value.constant(numbers, leaf.label)
            else:
                copies[leaf] = tensor = Tensor.constant(numbers, leaf.label)
                tensor.requires_grad = leaf.requires_grad and leaf.op is None
        return copies[leaf]

    with recording(True):
        for node in nodes:
            if node.op is None:
                copy_of(node, None)
                continue
            op, inputs, _, args, params = node.call()
            args = list(args)
            for position, given in enumerate(inputs):
                if given is not None and (given in copies or given in data or given.label):
                    args[position] = copy_of(given, args[position])
            kind = Value if isinstance(node, Value) else Tensor
            copies[node] = kind.apply(op, args, params).named(node.label)
    return copies

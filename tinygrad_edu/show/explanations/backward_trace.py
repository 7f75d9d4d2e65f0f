"""The backward pass, recorded edge by edge."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...engine import Node, Numeric, backward_edges, order
from ...symbolic import edges


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """The chain rule on the edge from `node` back to its `input`.

    `upstream` × `local` = `contribution`, and `total` is the input's gradient so far. `local` is
    None where the op is not elementwise. This is path number `path` of the `paths` that meet at
    the input, and `previous` is the total before it: None for the first.
    """

    node: Any
    input: Any
    position: int
    path: int
    paths: int
    upstream: Any
    contribution: Any
    previous: Any
    total: Any

    @property
    def local(self) -> Any:
        local = edges.local_derivative(self.node, self.position)
        return None if local is None else _own(local)

    def __repr__(self) -> str:
        numbers = ("upstream", "local", "contribution", "total")
        return f"Step({self.node.op}, {', '.join(f'{n}={getattr(self, n)}' for n in numbers)})"


def backward_steps(root: Any, seed: Any) -> Iterator[Step]:
    """Each step of the engine's backward pass. It changes no `.grad`."""
    steps = backward_edges(order(root), seed)
    paths = Counter(step.node.sources[step.position] for step in steps)
    arrived, totals = Counter[Node](), dict[Node, Numeric]()
    for node, position, upstream, sent, total in steps:
        source = node.sources[position]
        previous, totals[source] = totals.get(source), total
        arrived[source] += 1
        numbers = map(_own, (upstream, sent, previous, totals[source]))
        yield Step(node, source, position, arrived[source], paths[source], *numbers)


def _own(data: Any) -> Any:
    """A float, or a view that cannot be written to: an array may be the graph's own."""
    if data is None:
        return None
    return np.broadcast_to(data, data.shape) if np.shape(data) else float(data)

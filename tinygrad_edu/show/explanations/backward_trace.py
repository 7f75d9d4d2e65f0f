"""The backward pass, recorded edge by edge."""

from collections import Counter
from dataclasses import dataclass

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

    node: Node
    input: Node
    position: int
    path: int
    paths: int
    upstream: Numeric
    contribution: Numeric
    previous: Numeric
    total: Numeric

    @property
    def local(self) -> Numeric:
        return _read_only(edges.local_derivative(self.node, self.position))

    def __repr__(self) -> str:
        numbers = ("upstream", "local", "contribution", "total")
        return f"Step({self.node.op}, {', '.join(f'{n}={getattr(self, n)}' for n in numbers)})"


def backward_steps(root: Node, seed: Numeric) -> list[Step]:
    """Each step of the engine's backward pass. It changes no `.grad`."""
    nodes = order(root)
    paths = Counter(source for node in nodes for source in node.sources)
    steps, arrived, totals = [], Counter[Node](), dict[Node, Numeric]()
    for node, position, upstream, sent, total in backward_edges(nodes, seed):
        source = node.sources[position]
        arrived[source] += 1
        numbers = map(_read_only, (upstream, sent, totals.get(source), total))
        steps.append(Step(node, source, position, arrived[source], paths[source], *numbers))
        totals[source] = total
    return steps


def _read_only(data: Numeric) -> Numeric:
    """A float, or a view that cannot be written to: an array may be the graph's own."""
    if data is None:
        return None
    return np.broadcast_to(data, data.shape) if np.shape(data) else float(data)

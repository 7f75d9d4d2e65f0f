"""The backward pass, recorded edge by edge."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...engine import order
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
    """The walk of `backward()`, in the same order, but it tells each step and changes nothing."""
    nodes, totals = order(root), {root: seed}
    paths, arrived = Counter(source for node in nodes for source in node.sources), Counter[Any]()
    for node in reversed(nodes):
        upstream = totals.pop(node)
        for position, source in enumerate(node.sources):
            if source is not None:
                sent, previous = edges.contribution(node, position, upstream), totals.get(source)
                with np.errstate(all="ignore"):
                    totals[source] = sent if previous is None else previous + sent
                    if node.op.add_into and arrived[source] > 1 and source.shape:
                        # The engine adds these in place, which may round the last bit otherwise.
                        totals[source] = np.array(previous)
                        node.op.add_into(totals[source], upstream, *node.operands, **node.params)
                arrived[source] += 1
                numbers = map(_own, (upstream, sent, previous, totals[source]))
                yield Step(node, source, position, arrived[source], paths[source], *numbers)


def _own(data: Any) -> Any:
    """A float, or a view that cannot be written to: an array may be the graph's own."""
    if data is None:
        return None
    return np.broadcast_to(data, data.shape) if np.shape(data) else float(data)

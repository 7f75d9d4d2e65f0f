"""The backward pass, recorded edge by edge, and the names that its formulas use."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from ..engine.graph import order
from . import edges
from .symbols import Symbol
from .text import printable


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


class Names:
    """A name for each node, that no other node has. Unlabelled ones are v1, v2, … and `out`."""

    def __init__(self, graph: dict[Any, Sequence[Any]]) -> None:
        labels = {node: printable(node.label) for node in graph if node.label}
        root = next(reversed(graph.keys()))
        if not root.label and "out" not in labels.values():
            labels[root] = "out"
        taken, times_seen = set(labels.values()), Counter[str]()
        fresh = (i for i in count(1) if f"v{i}" not in taken)
        self._names: dict[Any, tuple[str, str | None, int]] = {}
        for node in graph:
            if label := labels.get(node):
                times_seen[label] += 1
                self._names[node] = (label, None, times_seen[label])
            else:
                i = next(fresh)
                self._names[node] = (f"v{i}", f"v_{{{i}}}", 1)

    def __call__(self, node: Any, data: Any = 0) -> Symbol:
        name, tex, copy = self._names[node]
        return Symbol("name", (), data, name=name, tex=tex, copy=copy)

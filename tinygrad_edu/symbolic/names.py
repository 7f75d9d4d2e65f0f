"""What nodes are called, where their labels do not do."""

from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import Any

from .symbols import Symbol
from .text import printable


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

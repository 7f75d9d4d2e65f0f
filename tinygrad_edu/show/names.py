"""What nodes and modules are called, where their labels do not do."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from .roles import ACTIVATIONS, Group, split_path
from .symbols import Symbol
from .text import printable, shortened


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


def lecture_names(
    inputs: Mapping[Any, Sequence[Any]], groups: Mapping[Any, Group]
) -> dict[Any, str]:
    """Inside a module, `net` names the weighted sum, and `y` or `y0` the output."""
    names = {}
    for node, group in groups.items():
        if node.op is not None and node.op.name == "linear":
            names[node] = "net"
        elif node.op is not None and node.op.name in ACTIVATIONS and inputs[node][0].op:
            neuron = re.fullmatch(r"neurons\.(\d+)", group[-1])
            names[inputs[node][0]], names[node] = "net", f"y{neuron[1] if neuron else ''}"
    taken = {node.label for node in inputs} if names else set()
    return {node: name for node, name in names.items() if name not in taken}


def name_in_frame(path: str) -> str:
    """A parameter's name, inside a frame that names its module.

    >>> name_in_frame("layers.0.neurons.1.w.0")
    'w0'
    """
    return printable(split_path(path)[1].replace(".", "", 1))


def module_title(name: str) -> str:
    return shortened(printable(f"layer {name}" if name[0].isdigit() else name))

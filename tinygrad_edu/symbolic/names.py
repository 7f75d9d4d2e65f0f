"""What nodes are called: in formulas and pictures, in messages, and in generated code."""

import keyword
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import count

from ..engine import Node, Numeric
from .formula import Formula
from .text import printable


def describe(node: Node) -> str:
    """A node in a sentence: `'w'` for a leaf, and `'tanh' (h)` for the result of an op."""
    if node.op is None:
        return repr(str(node.label)) if node.label else "a leaf"
    return repr(node.op.name) + (f" ({node.label})" if node.label else "")


class Names:
    """A name for each of `nodes`, that no other has. They are in topological order.

    A node's name is its label, or else what `suggested` has. The rest are v1, v2, … and `out`.
    """

    def __init__(self, nodes: Iterable[Node], suggested: Mapping[Node, str] | None = None) -> None:
        nodes = list(nodes)
        labels = {node: printable(node.label) for node in nodes if node.label}
        users = set(labels.values())
        for node, name in {nodes[-1]: "out", **(suggested or {})}.items():
            if node not in labels and name not in users:
                labels[node] = name
        taken, times_seen = set(labels.values()), Counter[str]()
        fresh = (i for i in count(1) if f"v{i}" not in taken)
        self._names: dict[Node, tuple[str, str | None, int]] = {}
        for node in nodes:
            if label := labels.get(node):
                times_seen[label] += 1
                self._names[node] = (label, None, times_seen[label])
                if not node.label:
                    next(fresh)  # so that a suggestion changes no other node's number
            else:
                i = next(fresh)
                self._names[node] = (f"v{i}", f"v_{{{i}}}", 1)

    def __call__(self, node: Node, data: Numeric = 0) -> Formula:
        name, tex, copy = self._names[node]
        return Formula("name", (), data, name=name, tex=tex, copy=copy)


class Identifiers:
    """Names for generated code: valid in Python, and distinct."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken, self.uses = set(taken), Counter[str]()

    def new(self, label: object) -> str:
        text = unicodedata.normalize("NFKC", str(label))  # as Python reads identifiers
        base = "".join(c if f"_{c}".isidentifier() else " " for c in text)
        base = unicodedata.normalize("NFKC", "_".join(base.split())) or "v"
        if not base.isidentifier():
            base = f"layer{base}" if base[0] in "0123456789" and "." in text else f"v{base}"
        name = base
        while name in self.taken or keyword.iskeyword(name):
            self.uses[base] += 1
            name = f"{base}_{self.uses[base] + 1}"
        self.taken.add(name)
        return name

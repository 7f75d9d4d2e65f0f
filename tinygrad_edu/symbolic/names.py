"""What nodes are called: in formulas and pictures, in messages, and in generated code."""

import keyword
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import count

from ..engine import Node, Numeric, order
from ..nn import ParameterName
from . import edges
from .formula import Formula
from .modules import lecture_names
from .text import latex, printable, subscript, superscript


def describe(node: Node) -> str:
    """A node in a sentence: `'w'` for a leaf, and `'tanh' (h)` for the result of an op."""
    if node.op is None:
        return repr(str(node.label)) if node.label else "a leaf"
    return repr(node.op.name) + (f" ({node.label})" if node.label else "")


class Names:
    """A name for each of `nodes`, that no other has. They are in topological order.

    A node's name is the label that the user gave it, or what `suggested` has, or its name in a
    lecture: see `lecture_names`. Where a module ran several times, as in a recurrence, net⁽¹⁾ and
    net⁽²⁾ tell the runs apart. The rest are v1, v2, … and `out`; `chosen` holds all others.
    """

    def __init__(self, nodes: Iterable[Node], suggested: Mapping[Node, str] | None = None) -> None:
        listed = list(nodes)
        if not isinstance(nodes, Mapping):
            nodes = {node: edges.inputs(node) for node in order(listed[-1], edges.inputs)}
        labels = {node: printable(node.label) for node in listed if node.label}
        symbols = {listed[-1]: ("out", "")} | lecture_names(nodes)
        symbols |= {node: (name, "") for node, name in (suggested or {}).items()}
        free = (n for n in listed if not n.label or isinstance(n.label, ParameterName))
        symbols = {node: symbols[node] for node in free if node in symbols}
        taken = {label for node, label in labels.items() if node not in symbols}
        symbols = {n: symbol for n, symbol in symbols.items() if _written(*symbol)[0] not in taken}
        taken |= {name for name, _ in symbols.values()}
        self.chosen = {*labels, *(node for node in symbols if symbols[node][0] != "out")}
        uses = Counter((labels | symbols).values())
        if len(uses) < len(labels | symbols):
            # An earlier time step has a longer path to the result.
            listed.sort(key=edges.steps_before_result(nodes).__getitem__, reverse=True)

        times_seen = Counter[object]()
        fresh = (i for i in count(1) if f"v{i}" not in taken)
        self._names: dict[Node, tuple[str, str | None, int]] = {}
        for node in listed:
            key = symbols.get(node) or labels.get(node)
            times_seen[key] += 1
            if key is None:
                i = next(fresh)
                self._names[node] = (f"v{i}", f"v_{{{i}}}", 1)
            elif isinstance(key, str):
                self._names[node] = (key, None, times_seen[key])
            elif isinstance(node.label, ParameterName):
                self._names[node] = (*_written(*key), times_seen[key])
            else:
                run = f"({times_seen[key]})" if uses[key] > 1 else ""
                self._names[node] = (*_written(*key, run), 1)

    def __call__(self, node: Node, data: Numeric = 0) -> Formula:
        name, tex, copy = self._names[node]
        return Formula("name", (), data, name=name, tex=tex, copy=copy)


def _written(name: str, index: str, run: str = "") -> tuple[str, str | None]:
    """A symbol as text and, if it has an index, as LaTeX."""
    if not index and not run:
        return name, None
    is_letter = len(name) == 1 and name.isascii() and name.isalpha()
    tex = name if is_letter else rf"\text{{{latex(name)}}}"
    tex += f"_{{{index}}}^{{{run}}}" if run else f"_{{{index}}}"
    return name + subscript(index) + superscript(run), tex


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

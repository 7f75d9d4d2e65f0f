"""`derive`: gradients as formulas, with the working, in text, Markdown or LaTeX."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...engine import Node, Numeric, nested, order, quietly
from ...symbolic import Formula, Lecture, LectureLatex, describe, edges
from .. import documents
from ..documents import Document, Equation, Section

MAX_NODES, MAX_NUMBERS = 1000, 2_000_000
_WIDTH = 77  # characters. A longer equation gets a line for each side.


def derive(node: Node, wrt: Any = None, *, using: Any = ()) -> "Derivation":
    """The gradients of `node` as formulas in the graph's labels, with the chain rule worked out.

    >>> from tinygrad_edu import Value, exp
    >>> from tinygrad_edu.show import derive
    >>> x = Value(1.0, "x")
    >>> derive((1 / (1 + exp(-x))).named("y")).text(x)
    'y(1 − y)'

    `wrt` is a node or several, by default all leaves. `using` lists labelled nodes outside the
    graph that a formula may use. Each formula is checked against the engine before it is shown.
    """
    edges.require_node(node, "derive")
    if node.op is None:
        raise ValueError(
            "This node has no graph, so there is nothing to derive. Compute it from Values, or "
            "from Tensors with requires_grad=True, outside no_grad()."
        )
    if np.size(node.result) != 1:
        raise ValueError(
            f"derive needs a single number, but the shape is {node.shape}. "
            "Call .sum() or .mean() first, or derive one element, such as z[0]."
        )
    using = _as_nodes(using, "using")
    if not all(other.label for other in using):
        raise ValueError('Each node in using= needs a label. Give it one with .named("z").')
    nodes, reached = _nodes(node, using), order(node)
    if not np.isfinite(node.result):
        raise ValueError(f"The node's value is {node.result}. Build the graph on other numbers.")
    wrt = [v for v in reached if v.op is None] if wrt is None else _as_nodes(wrt, "wrt")
    wrt = [v for v in wrt if not v.is_frozen] or wrt
    if not wrt:
        raise ValueError("wrt is empty. Leave it out, for the gradients of all leaves.")
    if unreached := set(wrt) - set(reached):
        raise ValueError(
            f"No gradient reaches {describe(unreached.pop())} from {describe(node)}. "
            "Is it in this graph? A Tensor needs requires_grad=True."
        )
    return Derivation(node, nodes, wrt)


def _as_nodes(given: Any, name: str) -> list[Node]:
    given = list(given) if isinstance(given, Iterator) else given
    found = [leaf for _, leaf in nested.leaves(given)]
    for item in found:
        if not isinstance(item, Node):
            raise TypeError(
                f"{name} takes Values or Tensors, such as w or net.parameters(), "
                f"but got a {type(item).__name__}."
            )
    return found


def _nodes(root: Node, using: Sequence[Node]) -> list[Node]:
    """All that `root` and `using` were made from, constants too, in topological order."""
    seen: list[int] = []

    def inputs_of(node: Node) -> Sequence[Node]:
        seen.append(np.size(node.snapshot()))
        if len(seen) > MAX_NODES or sum(seen) > MAX_NUMBERS:
            raise ValueError(
                f"derive takes graphs of up to {MAX_NODES:,} nodes and {MAX_NUMBERS:,} numbers. "
                "Use a smaller network or fewer samples: the formulas have the same form."
            )
        return node.call()[1]

    return edges.order_all([root, *using], inputs_of)


def _in_shape(formula: Formula, shape: tuple[int, ...]) -> Formula:
    return Formula("identity", [formula], np.broadcast_to(formula.data, shape))


def _symbols_in(side: str) -> str:
    return re.sub("[ ·()]", "", side.removesuffix(" · 1") if side.count(" · ") == 1 else side)


class Derivation(Document):
    """Derived gradients. `print` it, ask for a `formula`, `save` it, or show it in a notebook."""

    @quietly()
    def __init__(self, root: Node, nodes: Sequence[Node], wrt: Sequence[Node]) -> None:
        from . import working  # sympy is slow to import, so only a derivation does it
        from .chain_rule import ChainRule

        self._chain = ChainRule(root, nodes, wrt)
        self._sections = working.sections(self._chain)
        equations = [sides for rows in self._sections.values() for sides in rows]
        self._notes = list(working.notes(self._chain, equations))

    def formula(self, x: Node) -> Any:
        """∂node/∂x, as a sympy expression in the labels. Where it has arrays, it is `text(x)`."""
        chain = self._chain_to(x)
        formula = chain.closed_form(x)
        return self.text(x) if formula is None else formula

    def text(self, x: Node) -> str:
        """∂node/∂x as the derivation ends on it, such as "(y − t)x"."""
        return Lecture()(self._result(x))

    def evaluate(self, x: Node) -> Numeric:
        """The number or array that the formula for ∂node/∂x gives, at the graph's values."""
        data = self._result(x).data
        return data.astype(float) if x.shape else float(data)

    @quietly()
    def _result(self, x: Node) -> Formula:
        chain = self._chain_to(x)
        return _in_shape(chain.write(chain.results[x]), x.shape)

    def _chain_to(self, x: Node) -> Any:
        chain = self._chain
        if isinstance(x, Node) and x in chain.results:
            return chain
        edges.require_node(x, "This method")
        return derive(chain.root, x, using=[v for v in chain.graph.nodes if v.label])._chain

    def _written(self, write: Lecture) -> list[Section]:
        plain = Lecture()

        def equation(sides: Sequence[Formula]) -> Equation:
            sides = [_in_shape(side, sides[0].shape) for side in sides]
            # A side is left out if a later one only puts its symbols in another order.
            keys = [sorted(_symbols_in(plain(side))) for side in sides]
            kept = (i for i, key in enumerate(keys) if not i or key not in keys[i + 1 :])
            return Equation("value", [write(sides[i]) for i in kept])

        return [Section.of(k, map(equation, rows)) for k, rows in self._sections.items() if rows]

    def __repr__(self) -> str:
        notes = "\n".join(f"{Lecture()(name)} {note}." for name, note in self._notes)
        return f"{documents.as_text(self._written(Lecture()), _WIDTH)}\n\n{notes}".strip()

    def _latex_notes(self) -> str:
        return "".join(f"\n${LectureLatex()(name)}$ {note}.\n" for name, note in self._notes)

    @property
    def markdown(self) -> str:
        """Markdown, with the equations in LaTeX between dollar signs."""
        parts = []
        for section in self._written(LectureLatex()):
            rows = " \\\\[1ex]\n".join(documents.aligned(row.sides) for (row,) in section.items)
            block = f"$$\n\\begin{{aligned}}\n{rows}\n\\end{{aligned}}\n$$"
            parts.append(f"**{section.title}**\n\n{block}\n")
        return "\n".join(parts) + self._latex_notes()

    @property
    def latex(self) -> str:
        """LaTeX to paste into a document that uses amsmath. `save` writes a whole document."""
        return documents.as_latex(self._written(LectureLatex())) + self._latex_notes()

    def _repr_markdown_(self) -> str:
        return self.markdown

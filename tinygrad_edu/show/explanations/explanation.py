"""`explain`: the backward pass as steps, in text, Markdown, LaTeX, or a page to step through."""

from functools import cached_property

import numpy as np

from ...engine import Node, Numeric, Tensor, as_array
from ...symbolic import Latex, Text, edges, text
from .. import documents, web
from ..documents import Document, Section
from . import stepper
from .backward_trace import Step, backward_steps
from .equations import Wording

_BACKWARD = "Backward pass: upstream × local = contribution"
_MAX_IN_REPR = 100  # items of a section


def explain(
    node: Node, *, upstream: Numeric = None, math: bool = False, digits: int = 4
) -> "Explanation":
    """The backward pass from `node`, one edge at a time. It needs no `backward()` beforehand.

    >>> from tinygrad_edu import Value
    >>> from tinygrad_edu.show import explain
    >>> x = Value(3.0, label="x")
    >>> [(step.contribution, step.total) for step in explain(x * x).steps]
    [(3.0, 3.0), (3.0, 6.0)]

    A Tensor of several numbers needs `upstream`, as in `backward`. With `math=True`, labels are
    taken as LaTeX in Markdown and LaTeX; otherwise they are escaped, and appear as typed.
    """
    edges.require_node(node, "explain")
    if not node.requires_grad:
        raise ValueError(
            "This Tensor needs no gradient, so there is no backward pass to explain. Create its "
            "inputs with requires_grad=True, and compute it outside no_grad()."
        )
    if upstream is None and np.size(node.snapshot()) != 1:
        raise ValueError(
            f"explain needs a single number, but the shape is {node.shape}. "
            "Call .sum() or .mean() first, or pass upstream=."
        )
    seed = np.ones(node.shape) if upstream is None else as_array(upstream)
    if seed.shape != node.shape:
        raise ValueError(f"upstream has shape {seed.shape}, but must have shape {node.shape}.")
    dtype = node.dtype if isinstance(node, Tensor) else float
    return Explanation(node, seed.astype(dtype)[()], math, text.checked_digits(digits))


class Explanation(Document):
    """A backward pass. `print` it, read its `steps`, `save` it, or show it in a notebook."""

    def __init__(self, root: Node, seed: Numeric, math: bool, digits: int) -> None:
        self._root, self._seed, self._math, self._digits = root, seed, math, digits

    @cached_property
    def steps(self) -> list[Step]:
        """One `Step` for each edge, in the order that `backward()` takes them."""
        return backward_steps(self._root, self._seed)

    def __str__(self) -> str:
        return documents.as_text(self._sections(Text(self._digits)))

    def __repr__(self) -> str:
        return documents.as_text(self._sections(Text(self._digits), _MAX_IN_REPR))

    @property
    def markdown(self) -> str:
        write = Latex(self._digits, math=True) if self._math else Text(self._digits)
        return documents.as_markdown(self._sections(write), self._math)

    @property
    def latex(self) -> str:
        """LaTeX to paste into a document that uses amsmath. `save` writes a whole document."""
        return documents.as_latex(self._sections(Latex(self._digits, self._math)))

    @property
    def html(self) -> str:
        """The stepper, to paste into a page. `save` writes a whole page."""
        return stepper.fragment(self._root, self._seed, self._digits)

    def _repr_html_(self) -> str | None:
        if not stepper.fits(self._root):
            return None  # a notebook then shows the text
        return web.for_notebook(self.html, str(self))

    def _sections(self, write: Text, limit: int | None = None) -> list[Section]:
        """The three sections, each with at most `limit` items."""
        wording = Wording(self._root, write)
        nodes = sorted(wording.graph, key=lambda node: node.op is not None)  # leaves first
        totals = {step.input: step.total for step in self.steps}
        leaves = [node for node in nodes if node.op is None and node in totals]

        forward = [[wording.forward(node)] for node in nodes[:limit]]
        backward = [wording.backward(step) for step in self.steps[:limit]]
        gradients = [[wording.result(leaf, totals[leaf])] for leaf in leaves[:limit]]
        start = wording.result(self._root, self._seed)
        sections = [
            Section("Forward pass", forward, has_more=len(forward) < len(nodes)),
            Section(_BACKWARD, backward, start, has_more=len(backward) < len(self.steps)),
            Section("Gradients", gradients, has_more=len(gradients) < len(leaves)),
        ]
        return [section for section in sections if section.items or section.start]

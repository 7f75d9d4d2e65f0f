"""`draw`: a picture of a graph, with its values, gradients and local derivatives."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...check.report import counted
from ...engine import gradients, order
from ...nn.module import positive_count
from ...symbolic import edges, text
from .. import legend, style
from ..picture import Picture
from ..style import cell, span
from .groups import find_parameters, module_title
from .layout import Layout
from .outline import Box, Outline
from .titles import Titles, op_title


def draw(
    node: Any,
    *,
    parameters: Iterable[Any] | None = None,
    max_nodes: int = 60,
    digits: int = 4,
    legend: bool = True,
) -> Picture:
    """A picture of how a Value or Tensor was made.

    Each box has a name, a value and, once `backward()` has run, its `.grad`. Each arrow has the
    local derivative, and its colour and width show the gradient that flows back along it.

    >>> from tinygrad_edu import Value
    >>> from tinygrad_edu.show import draw
    >>> y = Value(3.0, label="x") ** 2
    >>> y.backward()
    >>> "grad 6" in draw(y).svg
    True

    `parameters` lists the leaves to mark as parameters. By default they are the Tensors that need
    a gradient, and the Values that a module owns or that are labelled like w0, θ or b. A graph of
    more than `max_nodes` boxes is folded, or else cut, and the picture says so.
    """
    edges.require_node(node, "draw")
    outline = Outline(node, positive_count("max_nodes", max_nodes))
    return _Drawing(outline, parameters, text.checked_digits(digits)).picture(legend)


class _Drawing:
    def __init__(self, outline: Outline, parameters: Iterable[Any] | None, digits: int) -> None:
        self.outline, self.digits, self.titles = outline, digits, Titles(outline, digits)
        leaves = [node for node in outline.nodes if node.op is None]
        self.parameters = find_parameters(leaves) if parameters is None else set(parameters)
        self.values = edges.leaf_values(outline.inputs)
        self.shows_rules = False
        # Leaves may hold gradients from an earlier graph, so only results tell if backward() ran.
        results = [node for node in outline.nodes if node.op is not None] or leaves
        self.has_gradients = any(
            grad is not None and np.any(grad) for grad in (n.peek_grad() for n in results[::-1])
        )

    def picture(self, with_legend: bool) -> Picture:
        layout, flows = Layout(), []
        kinds = {box: self.kind(box) for box in self.outline.boxes}
        for box, kind in kinds.items():
            lines = self.node_lines(box.nodes[0]) if box.kind == "node" else self.summary(box)
            layout.boxes[box] = {**style.BOXES[kind], "label": style.stacked(*lines)}
            for source, label, flow in self.arrows_into(box):
                attributes = {"label": style.on_arrow(label)} if label else {}
                layout.arrows.append((source, box, attributes))
                flows.append(flow)
        scale = style.largest(flows)
        labelled = any(attributes for *_, attributes in layout.arrows)
        for (*_, attributes), flow in zip(layout.arrows, flows, strict=True):
            attributes.update(style.stroke(flow, scale))

        key, rules = [], ", or the op's rule" * self.shows_rules
        if with_legend:
            key = [
                legend.box(kind)
                for kind in ("input", "parameter", "result")
                if kind in kinds.values()
            ]
            key += legend.signs(flows, "gradient")
            key += [legend.words(f"on an arrow: local derivative{rules}")] * labelled
            key += [legend.words("before backward()")] * (not self.has_gradients)
        layout.caption = legend.caption(key, self.outline.notes + self.warnings())
        return layout.for_a_slide()

    def kind(self, box: Box) -> str:
        node = box.nodes[0]
        if box.kind != "node":
            return "left out" if box.kind == "left out" else "folded"
        return "result" if node.op else "parameter" if node in self.parameters else "input"

    def grad(self, node: Any) -> Any:
        return node.peek_grad() if self.has_gradients else None

    def warnings(self) -> list[str]:
        """Say so if a leaf's `.grad` is not what the arrows add up to."""
        root, outline = self.outline.root, self.outline
        if outline.notes or root.op is None or root.shape or self.grad(root) != 1:
            return []
        for leaf, fresh in gradients(order(root), np.float64(1)).items():
            held = self.grad(leaf)
            if leaf.op is None and held is not None and np.any(held):
                slack = 1e-3 * style.largest([fresh])
                if not np.allclose(held, fresh, rtol=1e-3, atol=slack, equal_nan=True):
                    return ["A leaf's .grad is not this pass's alone: see zero_grad()."]
        return []

    # --- Boxes ---

    def node_lines(self, node: Any) -> list[str]:
        title = self.titles.title(node)
        value = self.values[node] if node.op is None else node.result
        lines = [span(title, 15, bold=True)]
        if node.shape:
            lines.append(span(f"shape {node.shape}", 12, style.MUTED))
        rows = {"value": value, "grad": self.grad(node)}
        rows = {name: data for name, data in rows.items() if data is not None}
        if node.shape and text.is_small(value):
            return [*lines, style.table((self.matrix(*row) for row in rows.items()), spacing=2)]
        return lines + [self.line(*row) for row in rows.items()]

    def line(self, name: str, data: Any) -> str:
        """A value or a gradient: one number, or the smallest and the largest of many."""
        said = (text.extremes if np.shape(data) else text.number)(data, self.digits)
        return span(f"grad {said}", 14, style.colour(data)) if name == "grad" else span(said)

    def matrix(self, name: str, data: Any) -> str:
        def entry(x: Any) -> str:
            ink = style.colour(x) if name == "grad" else style.INK
            return cell(span(text.number(x, self.digits), 13, ink), align="right")

        rows = np.atleast_2d(data) if np.ndim(data) == 2 or len(data) < 4 else np.c_[data]
        gap = cell("", width=7)
        frame = f'border="1" sides="LR" color="{style.NEUTRAL}"'
        numbers = style.table((gap + gap.join(map(entry, row)) + gap for row in rows), frame=frame)
        return cell(span(name, 13, style.MUTED), cellpadding=3) + cell(numbers)

    def summary(self, box: Box) -> list[str]:
        """What a box of several nodes says."""
        nodes, first, last = box.nodes, box.nodes[0], box.nodes[-1]
        if box.kind == "left out":
            return [span("⋯", 15, bold=True), span(counted(len(nodes), "more node"), 14)]
        if box.kind == "module":
            title, nodes = module_title(box.group[-1]), [n for n in nodes if n.op is None]
            count = counted(sum(np.size(n.snapshot()) for n in nodes), "parameter")
        elif first.op is None:
            title = " … ".join(dict.fromkeys(map(self.titles.name, (first, last)))) or "inputs"
            count = counted(len(nodes), "leaf node")
        else:
            title, count = op_title(first), counted(len(nodes), "node")
        lines = [span(title, 15, bold=True), span(count, 12, style.MUTED)]
        if box.kind == "alike":
            data = [node.result if node.op else self.values[node] for node in nodes]
            lines.append(self.line("value", np.concatenate(data, axis=None)))
        if grads := [grad for node in nodes if (grad := self.grad(node)) is not None]:
            lines.append(self.line("grad", np.concatenate(grads, axis=None)))
        return lines

    # --- Arrows ---

    def arrows_into(self, box: Box) -> Iterable[tuple[Box, str, Any]]:
        """Each arrow's source, its label, and the gradient that flows back along it."""
        outline = self.outline
        plain = dict(box.sources)
        if box.kind == "node" and not outline.bundled:
            for node, position in outline.terms(box.nodes[0]):
                source = outline.box_of.get(outline.inputs[node][position])
                if source is None or source.kind in ("alike", "left out"):
                    continue
                plain.pop(source, None)
                if node.sources[position] is None:
                    yield source, "", None
                    continue
                upstream = self.grad(node)
                flow = None if upstream is None else edges.contribution(node, position, upstream)
                yield source, self.local(node, position), flow
        yield from ((source, "", None) for source in plain)

    def local(self, node: Any, position: int) -> str:
        local = edges.local_derivative(node, position)
        self.shows_rules |= local is None
        if local is not None and np.size(local) and np.all(local == np.ravel(local)[0]):
            return text.number(np.ravel(local)[0], self.digits)
        if local is not None and np.size(local) <= 2:
            return text.numbers(local, self.digits)
        return self.titles.rule(node, position, whole=local is None)

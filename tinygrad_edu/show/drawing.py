"""`draw`: a picture of a graph, with its values, gradients and local derivatives."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.graph import gradients, order
from ..nn.module import ParameterName, positive_count
from . import edges, legend, style, text
from .layout import Layout, module_title
from .notation import Text
from .outline import Box, Outline
from .picture import Picture
from .roles import find_parameters, lecture_names, split_path
from .style import cell, span
from .symbols import Symbol, as_symbol, named

_LONGEST_FORMULA = 24  # characters
_MOST_TERMS = 6
_UNNAMED = "(…)"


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

    `parameters` lists the leaves to mark as parameters. By default they are those that a module
    owns, and those labelled like w0, θ or b. A graph of more than `max_nodes` boxes is folded, or
    else cut, and the picture says so.
    """
    edges.require_node(node, "draw")
    outline = Outline(node, positive_count("max_nodes", max_nodes))
    return _Drawing(outline, parameters, text.checked_digits(digits)).picture(legend)


class _Drawing:
    def __init__(self, outline: Outline, parameters: Iterable[Any] | None, digits: int) -> None:
        self.outline, self.digits, self.write = outline, digits, Text(digits)
        leaves = [node for node in outline.nodes if node.op is None]
        self.parameters = find_parameters(leaves) if parameters is None else set(parameters)
        self.lecture_names = lecture_names(outline.inputs, outline.groups)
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

    # --- Names ---

    def label(self, node: Any) -> str:
        if not node.label:
            return self.lecture_names.get(node, "")
        in_frame = isinstance(node.label, ParameterName) and node in self.outline.groups
        return text.shortened(text.printable(split_path(node.label)[1] if in_frame else node.label))

    def symbol(self, node: Any, data: Any, depth: int = 0) -> Symbol:
        """A node by its label. An unlabelled one is spelt out, down to `depth` more ops."""
        if self.label(node):
            return named(self.label(node), data)
        if depth and node.op is not None and len(self.outline.terms(node)) <= _MOST_TERMS:
            formula = self.formula(node, depth - 1)
            if _UNNAMED not in self.write(formula):
                return formula
        return named(_UNNAMED, data)

    def formula(self, node: Any, depth: int) -> Symbol:
        terms = self.outline.terms(node)
        if len(terms) == len(node.operands):
            return edges.forward_formula(node, lambda n, data: self.symbol(n, data, depth))
        parts = []
        for consumer, position in terms:
            source, data = self.outline.inputs[consumer][position], consumer.operands[position]
            parts.append(as_symbol(data) if source is None else self.symbol(source, data, depth))
        return Symbol("terms", [part for part in parts if not part.equals(0)], node.result)

    def title(self, node: Any) -> str:
        if node.op is None:
            return self.label(node)
        written = self.short_formula(node) or _op_title(node)
        if node.op is ops.add and len(terms := self.outline.terms(node)) > _MOST_TERMS:
            user, position = terms[0]  # Python's sum() starts from a bare 0, which is no term
            zero = self.outline.inputs[user][position] is None and user.operands[position] == 0
            written += f" of {len(terms) - bool(zero):,} terms"
        return f"{self.label(node)} = {written}" if self.label(node) else written

    def short_formula(self, node: Any) -> str:
        """How a result was made, if that is short and says more than the name of its op."""
        for depth in (1, 0) if len(self.outline.terms(node)) <= _MOST_TERMS else ():
            formula = self.formula(node, depth)
            written = self.write(formula).replace(f"({_UNNAMED}, ", "(…, ")
            unnamed = [arg.params.get("name") == _UNNAMED for arg in formula.args]
            vague = all(unnamed) or (any(unnamed) and (depth or formula.head == "terms"))
            if len(written) <= _LONGEST_FORMULA and not vague:
                return written
        return ""

    # --- Boxes ---

    def node_lines(self, node: Any, title: str | None = None) -> list[str]:
        title = self.title(node) if title is None else title
        value = self.values[node] if node.op is None else node.result
        lines = [span(title, 15, bold=True)] if title else []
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
            return [span("⋯", 15, bold=True), span(text.counted(len(nodes), "more node"), 14)]
        if box.kind == "module":
            title, nodes = module_title(box.group[-1]), [n for n in nodes if n.op is None]
            count = text.counted(sum(np.size(n.snapshot()) for n in nodes), "parameter")
        elif first.op is None:
            title = " … ".join(dict.fromkeys([self.label(first), self.label(last)])) or "inputs"
            count = text.counted(len(nodes), "leaf node")
        else:
            title, count = _op_title(first), text.counted(len(nodes), "node")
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

        def name(given: Any, data: Any) -> Symbol:
            if self.label(given):
                return self.symbol(given, data)
            if given is node:
                return named("out", data)
            unnamed = [n for n in self.outline.inputs[node] if n is not None and not self.label(n)]
            place = next(i for i, n in enumerate(unnamed, 1) if n is given)
            return named(f"in{place}" if unnamed[1:] else "in", data)

        upstream = named("grad", np.ones(node.shape)[()]) if local is None else None
        return text.shortened(self.write(edges.rule_formula(node, position, name, upstream)), 40)


def _op_title(node: Any) -> str:
    signs = {"add": "sum", "sub": "difference", "mul": "product", "div": "quotient", "pow": "power"}
    name = node.op.name
    return text.shortened(text.printable(signs.get(name, name)))

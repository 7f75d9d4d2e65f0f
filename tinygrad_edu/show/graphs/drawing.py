"""`draw`: a picture of a graph, with its values, gradients and local derivatives."""

from collections.abc import Iterable, Sequence

import numpy as np

from ...check import Parameters, named_parameters
from ...engine import Node, Numeric, along_edge, gradients, leaf_values, nested, order
from ...phrases import counted
from ...symbolic import edges, text
from ...validation import checked_count
from .. import legend, style
from ..picture import Picture
from ..style import cell, span
from .folding import Box, FoldedGraph
from .groups import guess_parameters, kind_of, module_title
from .layout import Layout
from .titles import Titles, op_title

_BRACKETS = ("LTB", "RTB")  # the sides of a cell that have a line
_SCALES = (1.0, 1.1, 1.23, 1.37, 1.51, 1.67, 1.79, 1.93)
_MAX_CLEANED = 100_000  # numbers in a graph whose rounding errors are estimated


def draw(
    node: Node | Sequence[Node],
    *,
    parameters: Parameters | None = None,
    max_nodes: int = 60,
    digits: int = 4,
    legend: bool = True,
) -> Picture:
    """A picture of how a Value or Tensor was made, or a list of them.

    Each box has a name, a value and, once `backward()` has run, its `.grad`. Each arrow has the
    local derivative, and its colour and width show the gradient that flows back along it.

    >>> from tinygrad_edu import Value
    >>> from tinygrad_edu.show import draw
    >>> y = Value(3.0, label="x") ** 2
    >>> y.backward()
    >>> "grad 6" in draw(y).svg
    True

    `parameters` has the leaves to mark as parameters, in any form that `diagnose` takes. By default
    they are the Tensors that need a gradient, and the Values that a module owns or that are
    labelled like w0, θ or b. A graph of more than `max_nodes` boxes is folded, or else cut.
    """
    roots = [root for _, root in nested.leaves(node)] or [node]
    for root in roots:
        edges.require_node(root, "draw")
    graph = FoldedGraph(roots, checked_count("max_nodes", max_nodes))
    return _Drawing(graph, parameters, text.checked_digits(digits)).picture(legend)


class _Drawing:
    def __init__(self, graph: FoldedGraph, parameters: Parameters | None, digits: int) -> None:
        self.graph, self.digits, self.titles = graph, digits, Titles(graph, digits)
        leaves = [node for node in graph.nodes if node.op is None]
        self.parameters = guess_parameters(leaves)
        if parameters is not None:
            self.parameters = set(named_parameters(parameters))
        self.values = leaf_values(list(graph.inputs))
        self.shows_rules = False
        # Leaves may hold gradients from an earlier graph, so only results tell if backward() ran.
        results = [node for node in graph.nodes if node.op is not None] or leaves
        self.has_gradients = any(style.magnitude(n.peek_grad()) != 0 for n in reversed(results))
        self.noise = self.rounding_errors() if self.has_gradients and not graph.notes else {}

    def picture(self, with_legend: bool) -> Picture:
        layout = Layout()
        kinds = {box: self.kind(box) for box in self.graph.boxes}
        for box, kind in kinds.items():
            lines = self.node_lines(box.nodes[0]) if box.kind == "node" else self.summary(box)
            layout.boxes[box] = {**style.BOXES[kind], "label": style.stacked(*lines)}
            if box.kind == "module":  # of one width, so that no arrow cuts a wider neighbour
                layout.boxes[box]["width"] = "2.6" if self.has_gradients else "1.5"
        arrows = [(box, *arrow) for box in self.graph.boxes for arrow in self.arrows_into(box)]
        contributions = [sent for *_, sent in arrows]
        scale = style.largest(contributions)
        for box, source, label, sent in arrows:
            attributes = {"label": style.on_arrow(label)} if label else {}
            layout.arrows.append((source, box, attributes | style.stroke(sent, scale)))

        key, rules = [], ", or the op's rule" if self.shows_rules else ""
        if with_legend:
            key = [legend.box(k) for k in ("input", "parameter", "result") if k in kinds.values()]
            key += legend.signs(contributions, "gradient")
            if any(label for _, _, label, _ in arrows):
                key.append(legend.words(f"on an arrow: local derivative{rules}"))
            if not self.has_gradients:
                key.append(legend.words("before backward()"))
        layout.caption = legend.caption(key, self.graph.notes + self.warnings())
        return layout.for_a_slide()

    def kind(self, box: Box) -> str:
        if box.kind != "node":
            return "left out" if box.kind == "left out" else "folded"
        return kind_of(box.nodes[0], self.parameters)

    def grad(self, node: Node) -> Numeric:
        return self.cleaned(node.peek_grad(), node) if self.has_gradients else None

    def cleaned(self, grad: Numeric, node: Node) -> Numeric:
        """Terms that cancel leave a rounding error, such as −2.8e−17. It is shown as 0."""
        if grad is None or node not in self.noise or np.shape(grad) != node.shape:
            return grad
        return np.where(np.abs(grad) <= 4 * self.noise[node], 0.0, grad)[()]

    @np.errstate(all="ignore")
    def rounding_errors(self) -> dict[Node, Numeric]:
        """Scaling the upstream scales a true gradient, however small, but not a rounding error."""
        root = next((root for root in self.graph.roots if np.any(root.peek_grad())), None)
        if root is None or sum(np.size(n.peek_grad()) for n in self.graph.nodes) > _MAX_CLEANED:
            return {}
        nodes, upstream = order(root), np.asarray(root.peek_grad())[()]
        passes = {scale: gradients(nodes, upstream * scale) for scale in _SCALES}
        # Doubling is exact, unless a rule is not linear in its upstream, as one that clips it.
        doubled = gradients(nodes, 2 * upstream)
        if not all(np.allclose(doubled[n], 2 * g, 1e-6, 0, True) for n, g in passes[1.0].items()):
            return {}
        spreads = {
            node: np.ptp([totals[node] / scale for scale, totals in passes.items()], axis=0)
            for node in passes[1.0]
        }
        return {node: np.where(np.isfinite(s), s, 0.0) for node, s in spreads.items()}

    def warnings(self) -> list[str]:
        """Say so if a leaf's `.grad` is not what the arrows add up to."""
        root, *others = self.graph.roots
        if self.graph.notes or others or root.op is None or root.shape or self.grad(root) != 1:
            return []
        for leaf, fresh in gradients(order(root), np.float64(1)).items():
            stored = self.grad(leaf)
            if leaf.op is None and stored is not None and np.any(stored):
                atol = 1e-3 * style.largest([fresh])
                if not np.allclose(stored, fresh, rtol=1e-3, atol=atol, equal_nan=True):
                    return ["A leaf's .grad is not this pass's alone: see zero_grad()."]
        return []

    # --- Boxes ---

    def node_lines(self, node: Node) -> list[str]:
        title = self.titles.title(node)
        value = self.values[node] if node.op is None else node.result
        lines = [span(title, 15, bold=True)]
        if node.shape:
            lines.append(span(f"shape {node.shape}", 12, style.MUTED))
        rows = {"value": value, "grad": self.grad(node)}
        rows = {name: data for name, data in rows.items() if data is not None}
        if node.shape and text.is_small(value):
            return [*lines, self.matrices(rows)]
        return lines + [self.line(*row) for row in rows.items()]

    def line(self, name: str, data: Numeric) -> str:
        """A value or a gradient: one number, or the smallest and the largest of many."""
        written = (text.extremes if np.shape(data) else text.exact)(data, self.digits)
        return span(f"grad {written}", 14, style.colour(data)) if name == "grad" else span(written)

    def matrices(self, named: dict[str, Numeric]) -> str:
        """A value above its gradient, each in brackets, with their columns in line."""
        lines = []
        for name, data in named.items():
            rows = np.atleast_2d(data) if np.ndim(data) == 2 or len(data) < 4 else np.c_[data]
            first, *others = ("".join(self.entry(name, x) for x in row) for row in rows)
            tall = {"rowspan": len(rows), "width": 4, "color": style.MUTED}
            left, right = (cell("", border=1, sides=sides, **tall) for sides in _BRACKETS)
            title = cell(span(f"{name} ", 13, style.MUTED), rowspan=len(rows))
            lines += [cell("", height=4), title + left + first + right, *others]
        return style.centred(style.table(lines))

    def entry(self, name: str, x: float) -> str:
        color = style.colour(x) if name == "grad" else style.TEXT
        return cell(span(f" {text.exact(x, self.digits)} ", 13, color), align="right")

    def summary(self, box: Box) -> list[str]:
        """What a box of several nodes says."""
        nodes, first = box.nodes, box.nodes[0]
        if box.kind == "left out":
            return [span("⋯", 15, bold=True), span(counted(len(nodes), "more node"), 14)]
        if box.kind == "module":
            title, nodes = module_title(box.group[-1]), [n for n in nodes if n.op is None]
            count = counted(sum(np.size(n.snapshot()) for n in nodes), "parameter")
        elif first.op is None:
            names = sorted(map(self.titles.name, nodes), key=text.natural_order)
            title = " … ".join(dict.fromkeys(filter(None, (names[0], names[-1])))) or "inputs"
            count = counted(len(nodes), "leaf node")
        else:
            title, count = op_title(first.op), counted(len(nodes), "node")
        lines = [span(title, 15, bold=True), span(count, 12, style.MUTED)]
        if box.kind == "similar":
            data = [node.result if node.op else self.values[node] for node in nodes]
            lines.append(self.line("value", np.concatenate(data, axis=None)))
        elif results := [node.snapshot() for node in box.nodes if node in self.graph.roots]:
            lines.append(self.line("value", np.concatenate(results, axis=None)))
        if grads := [grad for node in nodes if (grad := self.grad(node)) is not None]:
            lines.append(self.line("grad", np.concatenate(grads, axis=None)))
        return lines

    # --- Arrows ---

    def arrows_into(self, box: Box) -> Iterable[tuple[Box, str, Numeric]]:
        """Each arrow's source, its label, and the gradient that flows back along it."""
        graph = self.graph
        unlabelled = dict(box.sources)
        if box.kind == "node" and not graph.bundled:
            for node, position in graph.terms[box.nodes[0]]:
                source = graph.box_of.get(graph.inputs[node][position])
                if source is None or source.kind in ("similar", "left out"):
                    continue
                unlabelled.pop(source, None)
                if node.sources[position] is None:
                    yield source, "", None
                    continue
                upstream = self.grad(node)
                with np.errstate(all="ignore"):
                    sent = None if upstream is None else along_edge(node, position, upstream)
                sent = self.cleaned(sent, node.sources[position])
                yield source, self.local(node, position), sent
        yield from ((source, "", None) for source in unlabelled)

    def local(self, node: Node, position: int) -> str:
        local = edges.local_derivative(node, position)
        self.shows_rules |= local is None
        if local is not None and np.size(local) and np.all(local == np.ravel(local)[0]):
            return text.exact(np.ravel(local)[0], self.digits)
        if local is not None and np.size(local) <= 2:
            return text.numbers(local, self.digits)
        return self.titles.rule(node, position, whole=local is None)

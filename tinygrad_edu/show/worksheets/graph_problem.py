"""A problem that is a graph: its leaves get new numbers, and its boxes get blanks."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from ...engine import Node, Numeric, gradients, leaf_values, ones, ops, order, replay
from ...symbolic import Latex, Text, edges, text
from .. import style
from ..documents import Equation, Section
from ..explanations import Wording, backward_steps
from ..graphs import FoldedGraph, Layout, guess_parameters, kind_of
from ..picture import Picture
from .exercise import GRADIENTS, LOCAL, UPDATE, VALUES, Exercise, Numbers, as_printed, rounding

MAX_NODES = 50
_BLANK = "_______"
_TARGET_LABEL = re.compile(r"(t|y|e_y|target|label)s?[\W_]*[\d₀-₉]*", re.IGNORECASE)
_LOSSES = {"binary_cross_entropy", "binary_cross_entropy_with_logits", "nll", "cross_entropy"}


class GraphProblem:
    def __init__(self, root: Node, keep: Collection[Node], learning_rate: float | None) -> None:
        self.root, self.learning_rate = root, learning_rate
        self.nodes = order(root, edges.inputs)
        _require_workable(self.nodes, keep)
        self.targets = _find_targets(self.nodes)
        leaves = [n for n in self.nodes if n.op is None and n.requires_grad]
        self.parameters = (guess_parameters(leaves) or set(leaves)) - self.targets
        self.kept, self.numbers = dict[Node, Numeric](), dict[Node, np.ndarray]()
        for leaf, data in leaf_values(self.nodes).items():
            # Data may be 1 − t or X.T, which a graph does not record, so it keeps its numbers.
            if leaf.requires_grad and leaf not in keep:
                self.numbers[leaf] = np.array(data, float)
            elif np.result_type(data).kind == "f":
                self.kept[leaf] = as_printed(data)

    def _copies(self, numbers: Numbers) -> dict[Node, Node]:
        return replay(self.nodes, self.kept | {leaf: data[()] for leaf, data in numbers.items()})

    def variant(self, numbers: Numbers) -> Node:
        return self._copies(numbers)[self.root]

    def results(self, numbers: Numbers) -> tuple[list[Numeric], list[Numeric]]:
        copies = self._copies(numbers)
        totals = gradients(order(copies[self.root]), ones(self.root.shape))
        grads = {old: totals[new] for old, new in copies.items() if new in totals}
        values = [node.result for node in copies.values() if node.op is not None]
        for node in totals:
            if node.op not in (ops.add, ops.sub, ops.mul):  # their local derivatives are known
                positions = (i for i, source in enumerate(node.sources) if source is not None)
                slopes = (edges.local_derivative(node, i) for i in positions)
                values += [slope for slope in slopes if slope is not None]
        if self.learning_rate is not None:
            values += [self.learning_rate * grads[p] for p in self.nodes if p in self.parameters]
        return values, [grad for node, grad in grads.items() if node not in self.targets]

    def exercise(self, numbers: Numbers, latex: bool) -> Exercise:
        copies, write = self._copies(numbers), rounding(Latex if latex else Text)
        root = copies[self.root]
        wording, targets = Wording(root, write), {copies[target] for target in self.targets}
        steps = [s for s in backward_steps(root, ones(root.shape)) if s.input not in targets]
        totals = {step.input: step.total for step in steps}

        given = [wording.forward(node) for node in wording.graph if node.op is None]
        forward = [wording.forward(node) for node in wording.graph if node.op is not None]
        backward = [wording.backward(step) for step in steps]
        updates = []
        if self.learning_rate is not None:
            eta, rate = r"\eta " if latex else "η", write.numbers(self.learning_rate)
            given.append(Equation("value", [eta, rate]))
            minus, new = "-" if latex else "−", write.words("new ")
            for p in (copies[node] for node in self.nodes if node in self.parameters):
                name, old, grad = wording.name(p), wording.values[p], totals[p]
                sides = [
                    new + name,
                    f"{name} {minus} {eta} {write.times} {wording.gradient(p)}",
                    f"{write.numbers(old)} {minus} {rate} {write.times} {write.factor(grad)}",
                    write.numbers(old - self.learning_rate * grad),
                ]
                updates.append(Equation("update", sides))
        answers = {
            VALUES: forward,
            LOCAL: [item[0] for item in backward if item[0].role == "local"],
            GRADIENTS: [wording.result(node, total) for node, total in totals.items()],
            UPDATE: updates,
        }
        start = wording.result(root, ones(root.shape))
        working = [
            Section.of("Forward pass", forward),
            Section("Backward pass", backward, start),
            Section.of("Update", updates),
        ]
        formulas = [Equation("value", equation.sides[:2]) for equation in forward]
        return Exercise(given, formulas, answers, working)

    def pictures(
        self, numbers: Numbers, shown: Collection[str], blank: Collection[str]
    ) -> Iterator[Picture]:
        """Every line has one colour and width, so that none gives a sign or a size away."""
        copies, write = self._copies(numbers), rounding(Text)
        root, targets = copies[self.root], {copies[target] for target in self.targets}
        wording, graph = Wording(root, write), FoldedGraph(root, MAX_NODES, join_sums=False)
        totals = gradients(order(root), ones(root.shape))
        parameters, layout = guess_parameters(graph.nodes), Layout()

        def written(kind: str, data: Numeric) -> str:
            if kind in blank:
                return _BLANK
            return write.numbers(data) if kind in shown else ""

        for box in graph.boxes:
            (node,) = box.nodes
            if node.op is None:
                title, value = wording.name(node), write.numbers(wording.values[node])
            else:
                title = " = ".join(wording.forward(node).sides[:2])
                value = written(VALUES, node.result)
            lines = [style.span(text.shortened(title, 32), 15, bold=True), style.span(value, 15)]
            has_gradient = node in totals and node not in targets
            if has_gradient and (grad := written(GRADIENTS, totals[node])):
                lines.append(style.span(f"grad {1 if node is root else grad}", 15))
            layout.boxes[box] = style.BOXES[kind_of(node, parameters)] | {
                "label": style.stacked(*lines)
            }
            for position, source in enumerate(graph.inputs[node]):
                if source is not None:
                    is_asked = node.sources[position] is not None and source not in targets
                    local = edges.local_derivative(node, position) if is_asked else None
                    label = "" if local is None else written(LOCAL, local)
                    attributes = {"label": style.on_arrow(label, 15)} if label else {}
                    layout.arrows.append((graph.box_of[source], box, attributes))
        yield layout.for_a_slide()


def _find_targets(nodes: Sequence[Node]) -> set[Node]:
    """The leaves of a model that are labelled like t or y, or that a loss uses as its target."""
    parameters = guess_parameters(nodes)
    leaves = {node for node in nodes if node.op is None} - parameters
    targets = {leaf for leaf in leaves if parameters and _TARGET_LABEL.fullmatch(leaf.label)}
    for node in nodes:
        inputs = edges.inputs(node)
        if node.op is not None and node.op.name in _LOSSES:
            targets.add(inputs[1])
        elif node.op is ops.sub and any(x is not None and x.op and x.op.activation for x in inputs):
            targets.update(inputs)  # the t of t − σ(net)
    return targets & leaves


def _require_workable(nodes: Sequence[Node], keep: Collection[Node]) -> None:
    root = nodes[-1]
    if root.op is None or np.size(root.result) != 1:
        raise ValueError(
            "A problem is one number that was computed from Values, or from Tensors with "
            "requires_grad=True, such as a loss."
        )
    if len(nodes) > MAX_NODES or not all(text.is_small(node.snapshot()) for node in nodes):
        raise ValueError(
            f"A worksheet takes at most {MAX_NODES} nodes, and vectors and matrices of at most 12 "
            "numbers, with 6 along an axis. Use a smaller graph or, "
            "for a network, pass show.deltas(net, x, target)."
        )
    leaves = {node for node in nodes if node.op is None}
    if any(not isinstance(x, Node) or (x.requires_grad and x not in leaves) for x in keep):
        raise ValueError("keep must list leaves of this graph: the Values or Tensors themselves.")
    for node in nodes:
        for given, operand in zip(node.inputs, node.operands, strict=True):
            data = operand if given is None else given.snapshot()
            if np.result_type(data) == np.bool_ and given not in keep:
                raise ValueError(
                    f"{node.op.name!r} uses a mask. A graph does not record the comparison that "
                    "made it, so new numbers would not fit it. Use relu, maximum or clip. If the "
                    "mask is fixed, make it a Tensor and list it in keep=."
                )

"""The stepper on a graph: a frame for each op, and one for each edge on the way back."""

from collections import defaultdict

import graphviz
import numpy as np

from ...engine import Node, Numeric, ops, order
from ...nn import ParameterName
from ...symbolic import Text, edges, text
from .. import style
from ..documents import Equation
from ..graphs import FoldedGraph, Layout, guess_parameters, kind_of
from . import frames, quiz
from .backward_trace import Step, backward_steps
from .equations import Wording
from .frames import Change, Frame

MAX_NODES, MAX_EDGES = 150, 400
_VALUE, _GRADIENT = 1, 2  # lines of a box
_LEGEND = "Thicker arrow: more gradient. Its number: the local derivative. Yellow box: a parameter."


def fits(root: Node) -> bool:
    nodes = order(root, edges.inputs)
    if len(nodes) > MAX_NODES:
        return False
    return sum(source is not None for node in nodes for source in edges.inputs(node)) <= MAX_EDGES


def fragment(root: Node, seed: Numeric, digits: int) -> str:
    """One stepper, with its own style and script."""
    if not fits(root):
        raise ValueError(
            f"The stepper shows at most {MAX_NODES} nodes and {MAX_EDGES} edges, and this graph "
            "has more. Use draw(node) for a folded picture, draw_network(net, x, target) for a "
            "network, or save the steps as .md or .txt."
        )
    stepper = _Stepper(root, seed, digits)
    return frames.fragment(stepper.svg(), stepper.frames, _LEGEND)


class _Stepper:
    def __init__(self, root: Node, seed: Numeric, digits: int) -> None:
        self.digits, self.wording = digits, Wording(root, Text(digits))
        graph = self.wording.graph
        self.boxes = {node: f"node-{i}" for i, node in enumerate(graph)}  # classes in the SVG
        self.arrows = {
            (node, position): f"{self.boxes[node]}-input-{position}"
            for node, given in graph.items()
            for position, source in enumerate(given)
            if source is not None
        }
        self.steps = backward_steps(root, seed)
        self.scale = style.largest(step.contribution for step in self.steps)

        leaves = [node for node in graph if node.op is None]
        leaves.sort(key=lambda leaf: text.natural_order(self.wording.name(leaf)))
        self.frames = [self.forward("The inputs", leaves)]
        if sample := self.sample():
            self.frames[0].rows.insert(0, Equation("step", ["the network's input", sample]))
        for node in graph:
            if node.op is not None:
                self.frames.append(self.forward(f"Compute {self.wording.name(node)}", [node]))
        rows, change = [self.wording.result(root, seed)], self.gradient(root, seed)
        self.frames.append(Frame("Backward", "Start at the result", rows, [change.piece], [change]))
        paths = defaultdict[Node, list[Step]](list)
        for step in self.steps:
            self.frames.append(self.backward(step, paths[step.input]))
            paths[step.input].append(step)
        rows = [self.wording.result(leaf, paths[leaf][-1].total) for leaf in leaves if paths[leaf]]
        self.frames.append(Frame("Summary", "The gradients", rows))

    def sample(self) -> str:
        """The plain numbers that neurons were given. They are no nodes, and have no box."""
        found = {
            (given[0].label.split(".")[-1], float(node.operands[1])): None  # once for each position
            for node, given in self.wording.graph.items()
            if node.op is ops.mul and given[1] is None and not node.shape
            if given[0] is not None and isinstance(given[0].label, ParameterName)
        }
        return ", ".join(text.number(x, self.digits) for _, x in found)

    def brief(self, data: Numeric) -> str:
        return text.numbers(data, self.digits) if np.size(data) <= 2 else f"shape {np.shape(data)}"

    def title(self, node: Node) -> str:
        title = self.wording.name(node)
        if node.op is not None:
            formula = self.wording.write(edges.forward_formula(node, self.wording.names))
            title += f" = {formula if len(formula) <= 22 else text.printable(node.op.name) + '(…)'}"
        return text.shortened(title)

    def forward(self, title: str, nodes: list[Node]) -> Frame:
        frame = Frame("Forward", title, [self.wording.forward(node) for node in nodes])
        for node in nodes:
            value = node.result if node.op else self.wording.values[node]
            frame.active.append(self.boxes[node])
            frame.changes.append(Change(self.boxes[node], _VALUE, self.brief(value)))
        for position, source in enumerate(self.wording.graph[nodes[0]]):
            if source is not None:
                frame.active.append(self.arrows[nodes[0], position])
        return frame

    def gradient(self, node: Node, total: Numeric, final: bool = True) -> Change:
        written = f"grad {self.brief(total)}" + ("" if final else " + …")
        return Change(self.boxes[node], _GRADIENT, written, "grad ?", style.colour(total))

    def backward(self, step: Step, earlier: list[Step]) -> Frame:
        wording, local = self.wording, step.local
        box = self.gradient(step.input, step.total, step.path == step.paths)
        arrow = Change(self.arrows[step.node, step.position])
        arrow.stroke = style.stroke(step.contribution, self.scale)
        if local is not None and np.size(local) == 1:
            arrow.line, arrow.text = 0, text.number(np.ravel(local)[0], self.digits)
        title = f"From {wording.name(step.node)} back to {wording.name(step.input)}"
        active = [box.piece, arrow.piece, self.boxes[step.node]]
        questions = quiz.questions(step, earlier, wording)
        return Frame("Backward", title, wording.backward(step), active, [box, arrow], questions)

    def svg(self) -> str:
        """Each line has room for its longest text, and starts empty."""
        graph, layout = self.wording.graph, Layout()
        box_of = FoldedGraph(self.wording.root, MAX_NODES, join_sums=False).box_of
        parameters = guess_parameters(graph)
        changes = [change for frame in self.frames for change in frame.changes]
        changes.sort(key=lambda change: len(change.text))
        longest = {(change.piece, change.line): change.text for change in changes}
        for node, box in self.boxes.items():
            lines = [self.title(node), longest[box, _VALUE], longest.get((box, _GRADIENT), "")]
            attributes = {"label": _plain(lines), "class": f"bp-box {box}", "margin": "0.14,0.08"}
            layout.boxes[box_of[node]] = style.BOXES[kind_of(node, parameters)] | attributes
        for (node, position), arrow in self.arrows.items():
            label = style.on_arrow(longest.get((arrow, 0), ""))
            attributes = {"class": arrow, "label": label, "penwidth": "1.5"}
            layout.arrows.append((box_of[graph[node][position]], box_of[node], attributes))
        self.frames[0].changes[:0] = [Change(piece, line) for piece, line in longest]
        return layout.in_one_line().svg


def _plain(lines: list[str]) -> str:
    """A label of plain lines, which stay centred when the script changes them."""
    escaped = (line.replace("\\", "\\\\").replace("&", "&amp;") for line in lines)
    return graphviz.nohtml("\\n".join(escaped))

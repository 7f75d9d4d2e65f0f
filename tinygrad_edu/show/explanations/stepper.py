"""The stepper: a page that plays the forward and the backward pass on the graph.

Python works out every number and sentence. `web/stepper` only shows the frames one by one.
"""

from dataclasses import asdict

import graphviz
import numpy as np

from ...engine import Node, Numeric, order
from ...symbolic import Text, edges, text
from .. import style, web
from ..graphs import FoldedGraph, Layout, find_parameters
from ..web import Json
from .backward_trace import Step, backward_steps
from .equations import Equation, Wording

TITLE = "Backpropagation, step by step"
MAX_NODES, MAX_EDGES = 150, 400
_MAX_TYPED = 6  # numbers in a quiz answer; of a larger gradient, the quiz asks for the shape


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
    data = {"nodes": stepper.nodes, "frames": stepper.frames}
    return web.fragment("stepper", TITLE, data, svg=stepper.svg())


class _Stepper:
    """A frame for the leaves, one for each op, one for the seed, and one for each step back."""

    def __init__(self, root: Node, seed: Numeric, digits: int) -> None:
        self.digits, self.wording = digits, Wording(root, Text(digits))
        self.folded = FoldedGraph(root, MAX_NODES, join_sums=False)
        graph = self.wording.graph
        self.numbering = {node: i for i, node in enumerate(graph)}
        self.edges = {
            (node, position): f"edge-{self.numbering[node]}-{position}"
            for node, given in graph.items()
            for position, source in enumerate(given)
            if source is not None
        }
        self.nodes = [self.node(node) for node in graph]
        self.steps = backward_steps(root, seed)
        self.scale = style.largest(step.contribution for step in self.steps)

        leaves = [node for node in graph if node.op is None]
        self.frames = [self.forward("The inputs", leaves)]
        for node in graph:
            if node.op is not None:
                self.frames.append(self.forward(f"Compute {self.wording.name(node)}", [node]))
        start = [self.wording.result(root, seed)]
        self.frames.append(self.frame("Backward", "Start at the result", [root], start))
        self.frames[-1]["gradient"] = self.gradient(root, seed)
        self.frames += map(self.backward, self.steps)

    def brief(self, data: Numeric) -> str:
        return text.numbers(data, self.digits) if np.size(data) <= 2 else f"shape {np.shape(data)}"

    def node(self, node: Node) -> dict[str, str]:
        title = self.wording.write(self.wording.names(node))
        if node.op is not None:
            formula = self.wording.write(edges.forward_formula(node, self.wording.names))
            title += f" = {formula if len(formula) <= 22 else text.printable(node.op.name) + '(…)'}"
        value = node.result if node.op else self.wording.values[node]
        return {"title": text.shortened(title), "value": self.brief(value)}

    def frame(self, phase: str, title: str, nodes: list[Node], rows: list[Equation]) -> Json:
        """`nodes` and `edges` are highlighted, and `rows` fill the panel."""
        numbers = [self.numbering[node] for node in nodes]
        return dict(phase=phase, title=title, nodes=numbers, edges=[], rows=list(map(asdict, rows)))

    def forward(self, title: str, nodes: list[Node]) -> Json:
        frame = self.frame("Forward", title, nodes, [self.wording.forward(n) for n in nodes])
        frame["edges"] = [name for (user, _), name in self.edges.items() if user is nodes[0]]
        return frame

    def gradient(self, node: Node, total: Numeric, final: bool = True) -> Json:
        written = f"grad {self.brief(total)}" + " + …" * (not final)
        colour = style.text_colour(style.colour(total))
        return {"node": self.numbering[node], "text": written, "colour": colour}

    def backward(self, step: Step) -> Json:
        wording, final = self.wording, step.path == step.paths
        title = f"From {wording.name(step.node)} back to {wording.name(step.input)}"
        frame = self.frame("Backward", title, [step.input], wording.backward(step))
        frame["edges"] = [self.edges[step.node, step.position]]
        frame["gradient"] = self.gradient(step.input, step.total, final)
        frame["stroke"] = style.stroke(step.contribution, self.scale)
        frame["quiz"] = self.quiz(step, wording.gradient(step.input) + " so far" * (not final))
        return frame

    def quiz(self, step: Step, question: str) -> Json:
        typed = 0 < np.size(step.total) <= _MAX_TYPED and np.ndim(step.total) <= 2
        answer = np.ravel(step.total if typed else np.shape(step.total))
        return {
            "question": question if typed else f"The shape of {question}",
            "answer": [text.number(x, 17) for x in answer],
            "exact": not typed,
            # The student works from rounded numbers, and two paths may nearly cancel.
            "tolerance": 10.0 ** (1 - self.digits) * style.largest([step.previous]),
            "previous": None if step.previous is None else text.numbers(step.previous, self.digits),
            "upstream": self.wording.result(step.node, step.upstream).sides,
        }

    def svg(self) -> str:
        graph, box_of = self.wording.graph, self.folded.box_of
        parameters = find_parameters(graph)
        layout = Layout()
        gradients = [frame["gradient"] for frame in self.frames if "gradient" in frame]
        for node, i in self.numbering.items():  # a box has room for its longest text
            grads = [gradient["text"] for gradient in gradients if gradient["node"] == i]
            lines = [*self.nodes[i].values(), max(grads, key=len, default="no gradient")]
            kind = "result" if node.op else "parameter" if node in parameters else "input"
            attributes = {"label": _plain(lines), "class": f"node-{i}", "margin": "0.18,0.08"}
            layout.boxes[box_of[node]] = style.BOXES[kind] | attributes
        for (node, position), name in self.edges.items():
            constant = node.sources[position] is None
            local = None if constant else edges.local_derivative(node, position)
            attributes = {"class": name, "label": " ", "penwidth": "1.5"}
            if local is not None and np.size(local) == 1:
                attributes["label"] = style.on_arrow(text.number(np.ravel(local)[0], self.digits))
            layout.arrows.append((box_of[graph[node][position]], box_of[node], attributes))
        return layout.in_one_line().svg


def _plain(lines: list[str]) -> str:
    """A label of plain lines, which stay centred when the script changes them."""
    escaped = (line.replace("\\", "\\\\").replace("&", "&amp;") for line in lines)
    return graphviz.nohtml("\\n".join(escaped))

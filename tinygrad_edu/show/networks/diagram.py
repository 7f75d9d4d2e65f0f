"""`draw_network`: the textbook's circles and arrows, with the numbers of one sample."""

from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import Any

import graphviz
import numpy as np

from ... import nn
from ...check.report import counted
from ...engine import Function
from ...engine.ops import sigmoid
from ...nn.module import positive_count
from ...symbolic import text
from .. import legend, style
from ..picture import Picture
from ..style import span
from .evaluation import is_estimator
from .label_placement import Point, spots_on_lines
from .sample_pass import SIGN, Pass, numbers_of

_MOST_LAYERS = 5
_MOST_LABELLED = 20  # weights between two layers
_CIRCLE = {"shape": "circle", "fixedsize": "shape", "style": "filled", "fillcolor": "#f1f4f8"}
_WEIGHT_TAG = {"shape": "box", "style": "filled,rounded", "fillcolor": "white", "penwidth": "0.8"}
_WEIGHT_TAG |= {"margin": "0.04,0.01", "width": "0", "height": "0"}


def draw_network(
    net: Any,
    x: Any,
    target: Any,
    loss: Function | None = None,
    *,
    max_neurons: int = 5,
    digits: int = 4,
    legend: bool = True,
) -> Picture:
    """A network's neurons and weights, with each neuron's b, net, y and δ = −∂E/∂net.

    `net`, `x`, `target` and `loss` are as in `deltas`. Of a layer wider than `max_neurons`, the
    neurons with the largest δ are drawn. It needs no `backward()` beforehand.

    >>> from tinygrad_edu import nn
    >>> from tinygrad_edu.show import draw_network
    >>> net = nn.Sequential(nn.Linear(2, 100), nn.Tanh(), nn.Linear(100, 1))
    >>> "96 more" in draw_network(net, [1, 0], [1]).svg
    True
    """
    most, digits = positive_count("max_neurons", max_neurons), text.checked_digits(digits)
    return _Network(Pass(net, x, target, loss), most, digits).picture(legend)


@dataclass
class _Column:
    """`layer` is −1 for the inputs, and None for the layers that are left out."""

    layer: int | None
    size: int
    shown: list[int]
    x: float = 0.0
    at: dict[int, Point] = field(default_factory=dict)


class _Network:
    def __init__(self, run: Pass, most: int, digits: int) -> None:
        self.run, self.digits = run, digits
        self.columns = [_column(-1, run.x, most)]
        self.columns += [_column(i, delta, most) for i, delta in enumerate(run.deltas)]
        if len(run.layers) > _MOST_LAYERS:
            self.columns[3:-2] = [_Column(None, len(run.layers) - 4, [])]
        self.notes: dict[str, None] = {}

        # All lengths are in points. A circle is as large as its longest line needs.
        lines = [
            line
            for column in self.columns[1:]
            for j in column.shown
            for line in self.neuron_lines(column.layer or 0, j)
        ]
        self.radius = max(64, 4.3 * max(map(len, lines)) + 14)
        self.row = 2 * self.radius + (44 if max(len(c.shown) for c in self.columns) < 4 else 16)
        self.graph = graphviz.Digraph(engine="neato")
        self.graph.attr(layout="neato", inputscale="72", splines="line", outputorder="edgesfirst")
        self.graph.attr(pad="0.25", fontname=style.FONT, labelloc="b")
        self.graph.attr("node", shape="plain", fontname=style.FONT)

    def number(self, x: Any) -> str:
        return text.number(x, self.digits)

    def neuron_lines(self, i: int, j: int) -> list[str]:
        run, biases = self.run, self.run.layers[i].biases
        named = {"net": run.nets[i][j], "y": run.outputs[i][j], "δ": run.deltas[i][j]}
        named = named if biases is None else {"b": biases[j], **named}
        return [f"{name} = {self.number(value)}" for name, value in named.items()]

    def put(self, at: Point, *lines: str, name: str = "", **look: str) -> None:
        name = name or f"text{len(self.graph.body)}"
        self.graph.node(name, style.stacked(*lines), pos=f"{at[0]:.1f},{at[1]:.1f}!", **look)

    def picture(self, with_legend: bool) -> Picture:
        self.arrange()
        pairs = [(a, b) for a, b in pairwise(self.columns) if a.shown and b.shown]
        weights = [self.weights(*pair) for pair in pairs]
        everything = [w for gap in weights for w in gap.values()]
        for pair, gap in zip(pairs, weights, strict=True):
            self.arrows(*pair, gap, style.largest(everything))
        top = max(y for column in self.columns for _, y in column.at.values()) + self.radius + 36
        for column in self.columns:
            self.draw_column(column, top)
        self.targets(self.columns[-1])

        name = text.shortened(text.printable(self.run.loss_name))
        headline = f"E = {name} = {self.number(self.run.error)}          {SIGN}"
        key = [legend.words("on an arrow: weight"), *legend.signs(everything, "weight")]
        caption = legend.caption(key if with_legend else [], list(self.notes), headline)
        self.graph.attr(label=caption)
        return Picture(self.graph)

    def arrange(self) -> None:
        for before, column in pairwise(self.columns):
            arrows = len(before.shown) * len(column.shown)
            gap = 70 if not arrows else 150 if arrows <= 2 else 240
            gap += 22 * (arrows - 4) if 4 < arrows <= _MOST_LABELLED else 0
            column.x = before.x + 2 * self.radius + gap
        for column in self.columns:
            middle = (len(column.shown) + 0.4 * (len(column.shown) < column.size) - 1) / 2
            for row, j in enumerate(column.shown):
                column.at[j] = (column.x, (middle - row) * self.row)

    def weights(self, before: _Column, after: _Column) -> dict[tuple[int, int], float]:
        matrix = self.run.layers[after.layer or 0].weights
        return {(i, j): matrix[j, i] for i, j in product(before.shown, after.shown)}

    def arrows(
        self, before: _Column, after: _Column, weights: dict[tuple[int, int], float], scale: float
    ) -> None:
        for (i, j), w in weights.items():
            self.graph.edge(_name(before, i), _name(after, j), **style.stroke(w, scale))
        digits = self.digits if len(weights) <= 6 else max(2, self.digits - 2)
        labels = [text.number(w, digits) for w in weights.values()]
        lines = [(before.at[i], after.at[j]) for i, j in weights]
        sizes = [(9.2 * len(label) + 10, 25.0) for label in labels]
        spots = (
            spots_on_lines(lines, sizes, self.radius + 16) if len(lines) <= _MOST_LABELLED else None
        )
        if spots is None:
            self.notes["Where arrows are many, only their width shows the weights."] = None
            return
        for spot, label, w in zip(spots, labels, weights.values(), strict=True):
            ink = style.colour(w)
            self.put(spot, span(label, 16, ink), color=ink, **_WEIGHT_TAG)

    def draw_column(self, column: _Column, top: float) -> None:
        i, layers = column.layer, self.run.layers
        if i is None:
            more = span(counted(column.size, "more layer"), 16)
            self.put((column.x, 0), span("· · ·", 30, bold=True), more)
            return
        if i < 0:
            title, about = "inputs", counted(column.size, "feature")
        else:
            title = "output layer" if i == len(layers) - 1 else f"hidden layer {i}"
            about = text.shortened(text.printable(f"{column.size} × {layers[i].activation}"), 30)
        self.put((column.x, top), span(title, 18, bold=True), span(about, 15, style.MUTED))
        for j, at in column.at.items():
            lines, look = self.feature(j) if i < 0 else self.neuron(i, j)
            self.put(at, *lines, name=_name(column, j), **look)
        if rest := column.size - len(column.shown):
            below = min(y for _, y in column.at.values()) - self.radius - 34
            self.put((column.x, below), span("⋮", 20, bold=True), span(f"{rest:,} more", 16))
            self.notes["Wide layers show only their largest inputs and δs."] = None

    def feature(self, j: int) -> tuple[list[str], dict[str, str]]:
        names = getattr(self.run.model, "feature_names_in_", None)
        name = f"x{j}" if names is None else text.shortened(text.printable(names[j]), 24)
        lines = [span(name, 16, bold=True), span(self.number(self.run.x[j]), 16)]
        return lines, style.BOXES["input"] | {"shape": "box", "width": "1"}

    def neuron(self, i: int, j: int) -> tuple[list[str], dict[str, str]]:
        *numbers, delta = self.neuron_lines(i, j)
        pen = style.stroke(self.run.deltas[i][j], style.largest(self.run.deltas))
        lines = [span(f"#{j}", 13, style.MUTED)]
        lines += [span(line, 15, style.MUTED if line[0] == "b" else style.INK) for line in numbers]
        lines += [span(delta, 15, pen["color"], bold=True), span(" ", 13)]
        rim = {"color": pen["color"], "penwidth": pen["penwidth"]}
        return lines, _CIRCLE | rim | {"width": f"{self.radius / 36:.2f}"}

    def targets(self, column: _Column) -> None:
        for j, (x, y) in column.at.items():
            if lines := [span(line, 16) for line in self.target_lines(j)]:
                width = 4.5 * max(map(len, self.target_lines(j)))
                self.put((x + self.radius + 16 + width, y), *lines)

    def target_lines(self, j: int) -> list[str]:
        """What output `j` should be and, where it is a logit, its probability."""
        run, y = self.run, self.run.outputs[-1]
        classes = getattr(run.model, "classes_", None) if is_estimator(run.model) else None
        logits = run.loss in (nn.cross_entropy, nn.binary_cross_entropy_with_logits)
        lines = []
        if classes is not None:
            label = classes[-len(y) :][j]
            lines.append(text.shortened(text.printable(f"class {label}"), 30))
            t = float(np.ravel(run.target)[0] == label)
            logits = hasattr(run.model, "predict_proba") and run.layers[-1].activation == "identity"
        elif run.loss is nn.cross_entropy and numbers_of(run.target).size == 1:
            t = float(numbers_of(run.target)[0] == j)
        elif (targets := _numeric(run.target)).size == len(y):
            t = targets[j]
        else:
            return []
        if logits:
            one_each = len(y) == 1 or run.loss is nn.binary_cross_entropy_with_logits
            lines.append(f"p = {self.number((sigmoid(y) if one_each else nn.softmax(y))[j])}")
        return [*lines, f"t = {self.number(t)}"]


def _numeric(target: Any) -> np.ndarray:
    try:
        return numbers_of(target)
    except TypeError:  # a user's loss may take any kind of target
        return np.empty(0)


def _column(layer: int, importance: np.ndarray, most: int) -> _Column:
    count = len(importance) if len(importance) <= most else max(1, most - 1)
    shown = np.argsort(-np.abs(importance), kind="stable")[:count]
    return _Column(layer, len(importance), sorted(shown.tolist()))


def _name(column: _Column, j: int) -> str:
    return f"x{j}" if column.layer == -1 else f"layer{column.layer}_neuron{j}"

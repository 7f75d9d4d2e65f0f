"""`draw_network`: the textbook's circles and arrows, with the numbers of one sample."""

from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import Any

import graphviz
import numpy as np

from .. import nn
from ..engine.op import Function
from ..engine.ops import sigmoid
from ..nn.module import positive_count
from . import legend, style, text
from .layers import SIGN, Pass, is_estimator, numbers_of
from .picture import Picture
from .placing import Point, spots_on_lines
from .style import span

_MOST_LAYERS = 5
_MOST_LABELLED = 20  # weights between two layers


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
        x = 0.0
        for before, column in pairwise([None, *self.columns]):
            if before and column:
                count = len(before.shown) * len(column.shown)
                x += 2 * self.radius + (70 if not count else 150 if count <= 2 else 240)
                x += 22 * (count - 4) if 4 < count <= _MOST_LABELLED else 0
            if column:
                rows = len(column.shown) + 0.4 * (len(column.shown) < column.size)
                column.x = x
                column.at = {
                    j: (x, ((rows - 1) / 2 - row) * self.row) for row, j in enumerate(column.shown)
                }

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
            look = {
                "shape": "box",
                "style": "filled,rounded",
                "fillcolor": "white",
                "color": style.colour(w),
            }
            self.put(
                spot,
                span(label, 16, style.colour(w)),
                margin="0.04,0.01",
                width="0",
                height="0",
                penwidth="0.8",
                **look,
            )

    def draw_column(self, column: _Column, top: float) -> None:
        i, run = column.layer, self.run
        if i is None:
            self.put(
                (column.x, 0),
                span("· · ·", 30, bold=True),
                span(text.counted(column.size, "more layer"), 16),
            )
            return
        title = (
            "inputs"
            if i < 0
            else "output layer"
            if i == len(run.layers) - 1
            else f"hidden layer {i}"
        )
        about = (
            text.counted(column.size, "feature")
            if i < 0
            else f"{column.size} × {run.layers[i].activation}"
        )
        self.put(
            (column.x, top),
            span(title, 18, bold=True),
            span(text.shortened(text.printable(about), 30), 15, style.MUTED),
        )
        scale = style.largest(run.deltas)
        features = getattr(run.model, "feature_names_in_", None)
        for j, at in column.at.items():
            if i < 0:
                name = (
                    f"x{j}" if features is None else text.shortened(text.printable(features[j]), 24)
                )
                lines = [span(name, 16, bold=True), span(self.number(run.x[j]), 16)]
                self.put(
                    at,
                    *lines,
                    name=_name(column, j),
                    shape="box",
                    width="1",
                    **style.BOXES["input"],
                )
                continue
            *numbers, delta = self.neuron_lines(i, j)
            look = style.stroke(run.deltas[i][j], scale)
            lines = [
                span(line, 15, style.MUTED if line[0] == "b" else style.INK) for line in numbers
            ]
            lines.append(span(delta, 15, look["color"], bold=True))
            self.put(
                at,
                span(f"#{j}", 13, style.MUTED),
                *lines,
                span(" ", 13),
                name=_name(column, j),
                shape="circle",
                fixedsize="shape",
                width=f"{self.radius / 36:.2f}",
                style="filled",
                fillcolor="#f1f4f8",
                color=look["color"],
                penwidth=look["penwidth"],
            )
        if rest := column.size - len(column.shown):
            below = min(y for _, y in column.at.values()) - self.radius - 34
            self.put((column.x, below), span("⋮", 20, bold=True), span(f"{rest:,} more", 16))
            self.notes["Wide layers show only their largest inputs and δs."] = None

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

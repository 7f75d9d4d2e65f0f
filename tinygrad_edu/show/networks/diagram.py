"""`draw_network`: the textbook's circles and arrows, with the numbers of one sample."""

from dataclasses import dataclass, field
from itertools import pairwise, product

import graphviz
import numpy as np

from ... import nn
from ...check import counted
from ...engine import Function, ops
from ...symbolic import text
from .. import legend, style
from ..picture import Picture
from ..style import span
from .evaluation import Data, Model, is_estimator, to_array
from .sample_pass import SIGN, SamplePass

_MAX_LAYERS = 5
_MAX_LABELLED = 20  # weights between two layers
_CIRCLE = {"shape": "circle", "fixedsize": "shape", "style": "filled", "fillcolor": "#f1f4f8"}
_WEIGHT_TAG = {"shape": "box", "style": "filled,rounded", "fillcolor": "white", "penwidth": "0.8"}
_WEIGHT_TAG |= {"margin": "0.04,0.01", "width": "0", "height": "0"}

Point = tuple[float, float]  # all lengths are in points


def draw_network(
    net: Model,
    x: Data,
    target: Data,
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
    max_neurons, digits = nn.positive_count("max_neurons", max_neurons), text.checked_digits(digits)
    return _Diagram(SamplePass(net, x, target, loss), max_neurons, digits).picture(legend)


@dataclass
class _Column:
    """The inputs (`layer` −1), a layer or, if nothing is `shown`, the layers that are left out."""

    layer: int
    size: int
    shown: list[int]
    x: float = 0.0
    at: dict[int, Point] = field(default_factory=dict)

    def name(self, j: int) -> str:
        return f"x{j}" if self.layer == -1 else f"layer{self.layer}_neuron{j}"


def _column(layer: int, importance: np.ndarray, max_neurons: int) -> _Column:
    count = len(importance) if len(importance) <= max_neurons else max(1, max_neurons - 1)
    shown = np.argsort(-np.abs(importance), kind="stable")[:count]
    return _Column(layer, len(importance), sorted(shown.tolist()))


class _Diagram:
    def __init__(self, run: SamplePass, max_neurons: int, digits: int) -> None:
        self.run, self.digits = run, digits
        self.notes: dict[str, None] = {}  # an ordered set
        self.columns = [_column(i, v, max_neurons) for i, v in enumerate([run.x, *run.deltas], -1)]
        if len(run.layers) > _MAX_LAYERS:
            self.columns[3:-2] = [_Column(2, len(run.layers) - 4, [])]

        neurons = [(column.layer, j) for column in self.columns[1:] for j in column.shown]
        longest = max(len(line) for i, j in neurons for line in self.neuron_lines(i, j))
        self.radius = max(64, 4.3 * longest + 14)
        self.arrange()
        self.graph = graphviz.Digraph(engine="neato")
        self.graph.attr(layout="neato", inputscale="72", splines="line", outputorder="edgesfirst")
        self.graph.attr(pad="0.25", fontname=style.FONT, labelloc="b")
        self.graph.attr("node", shape="plain", fontname=style.FONT)

    def arrange(self) -> None:
        for before, column in pairwise(self.columns):
            arrows = len(before.shown) * len(column.shown)
            distance = 2 * self.radius + (70 if not arrows else 150 if arrows <= 2 else 240)
            if arrows <= _MAX_LABELLED:  # the labels must stay clear of the circles
                fewer = min(len(before.shown), len(column.shown))
                distance = max(distance, (fewer + 1) * (self.radius + 56))
            column.x = before.x + distance
        row = 2 * self.radius + (44 if max(len(c.shown) for c in self.columns) < 4 else 16)
        for column in self.columns:
            middle = (len(column.shown) + 0.4 * (len(column.shown) < column.size) - 1) / 2
            for place, j in enumerate(column.shown):
                column.at[j] = (column.x, (middle - place) * row)

    def picture(self, with_legend: bool) -> Picture:
        pairs = [(a, b) for a, b in pairwise(self.columns) if a.shown and b.shown]
        blocks = [self.run.layers[b.layer].weights[np.ix_(b.shown, a.shown)] for a, b in pairs]
        weights = list(np.concatenate(blocks, axis=None))
        for before, after in pairs:
            self.draw_arrows(before, after, style.largest(weights))
        top = max(y for column in self.columns for _, y in column.at.values()) + self.radius + 36
        for column in self.columns:
            self.draw_column(column, top)
        for j, (x, y) in self.columns[-1].at.items():
            if lines := self.target_lines(j):
                x += self.radius + 16 + 4.5 * max(map(len, lines))
                self.put((x, y), *(span(line, 16) for line in lines))

        headline = f"E = {_short(self.run.loss_name, 80)} = {self.number(self.run.error)}"
        key = [legend.words("on an arrow: weight"), *legend.signs(weights, "weight")] * with_legend
        self.graph.attr(label=legend.caption(key, list(self.notes), f"{headline}          {SIGN}"))
        return Picture(self.graph)

    def number(self, x: float) -> str:
        return text.number(x, self.digits)

    def put(self, at: Point, *lines: str, name: str = "", **attributes: str) -> None:
        name = name or f"text{len(self.graph.body)}"
        self.graph.node(name, style.stacked(*lines), pos=f"{at[0]:.1f},{at[1]:.1f}!", **attributes)

    def draw_arrows(self, before: _Column, after: _Column, scale: float) -> None:
        m, n = len(before.shown), len(after.shown)
        digits = self.digits if m * n <= 6 else max(2, self.digits - 2)
        # At this fraction of their length, the m·n arrows are evenly spaced, so labels fit there.
        fraction = m / (m + 1) if m <= n else 1 / (n + 1)
        for i, j in product(before.shown, after.shown):
            w = self.run.layers[after.layer].weights[j, i]
            self.graph.edge(before.name(i), after.name(j), **style.stroke(w, scale))
            if m * n > _MAX_LABELLED:
                self.notes["Where arrows are many, only their width shows the weights."] = None
                continue
            (x0, y0), (x1, y1), colour = before.at[i], after.at[j], style.colour(w)
            at = (x0 + fraction * (x1 - x0), y0 + fraction * (y1 - y0))
            self.put(at, span(text.number(w, digits), 16, colour), color=colour, **_WEIGHT_TAG)

    def draw_column(self, column: _Column, top: float) -> None:
        i, layers = column.layer, self.run.layers
        if not column.shown:
            more = span(counted(column.size, "more layer"), 16)
            self.put((column.x, 0), span("· · ·", 30, bold=True), more)
            return
        if i < 0:
            title, about = "inputs", counted(column.size, "feature")
        else:
            title = "output layer" if i == len(layers) - 1 else f"hidden layer {i}"
            about = _short(f"{column.size} × {layers[i].activation}")
        self.put((column.x, top), span(title, 18, bold=True), span(about, 15, style.MUTED))
        for j, at in column.at.items():
            lines, attributes = self.feature(j) if i < 0 else self.neuron(i, j)
            self.put(at, *lines, name=column.name(j), **attributes)
        if rest := column.size - len(column.shown):
            below = min(y for _, y in column.at.values()) - self.radius - 34
            self.put((column.x, below), span("⋮", 20, bold=True), span(f"{rest:,} more", 16))
            self.notes["Wide layers show only their largest inputs and δs."] = None

    def feature(self, j: int) -> tuple[list[str], style.Attributes]:
        names = getattr(self.run.model, "feature_names_in_", None)
        name = f"x{j}" if names is None else _short(names[j], 24)
        lines = [span(name, 16, bold=True), span(self.number(self.run.x[j]), 16)]
        return lines, style.BOXES["input"] | {"shape": "box", "width": "1"}

    def neuron(self, i: int, j: int) -> tuple[list[str], style.Attributes]:
        *numbers, delta = self.neuron_lines(i, j)
        stroke = style.stroke(self.run.deltas[i][j], style.largest(self.run.deltas))
        lines = [span(f"#{j}", 13, style.MUTED)]
        lines += [span(line, 15, style.MUTED if line[0] == "b" else style.TEXT) for line in numbers]
        lines += [span(delta, 15, stroke["color"], bold=True), span(" ", 13)]
        border = {"color": stroke["color"], "penwidth": stroke["penwidth"]}
        return lines, _CIRCLE | border | {"width": f"{self.radius / 36:.2f}"}

    def neuron_lines(self, i: int, j: int) -> list[str]:
        run = self.run
        rows = dict(b=run.layers[i].biases, net=run.nets[i], y=run.outputs[i], δ=run.deltas[i])
        return [f"{name} = {self.number(row[j])}" for name, row in rows.items() if row is not None]

    def target_lines(self, j: int) -> list[str]:
        """What output `j` should be and, where it is a logit, its probability."""
        run, y, targets = self.run, self.run.outputs[-1], _numeric(self.run.target)
        logits = run.loss in (nn.cross_entropy, nn.binary_cross_entropy_with_logits)
        lines = []
        if is_estimator(run.model) and hasattr(run.model, "classes_"):
            label = run.model.classes_[-len(y) :][j]
            lines.append(_short(f"class {label}"))
            t = float(np.ravel(run.target)[0] == label)
            logits = hasattr(run.model, "predict_proba") and run.layers[-1].activation == "identity"
        elif run.loss is nn.cross_entropy and targets.size == 1:
            t = float(targets[0] == j)
        elif targets.size == len(y):
            t = targets[j]
        else:
            return []
        if logits:
            binary = len(y) == 1 or run.loss is nn.binary_cross_entropy_with_logits
            lines.append(f"p = {self.number((ops.sigmoid(y) if binary else nn.softmax(y))[j])}")
        return [*lines, f"t = {self.number(t)}"]


def _short(label: str, length: int = 30) -> str:
    return text.shortened(text.printable(label), length)


def _numeric(target: Data) -> np.ndarray:
    try:
        return to_array(target).ravel()
    except (TypeError, ValueError):  # a user's loss may take any kind of target
        return np.empty(0)

"""`draw_network`: the textbook's circles and arrows, with the numbers of one sample."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import pairwise, product

import graphviz
import numpy as np

from ...engine import Data, Function
from ...phrases import counted
from ...symbolic import text
from ...validation import checked_count
from .. import legend, style
from ..picture import Picture
from ..style import span
from .evaluation import Model
from .notation import DEFAULT, Notation, checked_notation
from .sample_pass import SamplePass
from .working import Quantity, Working

KINDS = ("input", "weight", "bias", "net", "output", "target", "loss", "delta")
_LAYERS_IN_A_ROW, _NARROW_LAYERS = 5, 12  # by default, the most that are drawn
_MAX_LABELLED = 20  # weights between two layers
_CIRCLE = {"shape": "circle", "fixedsize": "shape", "style": "filled", "fillcolor": "#f1f4f8"}
_WEIGHT_TAG = {"shape": "box", "style": "filled,rounded", "fillcolor": "white", "penwidth": "0.8"}
_WEIGHT_TAG |= {"margin": "0.04,0.01", "width": "0", "height": "0"}

Point = tuple[float, float]  # all lengths are in points


def draw_network(
    net: Model,
    x: Data = None,
    target: Data = None,
    loss: Function | None = None,
    *,
    notation: Notation | str | None = None,
    numbers: bool = True,
    backward: bool = True,
    max_neurons: int = 5,
    max_layers: int | None = None,
    digits: int = 4,
    legend: bool = True,
) -> Picture:
    """A network's neurons and weights, with each neuron's b, net, y and δ = −∂E/∂net.

    `net`, `x`, `target`, `loss` and `notation` are as in `deltas`. With `numbers=False` or no `x`,
    it shows only symbols. With `backward=False` or no `target`, it shows only the forward pass.
    Of a layer wider than `max_neurons`, the neurons with the largest δ are drawn.

    >>> from tinygrad_edu import nn
    >>> from tinygrad_edu.show import draw_network
    >>> net = nn.Sequential(nn.Linear(2, 100), nn.Tanh(), nn.Linear(100, 1))
    >>> "96 more" in draw_network(net, [1, 0], [1]).svg
    True
    """
    max_neurons, digits = checked_count("max_neurons", max_neurons), text.checked_digits(digits)
    working = Working(SamplePass(net, x, target, loss), checked_notation(notation), digits)
    if max_layers is None:
        max_layers = _NARROW_LAYERS if max(working.sizes[1:]) <= 2 else _LAYERS_IN_A_ROW
    max_layers = checked_count("max_layers", max_layers)
    hidden = () if numbers and x is not None else KINDS
    diagram = Diagram(working, max_neurons, max_layers, hidden, (), backward, notation is None)
    return diagram.picture(legend)


@dataclass
class _Column:
    """The inputs (`layer` −1), a layer or, if nothing is `shown`, the layers that are left out.

    Each row starts with boxes: the inputs, or the outputs of the row above.
    """

    layer: int
    size: int
    shown: list[int]
    boxes: bool = False
    x: float = 0.0
    y: float = 0.0
    at: dict[int, Point] = field(default_factory=dict)

    def name(self, j: int) -> str:
        if self.layer < 0:
            return f"x{j}"
        return f"layer{self.layer}_neuron{j}" + ("_box" if self.boxes else "")


class Diagram:
    """The numbers in `hidden` and `blanks`, by kind or by id, have no effect on the picture."""

    def __init__(
        self,
        working: Working,
        max_neurons: int,
        max_layers: int,
        hidden: Collection[str],
        blanks: Collection[str],
        backward: bool = True,
        short_names: bool = False,
    ) -> None:
        self.working, self.run, self.notation = working, working.run, working.notation
        self.hidden, self.blanks = {*hidden, *blanks}, set(blanks)
        for name in self.hidden:
            if name.removeprefix("new-").split("-")[0] not in KINDS:
                raise ValueError(f"{name!r} is no kind of number or id. The kinds are {KINDS}.")
        self.backward = backward and self.run.has_loss
        self.short_names = short_names and not self.hidden
        self.notes: dict[str, None] = {}  # an ordered set
        self.lines = ["bias", "net", "output"] + (["delta"] if self.backward else [])
        self.rows = self.columns(max_neurons, max_layers)
        self.neurons = [(c.layer, j) for row in self.rows for c in row[1:] for j in c.shown]

        # Every number gets the room of the longest that its digits allow.
        self.room = 0 if set(KINDS) <= self.hidden - self.blanks else working.digits + 9
        names = (self.name(working.quantity("net", *place)) for place in self.neurons)
        self.radius = max(52, 4.2 * (max(map(len, names)) * 0.7 + self.room) + 10)
        self.arrange()
        self.graph = graphviz.Digraph(engine="neato")
        self.graph.attr(layout="neato", inputscale="72", splines="line", outputorder="edgesfirst")
        self.graph.attr(pad="0.25", fontname=style.FONT, labelloc="b")
        self.graph.attr("node", shape="plain", fontname=style.FONT)

    def columns(self, max_neurons: int, max_layers: int) -> list[list[_Column]]:
        """The columns of each row."""
        run, columns = self.run, []
        for i, sizes in enumerate([run.x, *(run.deltas if self.backward else run.outputs)], -1):
            count = len(sizes) if len(sizes) <= max_neurons else max(1, max_neurons - 1)
            ranked = range(count) if self.hidden else np.argsort(-np.abs(sizes), kind="stable")
            columns.append(_Column(i, len(sizes), sorted(map(int, ranked[:count])), boxes=i < 0))
        if len(run.layers) > max_layers:
            first, last = (max_layers - 1) // 2, max(1, max_layers // 2)
            columns[1 + first : -last] = [_Column(first, len(run.layers) - first - last, [])]
        count = len(columns) - 1
        length = count if count <= _LAYERS_IN_A_ROW else math.ceil(count / math.ceil(count / 4))
        starts = range(0, count, length)
        return [
            [replace(columns[i], boxes=True, at={}), *columns[i + 1 :][:length]] for i in starts
        ]

    def arrange(self) -> None:
        tallest = max(len(column.shown) for row in self.rows for column in row)
        spacing = 2 * self.radius + (44 if tallest < 4 else 16)
        tag = 56 if self.short_names else max(46, 5.2 * self.room)  # half a weight's label
        for place, row in enumerate(self.rows):
            for before, column in pairwise(row):
                arrows = len(before.shown) * len(column.shown)
                gap = 70 if not arrows else 150 if arrows <= 2 or not self.room else 240
                distance = 2 * self.radius + gap
                if arrows <= _MAX_LABELLED:  # the labels must stay clear of the circles
                    fewer = min(len(before.shown), len(column.shown))
                    distance = max(distance, (fewer + 1) * (self.radius + tag))
                column.x = before.x + distance
            for column in row:
                column.y = -place * (tallest * spacing + 110)
                middle = (len(column.shown) + 0.4 * (len(column.shown) < column.size) - 1) / 2
                for k, j in enumerate(column.shown):
                    column.at[j] = (column.x, column.y + (middle - k) * spacing)

    def picture(self, with_legend: bool) -> Picture:
        quantity = self.working.quantity
        arrows = [
            (before, after, quantity("weight", after.layer, j, k))
            for row in self.rows
            for before, after in pairwise(row)
            for k, j in product(before.shown, after.shown)
        ]
        weights = [self.visible(weight) for *_, weight in arrows]
        scale = style.largest(weights)
        for arrow in arrows:
            self.draw_arrow(*arrow, scale)
        scale = style.largest(self.visible(quantity("delta", *place)) for place in self.neurons)
        for row in self.rows:
            top = max(y for column in row for _, y in column.at.values()) + self.radius + 36
            for column in row:
                self.draw_column(column, top, scale)
        self.draw_targets(self.rows[-1][-1])

        if self.run.has_loss:
            self.draw_loss()
        key = []
        if with_legend and "weight" not in self.hidden:
            key = [legend.words("on an arrow: weight"), *legend.signs(weights, "weight")]
        self.graph.attr(label=legend.caption(key, list(self.notes)))
        return Picture(self.graph)

    def visible(self, quantity: Quantity) -> float | None:
        return None if {quantity.kind, quantity.id} & self.hidden else quantity.value

    def name(self, quantity: Quantity) -> str:
        if quantity.kind == "input":
            j = quantity.place[1]
            name = self.run.labels[j] or (f"x{j}" if self.short_names else quantity.name)
            return text.shortened(name, 24)
        is_short = self.short_names and quantity.kind != "loss"
        return DEFAULT.letter(quantity.kind) if is_short else quantity.name

    def number(self, quantity: Quantity, digits: int = 0) -> str:
        if {quantity.kind, quantity.id} & self.blanks:
            return "_" * (self.working.digits + 3)
        value = self.visible(quantity)
        return "" if value is None else text.number(value, digits or self.working.digits)

    def written(self, quantity: Quantity, digits: int = 0) -> str:
        return " = ".join(filter(None, [self.name(quantity), self.number(quantity, digits)]))

    def put(self, at: Point, *lines: str, name: str = "", id: str = "", **attributes: str) -> None:
        name = name or f"text{len(self.graph.body)}"
        attributes |= {"pos": f"{at[0]:.1f},{at[1]:.1f}!", "class": id}
        self.graph.node(name, style.stacked(*lines), **attributes)

    def draw_arrow(self, before: _Column, after: _Column, weight: Quantity, scale: float) -> None:
        m, n, (_, j, k) = len(before.shown), len(after.shown), weight.place
        stroke = style.stroke(self.visible(weight), scale)
        stroke["class"] = weight.id.replace("weight", "arrow")
        self.graph.edge(before.name(k), after.name(j), **stroke)
        if m * n > _MAX_LABELLED and not self.hidden:
            self.notes["Where arrows are many, only their width shows the weights."] = None
        if m * n > _MAX_LABELLED:
            return
        # At this fraction of their length, the m·n arrows are evenly spaced, so labels fit there.
        fraction = m / (m + 1) if m <= n else 1 / (n + 1)
        (x0, y0), (x1, y1), colour = before.at[k], after.at[j], stroke["color"]
        at = (x0 + fraction * (x1 - x0), y0 + fraction * (y1 - y0))
        digits = max(2, self.working.digits - 2) if m * n > 6 and self.short_names else 0
        label = (self.number if self.short_names else self.written)(weight, digits)
        self.put(at, span(label, 16, colour), id=weight.id, color=colour, **_WEIGHT_TAG)

    def draw_column(self, column: _Column, top: float, scale: float) -> None:
        i = column.layer
        if not column.shown:
            more = span(counted(column.size, "more layer"), 16)
            self.put((column.x, column.y), span("· · ·", 30, bold=True), more)
            return
        title, about = f"hidden layer {i + self.notation.first}", "from the row above"
        if i < 0:
            title, about = "inputs", counted(column.size, "feature")
        elif not column.boxes:
            title = "output layer" if i == self.working.last else title
            about = text.shortened(f"{column.size} × {self.run.layers[i].activation}", 30)
        self.put((column.x, top), span(title, 18, bold=True), span(about, 15, style.MUTED))
        for j in column.shown:
            if column.boxes:
                self.draw_box(column, j)
            else:
                self.draw_neuron(column, j, scale)
        if rest := column.size - len(column.shown):
            below = min(y for _, y in column.at.values()) - self.radius - 34
            self.put((column.x, below), span("⋮", 20, bold=True), span(f"{rest:,} more", 16))
            if not self.hidden:
                largest = "δs" if self.backward else "outputs"
                self.notes[f"Wide layers show only their largest inputs and {largest}."] = None

    def draw_box(self, column: _Column, j: int) -> None:
        x = self.working.quantity("output", column.layer, j)
        lines = [span(self.name(x), 16, bold=True)]
        if self.room:
            lines.append(span(self.number(x), 16))
        box = style.BOXES["input"] | {"shape": "box", "width": "1"}
        self.put(column.at[j], *lines, name=column.name(j), id=x.id, **box)

    def draw_neuron(self, column: _Column, j: int, scale: float) -> None:
        i, (x, y) = column.layer, column.at[j]
        delta = self.visible(self.working.quantity("delta", i, j)) if self.backward else None
        stroke = style.stroke(delta, scale)
        circle = _CIRCLE | {key: stroke[key] for key in ("color", "penwidth")}
        circle["width"] = f"{self.radius / 36:.2f}"
        self.put((x, y), span(""), name=column.name(j), id=f"neuron-{i}-{j}", **circle)
        kinds = self.lines[1:] if self.run.layers[i].biases is None else self.lines
        y += 9.5 * len(kinds) + 7 * bool(self.room)
        number = f"{'#' if self.short_names else ''}{self.working.neuron_number(i, j)}"
        self.put((x, y), span(number, 15, style.MUTED, bold=not self.short_names))
        for row, kind in enumerate(kinds, 1):
            quantity = self.working.quantity(kind, i, j)
            colour = {"bias": style.MUTED, "delta": stroke["color"]}.get(kind, style.TEXT)
            line = span(self.written(quantity), 15, colour, bold=kind == "delta")
            self.put((x, y - 19 * row), line, id=quantity.id)

    def draw_targets(self, column: _Column) -> None:
        """What each output should be, and its class."""
        run = self.run
        for j, (x, y) in column.at.items():
            lines = {}
            if run.classes is not None:
                lines[""] = text.shortened(f"class {run.classes[j]}", 30)
            if run.targets is not None:
                target = self.working.quantity("target", column.layer, j)
                lines[target.id] = self.written(target)
            x += self.radius + 16 + 4 * max(self.room, len(lines.get("", "")), 3)
            for row, (id, line) in enumerate(lines.items()):
                self.put((x, y + 20 * ((len(lines) - 1) / 2 - row)), span(line, 16), id=id)

    def draw_loss(self) -> None:
        """The loss and, beside it, the sign of δ."""
        columns = [column for row in self.rows for column in row]
        x = max(column.x for column in columns) / 2 + self.radius
        y = min(y - 60 * (len(c.shown) < c.size) for c in columns for _, y in c.at.values())
        y -= self.radius + 34
        loss, formula = self.working.quantity("loss"), text.shortened(self.run.loss_name)
        loss = replace(loss, name=f"{loss.name} = {self.notation.translate(formula)}")
        self.put((x - 80 * self.backward, y), span(self.written(loss), 19), id="loss")
        if self.backward:
            x += 4.4 * (len(loss.name) + self.room)
            self.put((x, y), span(self.notation.definition, 19))

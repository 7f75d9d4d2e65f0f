"""Arrange boxes and arrows from left to right, in a shape that suits a slide."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from string import ascii_uppercase

import graphviz

from .. import style
from ..picture import Picture
from .groups import Group, module_title
from .outline import Box

_WIDEST = 2.8  # times the height
_SLIDE = 1100  # points: a narrower picture is legible on a slide, whatever its shape
_POINT = {"shape": "point", "width": "0.02"}
_INTO_POINT = {"minlen": "2", "arrowhead": "none", "headport": "w", "headclip": "false"}
_FROM_POINT = {"tailport": "e", "tailclip": "false"}
_CONNECTOR = {"shape": "circle", "width": "0.35", "fixedsize": "true", "class": "connector"}

Attributes = dict[str, str]
Placed = tuple[str, Group, Attributes]  # a Graphviz node: its name, its frames, its look


@dataclass
class Layout:
    """Graphviz attributes for each box and each arrow."""

    boxes: dict[Box, Attributes] = field(default_factory=dict)
    arrows: list[tuple[Box, Box, Attributes]] = field(default_factory=list)
    caption: str = ""

    def in_one_line(self) -> Picture:
        return self._picture(dict.fromkeys(self.boxes, 0))

    def for_a_slide(self) -> Picture:
        picture = self.in_one_line()
        width, height = picture.size
        if width <= max(_WIDEST * height, _SLIDE):
            return picture
        # A long strip breaks into lines, as text does, if that makes it larger on a slide.
        enough = math.ceil(math.sqrt(width / height / 1.8))
        counts = range(max(2, enough - 1), enough + 2) if width > 1.4 * _WIDEST * height else []
        broken = [self._picture(lines) for lines in map(self._lines, counts) if lines]
        best = max([picture, *broken], key=_scale_on_a_slide)
        if _scale_on_a_slide(best) > 1.2 * _scale_on_a_slide(picture):
            return best
        if width < 2 * _WIDEST * height:
            picture.graph.attr(ratio=f"{1 / _WIDEST:.3f}")
        return picture

    def _picture(self, lines: dict[Box, int]) -> Picture:
        """Graphviz may turn frames upside down. Listing their boxes backwards turns them back."""
        depth = max((len(box.group) for box in self.boxes if box.kind == "node"), default=0)
        tries = [[False], [True], [True, False]][min(depth, 2)]
        return max((Picture(self._graph(lines, way)) for way in tries), key=_neurons_in_order)

    @cached_property
    def _distance(self) -> dict[Box, int]:
        """How many columns before the result each box stands."""
        distance = dict.fromkeys(self.boxes, 0)
        for box in reversed(self.boxes):
            for source in box.sources:
                distance[source] = max(distance[source], distance[box] + 1)
        return distance

    def _columns_into_frame(self, box: Box) -> int:
        start = max(far for other, far in self._distance.items() if other.group == box.group)
        return min(max(1, start - self._distance[box]), 4)

    def _lines(self, count: int) -> dict[Box, int]:
        """The line of each box, by its distance from the result. Empty if too much would be cut."""
        distance = self._distance
        farthest = max(distance.values())
        per_line = math.ceil((farthest + 1) / count)
        lines = {box: (farthest - distance[box]) // per_line for box in self.boxes}
        of_module: dict[Group, int] = {}
        for box in reversed(self.boxes):
            if module := _frames(box)[:1]:  # a module stays whole
                lines[box] = of_module.setdefault(module, lines[box])
        for tail, head, _ in reversed(self.arrows):  # and a leaf stays beside its first user
            if not tail.sources and not _frames(tail):
                lines[tail] = lines[head]
        cut = {tail for tail, head, _ in self.arrows if lines[tail] != lines[head]}
        return lines if len(cut) <= min(3 * count, len(ascii_uppercase)) else {}

    def _graph(self, lines: dict[Box, int], backwards: bool) -> graphviz.Digraph:
        graph = graphviz.Digraph()
        gaps = ("0.25", "0.5") if len(self.boxes) <= 12 else ("0.14", "0.3")
        graph.attr(rankdir="LR", nodesep=gaps[0], ranksep=gaps[1], pad="0.2")
        if len({tail for tail, *_ in self.arrows}) == len(self.arrows):
            graph.attr(ordering="in")  # operands top to bottom. Shared ones would have to cross
        graph.attr(fontname=style.FONT, label=self.caption, labelloc="b")
        graph.attr(
            "node",
            shape="box",
            fontname=style.FONT,
            margin="0.1,0.05",
            width="1.45" if len(self.boxes) <= 12 else "1.2",
        )
        graph.attr("edge", fontname=style.FONT, color=style.NEUTRAL, arrowsize="0.7")
        if sum(head.kind == "module" and len(head.sources) > 2 for head in self.boxes) > 1:
            graph.attr(splines="line", ranksep="0.9")  # curves between full layers would tangle
            graph.attr(mclimit="0.001", remincross="false")  # keep the neurons in their order
            graph.attr("edge", tailport="e", headport="w")

        names = {box: f"n{i}" for i, box in enumerate(self.boxes)}
        nodes = {line: list[Placed]() for line in sorted(lines.values())}
        for box, look in self.boxes.items():
            nodes[lines[box]].append((names[box], _frames(box), look))
        arrows, letters, connectors = [], dict[Box, str](), set()
        for i, (tail, head, look) in enumerate(self.arrows):
            start, bare = names[tail], look | {"label": ""}
            if lines[tail] != lines[head]:  # it stops at a letter, and goes on from that letter
                if tail not in letters:
                    letters[tail] = ascii_uppercase[len(letters)]
                    shared = sum(t is tail and lines[h] != lines[t] for t, h, _ in self.arrows) > 1
                    arrows.append((start, f"{letters[tail]}{lines[tail]}", {} if shared else bare))
                for line in (lines[tail], lines[head]):
                    if (start := f"{letters[tail]}{line}") not in connectors:
                        connectors.add(start)
                        nodes[line].append((start, (), _CONNECTOR | {"label": letters[tail]}))
            if _frames(head) and _frames(head) != _frames(tail) and head.kind == "node":
                # Graphviz would lead this arrow around the frame. A point inside leads it in.
                pen = {"color": look.get("color", style.NEUTRAL), "class": look.get("class", "")}
                nodes[lines[head]].append((f"p{i}", _frames(head), _POINT | pen))
                arrows.append((start, f"p{i}", bare | _INTO_POINT))
                start = f"p{i}"
                look = look | _FROM_POINT | {"minlen": str(self._columns_into_frame(head))}
            arrows.append((start, names[head], look))
        turns = {start: turn for turn, (start, *_) in enumerate(arrows)}
        for line, members in reversed(nodes.items()):  # Graphviz stacks them from the bottom up
            part = graphviz.Digraph(f"cluster_line{line}" if len(nodes) > 1 else None)
            part.attr(label="", style="invis")
            _place(part, members[::-1] if backwards else members, turns)
            graph.subgraph(part)
        for start, end, look in arrows:
            graph.edge(start, end, **look)
        return graph


def _place(
    graph: graphviz.Digraph, nodes: list[Placed], turns: dict[str, int], depth: int = 0
) -> None:
    """Add nodes to a graph, with a frame around each module's.

    In a frame they stand in the `turns` of their arrows, so each input runs beside its weight.
    """
    if depth and all(len(frames) == depth for _, frames, _ in nodes):
        nodes = sorted(nodes, key=lambda node: -turns.get(node[0], 0))
    modules: dict[str, list[Placed]] = {}
    for name, frames, look in nodes:
        if len(frames) > depth:
            modules.setdefault(frames[depth], []).append((name, frames, look))
        else:
            graph.node(name, **look)
    for name, members in modules.items():
        frame = graphviz.Digraph(f"cluster_{members[0][0]}_{depth}")
        frame.attr(
            margin="10",
            label=f"<{style.span(module_title(name), 16, style.MUTED, bold=not depth)}>",
            style="rounded,filled",
            color="#c9d1db",
            fillcolor="#ffffff" if depth % 2 else "#f7f9fb",
            labeljust="r",
            labelloc="t",
        )
        _place(frame, members, turns, depth + 1)
        graph.subgraph(frame)


def _neurons_in_order(picture: Picture) -> int:
    """How often the title of a neuron's frame stands above the next neuron's."""
    titles = re.findall(r' y="([-\d.]+)"[^>]*>neurons\.(\d+)<', picture.svg)
    return sum(
        (float(y) < float(z)) == (int(i) < int(j))
        for (y, i), (z, j) in pairwise(titles)
        if abs(int(i) - int(j)) == 1
    )


def _scale_on_a_slide(picture: Picture) -> float:
    """Past the size at which it is easy to read, larger is no better."""
    width, height = picture.size
    return min(16 / width, 9 / height, 16 / _SLIDE)


def _frames(box: Box) -> Group:
    return box.group[:-1] if box.kind == "module" else box.group

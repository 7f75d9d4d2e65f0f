"""Arrange boxes and arrows from left to right, in a shape that suits a slide."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from string import ascii_uppercase

import graphviz

from ...symbolic import Group, edges
from .. import style
from ..picture import Picture
from ..style import Attributes
from .folding import Box
from .groups import module_title

_MAX_ASPECT = 2.8  # width / height. A picture that is a little wider is stretched to this
_WRAP_ASPECT, _WRAPPED_ASPECT = 3.9, 1.5  # past the first, it is wrapped to about the second
_LEGIBLE_WIDTH, _SHORTEST_LINE = 1100, 900  # points
_POINT = {"shape": "point", "width": "0.02"}
_INTO_POINT = {"label": "", "minlen": "2", "arrowhead": "none", "headport": "w", "headclip": "no"}
_FROM_POINT = {"tailport": "e", "tailclip": "no"}
_CONNECTOR = {"shape": "circle", "width": "0.35", "fixedsize": "true", "class": "connector"}
_FRAME = {"margin": "10", "style": "rounded,filled", "color": "#c9d1db"}

DotNodes = dict[str, tuple[Group, Attributes]]  # each name, with the frames around that node


@dataclass
class Layout:
    """Graphviz attributes for each box and each arrow."""

    boxes: dict[Box, Attributes] = field(default_factory=dict)
    arrows: list[tuple[Box, Box, Attributes]] = field(default_factory=list)
    caption: str = ""

    def in_one_line(self) -> Picture:
        return self._picture(dict.fromkeys(self.boxes, 0))

    def for_a_slide(self) -> Picture:
        """One line or, if that is too wide, several: a long graph wraps as text does."""
        picture = self.in_one_line()
        aspect = _aspect(picture)
        count = math.ceil(math.sqrt(aspect / _WRAPPED_ASPECT))
        count = min(count, math.ceil(picture.size[0] / _SHORTEST_LINE))
        if aspect > _WRAP_ASPECT and (lines := self._wrap(count)):
            picture = self._picture(lines)
        if _MAX_ASPECT < _aspect(picture) < 2 * _MAX_ASPECT:
            picture.graph.attr(ratio=f"{1 / _MAX_ASPECT:.3f}")
        return picture

    @cached_property
    def _distance(self) -> dict[Box, int]:
        """How many columns before the result each box stands."""
        return edges.steps_before_result({box: box.sources for box in self.boxes})

    def _wrap(self, count: int) -> dict[Box, int]:
        """The line of each box. Empty if too many arrows would have to change lines."""
        farthest = max(self._distance.values(), default=0)
        per_line = math.ceil((farthest + 1) / count)
        lines = {box: (farthest - self._distance[box]) // per_line for box in self.boxes}
        of_module: dict[str, int] = {}
        for box in reversed(self.boxes):
            if box.frames:  # a module stays whole
                lines[box] = of_module.setdefault(box.frames[0], lines[box])
        for tail, head, _ in sorted(self.arrows, key=lambda arrow: -lines[arrow[1]]):
            if not tail.sources and not tail.frames:  # and a leaf stays beside its first user
                lines[tail] = lines[head]
        broken = {tail for tail, head, _ in self.arrows if lines[tail] != lines[head]}
        return lines if len(broken) <= min(3 * count, len(ascii_uppercase)) else {}

    def _picture(self, lines: dict[Box, int]) -> Picture:
        names = {box: f"n{i}" for i, box in enumerate(self.boxes)}
        nodes: dict[int, DotNodes] = {line: {} for line in sorted(lines.values())}
        for box, attributes in self.boxes.items():
            nodes[lines[box]][names[box]] = (box.frames, attributes)
        arrows, letters = [], dict[Box, str]()
        for i, (tail, head, attributes) in enumerate(self.arrows):
            start = names[tail]
            if not tail.sources and self._distance[tail] > self._distance[head] + 2:
                attributes = attributes | {"weight": "0"}  # or it would pull a late time step left
            if lines[tail] != lines[head]:  # it stops at a letter, and goes on from that letter
                if tail not in letters:
                    letters[tail] = ascii_uppercase[len(letters)]
                    shared = sum(t is tail and lines[h] != lines[t] for t, h, _ in self.arrows) > 1
                    stub = {} if shared else attributes | {"label": ""}
                    arrows.append((start, f"{letters[tail]}{lines[tail]}", stub))
                for line in (lines[tail], lines[head]):
                    start = f"{letters[tail]}{line}"
                    nodes[line][start] = ((), _CONNECTOR | {"label": letters[tail]})
            if head.frames and head.frames != tail.frames and head.kind == "node":
                # Graphviz would lead this arrow around the frame. A point inside leads it in.
                inherited = {
                    key: attributes[key] for key in ("color", "class") if key in attributes
                }
                point = _POINT | {"color": style.NEUTRAL} | inherited
                nodes[lines[head]][f"p{i}"] = (head.frames, point)
                arrows.append((start, f"p{i}", attributes | _INTO_POINT))
                start = f"p{i}"
                attributes = attributes | _FROM_POINT | {"minlen": str(self._depth_in_frame(head))}
            arrows.append((start, names[head], attributes))

        graph = self._empty_graph()
        edge_order = {start: i for i, (start, *_) in enumerate(arrows)}
        for line, members in reversed(nodes.items()):  # Graphviz stacks them from the bottom up
            part = graphviz.Digraph(f"cluster_line{line}" if len(nodes) > 1 else None)
            part.attr(label="", style="invis")
            _add_nodes(part, members, edge_order)
            graph.subgraph(part)
        for start, end, attributes in arrows:
            graph.edge(start, end, **attributes)
        for upper, lower in pairwise(b for b in self.boxes if b.kind == "module" and not b.frames):
            if upper.sources.keys() == lower.sources.keys() and lines[upper] == lines[lower]:
                graph.edge(names[upper], names[lower], style="invis", minlen="0")  # in their order
        return Picture(graph)

    def _depth_in_frame(self, box: Box) -> int:
        start = max(self._distance[other] for other in self.boxes if other.group == box.group)
        return min(max(1, start - self._distance[box]), 4)

    def _empty_graph(self) -> graphviz.Digraph:
        graph = graphviz.Digraph()
        few = len(self.boxes) <= 12
        nodesep, ranksep, width = ("0.25", "0.5", "1.45") if few else ("0.14", "0.3", "1.2")
        graph.attr(rankdir="LR", nodesep=nodesep, ranksep=ranksep, pad="0.2")
        graph.attr(fontname=style.FONT, label=self.caption, labelloc="b")
        graph.attr("node", shape="box", fontname=style.FONT, margin="0.1,0.05", width=width)
        graph.attr("edge", fontname=style.FONT, color=style.NEUTRAL, arrowsize="0.7")
        if len({tail for tail, *_ in self.arrows}) == len(self.arrows):
            graph.attr(ordering="in")  # operands top to bottom. Shared ones would have to cross
        if sum(head.kind == "module" and len(head.sources) > 2 for head in self.boxes) > 1:
            graph.attr(splines="line", ranksep="0.9")  # curves between full layers would tangle
            graph.attr(mclimit="0.001", remincross="false")  # keep the neurons in their order
            graph.attr("edge", tailport="e", headport="w")
        return graph


def _aspect(picture: Picture) -> float:
    """Width / height, or 1 for a picture so narrow that it is legible whatever its shape."""
    width, height = picture.size
    return width / height if width > _LEGIBLE_WIDTH else 1.0


def _add_nodes(
    graph: graphviz.Digraph, nodes: DotNodes, edge_order: dict[str, int], depth: int = 0
) -> None:
    """Add nodes to a graph, with a frame around each module's."""
    names = list(nodes)
    if depth and all(len(frames) == depth for frames, _ in nodes.values()):
        names.sort(key=lambda name: -edge_order.get(name, 0))  # each input runs beside its weight
    modules: dict[str, DotNodes] = {}
    for name in names:
        frames, attributes = nodes[name]
        if len(frames) > depth:
            modules.setdefault(frames[depth], {})[name] = nodes[name]
        else:
            graph.node(name, **attributes)
    for module, members in modules.items():
        frame = graphviz.Digraph(f"cluster_{next(iter(members))}_{depth}")
        title = style.span(module_title(module), 16, style.MUTED, bold=not depth)
        frame.attr(label=f"<{title}>", labeljust="r", labelloc="t")
        frame.attr(fillcolor="#ffffff" if depth % 2 else "#f7f9fb", **_FRAME)
        _add_nodes(frame, members, edge_order, depth + 1)
        graph.subgraph(frame)

"""Arrange boxes and arrows from left to right, in a shape that suits a slide."""

import math
from dataclasses import dataclass, field
from string import ascii_uppercase

import graphviz

from . import style
from .outline import Box
from .picture import Picture
from .roles import Group
from .text import printable, shortened

_WIDEST = 2.8  # times the height
_SLIDE = 1100  # points: a narrower picture is legible on a slide, whatever its shape
_POINT = {"shape": "point", "width": "0.02"}
_INTO_POINT = {"arrowhead": "none", "headport": "w", "headclip": "false"}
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

    def picture(self) -> Picture:
        picture = Picture(self._graph(dict.fromkeys(self.boxes, 0)))
        width, height = picture.size
        if width <= max(_WIDEST * height, _SLIDE):
            return picture
        # A long strip breaks into lines, as text does, if that makes it larger on a slide.
        enough = math.ceil(math.sqrt(width / height / 1.8))
        counts = [enough, enough + 1] if width > 1.4 * _WIDEST * height else []
        broken = [Picture(self._graph(lines)) for lines in map(self._lines, counts) if lines]
        best = max([picture, *broken], key=_scale_on_a_slide)
        if best is not picture:
            return best
        if width < 2 * _WIDEST * height:
            picture.graph.attr(ratio=f"{1 / _WIDEST:.3f}")
        return picture

    def _lines(self, count: int) -> dict[Box, int]:
        """The line of each box, by its distance from the result. Empty if too much would be cut."""
        distance = dict.fromkeys(self.boxes, 0)
        for box in reversed(self.boxes):
            for source in box.sources:
                distance[source] = max(distance[source], distance[box] + 1)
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

    def _graph(self, lines: dict[Box, int]) -> graphviz.Digraph:
        graph = graphviz.Digraph()
        gaps = ("0.25", "0.5") if len(self.boxes) <= 12 else ("0.14", "0.3")
        graph.attr(rankdir="LR", ordering="in", nodesep=gaps[0], ranksep=gaps[1], pad="0.2")
        graph.attr(fontname=style.FONT, label=self.caption, labelloc="b")
        graph.attr("node", shape="box", fontname=style.FONT, margin="0.1,0.05", width="1.2")
        graph.attr("edge", fontname=style.FONT, color=style.NEUTRAL, arrowsize="0.7")
        if any(name.startswith("neurons.") for box in self.boxes for name in box.group):
            graph.attr(mclimit="0.001", remincross="false")  # keep the neurons in their order
        if sum(head.kind == "module" and len(head.sources) > 2 for head in self.boxes) > 1:
            graph.attr(splines="line", ranksep="0.9")  # curves between full layers would tangle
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
                    arrows.append((start, f"{letters[tail]}{lines[tail]}", bare))
                for line in (lines[tail], lines[head]):
                    if (start := f"{letters[tail]}{line}") not in connectors:
                        connectors.add(start)
                        nodes[line].append((start, (), _CONNECTOR | {"label": letters[tail]}))
            if _frames(head) and _frames(head) != _frames(tail) and head.kind == "node":
                # Graphviz would lead this arrow around the frame. A point inside leads it in.
                pen = {"color": look.get("color", style.NEUTRAL), "class": look.get("class", "")}
                nodes[lines[head]].append((f"p{i}", _frames(head), _POINT | pen))
                arrows.append((start, f"p{i}", bare | _INTO_POINT))
                start, look = f"p{i}", look | _FROM_POINT
            arrows.append((start, names[head], look))
        # Graphviz stacks lines, and what is in frames, from the bottom up.
        framed = any(box.group and box.kind == "node" for box in self.boxes)
        for line, members in reversed(nodes.items()):
            part = graphviz.Digraph(f"cluster_line{line}" if len(nodes) > 1 else None)
            part.attr(label="", style="invis")
            _place(part, members[::-1] if framed else members, 0)
            graph.subgraph(part)
        for start, end, look in arrows:
            graph.edge(start, end, **look)
        return graph


def _place(graph: graphviz.Digraph, nodes: list[Placed], depth: int) -> None:
    """Add nodes to a graph, with a frame around each module's."""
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
        _place(frame, members, depth + 1)
        graph.subgraph(frame)


def _scale_on_a_slide(picture: Picture) -> float:
    width, height = picture.size
    return min(16 / width, 9 / height)


def _frames(box: Box) -> Group:
    return box.group[:-1] if box.kind == "module" else box.group


def module_title(name: str) -> str:
    return shortened(printable(f"layer {name}" if name[0].isdigit() else name))

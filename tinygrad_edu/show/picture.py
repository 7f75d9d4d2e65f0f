"""`Picture`: a Graphviz graph that renders itself with the Graphviz inside pygraphviz."""

import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import graphviz
import pygraphviz

from ..validation import checked_number
from . import output

_MAX_PNG_SIDE = 8000  # pixels
_NOTEBOOK_WIDTH = 600  # points: what a cell has room for on a laptop
_graphviz_lock = threading.Lock()  # Graphviz keeps global state


class Picture:
    """A drawing. It shows itself in a notebook, and `save` writes it to a file.

    `graph` is a `graphviz.Digraph`. Changes to it reach `svg` and `save`.
    """

    def __init__(self, graph: graphviz.Digraph) -> None:
        self.graph = graph

    @property
    def svg(self) -> str:
        """The picture as one `<svg>` element."""
        return _svg(self.graph.source)

    @property
    def size(self) -> tuple[float, float]:
        """Width and height, in points."""
        width, height = re.findall(r'(?:width|height)="([\d.]+)pt"', self.svg)[:2]
        return float(width), float(height)

    def save(self, path: output.FilePath, dpi: float = 192) -> None:
        """Write a `.svg`, `.png`, `.pdf` or `.dot` file. `dpi` is the resolution of a PNG."""
        checked_number("dpi", dpi, at_least=1)
        formats = {
            ".svg": lambda: self.svg,
            ".png": lambda: self._png(dpi),
            ".pdf": lambda: _render(self.graph.source, "pdf"),
            ".dot": lambda: self.graph.source,
        }
        output.save(path, formats)

    def _png(self, dpi: float) -> bytes:
        dpi = min(dpi, 72 * _MAX_PNG_SIDE / max(self.size))
        return _render(self.graph.source, "png", dpi=str(dpi))

    def _repr_svg_(self) -> str:
        if self.size[0] <= _NOTEBOOK_WIDTH:
            return self.svg.replace("<svg ", '<svg style="max-width: 100%; height: auto" ', 1)
        # JupyterLab shows an SVG as an <img>, which fits its cell only if it has no fixed size.
        return re.sub(r' width="[^"]*" height="[^"]*"', "", self.svg, count=1)

    def _repr_png_(self) -> bytes:
        """A notebook that is not yet trusted shows no SVG, and takes this."""
        return self._png(dpi=96)

    def __repr__(self) -> str:
        return "<Picture: show it in a notebook, or .save() it as .svg, .png, .pdf or .dot>"


@lru_cache(maxsize=4)  # `draw` measures a layout, and then the user asks for it
def _svg(source: str) -> str:
    svg = _render(source, "svg").decode()
    # Titles would pop up as "n12", and ids would clash between two pictures on one page.
    svg = re.sub(r"<!--.*?-->\n|<title>.*?</title>\n", "", svg[svg.index("<svg") :], flags=re.S)
    return re.sub(r'<g id="(graph|node|edge|clust)\d+"', "<g", svg)


def _render(source: str, format: str, **attributes: str) -> bytes:
    with _graphviz_lock, _without_fontconfig_warnings():
        graph = pygraphviz.AGraph(string=source)
        graph.graph_attr.update(attributes)
        return graph.draw(format=format, prog="dot")  # a graph's own `layout` comes first


@contextmanager
def _without_fontconfig_warnings() -> Iterator[None]:
    """The wheel's Fontconfig is older than most systems' font settings, and complains of them.

    It writes from C, past `sys.stderr`. Whatever else arrives there meanwhile is passed on.
    """
    with tempfile.TemporaryFile() as caught, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(caught.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
            caught.seek(0)
            stderr.writelines(line for line in caught if not line.startswith(b"Fontconfig"))

"""One style for every picture.

Blue and vermilion are Okabe and Ito's colours, which colour-blind readers can tell apart. In
print the sign survives too, because a negative line is dashed.
"""

from collections.abc import Iterable
from html import escape

import numpy as np

from ..engine import Numeric

Attributes = dict[str, str]  # of a Graphviz node or edge

FONT = "Arial,Liberation Sans,Helvetica,sans-serif"  # of equal widths, so an SVG fits anywhere
TEXT, MUTED, NEUTRAL = "#1b2430", "#566170", "#8b95a3"
POSITIVE, NEGATIVE, MIXED, NOT_A_NUMBER = "#0072b2", "#d55e00", "#6b5b95", "#000000"
SERIES = (POSITIVE, NEGATIVE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", TEXT, "#b8a900")

BOXES = {
    "input": {"style": "filled", "fillcolor": "#ffffff", "color": MUTED},
    "parameter": {"style": "filled", "fillcolor": "#fff3c4", "color": "#8a6d00", "penwidth": "2.5"},
    "result": {"style": "filled,rounded", "fillcolor": "#e8edf3", "color": NEUTRAL},
    "folded": {"shape": "box3d", "style": "filled", "fillcolor": "#e8edf3", "margin": "0.16,0.11"},
    "left out": {"style": "dashed,rounded", "color": MUTED},
}


def colour(data: Numeric) -> str:
    """The colour of a gradient's or a weight's sign."""
    if data is None or not np.any(data):
        return NEUTRAL
    if np.isnan(data).any():
        return NOT_A_NUMBER
    if np.min(data) >= 0:
        return POSITIVE
    return NEGATIVE if np.max(data) <= 0 else MIXED


def text_colour(color: str) -> str:
    """Text needs more contrast than a line does."""
    return {NEUTRAL: MUTED, NEGATIVE: "#b84d00"}.get(color, color)


def magnitude(data: Numeric) -> float:
    return 0.0 if data is None else float(np.max(np.abs(data), initial=0.0))


def largest(many: Iterable[Numeric]) -> float:
    """The largest finite size among numbers or arrays: the one that gets the thickest line."""
    return max(filter(np.isfinite, map(magnitude, many)), default=0.0)


def line_style(color: str) -> str:
    return {NEGATIVE: "dashed", NOT_A_NUMBER: "dotted"}.get(color, "solid")


def stroke(data: Numeric, scale: float) -> Attributes:
    """A line whose colour and dashes give the sign of `data`, and whose width gives its size."""
    size, color = magnitude(data), colour(data)
    fraction = size / scale if size < scale else float(size != 0)
    return {
        "color": color,
        "arrowsize": f"{0.75 - 0.3 * fraction**0.5:.2f}",  # Graphviz enlarges it with the width
        "penwidth": f"{1 + 2.6 * fraction**0.5:.2f}",
        "style": line_style(color),
    }


# --- Graphviz's HTML-like labels ---


def span(text: str, size: float = 14, color: str = TEXT, bold: bool = False) -> str:
    text = escape(text or " ").replace("\\", "\\\\")  # Graphviz would read \N as the node's name
    color = text_colour(color)
    return f'<font point-size="{size}" color="{color}">{f"<b>{text}</b>" if bold else text}</font>'


def cell(content: str, **attributes: object) -> str:
    options = "".join(f' {name}="{value}"' for name, value in attributes.items())
    return f"<td{options}>{content}</td>"


def table(rows: Iterable[str], padding: int = 1, spacing: int = 0, frame: str = "") -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    frame = frame or 'border="0"'
    return (
        f'<table {frame} cellborder="0" cellspacing="{spacing}" cellpadding="{padding}">'
        f"{body}</table>"
    )


def centred(content: str) -> str:
    """Graphviz shares spare width among all cells. Empty ones keep `content` from stretching."""
    spare = cell("") * 12
    return table([spare + cell(content) + spare], padding=0)


def on_arrow(text: str, size: float = 14) -> str:
    """An arrow's label, with room to keep clear of the line."""
    return f"<{table([cell(span(text, size))], padding=3)}>"


def stacked(*lines: str) -> str:
    """A whole label, of centred lines."""
    return f"<{table(map(cell, lines))}>"

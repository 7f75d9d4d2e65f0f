"""The legend and the notes under a picture."""

from collections.abc import Iterable, Sequence

from ..engine import Numeric
from . import style
from .style import cell, span, table

_SIZE = 12


def words(text: str) -> str:
    return cell(span(text, _SIZE, style.MUTED))


def box(kind: str) -> str:
    """A sample of one kind of box."""
    box = style.BOXES[kind]
    frame = f'border="{int(float(box.get("penwidth", 1)))}" color="{box["color"]}"'
    frame += f' bgcolor="{box["fillcolor"]}"'
    if "rounded" in box["style"]:
        frame += ' style="rounded"'
    return cell(table([cell(span(f" {kind} ", _SIZE))], padding=2, frame=frame))


def signs(drawn: Iterable[Numeric], noun: str) -> list[str]:
    """A sample of each kind of line that was drawn."""
    used = set(map(style.colour, drawn))
    meanings = {
        style.POSITIVE: f"{noun} > 0",
        style.NEGATIVE: f"{noun} < 0",
        style.MIXED: "both signs",
        style.NOT_A_NUMBER: "NaN",
    }
    return [_line(color, meaning) for color, meaning in meanings.items() if color in used]


def _line(color: str, meaning: str) -> str:
    solid = style.line_style(color) == "solid"
    pieces = [(22, color)] if solid else [(9, color), (4, "white"), (9, color)]
    dashes = (cell("", width=w, height=3, fixedsize="true", bgcolor=c) for w, c in pieces)
    sample = cell(table(["".join(dashes)], padding=0))
    return cell(table([sample + cell(span(f" {meaning}", _SIZE, color))], padding=0))


def caption(key: Sequence[str], notes: Sequence[str]) -> str:
    lines = [span(note, 14) for note in notes]
    if key:
        lines.append(style.centred(table(["".join(key)], spacing=8)))
    return style.stacked(span(" ", 8), *lines) if lines else ""

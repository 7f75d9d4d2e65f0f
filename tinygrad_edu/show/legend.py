"""The key and the notes under a picture."""

from collections.abc import Iterable, Sequence
from typing import Any

from . import style
from .style import cell, span, table

_SIZE = 12


def words(text: str) -> str:
    return cell(span(text, _SIZE, style.MUTED))


def box(kind: str) -> str:
    """A sample of one kind of box."""
    look = style.BOXES[kind]
    frame = f'border="{int(float(look.get("penwidth", 1)))}" color="{look["color"]}"'
    frame += f' bgcolor="{look["fillcolor"]}"' + ' style="rounded"' * ("rounded" in look["style"])
    return cell(table([cell(span(f" {kind} ", _SIZE))], padding=2, frame=frame))


def signs(drawn: Iterable[Any], noun: str) -> list[str]:
    """A sample of each kind of line that was drawn."""
    used = set(map(style.colour, drawn))
    samples = {
        style.POSITIVE: f"━━ {noun} > 0",
        style.NEGATIVE: f"╍╍ {noun} < 0",
        style.MIXED: "━━ both signs",
        style.BROKEN: "┅┅ NaN",
    }
    return [cell(span(sample, _SIZE, ink)) for ink, sample in samples.items() if ink in used]


def caption(key: Sequence[str], notes: Sequence[str], headline: str = "") -> str:
    lines = [span(headline, 19)] * bool(headline) + [span(note, 14) for note in notes]
    if key:
        lines.append(table(["".join(key)], spacing=8))
    return style.stacked(span(" ", 4), *lines) if lines else ""

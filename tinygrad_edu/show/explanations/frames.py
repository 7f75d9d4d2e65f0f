"""What the stepper's page is made of. Python works out every number and sentence here, and the
scripts in `web/stepper` only show them.
"""

from dataclasses import asdict, dataclass, field

from .. import style, web
from ..documents import STEPPER_TITLE, Equation
from .quiz import Question

# For each colour of the pictures, the page's CSS has a variable that follows the theme.
_VARIABLES = {
    "text": (style.TEXT, style.NOT_A_NUMBER, "black"),
    "muted": (style.MUTED,),
    "neutral": (style.NEUTRAL,),
    "positive": (style.POSITIVE,),
    "negative": (style.NEGATIVE, style.text_colour(style.NEGATIVE)),
    "mixed": (style.MIXED,),
    "background": ("white", "#ffffff"),
    "panel": ("#f7f9fb", "#f1f4f8"),
    "border": ("#c9d1db",),
    "control": (style.BOXES["result"]["fillcolor"],),
    "parameter": (style.BOXES["parameter"]["fillcolor"],),
    "parameter-border": (style.BOXES["parameter"]["color"],),
}
_THEMED = {colour: f"var(--{name})" for name, colours in _VARIABLES.items() for colour in colours}


@dataclass
class Change:
    """A new `text` for one `line` of a piece of the picture, a new `stroke`, or both.

    `piece` is a class in the SVG. While the quiz asks for the number, the line reads `asked`.
    """

    piece: str
    line: int | None = None
    text: str = ""
    asked: str = ""
    colour: str = style.TEXT
    stroke: style.Attributes | None = None


@dataclass
class Frame:
    """One step. `rows` fill the panel. The `active` pieces are highlighted, its subject first."""

    phase: str
    title: str
    rows: list[Equation]
    active: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)


def fragment(svg: str, frames: list[Frame], legend: str) -> str:
    """The stepper on a picture. The last frame is the summary, and shows the `legend`."""
    data = {"frames": list(map(asdict, frames)), "legend": legend, "colours": _THEMED}
    return web.fragment("stepper", STEPPER_TITLE, data, svg=svg)

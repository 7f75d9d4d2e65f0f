"""What a check hands back: a verdict that reads well in a terminal and in a notebook.

All text is ASCII, apart from the user's labels, so that it prints in any encoding.
"""

import textwrap
from dataclasses import dataclass, field

import numpy as np

from ..engine import Node, Numeric
from ..phrases import listed
from ..symbolic import describe


class Readable:
    """Prints as a headline with paragraphs under it. A line that is indented is left as it is."""

    status: str

    @property
    def ok(self) -> bool:
        return self.status in ("pass", "healthy")

    def __bool__(self) -> bool:
        return self.ok

    def paragraphs(self) -> list[str]:
        raise NotImplementedError

    def __str__(self) -> str:
        headline, *rest = self.paragraphs()
        lines = [_wrapped(headline, "")]
        lines += [text if text.startswith(" ") else _wrapped(text, "  ") for text in rest if text]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from html import escape  # here, to keep `import tinygrad_edu` quick

        headline, _, rest = escape(str(self)).partition("\n")
        colour = "#c62828" if self.status in ("fail", "broken") else "#b26a00"
        colour = "#2e7d32" if self.ok else colour
        style = f"border-left: 4px solid {colour}; padding-left: 0.8em; white-space: pre-wrap"
        return f'<pre style="{style}"><b>{headline}</b>\n{rest}</pre>'


def _wrapped(text: str, indent: str) -> str:
    return textwrap.fill(
        text,
        92,
        initial_indent=indent,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


@dataclass(repr=False)
class Report(Readable):
    """The verdict of `gradcheck` or `check_engine`. It is true if the check passed.

    `status` is "pass", "fail" or "inconclusive". After a failure, `kind` is the kind of mistake,
    and `op` is the name of the op at fault, if one is. `results` has a report for each part, such
    as each input, by name. Those may also be "unchecked".
    """

    status: str
    summary: str
    details: tuple[str, ...] = ()
    op: str | None = None
    kind: str | None = None
    results: dict[str, "Report"] = field(default_factory=dict)

    def paragraphs(self) -> list[str]:
        verdict = self.status.upper() + (f" ({self.kind})" if self.kind else "")
        return [f"{verdict}: {self.summary}", *self.details]


def overview(results: dict[str, Report]) -> list[str]:
    """A table of the names in `results`, with a row for each verdict."""
    words = {"pass": "right", "fail": "wrong", "unchecked": "not checked"}
    rows: dict[str, list[str]] = {}
    for name, report in results.items():
        verdict = words.get(report.status, report.status)
        rows.setdefault(verdict + (f" ({report.kind})" if report.kind else ""), []).append(name)
    width = max(map(len, rows))
    fit = max(70 * len(results) // len(", ".join(results) + ", "), 1)  # names on one line
    return [f"    {verdict:<{width}}  {listed(names, fit)}" for verdict, names in rows.items()]


def name_of(node: Node, default: str = "") -> str:
    """The name of a node. Every report gets its names from here."""
    return str(node.label) or default


def origin(node: Node) -> str:
    """Where an operand came from, or "" for a leaf with no name."""
    return f"the result of {describe(node)}" if node.op else name_of(node) and describe(node)


def number(value: Numeric) -> str:
    return f"{float(value) + 0.0:.7g}"  # adding 0 turns −0 into 0


def index_text(element: int, shape: tuple[int, ...]) -> str:
    """`[1, 2]` for a flat index, and nothing for a single number."""
    return str([int(i) for i in np.unravel_index(element, shape)]) if shape else ""

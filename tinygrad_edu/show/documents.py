"""Sections of equations, laid out as text, Markdown or LaTeX."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

from ..symbolic import text
from . import output, web

STEPPER_TITLE = "Backpropagation, step by step"
_LATEX_LINE = 75  # characters, about
_CJK = re.compile("[\u2e80-\ud7ff\uf900-\ufaff\uff00-\uffef]+")
_PREAMBLE = r"""% Typeset with xelatex.
\documentclass[fleqn]{article}
\usepackage[margin=2cm]{geometry}
\usepackage{amsmath,graphicx}
\usepackage[no-math]{fontspec}
\IfFontExistsTF{DejaVu Serif}{\setmainfont{DejaVu Serif}[Scale=0.88]}{}
\IfFontExistsTF{Noto Serif CJK SC}{\newfontfamily\cjk{Noto Serif CJK SC}}{\def\cjk{}}
\allowdisplaybreaks
\setlength{\jot}{5pt}
\begin{document}
"""


@dataclass
class Equation:
    """`sides` are all equal. `role` says what they are: "value", "local", "chain", and so on."""

    role: str
    sides: list[str]

    def __post_init__(self) -> None:
        self.sides = [side for side, _ in groupby(self.sides)]  # never "= 2 = 2"

    def __str__(self) -> str:
        return " = ".join(self.sides)


@dataclass
class Section:
    """A heading over items of one or more equations. After a `start`, the items are numbered."""

    title: str
    items: list[list[Equation]]
    start: Equation | None = None
    has_more: bool = False  # some items are left out

    @classmethod
    def of(cls, title: str, equations: Iterable[Equation]) -> "Section":
        return cls(title, [[equation] for equation in equations])


class Document:
    """What can be printed, and has `markdown`, `latex` and perhaps `html` to paste elsewhere."""

    if TYPE_CHECKING:  # a subclass has them as properties

        def __getattr__(self, name: str) -> str: ...

    def save(self, path: output.FilePath) -> None:
        """Write a `.txt`, `.md` or `.tex` file (for XeLaTeX), or the stepper as `.html`."""
        formats = {
            ".md": lambda: self.markdown,
            ".tex": lambda: latex_document(self.latex),
            ".txt": lambda: f"{self}\n",
        }
        if hasattr(type(self), "html"):  # a derivation has no stepper
            formats[".html"] = lambda: web.document(STEPPER_TITLE, self.html)
        output.save(path, formats)


def as_text(sections: Sequence[Section], width: float = math.inf) -> str:
    """In a section with no `start`, an equation longer than `width` gets a line for each side."""
    lines = []
    for section in sections:
        lines.append(section.title)
        if section.start is None:
            for (equation,) in section.items:
                name, *sides = equation.sides
                gap = f"\n  {' ' * len(name)} = " if len(str(equation)) > width else " = "
                lines.append(f"  {name} = {gap.join(sides)}" if sides else f"  {name}")
        else:
            lines.append(f"  start: {section.start}")
            indent = len(str(len(section.items))) + 3
            for count, item in enumerate(section.items, 1):
                for row, equation in enumerate(item):
                    lead = "" if row else f"{count}."
                    lines.append(f"{lead:>{indent}} {equation.role + ':':<8}{equation}")
        if section.has_more:
            lines.append("  … and more. Use print() or .save() for all of it.")
        lines.append("")
    return "\n".join(lines[:-1])


def as_markdown(sections: Sequence[Section], is_latex: bool = False) -> str:
    def written(equation: Equation) -> str:
        return f"${equation}$" if is_latex else text.markdown(str(equation))

    lines = []
    for section in sections:
        lines += [f"### {section.title}", ""]
        if section.start is None:
            lines += [f"- {written(equation)}" for (equation,) in section.items]
        else:
            lines += [f"Start: {written(section.start)}", ""]
            for count, item in enumerate(section.items, 1):
                rows = (f"*{equation.role}:* {written(equation)}" for equation in item)
                line_break = "  \n" + " " * len(f"{count}. ")
                lines.append(f"{count}. {line_break.join(rows)}")
        lines.append("")
    return "\n".join(lines)


def aligned(sides: Sequence[str], new_line: str = r" \\ ") -> str:
    """LaTeX with a & before the =. A long equation gets a line for each side."""
    name, *others = sides
    gap = f"{new_line}&= " if is_long(" = ".join(sides)) else " = "
    return f"{name} &= {gap.join(others)}"


def is_long(latex: str) -> bool:
    return text.latex_length(latex) > _LATEX_LINE


def _in_lines(latex: str) -> str:
    """In a paragraph TeX breaks a long sum into lines, but never between \\left and \\right."""
    latex = re.sub(r"\\(l)eft\b|\\(r)ight\b", r"\\big\1\2", latex)
    return rf"\parbox[t]{{0.75\linewidth}}{{\raggedright$\displaystyle {latex}$\strut}}"


def _latex_row(lead: str, equation: Equation) -> str:
    if len(equation.sides) == 1:  # a list of shapes
        return rf"&{lead} & \text{{{equation.role}}} &: {equation}"
    sides = [_in_lines(side) if is_long(side) else side for side in equation.sides]
    return f"&{lead} & " + aligned(sides, r" \\* && ")


def as_latex(sections: Sequence[Section]) -> str:
    parts = []
    for section in sections:
        rows = [_latex_row(r"\text{start}\quad", section.start)] if section.start else []
        for count, (first, *others) in enumerate(section.items, 1):
            lines = [_latex_row(rf"\text{{{count}.}}" if section.start else "", first)]
            rows.append(" \\\\\n".join(lines + [_latex_row("", other) for other in others]))
        title = section.title.replace("×", r"$\times$")
        parts.append(rf"\subsection*{{{title}}}")
        gap = " \\\\[1.5ex]\n" if section.start else " \\\\\n"
        for first_row in range(0, len(rows), 100):  # TeX holds a whole block in its memory
            body = gap.join(rows[first_row : first_row + 100])
            parts.append(f"\\begin{{alignat*}}{{2}}\n{body}\n\\end{{alignat*}}")
    return "\n".join(parts) + "\n"


def latex_document(body: str) -> str:
    body = _CJK.sub(lambda run: rf"\mbox{{\cjk {run[0]}}}", body)
    return f"{_PREAMBLE}{body}\\end{{document}}\n"

"""Lay an explanation's equations out as text, Markdown or LaTeX."""

import re
from dataclasses import dataclass

from ...symbolic import text
from .equations import Equation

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
class Section:
    """A heading over items of one or more equations. After a `start`, the items are numbered."""

    title: str
    items: list[list[Equation]]
    length: int  # with the items that are left out
    start: Equation | None = None


def as_text(sections: list[Section]) -> str:
    lines = []
    for section in sections:
        lines.append(section.title)
        if section.start is None:
            lines += [f"  {equation}" for (equation,) in section.items]
        else:
            lines.append(f"  start: {section.start}")
            width = len(str(len(section.items))) + 3
            for count, item in enumerate(section.items, 1):
                for row, equation in enumerate(item):
                    lead = "" if row else f"{count}."
                    lines.append(f"{lead:>{width}} {equation.role + ':':<8}{equation}")
        if len(section.items) < section.length:
            lines.append("  … and more. Use print() or .save() for all of it.")
        lines.append("")
    return "\n".join(lines[:-1])


def as_markdown(sections: list[Section], math: bool) -> str:
    def written(equation: Equation) -> str:
        return f"${equation}$" if math else text.markdown(str(equation))

    lines = []
    for section in sections:
        lines += [f"### {section.title}", ""]
        if section.start is None:
            lines += [f"- {written(equation)}" for (equation,) in section.items]
        else:
            lines += [f"Start: {written(section.start)}", ""]
            for count, item in enumerate(section.items, 1):
                rows = (f"*{equation.role}:* {written(equation)}" for equation in item)
                lines.append(f"{count}. " + f"  \n{' ' * len(f'{count}. ')}".join(rows))
        lines.append("")
    return "\n".join(lines)


def as_latex(sections: list[Section]) -> str:
    def row(lead: str, equation: Equation) -> str:
        first, *others = equation.sides
        if not others:  # a list of shapes
            return rf"&{lead} & \text{{{equation.role}}} &: {first}"
        width = len(re.sub(r"\\[a-z]+|[{}^_ ]", "", str(equation)))  # about, in characters
        long = width > 75  # then each side gets a line
        return rf"&{lead} & {first} &= " + (r" \\ && &= " if long else " = ").join(others)

    parts = []
    for section in sections:
        rows = [row(r"\text{start}\quad", section.start)] if section.start else []
        for count, item in enumerate(section.items, 1):
            leads = [rf"\text{{{count}.}}" if section.start else ""] + [""] * (len(item) - 1)
            rows.append(" \\\\\n".join(map(row, leads, item)))
        title = section.title.replace("×", r"$\times$")
        parts.append(rf"\subsection*{{{title}}}")
        gap = " \\\\[1.5ex]\n" if section.start else " \\\\\n"
        for first in range(0, len(rows), 100):  # TeX holds a whole block in its memory
            body = gap.join(rows[first : first + 100])
            parts.append(f"\\begin{{alignat*}}{{2}}\n{body}\n\\end{{alignat*}}")
    return "\n".join(parts) + "\n"


def latex_document(body: str) -> str:
    body = _CJK.sub(lambda run: rf"\mbox{{\cjk {run[0]}}}", body)
    return f"{_PREAMBLE}{body}\\end{{document}}\n"

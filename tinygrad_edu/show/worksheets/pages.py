"""Lay the pages of a worksheet out, as HTML and as LaTeX."""

import re
from collections.abc import Iterable
from hashlib import sha256
from html import escape
from pathlib import Path
from typing import NamedTuple

from .. import documents
from ..documents import Equation, Section
from ..picture import Picture
from .exercise import Exercise

_STYLE = Path(__file__).with_name("pages.css")
_PICTURES = "worksheet-pictures"


class Page(NamedTuple):
    number: int
    is_key: bool
    exercise: Exercise
    picture: Picture
    rounding: str

    @property
    def title(self) -> str:
        return f"Backpropagation, variant {self.number}" + (": answer key" if self.is_key else "")

    @property
    def task(self) -> str:
        *others, last = (f"the {kind}" for kind in self.exercise.answers)
        asked = f"{', '.join(others)} and {last}" if others else last
        return f"Compute {asked}. {self.rounding}".strip()

    @property
    def working(self) -> list[Section]:
        return [section for section in self.exercise.working if section.items and self.is_key]


def _blanks(answer: str, blank: str) -> str:
    """A blank in place of each number, be it alone or in a matrix."""
    return re.sub(r"[-−]?\d[\d.]*(e[-−]?\d+| \\cdot 10\^\{-?\d+\})?", lambda _: blank, answer)


# --- HTML ---


def html_document(pages: Iterable[Page], is_key: bool) -> str:
    title = "Answer key" if is_key else "Worksheet"
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    body = html_fragment(pages)
    return f'<!doctype html>\n<html lang="en">\n{head}<title>{title}</title>\n{body}\n</html>\n'


def html_fragment(pages: Iterable[Page]) -> str:
    return "\n".join([f"<style>{_STYLE.read_text(encoding='utf-8')}</style>", *map(_html, pages)])


def _html(page: Page) -> str:
    def listed(title: str, kind: str, items: Iterable[str]) -> str:
        entries = "".join(f"<li>{item}</li>" for item in items)
        return f'<h2>{escape(title)}</h2><ul class="{kind}">{entries}</ul>'

    def written(equation: Equation) -> str:
        return escape(str(equation))

    def question(equation: Equation) -> str:
        name, answer = equation.sides[0], equation.sides[-1]
        return (
            written(equation) if page.is_key else f"{escape(name)} = {_blanks(answer, '<u></u>')}"
        )

    exercise = page.exercise
    parts = [
        f"<header><h1>{page.title}</h1>{'' if page.is_key else '<p>Name: <u></u></p>'}</header>",
        f"<p>{page.task}</p>",
        listed("Given", "given", map(written, exercise.given)),
        listed("Formulas", "formulas", map(written, exercise.formulas)),
        f"<figure>{page.picture.svg}</figure>",
    ]
    for kind, answers in exercise.answers.items():
        parts.append(listed(kind.capitalize(), "answers", map(question, answers)))
    for section in page.working:
        items = [[section.start], *section.items] if section.start else section.items
        steps = ("<br>".join(written(line) for line in item) for item in items)
        parts.append(listed(f"Working: {section.title.lower()}", "working", steps))
    room = "" if page.is_key else '<div class="room">Working</div>'
    # The last two classes keep a notebook from typesetting a label such as $x$.
    classes = "backprop-sheet tex2jax_ignore mathjax_ignore"
    return f'<article class="{classes}">{"".join(parts)}{room}</article>'


# --- LaTeX ---


def latex_document(pages: Iterable[Page], folder: Path) -> str:
    """It also writes each picture, under a name made from its content, into a subfolder."""
    bodies = []
    for page in pages:
        name = f"{_PICTURES}/{sha256(page.picture.graph.source.encode()).hexdigest()[:12]}.pdf"
        (folder.expanduser() / _PICTURES).mkdir(exist_ok=True)
        page.picture.graph.attr(margin="0")
        page.picture.save(folder / name)
        bodies.append(_latex(page, name))
    return documents.latex_document("\\pagestyle{empty}\n" + "\\newpage\n".join(bodies))


def _latex(page: Page, picture: str) -> str:
    def listed(title: str, items: Iterable[str]) -> str:
        entries = " \\hspace{1.5em plus 1em}\n".join(rf"\mbox{{${item}$}}" for item in items)
        spacing = r"\raggedright\lineskip=7pt\lineskiplimit=7pt"
        return rf"\par\smallskip{{{spacing}\textbf{{{title}}}\quad {entries}\par}}"

    def question(equation: Equation) -> str:
        blanks = _blanks(equation.sides[-1], r"\rule[-1ex]{0pt}{4ex}\rule[-1ex]{4.5em}{0.4pt}")
        return str(equation) if page.is_key else f"{equation.sides[0]} = {blanks}"

    exercise, size = page.exercise, page.picture.size
    scale = min(0.8, 490 / size[0], 260 / size[1])  # in points: the room on a page
    parts = [
        rf"\noindent{{\Large\bfseries {page.title}}}",
        "" if page.is_key else r"\hfill Name: \rule[-0.5ex]{15em}{0.4pt}",
        rf"\par\bigskip\noindent {page.task}",
        listed("Given", map(str, exercise.given)),
        listed("Formulas", map(str, exercise.formulas)),
        rf"\begin{{center}}\includegraphics[scale={scale:.3f}]{{{picture}}}\end{{center}}",
        *(listed(kind.capitalize(), map(question, v)) for kind, v in exercise.answers.items()),
    ]
    if page.is_key:
        return "\n".join([*parts, documents.as_latex(page.working)])
    return "\n".join([*parts, r"\par\bigskip\noindent\textbf{Working}", ""])

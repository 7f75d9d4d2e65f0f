"""Lay the pages of a worksheet out, as HTML and as LaTeX."""

import re
from collections.abc import Callable, Iterable
from hashlib import sha256
from html import escape
from pathlib import Path
from typing import NamedTuple

from .. import documents
from ..documents import Equation
from ..picture import Picture
from .exercise import Exercise

_STYLE = Path(__file__).with_name("pages.css")
_PICTURES = "worksheet-pictures"
_NUMBER = re.compile(r"[-−]?\d[\d.]*(e[-−]?\d+| \\cdot 10\^\{-?\d+\})?")
_LATEX_BLANK = r"\rule[-1ex]{0pt}{4ex}\rule[-1ex]{4.5em}{0.4pt}"

_WIDTH, _USUAL_HEIGHT, _GREATEST_HEIGHT = 498, 260, 340  # points, for a picture on A4 or letter
_SMALLEST_SCALE = 6 / 15  # a picture's numbers are 15 points high, and need 6 on paper


class Page(NamedTuple):
    title: str
    task: str
    is_key: bool
    exercise: Exercise
    picture: Picture | None

    def question(self, equation: Equation, escaped: Callable[[str], str], blank: str) -> str:
        """Except in the key, a blank stands for each number, be it alone or in a matrix."""
        name, answer = escaped(equation.sides[0]), escaped(equation.sides[-1])
        return f"{name} = {answer if self.is_key else _NUMBER.sub(lambda _: blank, answer)}"


def _scale(picture: Picture) -> float:
    """A picture leaves room to work, unless its text would then be too small."""
    width, height = picture.size
    return max(min(0.8, _WIDTH / width, _USUAL_HEIGHT / height), _SMALLEST_SCALE)


def fits(picture: Picture) -> bool:
    """Whether a page has room for it, at a size that can be read."""
    width, height = picture.size
    return _scale(picture) <= min(_WIDTH / width, _GREATEST_HEIGHT / height)


# --- HTML ---


def html(pages: Iterable[Page]) -> str:
    return "\n".join([f"<style>{_STYLE.read_text(encoding='utf-8')}</style>", *map(_html, pages)])


def _html(page: Page) -> str:
    def listed(title: str, kind: str, items: Iterable[str]) -> str:
        entries = "".join(f"<li>{item}</li>" for item in items)
        return f'<h2>{escape(title)}</h2><ul class="{kind}">{entries}</ul>'

    def written(equation: Equation) -> str:
        return escape(str(equation))

    exercise = page.exercise
    parts = [
        f"<header><h1>{page.title}</h1>{'' if page.is_key else '<p>Name: <u></u></p>'}</header>",
        f"<p>{page.task}</p>",
        listed("Given", "given", map(written, exercise.given)),
        listed("Formulas", "formulas", map(written, exercise.formulas)),
    ]
    if picture := page.picture:
        width = _scale(picture) * picture.size[0]
        parts.append(f'<figure style="max-width: {width:.0f}pt">{picture.svg}</figure>')
    for kind, answers in exercise.answers.items():
        questions = (page.question(answer, escape, "<u></u>") for answer in answers)
        parts.append(listed(kind.capitalize(), "answers", questions))
    for section in exercise.working:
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
    bodies = "\\newpage\n".join(_latex(page, folder) for page in pages)
    return documents.latex_document("\\pagestyle{empty}\n" + bodies)


def _figure(picture: Picture, folder: Path) -> str:
    name = f"{_PICTURES}/{sha256(picture.graph.source.encode()).hexdigest()[:12]}.pdf"
    graphics = rf"\includegraphics[scale={_scale(picture):.3f}]{{{name}}}"
    (folder.expanduser() / _PICTURES).mkdir(exist_ok=True)
    picture.graph.attr(margin="0")
    picture.save(folder / name)
    return rf"\par\smallskip\centerline{{{graphics}}}"


def _latex(page: Page, folder: Path) -> str:
    def listed(title: str, items: Iterable[str]) -> str:
        boxes = (
            f"${item}$" if documents.is_long(item) else rf"\mbox{{${item}$}}" for item in items
        )
        entries = " \\hspace{1.5em plus 1em}\n".join(boxes)  # only a long item may be broken
        spacing = r"\raggedright\lineskip=7pt\lineskiplimit=7pt"
        return rf"\par\smallskip{{{spacing}\textbf{{{title}}}\quad {entries}\par}}"

    exercise = page.exercise
    parts = [
        rf"\noindent{{\Large\bfseries {page.title}}}",
        "" if page.is_key else r"\hfill Name: \rule[-0.5ex]{15em}{0.4pt}",
        rf"\par\bigskip\noindent {page.task}",
        listed("Given", map(str, exercise.given)),
        listed("Formulas", map(str, exercise.formulas)),
        _figure(page.picture, folder) if page.picture else "",
    ]
    for kind, answers in exercise.answers.items():
        questions = (page.question(answer, str, _LATEX_BLANK) for answer in answers)
        parts.append(listed(kind.capitalize(), questions))
    room = "\\par\\bigskip\\noindent\\textbf{Working}\n"
    return "\n".join([*parts, documents.as_latex(exercise.working) if page.is_key else room])

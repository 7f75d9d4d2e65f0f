"""Lay the pages of a worksheet out, as HTML and as LaTeX."""

import re
from collections.abc import Iterable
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
_BLANK = "\0"  # no printed label has this character
_LATEX_BLANK = r"\rule[-1ex]{0pt}{4ex}\rule[-1ex]{4.5em}{0.4pt}"

_WIDTH, _USUAL_HEIGHT, _GREATEST_HEIGHT = 498, 260, 340  # points, for a picture on A4 or letter
_SMALLEST_SCALE = 6 / 15  # a picture's numbers are 15 points high, and need 6 on paper


class Page(NamedTuple):
    title: str
    task: str
    is_key: bool
    exercise: Exercise
    picture: Picture | None


def scale(picture: Picture) -> float:
    """It leaves room to work, as far as its text stays legible. 0 if no page has room for it."""
    width, height = picture.size
    largest = min(0.8, _WIDTH / width, _GREATEST_HEIGHT / height)
    if largest < _SMALLEST_SCALE:
        return 0
    return min(largest, max(_USUAL_HEIGHT / height, _SMALLEST_SCALE))


def with_blanks(answer: str) -> str:
    """A blank in place of each number, be it alone or in a matrix."""
    return re.sub(r"[-−]?\d[\d.]*(e[-−]?\d+| \\cdot 10\^\{-?\d+\})?", _BLANK, answer)


# --- HTML ---


def html(pages: Iterable[Page]) -> str:
    return "\n".join([f"<style>{_STYLE.read_text(encoding='utf-8')}</style>", *map(_html, pages)])


def _html(page: Page) -> str:
    def listed(title: str, kind: str, items: Iterable[object]) -> str:
        entries = "".join(f"<li>{escape(str(item))}</li>" for item in items)
        entries = entries.replace("\n", "<br>").replace(_BLANK, "<u></u>")
        return f'<h2>{escape(title)}</h2><ul class="{kind}">{entries}</ul>'

    exercise = page.exercise
    parts = [
        f"<header><h1>{page.title}</h1>{'' if page.is_key else '<p>Name: <u></u></p>'}</header>",
        f"<p>{page.task}</p>",
        listed("Given", "given", exercise.given),
        listed("Formulas", "formulas", exercise.formulas),
    ]
    if picture := page.picture:
        width = scale(picture) * picture.size[0]
        parts.append(f'<figure style="max-width: {width:.0f}pt">{picture.svg}</figure>')
    for kind, answers in exercise.answers.items():
        parts.append(listed(kind.capitalize(), "answers", answers))
    for section in exercise.working:
        items = [[section.start], *section.items] if section.start else section.items
        steps = ("\n".join(map(str, item)) for item in items)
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
    graphics = rf"\includegraphics[scale={scale(picture):.3f}]{{{name}}}"
    (folder.expanduser() / _PICTURES).mkdir(exist_ok=True)
    picture.graph.attr(margin="0")
    picture.save(folder / name)
    return rf"\par\smallskip\centerline{{{graphics}}}"


def _latex(page: Page, folder: Path) -> str:
    def box(item: str) -> str:
        """Only a long equation may be broken into lines."""
        maths = f"${item.replace(_BLANK, _LATEX_BLANK)}$"
        return maths if documents.is_long(item) else rf"\mbox{{{maths}}}"

    def listed(title: str, equations: Iterable[Equation]) -> str:
        entries = " \\hspace{1.5em plus 1em}\n".join(box(str(item)) for item in equations)
        spacing = r"\raggedright\lineskip=7pt\lineskiplimit=7pt"
        return rf"\par\smallskip{{{spacing}\textbf{{{title}}}\quad {entries}\par}}"

    exercise = page.exercise
    parts = [
        rf"\noindent{{\Large\bfseries {page.title}}}",
        "" if page.is_key else r"\hfill Name: \rule[-0.5ex]{15em}{0.4pt}",
        rf"\par\bigskip\noindent {page.task}",
        listed("Given", exercise.given),
        listed("Formulas", exercise.formulas),
        _figure(page.picture, folder) if page.picture else "",
        *(listed(kind.capitalize(), answers) for kind, answers in exercise.answers.items()),
    ]
    room = "\\par\\bigskip\\noindent\\textbf{Working}\n"
    return "\n".join([*parts, documents.as_latex(exercise.working) if page.is_key else room])

"""`worksheet`: variants of a problem, as sheets to hand out and as an answer key."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np

from ...engine import Node, Seed
from ...validation import checked_count, checked_number
from .. import output, web
from ..documents import Equation
from ..networks import DeltaTable
from . import pages
from .exercise import (
    GRADIENTS,
    LOCAL,
    QUESTIONS,
    ROUNDED_DECIMALS,
    UPDATE,
    VALUES,
    Numbers,
    as_printed,
)
from .graph_problem import GraphProblem
from .network_problem import NetworkProblem
from .search import Problem, Search, is_exact

MAX_VARIANTS = 500
_ROUNDING = f"Round each answer to {ROUNDED_DECIMALS} decimals, but not before the end."


def worksheet(
    problem: Node | DeltaTable,
    variants: int = 1,
    *,
    keep: Iterable[Node | str] = (),
    ask: Collection[str] | str | None = None,
    learning_rate: float | None = None,
    rng: Seed = 0,
) -> "Worksheet":
    """Variants of a graph or of a δ table, with new numbers that can be worked by hand.

    >>> from tinygrad_edu import Value
    >>> from tinygrad_edu.show import worksheet
    >>> w, x, b = Value(1, "w"), Value(1, "x"), Value(1, "b")
    >>> sheet = worksheet(((w * x + b) ** 2).named("E"), variants=30, keep=[b])
    >>> len(sheet.problems), sheet.problems[0].label
    (30, 'E')

    Tensors that need no gradient keep their numbers, as do the leaves in `keep`. For a δ table,
    `keep` lists any of "weights", "biases", "x" and "target". `ask` lists any of "values", "local
    derivatives", "gradients" and "update". The update needs a `learning_rate`, which a δ table
    brings along.
    """
    if checked_count("variants", variants) > MAX_VARIANTS:
        raise ValueError(f"A worksheet has at most {MAX_VARIANTS} variants. Ask for fewer.")
    kept: set = {keep} if isinstance(keep, Node | str) else set(keep)
    source: Problem
    if isinstance(problem, Node):
        source = GraphProblem(problem, kept, learning_rate)
    elif not isinstance(problem, DeltaTable):
        raise TypeError(
            f"worksheet takes a Value, a Tensor or a delta table, not a {type(problem).__name__}. "
            "For a network, pass show.deltas(net, x, target)."
        )
    elif learning_rate is not None:
        raise ValueError("A delta table has its own learning rate: give it to show.deltas(...).")
    else:
        source = NetworkProblem(problem, kept)
    rate = source.learning_rate
    if rate is not None and checked_number("learning_rate", rate, above=0) != as_printed(rate):
        raise ValueError(
            f"A sheet has {ROUNDED_DECIMALS} decimals, so learning_rate={rate} would be printed "
            "wrongly. Take a rounder one."
        )
    asked = _checked_questions(ask, rate)
    return Worksheet(source, Search(source, np.random.default_rng(rng)).variants(variants), asked)


def _checked_questions(ask: Collection[str] | str | None, rate: float | None) -> list[str]:
    if ask is None:
        return [VALUES, GRADIENTS] if rate is None else [VALUES, GRADIENTS, UPDATE]
    asked = {ask} if isinstance(ask, str) else set(ask)
    if not asked or not asked <= set(QUESTIONS):
        raise ValueError(f"ask lists some of {', '.join(map(repr, QUESTIONS))}, but is {ask!r}.")
    if UPDATE in asked and rate is None:
        raise ValueError("The update needs a learning rate. Pass learning_rate=.")
    return [kind for kind in QUESTIONS if kind in asked]


def _result(worked: Equation, is_blank: bool) -> Equation:
    name, answer = worked.sides[0], worked.sides[-1]
    return Equation("value", [name, pages.with_blanks(answer) if is_blank else answer])


class Worksheet:
    """One page for each variant. `problems` has the variants, and `key` the same with answers."""

    def __init__(
        self, source: Problem, variants: list[Numbers], ask: list[str], is_key: bool = False
    ) -> None:
        self._source, self._variants, self._ask, self._is_key = source, variants, ask, is_key
        self.problems = [source.variant(numbers) for numbers in variants]

    @property
    def key(self) -> "Worksheet":
        """The answers, and the full working."""
        return Worksheet(self._source, self._variants, self._ask, is_key=True)

    def save(self, path: output.FilePath) -> None:
        """Write a `.html` file, or a `.tex` file for XeLaTeX with its pictures in a folder."""
        title = "Answer key" if self._is_key else "Worksheet"
        formats = {
            ".html": lambda: web.document(title, pages.html(self._pages(latex=False))),
            ".tex": lambda: pages.latex_document(self._pages(latex=True), Path(path).parent),
        }
        output.save(path, formats)

    def _pages(self, latex: bool) -> Iterator[pages.Page]:
        # What is not asked for is given, if the questions need it.
        given = [VALUES, GRADIENTS] if UPDATE in self._ask else [VALUES]
        given = [kind for kind in given if kind not in self._ask]
        shown, blank = (given + self._ask, []) if self._is_key else (given, self._ask)
        *others, last = (f"the {kind}" for kind in self._ask)
        task = f"Compute {', '.join(others)} and {last}." if others else f"Compute {last}."
        for number, numbers in enumerate(self._variants, 1):
            exercise, remarks = self._source.exercise(numbers, latex), [task]
            worked = exercise.answers
            if LOCAL in self._ask and not worked[LOCAL]:
                raise ValueError("This problem has no local derivative to ask for. Leave it out.")
            exercise.given += [_result(row, False) for kind in given for row in worked[kind]]
            exercise.answers = {k: [_result(r, k in blank) for r in worked[k]] for k in self._ask}
            if UPDATE not in self._ask:
                exercise.working.pop()  # the update comes last
            exercise.working = [part for part in exercise.working if part.items and self._is_key]
            values, grads = self._source.results(numbers)
            if not all(is_exact(result).all() for result in (*values, *grads)):
                remarks.append(_ROUNDING)
            picture = next(filter(pages.scale, self._source.pictures(numbers, shown, blank)), None)
            if picture is None:
                remarks.append("There is no picture, because it would be too small to read.")
                exercise.formulas[:0] = exercise.drawn
            title = f"Backpropagation, variant {number}" + (": answer key" if self._is_key else "")
            yield pages.Page(title, " ".join(remarks), self._is_key, exercise, picture)

    def _repr_html_(self) -> str:
        return pages.html([next(self._pages(latex=False))])

    def __repr__(self) -> str:
        return f"<Worksheet of {len(self.problems)} variant(s): .save() it as .html or .tex>"

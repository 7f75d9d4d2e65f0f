"""`worksheet`: variants of a problem, as sheets to hand out and as an answer key."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np

from ...engine import Node, Seed
from ...validation import checked_count, checked_number
from .. import output
from ..networks import DeltaTable
from . import pages
from .exercise import GRADIENTS, LOCAL, QUESTIONS, UPDATE, VALUES, as_printed
from .graph_problem import GraphProblem
from .network_problem import NetworkProblem
from .search import ROUNDED_DECIMALS, Numbers, Search, is_exact

MAX_VARIANTS = 500

Problem = GraphProblem | NetworkProblem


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
        formats = {
            ".html": lambda: pages.html_document(self._pages(latex=False), self._is_key),
            ".tex": lambda: pages.latex_document(self._pages(latex=True), Path(path).parent),
        }
        output.save(path, formats)

    def _pages(self, latex: bool) -> Iterator[pages.Page]:
        # What is not asked for is given, if the questions need it.
        given = [VALUES, GRADIENTS] if UPDATE in self._ask else [VALUES]
        given = [kind for kind in given if kind not in self._ask]
        shown, blank = (given + self._ask, []) if self._is_key else (given, self._ask)
        for number, numbers in enumerate(self._variants, 1):
            picture = next(filter(pages.fits, self._source.pictures(numbers, shown, blank)), None)
            exercise = self._source.exercise(numbers, latex, has_picture=picture is not None)
            exercise.given += [known for kind in given for known in exercise.answers[kind]]
            exercise.answers = {kind: exercise.answers[kind] for kind in self._ask}
            if UPDATE not in self._ask:
                exercise.working.pop()  # the update comes last
            if LOCAL in self._ask and not exercise.answers[LOCAL]:
                raise ValueError("This problem has no local derivative to ask for. Leave it out.")
            values, grads = self._source.results(numbers)
            is_rounded = not all(is_exact(result).all() for result in (*values, *grads))
            rounding = f"Round each answer to {ROUNDED_DECIMALS} decimals, but not before the end."
            yield pages.Page(
                number, self._is_key, exercise, picture, rounding if is_rounded else ""
            )

    def _repr_html_(self) -> str:
        return pages.html_fragment([next(self._pages(latex=False))])

    def __repr__(self) -> str:
        return f"<Worksheet of {len(self.problems)} variant(s): .save() it as .html or .tex>"

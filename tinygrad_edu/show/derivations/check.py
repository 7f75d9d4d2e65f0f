"""Compare a formula with the engine, at the graph's own values and at other points."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from sympy import Expr, Symbol

from ...engine import Node, Numeric, Totals, backward_pass, leaf_values, ones, order, replay
from .graph import NamedGraph
from .writing import Writer


class Point(NamedTuple):
    copies: Mapping[Node, Node]  # the graph, with other numbers in its leaves
    gradients: Totals  # of the root, by copy
    largest: float  # among them
    write: Writer


Expected = list[tuple[Numeric, float]]  # at each point: a gradient, and the largest in its pass


class Checker:
    """`gradients` has the symbol for each node's gradient. Leaves in `fixed` keep their values."""

    def __init__(
        self,
        graph: NamedGraph,
        gradients: Mapping[Node, Symbol],
        fixed: Collection[Node],
        sums: set[Expr],
    ) -> None:
        self.is_single = any(
            np.asarray(x).dtype == np.float32 for n in graph.nodes for x in n.operands
        )
        self.points: list[Point] = []
        for copies in _graphs(graph, fixed):
            root = copies[graph.root]
            totals = backward_pass(order(root), ones(root.shape))
            values: dict[Symbol, Numeric] = {s: totals[copies[v]] for v, s in gradients.items()}
            if root is not graph.root:
                values |= {s: copies[v].snapshot() for v, s in graph.symbols.items() if v in copies}
            write = Writer(graph.algebra, values, sums)
            self.points.append(Point(copies, totals, _largest(totals), write))

    def gradient(self, v: Node) -> Expected:
        return [(point.gradients[point.copies[v]], point.largest) for point in self.points]

    def sent_to(self, v: Node, nodes: Sequence[Node], from_root: bool) -> Expected:
        """What the engine sends to `v` through `nodes`, from the root's gradient or else from 1."""
        expected = []
        for point in self.points:
            copies = [point.copies[node] for node in nodes]
            seed = point.gradients[copies[-1]] if from_root else ones(copies[-1].shape)
            totals = backward_pass(copies, seed)
            expected.append((totals[point.copies[v]], _largest(totals)))
        return expected

    def first_right(self, forms: Sequence[Expr], expected: Expected) -> Expr | None:
        """The first form that agrees with the engine.

        Failing that, a form may be undefined at some points, as y/y is at 0, but never different.
        """
        undefined = []
        for form in dict.fromkeys(forms):
            with suppress(ArithmeticError, TypeError, ValueError):  # it does not even evaluate
                found = list(map(partial(self._compare, form), self.points, expected))
                if all(verdict == "equal" for verdict in found):
                    return form
                if "equal" in found and "different" not in found:
                    undefined.append(form)
        return undefined[0] if undefined else None

    def _compare(self, form: Expr, point: Point, target: tuple[Numeric, float]) -> str:
        expected, scale = np.asarray(target[0]), target[1]
        found = np.broadcast_to(point.write(form).data, expected.shape)
        relative, absolute = (1e-3, 1e-5) if self.is_single else (1e-7, 1e-12)
        is_equal = np.isclose(found, expected, relative, absolute * scale) | ~np.isfinite(expected)
        if is_equal.all():
            return "equal"
        return "undefined" if (is_equal | ~np.isfinite(found)).all() else "different"


def _largest(totals: Totals) -> float:
    """The engine's rounding error is relative to the largest number that it added up."""
    numbers = np.abs(np.concatenate([np.ravel(total) for total in totals.values()]))
    return numbers.max(where=np.isfinite(numbers), initial=0)


def _graphs(graph: NamedGraph, fixed: Collection[Node]) -> list[Mapping[Node, Node]]:
    """The graph itself, and copies: nearby, between 0 and 1, and with both signs of each leaf."""
    rng = np.random.default_rng(0)
    points: list[dict[Node, Numeric]] = [{}, {}, {}, {}]
    for leaf, data in leaf_values(graph.nodes).items():
        if leaf in graph.users and leaf not in fixed:
            normal, uniform = rng.normal(size=leaf.shape), rng.uniform(0.1, 0.9, leaf.shape)
            choices = (data * (0.9 + uniform / 5), uniform, normal, -normal)
            for point, choice in zip(points, choices, strict=True):
                point[leaf] = np.asarray(choice, float)[()]
    graphs: list[Mapping[Node, Node]] = [{node: node for node in graph.nodes}]
    for point in points:
        with suppress(Exception):  # a user's op may refuse a point outside its domain
            copies = replay(graph.nodes, point)
            if all(np.isfinite(copies[node].result).all() for node in graph.definitions):
                graphs.append(copies)
    return graphs

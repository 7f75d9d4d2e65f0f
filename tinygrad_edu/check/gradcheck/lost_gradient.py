"""Find a gradient that the graph loses, as through `.detach()`, `.data` or `no_grad`.

Finite differences of f miss such a loss when its effect is below the rounding error of f. So look
at the graph: a number that it treats as a constant must not change when the inputs do.
"""

from collections import defaultdict
from contextlib import suppress

import numpy as np
from numpy.random import Generator

from ...engine import Builtin, Node
from ..report import listed, title
from .claim import OUT_OF_DOMAIN, perturbed, random_factors, same
from .finite_differences import finite
from .program import Graph, Program


def find_lost_gradient(program: Program, graph: Graph, rng: Generator) -> str:
    """Say what passes no gradient back though it depends on the inputs, or return ""."""
    unreached, lost = program.unreached(graph), ""
    with suppress(*OUT_OF_DOMAIN):
        lost = _lost_at(program, program.x, rng) or ""
        # Saturation can make a harmless constant look harmful, so let a point nearer to 0 clear it.
        if lost and not unreached and _lost_at(program, program.x * 1e-3, rng) == "":
            return ""
    if not lost and unreached and np.isfinite(graph.out).all():
        # A NaN spreads to everything that is computed from it, however weak the dependence.
        with suppress(*OUT_OF_DOMAIN):
            point = {v: v.x * np.nan if v in unreached else v.x for v in program.variables}
            lost = "a constant of the graph" if np.isnan(program.result_at(point)).any() else ""
    if not lost:
        return ""
    names = f" No gradient reaches {listed(v.name for v in unreached)}." if unreached else ""
    return (
        f"Every rule is right, but {lost} changes with the inputs and passes no gradient back."
        f"{names} Look for .detach(), .data, .item(), no_grad() or a rule that is None."
    )


def _lost_at(program: Program, x: np.ndarray, rng: Generator) -> str | None:
    """The constant that loses a gradient near x. "" if their effects cancel; None if none moves."""
    step = finite(perturbed(x, 1e-6, rng) - x)
    before, graph = program.graph(x + step), program.graph(x + 2 * step)
    if graph.root not in graph.dependent:
        return None if same(before.out, graph.out) else "the result of f"
    if not (moving := _changing_constants(before, graph)):
        return None
    # A mask changes at most once on so short a line. What is differentiable keeps changing.
    later = _changing_constants(graph, program.graph(x + 3 * step))
    # The second upstream gives the same gradients but for rounding, which shows how large that is.
    upstream = random_factors(rng, graph.out.shape)
    passes = {factor: graph.totals(factor * upstream) for factor in (1.0, 1.37)}
    uses: dict[bytes, list[tuple[str, np.ndarray]]] = defaultdict(list)
    for (index, position), first in moving.items():
        node, second = graph.inner[index], later.get((index, position), 0 * first)
        change = np.where((first != 0) & (second != 0), first + second, 0.0)
        effect = np.array([_effect(node, position, t[node], change) / k for k, t in passes.items()])
        if change.any() and effect.any():
            uses[change.tobytes()].append((f"input {position} of {title(node)}", effect))

    # The maximum that is subtracted before a softmax changes too, but its effects add up to 0.
    harmful = [use for constant in uses.values() if not _cancel(constant) for use in constant]
    if harmful and not _cancel(harmful):
        return harmful[0][0]
    return "" if uses else None


def _changing_constants(before: Graph, after: Graph) -> dict[tuple[int, int], np.ndarray]:
    """How the operands that get no gradient differ between two runs, by node and position."""
    changes = {}
    if [node.op.name for node in before.inner] != [node.op.name for node in after.inner]:
        return {}
    for index, (old, new) in enumerate(zip(before.inner, after.inner, strict=True)):
        for position, source in enumerate(old.sources[: len(new.sources)]):
            is_condition = isinstance(old.op, Builtin) and old.op.rule(position) is None
            if source in before.dependent or is_condition:
                continue
            a, b = np.asarray(old.operands[position]), np.asarray(new.operands[position])
            if a.dtype.kind == "f" and a.shape == b.shape and not same(a, b):
                changes[index, position] = finite(b - a)
    return changes


def _effect(node: Node, position: int, upstream: np.ndarray, change: np.ndarray) -> np.ndarray:
    """By the chain rule, the terms by which f changes when one operand does."""
    if node.op is None or node.op.rule(position) is None:
        return np.array([np.nan])
    operands = [np.asarray(operand)[()] for operand in node.operands]
    grad = node.op.backward(position, np.asarray(upstream)[()], node.result, operands, node.params)
    return finite(np.ravel(grad * change))


def _cancel(uses: list[tuple[str, np.ndarray]]) -> bool:
    terms, again = np.concatenate([effect for _, effect in uses], axis=1)
    return bool(abs(terms.sum()) < 1e-6 * abs(terms).max() + 100 * abs(terms - again).sum())

"""A derivation as the equations that a lecturer writes on the board."""

from collections.abc import Iterator, Sequence
from functools import reduce

from sympy import Expr

from ...engine import Node
from ...symbolic import Formula, as_written, named
from .chain_rule import ChainRule, Path

Sides = Sequence[Formula]  # of one equation
Factors = list[tuple[Formula, Expr]]  # of a chain, each by name and as a formula
_LONGEST_CHAIN = 5  # factors
_FUNCTION_NOTES = {
    "scatter": "gives zeros, with its first argument added at the index",
    "product_of_others": "leaves out each element in turn. Where no x is 0, it is prod(x)/x",
    "cofactors": "of a matrix A are det(A) times the transpose of its inverse, if it has one",
}


def sections(chain: ChainRule) -> dict[str, list[Sides]]:
    graph, write = chain.graph, chain.write
    defined = [v for v in graph.definitions if v in graph.symbols and v is not chain.root]
    definitions: list[Sides] = [
        [graph.terms[v], graph.definitions[v]] for v in [*defined, chain.root]
    ]
    local_derivatives: list[Sides] = []
    gradients: list[Sides] = []
    chains: dict[Node, Factors] = {}
    for v, result in chain.results.items():
        if v is chain.root:
            continue
        name, paths = write(chain.gradients[v]), chain.paths[v]
        products = [
            _factors(chain, chains, v, *pair)
            for pair in zip(paths, chain.upstreams[v], strict=True)
        ]
        is_one_product = len(paths) == 1 and paths[0].local is not None
        if is_one_product and len(products[0]) < _LONGEST_CHAIN and _only_passes_on(chain, v):
            chains[v] = products[0]
        elif is_one_product and paths[0].user is chain.root:  # no chain: the root is made from it
            gradients.append([name, *_worked(chain, paths[0])[:-1], write(result)])
            continue
        for path in paths:
            if path.local is not None and not path.local.is_Atom:
                local_derivatives.append([_local_name(chain, path, v), *_worked(chain, path)])
        if v in chains:
            continue
        sides = [name, _sum_of_products([[name for name, _ in p] for p in products])]
        if all(path.local is not None for path in paths):
            sides.append(_sum_of_products([[write(x) for _, x in p] for p in products]))
        gradients.append([*sides, write(result)])
    return {
        "Definitions": definitions,
        "Local derivatives": local_derivatives,
        "Gradients": gradients,
    }


def _only_passes_on(chain: ChainRule, v: Node) -> bool:
    """Whether its gradient is only the start of one other node's chain, and so needs no line."""
    onward = [path for paths in chain.paths.values() for path in paths if path.user is v]
    return v not in chain.wrt and len(onward) == 1 and onward[0].local is not None


def _local_name(chain: ChainRule, path: Path, v: Node) -> Formula:
    """Where other paths meet it, the direct path from the root is not the whole gradient."""
    name = chain.graph.partial(path.user, v, chain.algebra.names[chain.gradients[v]].data)
    is_a_part = path.user is chain.root and len(chain.paths[v]) > 1
    return Formula("pick", [name], name.data, at="direct") if is_a_part else name


def _worked(chain: ChainRule, path: Path) -> Sides:
    return [chain.write(form) for form in (path.working, path.local) if form is not None]


def _factors(
    chain: ChainRule, chains: dict[Node, Factors], v: Node, path: Path, upstream: Expr
) -> Factors:
    gradient = chain.gradients[path.user]
    if path.local is None:  # a matrix product or a sum, with the gradient somewhere inside it
        return [(chain.write(path.rule), path.rule)]
    before = [] if path.user is chain.root else [(chain.write(gradient), upstream)]
    return [*chains.get(path.user, before), (_local_name(chain, path, v), path.local)]


def _sum_of_products(products: Sequence[Sides]) -> Formula:
    def times(a: Formula, b: Formula) -> Formula:
        if a.op == "neg":
            return as_written("neg", times(a.args[0], b))
        return Formula("mul" if min(a.size, b.size) > 1 else "chain", (a, b), a.data * b.data)

    def plus(a: Formula, b: Formula) -> Formula:
        return as_written("sub", a, b.args[0]) if b.op == "neg" else as_written("add", a, b)

    return reduce(plus, (reduce(times, factors) for factors in products))


def notes(chain: ChainRule, equations: list[Sides]) -> Iterator[tuple[Formula, str]]:
    """A remark on each symbol in `equations` that the user did not define, or that is assumed."""
    parts = [side for sides in equations for side in sides]
    for part in parts:
        parts.extend(part.args)
    shown = {part.params["name"] for part in parts if part.op == "name"}
    for symbol, note in chain.algebra.notes.items():
        if note and symbol.name in shown:
            yield chain.algebra.names[symbol], note
    functions = {part.params["name"] if part.op == "call" else part.op for part in parts}
    for name, note in _FUNCTION_NOTES.items():
        if name in functions:
            yield named(name, 0), note
    if chain.assumes_one_hot:
        targets = [[chain.graph.terms[v]] for v in chain.targets]
        yield _sum_of_products(targets), "is 1, which these formulas assume"

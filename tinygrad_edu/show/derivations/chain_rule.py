"""The chain rule from name to name, with each formula simplified and then checked."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import sympy
from sympy import Add, Expr

from ...engine import Node, ones, order
from .algebra import count_terms, is_call, size
from .check import Checker
from .graph import NamedGraph
from .simplify import factored, simplify
from .terms import as_term, of_symbol

_MAX_SIMPLIFIED = 400  # nodes
_MAX_PATHS = 100  # that meet at one node
_SHORT, _LONG = 14, 40  # symbols. A longer formula refers to the gradients before it.


@dataclass
class Path:
    """What the named node `user` adds to the gradient of one of its inputs."""

    user: Node
    rule: Expr  # in terms of the symbol for the gradient of `user`
    local: Expr | None  # the local derivative, if the rule only multiplies by it
    working: Expr | None = None  # the same, before labels were put in


class ChainRule:
    """`results` has the gradient of each named node between the root and `wrt`."""

    def __init__(self, root: Node, nodes: Sequence[Node], wrt: Sequence[Node]) -> None:
        self.root, self.wrt, self.simplifies = root, set(wrt), len(nodes) <= _MAX_SIMPLIFIED
        self.graph = graph = _graph(root, nodes, self.wrt)
        self.algebra = graph.algebra
        self.wanted, reached, depth = set(wrt), order(root), Counter[Node]()
        for node in reached:
            if not self.wanted.isdisjoint(node.sources):
                self.wanted.add(node)
        for node in reversed(reached):
            for source in node.sources:
                depth[source] = max(depth[source], depth[node] + (node in graph.symbols))
        named = [v for v in reached if v in self.wanted and v in graph.symbols]
        named.sort(key=lambda v: depth[v])  # layer by layer, back from the root
        names = {v: graph.partial(root, v, ones(v.shape)) for v in named}
        self.gradients = {v: self.algebra.symbol(name) for v, name in names.items()}
        self.targets = self._one_hot_targets()
        sums = {part for term in graph.definitions.values() for part in np.ravel(term.expr)}
        self.checker = Checker(graph, self.gradients, set(self.targets), sums)
        self.write = self.checker.points[0].write
        self.paths: dict[Node, list[Path]] = defaultdict(list)
        self.inputs = Counter[Node]()
        self.results: dict[Node, Expr] = {root: sympy.S.One}
        self.upstreams: dict[Node, list[Expr]] = {}  # what was put in for each path
        self.assumes_one_hot = False
        for node in named:
            if node is not root:
                self._add_up(node)
            if node.op is not None:
                self._differentiate(node)

    def _simplified(self, step: Callable[..., Expr], expr: Expr) -> Expr:
        with suppress(Exception):  # if simplifying fails, the formula is still right
            return step(self.algebra, expr) if self.simplifies else expr
        return expr

    def _differentiate(self, user: Node) -> None:
        """Find the path from `user` to each named node in its definition."""
        nodes, gradient = self.graph.between_names(user, self.wanted), self.gradients[user]
        seed = of_symbol(self.algebra, gradient) if user.shape else as_term(self.algebra, 1.0)

        def found(opaque: bool) -> dict[Node, Path | None]:
            rules = self.graph.backward(nodes, seed, self.wanted, opaque)
            return {v: self._path(nodes, v, rule) for v, rule in rules.items()}

        paths = None
        with suppress(Exception):  # a user's rule may need real numbers, as math.cos(x) does
            paths = found(opaque=False)
        if paths is None or None in paths.values():
            paths = found(opaque=True)
        for v, path in paths.items():
            if path is None:
                raise self._unchecked(user, v)
            self.paths[v].append(path)
            self.inputs[user] += 1

    def _path(self, nodes: Sequence[Node], v: Node, rule: Expr) -> Path | None:
        user, gradient = nodes[-1], self.gradients[nodes[-1]]
        forms = [self._simplified(simplify, rule), self._simplified(factored, rule), rule]
        forms[0] = self._with_one_hot_targets(forms[0])
        if user.shape:
            if v.shape != user.shape or (forms[0] / gradient).has(gradient):
                expected = self.checker.sent_to(v, nodes, from_root=True)
                right = self.checker.first_right(forms, expected)
                return None if right is None else Path(user, right, None)
            forms = [form / gradient for form in forms if not (form / gradient).has(gradient)]
        expected = self.checker.sent_to(v, nodes, from_root=False)
        if (local := self.checker.first_right(forms, expected)) is None:
            return None
        has_new_label = not local.free_symbols <= rule.free_symbols
        working = self.checker.first_right(forms[1:2], expected) if has_new_label else None
        return Path(user, gradient * local, local, working)

    def _add_up(self, v: Node) -> None:
        """Put the gradients of its users into the paths that meet at `v`, and add them."""
        paths = self.paths[v]
        if len(paths) > _MAX_PATHS:
            raise ValueError(
                f"derive adds up at most {_MAX_PATHS} paths at a node, but {len(paths)} meet at "
                f"{self.graph.symbols[v]}. Use fewer samples, or put them in one Tensor."
            )
        closed = [self.results[path.user] for path in paths]
        names = [
            result if result.is_Number else self.gradients[path.user]
            for path, result in zip(paths, closed, strict=True)
        ]
        # A gradient that several nodes share, such as a δ, is the one worth referring to.
        shared = [
            name if self.inputs[path.user] > 1 and size(result) > 3 else result
            for path, name, result in zip(paths, names, closed, strict=True)
        ]

        def total(upstreams: Sequence[Expr]) -> Expr:
            new = {self.gradients[p.user]: g for p, g in zip(paths, upstreams, strict=True)}
            return Add(*(self.algebra.substitute(path.rule, new) for path in paths))

        choices = [
            (closed, _SHORT if v.op is None else _SHORT // 2),
            (shared, _LONG),
            (names, np.inf),
        ]
        if any(result.has(*self.gradients.values()) for result in closed):
            del choices[0]
        for upstreams, longest in choices:
            plain = total(upstreams)
            is_bare = len(paths) == 1 and paths[0].user is self.root
            short = plain if is_bare else self._simplified(simplify, plain)
            short = self._with_one_hot_targets(short)
            if size(short) <= longest:
                break
        expected = self.checker.gradient(v)
        result = self.checker.first_right([short, plain], expected)
        if result is None:  # rounding may have spoilt a long product
            upstreams, result = names, self.checker.first_right([total(names)], expected)
        if result is None:
            raise self._unchecked(self.root, v)
        self.results[v], self.upstreams[v] = result, upstreams

    def _unchecked(self, of: Node, by: Node) -> ValueError:
        return ValueError(
            f"derive found no formula for d{self.graph.symbols[of]}/d{self.graph.symbols[by]} "
            "that agrees with the engine. Does an op draw random numbers, or did a leaf change "
            "while the graph was built? explain(node) shows the pass on numbers."
        )

    def _one_hot_targets(self) -> list[Node]:
        """The leaves t of a root −Σ t log z, if they are one-hot."""
        root, names = self.algebra.definitions[self.graph.symbols[self.root]], self.algebra.names
        leaves = {
            symbol: v
            for v, symbol in self.graph.symbols.items()
            if v.op is None and not v.shape and names[symbol].data in (0, 1) and root.has(symbol)
        }
        in_calls = {s for call in root.atoms(sympy.Function) for s in call.free_symbols}
        leaves = {symbol: v for symbol, v in leaves.items() if symbol not in in_calls}
        is_weighted_sum = root.xreplace(dict.fromkeys(leaves, sympy.S.Zero)) == 0
        has_log = any(is_call(call, "log") for call in root.atoms(sympy.Function))
        is_one_hot = len(leaves) > 1 and sum(names[symbol].data for symbol in leaves) == 1
        return list(leaves.values()) if is_weighted_sum and has_log and is_one_hot else []

    def _with_one_hot_targets(self, expr: Expr) -> Expr:
        """z₁(t₁ + t₂) − t₁ becomes z₁ − t₁."""
        targets = [self.graph.symbols[v] for v in self.targets]
        if not targets or not expr.free_symbols >= set(targets) or count_terms(expr) > 200:
            return expr
        forms = (expr.xreplace({t: 1 + t - Add(*targets)}) for t in targets[:2])
        short = min(expr, *(factored(self.algebra, sympy.expand_mul(f)) for f in forms), key=size)
        self.assumes_one_hot |= short != expr
        return short

    def closed_form(self, node: Node) -> Expr | None:
        """Its gradient in sympy, with no reference to another. None if it has arrays."""
        closed: dict[Expr, Expr] = {}
        for v, result in self.results.items():
            arrays = (s for s in result.free_symbols if self.algebra.shape(s))
            earlier = result.free_symbols & set(self.gradients.values())
            if not v.shape and not any(arrays) and earlier <= closed.keys():
                closed[self.gradients[v]] = self.algebra.in_sympy(result).xreplace(closed)
        return closed.get(self.gradients[node])


def _graph(root: Node, nodes: Sequence[Node], wrt: set[Node]) -> NamedGraph:
    """A loss stacks a list of Values into an array. If it can be, that is taken apart again."""
    if any(node.op is not None and node.op.name == "stack" for node in nodes):
        with suppress(TypeError, ValueError):
            if max(np.size(x) for node in nodes for x in node.operands) <= 30:
                return NamedGraph(root, nodes, wrt, by_element=True)
    return NamedGraph(root, nodes, wrt, by_element=False)

"""A function of nodes, seen as a function of one flat vector, and the graph of one run of it."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate

import numpy as np

from ...engine import (
    Node,
    Numeric,
    Tensor,
    Totals,
    Value,
    as_tensor,
    gradients,
    holding,
    nested,
    order,
)
from ...engine.arrays import concatenate
from ...nn import without_side_effects
from ..parameters import Parameters, named_parameters
from ..report import index_text
from .arguments import Call, Point, Variable, make_names_distinct, without_labels
from .finite_differences import EPS, finite


class Program:
    """The user's `f`, as a function of one flat vector that holds all inputs and parameters."""

    def __init__(self, call: Call, parameters: Parameters | None) -> None:
        self.call, variables = call, call.variables
        given = {v.original for v in variables if isinstance(v.original, Node)}
        self.parameters = [
            Variable(name, node, np.array(node.snapshot(), float))
            for node, name in named_parameters(parameters).items()
            if node.requires_grad and node not in given
        ]
        free = without_labels(variables, self.result_at) if variables else []
        self.labels = [v for v in variables if v not in free]
        self.all_variables = free + self.parameters
        make_names_distinct(variables + self.parameters)
        if not any(v.x.size for v in self.all_variables):
            raise ValueError(
                "There is nothing to check. Pass the point, as in gradcheck(f, 2.0), or "
                "parameters that need a gradient: gradcheck(loss_fn, parameters=net.parameters())."
            )
        self.select(self.all_variables)

    def select(self, variables: list[Variable]) -> None:
        """Put these variables into the flat vector x. The others keep their numbers."""
        self.variables = variables
        self.starts = (0, *accumulate(v.x.size for v in variables))
        self.x = np.concatenate([v.x.ravel() for v in variables])
        self._last: tuple[np.ndarray, Graph] | None = None

    def result_at(self, point: Point) -> np.ndarray:
        with self._run({v: v.x for v in self.parameters} | point) as (root, _):
            return _data(root)

    @contextmanager
    def _run(self, point: Point) -> Iterator[tuple[Node, dict[Variable, Node]]]:
        """Call f on leaves that hold the point. The user's own leaves are restored afterwards."""
        leaves, held = {}, dict[Node, Numeric]()
        for variable, x in point.items():
            node = variable.original
            if isinstance(node, Node) and node.op is None and node.requires_grad:
                held[node] = float(x) if isinstance(node, Value) else np.array(x)
            elif isinstance(node, Tensor | np.ndarray) or x.shape:
                node = Tensor(x, requires_grad=True, label=variable.name)
            else:
                node = Value(float(x), variable.name)
            leaves[variable] = node
        with holding(held), without_side_effects():  # every run finds the model as it was
            yield _one_node(self.call(leaves)), leaves

    def _point(self, x: np.ndarray) -> Point:
        spans = zip(self.variables, self.starts, self.starts[1:], strict=False)
        moved = {v: x[start:end].reshape(v.x.shape) for v, start, end in spans}
        return {v: moved.get(v, v.x) for v in self.all_variables}

    def value(self, x: np.ndarray) -> np.ndarray:
        return self.result_at(self._point(x))

    def graph(self, x: np.ndarray) -> "Graph":
        if self._last is None or self._last[0] is not x:
            with self._run(self._point(x)) as (root, leaves):
                self._last = x, Graph(root, [leaves[v] for v in self.variables])
        return self._last[1]

    def feeding(self, graph: "Graph", nodes: Iterable[Node | None]) -> list[Variable]:
        """The variables that any of these nodes was computed from."""
        reached = set(nodes)
        for node in reversed(graph.nodes):
            if node in reached:
                reached.update(node.sources)
        return [v for v, leaf in zip(self.variables, graph.leaves, strict=True) if leaf in reached]

    def unreached(self, graph: "Graph") -> list[Variable]:
        reached = set(self.feeding(graph, [graph.root]))
        return [variable for variable in self.variables if variable not in reached]

    def variable_of(self, element: int) -> Variable:
        return self.variables[bisect_right(self.starts, element) - 1]

    def element_name(self, element: int) -> str:
        which = bisect_right(self.starts, element) - 1
        variable = self.variables[which]
        return variable.name + index_text(element - self.starts[which], variable.x.shape)


class Graph:
    """One run of f. `dependent` holds the leaves that are checked, and all that depends on them."""

    def __init__(self, root: Node, leaves: list[Node]) -> None:
        self.root, self.leaves, self.nodes, self.out = root, leaves, order(root), _data(root)
        self.dependent = set(leaves)
        for node in self.nodes:
            if not self.dependent.isdisjoint(node.sources):
                self.dependent.add(node)
        self.inner = [node for node in self.nodes if node.op and node in self.dependent]
        self._last: tuple[np.ndarray, Totals] | None = None

    def totals(self, upstream: np.ndarray) -> Totals:
        if self._last is None or self._last[0] is not upstream:
            self._last = upstream, gradients(self.nodes, upstream[()])
        return self._last[1]

    def gradient(self, upstream: np.ndarray) -> np.ndarray:
        totals = self.totals(upstream)
        parts = [totals[leaf] if leaf in totals else np.zeros(leaf.shape) for leaf in self.leaves]
        return np.concatenate([np.ravel(part) for part in parts], dtype=float)

    def work(self) -> float:
        """The cost of a run, in numbers computed. Python's time for a node is that of hundreds."""
        work = sum(1000 + 4 * np.size(leaf.snapshot()) for leaf in self.leaves)
        for node in self.nodes:
            if node.op is not None:
                read = sum(map(np.size, node.operands)) if not node.op.elementwise else 0
                work += 500 + np.size(node.result) + read // 10
        return work

    def noise(self, upstream: np.ndarray) -> float:
        """Each op rounds its result, and the gradient there says how much that moves f."""
        totals, noise = self.totals(upstream), 0.0
        for node in self.inner:
            moves = abs(totals[node] * node.result)
            moves = finite(moves).sum() if node.shape else moves
            eps = np.finfo(node.dtype).eps if isinstance(node, Tensor) else EPS
            noise += float(eps * moves) if moves < np.inf else 0.0
        return noise


def _one_node(result: Numeric) -> Node:
    parts = [part for _, part in nested.leaves(result)]
    if isinstance(result, dict):
        result = parts
    if len({getattr(part, "shape", ()) for part in parts}) > 1:
        return concatenate([as_tensor(part) for part in parts], axis=None)
    return result if isinstance(result, Node) else as_tensor(result)


def _data(node: Node) -> np.ndarray:
    data = np.asarray(node.snapshot())
    return data if data.dtype.kind == "f" else data.astype(float)

"""What a graph's nodes and edges say: their local derivatives, and their formulas."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ..engine import Builtin, Node, Numeric, Value, ones, order
from ..engine.arrays import Join
from ..nn import Composite
from .formula import Formula, as_formula, call

_LONGEST_FORMULA = 40  # symbols

T = TypeVar("T")
Namer = Callable[[Node, Numeric], Formula]  # from a node, and its numbers as an op saw them


def require_node(node: object, function: str) -> None:
    if not isinstance(node, Node):
        hint = ", such as a loss"
        if isinstance(node, list | tuple):
            hint = ". Join several with sum(...) or stack([...])"
        elif hasattr(node, "parameters") or hasattr(node, "predict"):
            hint = ". For a network, use draw_network(net, x, target)"
        raise TypeError(
            f"{function} got a {type(node).__name__}, but takes a Value or Tensor{hint}."
        )


def inputs(node: Node) -> Sequence[Any]:
    """A node for each operand, or None for a bare number such as the 2 of x**2."""
    if node.op is None or (isinstance(node, Value) and not node.is_general):
        return node.sources  # the common case, with no need to make nodes of its constants
    return [
        given if source is not None or given.label or given.shape else None
        for given, source in zip(node.inputs, node.sources, strict=True)
    ]


def order_all(results: Iterable[T], inputs_of: Callable[[T], Sequence[Any]]) -> list[T]:
    """A topological order for several results."""
    end: Any = object()
    return order(end, lambda item: list(results) if item is end else inputs_of(item))[:-1]


def steps_before_result(graph: Mapping[T, Iterable[T]]) -> Counter[T]:
    """The longest path from each node to the result. `graph` lists each one's inputs, in order."""
    steps = Counter[T]()
    for node in reversed(list(graph)):
        for source in graph[node]:
            steps[source] = max(steps[source], steps[node] + 1)
    return steps


@np.errstate(all="ignore")
def local_derivative(node: Node, position: int) -> Numeric:
    """∂node/∂input, element by element. None where the step is not upstream × local."""
    op, shape = node.op, node.shape
    given = np.shape(node.operands[position])
    if not op.elementwise and (shape or given):
        return None

    def rule(upstream: Numeric) -> Numeric:
        return op.backward(position, upstream, node.result, node.operands, node.params)

    local = rule(ones(shape))
    if np.shape(local) not in (shape, ()) or len(given) > len(shape):
        return None
    if not isinstance(op, Builtin):  # a user's op may mix its elements, or ignore upstream
        probe = np.linspace(2, 3, np.size(node.result)).reshape(shape)[()]
        if not np.allclose(rule(probe), probe * local, 1e-5, 0, equal_nan=True):
            return None
    return np.broadcast_to(np.asarray(local, dtype=float), shape) if shape else np.float64(local)


def _operands(node: Node, name: Namer) -> list[Formula]:
    return [
        as_formula(data) if given is None else name(given, data)
        for given, data in zip(inputs(node), node.operands, strict=True)
    ]


def forward_formula(node: Node, name: Namer) -> Formula:
    """How a node was made from its inputs."""
    write = Formula if isinstance(node.op, Builtin) else call
    return write(node.op.name, _operands(node, name), node.result, **node.params)


@np.errstate(all="ignore")
def rule_formula(node: Node, position: int, name: Namer, upstream: Formula | None) -> Formula:
    """The op's own rule, run on symbols. With no `upstream`, it gives the local derivative."""
    op = node.op
    # A join's rule reads no operand, and it may have thousands.
    operands = [] if isinstance(op, Join) else _operands(node, name)
    grad = Formula("number", (), ones(node.shape)) if upstream is None else upstream
    try:
        formula = op.backward(position, grad, name(node, node.result), operands, node.params)
        if as_formula(formula).length <= _LONGEST_FORMULA and not isinstance(op, Composite):
            return as_formula(formula)
    except Exception:  # a user's rule may need real numbers, as math.cos(x) does
        pass
    if upstream is not None:
        return call(f"{op.name}_backward", [upstream, *operands], 0)
    return call(slope_name(node, position), operands, 0)


def slope_name(node: Node, position: int) -> str:
    """For a local derivative that has no formula: f′ or, by the second of several inputs, ∂2f."""
    return f"∂{position + 1}{node.op.name}" if node.operands[1:] else f"{node.op.name}′"

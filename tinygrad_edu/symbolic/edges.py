"""What a graph's nodes and edges say: their numbers, their local derivatives, their formulas."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import engine
from ..engine import Builtin, Node, Value
from ..engine.arrays import Join
from .symbols import Symbol, as_symbol, call

_LONGEST_FORMULA = 40  # symbols

Namer = Callable[[Any, Any], Symbol]  # from a node, and its numbers as an op saw them


def require_node(node: Any, function: str) -> None:
    if not isinstance(node, Node):
        hint = ", such as a loss"
        if isinstance(node, list | tuple):
            hint = ". Join several with sum(...) or stack([...])"
        elif hasattr(node, "parameters") or hasattr(node, "predict"):
            hint = ". For a network, use draw_network(net, x, target)"
        raise TypeError(
            f"{function} got a {type(node).__name__}, but takes a Value or Tensor{hint}."
        )


def inputs(node: Any) -> Sequence[Any]:
    """A node for each operand, or None for a bare number such as the 2 of x**2."""
    if node.op is None:
        return ()
    if type(node) is Value:  # the common case, with no need to make nodes of its constants
        return node.sources
    return [
        given if source is not None or given.label or given.shape else None
        for given, source in zip(node.inputs, node.sources, strict=True)
    ]


def leaf_values(graph: Mapping[Any, Sequence[Any]]) -> dict[Any, Any]:
    """The numbers that the graph was built from, even if a leaf has moved since."""
    values = {node: node.snapshot() for node in graph if node.op is None}
    for user, given in reversed(list(graph.items())):
        for position, source in enumerate(given):
            if source in values:
                values[source] = user.operands[position]
    return values


def as_numpy(data: Any) -> Any:
    return np.float64(data) if type(data) is float else data


@np.errstate(all="ignore")
def contribution(node: Any, position: int, upstream: Any) -> Any:
    """What the engine sends along one edge."""
    return engine.contribution(
        node.op, position, as_numpy(upstream), node.result, node.operands, node.params
    )


@np.errstate(all="ignore")
def local_derivative(node: Any, position: int) -> Any:
    """∂node/∂input, element by element. None where the step is not upstream × local."""
    op, shape = node.op, node.shape
    given = np.shape(node.operands[position])
    if not op.elementwise and (shape or given):
        return None

    def rule(upstream: Any) -> Any:
        return op.backward(position, upstream, node.result, node.operands, node.params)

    local = rule(np.ones(shape)[()])
    if np.shape(local) not in (shape, ()) or len(given) > len(shape):
        return None
    if not isinstance(op, Builtin):  # a user's op may mix its elements, or ignore upstream
        probe = np.linspace(2, 3, np.size(node.result)).reshape(shape)[()]
        if not np.allclose(rule(probe), probe * local, 1e-5, 0, equal_nan=True):
            return None
    return np.broadcast_to(np.asarray(local, dtype=float), shape)[()]


def _operands(node: Any, name: Namer) -> list[Symbol]:
    return [
        as_symbol(data) if given is None else name(given, data)
        for given, data in zip(inputs(node), node.operands, strict=True)
    ]


def forward_formula(node: Any, name: Namer) -> Symbol:
    """How a node was made from its inputs."""
    return call(node.op, _operands(node, name), node.result, node.params, tidy=False)


@np.errstate(all="ignore")
def rule_formula(node: Any, position: int, name: Namer, upstream: Symbol | None) -> Symbol:
    """The op's own rule, run on symbols. With no `upstream`, it gives the local derivative."""
    op = node.op
    # A join's rule reads no operand, and it may have thousands.
    operands = [] if isinstance(op, Join) else _operands(node, name)
    grad = Symbol("number", (), np.ones(node.shape)[()]) if upstream is None else upstream
    try:
        formula = op.backward(position, grad, name(node, node.result), operands, node.params)
        if as_symbol(formula).length <= _LONGEST_FORMULA:
            return as_symbol(formula)
    except Exception:  # a user's rule may need real numbers, as math.cos(x) does
        pass
    if upstream is not None:
        return Symbol("call", [upstream, *operands], 0, name=f"{op.name}_backward")
    return Symbol(
        "call", operands, 0, name=f"∂{position + 1}{op.name}" if operands[1:] else f"{op.name}′"
    )

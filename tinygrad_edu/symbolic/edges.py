"""What a graph's nodes and edges say: their local derivatives, and their formulas."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..engine import Builtin, Node, Numeric, Value, ones
from ..engine.arrays import Join
from ..nn import Composite
from .formula import Formula, as_formula, call

_LONGEST_FORMULA = 40  # symbols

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
    return call(node.op, _operands(node, name), node.result, node.params, tidy=False)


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
        return Formula("call", [upstream, *operands], 0, name=f"{op.name}_backward")
    return Formula(
        "call", operands, 0, name=f"∂{position + 1}{op.name}" if operands[1:] else f"{op.name}′"
    )

"""Find the activations of a graph by what they compute, be it one op or several.

A chain of elementwise ops on one node is a function of one number. It is run on `NETS`, and the
shape of the curve tells whether it is an activation, and where it is flat.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ...engine import Builtin, Node, Numeric, Op, ops, order, shape_of
from ...symbolic import describe
from .graph import LossGraph

NETS = np.sinh(np.arange(-100, 101) / 22.8)  # from -40 to 40, and densest near 0
FLAT = 0.0099  # under 1% of the steepest slope: |net| above 6 for a sigmoid, and 3 for tanh
LONGEST = 20  # ops in one activation
LINEAR = (ops.add, ops.sub, ops.neg, ops.identity, ops.astype)
MASKS = {">": np.greater, ">=": np.greater_equal, "<": np.less, "<=": np.less_equal}

# An op, its inputs (the number of an earlier step, a mask or a constant), and its keywords.
Call = tuple[Op, tuple[int | str, ...], str]


@dataclass(frozen=True)
class Curve:
    """An activation is flat below the input `low` and above `high`. Either may be infinite."""

    low: float
    high: float
    first: float  # its values at the two ends of NETS
    last: float
    steepest: float

    @property
    def saturates(self) -> bool:
        return bool(np.isfinite([self.low, self.high]).all())

    @property
    def is_sigmoid(self) -> bool:
        ends = sorted([self.first, self.last])
        return abs(ends[0]) + abs(ends[1] - 1) < 1e-3 and self.steepest < 0.3


@dataclass
class Activation:
    """The `steps` that lead from the node `net` to the output of a layer."""

    net: Node
    steps: list[Node]
    curve: Curve

    def __str__(self) -> str:
        last = describe(self.steps[-1])
        return f"the activation that ends in {last}" if len(self.steps) > 1 else last


def find_activations(graph: LossGraph) -> dict[Node, Activation]:
    """Each activation, by its last node, in topological order."""
    found: dict[Node, Activation] = {}
    parent: dict[Node, Node] = {}  # the nearest node of which a node is an elementwise function
    start: dict[Node, Node] = {}  # where an activation that is not yet complete has begun
    curves: dict[Hashable, Curve | None] = {}  # all the units of a layer share one
    for node, sources in graph.sources.items():
        if node in graph.products or not node.op.elementwise:
            continue
        if (before := _common_ancestor(sources, parent)) is None or before.shape != node.shape:
            continue
        parent[node] = before
        if node.op in LINEAR and before not in start and None in sources:
            continue
        for net in dict.fromkeys([before, start.get(before, before)]):
            steps = order(node, lambda n, net=net: graph.sources[n] if n is not net else ())[1:]  # type: ignore[misc]
            if len(steps) > LONGEST or (len(steps) > 1 and net in graph.weights and not net.shape):
                del parent[node]
                break
            may_mask = node in graph.hidden and net not in found
            if (calls := _calls(net, steps, may_mask)) is None:
                break
            if calls not in curves:
                curves[calls] = _curve(calls, steps)
            if curve := curves[calls]:
                for step in steps:  # the sigmoid in x * sigmoid(x) is no activation of its own
                    found.pop(step, None)
                found[node] = Activation(net, steps, curve)
                break
        else:
            if before in start or node.op not in (*LINEAR, ops.mul):
                start[node] = net
    return found


def _common_ancestor(sources: Sequence[Node], parent: dict[Node, Node]) -> Node | None:
    if len(sources) == 2 and sources[0] is not sources[1] and parent.keys().isdisjoint(sources):
        if sources[0] is None:  # a quick answer for most nodes
            return sources[1]
        return sources[0] if sources[1] is None else None
    common = None
    for source in sources:
        if source is not None:
            line = [source]
            while line[-1] in parent and len(line) < LONGEST:
                line.append(parent[line[-1]])
            common = dict.fromkeys(n for n in line if common is None or n in common)
    return next(iter(common or ()), None)


def _calls(net: Node, steps: list[Node], may_mask: bool) -> tuple[Call, ...] | None:
    """`steps` without their data. None if they use an array that `net` does not determine."""
    position = {node: i for i, node in enumerate([net, *steps])}
    x, calls = input_of(steps), []
    for step in steps:
        inputs: list[int | str] = []
        for source, operand in zip(step.sources, step.operands, strict=True):
            is_condition = step.op is ops.where and not inputs
            may_be_mask = is_condition or (step.op is ops.mul and may_mask)
            if source is not None:
                inputs.append(position[source])
            elif may_be_mask and (mask := _mask(operand, x)):
                inputs.append(mask)  # the graph does not record comparisons, as in x * (x > 0)
            elif shape_of(operand) or is_condition:
                return None
            else:
                inputs.append(str(float(operand)))
        calls.append((step.op, tuple(inputs), str(step.params)))
    return tuple(calls)


def _mask(operand: Numeric, x: Numeric) -> str | None:
    """The comparison of x with 0 that gives `operand`, if there is one."""
    if isinstance(operand, float) and operand not in (0, 1):
        return None
    return next((sign for sign in MASKS if np.array_equal(operand, MASKS[sign](x, 0))), None)


def input_of(steps: list[Node]) -> Numeric:
    first = steps[0]
    return next(x for s, x in zip(first.sources, first.operands, strict=True) if s is not None)


def _curve(calls: Sequence[Call], steps: list[Node]) -> Curve | None:
    """An activation is monotonic, or nearly so, and runs out into a straight line at both ends."""
    seen, expected = np.ravel(input_of(steps))[:4], np.ravel(steps[-1].result)[:4]
    values = [np.concatenate([NETS, seen])]

    def operand(given: int | str) -> Numeric:
        if isinstance(given, int):
            return values[given]
        return MASKS[given](values[0], 0) if given in MASKS else float(given)

    try:
        for (op, inputs, _), step in zip(calls, steps, strict=True):
            on_arrays = step.shape or isinstance(op, Builtin)
            forward = op.forward if on_arrays else np.vectorize(op.forward, otypes=[float])
            result = forward(*map(operand, inputs), **step.params)
            values.append(np.reshape(result, values[0].shape))
    except Exception:  # a user's op that is not elementwise may fail in any way
        return None
    y, again = np.split(values[-1], [len(NETS)])
    slopes = abs(np.diff(y)) / np.diff(NETS)
    steepest = slopes.max()
    if not (
        np.isfinite(y).all()
        and np.allclose(again, expected, atol=1e-5, rtol=1e-3)
        and 0 < abs(np.diff(y)).sum() < 1.2 * abs(y[-1] - y[0])
        and np.ptp(slopes) > 0.1 * steepest
        and max(np.ptp(slopes[:10]), np.ptp(slopes[-10:])) < FLAT * steepest
    ):
        return None
    steep = np.flatnonzero(slopes >= FLAT * steepest)
    if len(steep) <= 2:  # a step, which is flat everywhere
        return None
    low = NETS[steep[0]] if steep[0] else -np.inf
    high = NETS[steep[-1] + 1] if steep[-1] + 1 < len(slopes) else np.inf
    return Curve(low, high, y[0], y[-1], steepest)

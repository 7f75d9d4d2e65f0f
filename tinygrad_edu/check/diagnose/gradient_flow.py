"""Find where a finite gradient vanishes or explodes: saturated and dead units, and depth.

What an activation does is read from its own op: its `.activation`, and its rule.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...engine import Builtin, Node, Numeric, Op, Totals
from ..report import counted, name_of, title
from .finding import Finding

SATURATED = 0.01  # of the steepest slope: |net| above 6 for a sigmoid, and 3 for tanh
ENOUGH_SAMPLES = 8  # with fewer, a healthy ReLU is often off for all of them
TOO_UNEVEN = 1e3  # the ratio between the gradients of the first and the last layer
NETS = np.linspace(-10, 10, 201)  # inputs on which an activation shows its whole shape

KINDS = {"saturates": "saturated", "dies": "dead"}
REMEDIES = {
    "dead": "No gradient passes a dead unit. Lower the learning rate, centre the inputs, or start "
    "the biases at 0 or above.",
    "saturated": "Hardly any gradient passes there. Scale the inputs and start from smaller "
    "weights; at the output, use a logits loss.",
    "vanishing": "Use ReLU or tanh, weights of size about 1/sqrt(inputs), fewer layers or skip "
    "connections.",
    "exploding": "Start from smaller weights, of size about 1/sqrt(inputs), or clip the gradient.",
}

Layers = list[list[Node]]


def _slopes(op: Op, net: np.ndarray) -> np.ndarray:
    """The size of an activation's derivative, by its own rule."""
    slopes = op.backward(0, np.ones(net.shape), op.forward(net), [net], {})
    return abs(np.broadcast_to(slopes, net.shape))


def _joined(arrays: Iterable[Numeric]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays], dtype=float)


def stuck_units(layers: Layers, totals: Totals) -> Iterator[Finding]:
    """Saturated and dead units: for each activation, the first layer that has too many."""
    for op in dict.fromkeys(node.op for layer in layers for node in layer):
        if op is None or (kind := KINDS.get(op.activation)) is None:
            continue
        stuck = []
        for depth, layer in enumerate(layers):
            if nodes := [node for node in layer if node.op is op]:
                last = layer is layers[-1]
                text = _dead(op, nodes) if kind == "dead" else _saturated(op, nodes, totals, last)
                stuck += [(depth, nodes[0], text)] if text else []
        if not stuck:
            continue
        (depth, node, text), *later = stuck
        summary = f"In layer {depth}, {title(node)} {text}."
        if later:
            summary += f" The same holds in {counted(len(later), 'later layer')}."
        yield Finding(kind, node, summary, REMEDIES[kind])


def _saturated(op: Op, nodes: list[Node], totals: Totals, last: bool) -> str:
    net, slopes = _joined(node.operands[0] for node in nodes), _slopes(op, NETS)
    flat = _slopes(op, net) < SATURATED * slopes.max()
    if not flat.size or flat.mean() <= 0.5:
        return ""
    if last and _outputs_only(nodes, totals):
        # The outputs of a trained classifier saturate on the right side, and that is no fault.
        # The loss then pushes them further from the middle, or not at all.
        side = np.sign(op.forward(net) - np.average(op.forward(NETS), weights=slopes))
        wrong_side = _joined(totals[node] for node in nodes) * side > 0
        if (flat & wrong_side).sum() <= 0.1 * flat.sum():
            return ""
    share = f"{flat.sum():,} of {counted(flat.size, 'output')}"
    return f"is saturated in {share}, with |net| up to {abs(net).max():.3g}"


def _outputs_only(nodes: list[Node], totals: Totals) -> bool:
    """Whether these nodes go into a loss against targets, and into no further weights."""
    own = set(nodes)
    users = {user.op.name for user in totals if not own.isdisjoint(user.sources)}
    return bool(users) and users.isdisjoint(("linear", "matmul", "mul", "sum", "mean"))


def _dead(op: Op, nodes: list[Node]) -> str:
    """A unit is dead if its slope is 0 for every sample."""
    by_unit: dict[tuple[Node, tuple[int, ...]], list[np.ndarray]] = defaultdict(list)
    for node in nodes:
        if np.size(node.result):
            on = _slopes(op, np.asarray(node.operands[0])) > 0
            by_unit[_unit(node), node.shape[-1:]].append(on.reshape(-1, *node.shape[-1:] or (1,)))
    tables = [np.concatenate(rows) for rows in by_unit.values()]  # samples × units
    if not tables:
        return ""
    dead, samples = _joined(~table.any(axis=0) for table in tables), min(map(len, tables))
    if not (dead.mean() > 0.5 if samples >= ENOUGH_SAMPLES else dead.all()):
        return ""
    every = f" for all {samples:,} samples" if samples > 1 else ""
    return f"has {int(dead.sum()):,} of {counted(dead.size, 'unit')} dead: the slope is 0{every}"


def _unit(node: Node) -> Node:
    """What the uses of one neuron on different samples share: the nearest parameter before it."""
    level = [node]
    for _ in range(4):
        level = [source for near in level for source in near.sources if source is not None][:8]
        for source in reversed(level):
            if source.op is None and (name_of(source) or node.shape):
                return source
    return node


def uneven_depth(layers: Layers, totals: Totals) -> Finding | None:
    """A gradient that shrinks or grows from layer to layer on its way back."""
    grads = [abs(_joined(totals[node] for node in layer)) for layer in layers]
    sizes = [float(grad[np.isfinite(grad)].sum()) for grad in grads]
    if len(sizes) < 3 or not sizes[-1]:
        return None
    first, last, deepest = sizes[0], sizes[-1], len(sizes) - 1
    if last / TOO_UNEVEN <= first <= last * TOO_UNEVEN:
        return None
    if first == 0 and min(size for size in sizes if size) > last / TOO_UNEVEN:
        return None  # cut off in one layer, by dead units or zero weights, and not by depth
    picked = np.unique(np.linspace(0, deepest, 6).round().astype(int))
    shown = tuple(f"layer {depth:>3}: sum of |gradient| = {sizes[depth]:.2g}" for depth in picked)
    kind, verb = ("vanishing", "vanishes") if first < last else ("exploding", "explodes")
    change = f"from {last:.2g} at layer {deepest} to {first:.2g} at layer 0"
    summary = f"The gradient {verb} with depth, {change}."
    return Finding(kind, layers[0][0], summary, REMEDIES[kind], shown)


def blocking_step(nodes: Sequence[Node], totals: Totals) -> Finding | None:
    """A step function that stops every gradient, as in squared error on a perceptron."""
    if any(np.any(totals[node]) for node in nodes if node.op is None):
        return None
    unary = {node.op for node in nodes if len(node.sources) == 1 and not node.params}
    elementwise = [op for op in unary if isinstance(op, Builtin) and op.elementwise and op.rule(0)]
    flat = {op for op in elementwise if not _slopes(op, NETS).any()}
    for node in reversed(nodes):
        if node.op in flat and np.any(totals[node]):
            if not any(np.any(totals[user]) for user in nodes if _bypasses(user, node)):
                return Finding(
                    "blocked",
                    node,
                    f"Every gradient is 0, because {title(node)} has a slope of 0 everywhere.",
                    "Train through a sigmoid, or use perceptron_loss.",
                )
            break
    return None


def _bypasses(user: Node, step: Node) -> bool:
    return user is not step and step.sources[0] in set(user.sources)

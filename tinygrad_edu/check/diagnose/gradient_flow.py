"""Find where a finite gradient gets lost or blown up: stuck units, depth, and steps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...engine import Totals
from ..report import counted
from .finding import Finding, title

ACTIVATIONS = ("sigmoid", "tanh", "relu", "softplus")
SATURATED = 0.01  # of the steepest slope: |net| above 6 for a sigmoid, and 3 for tanh
ENOUGH_SAMPLES = 8  # with fewer, a healthy ReLU is often off for all of them
TOO_UNEVEN = 1e3  # the ratio between the gradients of the first and the last layer

REMEDIES = {
    "dead": "No gradient passes a dead unit. Lower the learning rate, centre the inputs, or start "
    "the biases at 0 or above.",
    "saturated": "Hardly any gradient passes there. Scale the inputs and start from smaller "
    "weights; at the output, use a logits loss.",
    "vanishing": "Use ReLU or tanh, weights of size about 1/√inputs, fewer layers or skip "
    "connections.",
    "exploding": "Start from smaller weights, of size about 1/√inputs, or clip the gradient.",
}

Layers = list[list[Any]]


def find_layers(nodes: Sequence[Any]) -> Layers:
    """The activations, layer by layer. Layer k has k others on the longest path before it."""
    depth: dict[Any, int] = {None: 0}
    layers: Layers = []
    for node in nodes:
        depth[node] = max([depth[source] for source in node.sources], default=0)
        if node.op is not None and (node.op.name in ACTIVATIONS or _is_bare_product(node)):
            if depth[node] == len(layers):
                layers.append([])
            layers[depth[node]].append(node)
            depth[node] += 1
    return layers


def _is_bare_product(node: Any) -> bool:
    """A matrix product straight after another: a layer of a network with no activations."""
    products = ("linear", "matmul")
    return node.op.name in products and any(
        source is not None and source.op is not None and source.op.name in products
        for source in node.sources
    )


def _joined(arrays: Any) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays], dtype=float)


def stuck_units(layers: Layers, totals: Totals) -> Iterator[Finding]:
    """Saturated sigmoids and dead ReLUs: for each op, the first layer that has too many."""
    for name in ("sigmoid", "tanh", "relu"):
        stuck = []
        for depth, layer in enumerate(layers):
            if nodes := [node for node in layer if node.op.name == name]:
                last = layer is layers[-1]
                text = _dead(nodes) if name == "relu" else _saturated(nodes, totals, last)
                stuck += [(depth, nodes[0], text)] if text else []
        if not stuck:
            continue
        (depth, node, text), *later = stuck
        summary = f"In layer {depth}, {title(node)} {text}."
        if later:
            summary += f" The same holds in {counted(len(later), 'later layer')}."
        kind = "dead" if name == "relu" else "saturated"
        yield Finding(kind, node, summary, REMEDIES[kind])


def _saturated(nodes: list[Any], totals: Totals, last: bool) -> str:
    y = _joined(node.result for node in nodes)
    flat = (1 - y * y if nodes[0].op.name == "tanh" else 4 * y * (1 - y)) < SATURATED
    if last and flat.any():
        # A trained classifier is sure of itself, and that is no fault. Its loss then pushes the
        # output further the way that it has gone, or not at all.
        upstream = _joined(totals[node] for node in nodes)
        side = np.sign(y - 0.5 * (nodes[0].op.name == "sigmoid"))
        content = (upstream * side <= 0) & _outputs_only(nodes, totals)
        if flat.mean() > 0.5 and (flat & ~content).sum() <= 0.1 * flat.sum():
            return ""
    if not flat.size or flat.mean() <= 0.5:
        return ""
    net = abs(_joined(node.operands[0] for node in nodes)).max()
    share = f"{flat.sum():,} of {counted(flat.size, 'output')}"
    return f"is saturated in {share}, with |net| up to {net:.3g}"


def _outputs_only(nodes: list[Any], totals: Totals) -> bool:
    """Whether these nodes go into a loss against targets, and into no further weights."""
    own = set(nodes)
    users = {user.op.name for user in totals if not own.isdisjoint(user.sources)}
    return bool(users) and users.isdisjoint(("linear", "matmul", "mul", "sum", "mean"))


def _dead(nodes: list[Any]) -> str:
    """A unit is dead if it is off for every sample."""
    by_unit: dict[Any, list[Any]] = defaultdict(list)
    for node in nodes:
        if np.size(node.result):
            on = np.asarray(node.result) > 0
            by_unit[_unit(node), node.shape[-1:]].append(on.reshape(-1, *node.shape[-1:] or (1,)))
    tables = [np.concatenate(rows) for rows in by_unit.values()]  # samples × units
    if not tables:
        return ""
    dead, samples = _joined(~table.any(axis=0) for table in tables), min(map(len, tables))
    if not (dead.mean() > 0.5 if samples >= ENOUGH_SAMPLES else dead.all()):
        return ""
    every = f" for all {samples:,} samples" if samples > 1 else ""
    return f"has {int(dead.sum()):,} of {counted(dead.size, 'unit')} dead: the output is 0{every}"


def _unit(node: Any) -> Any:
    """What the uses of one neuron on different samples share: the nearest parameter before it."""
    level = [node]
    for _ in range(4):
        level = [source for near in level for source in near.sources if source is not None][:8]
        for source in reversed(level):
            if source.op is None and (source.label or node.shape):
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
        return None  # cut off at a stroke, by dead units or zero weights, and not by depth
    picked = np.unique(np.linspace(0, deepest, 6).round().astype(int))
    shown = tuple(f"layer {depth:>3}: Σ|gradient| = {sizes[depth]:.2g}" for depth in picked)
    kind, verb = ("vanishing", "vanishes") if first < last else ("exploding", "explodes")
    change = f"from {last:.2g} at layer {deepest} to {first:.2g} at layer 0"
    summary = f"The gradient {verb} with depth, {change}."
    return Finding(kind, layers[0][0], summary, REMEDIES[kind], shown)


def blocking_step(nodes: Sequence[Any], totals: Totals) -> Finding | None:
    """A step function that stops every gradient, as in squared error on a perceptron."""
    if any(np.any(totals[node]) for node in nodes if node.op is None):
        return None
    for node in reversed(nodes):
        if node.op is not None and node.op.name in ("step", "sign") and np.any(totals[node]):
            if not any(np.any(totals[user]) for user in nodes if _bypasses(user, node)):
                return Finding(
                    "blocked",
                    node,
                    f"Every gradient is 0, because {node.op.name!r} has a slope of 0 everywhere.",
                    "Train through a sigmoid, or use perceptron_loss.",
                )
            break
    return None


def _bypasses(user: Any, step: Any) -> bool:
    return user is not step and step.sources[0] in set(user.sources)

"""Go through the layers: units that are all alike, saturated or dead, and depth."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from ...engine import Builtin, Node
from ...phrases import counted
from ...symbolic import describe
from .activations import NETS, Activation, input_of
from .finding import Finding
from .graph import LossGraph, joined

ENOUGH_SAMPLES = 8  # with fewer, a healthy ReLU is often off for all of them
TOO_UNEVEN = 1e3  # the ratio between the gradients of the first and the last layer
SMALL_WEIGHTS = "random weights of size about 1/sqrt(inputs)"


class Layer:
    """The activations of one depth that share a curve, as flat arrays with one entry per output."""

    def __init__(self, graph: LossGraph, depth: int, parts: list[Activation]) -> None:
        self.node, self.curve = parts[0].steps[-1], parts[0].curve
        self.is_hidden = self.node in graph.hidden
        weight = graph.weight_before(self.node)
        after = f" after {graph.name(weight)}" if weight is not None and weight.shape else ""
        self.subject = f"In layer {depth}, {parts[0]}{after}"
        self.nets = joined(input_of(part.steps) for part in parts)
        self.grads = joined(graph.totals[part.steps[-1]] for part in parts)
        nets = [part.net for part in parts]
        units = graph.units(nets)
        self.knows_units = units is not None
        self.units = joined(units[net] if units else _usual_units(net.shape) for net in nets)
        self.samples = np.bincount(self.units)

    def means(self, numbers: np.ndarray) -> np.ndarray:
        """For each unit, the mean over the samples."""
        present = self.samples > 0
        return np.bincount(self.units, numbers)[present] / self.samples[present]


def _usual_units(shape: tuple[int, ...]) -> np.ndarray:
    """The channels of a batch of images, and otherwise the last axis of a batch."""
    if len(shape) < 2:
        return np.zeros(shape, int)
    return np.indices(shape)[1 if len(shape) == 4 else -1]


def faulty_layers(
    graph: LossGraph, activations: dict[Node, Activation]
) -> Iterator[Finding | None]:
    """Of each kind of fault, the first layer that has it."""
    depths = graph.by_depth(activations)
    found: dict[str, list[Finding]] = defaultdict(list)
    for depth, nodes in enumerate(depths):
        groups = defaultdict(list)
        for node in nodes:
            if np.size(node.result):
                groups[activations[node].curve, node in graph.hidden].append(activations[node])
        for parts in groups.values():
            layer = Layer(graph, depth, parts)
            if finding := _symmetric(layer) or _stuck(graph, layer):
                found[finding.kind].append(finding)
    for first, *later in found.values():
        if later:
            first.summary += f" The same holds in {counted(len(later), 'later layer')}."
        yield first
    if "symmetric" not in found:
        yield _uneven_depth(graph, depths, activations)


def _symmetric(layer: Layer) -> Finding | None:
    if not (layer.is_hidden and layer.knows_units):
        return None
    for numbers in (abs(layer.nets), layer.nets, abs(layer.grads)):
        means = layer.means(numbers)
        if len(means) < 2 or not np.ptp(means) <= 1e-6 * abs(numbers).mean():
            return None
    return Finding(
        "symmetric",
        layer.node,
        f"{layer.subject} has {len(means):,} units that all compute the same numbers, and all "
        "get the same gradient.",
        "Their weights started equal, or at 0. Every step keeps them equal, so the layer is worth "
        f"one unit at most. Start from {SMALL_WEIGHTS}; only the biases may start at 0.",
    )


def _stuck(graph: LossGraph, layer: Layer) -> Finding | None:
    """Units on the flat parts of their activation."""
    curve = layer.curve
    above, below = layer.nets >= curve.high, layer.nets <= curve.low
    flat, size, samples = np.count_nonzero(above | below), above.size, int(layer.samples.max())
    if flat <= size * (0.5 if samples >= ENOUGH_SAMPLES or not layer.is_hidden else 0.9):
        return None
    if not layer.is_hidden:
        # A trained classifier is sure and right, and a hinge loss is 0. The loss then pushes an
        # output further into the flat part, or not at all.
        push = layer.grads * (curve.last - curve.first)
        wrong = np.count_nonzero((above & (push > 0)) | (below & (push < 0)))
        if wrong <= 0.01 * flat or (wrong <= 0.1 * flat and graph.has_learnt):
            return None
    if curve.saturates:
        kind, largest = "saturated", abs(layer.nets).max()
        evidence = f"is saturated in {flat:,} of {counted(size, 'output')}, with |net| up to "
        evidence += f"{largest:.3g}"
        remedy = "The curve is flat there, so hardly any gradient passes. Scale the inputs to mean "
        remedy += f"0 and standard deviation 1, start from {SMALL_WEIGHTS}, or lower the learning "
        remedy += (
            "rate." if layer.is_hidden else "rate. At the output, use a loss that takes logits."
        )
    else:
        dead = layer.means(above | below) == 1
        most = samples >= ENOUGH_SAMPLES and dead.mean() >= 0.75 and dead.size > 4
        if not (most or (dead.all() and (size >= ENOUGH_SAMPLES or not graph.has_gradient))):
            return None
        kind, every = "dead", f" for all {samples:,} samples" if samples > 1 else ""
        evidence = f"has {dead.sum():,} of {counted(dead.size, 'unit')} dead: flat{every}"
        remedy = "No gradient passes a dead unit, so it cannot recover. Start again with a lower "
        remedy += "learning rate, centred inputs, and biases of 0 or above, or use a leaky ReLU."
        remedy += "" if layer.is_hidden else " An output layer seldom needs a ReLU at all."
    if layer.is_hidden and graph.has_learnt:
        return None
    return Finding(kind, layer.node, f"{layer.subject} {evidence}.", remedy)


def _uneven_depth(
    graph: LossGraph, layers: list[list[Node]], activations: dict[Node, Activation]
) -> Finding | None:
    """A gradient that shrinks or grows from layer to layer on its way back."""
    if graph.products:  # what follows the last weights belongs to the loss
        layers = [layer for layer in layers if layer[0] in graph.hidden]
    layers = layers or graph.by_depth(graph.products)
    if len(layers) < 3:
        return None
    grads = [abs(joined(graph.totals[node] for node in layer)) for layer in layers]
    sizes = [float(grad[np.isfinite(grad)].sum()) for grad in grads]
    first, last, deepest = sizes[0], sizes[-1], len(sizes) - 1
    if not last or last / TOO_UNEVEN <= first <= last * TOO_UNEVEN:
        return None
    if first == 0 and min(size for size in sizes if size) > last / TOO_UNEVEN:
        return None  # cut off in one layer, by dead units or zero weights, and not by depth
    if graph.has_learnt:
        return None

    weights = [set(map(graph.weight_before, layer)) for layer in layers]
    uses = Counter(graph.views.get(weight) for layer in weights for weight in layer - {None})
    slopes = [activations[n].curve.steepest for layer in layers for n in layer if n in activations]
    if first > last:
        remedy = (
            f"Each layer enlarges it. Start from smaller {SMALL_WEIGHTS}, or clip the gradient."
        )
    elif max(uses.values(), default=0) > deepest / 2:
        remedy = (
            "This is a recurrence: each step multiplies the gradient by the same weights, so it "
            "forgets early inputs. Use shorter sequences, an orthogonal recurrent matrix, or a "
            "state that is carried on by addition, as in an LSTM or a GRU."
        )
    elif max(slopes, default=1) < 0.3:
        remedy = f"Each layer multiplies it by a slope of at most {max(slopes):.2g}. Use ReLU or "
        remedy += "tanh in the hidden layers, or fewer layers."
    else:
        remedy = f"Each layer shrinks it. Start from {SMALL_WEIGHTS} (with ReLU, "
        remedy += "sqrt(2/inputs)), or use fewer layers or skip connections."
    picked = np.unique(np.linspace(0, deepest, 6).round().astype(int))
    shown = tuple(f"layer {depth:>3}: sum of |gradient| = {sizes[depth]:.2g}" for depth in picked)
    kind, verb = ("vanishing", "vanishes") if first < last else ("exploding", "explodes")
    change = f"from {last:.2g} at layer {deepest} to {first:.2g} at layer 0"
    return Finding(kind, layers[0][0], f"The gradient {verb} with depth, {change}.", remedy, shown)


def blocking_step(graph: LossGraph) -> Finding | None:
    """A step function that stops every gradient, as in squared error on a perceptron."""
    if graph.has_gradient:
        return None
    for node, (x, *others) in reversed(graph.sources.items()):
        op = node.op
        if others or node.params or not (isinstance(op, Builtin) and op.elementwise):
            continue
        # Nothing else may take the gradient past the step, as the product does in x * step(x).
        receivers = {user for user in graph.users[x] if np.any(graph.totals[user])}
        if receivers == {node} and not np.any(op.backward(0, 1.0, op.forward(NETS), [NETS], {})):
            return Finding(
                "blocked",
                node,
                f"Every gradient is 0, because {describe(node)} has a slope of 0 everywhere.",
                "Train through a sigmoid, or use perceptron_loss.",
            )
    return None

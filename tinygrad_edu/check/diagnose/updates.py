"""Mistakes in the training loop: which weights move, by what gradient, and how far."""

from collections.abc import Iterator
from copy import deepcopy
from functools import cache

import numpy as np

from ...engine import Node, Numeric, arrays, ops
from ...optim import Optimizer
from ...phrases import counted, listed
from .finding import Finding
from .graph import LossGraph, joined

LARGE_WEIGHT = 10  # no usual initialisation gives one
TINY_GAIN = 1e-4  # the share of the loss that one step removes
TINY_MOVE = 2e-5


def left_out(graph: LossGraph, optimizer: Optimizer | None) -> Iterator[Finding]:
    """Weights that the loss uses but nothing moves, and parameters that it does not use."""
    holders = {"the optimiser": set(optimizer.params)} if optimizer else {}
    for holder, held in (holders | {"the parameters": set(graph.parameters)}).items():
        if held and (missed := [weight for weight in graph.weights if weight not in held]):
            yield Finding(
                "untrained",
                missed[0],
                f"The loss uses {counted(len(missed), 'weight')} that you left out of {holder}: "
                f"{listed(map(graph.name, missed))}.",
                "No step will move them. Create every layer once, in __init__ and not in forward, "
                "keep it as an attribute, and build the optimiser after that. If they are meant "
                "to stay fixed, as in a frozen layer, all is well.",
            )
            break
    names = graph.parameters
    if missed := [node for node in names if node not in graph.users or _only_decays(graph, node)]:
        yield Finding(
            "unreached",
            missed[0],
            f"The loss never reaches {len(missed):,} of {counted(len(names), 'parameter')}: "
            f"{listed(names[node] for node in missed)}.",
            "They will not learn. Look for a layer that is not called, requires_grad=False, or a "
            ".detach(), .data or no_grad() on the way. A penalty alone teaches them nothing.",
        )


def _only_decays(graph: LossGraph, weight: Node) -> bool:
    """Whether a network's matrix of weights is used in nothing but a penalty, such as Σw²."""

    def is_penalty(term: Node) -> bool:
        is_square = term.op is ops.mul and term.sources[0] is term.sources[1]
        sums = (arrays.reduce_sum, arrays.reduce_mean)
        totals = (user.op in sums and not user.shape for user in graph.users[term])
        return (is_square or term.op in (ops.power, ops.absolute)) and all(totals)

    return weight.ndim > 1 and bool(graph.products) and all(map(is_penalty, graph.users[weight]))


def stale_gradient(graph: LossGraph) -> Finding | None:
    """After `backward`, `.grad` is this loss's gradient. Clipping may have made it smaller."""
    if not np.any(seed := graph.loss.peek_grad()) or np.ptp(seed):
        return None
    weights = [weight for weight in graph.weights if weight.peek_grad() is not None]
    if graph.has_guessed:  # Values that are data collect gradients for ever, and that does no harm
        weights = [w for w in weights if graph.acts_as_weight(w, graph.weights)] or weights
    if not weights:
        return None
    held = joined(weight.peek_grad() for weight in weights)
    right = joined(graph.totals[weight] for weight in weights) * np.max(seed)
    excess = abs(held - right / 2) - abs(right / 2)  # how far outside the range from 0 to `right`
    stale = excess > 1e-4 * abs(right).max(initial=0) + 1e-12
    if not stale.any() or (graph.has_guessed and np.any((held == right) & (right != 0))):
        return None
    worst = np.argmax(excess)
    weight = weights[np.searchsorted(np.cumsum([np.size(w) for w in weights]), worst, "right")]
    return Finding(
        "stale gradient",
        weight,
        f"The .grad of {graph.name(weight)} holds {held[worst]:.3g} where the gradient of this "
        f"loss is {right[worst]:.3g}.",
        "backward() adds to .grad, so the gradients of earlier steps are still in it. Call "
        "zero_grad() before each backward(), unless you mean to add up several batches.",
    )


def diverged(graph: LossGraph) -> Finding | None:
    """Large weights, and a loss far above that of a network that knows nothing."""
    sizes = {w: _largest(x) for w, x in graph.weights.items()}
    if not sizes or max(sizes.values()) <= LARGE_WEIGHT:
        return None
    weight, loss = max(sizes, key=sizes.__getitem__), graph.value
    # A function of a few numbers may well be started far from its minimum.
    is_network = sum(np.size(w) for w in sizes) > 4 and graph.products and graph.loss_at_zero > 0
    if loss <= (10 if is_network else 1e6) * (graph.loss_at_zero if graph.loss_at_zero > 0 else 1):
        return None
    return Finding(
        "diverged",
        weight,
        f"The loss is {loss:.3g}, though with all weights at 0 it would be "
        f"{graph.loss_at_zero:.3g}. The largest, {sizes[weight]:.3g}, is in {graph.name(weight)}.",
        "This comes of steps that overshoot, each further than the last. Start again from new "
        "weights, with a tenth of the learning rate, and scale the inputs to standard deviation 1.",
    )


def can_try(optimizer: Optimizer | None) -> bool:
    """An optimiser that has its formula in `step` can only move the real weights."""
    return optimizer is not None and type(optimizer).update is not Optimizer.update


class TrialStep:
    """The optimiser's next step, on copies. A `length` of 10 stands for ten times its `lr`."""

    def __init__(self, graph: LossGraph, optimizer: Optimizer) -> None:
        self.graph, self.optimizer, self.loss = graph, optimizer, graph.value
        self.moves = {}
        # A user's `update` gets copies of its arguments, but might count steps in an attribute.
        trial = deepcopy(optimizer, {id(x): x for x in (optimizer.params, optimizer.state)})
        for weight, state in zip(trial.params, trial.state, strict=True):
            if (theta := graph.weights.get(weight)) is not None:
                theta = theta.astype(float, copy=False) if weight.shape else float(theta)
                moved, _ = trial.update(
                    theta, graph.totals[weight], state or trial.initial_state(theta)
                )
                self.moves[weight] = moved - theta
        self.largest = max(map(_largest, self.moves.values()), default=0.0)
        self.change = cache(self._change)

    def _change(self, length: float) -> float:
        moved = {w: self.graph.weights[w] + length * move for w, move in self.moves.items()}
        return self.graph.loss_with(moved) - self.loss

    def too_large(self) -> Finding | None:
        """The step makes the loss much worse, or leaves nothing of a network's weights."""
        graph, change = self.graph, self.change(1)
        overshoots = (
            not change <= abs(self.loss) / 2 and not self.loss + change <= 1.5 * graph.loss_at_zero
        )
        overwrites = (
            self.largest > 0.9
            and not graph.hidden.isdisjoint(graph.products)
            and sum(np.vdot(move, move) for move in self.moves.values())
            > 4 * sum(np.vdot(theta, theta) for theta in graph.weights.values())
        )
        if not (overshoots or overwrites):
            return None
        for length in np.logspace(-1, -12, 12):
            if self.change(length) < 0 and not (overwrites and length * self.largest > 0.2):
                return self._finding("large: it jumps far past the minimum", length)
        return None

    def too_small(self) -> Finding | None:
        if self.optimizer.lr == 0:
            return Finding(
                "learning rate", self.graph.loss, "With lr=0 nothing moves.", "Raise it."
            )
        gain = -self.change(1) / (1 - min(getattr(self.optimizer, "momentum", 0), 0.99))
        if not (0 < gain < TINY_GAIN * abs(self.loss) and self.largest < TINY_MOVE):
            return None
        # Near a minimum the gain is small too, but there a longer step does not gain more.
        if not self.change(1000) < 500 * self.change(1) or self.graph.has_learnt:
            return None
        length = 1000.0
        while length < 1e12 and self.change(100 * length) < self.change(10 * length):
            length *= 10
        return self._finding("small: learning would take very long", length)

    def _finding(self, verdict: str, better: float) -> Finding:
        lr = self.optimizer.lr
        shown = tuple(
            f"lr={lr * length:<7g} moves a weight by up to {self.largest * length:.2g}, "
            f"and the loss by {self.change(length):+.3g}"
            for length in (1, better)
        )
        evidence = f"The loss is {self.loss:.4g}. One step, tried on copies of the weights:"
        remedy = f"The step is too {verdict}. Try lr={lr * better:g}."
        return Finding("learning rate", self.graph.loss, evidence, remedy, shown)


def _largest(x: Numeric) -> float:
    return abs(x) if isinstance(x, float) else abs(x).max(initial=0)

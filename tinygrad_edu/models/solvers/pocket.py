"""How the perceptron tunes itself: Gallant's pocket algorithm, which keeps the best weights."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...engine import Tensor
from ...optim import SGD
from .lbfgs import minimise
from .problem import Descent, Problem, outputs

_MAX_EPOCHS = 1000
_STEPS_PER_ROUND = 500
_MAX_ROUNDS_PER_EPOCH = 30
_PATIENCE_IN_SAMPLES = 500  # a tiny set gets many rounds, which cost little
_TRUTH_TABLE = 16  # samples; on so few, each step is a round
_HINGE_ITERATIONS = 100


def fit_pocket(problem: Problem, epochs: int | None) -> None:
    """Follow the perceptron rule until there is no error left, or the errors stop falling."""
    patience = int(np.clip(_PATIENCE_IN_SAMPLES // len(problem.X), 5, 100))
    pocket, fewest, last_gain = problem.weights, len(problem.X) + 1, 0
    mean = problem.weights  # on noisy data the rule never converges, and the mean does better
    for rounds in _rounds(problem, _MAX_EPOCHS if epochs is None else epochs):
        now, before = problem.weights, fewest
        mean = [m + (w - m) / rounds for m, w in zip(mean, now, strict=True)]
        for weights in (now, mean):
            problem.weights = weights
            if (errors := _errors(problem)) < fewest:
                pocket, fewest = weights, errors
        problem.weights = now
        if fewest < 0.99 * before:
            last_gain = rounds
        if not fewest or rounds - last_gain >= patience:
            break
    if not (fewest and problem.curve and _separated_by_hinge_loss(problem)):
        problem.weights = pocket


def _rounds(problem: Problem, epochs: int) -> Iterator[int]:
    """Take the rule's steps, and pause after each round: an epoch, or a part of a long one."""
    # From a zero start, η only scales the weights.
    descent = Descent(problem, SGD(problem.parameters, lr=1.0))
    samples, steps = len(problem.X), problem.steps_per_epoch
    parts = int(np.clip(steps // _STEPS_PER_ROUND, 1, _MAX_ROUNDS_PER_EPOCH))
    parts = steps if samples <= _TRUTH_TABLE else parts
    for epoch in range(epochs):
        plan, losses = descent.plan(1, np.arange(samples)), np.empty(steps)
        problem.record([0.0])
        for part in range(parts):
            start, stop = part * steps // parts, (part + 1) * steps // parts
            descent.steps.run(plan, start, stop, losses)
            descent.optimizer.zero_grad()
            problem.curve[-1] = float(losses[:stop].mean())
            yield epoch * parts + part + 1


def _errors(problem: Problem) -> int:
    """A sample on the line counts as wrong: in the user's units, rounding would decide it."""
    net, t = outputs(problem.network, problem.X), problem.t
    if net.shape[1] == 1:
        margin = (2 * t - 1) * net
    else:  # by how much the right class beats the best of the others
        others = np.where(t, -np.inf, net).T.copy()  # NumPy is slow along short rows
        margin = np.einsum("ij,ij->i", t, net) - others.max(axis=0)
    return int(np.count_nonzero(~(margin > 1e-4)))


def _separated_by_hinge_loss(problem: Problem) -> bool:
    """The rule needs up to (radius / margin)² updates, so it may just have been too slow.

    Σ max(0, 1 − side·net)² can reach 0 exactly when a separating line exists, and is smooth
    enough for L-BFGS.
    """
    losses: list[float] = []

    def hinge(net: Tensor, t: Tensor, reduction: str) -> Tensor:
        return ((1 - (2 * t - 1) * net).relu() ** 2).sum() / len(t)

    def is_decided(loss: float) -> bool:
        losses.append(loss)
        errors, stalled = _errors(problem), len(losses) > 5 and loss > 0.98 * losses[-6]
        return not errors or (stalled and errors > 0.05 * len(problem.X))

    minimise(replace(problem, loss=hinge), _HINGE_ITERATIONS, 1e-10, is_decided)
    return not _errors(problem)

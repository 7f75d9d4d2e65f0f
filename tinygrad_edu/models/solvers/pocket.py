"""How the perceptron tunes itself: Gallant's pocket algorithm, which keeps the best weights."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from ...engine import Numeric, Tensor
from ...optim import SGD
from .lbfgs import lbfgs
from .problem import Descent, Problem

_MAX_EPOCHS = 1000
_STEPS_PER_ROUND = 500
_MAX_ROUNDS_PER_EPOCH = 30
_PATIENCE_IN_SAMPLES = 500  # a tiny set gets many rounds, which cost little
_TRUTH_TABLE = 16  # samples; on so few, each step is a round
_HINGE_ITERATIONS = 100
_MAX_WEIGHTS_FOR_NEWTON = 200
_MARGIN = 1e-4  # a sample this near the line is wrong: in the user's units, rounding would decide


def fit_pocket(problem: Problem, epochs: int | None) -> None:
    """Follow the perceptron rule until there is no error left, or the errors stop falling.

    Here the weights are one matrix, with a row for each neuron and any bias in the last column.
    `x` and `t` have a column for each sample, since NumPy is slow along short rows.
    """
    samples, features = problem.X.shape
    pocket, fewest, last_gain = np.column_stack(problem.weights), samples + 1, 0
    x, t = np.ones((pocket.shape[1], samples), pocket.dtype), problem.t.T.copy()
    x[:features] = problem.X.T  # the input of a bias stays 1
    patience = min(max(_PATIENCE_IN_SAMPLES // samples, 5), 100)
    mean = pocket  # on noisy data the rule never converges, and the mean does better
    for rounds in _rounds(problem, _MAX_EPOCHS if epochs is None else epochs):
        now, before = np.column_stack(problem.weights), fewest
        mean = mean + (now - mean) / rounds
        for weights in (now, mean):
            if (errors := _errors(_margins(weights @ x, t))) < fewest:
                pocket, fewest = weights, errors
        if fewest < 0.99 * before:
            last_gain = rounds
        if not fewest or rounds - last_gain >= patience:
            break
    if fewest and problem.curve and not problem.l2:  # a narrow gap needs large weights
        pocket = _separating(pocket, x, t)
    weight, bias = pocket[:, :features].copy(), pocket[:, -1].copy()
    problem.weights = [weight, bias] if len(x) > features else [weight]


def _rounds(problem: Problem, epochs: int) -> Iterator[int]:
    """Take the rule's steps, and pause after each round: an epoch, or a part of a long one."""
    # From a zero start, η only scales the weights.
    descent = Descent(problem, SGD(problem.parameters, lr=1.0))
    samples, steps = len(problem.X), problem.steps_per_epoch
    parts = min(max(steps // _STEPS_PER_ROUND, 1), _MAX_ROUNDS_PER_EPOCH)
    parts = steps if samples <= _TRUTH_TABLE else parts
    for epoch in range(epochs):
        plan, losses = descent.plan(1, np.arange(samples)), np.empty(steps)
        problem.record([0.0])
        for part in range(parts):
            start, stop = part * steps // parts, (part + 1) * steps // parts
            descent.steps.run(plan, start, stop, losses)
            descent.optimizer.zero_grad()
            problem.curve[-1] = float(losses[:stop].sum() / stop)
            yield epoch * parts + part + 1


def _margins(net: Numeric, t: np.ndarray) -> Numeric:
    """By how much each sample's class beats each other class. Against itself, that counts as 1."""
    if len(t) == 1:
        return net * (2 * t - 1)
    return (net * t).sum(axis=0) - net + t


def _errors(margins: np.ndarray) -> int:
    return int(np.count_nonzero(~(margins.min(axis=0) > _MARGIN)))


def _separating(pocket: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Weights that make no error, or else the pocket's.

    The rule needs up to (radius / margin)² updates, so it may just have been too slow.
    """
    # The rule's scale is arbitrary. At this one, the samples near the line have margins below 1.
    w = Tensor(pocket * 3 / (np.linalg.norm(pocket) or 1), requires_grad=True)
    # If nothing separates the samples, a small part of them usually shows it.
    stride = max(1, x.shape[1] // (30 * len(x)))
    while _minimise_hinge_loss(w, *(np.ascontiguousarray(a[:, ::stride]) for a in (x, t))):
        if stride == 1:
            return w.snapshot()
        stride = max(1, stride // 8)
    return pocket


def _minimise_hinge_loss(w: Tensor, x: np.ndarray, t: np.ndarray) -> bool:
    """Move w until it makes no error, and say if it got there.

    Σ max(0, 1 − margin)² can reach 0 exactly when such weights exist, and it is convex and smooth.
    """
    inputs, samples = Tensor.constant(x), x.shape[1]
    margins: Tensor

    def hinge() -> Tensor:
        nonlocal margins
        margins = _margins(w @ inputs, t)
        shortfall = (1 - margins).relu()
        return (shortfall * shortfall).sum()

    def newton(gradient: np.ndarray) -> np.ndarray:
        # Each margin is z·w for some z. Only those below 1 add to the loss, and to its Hessian.
        rival, sample = np.nonzero(margins.snapshot() < 1)
        signs = t[:, sample] - np.eye(len(t))[:, rival] if len(t) > 1 else np.ones((1, 1))
        Z = (signs[:, None] * x[:, sample]).reshape(w.size, -1)
        # Damping keeps a step within a few times the size of w. Small weights generalise better.
        damping = np.linalg.norm(gradient) / (3 * np.maximum(np.linalg.norm(w.snapshot()), 1))
        return np.linalg.solve(2 * (Z @ Z.T) + (damping + 1e-9) * np.eye(w.size), gradient)

    is_small = w.size <= _MAX_WEIGHTS_FOR_NEWTON
    precondition, memory = (newton, 0) if is_small else (lambda gradient: gradient / samples, 10)
    # With one rare sample among many, the first steps gain only about 1 / samples.
    steps, losses = lbfgs(hinge, [w], precondition, 0.1 / samples, memory), []
    for loss in islice(steps, _HINGE_ITERATIONS):
        losses.append(loss)
        errors = _errors(margins.snapshot())
        stalled = not is_small and len(losses) > 5 and loss > 0.98 * losses[-6]
        if not errors or (stalled and errors > 0.05 * samples):
            break
    return not _errors(_margins(w.snapshot() @ x, t))

"""How the perceptron tunes itself: Gallant's pocket algorithm, which keeps the best weights.

Here the weights `w` are one matrix, with a row for each neuron and any bias in the last column.
`x` and `t` have a column for each sample, since NumPy is slow along short rows.
"""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from ...engine import Numeric, Tensor
from .lbfgs import lbfgs
from .problem import Problem

_MAX_EPOCHS = 1000
_MAX_WEIGHTS_FOR_NEWTON = 200
_MARGIN = 1e-4  # a sample this near the line is wrong: in the user's units, rounding would decide


def fit_pocket(problem: Problem, epochs: int | None) -> None:
    """Correct single mistakes, and then all at once, until none is left or nothing helps."""
    limit = _MAX_EPOCHS if epochs is None else epochs
    if not limit:
        return
    samples, features = problem.X.shape
    pocket, fewest = np.column_stack(problem.weights), samples
    x, t = np.ones((pocket.shape[1], samples), pocket.dtype), problem.t.T.copy()
    x[:features] = problem.X.T  # the input of a bias stays 1
    w = Tensor(pocket, requires_grad=True)
    passes = islice(_rule_with_margin(problem, w, x, t), limit)
    for margins in chain(_perceptron_rule(problem, w, x, t), passes):
        if (errors := samples - np.count_nonzero(margins.min(axis=0) > _MARGIN)) <= fewest:
            pocket, fewest = w.snapshot(), errors
        if not errors:
            break
    weight, bias = pocket[:, :features].copy(), pocket[:, -1].copy()
    problem.weights = [weight, bias] if len(x) > features else [weight]
    if not problem.curve:  # the single steps were all that it took
        problem.record([problem.objective()])


def _margins(net: Numeric, t: np.ndarray) -> Numeric:
    """By how much each sample's class beats each other class. Against itself, that counts as 1."""
    if len(t) == 1:
        return net * (2 * t - 1)
    return (net * t).sum(axis=0) - net + t


def _perceptron_rule(
    problem: Problem, w: Tensor, x: np.ndarray, t: np.ndarray
) -> Iterator[np.ndarray]:
    """Δw = (t − y)x for one wrong sample at a time. Yields the margins after each step.

    The rule may need (radius / margin)² steps, so it only makes a start. A tiny set gets more
    steps: on a truth table such as XOR, the corrections of all samples together cancel out.
    """
    net = np.zeros_like(t)
    for _ in range(max(2, 100 // x.shape[1])):
        wrong = np.flatnonzero(((net > 0) != t).any(axis=0))
        if not len(wrong):
            return
        i = wrong[problem.rng.integers(len(wrong)) if problem.shuffle else 0]
        problem.loss(w @ x[:, i], Tensor.constant(t[:, i]), "sum").backward()
        w.assign(w.snapshot() - w.grad)  # from a zero start, η would only scale the weights
        w.zero_grad()
        net = w.snapshot() @ x
        yield _margins(net, t)


def _rule_with_margin(
    problem: Problem, w: Tensor, x: np.ndarray, t: np.ndarray
) -> Iterator[np.ndarray]:
    """Minimise the squared hinge loss Σ max(0, 1 − margin)². Yields the margins after each step.

    Its gradient is the rule's, summed over all samples with a margin below 1 and weighted by what
    they lack. It is convex and smooth, and can reach 0 exactly when the classes can be separated.
    """
    inputs, samples = Tensor.constant(x), x.shape[1]
    l2 = np.zeros(w.shape, w.dtype)
    l2[:, : problem.X.shape[1]] = samples * problem.l2[0] if problem.l2 else 0
    margins: Tensor

    def hinge() -> Tensor:
        nonlocal margins
        margins = _margins(w @ inputs, t)
        shortfall = (1 - margins).relu()
        loss = (shortfall * shortfall).sum()
        return loss + (0.5 * l2 * w * w).sum() if problem.l2 else loss

    def newton(gradient: np.ndarray) -> np.ndarray:
        # Damping keeps a step within a few times the size of w. Small weights generalise better.
        reach = (1e7 if poor_steps else 10) * np.maximum(np.linalg.norm(w.snapshot()), 1)
        diagonal = l2.ravel() + np.linalg.norm(gradient) / reach + 1e-9
        return np.linalg.solve(_hessian(margins.snapshot(), x, t) + np.diag(diagonal), gradient)

    # The rule's scale is arbitrary. At a small one, its few samples do not outweigh the rest.
    w.assign(w.snapshot() * 0.03 / (np.linalg.norm(w.snapshot()) or 1))
    is_small = w.size <= _MAX_WEIGHTS_FOR_NEWTON
    precondition, memory = (newton, 0) if is_small else (lambda gradient: gradient / x.size, 10)
    last, poor_steps = np.inf, 0
    # With one rare sample among many, the first steps gain only about 1 / samples.
    for loss in lbfgs(hinge, [w], precondition, 0.1 / samples, memory):
        problem.record([loss / samples])
        yield margins.snapshot()
        # The more margins fall short, the more a step must gain. A poor step may still lead to a
        # narrow gap: Newton's method then turns its damping down, and L-BFGS learns the curvature.
        poor_steps += last - loss < 0.03 * loss * (loss / margins.size)
        if poor_steps == (2 if is_small else 5):
            return
        last = loss


def _hessian(margins: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Each margin is z·w for some z, and each below 1 adds 2zzᵀ. Of many, a part will do."""
    weights = len(t) * len(x)
    rival, sample = np.nonzero(margins < 1)
    stride = 1 + len(sample) // (10 * weights + 200)
    rival, sample = rival[::stride], sample[::stride]
    signs = t[:, sample] - np.eye(len(t))[:, rival] if len(t) > 1 else np.ones((1, 1))
    Z = (signs[:, None] * x[:, sample]).reshape(weights, -1)
    return 2 * stride * (Z @ Z.T)

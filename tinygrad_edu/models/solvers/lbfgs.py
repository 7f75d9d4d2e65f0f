"""How a linear model tunes itself: L-BFGS, a quasi-Newton method, on the engine's gradients.

SciPy's takes no preconditioner, and on small data its overhead is a fifth of a fit.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from ...engine import Tensor
from .problem import Problem, chunks

Preconditioner = Callable[[np.ndarray], np.ndarray]  # multiplies by a guess at the inverse Hessian
Pair = tuple[np.ndarray, np.ndarray, float]  # a step s, the gradient's change y over it, and s·y

_MAX_ITERATIONS = 1000
_MAX_FEATURES_TO_DECORRELATE = (200, 2000)  # between these, as many as there are samples


def lbfgs(
    loss_fn: Callable[[], Tensor],
    parameters: list[Tensor],
    precondition: Preconditioner,
    tolerance: float,
    memory: int = 10,
) -> Iterator[float]:
    """Move the parameters towards the minimum of a convex loss, and yield the loss after each step.

    It ends once a step would gain less than `tolerance`, and little beside the steps so far. With
    no `memory` of them, and the inverse Hessian as the preconditioner, this is Newton's method.
    """

    def place(theta: np.ndarray) -> None:
        for p in parameters:
            p.assign(theta[: p.size].reshape(p.shape))
            theta = theta[p.size :]

    def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray]:
        place(theta)
        loss = loss_fn()
        loss.backward()
        gradient = np.concatenate([p.grad.ravel() for p in parameters], dtype=float)
        for p in parameters:
            p.zero_grad()
        return loss.item(), gradient

    theta = np.concatenate([p.snapshot().ravel() for p in parameters], dtype=float)
    loss, gradient = evaluate(theta)
    rounding = float(np.finfo(parameters[0].dtype).eps)  # a smaller share of the loss is not seen
    pairs: deque[Pair] = deque(maxlen=memory)
    step = _direction(gradient, pairs, precondition)
    start = loss
    while rounding * loss < (gain := -gradient.dot(step)) < np.inf:
        if gain < min(tolerance, (start - loss) / 300):
            break
        new_loss, new_gradient = evaluate(theta + step)
        if loss - new_loss > 1e-4 * gain:
            change = new_gradient - gradient
            if (curvature := step.dot(change)) > 0:
                pairs.append((step, change, curvature))
            theta, loss, gradient = theta + step, new_loss, new_gradient
            yield loss
            step = _direction(gradient, pairs, precondition)
        else:  # too far: go back to the minimum of a parabola through what is known of the loss
            step = step * np.fmax(0.1, gain / (gain + new_loss - loss) / 2)
    place(theta)


def _direction(
    gradient: np.ndarray, pairs: Sequence[Pair], precondition: Preconditioner
) -> np.ndarray:
    """−H⁻¹·gradient, for a Hessian H that agrees with the pairs: Nocedal's two-loop recursion."""
    q, alphas = -gradient, []
    for s, y, sy in reversed(pairs):
        alphas.append(s.dot(q) / sy)
        q -= alphas[-1] * y
    q = precondition(q)
    if pairs:  # the latest step tells the scale of the curvature
        s, y, sy = pairs[-1]
        q *= sy / y.dot(precondition(y))
    for s, y, sy in pairs:
        q += (alphas.pop() - y.dot(q) / sy) * s
    return q


def fit_convex(
    problem: Problem, epochs: int | None, curvature: tuple[float, float], tolerance: float
) -> str | None:
    """Minimise the loss of one layer. `curvature` is roughly its second derivative in net, at the
    start and at the minimum."""
    limit = _MAX_ITERATIONS if epochs is None else epochs
    if not limit:
        return None
    X, t, weight = Tensor.constant(problem.X), Tensor.constant(problem.t), problem.layers[0].weight
    if (basis := _whitening(problem, curvature[1])) is None:
        tolerance /= 1000  # steps along correlated features are short, and say little of the rest

    def precondition(gradient: np.ndarray) -> np.ndarray:
        result = gradient / curvature[0]
        if basis is not None:
            for_weights = result[: weight.size].reshape(weight.shape)
            for_weights[:] = for_weights @ basis.T @ basis
        return result

    steps = lbfgs(lambda: problem.batch_loss(X, t), problem.parameters, precondition, tolerance)
    for loss in islice(steps, limit - len(problem.curve)):
        problem.record([loss])
    last = problem.weights
    if next(steps, None) is not None:  # there was more to gain
        problem.weights = last
        return problem.unfinished()
    if not problem.curve:  # the start was the minimum
        problem.record([problem.objective()])
    return None


def _whitening(problem: Problem, curvature: float) -> np.ndarray | None:
    """Directions for w along which the loss curves equally and independently.

    Correlated features make the loss ill-conditioned in w, and descent slow. With w = v @ basis it
    is well-conditioned in v, and has the same minimum.
    """
    X = problem.X
    samples, features = X.shape
    if not problem.l2:
        # XᵀX would lose half the digits, and with no penalty even tiny variances count.
        R = np.linalg.qr(X, mode="r") if samples > features else X
        _, spread, directions = np.linalg.svd(R / np.sqrt(samples), full_matrices=False)
        # Between a column in °C and the same in K, all that differs is rounding. Leave that out.
        noise = np.linalg.norm(directions * np.minimum(problem.rounding, 0.5), axis=1)
        real = spread > noise + np.finfo(X.dtype).eps * np.sqrt(features) * spread[0] * 10
        # A constant column gets no weight, not even by rounding.
        return directions[real] / spread[real, None] * X.any(axis=0)
    if features > np.clip(samples, *_MAX_FEATURES_TO_DECORRELATE):
        return None
    parts = (X[rows].astype(float, copy=False) for rows in chunks(samples, features))
    hessian = sum(part.T @ part for part in parts) / samples
    hessian.flat[:: features + 1] += np.maximum(problem.l2[0] / curvature, 1e-10)
    return np.linalg.inv(np.linalg.cholesky(hessian))

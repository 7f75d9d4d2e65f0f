"""How a linear model tunes itself: SciPy's L-BFGS, fed with the engine's gradients."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import optimize
from threadpoolctl import ThreadpoolController

from ...engine import Tensor
from .problem import Problem, chunks

_MAX_ITERATIONS = 1000
_MAX_FEATURES_TO_DECORRELATE = 2000


@cache
def _scipys_blas() -> ThreadpoolController:
    """SciPy's wheel has a BLAS of its own. Its idle threads and NumPy's compete for the cores,
    and a fit then takes many times as long."""
    pools = ThreadpoolController()
    paths = [pool["filepath"] for pool in pools.info()]
    return pools.select(filepath=[path for path in paths if "scipy.libs" in path])


def minimise(
    problem: Problem,
    iterations: int,
    tolerance: float,
    after_step: Callable[[float], bool | None],
    basis: np.ndarray | None = None,
) -> bool:
    """Minimise the loss of one layer, from zero weights, until no gradient is over `tolerance`.

    SciPy sees a vector, with the weights w = v @ basis as v, and then the biases.
    `after_step(loss)` ends the search by returning True. Returns whether it converged.
    """
    weight, *bias = problem.parameters
    X, t = Tensor.constant(problem.X), Tensor.constant(problem.t)
    size = weight.size if basis is None else len(weight) * len(basis)
    rounding = float(np.finfo(X.dtype).eps)

    def place(theta: np.ndarray) -> None:
        v = theta[:size].reshape(len(weight), -1)
        w = v if basis is None else v @ basis
        for parameter, data in zip(problem.parameters, (w, theta[size:]), strict=False):
            parameter.assign(data.astype(X.dtype))
            parameter.zero_grad()

    def loss_and_gradient(theta: np.ndarray) -> tuple[float, np.ndarray]:
        place(theta)
        loss = problem.batch_loss(X, t)
        loss.backward()
        grad = weight.grad if basis is None else weight.grad @ basis.T
        return loss.item(), np.concatenate([grad.ravel(), *(b.grad for b in bias)])

    def callback(intermediate_result: optimize.OptimizeResult) -> None:
        if after_step(float(intermediate_result.fun)):
            raise StopIteration

    start = np.zeros(size + len(bias) * len(weight))
    limits = {"maxiter": iterations, "gtol": tolerance, "ftol": rounding}
    with _scipys_blas().limit(limits=1):
        result = optimize.minimize(
            loss_and_gradient, start, method="L-BFGS-B", jac=True, callback=callback, options=limits
        )
    place(result.x)
    if not result.nit:
        after_step(float(result.fun))
    # Near the minimum, rounding hides any further gain from the line search, which then gives up.
    return bool(result.success or abs(result.jac).max() < 10 * np.sqrt(rounding))


def fit_convex(
    problem: Problem, epochs: int | None, curvature: float, tolerance: float
) -> str | None:
    """Minimise the loss of one layer. `curvature` is roughly its second derivative in net.

    Returns a warning for the user, if there is one.
    """
    iterations = (_MAX_ITERATIONS if epochs is None else epochs) - len(problem.curve)
    if iterations <= 0:
        return problem.unfinished() if problem.curve else None
    basis = _whitening(problem, curvature)
    converged = minimise(problem, iterations, tolerance, lambda x: problem.record([x]), basis)
    return None if converged else problem.unfinished()


def _whitening(problem: Problem, curvature: float) -> np.ndarray | None:
    """A preconditioner: directions for w along which the loss curves equally and independently.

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
        basis = directions[real] / spread[real, None] if real.any() else np.zeros((1, features))
        basis[:, ~X.any(axis=0)] = 0  # a constant column gets no weight, not even by rounding
    elif features <= min(samples, _MAX_FEATURES_TO_DECORRELATE):
        parts = (X[rows].astype(float, copy=False) for rows in chunks(samples, features))
        hessian = sum(part.T @ part for part in parts) / samples
        hessian[np.diag_indices(features)] += np.maximum(problem.l2[0] / curvature, 1e-10)
        basis = np.linalg.inv(np.linalg.cholesky(hessian))
    else:
        return None
    return basis

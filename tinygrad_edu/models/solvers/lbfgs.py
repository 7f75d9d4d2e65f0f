"""How a linear model tunes itself: SciPy's L-BFGS, fed with the engine's gradients."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import optimize
from threadpoolctl import ThreadpoolController

from ...engine import Tensor
from ...nn import linear
from .problem import LossCurve, Problem, chunks

_MOST_ITERATIONS = 1000
_MOST_FEATURES_TO_DECORRELATE = 2000


@cache
def _scipys_blas() -> ThreadpoolController:
    """SciPy's wheel has a BLAS of its own. Its idle threads and NumPy's compete for the cores,
    and a fit then takes many times as long."""
    pools = ThreadpoolController()
    paths = [pool["filepath"] for pool in pools.info()]
    return pools.select(filepath=[path for path in paths if "scipy.libs" in path])


def minimise(
    loss_fn: Callable[[], Tensor],
    parameters: list[Tensor],
    iterations: int,
    tolerance: float,
    after_step: Callable[[float], bool | None],
) -> bool:
    """Minimise the loss until no gradient is over `tolerance`. True if that converged.

    `after_step(loss)` ends the search by returning True.
    """
    ends = np.cumsum([p.size for p in parameters])
    rounding = float(np.finfo(parameters[0].dtype).eps)

    def place(theta: np.ndarray) -> None:
        for p, part in zip(parameters, np.split(theta, ends[:-1]), strict=True):
            p.assign(part.reshape(p.shape).copy())
            p.zero_grad()

    def loss_and_gradient(theta: np.ndarray) -> tuple[float, np.ndarray]:
        place(theta)
        loss = loss_fn()
        loss.backward()
        return loss.item(), np.concatenate([p.grad.ravel() for p in parameters], dtype=float)

    def callback(intermediate_result: optimize.OptimizeResult) -> None:
        if after_step(float(intermediate_result.fun)):
            raise StopIteration

    start = np.concatenate([p.snapshot().ravel() for p in parameters], dtype=float)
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
    problem: Problem, curve: LossCurve, epochs: int | None, curvature: float, tolerance: float
) -> str | None:
    """Minimise the loss of one layer. `curvature` is roughly its second derivative in net."""
    iterations = (_MOST_ITERATIONS if epochs is None else epochs) - len(curve)
    if iterations <= 0:
        return curve.unfinished() if curve else None
    (layer,) = problem.layers
    X, t = Tensor.constant(problem.X), Tensor.constant(problem.t)
    factors = None if problem.damping is None else Tensor.constant(problem.factors())
    basis = _whitening(problem, curvature)
    stretch = curvature**-0.5  # a curvature of 1 is what L-BFGS assumes at first
    directions = layer.in_features if basis is None else basis.shape[0]
    v = Tensor(np.zeros((layer.out_features, directions)), True, dtype=X.dtype)
    c = [] if layer.bias is None else [Tensor(np.zeros(layer.out_features), True, dtype=X.dtype)]

    def weight_and_bias() -> list[Tensor]:
        return [stretch * p for p in (v if basis is None else v @ basis, *c)]

    def objective() -> Tensor:
        w, *b = weight_and_bias()
        net = linear(X, w, *b) if factors is None else linear(X, w, *b) * factors
        return problem.loss(net, t, "mean") + problem.penalty([w])

    converged = minimise(objective, [v, *c], iterations, tolerance, lambda x: curve.record([x]))
    for parameter, found in zip(layer.parameters(), weight_and_bias(), strict=True):
        parameter.data = found.snapshot()
    return None if converged else curve.unfinished()


def _whitening(problem: Problem, curvature: float) -> Tensor | None:
    """A preconditioner: directions for w along which the loss curves equally and independently.

    Correlated features make the loss ill-conditioned in w, and descent slow. With w = v @ basis it
    is well-conditioned in v, and has the same minimum.
    """
    X = problem.X if problem.damping is None else problem.X * problem.factors()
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
    elif features <= min(samples, _MOST_FEATURES_TO_DECORRELATE):
        parts = (X[rows].astype(float, copy=False) for rows in chunks(samples, features))
        hessian = sum(part.T @ part for part in parts) / samples
        hessian[np.diag_indices(features)] += np.maximum(problem.l2[0] / curvature, 1e-10)
        basis = np.linalg.inv(np.linalg.cholesky(hessian))
    else:
        return None
    return Tensor.constant(basis.astype(X.dtype))

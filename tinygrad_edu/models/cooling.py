"""How a network tunes itself: Adam while that pays, and then ever smaller steps."""

import math
from dataclasses import replace

import numpy as np

from ..optim import Adam
from .problem import LossCurve, Problem

_STEPS_PER_ROUND = 25  # at least; a round is a whole number of epochs
_MOST_ROUNDS = 400
_FEWEST_SAMPLES_TO_HOLD_OUT = 40
_NEGLIGIBLE = 1e-3  # of the untrained loss
_COOLING = (1 / 2, 1 / 4, 1 / 10, 1 / 40)


def fit_network(problem: Problem, adam: Adam, curve: LossCurve, epochs: int | None) -> str | None:
    """Search with a fixed step size, and then cool down, on all samples, for half as long."""
    lr = adam.lr
    per_round = math.ceil(_STEPS_PER_ROUND / problem.steps_per_epoch)
    limit = _MOST_ROUNDS * per_round if epochs is None else epochs
    useful = _search(problem, adam, curve, per_round, limit - limit // 4)

    cooling = min(max(len(_COOLING), (useful or len(curve)) // 2), limit - len(curve))
    for factor, stage in zip(_COOLING, np.array_split(range(cooling), len(_COOLING)), strict=True):
        if len(stage):
            adam.lr = lr * factor
            curve.extend(problem.descend(adam, len(stage), of_about=len(curve)))
    return curve.unfinished() if useful is None and limit else None


def _search(
    problem: Problem, adam: Adam, curve: LossCurve, per_round: int, limit: int
) -> int | None:
    """Train until that stops paying. Returns how many epochs paid, or None if all of them did."""
    training, held_out = _split(problem)
    patience = int(np.clip(1000 // (per_round * training.steps_per_epoch), 3, 8)) * per_round
    negligible = _NEGLIGIBLE * training.objective()
    lowest, lowest_at = math.inf, 0
    best, best_at, best_weights = None, 0, problem.network.state_dict()

    while len(curve) < limit:
        losses = training.descend(adam, min(per_round, limit - len(curve)), of_about=5 * patience)
        curve.extend(losses)
        if (loss := float(np.mean(losses))) < 0.98 * lowest - negligible:
            lowest, lowest_at = loss, len(curve)
        if held_out is not None:
            now = held_out.sample_losses()
            if best is None or now.mean() < best.mean():
                best, best_at, best_weights = now, len(curve), problem.network.state_dict()
            elif len(curve) - best_at >= patience and _clearly_above_zero(now - best):
                problem.network.load_state_dict(best_weights)  # it has been learning noise
                return best_at
        if len(curve) - lowest_at >= patience:
            return len(curve)
    return None


def _split(problem: Problem) -> tuple[Problem, Problem | None]:
    """Set some samples aside, to tell learning from learning by heart."""
    samples = len(problem.X)
    if samples < _FEWEST_SAMPLES_TO_HOLD_OUT:
        return problem, None
    aside = problem.rng.permutation(samples) < min(0.15 * samples, 5000)
    training, held_out = (replace(problem, X=problem.X[m], t=problem.t[m]) for m in (~aside, aside))
    return training, held_out


def _clearly_above_zero(differences: np.ndarray) -> bool:
    standard_error = differences.std(ddof=1) / math.sqrt(len(differences))
    return bool(differences.mean() > 1.5 * standard_error)

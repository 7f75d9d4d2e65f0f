"""How a network tunes itself: Adam while that pays, and then ever smaller steps."""

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np

from ..optim import Adam
from .problem import LossCurve, Problem

_STEPS_PER_ROUND = 25  # at least; a round is a whole number of epochs
_MOST_ROUNDS = 400
_FEWEST_SAMPLES_TO_HOLD_OUT = 40
_NEGLIGIBLE = 1e-3  # of the untrained loss
_FEW_SAMPLES = range(17, 400)
_FOLDS, _TRIAL_STEPS, _TRIAL_LOOKS = 4, 150, 15
_SLOW_START = 1500  # steps
_COOLING = (1 / 2, 1 / 4, 1 / 10, 1 / 40)


def fit_network(problem: Problem, adam: Adam, curve: LossCurve, epochs: int | None) -> str | None:
    """Search with a fixed step size, and then cool down, on all samples, for half as long."""
    lr = adam.lr
    per_round = math.ceil(_STEPS_PER_ROUND / problem.steps_per_epoch)
    limit = _MOST_ROUNDS * per_round if epochs is None else epochs
    search_limit = limit - limit // 4
    useful = _epochs_before_overfitting(problem, adam, search_limit)
    if useful is None:
        useful = _search(problem, adam, curve, per_round, search_limit)
    else:
        curve.extend(problem.descend(adam, useful))

    cooling = min(max(len(_COOLING), (useful or len(curve)) // 2), limit - len(curve))
    for factor, stage in zip(_COOLING, np.array_split(range(cooling), len(_COOLING)), strict=True):
        if len(stage):
            adam.lr = lr * factor
            curve.extend(problem.descend(adam, len(stage), of_about=len(curve)))
    return curve.unfinished() if useful is None and limit else None


def _epochs_before_overfitting(problem: Problem, adam: Adam, limit: int) -> int | None:
    """Cross-validate a short run. None, unless the samples are few and soon learned by heart.

    A network needs only dozens of steps for that, and a few samples held out would not show it.
    """
    samples = len(problem.X)
    per_look = math.ceil(_TRIAL_STEPS / _TRIAL_LOOKS / problem.steps_per_epoch)
    looks = _TRIAL_STEPS // (per_look * problem.steps_per_epoch)
    if samples not in _FEW_SAMPLES or looks < 4 or limit < looks * per_look:
        return None
    losses = np.empty((1 + looks, samples))  # of each sample, while it is held out
    fold_of = problem.rng.permutation(samples) % _FOLDS
    negligible = _NEGLIGIBLE * problem.objective()
    for fold in range(_FOLDS):
        network, optimizer = deepcopy((problem.network, adam))
        training, held_out = _split(replace(problem, network=network), fold_of == fold)
        losses[:, fold_of == fold] = held_out.sample_losses()
        for look in range(1, 1 + looks):
            loss = training.descend(optimizer, per_look)[-1]
            losses[look:, fold_of == fold] = held_out.sample_losses()
            if loss < negligible:
                break
    best = int(losses.mean(axis=1).argmin())
    # If no training helps on unseen samples, as with a truth table, the table is all there is.
    return best * per_look if best and _clearly_above_zero(losses[-1] - losses[best]) else None


def _search(
    problem: Problem, adam: Adam, curve: LossCurve, per_round: int, limit: int
) -> int | None:
    """Train until that stops paying. Returns how many epochs paid, or None if all of them did."""
    samples, training, held_out = len(problem.X), problem, None
    if samples >= _FEWEST_SAMPLES_TO_HOLD_OUT:
        aside = problem.rng.permutation(samples) < min(0.15 * samples, 5000)
        training, held_out = _split(problem, aside)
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
        # Sigmoid layers start on a plateau, and it takes long to tell that from the bottom.
        stalled = len(curve) - lowest_at
        starting = lowest_at <= 3 * per_round and stalled * training.steps_per_epoch < _SLOW_START
        if loss <= negligible or (stalled >= patience and not starting):
            return len(curve)
    return None


def _split(problem: Problem, aside: np.ndarray) -> tuple[Problem, Problem]:
    """Set some samples aside, to tell learning from learning by heart."""
    training, held_out = (replace(problem, X=problem.X[m], t=problem.t[m]) for m in (~aside, aside))
    return training, held_out


def _clearly_above_zero(differences: np.ndarray) -> bool:
    standard_error = differences.std(ddof=1) / math.sqrt(len(differences))
    return bool(differences.mean() > 1.5 * standard_error)

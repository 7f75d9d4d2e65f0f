"""How a network tunes itself: Adam with early stopping, and then learning rate decay."""

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np

from ...optim import Adam
from .problem import LossCurve, Problem, outputs

_STEPS_PER_ROUND = 25  # at least; a round is a whole number of epochs
_MOST_ROUNDS = 400
_FEWEST_SAMPLES_TO_VALIDATE = 40
_NEGLIGIBLE = 1e-3  # of the untrained loss
_FEW_SAMPLES = range(17, 400)
_FOLDS, _TRIAL_STEPS, _TRIAL_CHECKS = 4, 150, 15
_PLATEAU_PATIENCE = 2000  # steps
_DECAY = (1 / 2, 1 / 4, 1 / 10, 1 / 40)


def fit_network(problem: Problem, adam: Adam, curve: LossCurve, epochs: int | None) -> str | None:
    """Train at a fixed learning rate, and then, on all samples, half as long at a decaying one."""
    lr = adam.lr
    per_round = math.ceil(_STEPS_PER_ROUND / problem.steps_per_epoch)
    limit = _MOST_ROUNDS * per_round if epochs is None else epochs
    search_limit = limit - limit // 4
    useful = _epochs_before_overfitting(problem, adam, search_limit)
    if useful is None:
        useful = _train_until_stop(problem, adam, curve, per_round, search_limit)
    else:
        curve.record(problem.descend(adam, useful))

    decay = min(max(len(_DECAY), (useful or len(curve)) // 2), limit - len(curve))
    for factor, stage in zip(_DECAY, np.array_split(range(decay), len(_DECAY)), strict=True):
        if len(stage):
            adam.lr = lr * factor
            curve.record(problem.descend(adam, len(stage), of_about=len(curve)))
    if useful is None:
        return curve.unfinished() if limit else None
    if _underfits(problem):
        return (
            f"has learnt little: after {len(curve)} epochs its loss is near that of a constant "
            "prediction. Either X says little about y, or the network is on a plateau: try more "
            "samples, or more hidden layers, such as hidden_layer_sizes=(100, 100)."
        )
    return None


def _underfits(problem: Problem) -> bool:
    """Whether the network does little better than if it gave its median output for every sample."""
    output = outputs(problem.network, problem.X)
    constant = np.broadcast_to(np.median(output, axis=0), output.shape)
    varies = np.ptp(problem.t, axis=0).any() and np.ptp(problem.X, axis=0).any()
    loss, baseline = problem.sample_losses(output).mean(), problem.sample_losses(constant).mean()
    return bool(varies and loss > 0.85 * baseline)


def _epochs_before_overfitting(problem: Problem, adam: Adam, limit: int) -> int | None:
    """Cross-validate a short run. None, unless the samples are few and the network soon overfits.

    That can take only dozens of steps, and one small validation set would not show it.
    """
    samples = len(problem.X)
    per_check = math.ceil(_TRIAL_STEPS / _TRIAL_CHECKS / problem.steps_per_epoch)
    checks = _TRIAL_STEPS // (per_check * problem.steps_per_epoch)
    if samples not in _FEW_SAMPLES or checks < 4 or limit < checks * per_check:
        return None
    losses = np.empty((1 + checks, samples))  # of each sample, while it is in the validation set
    fold_of = problem.rng.permutation(samples) % _FOLDS
    negligible = _NEGLIGIBLE * problem.objective()
    for fold in range(_FOLDS):
        network, optimizer = deepcopy((problem.network, adam))
        trial, held_out = replace(problem, network=network), fold_of == fold
        training, validation = trial.subset(~held_out), trial.subset(held_out)
        losses[:, held_out] = validation.sample_losses()
        for check in range(1, 1 + checks):
            loss = training.descend(optimizer, per_check)[-1]
            losses[check:, held_out] = validation.sample_losses()
            if loss < negligible:
                break
    best = int(losses.mean(axis=1).argmin())
    # If no training helps on unseen samples, as with a truth table, the table is all there is.
    overfits = best and _clearly_above_zero(losses[-1] - losses[best]) and not _underfits(training)
    return best * per_check if overfits else None


def _train_until_stop(
    problem: Problem, adam: Adam, curve: LossCurve, per_round: int, limit: int
) -> int | None:
    """Train until the loss stalls, or the network overfits. Returns how many epochs were useful,
    or None if the limit came first."""
    samples, training, validation = len(problem.X), problem, None
    if samples >= _FEWEST_SAMPLES_TO_VALIDATE:
        held_out = problem.rng.permutation(samples) < min(0.15 * samples, 5000)
        training, validation = problem.subset(~held_out), problem.subset(held_out)
    steps = training.steps_per_epoch
    patience = int(np.clip(1000 // (per_round * steps), 3, 8)) * per_round
    negligible = _NEGLIGIBLE * training.objective()
    lowest, lowest_at, plateau, overfits, done = math.inf, 0, False, False, False
    best, best_at, best_weights = None, 0, problem.network.state_dict()

    while not done and len(curve) < limit:
        losses = training.descend(adam, min(per_round, limit - len(curve)), of_about=5 * patience)
        curve.record(losses)
        if (loss := float(np.mean(losses))) < 0.98 * lowest - negligible:
            lowest, lowest_at = loss, len(curve)
        if validation is not None:
            now = validation.sample_losses()
            if best is None or now.mean() < best.mean():
                best, best_at, best_weights = now, len(curve), problem.network.state_dict()
            overfits = len(curve) - best_at >= patience and _clearly_above_zero(now - best)
        # A network that has learnt little by now is on a plateau. Its loss will fall slowly, and
        # that of the validation set may rise before it falls, so it gets much more time.
        if len(curve) == patience:
            plateau = _underfits(training)
        waited = len(curve) - lowest_at
        stalled = waited >= patience and (not plateau or waited * steps >= _PLATEAU_PATIENCE)
        done = stalled or loss <= negligible or (overfits and not plateau)
    if (overfits or plateau) and best is not None and (done or best_at < limit / 2):
        problem.network.load_state_dict(best_weights)
        return best_at
    return len(curve) if done else None


def _clearly_above_zero(differences: np.ndarray) -> bool:
    standard_error = differences.std(ddof=1) / math.sqrt(len(differences))
    return bool(differences.mean() > 1.5 * standard_error)

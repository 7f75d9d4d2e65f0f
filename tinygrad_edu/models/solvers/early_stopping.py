"""How a network tunes itself: Adam with early stopping, and then learning rate decay."""

import math

import numpy as np

from ...engine import Tensor
from ...optim import Adam
from .problem import Descent, Problem, outputs

_STEPS_PER_ROUND = 25  # at least; a round is a whole number of epochs
_MAX_ROUNDS = 400
_FEWEST_SAMPLES_TO_VALIDATE = 40
_NEGLIGIBLE = 1e-3  # of the untrained loss
_FEW_SAMPLES = range(17, 400)
_FOLDS, _TRIAL_STEPS, _TRIAL_CHECKS = 4, 150, 15
_PLATEAU, _LEAVING_PLATEAU, _PAST_PLATEAU = 0.85, 0.5, 0.25  # of a constant prediction's loss
_PLATEAU_PATIENCE = 5000  # steps
_DECAY = (1 / 3, 1 / 20)  # few stages, since a compiled step is recorded again for each


def fit_network(problem: Problem, adam: Adam, epochs: int | None) -> str | None:
    """Train at a fixed learning rate, and then half as long, on all samples, at a falling one."""
    descent, lr, every_row = Descent(problem, adam), adam.lr, np.arange(len(problem.X))
    per_round = math.ceil(_STEPS_PER_ROUND / problem.steps_per_epoch)
    limit = _MAX_ROUNDS * per_round if epochs is None else epochs
    search_limit = limit - limit // 4
    useful = _epochs_before_overfitting(problem, descent, search_limit)
    plateau = False
    if useful is None:
        useful, plateau = _train_until_stop(descent, per_round, search_limit)
    else:
        problem.record(descent.run(useful, every_row))

    done = len(problem.curve)
    decay = min(max(4, (useful or done) // 2), limit - done)
    for factor, stage in zip(_DECAY, np.array_split(range(decay), len(_DECAY)), strict=True):
        adam.lr = lr * factor
        descent.steps.refresh()
        for start in range(0, len(stage), per_round):
            problem.record(descent.run(min(per_round, len(stage) - start), every_row))
    if useful is None:
        return problem.unfinished() if limit else None
    # A network may leave its plateau only in part, or be set back to weights from before it did.
    if (share := _unexplained(problem, every_row)) > (_PAST_PLATEAU if plateau else _PLATEAU):
        return (
            f"has learnt little: after {len(problem.curve)} epochs its loss is {share:.0%} of "
            "that of a constant prediction. Either X says little about y, or the network is on a "
            "plateau: try more samples, or more layers, such as hidden_layer_sizes=(100, 100)."
        )
    return None


def _unexplained(problem: Problem, rows: np.ndarray) -> float:
    """The loss, as a share of what it would be if every sample got the network's median output."""
    output, t = outputs(problem.network, problem.X)[rows], Tensor.constant(problem.t[rows])
    constant = np.broadcast_to(np.median(output, axis=0), output.shape)
    loss, baseline = (problem.loss(Tensor(y), t, "mean").item() for y in (output, constant))
    varies = baseline and np.ptp(problem.t, axis=0).any() and np.ptp(problem.X, axis=0).any()
    return loss / baseline if varies else 0.0


def _epochs_before_overfitting(problem: Problem, descent: Descent, limit: int) -> int | None:
    """Cross-validate a short run. None, unless the samples are few and the network soon overfits.

    That can take only dozens of steps, and one small validation set would not show it.
    """
    samples, start = len(problem.X), problem.weights
    per_check = math.ceil(_TRIAL_STEPS / _TRIAL_CHECKS / problem.steps_per_epoch)
    checks = _TRIAL_STEPS // (per_check * problem.steps_per_epoch)
    if samples not in _FEW_SAMPLES or checks < 4 or limit < checks * per_check:
        return None
    # The loss of each sample at each check, from the run in which it is in the validation set.
    losses = np.tile(problem.sample_losses(), (1 + checks, 1))
    for validation in np.array_split(problem.rng.permutation(samples), _FOLDS):
        training = np.delete(np.arange(samples), validation)
        for check in range(1, 1 + checks):
            descent.run(per_check, training)
            losses[check, validation] = problem.sample_losses(validation)
        learnt = _unexplained(problem, training) <= _PLATEAU
        problem.weights, descent.optimizer.state = start, [{} for _ in start]
    best = int(losses.mean(axis=1).argmin())
    # If no training helps on unseen samples, as with a truth table, the table is all there is.
    overfits = (
        best and learnt and _clearly_above_zero(losses[-1] - losses[best] - _tail_noise(losses[0]))
    )
    return best * per_check if overfits else None


def _train_until_stop(descent: Descent, per_round: int, limit: int) -> tuple[int | None, bool]:
    """Train until the loss stalls, or the network overfits. Returns how many epochs were useful,
    or None if the limit came first, and whether the network began on a plateau."""
    problem = descent.problem
    samples, steps, curve = len(problem.X), problem.steps_per_epoch, problem.curve
    held_out = min(0.15 * samples, 5000) if samples >= _FEWEST_SAMPLES_TO_VALIDATE else 0
    validation = problem.rng.permutation(samples)[: math.ceil(held_out)]
    untrained = problem.sample_losses()
    if noise := _tail_noise(untrained):  # that target cannot be learnt from the others
        validation = validation[validation != untrained.argmax()]
    training = np.delete(np.arange(samples), validation)
    patience = int(np.clip(1000 // (per_round * steps), 3, 8)) * per_round
    negligible = _NEGLIGIBLE * problem.objective()
    lowest, lowest_at, plateau, overfits, done = math.inf, 0, False, False, False
    best, best_at, best_weights = None, 0, problem.weights

    while not done and len(curve) < limit:
        losses = descent.run(min(per_round, limit - len(curve)), training)
        problem.record(losses)
        if (loss := float(np.mean(losses))) < 0.98 * lowest - negligible:
            lowest, lowest_at = loss, len(curve)
        if held_out:
            now = problem.sample_losses(validation)
            if best is None or now.mean() < best.mean():
                best, best_at, best_weights = now, len(curve), problem.weights
            overfits = len(curve) - best_at >= patience and _clearly_above_zero(
                now - best - negligible - noise
            )
        # A network that has learnt little by now is on a plateau. Its loss will fall slowly, and
        # that of the validation set may rise before it falls, so it gets much more time.
        if len(curve) == patience:
            plateau = _unexplained(problem, training) > _PLATEAU
        waited = len(curve) - lowest_at
        stalled = waited >= patience
        if plateau or noise:
            stalled = stalled and waited * steps >= _PLATEAU_PATIENCE
        done = stalled or loss <= negligible or (overfits and not plateau)
    # A small validation set is noisy, and is no reason to give up real progress from a plateau.
    stuck = plateau and _unexplained(problem, training) > _LEAVING_PLATEAU
    if (overfits or stuck) and best is not None and (done or best_at < limit / 2):
        problem.weights = best_weights
        return best_at, plateau
    return len(curve) if done else None, plateau


def _tail_noise(untrained: np.ndarray) -> float:
    """Learning a target far out in a tail raises the loss of its neighbours for a while. A rise of
    this size is no overfitting. It is 0 unless such a target has most of the untrained loss."""
    return 0.05 * untrained.mean() if untrained.max() > untrained.sum() / 2 else 0.0


def _clearly_above_zero(differences: np.ndarray) -> bool:
    standard_error = differences.std(ddof=1) / math.sqrt(len(differences))
    return bool(differences.mean() > 1.5 * standard_error)

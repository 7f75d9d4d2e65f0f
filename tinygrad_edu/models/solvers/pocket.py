"""How the perceptron tunes itself: Gallant's pocket algorithm, which keeps the best weights."""

from collections.abc import Iterator

import numpy as np

from ...engine import Tensor
from ...optim import SGD
from .lbfgs import minimise
from .problem import LossCurve, Problem, outputs

_MOST_EPOCHS = 1000
_STEPS_PER_ROUND = 500
_MOST_ROUNDS_PER_EPOCH = 30
_PATIENCE_IN_SAMPLES = 500  # a tiny set gets many rounds, which cost little
_TRUTH_TABLE = 16  # samples; on so few, each step is a round
_HINGE_ITERATIONS = 100


def _errors(problem: Problem) -> int:
    net, t = outputs(problem.network, problem.X), problem.t
    if net.shape[1] == 1:
        margin = (2 * t - 1) * net
    else:  # by how much the right class beats the best of the others
        margin = net[t == 1] - np.where(t == 1, -np.inf, net).max(axis=1)
    # A sample on the line counts as wrong: in the user's units, rounding would decide it.
    return int(np.count_nonzero(~(margin > 1e-4)))


class Pocket:
    """The weights with the fewest training errors, of all that it was shown."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.weights = problem.network.state_dict()
        self.errors = len(problem.X) + 1

    def update(self) -> None:
        if (errors := _errors(self.problem)) < self.errors:
            self.errors, self.weights = errors, self.problem.network.state_dict()


def fit_pocket(problem: Problem, curve: LossCurve, epochs: int | None) -> str | None:
    """Follow the perceptron rule until there is no error left, or the errors stop falling."""
    network, pocket = problem.network, Pocket(problem)
    sgd = SGD(network.parameters(), lr=1.0)  # from a zero start, η only scales the weights
    patience = int(np.clip(_PATIENCE_IN_SAMPLES // len(problem.X), 5, 100))
    mean, rounds, last_gain = network.state_dict(), 0, 0
    limit = _MOST_EPOCHS if epochs is None else epochs

    while pocket.errors and rounds - last_gain < patience and len(curve) < limit:
        losses = []
        for part in _parts(problem):
            losses += part.descend(sgd, epochs=1, of_about=3 * patience)
            rounds, errors_before = rounds + 1, pocket.errors
            pocket.update()

            # On noisy data the rule never converges, and the averaged weights do better.
            now = network.state_dict()
            mean = {name: w + (now[name] - w) / rounds for name, w in mean.items()}
            network.load_state_dict(mean)
            pocket.update()
            network.load_state_dict(now)

            if pocket.errors < 0.99 * errors_before:
                last_gain = rounds
            if not pocket.errors or rounds - last_gain >= patience:
                break
        curve.record([float(np.mean(losses))])

    if not limit or (pocket.errors and _separated_by_hinge_loss(problem)):
        return None
    network.load_state_dict(pocket.weights)
    if not pocket.errors:
        return None
    return (
        f"found no separating line in {len(curve)} epochs, and keeps the best weights that it "
        f"saw, with {pocket.errors} of {len(problem.X)} samples wrong or on the line. For classes "
        "that overlap, use SoftmaxRegression; for a curved boundary, MLPClassifier."
    )


def _parts(problem: Problem) -> Iterator[Problem]:
    """One epoch, cut into rounds. After each of them, the errors are counted."""
    samples = len(problem.X)
    count = min(problem.steps_per_epoch // _STEPS_PER_ROUND, _MOST_ROUNDS_PER_EPOCH)
    if samples <= _TRUTH_TABLE:
        count = problem.steps_per_epoch
    elif count < 2 or not problem.shuffle:
        yield problem
        return
    order = problem.rng.permutation(samples) if problem.shuffle else np.arange(samples)
    for rows in np.array_split(order, count):
        yield problem.subset(rows)


def _separated_by_hinge_loss(problem: Problem) -> bool:
    """The rule needs up to (radius / margin)² updates, so it may just have been too slow.

    Σ max(0, 1 − side·net)² can reach 0 exactly when a separating line exists, and is smooth
    enough for L-BFGS.
    """
    X, side = Tensor.constant(problem.X), Tensor.constant((2 * problem.t - 1) * problem.factors())

    def hinge() -> Tensor:
        loss = ((1 - side * problem.network(X)).relu() ** 2).sum() / len(X)
        return loss + problem.penalty([problem.layers[0].weight])

    parameters = problem.network.parameters()
    for parameter in parameters:
        parameter.data = 0
    minimise(hinge, parameters, _HINGE_ITERATIONS, 1e-10, lambda loss: not _errors(problem))
    return not _errors(problem)

"""How the perceptron tunes itself: it keeps the best weights so far "in its pocket" (Gallant)."""

import numpy as np

from ..engine import Tensor
from ..optim import SGD
from .lbfgs import minimise
from .problem import LossCurve, Problem, outputs

_MOST_EPOCHS = 1000
_MARGIN_ITERATIONS = 100


class Pocket:
    """The weights with the fewest training errors, of all that it was shown."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.weights = problem.network.state_dict()
        self.errors = len(problem.X) + 1

    def look(self) -> bool:
        """Consider the network's present weights. True if they are the best yet."""
        net, t = outputs(self.problem.network, self.problem.X), self.problem.t
        if net.shape[1] == 1:
            lead = (2 * t - 1) * net
        else:  # by how much the right class beats the best of the others
            lead = net[t == 1] - np.where(t == 1, -np.inf, net).max(axis=1)
        # A sample on the line counts as wrong: in the user's units, rounding would decide it.
        errors = np.count_nonzero(~(lead > 1e-4))
        better = errors < self.errors
        if better:
            self.errors, self.weights = int(errors), self.problem.network.state_dict()
        return bool(better)


def fit_pocket(problem: Problem, curve: LossCurve, epochs: int | None) -> str | None:
    """Follow the perceptron rule until there is no error left, or the errors stop falling."""
    network, pocket = problem.network, Pocket(problem)
    sgd = SGD(network.parameters(), lr=1.0)  # from a zero start, η only scales the weights
    patience = int(np.clip(1000 // len(problem.X), 3, 100))
    total = network.state_dict()
    last_gain = 0
    while pocket.errors and len(curve) < (_MOST_EPOCHS if epochs is None else epochs):
        errors_before = pocket.errors
        curve.extend(problem.descend(sgd, epochs=1, of_about=3 * patience))
        pocket.look()

        # On noisy data the rule never rests, and the mean of its weights beats any one of them.
        present = network.state_dict()
        total = {name: total[name] + present[name] for name in total}
        network.load_state_dict({name: total[name] / len(curve) for name in total})
        pocket.look()
        network.load_state_dict(present)

        if pocket.errors < 0.99 * errors_before:
            last_gain = len(curve)
        elif len(curve) - last_gain >= patience:
            _seek_narrow_gap(problem, pocket)
            break
    network.load_state_dict(pocket.weights)
    if not pocket.errors or not len(curve):
        return None
    return (
        f"found no separating line in {len(curve)} epochs, and keeps the best weights that it "
        f"saw, with {pocket.errors} of {len(problem.X)} samples wrong or on the line. For classes "
        "that overlap, use SoftmaxRegression; for a curved boundary, MLPClassifier."
    )


def _seek_narrow_gap(problem: Problem, pocket: Pocket) -> None:
    """The rule needs up to (radius / margin)² updates, so it may just have been too slow.

    Σ max(0, 1 − side·net)² can reach 0 exactly when a separating line exists, and is smooth
    enough for L-BFGS.
    """
    X, side = Tensor.constant(problem.X), Tensor.constant(2 * problem.t - 1)

    def shortfall() -> Tensor:
        loss = ((1 - side * problem.network(X)).relu() ** 2).sum() / len(X)
        return loss + problem.penalty([problem.layers[0].weight])

    def separated(loss: float) -> bool:
        pocket.look()
        return not pocket.errors

    for parameter in problem.network.parameters():
        parameter.data = 0
    minimise(shortfall, problem.network.parameters(), _MARGIN_ITERATIONS, 1e-10, separated)

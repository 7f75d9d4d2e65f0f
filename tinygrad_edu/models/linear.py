"""The four models of one layer. They share net = w·x + b, and differ in their loss."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.utils import Tags

from .. import nn
from ..optim import SGD
from .base import Model
from .settings import check_settings
from .solvers import Problem, fit_convex, fit_pocket, outputs
from .tasks import Classifier, ProbabilisticClassifier, Regressor


class LinearModel(Model):
    def _hypothesis(self, features: int, dtype: np.dtype) -> list[nn.Module]:
        layer = nn.Linear(features, self.n_outputs_, self.fit_intercept, dtype, rng=0)
        for parameter in layer.parameters():
            parameter.data = 0
        return [layer]

    def _step_size(self) -> float:
        return min(0.1, 0.5 / math.sqrt(self.n_features_in_))

    @property
    def coef_(self) -> np.ndarray:
        """The weights of `network_` themselves, with a row for each output."""
        w = self._layers()[0].weight.data
        return w[0] if isinstance(self, Regressor) and len(w) == 1 else w

    @coef_.setter
    def coef_(self, w: ArrayLike) -> None:
        self._layers()[0].weight.data = np.atleast_2d(w)

    @property
    def intercept_(self) -> np.ndarray | float:
        """The bias of each output."""
        b = self._biases()[0]
        return b[0] if isinstance(self, Regressor) and len(b) == 1 else b

    @intercept_.setter
    def intercept_(self, b: ArrayLike) -> None:
        if (bias := self._layers()[0].bias) is None:
            raise AttributeError("This model has no bias to set. Fit with fit_intercept=True.")
        bias.data = b


class LinearClassifier(Classifier, LinearModel):
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """w·x + b: for two classes one number, which is high for `classes_[1]`, else one each."""
        return self._scores(X)


class LogLinearClassifier(ProbabilisticClassifier, LinearClassifier):
    """The net inputs are logits, and the loss is convex."""

    def _tune(self, problem: Problem) -> str | None:
        # A gain of 0.05 a class, in the log-likelihood of all samples, is far within its noise.
        noise = 0.05 * len(self.classes_) / (len(problem.X) + 100)
        tolerance = 1e-12 if self._is_exact() else noise
        for _ in range(4):
            warning = fit_convex(problem, self._epochs, (0.2, 0.03), tolerance)
            if warning or self.l2 is not None or not self._weaken_penalty(problem):
                break
        return warning

    def _weaken_penalty(self, problem: Problem) -> bool:
        """The penalty is a prior that expects each n·l2·w² to be about 1. If the weights are far
        larger, and it causes errors, use the l2 that expects such weights (empirical Bayes)."""
        penalty = problem.penalty().item()
        surprise = 2 * len(problem.X) * penalty / problem.layers[0].weight.size
        if surprise < 3 or penalty < 0.02 * problem.objective():
            return False
        problem.l2 = [problem.l2[0] / surprise]
        return self._error(outputs(problem.network, problem.X), problem.t) > 0.01

    def _is_exact(self) -> bool:
        return self.l2 is not None

    def _default_l2(self, samples: int, total_variance: float) -> float:
        # scikit-learn's C = 1 is 1 / samples. On a truth table that outweighs the data, and it is
        # too weak where hundreds of features each add their noise to the net input.
        return max(1, total_variance / 50) / (samples + 100)


@dataclass(eq=False, repr=False, kw_only=True)
class Perceptron(LinearClassifier):
    """y = step(w·x + b), trained by the rule Δw = η(t − y)x. Many classes get a neuron each.

    Without a `learning_rate` it also asks for a margin, and keeps the best weights that it sees.

    >>> X, t = [[1, 1], [0, 0], [1, 0], [0, 1]], [1, 0, 0, 0]
    >>> gate = Perceptron(learning_rate=0.1, epochs=10, shuffle=False).fit(X, t)
    >>> gate.coef_, gate.intercept_
    (array([[0.1, 0.2]]), array([-0.2]))
    """

    _loss = staticmethod(nn.perceptron_loss)
    batch_size: int | None = 1

    def _tune(self, problem: Problem) -> None:
        fit_pocket(problem, self._epochs)

    def _fit_tuned(self, X: np.ndarray, t: np.ndarray) -> str | None:
        super()._fit_tuned(X, t)
        wrong = round(self._error(outputs(self.network_, X), t) * len(X))
        if not wrong or not self.n_iter_:
            return None
        return (
            f"found no separating line in {self.n_iter_} epochs, and keeps the best weights that "
            f"it saw, with {wrong} of {len(X)} samples wrong. For classes that overlap, use "
            "SoftmaxRegression; for a curved boundary, MLPClassifier."
        )

    def _one_pass(self, problem: Problem) -> None:
        problem.descend(SGD(problem.parameters, lr=1.0), epochs=1)


class LinearUnit(Regressor, LinearModel):
    """y = w·x + b, with the loss E = ½ Σ (t − y)². Without a `learning_rate`: least squares.

    >>> line = LinearUnit().fit([[100], [400], [1000]], [203, 803, 2003])
    >>> print(line.coef_.round(6), line.intercept_.round(6))
    [2.] 3.0
    """

    def _is_exact(self) -> bool:
        return True

    def _tune(self, problem: Problem) -> str | None:
        return fit_convex(problem, self._epochs, curvature=(1, 1), tolerance=1e-16)


@dataclass(eq=False, repr=False, kw_only=True)
class LogisticRegression(LogLinearClassifier):
    """y = σ(w·x + b) for two classes, with the loss −[t log y + (1 − t) log(1 − y)].

    It predicts `classes_[1]` where y > `threshold`.

    >>> model = LogisticRegression().fit([[1], [2], [8], [9]], ["fail", "fail", "pass", "pass"])
    >>> model.predict([[3], [7]]).tolist()
    ['fail', 'pass']
    """

    _loss = staticmethod(nn.binary_cross_entropy_with_logits)
    threshold: float = 0.5

    def _learn_outputs(self, y: np.ndarray) -> None:
        super()._learn_outputs(y)
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(self.classes_)} classes: "
                "use SoftmaxRegression, which is logistic regression for any number of them."
            )

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class of each row of X, in the labels that `fit` was given."""
        check_settings({"threshold": self.threshold})  # it may have been set since the fit
        above = self._scores(X) > logit(self.threshold)  # σ(net) > threshold, without rounding
        return self.classes_[above.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class SoftmaxRegression(LogLinearClassifier):
    """z = softmax(h) with h = θᵀx + b, and the loss ℓ = −h_y + log Σⱼ exp(hⱼ).

    `coef_` is θᵀ, with a row for each class, also when there are only two.

    >>> model = SoftmaxRegression().fit([[1], [2], [5], [6], [9], [10]], list("aabbcc"))
    >>> model.predict([[0], [5.5], [12]]).tolist()
    ['a', 'b', 'c']
    """

    _loss = staticmethod(nn.cross_entropy)

    def _learn_outputs(self, y: np.ndarray) -> None:
        super()._learn_outputs(y)
        self.n_outputs_ = len(self.classes_)

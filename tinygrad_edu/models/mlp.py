"""The two multilayer perceptrons."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit
from sklearn.utils.validation import check_is_fitted

from .. import nn
from ..engine import Function
from ..optim import Adam
from .base import Model
from .solvers import Problem, fit_network
from .tasks import ProbabilisticClassifier, Regressor

# "logistic" is scikit-learn's name for the sigmoid.
_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid, "logistic": nn.Sigmoid}


@dataclass(eq=False, repr=False)
class MultilayerModel(Model):
    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str = "relu"
    _: KW_ONLY
    learning_rate: float | None = None
    _likely_epochs = 1500  # on one batch, with the runs that cross-validate

    def _hypothesis(self, features: int, dtype: np.dtype) -> list[nn.Module]:
        sizes = [features, *np.ravel(self.hidden_layer_sizes).tolist(), self.n_outputs_]
        layers: list[nn.Module] = []
        for inputs, neurons in pairwise(sizes):
            if layers and self.activation != "identity":
                layers.append(_ACTIVATIONS[self.activation]())
            layers.append(nn.Linear(inputs, neurons, self.fit_intercept, dtype, self._rng))
        return layers

    def _tune(self, problem: Problem) -> str | None:
        # Gradients through sigmoids are so small that even this decay would outweigh them.
        sigmoid = any(isinstance(layer, nn.Sigmoid) for layer in self.network_)
        decay = 0.0 if sigmoid or self.l2 is not None else 0.03 / (len(problem.X) + 100)
        adam = Adam(problem.parameters, self._step_size(), weight_decay=decay)
        return fit_network(problem, adam, self._epochs)

    def _step_size(self) -> float:
        varying = int(np.count_nonzero(~self._scaling.x.constant))
        inputs = max([varying, 1, *np.ravel(self.hidden_layer_sizes).tolist()])
        flat = _ACTIVATIONS.get(self.activation) is nn.Sigmoid  # its slope is at most ¼
        return min(0.03, (0.15 if flat else 0.05) / math.sqrt(inputs))

    @property
    def coefs_(self) -> list[np.ndarray]:
        """The weights of `network_` themselves. As in scikit-learn, each is (inputs, neurons)."""
        return [layer.weight.data.T for layer in self._layers()]

    @coefs_.setter
    def coefs_(self, weights: Sequence[ArrayLike]) -> None:
        self._set("weight", [np.transpose(w) for w in weights])

    @property
    def intercepts_(self) -> list[np.ndarray]:
        """The biases of each layer."""
        return self._biases()

    @intercepts_.setter
    def intercepts_(self, biases: Sequence[ArrayLike]) -> None:
        self._set("bias", biases)

    def _set(self, kind: str, arrays: Sequence[ArrayLike]) -> None:
        check_is_fitted(self)
        state = self.network_.state_dict()
        names = [name for name in state if name.endswith(kind)]
        if len(names) != len(arrays):
            raise ValueError(f"Give {len(names)} {kind} arrays, one a layer, not {len(arrays)}.")
        self.network_.load_state_dict(state | dict(zip(names, arrays, strict=True)))


@dataclass(eq=False, repr=False, kw_only=True)
class MLPClassifier(MultilayerModel, ProbabilisticClassifier):
    """Hidden layers under a logistic or softmax output, with the cross-entropy loss.

    With `loss="squared_error"` the outputs are sigmoids and E = ½ Σ (t − y)². With
    `activation="sigmoid"` as well, that is the network of the δ recursion.

    >>> X, xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> MLPClassifier().fit(X, xor).predict(X)
    array([0, 1, 1, 0])
    """

    loss: str = "cross_entropy"

    def _learn_outputs(self, y: np.ndarray) -> None:
        super()._learn_outputs(y)
        self._sigmoid_outputs = self.loss == "squared_error"  # fixed until the next fit

    def _hypothesis(self, features: int, dtype: np.dtype) -> list[nn.Module]:
        layers = super()._hypothesis(features, dtype)
        return [*layers, nn.Sigmoid()] if self._sigmoid_outputs else layers

    @property
    def _loss(self) -> Function:  # type: ignore[override]
        if self._sigmoid_outputs:
            return nn.squared_error
        return nn.binary_cross_entropy_with_logits if self.n_outputs_ == 1 else nn.cross_entropy

    def _scores(self, X: ArrayLike) -> np.ndarray:
        net = super()._scores(X)
        # The softmax of log y is y / Σ y: the sigmoid outputs, scaled to add up to 1.
        return log_expit(net) if self._sigmoid_outputs and net.ndim == 2 else net


class MLPRegressor(Regressor, MultilayerModel):
    """Hidden layers under a linear output, with the loss E = ½ Σ (t − y)².

    >>> x = np.linspace(-30, 30, 61)[:, None]
    >>> MLPRegressor(random_state=0).fit(x, x**2).score(x, x**2) > 0.99
    True
    """

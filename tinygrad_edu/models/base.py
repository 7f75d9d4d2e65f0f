"""What the six models share: `fit`, in the textbook's way or in the way that tunes itself."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from statistics import median_low
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .. import nn
from ..engine import Function, Tensor, as_tensor
from ..optim import SGD, Adam
from . import outliers
from .inputs import prediction_data, refuse_masked, training_data
from .scaling import Scaling
from .settings import Settings, check_settings
from .solvers import Problem, Solver, linear_layers, outputs

_TEXTBOOK_EPOCHS = 100
_SETTLED_STEPS = 10_000
_FORMULAS = {
    nn.perceptron_loss: "Σ (step(net) − t)·net",
    nn.squared_error: "½ Σ (t − y)²",
    nn.binary_cross_entropy_with_logits: "−t log σ(net) − (1 − t) log(1 − σ(net))",
    nn.cross_entropy: "−Σ t log softmax(net)",
}


class Model(Settings, BaseEstimator):
    """A hypothesis and a loss. A subclass gives those two, and says how it tunes itself."""

    _loss: ClassVar[Function]  # of the output, the targets t, and the reduction
    _likely_epochs = 0  # of gradient descent, when it tunes itself
    _reach = _last_distance = 1.0  # how far out partial_fit's samples have lain: ever, and lately
    n_outputs_: int
    network_: nn.Sequential
    _rng: np.random.Generator
    _adam_state: list
    _scaling: Scaling
    _steps: int

    @property
    def _epochs(self) -> int | None:
        return None if self.epochs is None else int(self.epochs)  # NumPy's small integers overflow

    def _batch(self, samples: int) -> int:
        return min(int(self.batch_size or samples), samples)

    # --- What a model is ---

    @abstractmethod
    def _hypothesis(self, features: int, dtype: np.dtype) -> list[nn.Module]:
        """The untrained layers."""

    @abstractmethod
    def _targets(self, y: np.ndarray) -> np.ndarray:
        """The user's y as the numbers t that the loss takes."""

    @abstractmethod
    def _learn_outputs(self, y: np.ndarray) -> None:
        """Set `n_outputs_`, and whatever else `_targets` needs."""

    def _check_y(self, y: ArrayLike) -> None:
        refuse_masked(y=y)

    # --- How it tunes itself, on standardised data ---

    @abstractmethod
    def _tune(self, problem: Problem) -> str | None:
        """Train until done. Returns a warning for the user, if there is one."""

    @abstractmethod
    def _error(self, output: np.ndarray, t: np.ndarray) -> float:
        """How wrong these outputs are, by a measure that a few outliers do not decide."""

    def _is_exact(self) -> bool:
        """Whether `fit` promises the minimum of a stated loss, in which outliers count in full."""
        return False

    def _default_l2(self, samples: int, total_variance: float) -> float:
        """The total variance of standardised features is about their number."""
        return 0.0

    @abstractmethod
    def _step_size(self) -> float:
        """Adam's first step size. Each input adds to a neuron's move, so many need small steps."""

    # --- Fitting ---

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from scratch. If this raises, the model is as it was."""
        with self._all_or_nothing():
            X, t = self._training_set(X, y, first=True)
            if self.learning_rate is not None:
                self._start(X, t)
                self._descend(X, t, _TEXTBOOK_EPOCHS if self._epochs is None else self._epochs)
                return self
            if warning := self._fit_tuned(X, t):
                warnings.warn(f"{type(self).__name__} {warning}", ConvergenceWarning, 3)
            self._steps = max(self._steps, _SETTLED_STEPS)  # a later partial_fit takes small steps
        return self

    def _partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        with self._all_or_nothing():
            first = not hasattr(self, "network_")
            X, t = self._training_set(X, y, first, classes)
            if first:
                # These samples set the scaling, and a squared error needs the tails for that.
                typical = outliers.before_the_gap if is_regressor(self) else outliers.in_the_bulk
                rows = slice(None) if self.learning_rate else typical(self._distances(X, t))
                self._start(X[rows], t[rows])
            else:  # work on copies, so that a failure spoils nothing
                kept = (self.network_, self._rng, self._adam_state)
                self.network_, self._rng, self._adam_state = deepcopy(kept)
            if self.learning_rate is not None:
                self._descend(X, t, epochs=1, partial=True)
            elif (rows := self._credible_rows(X, t)).any():
                self._solve_standardised(X[rows], t[rows], self._one_pass, epochs=1)
        return self

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            with np.errstate(all="ignore"):  # an overflow is reported once, by name
                yield
            if not all(np.isfinite(p.snapshot()).all() for p in self.network_.parameters()):
                raise ValueError(
                    f"The weights of {type(self).__name__} overflowed. Bring the data nearer to "
                    "1 in size, or use a smaller learning_rate."
                )
        except BaseException:
            self.__dict__ = before
            raise

    def _training_set(
        self, X: ArrayLike, y: ArrayLike, first: bool, classes: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        check_settings(self.__dict__)
        refuse_masked(X=X, classes=classes)
        self._check_y(y)
        X, y = training_data(self, X, y, None if first else self.network_[0].weight.dtype)
        if first:
            self._learn_outputs(y if classes is None else np.asarray(classes))
        return X, self._targets(y)

    def _start(self, X: np.ndarray, t: np.ndarray) -> None:
        seed = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31 - 1)  # obeys np.random.seed
        self._rng = np.random.default_rng(seed)
        self.loss_curve_: list[float] = []
        self._steps = self._samples = 0
        self._reach = self._last_distance = 1.0
        self._adam_state = []
        self._untrained_loss: float | None = None
        if self.learning_rate is None:
            self._scaling = self._scaling_for(X, t)
            layers = self._scaling.untrained(lambda n: self._hypothesis(n, X.dtype))
        else:
            layers = self._hypothesis(X.shape[1], X.dtype)
            self.__dict__.pop("_scaling", None)
        self.network_ = nn.Sequential(*layers)

    def _problem(self, X: np.ndarray, t: np.ndarray) -> Problem:
        options = (self._batch(len(X)), self.shuffle, self._rng, self.compile)
        return Problem(self.network_, self._loss, X, t.astype(X.dtype, copy=False), *options)

    def _record(self, problem: Problem, unit: float = 1.0) -> None:
        self.loss_curve_ = self.loss_curve_ + [loss * unit for loss in problem.curve]
        self.n_iter_ = len(self.loss_curve_)
        self._steps += len(problem.curve) * problem.steps_per_epoch
        self._samples += len(problem.X)

    # --- With a learning_rate: the textbook's steps, on the data as it is ---

    def _descend(self, X: np.ndarray, t: np.ndarray, epochs: int, partial: bool = False) -> None:
        problem = self._problem(X, t)
        problem.reduction = self.reduction
        if self.l2:
            problem.l2 = [float(self.l2)] * len(problem.layers)
        # The perceptron's loss is 0 at the start, and need not fall.
        if self._loss is not nn.perceptron_loss and self._untrained_loss is None:
            self._untrained_loss = problem.objective()
        sgd = SGD(problem.parameters, lr=self.learning_rate or 0.0)
        problem.solve(lambda problem: problem.descend(sgd, epochs), epochs)
        self._record(problem)
        if self._untrained_loss is None:
            return
        start, end = self._untrained_loss, problem.objective()
        if partial:  # these samples may be harder than the first ones were
            zeros = Tensor(np.zeros((len(problem.t), self.n_outputs_)))
            start = self._untrained_loss = max(start, self._loss(zeros, problem.t, "mean").item())
        details = (
            f"the loss went from {start:.4g} to {end:.4g} with learning_rate="
            f"{self.learning_rate:g}. Try a smaller learning_rate, standardise the features, or "
            "leave learning_rate out, and the model tunes itself."
        )
        if not math.isfinite(end) or end > 100 * start:
            raise ValueError(f"{type(self).__name__} diverged: {details}")
        if end > start * (1 + 1e-6) and not partial:
            warnings.warn(f"{type(self).__name__} got worse: {details}", ConvergenceWarning, 4)

    # --- Without one ---

    def _fit_tuned(self, X: np.ndarray, t: np.ndarray) -> str | None:
        """Extreme values may be errors or the very thing to learn, and only a fit can tell. So data
        with heavy tails is fitted again, scaled by its bulk, and the better fit is kept."""
        epochs = min(self._likely_epochs, self._epochs or self._likely_epochs)
        self._start(X, t)
        warning = self._solve_standardised(X, t, self._tune, epochs)
        if not self._is_exact() and self._scaling.has_heavy_tails(X, t):
            first, error = dict(vars(self)), self._error(outputs(self.network_, X), t)
            distance = self._distances(X, t)
            if error and not (bulk := outliers.in_the_bulk(distance)).all():
                self._start(X[bulk], t[bulk])
                # Without its tails, a squared error would no longer give the mean of t.
                rows = outliers.before_the_gap(distance, gap=8) if is_regressor(self) else bulk
                second_warning = self._solve_standardised(X[rows], t[rows], self._tune, epochs)
                if self._error(outputs(self.network_, X), t) < error:
                    return second_warning
                self.__dict__ = first
        return warning

    def _distances(self, X: np.ndarray, t: np.ndarray) -> np.ndarray:
        distance = outliers.distances(X)
        return np.maximum(distance, outliers.distances(t)) if is_regressor(self) else distance

    def _credible_rows(self, X: np.ndarray, t: np.ndarray) -> np.ndarray:
        """All but the gross errors. If most recent samples are far out, the data has changed."""
        self._scaling = getattr(self, "_scaling", None) or self._scaling_for(X, t)
        distance = self._scaling.distances(X, t)
        known = max(self._reach, median_low([self._last_distance, *distance.tolist()]))
        rows = outliers.before_the_gap(distance, known=known)
        self._reach, self._last_distance = distance[rows].max(initial=known), np.median(distance)
        return rows

    def _scaling_for(self, X: np.ndarray, t: np.ndarray) -> Scaling:
        l2 = (self.l2 or 0) / self._summed(len(X))
        layers = np.size(getattr(self, "hidden_layer_sizes", ())) + 1
        return Scaling(X, t if is_regressor(self) else None, self.fit_intercept, l2, layers)

    def _summed(self, samples: int) -> int:
        """How many times the mean loss a batch's loss is."""
        return self._batch(samples) if self.reduction == "sum" else 1

    def _solve_standardised(
        self, X: np.ndarray, t: np.ndarray, solver: Solver, epochs: int
    ) -> str | None:
        """Solve the problem in standard units. Afterwards, all is in the user's units again."""
        scaling, summed = self._scaling, self._summed(len(X))
        problem = self._problem(*scaling.standardised(X, t))
        problem.rounding = scaling.x.rounding / scaling.x.scale
        default = self._default_l2(self._samples + len(X), scaling.x.total_variance)
        if self.l2:
            strengths = scaling.penalties(self.l2 / summed, len(problem.layers))
            problem.l2 = [np.asarray(strength, X.dtype) for strength in strengths]
        elif self.l2 is None and default:
            problem.l2 = [default] * len(problem.layers)
        if self._samples:  # an untrained network is in standard units already
            scaling.to_standard_units(self.network_)
        warning = problem.solve(solver, epochs)
        scaling.to_user_units(self.network_)
        self._record(problem, scaling.loss_unit * summed)
        return warning

    def _one_pass(self, problem: Problem) -> None:
        """One epoch of Adam, whose steps shrink as they add up, so that the weights settle."""
        steps = self._steps + problem.steps_per_epoch
        lr = min(self._step_size(), 1 / math.sqrt(steps) / math.sqrt(self.n_features_in_))
        adam = Adam(problem.parameters, lr)
        adam.state = list(self._adam_state or adam.state)
        problem.descend(adam, epochs=1)
        self._adam_state = adam.state

    # --- Once fitted ---

    def _layers(self) -> list[nn.Linear]:
        check_is_fitted(self)
        return linear_layers(self.network_)

    def _biases(self) -> list[np.ndarray]:
        layers = self._layers()
        return [
            np.zeros_like(f.weight.data[:, 0]) if f.bias is None else f.bias.data for f in layers
        ]

    def _outputs(self, X: ArrayLike) -> np.ndarray:
        """The net inputs of the last layer, before any sigmoid."""
        last = self._layers()[-1]
        network = self.network_ if self.network_[-1] is last else self.network_[:-1]
        return outputs(network, prediction_data(self, X))

    @property
    def loss_formula(self) -> str:
        """The loss as text."""
        return _FORMULAS[self._loss]

    def loss_of(self, output: Tensor, y: ArrayLike) -> Tensor:
        """The model's loss, with no penalty, for `output = network_(X)` and targets like `fit`'s.

        X may be one sample or a batch. The result is a Tensor, ready for `backward()`.
        """
        check_is_fitted(self)
        output = as_tensor(output)
        if output.ndim not in (1, 2) or output.shape[-1] != self.n_outputs_:
            raise ValueError(
                f"network_ gives {self.n_outputs_} numbers for each sample, but the output has "
                f"shape {output.shape}. Pass network_(X)."
            )
        refuse_masked(y=y)
        y = np.asarray(y)
        t = self._targets(y.reshape(1, -1) if output.ndim == 1 else np.atleast_1d(y))
        if output.ndim == 1:  # the outputs of one sample are added, never averaged
            return self._loss(output, t[0], "sum")
        return self._loss(output, t, self.reduction)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

"""What the six models share: `fit`, in the textbook's way or in the way that tunes itself."""

import math
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from copy import deepcopy
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import nn
from ..engine import Tensor, as_tensor
from ..optim import SGD, Adam
from .problem import LossCurve, Problem, linear_layers, outputs
from .scaling import Scaling
from .settings import check_settings

_TEXTBOOK_EPOCHS = 100
_SETTLED_STEPS = 10_000
_MOST_SPARSE_CELLS = 500_000_000
_FEATURES: dict[str, Any] = {"dtype": [np.float64, np.float32], "accept_sparse": "csr"}


class Model(BaseEstimator):
    """A hypothesis and a loss. A subclass gives those two, and says how it tunes itself."""

    _can_diverge = True
    n_outputs_: int
    network_: nn.Sequential
    _rng: np.random.Generator
    _adam_state: Any
    _steps: int

    def __init__(
        self,
        learning_rate: float | None = None,
        *,
        epochs: int | None = None,
        batch_size: int | None = 32,
        reduction: str = "mean",
        l2: float | None = None,
        shuffle: bool = True,
        fit_intercept: bool = True,
        random_state: Any = None,
        compile: bool | str = "auto",
    ) -> None:
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.batch_size = batch_size
        self.reduction = reduction
        self.l2 = l2
        self.shuffle = shuffle
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.compile = compile

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments as they came, which is all that scikit-learn allows."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @property
    def _epochs(self) -> int | None:
        return None if self.epochs is None else int(self.epochs)  # NumPy's small integers overflow

    def _batch(self, samples: int) -> int:
        return min(int(self.batch_size or samples), samples)

    # --- What a model is ---

    def _hypothesis(self, features: int, dtype: Any) -> nn.Sequential:
        """The untrained network."""
        raise NotImplementedError

    def _depth(self) -> int:
        """How many linear layers the hypothesis has."""
        return 1

    def _loss(self, output: Any, t: Any, reduction: str) -> Any:
        raise NotImplementedError

    def _targets(self, y: Any) -> np.ndarray:
        """The user's y as the numbers t that the loss takes."""
        raise NotImplementedError

    def _learn_outputs(self, y: np.ndarray) -> None:
        """Set `n_outputs_`, and whatever else `_targets` needs."""
        raise NotImplementedError

    # --- How it tunes itself, on standardised data ---

    def _tune(self, problem: Problem, curve: LossCurve) -> str | None:
        """Train until done. Returns a warning for the user, if there is one."""
        raise NotImplementedError

    def _default_l2(self, samples: int, total_variance: float) -> float:
        """The total variance of standardised features is about their number."""
        return 0.0

    def _step_size(self) -> float:
        """Adam's first step size. Each input adds to a neuron's move, so many need small steps."""
        raise NotImplementedError

    # --- Fitting ---

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from scratch. If this raises, the model is as it was."""
        with self._all_or_nothing():
            X, t = self._training_set(X, y, first=True)
            self._start(X, t)
            if self.learning_rate is not None:
                self._descend(X, t, _TEXTBOOK_EPOCHS if self._epochs is None else self._epochs)
                return self
            with self._standardised(X, t) as problem, closing(LossCurve()) as curve:
                complaint = self._tune(problem, curve)
                self._record(curve.losses, problem)
            self._steps = max(self._steps, _SETTLED_STEPS)  # a later partial_fit treads lightly
            if complaint:
                warnings.warn(f"{type(self).__name__} {complaint}", ConvergenceWarning, 2)
        return self

    def _partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        with self._all_or_nothing():
            first = not hasattr(self, "network_")
            X, t = self._training_set(X, y, first, classes)
            if first:
                self._start(X, t)
            else:  # work on copies, so that a failure spoils nothing
                kept = (self.network_, self._rng, self._adam_state)
                self.network_, self._rng, self._adam_state = deepcopy(kept)
            if self.learning_rate is not None:
                self._descend(X, t, epochs=1, partial=True)
                return self
            with self._standardised(X, t) as problem:
                self._record(self._one_pass(problem), problem)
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

    def _training_set(self, X: Any, y: Any, first: bool, classes: Any = None) -> tuple[Any, Any]:
        check_settings(self.__dict__)
        options = _FEATURES if first else _FEATURES | {"dtype": self.network_[0].weight.dtype}
        X, y = validate_data(
            self, X, y, reset=first, order="C", multi_output=is_regressor(self), **options
        )
        if issparse(X) and math.prod(X.shape) > _MOST_SPARSE_CELLS:
            raise ValueError(
                f"Training makes sparse data dense, and {X.shape[0]:,} × {X.shape[1]:,} is over "
                f"the limit of {_MOST_SPARSE_CELLS:,} numbers. Keep fewer features, or give "
                "partial_fit a part of the rows at a time."
            )
        if first:
            self._learn_outputs(y if classes is None else np.asarray(classes))
        return X.toarray() if issparse(X) else X, self._targets(y)

    def _start(self, X: np.ndarray, t: np.ndarray) -> None:
        seed = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31 - 1)  # obeys np.random.seed
        self._rng = np.random.default_rng(seed)
        self.loss_curve_: list[float] = []
        self._steps = self._samples = 0
        self._adam_state = None
        self._untrained_loss: float | None = None
        self._scaling: Scaling | None = None
        if self.learning_rate is None:
            self._scaling = self._scaling_for(X, t)
            self.network_ = self._scaling.untrained(lambda n: self._hypothesis(n, X.dtype))
        else:
            self.network_ = self._hypothesis(X.shape[1], X.dtype)

    def _problem(self, X: np.ndarray, t: np.ndarray, l2: list[Any], reduction: str) -> Problem:
        options = (self._batch(len(X)), reduction, self.shuffle, self._rng, self.compile)
        return Problem(self.network_, self._loss, X, t.astype(X.dtype, copy=False), l2, *options)

    def _record(self, losses: list[float], problem: Problem) -> None:
        self.loss_curve_ = self.loss_curve_ + losses
        self.n_iter_ = len(self.loss_curve_)
        self._steps += len(losses) * problem.steps_per_epoch
        self._samples += len(problem.X)

    # --- With a learning_rate: the textbook's steps, on the data as it is ---

    def _descend(self, X: np.ndarray, t: np.ndarray, epochs: int, partial: bool = False) -> None:
        l2 = [float(self.l2)] * len(linear_layers(self.network_)) if self.l2 else []
        problem = self._problem(X, t, l2, self.reduction)
        if self._can_diverge and self._untrained_loss is None:
            self._untrained_loss = problem.objective()
        sgd = SGD(self.network_.parameters(), lr=self.learning_rate or 0.0)
        self._record(problem.descend(sgd, epochs), problem)
        if self._untrained_loss is not None:
            self._check_descent(problem, self._untrained_loss, partial)

    def _check_descent(self, problem: Problem, start: float, partial: bool) -> None:
        end = problem.objective()
        if partial:  # these samples may be harder than the first ones were
            nothing = np.zeros((len(problem.t), self.n_outputs_))
            start = self._untrained_loss = max(start, self._loss(nothing, problem.t, "mean").item())
        story = (
            f"the loss went from {start:.4g} to {end:.4g} with learning_rate="
            f"{self.learning_rate:g}. Try a smaller learning_rate, standardise the features, or "
            "leave learning_rate out, and the model tunes itself."
        )
        if not math.isfinite(end) or end > 100 * start:
            raise ValueError(f"{type(self).__name__} diverged: {story}")
        if end > start * (1 + 1e-6) and not partial:
            warnings.warn(f"{type(self).__name__} got worse: {story}", ConvergenceWarning, 4)

    # --- Without one ---

    def _scaling_for(self, X: np.ndarray, t: np.ndarray) -> Scaling:
        targets = t if is_regressor(self) else None
        l2 = (self.l2 or 0) / self._summed(len(X))
        return Scaling(X, targets, self.fit_intercept, l2, self._depth())

    def _summed(self, samples: int) -> int:
        """How many times the mean loss a batch's loss is."""
        return self._batch(samples) if self.reduction == "sum" else 1

    @contextmanager
    def _standardised(self, X: np.ndarray, t: np.ndarray) -> Iterator[Problem]:
        """The same problem in standard units. Afterwards, all is in the user's units again."""
        scaling = self._scaling = self._scaling or self._scaling_for(X, t)
        layers, done = len(linear_layers(self.network_)), len(self.loss_curve_)
        summed = self._summed(len(X))
        chosen = self._default_l2(self._samples + len(X), scaling.x.total_variance)
        l2: list[Any] = []
        if self.l2:
            l2 = [np.asarray(s, X.dtype) for s in scaling.penalties(self.l2 / summed, layers)]
        elif self.l2 is None and chosen:
            l2 = [chosen] * layers

        scaling.to_standard_units(self.network_)
        problem = self._problem(*scaling.standardised(X, t), l2, "mean")
        problem.rounding = scaling.x.rounding / scaling.x.scale
        yield problem
        scaling.to_user_units(self.network_)
        unit = scaling.loss_unit * summed
        self.loss_curve_[done:] = [loss * unit for loss in self.loss_curve_[done:]]

    def _one_pass(self, problem: Problem) -> list[float]:
        """One epoch of Adam, whose steps shrink as they add up, so that the weights settle."""
        steps = self._steps + problem.steps_per_epoch
        lr = min(self._step_size(), 1 / math.sqrt(steps) / math.sqrt(self.n_features_in_))
        adam = Adam(self.network_.parameters(), lr)
        adam.state = self._adam_state or adam.state
        losses = problem.descend(adam, epochs=1)
        self._adam_state = adam.state
        return losses

    # --- Once fitted ---

    def _outputs(self, X: Any, layers: slice = slice(None)) -> np.ndarray:
        check_is_fitted(self)
        return outputs(self.network_[layers], validate_data(self, X, reset=False, **_FEATURES))

    def loss_of(self, output: Any, y: Any) -> Tensor:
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
        y = np.asarray(y)
        t = self._targets(y.reshape(1, -1) if output.ndim == 1 else np.atleast_1d(y))
        if output.ndim == 1:  # the outputs of one sample are added, never averaged
            return self._loss(output, t[0], "sum")
        return self._loss(output, t, self.reduction)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

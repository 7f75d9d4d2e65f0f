"""What the six models share: `fit`, in the textbook's way or in the way that tunes itself."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from copy import deepcopy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import nn
from ..engine import Tensor, as_tensor
from ..optim import SGD, Adam
from ..training import Progress
from .scaling import Scaling
from .settings import Settings, check_settings
from .solvers import LossCurve, Problem, outputs

_TEXTBOOK_EPOCHS = 100
_SETTLED_STEPS = 10_000
_MOST_SPARSE_CELLS = 500_000_000
_FLOATS = [np.float64, np.float32]


def refuse_masked(**arguments: object) -> None:
    """Converting a masked array drops the mask, and the hidden values would count as data."""
    for name, data in arguments.items():
        rows = data if isinstance(data, list | tuple) else [data]
        if any(isinstance(row, np.ma.MaskedArray) and np.ma.is_masked(row) for row in rows):
            raise ValueError(
                f"{name} is a masked array, and the models cannot leave out its masked values. "
                f"Drop the samples that have any, or fill them in with np.ma.filled({name}, value)."
            )


class Model(Settings, BaseEstimator):
    """A hypothesis and a loss. A subclass gives those two, and says how it tunes itself."""

    _can_diverge = True
    _sigmoid_outputs = False
    n_outputs_: int
    network_: nn.Sequential
    _rng: np.random.Generator
    _adam_state: list

    @property
    def _epochs(self) -> int | None:
        return None if self.epochs is None else int(self.epochs)  # NumPy's small integers overflow

    def _batch(self, samples: int) -> int:
        return min(int(self.batch_size or samples), samples)

    # --- What a model is ---

    @abstractmethod
    def _hypothesis(self, features: int, dtype: np.dtype) -> nn.Sequential:
        """The untrained network."""

    @abstractmethod
    def _loss(self, output: Tensor, t: Tensor | np.ndarray, reduction: str) -> Tensor: ...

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
    def _tune(self, problem: Problem, curve: LossCurve) -> str | None:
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
            elif warning := self._fit_tuned(X, t):
                warnings.warn(f"{type(self).__name__} {warning}", ConvergenceWarning, 2)
        return self

    def _partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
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
            with self._standardised(X, t, damp=True) as problem:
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

    def _training_set(
        self, X: ArrayLike, y: ArrayLike, first: bool, classes: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        check_settings(self.__dict__)
        refuse_masked(X=X, classes=classes)
        self._check_y(y)
        dtype = _FLOATS if first else self.network_[0].weight.dtype
        options = {"accept_sparse": "csr", "order": "C", "multi_output": is_regressor(self)}
        data, labels = validate_data(self, X, y, reset=first, dtype=dtype, **options)
        if issparse(data) and math.prod(data.shape) > _MOST_SPARSE_CELLS:
            raise ValueError(
                f"Training makes sparse data dense, and {data.shape[0]:,} x {data.shape[1]:,} is "
                f"over the limit of {_MOST_SPARSE_CELLS:,} numbers. Keep fewer features, or give "
                "partial_fit a part of the rows at a time."
            )
        if first:
            self._learn_outputs(labels if classes is None else np.asarray(classes))
        return data.toarray() if issparse(data) else data, self._targets(labels)

    def _start(self, X: np.ndarray, t: np.ndarray, robust: bool = True) -> None:
        seed = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31 - 1)  # obeys np.random.seed
        self._rng = np.random.default_rng(seed)
        self.loss_curve_: list[float] = []
        self._steps = self._samples = 0
        self._adam_state = []
        self._untrained_loss: float | None = None
        self._scaling: Scaling | None = None
        if self.learning_rate is None:
            self._scaling = self._scaling_for(X, t, robust)
            self.network_ = self._scaling.untrained(lambda n: self._hypothesis(n, X.dtype))
        else:
            self.network_ = self._hypothesis(X.shape[1], X.dtype)

    def _problem(self, X: np.ndarray, t: np.ndarray, reduction: str) -> Problem:
        options = (self._batch(len(X)), reduction, self.shuffle, self._rng, self.compile)
        return Problem(self.network_, self._loss, X, t.astype(X.dtype, copy=False), *options, l2=[])

    def _record(self, losses: list[float], problem: Problem) -> None:
        self.loss_curve_ = self.loss_curve_ + losses
        self.n_iter_ = len(self.loss_curve_)
        self._steps += len(losses) * problem.steps_per_epoch
        self._samples += len(problem.X)

    # --- With a learning_rate: the textbook's steps, on the data as it is ---

    def _descend(self, X: np.ndarray, t: np.ndarray, epochs: int, partial: bool = False) -> None:
        problem = self._problem(X, t, self.reduction)
        if self.l2:
            problem.l2 = [float(self.l2)] * len(problem.layers)
        if self._can_diverge and self._untrained_loss is None:
            self._untrained_loss = problem.objective()
        sgd = SGD(self.network_.parameters(), lr=self.learning_rate or 0.0)
        self._record(problem.descend(sgd, epochs), problem)
        if self._untrained_loss is not None:
            self._check_descent(problem, self._untrained_loss, partial)

    def _check_descent(self, problem: Problem, start: float, partial: bool) -> None:
        end = problem.objective()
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
        with heavy tails is fitted with standard and with robust scaling, and the better is kept."""
        warning, heavy_tails = self._fit_scaled(X, t, robust=False)
        if heavy_tails and not self._is_exact():
            standard, error = dict(vars(self)), self._error(outputs(self.network_, X), t)
            robust_warning, _ = self._fit_scaled(X, t, robust=True)
            if self._error(outputs(self.network_, X), t) < error:
                return robust_warning
            self.__dict__ = standard
        return warning

    def _fit_scaled(self, X: np.ndarray, t: np.ndarray, robust: bool) -> tuple[str | None, bool]:
        self._start(X, t, robust)
        with self._standardised(X, t, robust) as problem, closing(Progress("epoch")) as progress:
            curve = LossCurve(progress)
            warning = self._tune(problem, curve)
            self._record(curve, problem)
        self._steps = max(self._steps, _SETTLED_STEPS)  # a later partial_fit takes small steps
        return warning, self._scaling is not None and self._scaling.heavy_tails

    def _scaling_for(self, X: np.ndarray, t: np.ndarray, robust: bool = True) -> Scaling:
        targets = t if is_regressor(self) else None
        l2 = (self.l2 or 0) / self._summed(len(X))
        layers = np.size(getattr(self, "hidden_layer_sizes", ())) + 1
        return Scaling(X, targets, self.fit_intercept, robust, l2, layers)

    def _summed(self, samples: int) -> int:
        """How many times the mean loss a batch's loss is."""
        return self._batch(samples) if self.reduction == "sum" else 1

    @contextmanager
    def _standardised(self, X: np.ndarray, t: np.ndarray, damp: bool) -> Iterator[Problem]:
        """The same problem in standard units. Afterwards, all is in the user's units again."""
        scaling = self._scaling = self._scaling or self._scaling_for(X, t)
        summed, done = self._summed(len(X)), len(self.loss_curve_)
        scaling.to_standard_units(self.network_)
        problem = self._problem(*scaling.standardised(X, t), "mean")
        problem.rounding = scaling.x.rounding / scaling.x.scale
        if damp:
            problem.damping = scaling.damping
            problem.damp_targets = is_regressor(self) or self._sigmoid_outputs
            # If most samples are extreme, they are no outliers: the data has changed.
            if not 0 < np.count_nonzero(problem.factors() < 1) <= max(1, len(X) / 2):
                problem.damping = None

        default = self._default_l2(self._samples + len(X), scaling.x.total_variance)
        if self.l2:
            strengths = scaling.penalties(self.l2 / summed, len(problem.layers))
            problem.l2 = [np.asarray(strength, X.dtype) for strength in strengths]
        elif self.l2 is None and default:
            problem.l2 = [default] * len(problem.layers)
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

    def _outputs(self, X: ArrayLike, layers: slice = slice(None)) -> np.ndarray:
        check_is_fitted(self)
        refuse_masked(X=X)
        data = validate_data(self, X, reset=False, dtype=_FLOATS, accept_sparse="csr")
        return outputs(self.network_[layers], data)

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

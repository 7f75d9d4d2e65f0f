"""The two tasks, classification and regression: from the user's y to targets t, and back."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .. import nn
from .base import Model
from .inputs import is_clean, refuse_masked, unboxed
from .outliers import before_the_gap, distances


class Classifier(ClassifierMixin, Model):
    """Two classes share one output, which is high for `classes_[1]`. More have one each."""

    def _check_y(self, y: ArrayLike) -> None:
        super()._check_y(y)
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
        if len(shape) == 2 and shape[1] > 1:
            raise ValueError(
                f"y should be a 1d array, with one label for each sample, but has shape {shape}. "
                "If its rows are one-hot, pass np.argmax(y, axis=1). If a sample can have several "
                f"labels, use sklearn.multioutput.MultiOutputClassifier({type(self).__name__}())."
            )

    def _learn_outputs(self, y: np.ndarray) -> None:
        y = unboxed(y)
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError(
                f"There is only one class, {self.classes_.tolist()}, and so nothing to tell "
                "apart. Give samples of at least two classes, or partial_fit(X, y, classes=[...])."
            )
        self.n_outputs_ = 1 if len(self.classes_) == 2 else len(self.classes_)

    def _targets(self, y: np.ndarray) -> np.ndarray:
        """For a softmax, each label's position in `classes_`. Else a 0 or a 1 for each output."""
        self._check_y(y)
        y = y if y.ndim == 1 else column_or_1d(y)
        known = np.isin(y, self.classes_)
        if not known.all():
            raise ValueError(
                f"The label {y[~known].tolist()[0]!r} is none of the model's classes, "
                f"{np.array2string(self.classes_, threshold=20, separator=', ')}. Use one of "
                "those, or fit again with every class."
            )
        labels = np.searchsorted(self.classes_, y)
        if self._loss is nn.cross_entropy:
            return labels
        return labels[:, None] == np.arange(len(self.classes_))[-self.n_outputs_ :]

    def _error(self, output: np.ndarray, t: np.ndarray) -> float:
        """The share of wrong classes."""
        if self.n_outputs_ == 1:
            middle = 0.5 if self._loss is nn.squared_error else 0  # of a sigmoid, or of a net input
            return float(np.mean((output > middle) != t))
        return float(np.mean(output.argmax(axis=1) != (t if t.ndim == 1 else t.argmax(axis=1))))

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """One more pass, over these samples. If the first call's y lacks a class, name them all."""
        fitted = hasattr(self, "classes_")
        if fitted and classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(
                f"classes={classes!r} is not the same as on the first call, {self.classes_!r}. "
                "Name every class in the first call, or start again with fit."
            )
        return self._partial_fit(X, y, classes)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the samples whose class is predicted rightly."""
        refuse_masked(sample_weight=sample_weight)
        self._check_y(y)
        return super().score(X, unboxed(y), sample_weight)

    def _scores(self, X: ArrayLike) -> np.ndarray:
        """The net input of the output neurons: a vector for two classes, else a column each."""
        net = self._outputs(X)
        if net.shape[1] > 2:
            return net
        return net[:, 0] if net.shape[1] == 1 else net[:, 1] - net[:, 0]

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class of each row of X, in the labels that `fit` was given."""
        net = self._scores(X)
        return self.classes_[(net > 0).astype(int) if net.ndim == 1 else net.argmax(axis=1)]


class ProbabilisticClassifier(Classifier):
    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The logarithm of `predict_proba`, which stays finite where that rounds to 0."""
        h = self._scores(X)
        if h.ndim == 1:  # σ(net) is the softmax of [0, net]
            h = np.column_stack([np.zeros_like(h), h])
        return log_softmax(h, axis=1)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """For each row of X, the probability of each class, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))


class Regressor(RegressorMixin, Model):
    """One output for each column of y. A single column counts as a vector."""

    _loss = staticmethod(nn.squared_error)

    def _learn_outputs(self, y: np.ndarray) -> None:
        self.n_outputs_ = 1 if y.ndim == 1 else y.shape[1]

    def _targets(self, y: np.ndarray) -> np.ndarray:
        t = y if is_clean(y) else check_array(y, dtype=float, ensure_2d=False, input_name="y")
        t = t.astype(float).reshape(len(y), -1)
        if t.shape[1] != self.n_outputs_:
            raise ValueError(
                f"y has {t.shape[1]} columns, but the model has {self.n_outputs_} outputs. "
                "Give one target for each output."
            )
        return t

    def _error(self, output: np.ndarray, t: np.ndarray) -> float:
        """The mean squared error, with the mean absolute one to decide between close fits.

        No error counts for more than the range of t without its gross errors.
        """
        span = np.ptp(t[before_the_gap(distances(t))], axis=0)
        errors = np.fmin(abs(output - t) / span, 1)
        return float(np.square(errors).mean() * errors.mean() ** 0.25)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R², the share of the variance of y that the predictions explain."""
        refuse_masked(y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """One more pass, over these samples."""
        return self._partial_fit(X, y)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The output for each row of X."""
        y = self._outputs(X)
        return y[:, 0] if self.n_outputs_ == 1 else y

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

"""The two tasks, classification and regression: from the user's y to targets t, and back."""

from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .base import Model


def _unboxed(y: Any) -> Any:
    """Numbers in an array of dtype object, as a DataFrame may have, as an array of numbers."""
    if getattr(y, "dtype", None) != np.dtype(object):
        return y
    labels = np.ravel(y).tolist()
    if all(isinstance(label, Real | np.bool_) for label in labels):
        return np.array(labels).reshape(y.shape)
    if not all(isinstance(label, str) for label in labels):
        kinds = ", ".join(sorted({type(label).__name__ for label in labels}))
        raise ValueError(
            f"Unknown label type: y holds {kinds}. Give only whole numbers or only text, and drop "
            "the samples that have no label."
        )
    return y


class Classifier(ClassifierMixin, Model):
    """Two classes share one output, which is high for `classes_[1]`. More have one each."""

    def _learn_outputs(self, y: np.ndarray) -> None:
        y = _unboxed(y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError(
                f"There is only one class, {self.classes_.tolist()}, and so nothing to tell "
                "apart. Give samples of at least two classes, or partial_fit(X, y, classes=[...])."
            )
        self.n_outputs_ = 1 if len(self.classes_) == 2 else len(self.classes_)

    def _labels(self, y: Any) -> np.ndarray:
        """The position of each label in `classes_`."""
        y = column_or_1d(y)
        known = np.isin(y, self.classes_)
        if not known.all():
            raise ValueError(
                f"The label {y[~known].tolist()[0]!r} is none of the model's classes, "
                f"{np.array2string(self.classes_, threshold=20, separator=', ')}. Use one of "
                "those, or fit again with every class."
            )
        return np.searchsorted(self.classes_, y)

    def _targets(self, y: Any) -> np.ndarray:
        """A 0 or a 1 for each output."""
        return self._labels(y)[:, None] == np.arange(len(self.classes_))[-self.n_outputs_ :]

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """One more pass, over these samples. If the first call's y lacks a class, name them all."""
        fitted = hasattr(self, "classes_")
        if fitted and classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(
                f"classes={classes!r} is not the same as on the first call, {self.classes_!r}. "
                "Name every class in the first call, or start again with fit."
            )
        return self._partial_fit(X, y, classes)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the samples whose class is predicted rightly."""
        return super().score(X, _unboxed(y), sample_weight)

    def _scores(self, X: Any) -> np.ndarray:
        """The net input of the output neurons: a vector for two classes, else a column each."""
        net = self._outputs(X)
        if net.shape[1] > 2:
            return net
        return net[:, 0] if net.shape[1] == 1 else net[:, 1] - net[:, 0]

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row of X, in the labels that `fit` was given."""
        net = self._scores(X)
        return self.classes_[(net > 0).astype(int) if net.ndim == 1 else net.argmax(axis=1)]


class ProbabilisticClassifier(Classifier):
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, which stays finite where that rounds to 0."""
        h = self._scores(X)
        if h.ndim == 1:  # σ(net) is the softmax of [0, net]
            h = np.column_stack([np.zeros_like(h), h])
        return log_softmax(h, axis=1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """For each row of X, the probability of each class, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))


class Regressor(RegressorMixin, Model):
    """One output for each column of y. A single column counts as a vector."""

    def _learn_outputs(self, y: np.ndarray) -> None:
        self.n_outputs_ = 1 if y.ndim == 1 else y.shape[1]

    def _targets(self, y: Any) -> np.ndarray:
        t = check_array(y, dtype=float, ensure_2d=False, input_name="y").reshape(len(y), -1)
        if t.shape[1] != self.n_outputs_:
            raise ValueError(
                f"y has {t.shape[1]} columns, but the model has {self.n_outputs_} outputs. "
                "Give one target for each output."
            )
        return t

    def partial_fit(self, X: Any, y: Any) -> Self:
        """One more pass, over these samples."""
        return self._partial_fit(X, y)

    def predict(self, X: Any) -> np.ndarray:
        """The output for each row of X."""
        y = self._outputs(X)
        return y[:, 0] if self.n_outputs_ == 1 else y

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

"""A data set as the page needs it: features as numbers, and classes or numeric targets."""

import numpy as np

from ...engine import Data, Node
from ...nn import is_one_hot
from ...symbolic import text
from ..networks import to_array

MAX_SAMPLES, MAX_NUMBERS, MAX_CLASSES = 10_000, 1_000_000, 10
_FEWEST_TO_HOLD_OUT = 50


class Dataset:
    """`y` is a vector of labels or numbers, or a matrix of numbers."""

    def __init__(self, X: Data, y: Data, rng: np.random.Generator) -> None:
        if y is None:
            raise TypeError("y is missing. Give X and y, or a dict of (X, y) pairs as X.")
        self.X = to_array(X)
        self.y = np.asarray(y.snapshot() if isinstance(y, Node) else y)
        if self.y.dtype == object:  # as from pandas: numbers become numbers, and the rest text
            self.y = np.array(self.y.tolist())
        self.X = self.X[:, None] if self.X.ndim == 1 else self.X
        self.y = self.y[:, 0] if self.y.shape[1:] == (1,) else self.y
        self.is_numeric = self.y.dtype.kind in "biuf"
        self._check()
        numbered = ["x" + text.subscript(i + 1) for i in range(self.X[0].size)]
        self.features = [str(name) for name in getattr(X, "columns", numbered)]
        self.columns = [str(name) for name in getattr(y, "columns", ())]
        self.held_out = np.zeros(len(self.X), bool)
        if len(self.X) >= _FEWEST_TO_HOLD_OUT:
            self.held_out[rng.choice(len(self.X), len(self.X) // 5, replace=False)] = True

    def _check(self) -> None:
        X, y = self.X, self.y
        if not X.ndim or not X.size or y.shape[:1] != X.shape[:1] or y.ndim > 1 + self.is_numeric:
            raise ValueError(
                f"X and y need one row for each sample, but have shapes {X.shape} and {y.shape}."
            )
        if len(X) > MAX_SAMPLES or X.size + y.size > MAX_NUMBERS:
            raise ValueError(
                f"A playground holds at most {MAX_SAMPLES:,} samples and {MAX_NUMBERS:,} "
                f"numbers, but X has shape {X.shape}. Pass a random subset of the rows."
            )
        is_missing = ~np.isfinite(y) if self.is_numeric else y.dtype == object or y == "nan"
        if not np.isfinite(X).all() or np.any(is_missing):
            raise ValueError("X or y holds NaN, None or infinity. Leave those rows out.")

    def classes(self, outputs: int) -> tuple[np.ndarray, np.ndarray] | None:
        """The classes and each sample's position among them, or None if this is a regression."""
        y = self.y
        if y.ndim == 2:
            if not is_one_hot(y):
                return None
            classes, labels = np.array(self.columns or range(y.shape[1])), y.argmax(axis=1)
        else:
            classes, labels = np.unique(y, return_inverse=True)
        if self.is_numeric and y.ndim == 1 and outputs == 1 and len(classes) != 2:
            return None
        if len(classes) != max(outputs, 2):
            raise ValueError(
                f"The model has {outputs} output(s), but y has {len(classes)} classes. Give it "
                "one output for each class, or a single output for two classes."
            )
        if len(classes) > MAX_CLASSES:
            raise ValueError(
                f"y has {len(classes)} classes, and a playground can tell at most {MAX_CLASSES} "
                "apart. Keep the samples of fewer classes."
            )
        return classes, labels

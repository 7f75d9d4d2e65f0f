"""The training set, and how it is cut into batches."""

from collections.abc import Iterator

import numpy as np

from ..engine import Data, Seed, as_array
from ..validation import checked_count

_ROWS_PER_PLAN = 2**16


class Batches:
    """Samples `X` and targets `y`, taken `batch_size` rows at a time."""

    def __init__(self, X: Data, y: Data, batch_size: int | None, shuffle: bool, rng: Seed) -> None:
        self.X, self.y = (np.asarray(as_array(data), order="C") for data in (X, y))
        if not self.X.ndim or not self.y.ndim or not len(self.X):
            raise ValueError(
                f"X and y need one row for each sample, but have shapes {self.X.shape} and "
                f"{self.y.shape}."
            )
        self.samples = len(self.X)
        if len(self.y) != self.samples:
            raise ValueError(
                f"X has {self.samples} samples, but y has {len(self.y)}. Give one target for each."
            )
        size = self.samples if batch_size is None else checked_count("batch_size", batch_size)
        self.size = min(size, self.samples)
        self.per_epoch = -(-self.samples // self.size)
        self.shuffle = shuffle and self.per_epoch > 1
        self.rng = np.random.default_rng(rng)

    def plans(self, epochs: int, one_at_a_time: bool) -> Iterator[np.ndarray]:
        """A plan holds the order of the samples for a few epochs, with a row for each."""
        together = 1 if one_at_a_time else max(1, _ROWS_PER_PLAN // self.samples)
        for done in range(0, epochs, together):
            plan = np.empty((min(together, epochs - done), self.samples), np.intp)
            plan[:] = np.arange(self.samples)
            yield self.rng.permuted(plan, axis=1, out=plan) if self.shuffle else plan

    def rows(self, step: int) -> int:
        """The size of one step's batch. The last of an epoch may be smaller."""
        return min(self.size, self.samples - step % self.per_epoch * self.size)

    def take(self, plan: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Copies of the rows of X and y for one step of a plan."""
        epoch, batch = divmod(step, self.per_epoch)
        rows = plan[epoch, batch * self.size : (batch + 1) * self.size]
        return self.X.take(rows, 0), self.y.take(rows, 0)

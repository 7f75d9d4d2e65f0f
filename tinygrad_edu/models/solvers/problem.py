"""What every solver works on: a network, a loss and a training set."""

import warnings
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import gen_batches

from ... import compiler, nn
from ...engine import Tensor, no_grad
from ...optim import Optimizer
from ...training import Progress, train

_NUMBERS_PER_CHUNK = 2**20


def linear_layers(network: nn.Sequential) -> list[nn.Linear]:
    return [layer for layer in nn.layers_of(network) if isinstance(layer, nn.Linear)]


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Slices of rows, small enough that work on one of them takes little memory."""
    return gen_batches(rows, max(1, _NUMBERS_PER_CHUNK // width))


@no_grad()
def outputs(network: nn.Sequential, X: np.ndarray) -> np.ndarray:
    """The network's output for each row of X, which may be sparse, as plain numbers."""
    widest = max(max(layer.weight.shape) for layer in linear_layers(network))
    parts = (X[rows] for rows in chunks(X.shape[0], widest))
    dense = (part.toarray() if issparse(part) else part for part in parts)  # type: ignore[attr-defined]
    return np.concatenate([network(Tensor.constant(part)).snapshot() for part in dense])


@dataclass
class Problem:
    """Find weights of `network` that make `loss(network(X), t)` plus the penalty small."""

    network: nn.Sequential
    loss: Callable[[Tensor, Tensor, str], Tensor]
    X: np.ndarray
    t: np.ndarray
    batch_size: int
    reduction: str
    shuffle: bool
    rng: np.random.Generator
    compile: bool | str
    l2: list[float | np.ndarray]  # for each layer, a number or one for each input; or empty
    rounding: float | np.ndarray = 0.0  # the largest rounding error in each column of X
    # Given x and t, a column of factors for the outputs: 1, or less for an outlier.
    damping: Callable[[Tensor, Tensor], Tensor] | None = None
    damp_targets: bool = False  # a squared error compares sizes, so t needs the same factor

    def __post_init__(self) -> None:
        self.layers = linear_layers(self.network)
        self.batch_size = min(self.batch_size, len(self.X))
        self.steps_per_epoch = -(-len(self.X) // self.batch_size)

    def subset(self, rows: np.ndarray) -> Self:
        return replace(self, X=self.X[rows], t=self.t[rows])

    def factors(self) -> np.ndarray:
        """The damping factor of each sample, as a column."""
        if self.damping is None:
            return np.ones((len(self.X), 1), self.X.dtype)
        parts = (map(Tensor.constant, (self.X[r], self.t[r])) for r in chunks(*self.X.shape))
        return np.concatenate([self.damping(x, t).snapshot() for x, t in parts])

    def penalty(self, weights: list[Tensor]) -> Tensor:
        """½·l2·Σw²"""
        terms = [(0.5 * l2 * (w * w)).sum() for l2, w in zip(self.l2, weights, strict=False)]
        return sum(terms[1:], terms[0]) if terms else Tensor(0.0, dtype=self.X.dtype)

    def damped_loss(self, output: Tensor, x: Tensor, t: Tensor, reduction: str) -> Tensor:
        if self.damping is not None:
            factor = self.damping(x, t)
            output, t = output * factor, t * factor if self.damp_targets else t
        return self.loss(output, t, reduction)

    def batch_loss(self, x: Tensor, t: Tensor) -> Tensor:
        loss = self.damped_loss(self.network(x), x, t, self.reduction)
        return loss + self.penalty([layer.weight for layer in self.layers]) if self.l2 else loss

    def sample_losses(self, output: np.ndarray | None = None) -> np.ndarray:
        """The loss of each sample, with no penalty. By default the output is the network's."""
        output = outputs(self.network, self.X) if output is None else output
        y, x, t = map(Tensor.constant, (output, self.X, self.t))
        return self.damped_loss(y, x, t, "none").snapshot().ravel()

    def objective(self) -> float:
        """What descent minimises, per sample, at the present weights."""
        penalty = self.penalty([layer.weight for layer in self.layers]).item()
        share = self.batch_size if self.reduction == "sum" else 1
        return float(self.sample_losses().mean(dtype=float) + penalty / share)

    def descend(self, optimizer: Optimizer, epochs: int, of_about: int = 0) -> list[float]:
        """Run the training loop. `of_about` is the likely length of a fit that takes many runs."""
        job = (self.batch_loss, optimizer, self.X, self.t, epochs, self.batch_size, self.shuffle)
        if self.compile == "auto" and self._worth_compiling(epochs, max(epochs, of_about)):
            weights = self.network.state_dict()
            states = deepcopy((optimizer.state, self.rng.bit_generator.state))
            try:
                with warnings.catch_warnings(action="ignore"):
                    return train(*job, self.rng, True).loss
            except Exception:  # the engine takes the same steps, and raises if the fault is real
                self.network.load_state_dict(weights)
                optimizer.state, self.rng.bit_generator.state = states
                self.compile = False
        return train(*job, self.rng, self.compile != "auto" and bool(self.compile)).loss

    def _worth_compiling(self, epochs: int, epochs_in_all: int) -> bool:
        """This depends on the job alone, and not on a clock, so that results repeat.

        Compiling takes as long as some 1,500 uncompiled steps, and each call of `train` records the
        step anew, for the price of 50. Large steps spend their time in BLAS either way.
        """
        steps = self.steps_per_epoch
        multiplications = self.batch_size * sum(layer.weight.size for layer in self.layers)
        pays = epochs_in_all * steps >= 1500 and epochs * steps >= 50
        return pays and multiplications < 20_000_000 and compiler.is_available()


class LossCurve(list[float]):
    """The loss of each epoch, in a fit whose length is not known."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def record(self, losses: list[float]) -> None:
        self.extend(losses)
        self.progress.advance(len(losses), self[-1])

    def unfinished(self) -> str:
        return (
            f"had not converged when it stopped, after {len(self)} epochs. Allow more epochs, or "
            "set a larger l2."
        )

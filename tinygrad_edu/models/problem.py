"""What every way of fitting works on: a network, a loss and a training set."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import gen_batches
from tqdm import tqdm

from .. import nn
from ..engine import Tensor, no_grad
from ..optim import Optimizer
from ..training import train

_NUMBERS_PER_CHUNK = 2**20
_BLAS_BOUND = 20_000_000
_SECONDS_BEFORE_BAR = 2.0


def worth_compiling(steps_in_all: int, steps_in_call: int, work: int) -> bool:
    """What `compile="auto"` means. It depends on the job alone, so that results repeat.

    Compiling takes as long as some 1,500 uncompiled steps, and each call of `train` records the
    step anew, for the price of 50. From `_BLAS_BOUND` multiplications a step, little is gained.
    """
    pays = steps_in_all >= 1500 and steps_in_call >= 50 and work < _BLAS_BOUND
    return pays and find_spec("llvmlite") is not None


def linear_layers(network: nn.Sequential) -> list[nn.Linear]:
    return [layer for layer in network if isinstance(layer, nn.Linear)]


def chunks(rows: int, width: int) -> Any:
    """Slices of rows, small enough that work on one of them takes little memory."""
    return gen_batches(rows, max(1, _NUMBERS_PER_CHUNK // width))


@no_grad()
def outputs(network: nn.Sequential, X: Any) -> np.ndarray:
    """The network's output for each row of X, as plain numbers."""
    widest = max(max(layer.weight.shape) for layer in linear_layers(network))
    parts = (X[rows] for rows in chunks(X.shape[0], widest))
    dense = (part.toarray() if issparse(part) else part for part in parts)
    return np.concatenate([network(Tensor.constant(part)).snapshot() for part in dense])


@dataclass
class Problem:
    """Find weights of `network` that make `loss(network(X), t)` plus the penalty small."""

    network: nn.Sequential
    loss: Callable[[Any, Any, str], Any]
    X: np.ndarray
    t: np.ndarray
    l2: list[Any]  # for each linear layer, a number or one for each input; empty for no penalty
    batch_size: int
    reduction: str
    shuffle: bool
    rng: np.random.Generator
    compile: bool | str
    rounding: Any = 0.0  # how far rounding may have moved the numbers in each column of X

    def __post_init__(self) -> None:
        self.layers = linear_layers(self.network)
        self.batch_size = min(self.batch_size, len(self.X))
        self.steps_per_epoch = -(-len(self.X) // self.batch_size)

    def penalty(self, weights: list[Any]) -> Any:
        """½·l2·Σw², on Tensors or on arrays."""
        terms = [(0.5 * l2 * (w * w)).sum() for l2, w in zip(self.l2, weights, strict=False)]
        return sum(terms[1:], terms[0]) if terms else 0.0

    def batch_loss(self, x: Any, t: Any) -> Any:
        loss = self.loss(self.network(x), t, self.reduction)
        return loss + self.penalty([layer.weight for layer in self.layers]) if self.l2 else loss

    def descend(self, optimizer: Optimizer, epochs: int, of_about: int = 0) -> list[float]:
        """Run the training loop. `of_about` is the likely length of a fit that takes many runs."""
        steps = (max(epochs, of_about) * self.steps_per_epoch, epochs * self.steps_per_epoch)
        work = self.batch_size * sum(layer.weight.size for layer in self.layers)
        compile = worth_compiling(*steps, work) if self.compile == "auto" else bool(self.compile)
        options = (epochs, self.batch_size, self.shuffle, self.rng, compile)
        return train(self.batch_loss, optimizer, self.X, self.t, *options).loss

    def sample_losses(self) -> np.ndarray:
        """The loss of each sample at the present weights, with no penalty."""
        output = Tensor.constant(outputs(self.network, self.X))
        return self.loss(output, Tensor.constant(self.t), "none").snapshot().ravel()

    def objective(self) -> float:
        """What descent makes small, per sample, at the present weights."""
        penalty = self.penalty([layer.weight.snapshot() for layer in self.layers])
        share = self.batch_size if self.reduction == "sum" else 1
        return float(self.sample_losses().mean(dtype=float) + penalty / share)


class LossCurve:
    """The losses of a fit whose length is not known. Shows a counter once it proves long."""

    def __init__(self) -> None:
        self.losses: list[float] = []
        self.started = time.monotonic()
        self.bar: Any = None

    def extend(self, losses: list[float]) -> None:
        self.losses += losses
        if self.bar is not None:
            self.bar.set_postfix(loss=self.losses[-1], refresh=False)
            self.bar.update(len(losses))
        elif time.monotonic() - self.started > _SECONDS_BEFORE_BAR:
            self.bar = tqdm(initial=len(self.losses), unit=" epochs", leave=False, disable=None)

    def __len__(self) -> int:
        return len(self.losses)

    def unfinished(self) -> str:
        return (
            f"had not converged when it stopped, after {len(self)} epochs. Allow more epochs, or "
            "set a larger l2."
        )

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()

"""What every solver works on: a network, a loss and a training set."""

import math
import warnings
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import issparse

from ... import compiler, nn
from ...engine import Tensor, no_grad
from ...optim import Optimizer
from ...training import Batches, EagerStep, Progress, train

_NUMBERS_PER_CHUNK = 2**18


def linear_layers(network: Iterable[nn.Module]) -> list[nn.Linear]:
    return [layer for layer in network if isinstance(layer, nn.Linear)]


def chunks(rows: int, width: int) -> list[slice]:
    """Slices of rows, small enough that work on one of them takes little memory."""
    size = max(1, _NUMBERS_PER_CHUNK // width)
    return [slice(start, start + size) for start in range(0, rows, size)]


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
    shuffle: bool
    rng: np.random.Generator
    compile: bool | str
    reduction: str = "mean"
    l2: list[float | np.ndarray] = field(default_factory=list)  # for each layer, or empty
    rounding: float | np.ndarray = 0.0  # the largest rounding error in each column of X

    def __post_init__(self) -> None:
        self.layers, self.parameters = linear_layers(self.network), self.network.parameters()
        self.steps_per_epoch = math.ceil(len(self.X) / self.batch_size)
        self.curve: list[float] = []  # the loss of each epoch
        self.progress = Progress("epoch")

    @property
    def weights(self) -> list[np.ndarray]:
        return [p.snapshot() for p in self.parameters]

    @weights.setter
    def weights(self, arrays: list[np.ndarray]) -> None:
        for p, array in zip(self.parameters, arrays, strict=True):
            p.assign(array)

    def penalty(self) -> Tensor:
        """½·l2·Σw²"""
        pairs = zip(self.l2, (layer.weight for layer in self.layers), strict=False)
        terms = [(0.5 * l2 * (w * w)).sum() for l2, w in pairs]
        return sum(terms[1:], terms[0]) if terms else Tensor(0.0, dtype=self.X.dtype)

    def batch_loss(self, x: Tensor, t: Tensor) -> Tensor:
        loss = self.loss(self.network(x), t, self.reduction)
        return loss + self.penalty() if self.l2 else loss

    def sample_losses(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The loss of each of these samples, with no penalty."""
        y, t = map(Tensor.constant, (outputs(self.network, self.X[rows]), self.t[rows]))
        return self.loss(y, t, "none").snapshot().ravel()

    def objective(self) -> float:
        """What descent minimises, per sample, at the present weights."""
        share = self.batch_size if self.reduction == "sum" else 1
        return float(self.sample_losses().mean(dtype=float) + self.penalty().item() / share)

    def descend(self, optimizer: Optimizer, epochs: int) -> None:
        """Run the training loop."""
        job = (self.batch_loss, optimizer, self.X, self.t, epochs, self.batch_size, self.shuffle)
        self.curve += train(*job, self.rng, bool(self.compile)).loss

    def solve(self, solver: "Solver", epochs: int) -> str | None:
        """Run a solver that takes about so many epochs, compiled if that pays and works."""
        with closing(self.progress):
            if self.compile == "auto" and self._worth_compiling(epochs):
                start = self.weights, self.rng.bit_generator.state
                try:
                    with warnings.catch_warnings(action="ignore"):
                        self.compile = True
                        return solver(self)
                except Exception:  # the engine takes the same steps, and raises a real fault again
                    self.weights, self.rng.bit_generator.state = start
                    self.compile, self.curve = False, []
            self.compile = self.compile != "auto" and self.compile
            return solver(self)

    def _worth_compiling(self, epochs: int) -> bool:
        """This depends on the job alone, and not on a clock, so that results repeat. Compiling
        takes as long as some 1,500 steps. Large steps spend their time in BLAS either way."""
        multiplications = self.batch_size * sum(layer.weight.size for layer in self.layers)
        pays = epochs * self.steps_per_epoch >= 1500 and multiplications < 20_000_000
        return pays and compiler.is_available()

    def record(self, losses: list[float]) -> None:
        """Add epochs to the loss curve, in a fit whose length is not known."""
        self.curve += losses
        self.progress.advance(len(losses), losses[-1])

    def unfinished(self) -> str:
        return (
            f"had not converged when it stopped, after {len(self.curve)} epochs. Allow more "
            "epochs, or set a larger l2."
        )


Solver = Callable[[Problem], str | None]  # it trains, and may return a warning for the user


class Descent:
    """The steps of `train`, a few at a time. Calling `train` for each few would record the
    compiled step again and again, and that takes longer than the steps do."""

    def __init__(self, problem: Problem, optimizer: Optimizer) -> None:
        self.problem, self.optimizer = problem, optimizer
        batches = Batches(problem.X, problem.t, problem.batch_size, problem.shuffle, problem.rng)
        eager = EagerStep(problem.batch_loss, optimizer, batches)
        self.steps = compiler.CompiledStep(eager) if problem.compile else eager

    def run(self, epochs: int, rows: np.ndarray) -> list[float]:
        """Train on these rows, and return the mean loss of each epoch. If they are only some of the
        samples, they repeat to fill it, so that batches keep their shapes and one trace serves."""
        samples = len(self.problem.X)
        passes = np.tile(rows, (math.ceil(epochs * samples / len(rows)), 1))
        if self.problem.shuffle:
            passes = self.problem.rng.permuted(passes, axis=1)
        plan = passes.ravel()[: epochs * samples].reshape(epochs, samples)
        losses = np.empty(epochs * self.problem.steps_per_epoch)
        self.steps.run(plan, 0, len(losses), losses)
        self.optimizer.zero_grad()
        return losses.reshape(epochs, -1).mean(axis=1).tolist()

"""The training loop."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..engine import Data, Seed
from ..optim import Optimizer
from ..validation import checked_count
from .batches import Batches
from .eager_step import EagerStep, LossFunction
from .progress import Progress

_SECONDS_PER_RUN = 0.15  # between updates of the progress bar, and checks for Ctrl-C


@dataclass
class History:
    """`loss` has the mean batch loss of each epoch so far."""

    loss: list[float] = field(default_factory=list)


def train(
    loss_fn: LossFunction,
    optimizer: Optimizer,
    X: Data,
    y: Data,
    epochs: int = 1,
    batch_size: int | None = None,
    shuffle: bool = True,
    rng: Seed = None,
    compile: bool = False,
    callback: Callable[[History], object] | None = None,
) -> History:
    """Minimise `loss_fn(x_batch, y_batch)`, with one step of `optimizer` for each batch.

    The batches are Tensors, or lists of Values where the parameters are Values. A `batch_size`
    of None is the whole set. `callback(history)` runs after each epoch, and ends the training by
    returning True. `compile=True` takes the same steps as machine code. If anything raises, the
    parameters, the optimiser and the layers' running statistics are as after the last whole step.

    >>> from tinygrad_edu import nn, optim, train
    >>> net = nn.Linear(1, 1, rng=0)
    >>> sgd = optim.SGD(net.parameters(), lr=0.1)
    >>> history = train(lambda x, t: nn.mse_loss(net(x), t), sgd, [[1], [2]], [3, 5], epochs=2000)
    >>> net.weight.data.round(6), net.bias.data.round(6)
    (array([[2.]]), array([1.]))
    """
    if not isinstance(optimizer, Optimizer):
        raise TypeError("The second argument must be an optimiser: SGD(net.parameters(), lr=0.1).")
    epochs = checked_count("epochs", epochs, at_least=0)
    batches = Batches(X, y, batch_size, shuffle, rng)
    for name, flag in (("shuffle", shuffle), ("compile", compile)):
        if flag not in (True, False):
            raise ValueError(f"{name} must be True or False, not {flag!r}.")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the history, not {callback!r}.")
    if compile:
        from ..compiler import CompiledStep  # late, to keep `import tinygrad_edu` quick

    eager = EagerStep(loss_fn, optimizer, batches)
    steps = CompiledStep(eager) if compile else eager

    history = History()
    progress, run_length = Progress("step", epochs * batches.per_epoch), 1
    try:
        for plan in batches.plans(epochs, one_at_a_time=callback is not None):
            losses = np.empty(len(plan) * batches.per_epoch)
            done = 0
            while done < len(losses):
                stop, started = min(done + run_length, len(losses)), time.monotonic()
                steps.run(plan, done, stop, losses)
                run_length = _run_length(stop - done, time.monotonic() - started)
                progress.advance(stop - done, losses[stop - 1])
                done = stop
            optimizer.zero_grad()
            with np.errstate(all="ignore"):  # a lesson may diverge
                history.loss += losses.reshape(len(plan), -1).mean(axis=1).tolist()
            if callback is not None:
                if _is_true(callback(history)):
                    break
                if len(history.loss) < epochs:
                    steps.refresh()
    finally:
        progress.close()
    return history


def _is_true(verdict: Data) -> bool:
    """A comparison counts, be it of Tensors. Anything else that a callback returns does not."""
    is_comparison = getattr(verdict, "dtype", None) == np.bool_ and verdict.size == 1
    return verdict is True or (is_comparison and bool(verdict))


def _run_length(steps: int, seconds: float) -> int:
    """How many steps to take before the next pause, given that `steps` took `seconds`."""
    return max(1, min(int(steps * _SECONDS_PER_RUN / max(seconds, 1e-6)), 64 * steps))

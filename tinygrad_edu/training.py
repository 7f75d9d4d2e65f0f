"""The one training loop."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .batches import Batches
from .nn.module import positive_count
from .optim import Optimizer
from .steps import EngineSteps

_SECONDS_BEFORE_BAR = 2.0
_SECONDS_PER_RUN = 0.15  # how often the progress bar, and Ctrl-C, get a turn


@dataclass
class History:
    """`loss` has the mean batch loss of each epoch so far."""

    loss: list[float] = field(default_factory=list)


def train(
    loss_fn: Callable[[Any, Any], Any],
    optimizer: Optimizer,
    X: Any,
    y: Any,
    epochs: int = 1,
    batch_size: int | None = None,
    shuffle: bool = True,
    rng: Any = None,
    compile: bool = False,
    callback: Callable[[History], Any] | None = None,
) -> History:
    """Descend on `loss_fn(x_batch, y_batch)`, with one step of `optimizer` for each batch.

    The batches are Tensors, or lists of Values where the parameters are Values. A `batch_size`
    of None is the whole set. `callback(history)` runs after each epoch, and ends the training by
    returning True. `compile=True` takes the same steps as machine code. If anything raises, the
    parameters and the optimiser are as after the last whole step.

    >>> from tinygrad_edu import nn, optim, train
    >>> net = nn.Linear(1, 1, rng=0)
    >>> sgd = optim.SGD(net.parameters(), lr=0.1)
    >>> history = train(lambda x, t: nn.mse_loss(net(x), t), sgd, [[1], [2]], [3, 5], epochs=2000)
    >>> net.weight.data.round(6), net.bias.data.round(6)
    (array([[2.]]), array([1.]))
    """
    if not isinstance(optimizer, Optimizer):
        raise TypeError("The second argument must be an optimiser: SGD(net.parameters(), lr=0.1).")
    epochs = 0 if epochs == 0 else positive_count("epochs", epochs)
    batches = Batches(X, y, batch_size, shuffle, rng)
    for name, flag in (("shuffle", shuffle), ("compile", compile)):
        if flag not in (True, False):
            raise ValueError(f"{name} must be True or False, not {flag!r}.")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the history, not {callback!r}.")
    steps: Any = EngineSteps(loss_fn, optimizer, batches)
    if compile:
        from .compiler.steps import CompiledSteps

        steps = CompiledSteps(steps)

    history = History()
    progress = _Progress(epochs, batches.per_epoch)
    try:
        for plan in batches.plans(epochs, one_at_a_time=callback is not None):
            losses = np.empty(len(plan) * batches.per_epoch)
            done = 0
            while done < len(losses):
                stop = min(done + progress.steps_per_run, len(losses))
                steps.run(plan, done, stop, losses)
                progress.advance(stop - done, losses[stop - 1])
                done = stop
            optimizer.zero_grad()
            with np.errstate(all="ignore"):  # a lesson may diverge
                history.loss += losses.reshape(len(plan), -1).mean(axis=1).tolist()
            if callback is not None:
                verdict = callback(history)
                if verdict is True or verdict is np.True_:
                    break
                steps.refresh()
    finally:
        progress.close()
    return history


class _Progress:
    """Paces the runs of steps, and shows a bar once the training has proved to be long."""

    def __init__(self, epochs: int, per_epoch: int) -> None:
        self.total, self.done = epochs * per_epoch, 0
        self.steps_per_run = 1
        self.started = self.last = time.monotonic()
        self.bar: Any = None

    def advance(self, steps: int, loss: float) -> None:
        now = time.monotonic()
        affordable = int(steps * _SECONDS_PER_RUN / max(now - self.last, 1e-6))
        self.steps_per_run = max(1, min(affordable, 64 * steps))
        self.last, self.done = now, self.done + steps
        if self.bar is not None:
            self.bar.set_postfix(loss=loss, refresh=False)
            self.bar.update(steps)
        elif now - self.started > _SECONDS_BEFORE_BAR and self.done < self.total:
            from tqdm import tqdm  # imported late, to keep `import tinygrad_edu` quick

            self.bar = tqdm(total=self.total, initial=self.done, unit="step", leave=False)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()

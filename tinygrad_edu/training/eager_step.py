"""One step of gradient descent: forward, backward, update."""

import math
from collections.abc import Callable

import numpy as np

from ..engine import DIFFERENTIATING, DataValue, Node, Numeric, Tensor, Value, order
from ..garbage_collector import garbage_collector_paused
from ..nn import ParameterName, restoring_buffers_on_error
from ..optim import Optimizer
from .batches import Batches

LossFunction = Callable[[Numeric, Numeric], Node]  # of a batch of samples, and their targets


class EagerStep:
    """Uncompiled training. `compiler.CompiledStep` has the same `run` and `refresh`."""

    def __init__(self, loss_fn: LossFunction, optimizer: Optimizer, batches: Batches) -> None:
        self.loss_fn, self.optimizer, self.batches = loss_fn, optimizer, batches
        self.on_values = all(isinstance(p, Value) for p in optimizer.params)
        self.calls = 0
        self.first_uses: set[Node] = set()  # the first loss's nodes that read a parameter

    @garbage_collector_paused()
    def run(self, plan: np.ndarray, start: int, stop: int, losses: np.ndarray) -> None:
        """Take steps `start` up to `stop` of a plan, and store their losses."""
        wrap = _as_values if self.on_values else Tensor.constant
        optimizer = self.optimizer
        with restoring_buffers_on_error() as moved:
            for step in range(start, stop):
                x, y = self.batches.take(plan, step)
                loss = self.loss(wrap(x, "x"), wrap(y, "t"))
                optimizer.zero_grad()
                loss.backward()
                if optimizer.params[0].peek_grad() is None:
                    self.require_gradient([p.peek_grad() for p in optimizer.params])
                losses[step] = loss.item()
                optimizer.step()
                moved.clear()  # the step is whole

    def refresh(self) -> None:
        """Called after the user's code has run, and may have changed anything."""

    def loss(self, x: Numeric, y: Numeric) -> Node:
        # The loss will be differentiated, so a `grad` inside it must give a node, not numbers.
        before = DIFFERENTIATING.set(True)
        try:
            loss = self.loss_fn(x, y)
        except IndexError as error:
            if "integer" in str(error):  # NumPy takes a Tensor of labels for floats
                error.add_note("A batch is a Tensor. To index by it, write Tensor(array)[t].")
            raise
        finally:
            DIFFERENTIATING.reset(before)
        if not isinstance(loss, Node):
            raise TypeError(
                f"loss_fn returned a {type(loss).__name__}. Return the loss as a Value or a "
                "Tensor, without .item() or .data."
            )
        if loss.shape and math.prod(loss.shape) != 1:
            raise ValueError(
                f"loss_fn returned shape {loss.shape}, but a loss is one number. "
                "Take its .sum() or .mean()."
            )
        if not loss.requires_grad:
            self.require_gradient([])
        self.calls += 1
        if self.calls <= 2:
            self._check_graph(order(loss))
        return loss

    def _check_graph(self, nodes: list[Node]) -> None:
        """The first two losses must each be computed afresh from the optimiser's parameters."""
        params = set(self.optimizer.params)
        # A Value's gradient is never None, and a batch may rightly reach no parameter at all, as
        # under a hinge loss. Reaching only another network's is the mistake.
        is_first_of_values = self.on_values and self.calls == 1
        if is_first_of_values and any(isinstance(node.label, ParameterName) for node in nodes):
            self.require_gradient(list(params.intersection(nodes)))
        uses = [node for node in nodes if not params.isdisjoint(node.sources)]
        if stale := [node for node in uses if node in self.first_uses]:
            raise ValueError(
                f"Two steps share one result of {stale[0].op.name!r} on a parameter, so it holds "
                "old numbers. Compute it inside loss_fn. To carry a state from step to step, "
                "detach it: self.h = self.h.detach()."
            )
        self.first_uses = set(uses if self.calls == 1 else ())

    @staticmethod
    def require_gradient(grads: list[Numeric]) -> None:
        if all(grad is None for grad in grads):
            raise ValueError(
                "The loss depends on none of the optimiser's parameters. Build the optimiser from "
                "the network that loss_fn uses, and train outside no_grad()."
            )


def _as_values(array: np.ndarray, label: str) -> list:
    if array.ndim > 1:
        return [_as_values(row, label) for row in array]
    return [DataValue(number, label) for number in array.astype(float).tolist()]

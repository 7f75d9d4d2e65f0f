"""A model on one data set: its network, its loss, its targets and its optimiser."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ... import nn
from ...engine import Function, Node, Numeric, Tensor, Value, as_tensor, recording
from ...optim import SGD, Optimizer
from ..networks import Model, evaluation, to_array
from .data import Dataset

OptimizerChoice: TypeAlias = Optimizer | Callable[[list[Node]], Optimizer] | None

MAX_WEIGHTS = 20_000
MAX_VALUE_PRODUCTS = 50_000  # weights × batch size, in a network of Values
_LOSSES_OF_ZERO_AND_ONE = (
    nn.binary_cross_entropy,
    nn.binary_cross_entropy_with_logits,
    nn.perceptron_loss,
)


class Learner:
    """`targets` has a row for each sample."""

    classes: np.ndarray  # empty in a regression
    labels: np.ndarray  # each sample's position in `classes`

    def __init__(
        self, model: Model, data: Dataset, loss: Function | None, batch_size: int, seed: int
    ) -> None:
        self.data, self.batch_size, self.shuffle = data, batch_size, True
        # Features far from 0 make the loss steep, and need smaller steps.
        self.rate = float(f"{0.1 / max(1, np.mean(data.X**2) / 4):.1g}")
        self.estimator: Model = None
        if evaluation.is_estimator(model):
            self.estimator = self._untrained(model, seed)
        self.network = model if self.estimator is None else self.estimator.network_
        if not isinstance(self.network, nn.Module):
            raise TypeError(
                f"net must be an nn.Module, one of tinygrad_edu.models, or a dict of those, not "
                f"a {type(model).__name__}."
            )
        self.batch_size = min(self.batch_size, int((~data.held_out).sum()))
        self._check_size()
        output = self._checked_output()
        self.outputs, self.output_shape = output[0].size, output.shape[1:]
        self.last_op = _last_op(self.network, data.X[:1])
        self.is_bounded = self.last_op in ("sigmoid", "tanh", "softmax")  # so it gives no logits
        self.classes, self.labels = data.classes(self.outputs) or (np.empty(0), np.empty(0))
        self.loss = loss or self._default_loss()
        self.loss_name = getattr(self.loss, "__name__", "<lambda>").replace("<lambda>", "your own")
        self.gives_logits = self.loss in (nn.cross_entropy, nn.binary_cross_entropy_with_logits)
        self.penalty: Function | None = None
        if self.estimator is not None and loss is None:
            self._use_own_loss()
        else:
            self.targets = self._targets(output.shape, is_default=loss is None)
            if loss is None and self.loss is nn.squared_error:
                self.loss = lambda output, t: nn.squared_error(output, t, "mean")
        with evaluation.unchanged_models(record=True):  # a bad target raises the loss's own error
            for first in range(0, len(output), self.batch_size):
                rows = slice(first, first + self.batch_size)
                guess, t = Tensor(output[rows], True), Tensor.constant(self.targets[rows])
                evaluation.require_pairs(as_tensor(self.loss(guess, t)), len(t))
        has_own_rate = self.estimator is not None and model.learning_rate
        if not (has_own_rate or self.classes.size) and len(self.network.parameters()) > 2:
            # So do large targets, if there is a hidden layer: its weights must grow to match them.
            gain = np.sqrt(np.mean(self.targets**2) / max(1, np.mean(data.X**2)))
            self.rate = float(f"{self.rate / max(1, gain / 2):.1g}")

    def _untrained(self, model: Model, seed: int) -> Model:
        """A copy of an estimator, as `fit` has it before its first step."""
        from sklearn.base import clone  # slow to import, and modules do not need it

        self.rate, self.shuffle = model.learning_rate or self.rate, model.shuffle
        if model.batch_size != 32:  # the default says nothing of the model
            self.batch_size = model.batch_size or len(self.data.X)
        settings = {"epochs": 0, "learning_rate": self.rate, "compile": False}
        settings["random_state"] = seed if model.random_state is None else model.random_state
        return clone(clone(model).set_params(**settings)).fit(self.data.X, self.data.y)

    def _check_size(self) -> None:
        parameters = self.network.parameters()
        weights = sum(math.prod(p.shape) for p in parameters)
        if weights > MAX_WEIGHTS:
            raise ValueError(
                f"The model has {weights:,} weights, and a playground trains at most "
                f"{MAX_WEIGHTS:,}. Use smaller layers."
            )
        if sum(isinstance(p, Value) for p in parameters) * self.batch_size > MAX_VALUE_PRODUCTS:
            raise ValueError(
                f"In a network of Values, weights x batch size may be {MAX_VALUE_PRODUCTS:,}, "
                f"but is {weights:,} x {self.batch_size:,}. Use smaller batches, or nn.Linear."
            )

    def _checked_output(self) -> Tensor:
        """The output for all samples. The page runs them one at a time, and must get the same."""
        X, few = self.data.X, np.linspace(0, len(self.data.X) - 1, 8).astype(int)
        with evaluation.unchanged_models(record=False):
            output = as_tensor(evaluation.forward(self.network, X))
            alone = [to_array(evaluation.forward(self.network, X[[i]])).ravel() for i in few]
        if not np.allclose(alone, to_array(output).reshape(len(X), -1)[few], 1e-4, 1e-5, True):
            raise ValueError(
                "Even after .eval(), the model's output for a sample depends on random numbers "
                "or on the other samples, so there is no prediction to show. Use nn.Dropout and "
                "nn.BatchNorm1d for that."
            )
        return output

    def _default_loss(self) -> Function:
        if not self.classes.size or self.is_bounded:
            return nn.squared_error
        return nn.cross_entropy if self.outputs > 1 else nn.binary_cross_entropy_with_logits

    def _targets(self, shape: tuple[int, ...], is_default: bool) -> np.ndarray:
        """Classes become what the loss needs. For an own loss, numbers stay as they are."""
        y, is_squared = self.data.y, self.loss in (nn.squared_error, nn.mse_loss)
        if self.classes.size and y.ndim == 1:
            is_binary = self.loss in _LOSSES_OF_ZERO_AND_ONE
            if self.outputs > 1:
                y = np.eye(self.outputs)[self.labels] if is_squared or is_binary else self.labels
            elif is_default or is_binary or not self.data.is_numeric:
                y = 2 * self.labels - 1 if self.last_op == "tanh" and not is_binary else self.labels
        # In the output's shape, so that `output - target` cannot broadcast to a square.
        return (y.reshape(shape) if y.size == math.prod(shape) else y).astype(float)

    def _use_own_loss(self) -> None:
        model = self.estimator
        problem = model._problem(self.data.X, model._targets(self.data.y))
        self.targets, self.loss_name = problem.t, model.loss_formula
        self.loss = lambda output, t: problem.loss(output, t, model.reduction)
        self.gives_logits = hasattr(model, "predict_proba") and not self.is_bounded
        if model.l2:
            problem.l2 = [float(model.l2)] * len(problem.layers)
            self.penalty = problem.penalty

    def optimizer(self, choice: OptimizerChoice) -> Optimizer:
        parameters = [p for p in self.network.parameters() if p.requires_grad]
        made = choice(parameters) if callable(choice) else choice or SGD(parameters, self.rate)
        if not isinstance(made, Optimizer) or not set(made.params) & set(parameters):
            raise TypeError(
                "optimizer must hold this model's parameters. For an estimator or several models, "
                "give a function that makes one: optimizer=lambda params: Adam(params, lr=0.01)."
            )
        return made

    def class_targets(self) -> np.ndarray:
        """The target of each class."""
        if self.data.y.ndim == 2:
            return np.eye(len(self.classes))
        return self.targets[np.argmax(self.labels[:, None] == np.arange(len(self.classes)), 0)]

    def threshold(self) -> float:
        """Above this, a single output stands for the second class."""
        if hasattr(self.estimator, "threshold"):  # a probability, and the output is its logit
            p = np.clip(self.estimator.threshold, 1e-300, 1 - 1e-16)
            return math.log(p / (1 - p))
        low, high = map(Tensor.constant, self.class_targets()[:, None])
        middle = (low + high) / 2
        with evaluation.unchanged_models(record=False):
            # A squared error is the same for both classes in the middle, and a loss of logits at 0.
            tie = math.isclose(self.loss(middle, low).item(), self.loss(middle, high).item())
        return middle.item() if tie or self.is_bounded else 0.0


def on_tensors(loss: Function, shape: tuple[int, ...]) -> Function:
    """The loss gets Tensors, with outputs of this shape, also from a network of Values."""
    return lambda output, t: loss(as_tensor(output).reshape(len(t), *shape), as_tensor(t))


def batch_loss(network: nn.Module, loss: Function, penalty: Function | None) -> Function:
    """The `loss_fn` of `train`."""

    def loss_fn(x: Numeric, t: Numeric) -> Node:
        output = [network(sample) for sample in x] if isinstance(x, list) else network(x)
        error = loss(output, t)
        return error if penalty is None else error + penalty()

    return loss_fn


def _last_op(network: nn.Module, x: np.ndarray) -> str:
    """The name of the op that computes the network's output."""
    with recording(True), nn.without_side_effects(evaluating=True):
        node = as_tensor(evaluation.forward(network, x))
    while node.op is not None and node.op.name in ("stack", "reshape", "index"):
        node = node.sources[0]
    return "" if node.op is None else node.op.name

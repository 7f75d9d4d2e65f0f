"""Nothing in `show` changes a `.data`, a `.grad`, or the state of a module."""

import contextlib

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_equal

from tests.show import examples
from tinygrad_edu import Tensor, Value, models, nn, no_grad, show

X, T = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0.0, 0, 0, 1])


class ValueNeuron(nn.Module):
    """Its sum starts at the bias, so that `+=` in place would move the bias."""

    def __init__(self):
        self.w, self.b = [Value(1.0), Value(1.0)], Value(-1.5)

    def forward(self, x):
        a = self.b
        for w_i, x_i in zip(self.w, x, strict=True):
            a += w_i * x_i
        return a.sigmoid()


class TensorNeuron(nn.Module):
    def __init__(self):
        self.w, self.b = Tensor([1.0, 1.0], requires_grad=True), Tensor(-1.5, requires_grad=True)

    def forward(self, x):
        a = x @ self.w
        a += self.b
        return a.sigmoid()


class WithPredict(TensorNeuron):
    def predict(self, x):
        return self(Tensor(x))


def mlp():
    return nn.MLP(2, [2, 1], activation="tanh", rng=0)


def sequential():
    return nn.Sequential(nn.Linear(2, 2, rng=0), nn.Tanh(), nn.Linear(2, 1, rng=1))


def fitted():
    return models.MLPClassifier((2,), learning_rate=0.1, epochs=2, random_state=0).fit(X, T)


def new_axes():
    return Figure(figsize=(3, 2), dpi=40).subplots()


def explain(model, network, loss):
    explanation = show.explain(loss)
    return explanation.steps, str(explanation), explanation.latex, explanation.html


def plot_descent(model, network, loss):
    window = ((0, 1), (0, 1))
    show.plot_descent(lambda w: network(w.tolist()), X, new_axes(), window=window)


CALLS = {
    "draw": lambda model, network, loss: show.draw(loss).svg,
    "explain": explain,
    "deltas": lambda model, *_: str(show.deltas(model, X[1], T[1])),
    "draw_network": lambda model, *_: show.draw_network(model, X[1], T[1]).svg,
    "derive": lambda model, network, loss: str(show.derive(loss)),
    "worksheet": lambda model, network, loss: show.worksheet(loss).problems,
    "playground": lambda model, network, loss: show.playground(network, X, T),
    "plot_loss": lambda model, network, loss: show.plot_loss([loss, loss], new_axes()),
    "plot_boundary": lambda model, *_: show.plot_boundary(model, X, T, new_axes(), resolution=8),
    "plot_descent": plot_descent,
    "plot_gradient_flow": lambda model, *_: show.plot_gradient_flow(model, X, T, new_axes()),
}
CASES = [
    (name, make)
    for name in CALLS
    for make in (mlp, sequential, fitted, ValueNeuron, TensorNeuron, WithPredict)
    if not (isinstance(make, type) and name in ("deltas", "draw_network"))  # they refuse these
    and not (name == "plot_descent" and make not in (ValueNeuron, TensorNeuron))  # it is slow
    and not (name in ("derive", "playground") and make not in (mlp, sequential))  # and so are these
]


def test_every_function_is_covered():
    assert {name for name in show.__all__ if name.islower()} == {*CALLS, "use_utf8"}


@pytest.mark.parametrize("mode", [contextlib.nullcontext, no_grad])
@pytest.mark.parametrize(("name", "make"), CASES)
def test_data_and_gradients_stay(name, make, mode):
    model = make()
    network = getattr(model, "network_", model)
    loss = nn.squared_error(network([1.0, 2.0]), [0.25])
    loss.backward()
    before = examples.state(loss), X.copy()
    with mode():
        CALLS[name](model, network, loss)
    assert_equal((examples.state(loss), X), before)


class RunningMean(nn.Module):
    """It has no parameters, and keeps every kind of state."""

    def __init__(self):
        self.mean, self.total, self.seen = 0.0, np.zeros(1), []
        self.rng = np.random.default_rng(0)

    def forward(self, x):
        self.mean = 0.9 * self.mean + 0.1 * np.mean(x.data)
        self.total += 1
        self.seen.append(self.rng.random())
        self.out = x - self.mean
        return self.out

    def state(self):
        numbers = self.mean, self.total.copy(), list(self.seen), self.rng.bit_generator.state
        return numbers, list(vars(self))


RUNS = {
    "deltas": lambda net, loss: show.deltas(net, X[1], [1], loss),
    "draw_network": lambda net, loss: show.draw_network(net, X[1], [1], loss),
    "plot_gradient_flow": lambda net, loss: show.plot_gradient_flow(
        net, X, T[:, None], new_axes(), loss=loss
    ),
    "plot_boundary": lambda net, loss: show.plot_boundary(
        lambda x: net(x) + loss(net(x), net(x)), X, T, new_axes(), resolution=8
    ),
    "plot_descent": lambda net, loss: show.plot_descent(lambda w: loss(net(w), [1]), X, new_axes()),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_running_mean_and_a_bias_that_is_added_to_stay(name):
    running, neuron, results = RunningMean(), ValueNeuron(), []

    def loss(output, target):
        results.append(neuron([1.0, 2.0]).data)
        return nn.squared_error(output, target)

    before = running.state()
    with no_grad():  # where `+=` would move a parameter
        RUNS[name](nn.Sequential(nn.Linear(2, 1, rng=0), running), loss)
    assert_equal(running.state(), before)
    assert results and neuron.b.data == -1.5
    assert_allclose(results, 1 / (1 + np.exp(-1.5)))


def test_a_neuron_with_its_own_weighted_sum_is_plotted_as_it_computes():
    class Shifted(nn.Neuron):
        def net(self, x):
            return super().net(x) - 1.5

    neuron = Shifted(2, activation="tanh")
    neuron.w[0].data = neuron.w[1].data = 1
    ax = show.plot_boundary(neuron, X, T, new_axes(), threshold=0, resolution=20)
    assert_allclose(ax.collections[1].get_paths()[0].vertices.sum(axis=1), 1.5, atol=0.01)


def test_a_loss_that_assigns_to_a_tensor_parameter_is_refused_as_in_training():
    b = Tensor(0.5, requires_grad=True)

    def loss(w):
        total = b
        total += (w**2).sum()
        return total

    with pytest.raises(RuntimeError, match="in-place"):
        show.plot_descent(loss, X, new_axes())
    assert b.item() == 0.5


@pytest.mark.parametrize(
    "model",
    [ValueNeuron(), TensorNeuron(), WithPredict(), lambda x: np.asarray(x @ TensorNeuron().w) - 1],
)
def test_the_boundary_is_that_of_the_unchanged_model(model):
    ax = show.plot_boundary(model, X, T, new_axes(), threshold=0.5, resolution=20)
    (line,) = ax.collections[1].get_paths()
    assert_allclose(line.vertices.sum(axis=1), 1.5, atol=0.01)

"""The training loop, on the engine."""

import gc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tinygrad_edu import Tensor, Value, grad, nn, no_grad, optim, textbook, train, training

X = np.random.default_rng(0).normal(size=(10, 2))
T = X @ [2, -1] + 0.5


class Setup:
    """A linear unit that starts at zero, its optimiser, and the targets of each batch it sees."""

    def __init__(self, on_values=False, lr=0.05, **options):
        self.net = nn.Neuron(2, nonlin=False) if on_values else nn.Linear(2, 1)
        for p in self.net.parameters():
            p.data = 0
        self.optimizer = optim.SGD(self.net.parameters(), lr, **options)
        self.on_values, self.batches = on_values, []

    def loss(self, x, t):
        assert isinstance(t[0], Value if self.on_values else Tensor)
        self.batches.append([target.item() for target in t])
        return nn.squared_error([self.net(row) for row in x] if self.on_values else self.net(x), t)

    def train(self, X=X, t=T, **options):
        return train(self.loss, self.optimizer, X, t, **options)

    def weights(self):
        return np.concatenate([np.ravel(p.data) for p in self.net.parameters()])


@pytest.mark.parametrize("on_values", [False, True])
@pytest.mark.parametrize("batch_size", [None, 1, 4, 100])
def test_it_takes_the_textbooks_steps(on_values, batch_size):
    w, b, size, expected = np.zeros(2), 0.0, batch_size or 10, []
    for _ in range(3):
        losses = []
        for start in range(0, 10, size):
            x, t = X[start : start + size], T[start : start + size]
            losses.append(np.sum((x @ w + b - t) ** 2) / 2)
            for_w, for_b = textbook.linear_unit_gradient(w, b, x, t)
            w, b = w - 0.05 * for_w, b - 0.05 * for_b
        expected.append(np.mean(losses))
    setup = Setup(on_values)
    setup.net([1.0, 1.0]).backward()  # a gradient left over from before must not count
    history = setup.train(epochs=3, batch_size=batch_size, shuffle=False)
    assert_allclose(setup.weights(), [*w, b], rtol=1e-13)
    assert_allclose(history.loss, expected, rtol=1e-13)


def test_each_epoch_sees_each_sample_once_in_an_order_that_the_seed_decides():
    def epochs(**options):
        setup = Setup()
        setup.train(epochs=2, batch_size=5, **options)
        return np.reshape(setup.batches, (2, 10))

    first, second = found = epochs(rng=1)
    assert sorted(first) == sorted(second) == sorted(T) and list(first) != list(second)
    assert_array_equal(found, epochs(rng=np.random.default_rng(1), callback=lambda history: None))
    assert (found != epochs(rng=2)).any()


@pytest.mark.parametrize(
    "data", [(X.tolist(), T.tolist()), (pd.DataFrame(X), pd.Series(T)), (Tensor(X), T[:, None])]
)
def test_data_as_users_bring_it(data):
    clean, other = Setup(), Setup()
    assert clean.train(batch_size=3, rng=0) == other.train(*data, batch_size=3, rng=0)


def test_the_callback_runs_after_each_epoch_and_may_stop_the_run():
    seen = []
    history = Setup().train(epochs=9, callback=lambda h: seen.append(len(h.loss)) or len(seen) == 3)
    assert seen == [1, 2, 3] and len(history.loss) == 3


def test_no_epochs_no_steps():
    setup = Setup()
    assert setup.train(epochs=0).loss == setup.batches == []


@pytest.mark.parametrize("on_values", [False, True])
@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_after_an_error_everything_is_as_after_the_last_whole_step(on_values, error):
    broken, whole = Setup(on_values, momentum=0.9), Setup(on_values, momentum=0.9)

    def loss(x, t):
        if len(broken.batches) == 2:
            raise error
        return broken.loss(x, t)

    with pytest.raises(error):
        train(loss, broken.optimizer, X, T, epochs=5)
    broken.train()
    whole.train(epochs=3)
    assert_array_equal(broken.weights(), whole.weights())


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("whole_steps", [0, 3])
def test_a_step_that_raises_moves_no_statistics_and_uses_no_mask(compile, whole_steps):
    if compile:
        pytest.importorskip("llvmlite")
    broken, whole = (
        nn.Sequential(nn.BatchNorm1d(2), nn.Dropout(rng=0), nn.Linear(2, 2, rng=0))
        for _ in range(2)
    )

    def fit(net, samples, labels):
        def loss(x, t):
            return nn.cross_entropy(net(x), t)

        train(loss, optim.SGD(net.parameters(), 0.1), samples, labels, 1, 2, False, None, compile)

    rows, labels = 2 * whole_steps, np.arange(10) % 2
    with pytest.raises(ValueError, match="a label must be"):
        fit(broken, X, np.where(np.arange(10) == rows, 7, labels))
    if whole_steps:
        fit(whole, X[:rows], labels[:rows])
    assert broken[0].num_batches_tracked.item() == whole_steps
    for name, data in whole.state_dict().items():
        assert_allclose(broken.state_dict()[name], data, atol=1e-12)
    assert_allclose(broken(X).data, whole(X).data, atol=1e-12)  # with the same dropout mask


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("on_values", [False, True])
def test_a_lesson_may_diverge(on_values):
    assert not np.isfinite(Setup(on_values, lr=1e30).train(epochs=20).loss[-1])


def test_the_bar_appears_only_on_a_long_run(capsys, monkeypatch):
    monkeypatch.setattr(training.progress, "SECONDS_BEFORE_BAR", 1e9)
    Setup().train(epochs=5)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(training.progress, "SECONDS_BEFORE_BAR", -1)
    Setup().train(epochs=5)
    assert "/5" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"t": T[:9]}, "10 samples, but y has 9"),
        ({"X": [], "t": []}, "one row for each sample"),
        ({"X": np.ones((10, 3))}, "takes 2 features, but got 3"),
        ({"t": ["a"] * 10}, "text"),
        ({"batch_size": 0}, "batch_size"),
        ({"epochs": -1}, "epochs"),
        ({"epochs": 1.5}, "epochs"),
    ],
)
def test_bad_input_is_an_error_and_moves_nothing(options, message):
    setup = Setup()
    with pytest.raises((TypeError, ValueError), match=message):
        setup.train(**options)
    assert not setup.weights().any()


@pytest.mark.parametrize("on_values", [False, True])
def test_a_bad_loss_function_is_an_error(on_values):
    setup = Setup(on_values)
    with pytest.raises(TypeError, match=r"without \.item\(\)"):
        train(lambda x, t: setup.loss(x, t).item(), setup.optimizer, X, T)
    with pytest.raises(ValueError, match="none of the optimiser's parameters"):
        train(Setup(on_values).loss, setup.optimizer, X, T)


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("kind", [Value, lambda w: Tensor(w, requires_grad=True)])
def test_a_derivative_at_plain_numbers_is_trained_through(kind, compile):
    w = kind(1.0)
    slope = grad(lambda z: w * z**2)
    train(lambda x, t: w + slope(3.0), optim.SGD([w], lr=1), X, T, compile=compile)
    assert w.item() == 1 - (1 + 6)
    assert isinstance(slope(3.0), type(w)) and type(no_grad(slope)(3.0)) is float


def test_what_the_loss_sees_does_not_depend_on_the_clock(monkeypatch):
    monkeypatch.setattr(training.loop, "_SECONDS_PER_RUN", 0)
    w, seen = Value(1.0), []
    train(lambda x, t: seen.append(w.grad) or 2 * w, optim.SGD([w], lr=1), X, T, epochs=3)
    assert (seen, w.grad) == ([0, 2, 2], 0)


@pytest.mark.parametrize(("name", "value"), [("shuffle", "no"), ("callback", 3)])
def test_a_bad_option_is_refused_before_any_step(name, value):
    w = Value(1.0)
    with pytest.raises((TypeError, ValueError), match=name):
        train(lambda x, t: w * w, optim.SGD([w], lr=1), X, T, **{name: value})
    assert w.data == 1


def test_a_comparison_of_tensors_in_the_callback_ends_the_training():
    net, X, y = nn.Linear(1, 1, rng=0), [[1.0], [2.0]], [3.0, 5.0]

    def loss_fn(x, t):
        return nn.mse_loss(net(x), t)

    sgd = optim.SGD(net.parameters(), 0.01)
    assert len(train(loss_fn, sgd, X, y, 9, callback=lambda _: loss_fn(X, y) < 100).loss) == 1
    assert len(train(loss_fn, sgd, X, y, 9, callback=lambda _: loss_fn(X, y) < 0).loss) == 9
    assert len(train(loss_fn, sgd, X, y, 9, callback=lambda _: loss_fn(X, y)).loss) == 9
    with pytest.raises(IndexError, match=r"Tensor\(array\)\[t\]"):
        train(lambda x, t: loss_fn(x, np.arange(9)[t]), sgd, X, y)


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("on_values", [False, True])
def test_a_result_computed_from_a_parameter_before_the_training_is_refused(on_values, compile):
    if compile:
        pytest.importorskip("llvmlite")
    w = Value(1.0) if on_values else Tensor(1.0, requires_grad=True)
    doubled, sgd = 2 * w, optim.SGD([w], 0.1)
    with pytest.raises(ValueError, match=r"'mul' on a parameter.*inside loss_fn"):
        train(lambda x, t: (doubled - t[0]) ** 2, sgd, [0.0], [0.0], epochs=9, compile=compile)
    assert w.item() == pytest.approx(1.0 if compile else 1 - 0.1 * 8)  # at most one, right, step


def test_a_result_computed_from_another_network_may_serve_every_step():
    features, net = nn.Linear(2, 2)(X), nn.Linear(2, 1)
    sgd = optim.SGD(net.parameters(), 0.05)
    losses = train(lambda x, t: nn.mse_loss(net(features), T), sgd, X, T, epochs=3).loss
    assert losses[0] > losses[1] > losses[2]


def test_the_garbage_collector_pauses_for_a_step_and_runs_again_after_an_error():
    def loss(x, t):
        raise KeyError(gc.isenabled())

    with pytest.raises(KeyError, match="False"):
        train(loss, Setup().optimizer, X, T)
    assert gc.isenabled()

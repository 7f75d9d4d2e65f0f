"""Checks of whole models, and what a check must leave untouched."""

import math

import numpy as np
import pytest

from tinygrad_edu import (
    Op,
    Tensor,
    Value,
    assert_gradcheck,
    gradcheck,
    nn,
    no_grad,
    sigmoid,
)

flipped = Op("flipped", sigmoid, lambda grad, out, x: -grad * out * (1 - out))


def text(report):
    return " ".join(str(report).split())


# --- Models ---


def classifier(*sizes, activation=nn.ReLU, samples=20):
    rng = np.random.default_rng(0)
    first, last = (nn.Linear(*pair, dtype=np.float32, rng=rng) for pair in (sizes[:2], sizes[1:]))
    net = nn.Sequential(first, activation(), last)
    X, y = rng.normal(size=(samples, sizes[0])), rng.integers(sizes[-1], size=samples)
    return net, lambda: nn.cross_entropy(net(X.astype(np.float32)), y)


def test_a_large_network_is_sampled_and_says_so():
    net, loss = classifier(784, 100, 10)
    report = gradcheck(loss, parameters=net.parameters())
    assert (
        report.ok and "Sampled the 79,510" in text(report) and "3 random directions" in text(report)
    )


def test_one_wrong_weight_among_thousands_is_narrowed_down():
    net, loss = classifier(100, 50, 10)
    report = gradcheck(lambda: loss() + 1e-3 * net[0].weight.data[37, 51], parameters=net)
    assert report.status == "fail" and "0.weight[37, 51]" in text(report)


def test_a_network_of_values():
    net, X = nn.MLP(2, [8, 8, 1], rng=0), [[0.5, -1.0], [1.5, 0.3]]
    assert_gradcheck(lambda: sum((net(x) - 1) ** 2 for x in X), parameters=net.parameters())
    report = gradcheck(lambda: sum(flipped(net(x)) for x in X), parameters=net.parameters())
    assert report.op == "flipped"


def test_a_right_slope_costs_two_runs_and_a_dead_unit_eight():
    runs = []

    def f(x):
        runs.append(x)
        return 1e4 * (x[0].relu() + x[1:].exp().sum())

    assert_gradcheck(f, [-1.5, *np.linspace(0.1, 0.9, 30)])
    assert len(runs) < 2 * 31 + 6 + 40  # the 40 are those that look for randomness


def test_a_gradient_that_is_wrong_everywhere_takes_few_runs():
    runs, x = [], np.linspace(1, 2, 300)

    def f(x):
        runs.append(x)
        return x @ x

    assert "Wrong in 300 of the 300" in text(gradcheck(f, x, gradient=np.exp))
    assert len(runs) < 10 * 300


def test_a_network_that_starts_at_zero_is_all_kinks():
    net, loss = classifier(2, 3, 2)
    net[0].weight.data = net[0].bias.data = 0
    assert_gradcheck(loss, parameters=net.parameters())


def test_a_parameter_as_the_input_and_under_no_grad():
    net, loss = classifier(2, 3, 2)
    with no_grad():
        report = gradcheck(lambda _: loss(), net[2].bias)
    assert report.ok and "cross_entropy" in text(report)


def test_a_check_that_would_test_nothing_does_not_pass():
    net, loss = classifier(2, 3, 2)
    done, (other, _) = loss(), classifier(2, 3, 2)
    stale = gradcheck(lambda: 2 * done, parameters=net.parameters())
    assert stale.status == "inconclusive" and "before the check" in text(stale)
    assert gradcheck(loss, parameters=other.parameters()).status == "inconclusive"


# --- Nothing changes ---


@pytest.mark.parametrize("calls", [0, 1, 7, math.inf])
@pytest.mark.parametrize("error", [RuntimeError, ValueError, KeyboardInterrupt])
def test_everything_is_left_bit_for_bit(calls, error):
    net, loss = classifier(2, 2, 2)
    v, array, labels = Value(0.1), np.array([0.3, 0.7]), Tensor([1, 0])
    (loss() * v).backward()
    net[2].bias.zero_grad()
    view, nodes, made = net[0].weight.data, [*net.parameters(), v, labels], []

    def state():
        arrays = [np.asarray(a) for node in nodes for a in (node.data, node.grad) if a is not None]
        return [(a.dtype, a.tobytes()) for a in (*arrays, array)]

    def f(v, x, labels):
        result = loss() * v * x[labels].sum()
        result.backward()
        x.data[...] = net[0].weight.data[...] = 5
        made.append(result)
        if len(made) > calls:
            raise error
        return result

    before = state()
    if calls == math.inf:
        assert_gradcheck(f, v, array, labels, parameters=net.parameters())
    else:
        with pytest.raises(error):
            gradcheck(f, v, array, labels, parameters=net.parameters())
    assert state() == before and net[0].weight.data is view and net[2].bias.grad is None


def test_a_forward_pass_that_adds_into_its_bias_changes_no_model():
    w, b = Value(2.0), Value(0.5)
    weight, bias = (Tensor([0.5, -1.0], requires_grad=True) for _ in range(2))

    def loss():
        net = b
        net += w * 3
        return ((bias + weight * net) ** 2).sum()

    with no_grad():  # where `+=` could move a leaf
        assert_gradcheck(loss, parameters=[w, weight])
        assert_gradcheck(loss, parameters=[w, b, weight, bias])
    assert b.data == 0.5 and bias.data.tolist() == [0.5, -1.0]


class Stateful(nn.Module):
    """A running mean, a log of outputs, and dropout."""

    def __init__(self):
        self.layer, self.rng = nn.Linear(2, 3, rng=0), np.random.default_rng(0)
        self.mean, self.log = np.zeros(3), []

    def forward(self, x):
        h = self.layer(x)
        self.mean += 0.1 * (h.data.mean(axis=0) - self.mean)
        self.log.append(h)
        return (h * (self.rng.random(3) < 0.8)).tanh().sum()


def test_a_check_leaves_the_state_of_a_module_as_it_was():
    net, X = Stateful(), np.array([[0.5, -1.0], [1.5, 0.3]])
    assert_gradcheck(lambda: net(X), parameters=net.parameters())
    gradcheck(lambda x: net(x).item(), X, gradient=np.zeros_like)
    assert not net.mean.any() and net.log == []
    assert net.rng.random() == np.random.default_rng(0).random()


def test_plain_functions_may_change_their_inputs():
    def f(x, scale):
        x *= 2
        scale *= 3
        return (x * x * scale).sum()

    def g(x, scale):
        x *= 24 * scale
        return x

    x, scale = np.array([0.5, 2.0]), np.array([1, 2])
    assert_gradcheck(f, x, scale, gradient=g)
    assert x.tolist() == [0.5, 2.0] and scale.tolist() == [1, 2]


def test_the_same_check_gives_the_same_text_and_draws_no_global_number():
    before = np.random.get_state()[1].copy(), np.random.get_state()[2]
    assert str(gradcheck(flipped, np.eye(2))) == str(gradcheck(flipped, np.eye(2)))
    assert (np.random.get_state()[1] == before[0]).all() and np.random.get_state()[2] == before[1]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gradcheck(Value(1.0)), TypeError, "needs a function"),
        (lambda: gradcheck(lambda: Value(1.0)), ValueError, "nothing to check"),
        (lambda: gradcheck(lambda x: None, 1.5), TypeError, "`return`"),
        (lambda: gradcheck(np.sin, 1.5, gradient=lambda x: None), TypeError, "`return`"),
        (lambda: gradcheck(np.sin, 1.5, gradient=0.07), TypeError, "must be a function"),
        (
            lambda: gradcheck(np.add, 1.5, 2.5, gradient=lambda a, b: (1, 1, 1)),
            ValueError,
            "3 grad",
        ),
        (lambda: gradcheck(np.sin, parameters=[np.ones(2)]), TypeError, "leaf Value or Tensor"),
        (lambda: gradcheck(np.sin, parameters=nn.Linear(1, 1).parameters), TypeError, "Call it"),
        (lambda: gradcheck(np.sin, 1.5, np.cos), TypeError, "by keyword"),
        (lambda: gradcheck(lambda x: x, 1.5, np.cos), TypeError, "by keyword"),
        (lambda: gradcheck(np.sin, 1j), TypeError, "complex"),
    ],
)
def test_misuse_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_padding_row_of_an_embedding_is_named():
    table = nn.Embedding(5, 6, padding_idx=0, rng=0)
    report = gradcheck(lambda: table([0, 2]).sin().sum(), parameters=table)
    assert report.status == "fail" and "'padding_idx'" in text(report), report
    assert gradcheck(lambda: table([1, 2]).sin().sum(), parameters=table).ok

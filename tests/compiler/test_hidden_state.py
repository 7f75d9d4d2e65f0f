"""What changes from step to step outside the graph is refused, and never frozen."""

import itertools
import random
from functools import partial

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler.compare import assert_close, assert_same_training, outcome
from tinygrad_edu import Op, Tensor, Value, nn, optim, train
from tinygrad_edu.compiler import CompileError
from tinygrad_edu.compiler.codegen import tape

X, T = np.array([[1.0], [2.0], [4.0]]), np.array([0.0, 1.0, 1.0])
both_kinds = pytest.mark.parametrize(
    "kind", [Value, lambda w: Tensor(w, requires_grad=True)], ids=["Value", "Tensor"]
)
calls = 0


def count_globally():
    global calls
    calls += 1
    return calls < 10**6


class WarmUp:
    steps = 0

    def __call__(self):
        self.steps += 1
        return self.steps < 100


def count_in_a_closure():
    steps = 0

    def count():
        nonlocal steps
        steps += 1
        return steps < 100

    return count


@both_kinds
@pytest.mark.parametrize(
    "factor",  # each gives the same in its first calls
    [
        lambda: random.random() < 2,
        lambda: np.random.rand() < 2,
        partial(lambda rng: rng.random() < 2, np.random.default_rng(0)),
        partial(lambda counter: next(counter) < 100, itertools.count()),
        partial(lambda count: np.add(count, 1, out=count)[0] < 100, np.zeros(1)),
        partial(lambda log: log.append(1) or len(log) < 100, []),
        count_globally,
        count_in_a_closure(),
        WarmUp(),
    ],
)
def test_a_draw_or_counter_is_refused_though_two_recordings_agree(kind, factor):
    w = kind(1.0)
    with pytest.raises(CompileError, match="Each step changes"):
        train(lambda x, t: w * w * factor(), optim.SGD([w], lr=0.1), X, T, compile=True)
    assert w.data == 1


@both_kinds
def test_counters_and_logs_that_the_loss_never_reads_compile(kind):
    w, log, counts, count = kind(1.0), [], {"calls": 0}, 0

    def loss_fn(x, t):
        nonlocal count
        count += 1
        counts["calls"] += 1
        log.append("called")
        return w * w

    train(loss_fn, optim.SGD([w], lr=0.001), X, T, epochs=500, compile=True)
    assert w.item() == pytest.approx(0.998**500)
    assert (count, counts, log) == (2, {"calls": 2}, ["called"] * 2)


@both_kinds
@pytest.mark.parametrize("running", [False, True])
def test_a_value_from_an_earlier_step_is_refused_and_leaves_no_trace(kind, running):
    w, kept = kind(0.0), {}

    def loss_fn(x, t):
        if running or not kept:
            kept["sum"] = kept.get("sum", 0) + x[0][0]
        return w * kept["sum"]

    sgd = optim.SGD([w], lr=1)
    with pytest.raises(CompileError, match="earlier step"):
        train(loss_fn, sgd, X, T, batch_size=1, compile=True)
    train(loss_fn, sgd, X, T, batch_size=1, shuffle=False)
    assert w.data == (-(1 + 3 + 7) if running else -3)


@both_kinds
def test_reading_a_gradient_in_the_loss_is_refused(kind):
    w = kind(1.0)
    loss_fn = lambda x, t: w * w if w.grad is None else w * (w + w.grad)  # noqa: E731
    with pytest.raises(CompileError):
        train(loss_fn, optim.SGD([w], lr=0.1), X, T, compile=True)


def test_a_cache_and_a_kept_activation_still_compile():
    class Net(nn.Module):
        def __init__(self):
            self.layer, self.cache = nn.Linear(1, 2, rng=0), {}

        def forward(self, x, t):
            self.hidden = self.layer(x).tanh()
            return (self.hidden * self.cache.setdefault(len(x), np.ones(2) / len(x))).sum()

    assert_same_training(lambda: ((net := Net()).parameters(), net), X, T, batch_size=2)


class Noisy(optim.Optimizer):
    def update(self, theta, grad, state):
        return theta - self.lr * grad + np.random.default_rng().normal(), state


class Counting(optim.Optimizer):
    steps = 0

    def update(self, theta, grad, state):
        self.steps += 1
        return theta - self.lr * grad * (self.steps > 100), state


class Accumulating(optim.SGD):
    def zero_grad(self):
        pass


class StartsWithNone(optim.SGD):
    def initial_state(self, theta):
        return {"last": None}


@both_kinds
@pytest.mark.parametrize("optimiser", [Noisy, Counting, Accumulating, StartsWithNone])
def test_an_optimiser_with_state_of_its_own_is_refused(kind, optimiser):
    w = kind(1.0)
    with pytest.raises(CompileError):
        train(lambda x, t: w * w, optimiser([w], lr=0.1), X, T, compile=True)
    assert w.data == 1


@both_kinds
@pytest.mark.parametrize("change", ["rule", "detach", "update"])
def test_a_callback_may_change_the_backward_pass_alone(kind, change):
    def run(compile):
        a, b, scale = kind(1.0), kind(2.0), [1.0]
        scaled = Op("scaled", lambda x: x, lambda grad, out, x: grad * scale[0])

        class Scaled(optim.Optimizer):
            def update(self, theta, grad, state):
                return theta - self.lr * scale[0] * grad, state

        def loss_fn(x, t):
            if change == "detach":
                return a * (b if scale[0] == 1 else b.detach())
            return a * (scaled(b) if change == "rule" else b)

        optimizer = (Scaled if change == "update" else optim.SGD)([a, b], lr=0.1)
        train(loss_fn, optimizer, X, T, 2, compile=compile, callback=lambda _: scale.insert(0, 0.5))
        return [a.item(), b.item()]

    second = {"rule": [0.61, 1.86], "detach": [0.61, 1.9], "update": [0.705, 1.86]}[change]
    assert run(True) == pytest.approx(second) == run(False)


def test_equal_constants_are_not_taken_for_a_random_draw():
    same, other = np.ones(500), np.ones(500)
    w, pairs = Tensor(0.0, requires_grad=True), iter([(same, same), (same, other)])
    train(
        lambda x, t: sum((w * part).sum() for part in next(pairs)),
        optim.SGD([w], lr=1),
        X,
        T,
        compile=True,
    )
    assert w.data == -1000


@both_kinds
@pytest.mark.parametrize(
    "local", [lambda x: (x > 0) + (x > -1), lambda x: x // 1, lambda x: x.astype(int)]
)
def test_a_rule_that_would_mean_something_else_is_refused(kind, local):
    w, op = kind(1.0), Op("op", lambda x: x, lambda grad, out, x: grad * local(x))
    with pytest.raises(CompileError, match=r"adds booleans|Rounding"):
        train(lambda x, t: op(w), optim.SGD([w], lr=0.1), X, T, compile=True)


@pytest.mark.parametrize("dtype", [int, bool, float])
def test_a_rule_may_convert_a_mask(dtype):
    op = Op("op", lambda x: x * (x > 0), lambda grad, out, x: grad * (x > 0).astype(dtype))
    w = Tensor([-1.0, 1.0], requires_grad=True)
    train(lambda x, t: op(w).sum(), optim.SGD([w], lr=0.5), X, T, compile=True)
    assert_close(outcome(optim.SGD([w], lr=0)), [np.array([-1.0, 0.5])])


def test_rows_of_values_make_a_tape_that_grows_with_their_number(monkeypatch):
    sizes, build = [], tape.build

    def measured(*args):
        code, memory = build(*args)
        sizes.append(len(memory))
        return code, memory

    def network():
        net = nn.MLP(1, [3], rng=0)

        def loss_fn(x, t):
            z = nn.softmax([net(row) for row in x])
            return sum(row[0] * row[1] for row in z) + tg.stack(z)[[0, 0, 1]][:, 2].sum()

        return net.parameters(), loss_fn

    monkeypatch.setattr(tape, "build", measured)
    for rows in (5, 50):
        assert_same_training(network, np.linspace(-1, 1, rows)[:, None], np.zeros(rows))
    assert sizes[1] < 11 * sizes[0]

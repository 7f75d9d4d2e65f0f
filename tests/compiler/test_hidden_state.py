"""`compile=True` gives the weights of uncompiled training, whatever state the step has."""

import gc
import itertools
import random
import time
import types
import warnings
from argparse import Namespace
from collections import deque
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

import tinygrad_edu as tg
from tests.compiler.compare import assert_close, assert_same_training, outcome
from tinygrad_edu import Op, Tensor, Value, models, nn, optim, train
from tinygrad_edu.compiler import CompileError, fingerprint
from tinygrad_edu.compiler.tracing import Symbol

X, T = np.array([[1.0], [2.0], [4.0]]), np.array([0.0, 1.0, 1.0])
both_kinds = pytest.mark.parametrize(
    "kind", [Value, lambda w: Tensor(w, requires_grad=True)], ids=["Value", "Tensor"]
)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def assert_same_as_engine(build, warning, **options):
    """`build()` returns a loss function, an optimiser, and any nodes that must also end equal."""
    results, options = [], {"epochs": 40, "batch_size": 1, "rng": 0} | options
    for compile in (False, True):
        random.seed(0)
        np.random.seed(0)
        loss_fn, optimizer, *others = build()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            history = train(loss_fn, optimizer, X, T, compile=compile, **options)
        results.append([np.array(history.loss), *outcome(optimizer)])
        results[-1] += [np.array(other.data) for other in others]
    assert_close(*results)
    assert len(caught) == (warning is not None)
    if warning is not None:
        assert warning in str(caught[0].message) and caught[0].filename == __file__
        assert str(caught[0].message).isascii()


def holds_a_symbol(*roots):
    stack, seen = list(roots), set()
    while stack:
        item = stack.pop()
        if type(item).__module__.startswith("tinygrad_edu.compiler") or isinstance(item, Symbol):
            return True
        if id(item) not in seen and not isinstance(item, type | Op | types.FunctionType):
            seen.add(id(item))
            stack += gc.get_referents(item)
    return False


# --- Schedules. Each `count(state)` gives 1, 2, 3, ..., and the loss changes only at 100. ---


@dataclass(slots=True)
class Slotted:
    step: int = 0


class Plain:
    step = 0

    def __call__(self):
        return count_in_attribute(self)


def count_in_attribute(state):
    state.step += 1
    return state.step


def count_in_item(state, key=0):
    state[key] += 1
    return state[key]


def count_in_tensor(state):
    state += 1
    return state.item()


def count_in_tensor_without_grad(state):
    with tg.no_grad():
        return count_in_tensor(state)


def count_in_frame(state):
    state.loc[0, "step"] += 1
    return state.loc[0, "step"]


def closure():
    step = 0

    def count():
        nonlocal step
        step += 1
        return step

    return count


def notebook(source, **variables):
    """The function `f` of a notebook with these global variables."""
    exec(source, scope := {"__name__": "__main__", **variables})
    return scope["f"]


def module():
    config = types.ModuleType("config")
    config.step = 0
    return config


def call(state):
    return state()


SCHEDULES = {
    "generator": (lambda: (i for i in range(1, 999)), next),
    "cycle": (lambda: itertools.cycle(range(1, 110)), next),
    "count": (lambda: itertools.count(1), next),
    "long list": (lambda: list(range(5000, 0, -1)), list.pop),
    "deque": (lambda: deque(range(1, 999)), lambda state: state.rotate(-1) or state[-1]),
    "slots": (Slotted, count_in_attribute),
    "Namespace": (lambda: Namespace(step=0), count_in_attribute),
    "class": (lambda: type("Config", (), {"step": 0}), count_in_attribute),
    "function attribute": (lambda: setattr(f := lambda: 0, "step", 0) or f, count_in_attribute),
    "callable": (Plain, call),
    "method": (lambda: Plain().__call__, call),
    "closure": (closure, call),
    "module": (module, count_in_attribute),
    "global": (lambda: notebook("def f():\n global n\n n += 1\n return n", n=0), call),
    "globals()": (
        lambda: notebook("def f():\n g = globals()\n g['n'] += 1\n return g['n']", n=0),
        call,
    ),
    "global module": (lambda: notebook("def f():\n m.step += 1\n return m.step", m=module()), call),
    "Tensor +=": (lambda: Tensor(0.0), count_in_tensor),
    "Tensor": (lambda: Tensor(0.0), count_in_tensor_without_grad),
    "Tensor.data": (lambda: Tensor([0.0]), lambda state: count_in_item(state.data)),
    "dict": (lambda: {0: 0}, count_in_item),
    "bytearray": (lambda: bytearray(1), count_in_item),
    "array": (lambda: np.zeros(1), count_in_item),
    "large array": (lambda: np.zeros(10**6), partial(count_in_item, key=123_457)),
    "object array": (lambda: np.array([0], object), count_in_item),
    "DataFrame": (lambda: pd.DataFrame({"step": [0], "name": ["a"]}), count_in_frame),
    "log": (list, lambda state: state.append(0) or len(state)),
    "set": (set, lambda state: state.add(len(state)) or len(state)),
}


@both_kinds
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_that_changes_late_is_followed(kind, name):
    def build():
        w, state, count = kind(1.0), SCHEDULES[name][0](), SCHEDULES[name][1]
        return lambda x, t: w * w * (1 if count(state) < 100 else 9), optim.SGD([w], lr=0.001)

    assert_same_as_engine(build, "'state")


@pytest.mark.parametrize(
    "factor", [lambda n: {50: 5.0, 100: 0.0}.get(n, 1.0), lambda n: 1.0 if n % 10 else 5.0]
)
def test_milestones_and_periods_are_followed(factor):
    def build():
        w, log = Tensor(1.0, requires_grad=True), []
        return lambda x, t: log.append(0) or w * w * factor(len(log)), optim.SGD([w], lr=0.001)

    assert_same_as_engine(build, "'log'")


@pytest.mark.parametrize("full", [False, True])
def test_state_that_only_one_batch_size_changes_is_followed(full):
    def build():
        w, log = Tensor(1.0, requires_grad=True), []

        def loss_fn(x, t):
            if (len(x) == 2) == full:
                log.append(x)
            assert not holds_a_symbol(log)
            return w * w * len(log)

        return loss_fn, optim.SGD([w], lr=0.001)

    assert_same_as_engine(build, "'log'", batch_size=2)


@both_kinds
@pytest.mark.parametrize(
    ("generator", "draw", "name"),
    [
        (list, lambda _: random.random(), "random"),
        (list, lambda _: np.random.rand(), "np.random"),
        (list, lambda _: pd.Series([0.1, 0.99]).sample().item(), "np.random"),
        (partial(random.Random, 0), lambda rng: rng.random(), "'rng'"),
        (partial(np.random.default_rng, 0), lambda rng: rng.random(), "'rng'"),
        (partial(np.random.default_rng, 0), lambda rng: rng.spawn(1)[0].random(), "'rng'"),
        (partial(np.random.RandomState, 0), lambda rng: rng.randn(), "'rng'"),
        (lambda: np.random.default_rng(0).random, call, "'rng'"),
    ],
)
def test_no_random_draw_is_lost(kind, generator, draw, name):
    def build():
        w, rng = kind(1.0), generator()
        return lambda x, t: w * w * (1 if draw(rng) < 0.9 else 9), optim.SGD([w], lr=0.001)

    assert_same_as_engine(build, name)


@both_kinds
@pytest.mark.parametrize(
    ("loss", "op"),
    [
        (lambda w: w + 1e-12 * time.perf_counter_ns(), "'add'"),
        (lambda w: (w * np.random.default_rng().normal(size=3)).sum(), "'mul'"),
        (lambda w: (w * np.arange(99))[np.random.default_rng().permutation(99)].sum(), "'index'"),
    ],
)
def test_state_outside_python_is_named_by_its_op(kind, loss, op):
    w = kind(1.0)
    with pytest.warns(UserWarning, match=op):
        train(lambda x, t: loss(w), optim.SGD([w], lr=0.1), X, T, compile=True)


@both_kinds
def test_counters_and_logs_see_every_step(kind):
    w, log, counts = kind(1.0), [], {"calls": 0}

    def loss_fn(x, t):
        counts["calls"] += 1
        log.append(w * w)
        return log[-1]

    with pytest.warns(UserWarning, match="'log'|'counts.calls'"):
        train(loss_fn, optim.SGD([w], lr=0.001), X, T, epochs=500, compile=True)
    assert [loss.item() for loss in log] == pytest.approx(0.998 ** (2 * np.arange(500)))
    assert counts == {"calls": 500} and not holds_a_symbol(log, w)


# --- The state of the training itself ---


@pytest.mark.parametrize("view", [lambda W: W, lambda W: W[1:], lambda W: W.T[::-1]])
@pytest.mark.parametrize("start", [0.0, 1.0], ids=["still at first", "moving"])
def test_an_array_taken_from_a_parameter_is_followed(view, start):
    def build():
        w, gate = Tensor([1.0, 2.0], requires_grad=True), Tensor(start, requires_grad=True)
        W = view(w.data)
        return lambda x, t: gate * (w * W).sum(), optim.SGD([w, gate], lr=0.001)

    assert_same_as_engine(build, "'W'")


@both_kinds
@pytest.mark.parametrize(
    "factor",
    [
        lambda states: 9 if 100 < states[0].get("t", 0) < 110 else 1,
        lambda states: 1 + states[0].get("m", 0),
        lambda states: 2 if states[0] else 1,
    ],
)
def test_the_optimisers_state_is_followed(kind, factor):
    def build():
        adam = optim.Adam([w := kind(1.0)])
        states = adam.state
        return lambda x, t: w * w * factor(states), adam

    assert_same_as_engine(build, "optimizer.state")


@both_kinds
@pytest.mark.parametrize("whose", ["own", "other"])
def test_a_gradient_that_the_loss_reads_is_followed(kind, whose):
    def build():
        w, other = kind(1.0), kind(0.5)
        p = w if whose == "own" else other
        return lambda x, t: other * w * (w if p.grad is None else w + p.grad), optim.SGD([w], 1e-4)

    assert_same_as_engine(build, ".grad")


class ClipsByNorm(optim.Optimizer):
    def update(self, theta, grad, state):
        norm = np.sqrt(sum(np.sum(p.grad**2) for p in self.params))
        return theta - self.lr * grad / max(norm, 1), state


class ClipsByLargest(optim.Optimizer):
    def update(self, theta, grad, state):
        return theta - self.lr * grad / max(abs(p.grad) for p in self.params), state


class ReadsFirstState(optim.Adam):
    def update(self, theta, grad, state):
        return super().update(theta, grad + self.state[0].get("m", 0), state)


class Noisy(optim.Optimizer):
    def update(self, theta, grad, state):
        return theta - self.lr * grad + np.random.normal(), state


class Counting(optim.Optimizer):
    steps = 0

    def update(self, theta, grad, state):
        self.steps += 1
        return theta - self.lr * grad * (self.steps > 100), state


class Decaying(optim.SGD):
    def update(self, theta, grad, state):
        self.lr *= 0.99
        return super().update(theta, grad, state)


class Remembering(optim.Optimizer):
    last = 0.0

    def update(self, theta, grad, state):
        step, self.last = grad + self.last, grad
        return theta - self.lr * step, state


@both_kinds
@pytest.mark.parametrize(
    ("optimiser", "name"),
    [
        (ClipsByNorm, ".grad"),
        (ClipsByLargest, ".grad"),
        (ReadsFirstState, "optimizer.state"),
        (Noisy, "np.random"),
        (Counting, "'optimizer.steps'"),
        (Decaying, "'optimizer.lr'"),
        (Remembering, "'optimizer.last'"),
    ],
)
def test_an_optimiser_with_hidden_state_is_followed(kind, optimiser, name):
    def build():
        a, b = kind(1.0), kind(2.0)
        return lambda x, t: (a * b - x[0][0]) ** 2, optimiser([a, b], lr=0.001)

    assert_same_as_engine(build, name)


@both_kinds
def test_a_rule_with_hidden_state_is_followed(kind):
    def build():
        w, count = kind(1.0), Plain()
        op = Op("op", lambda x: x, lambda grad, out, x: grad * (1 if count() < 100 else 9))
        return lambda x, t: op(w) ** 2, optim.SGD([w], lr=0.001)

    assert_same_as_engine(build, "count.step")


@both_kinds
@pytest.mark.parametrize("where", ["forward", "rule"])
def test_code_that_takes_another_path_on_symbols_is_followed(kind, where):
    def doubled(x):
        try:
            return 2 * float(x)
        except TypeError:
            return x

    def build():
        w, forward = kind(1.0), doubled if where == "forward" else lambda x: x
        op = Op("op", forward, lambda grad, out, x: doubled(grad) if where == "rule" else grad)
        return lambda x, t: op(w) ** 2, optim.SGD([w], lr=0.001)

    assert_same_as_engine(build, "other numbers")


@both_kinds
def test_a_loss_that_moves_a_parameter_is_followed(kind):
    def build():
        w = kind(1.0)
        return lambda x, t: setattr(w, "data", 0.5) or w * w, optim.SGD([w], lr=0.1)

    assert_same_as_engine(build, "the step itself changes")


# --- The user's objects ---


class Centred(nn.Module):
    def __init__(self, keep):
        self.layer, self.mean, self.keep = nn.Linear(1, 2, rng=0), Tensor(np.zeros(2)), keep

    def forward(self, x, t):
        h = self.layer(x)
        self.keep(self, h.mean(axis=0))
        return ((h - self.mean) ** 2).sum()


def keep_mean(net, m):
    net.mean = 0.9 * net.mean + 0.1 * m.detach()


def keep_mean_in_place(net, m):
    with tg.no_grad():
        net.mean += 0.1 * (m - net.mean)


def keep_mean_in_data(net, m):
    net.mean.data[:] = 0.9 * net.mean.data + 0.1 * m.data


def keep_output(net, m):
    net.out = m


@pytest.mark.parametrize("keep", [keep_mean, keep_mean_in_place, keep_mean_in_data, keep_output])
def test_a_module_keeps_real_numbers(keep):
    nets = []

    def build():
        nets.append(net := Centred(keep))
        return net, optim.SGD(net.parameters(), lr=0.01)

    assert_same_as_engine(build, "'out'" if keep is keep_output else "'mean'")
    assert not holds_a_symbol(nets[1])
    assert_close(*([net.mean.data, getattr(net, "out", net.mean).data] for net in nets))


@both_kinds
@pytest.mark.parametrize("second", [partial(optim.SGD, lr=0.01), optim.Adam])
def test_a_second_optimiser_takes_its_steps(kind, second):
    def build():
        generator, critic = kind(1.0), kind(0.5)
        other = second([critic])

        def loss_fn(x, t):
            other.zero_grad()
            ((critic * generator.detach() - x[0][0]) ** 2).backward()
            other.step()
            assert not holds_a_symbol(other)
            return (critic * generator) ** 2

        return loss_fn, optim.SGD([generator], lr=0.01), critic

    assert_same_as_engine(build, "each step changes")


def test_a_second_optimiser_that_stands_still_at_first_takes_its_steps():
    critics = []

    def build():
        w, critic = Tensor(0.0, requires_grad=True), Tensor(1.0, requires_grad=True)
        critics.append(critic)

        def loss_fn(x, t):
            with tg.no_grad():
                critic.assign(critic.snapshot() - 0.1 * w.snapshot())
            return critic * w

        return loss_fn, optim.SGD([w], lr=0.01), critic

    assert_same_as_engine(build, "the step itself changes")
    assert not holds_a_symbol(critics)


def add_in_place(buffer, w):
    buffer += w.detach()


def set_item(buffer, w):
    buffer[0] = w.detach()


@pytest.mark.parametrize("write", [add_in_place, set_item])
def test_a_write_that_changes_nothing_at_first_is_followed_or_refused(write):
    buffers = []

    def build():
        w = Tensor(0.0, requires_grad=True)
        buffers.append(buffer := Tensor([0.0]))
        return lambda x, t: write(buffer, w) or w * (1 + buffer[0]), optim.SGD([w], 0.001), buffer

    if write is add_in_place:
        assert_same_as_engine(build, "the step itself changes")
    else:
        with pytest.raises(CompileError):
            assert_same_as_engine(build, None)
        assert buffers[1].data == 0
    assert not holds_a_symbol(buffers)


@both_kinds
def test_a_refusal_leaves_another_network_as_it_was(kind):
    w, other = kind(1.0), kind(2.0)
    other.grad = 3.0
    with pytest.raises(CompileError, match="Python decides"):
        train(lambda x, t: w * max(w, other), optim.SGD([w], lr=0.1), X, T, compile=True)
    assert (w.data, other.data, other.grad) == (1, 2, 3) and not holds_a_symbol(w, other)


def test_the_guard_never_writes_to_the_users_variables():
    writes = []

    class Watched(dict):
        def __setitem__(self, key, value):
            writes.append(value)
            super().__setitem__(key, value)

    w, state = Value(1.0), Watched(step=0)
    with pytest.warns(UserWarning):
        loss_fn = lambda x, t: w * count_in_item(state, "step")  # noqa: E731
        train(loss_fn, optim.SGD([w], lr=1), X, T, epochs=4, compile=True)
    assert writes == [1, 2, 3, 4] and w.data == 1 - 10


# --- Callbacks ---


@both_kinds
@pytest.mark.parametrize(
    ("late", "warning"),
    [(lambda w: w * random.random(), "random"), (lambda w: max(w, 2 * w), "Python decides")],
)
def test_a_callback_may_switch_on_what_does_not_compile(kind, late, warning):
    epochs = []

    def build():
        w = kind(1.0)
        epochs.clear()
        return lambda x, t: late(w) if len(epochs) > 2 else w * w, optim.SGD([w], lr=0.01)

    assert_same_as_engine(build, warning, callback=lambda _: epochs.append(0), epochs=6)


def test_a_callback_may_change_a_file_that_the_loss_reads(tmp_path):
    w, file = Value(0.0), str(tmp_path / "slope")
    np.savetxt(file, [1.0])
    callback = lambda _: np.savetxt(file, [10.0])  # noqa: E731
    loss_fn = lambda x, t: w * np.loadtxt(file).item()  # noqa: E731
    train(loss_fn, optim.SGD([w], lr=1), X, T, epochs=3, compile=True, callback=callback)
    assert w.data == -21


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


# --- What only looks like state still compiles ---


@both_kinds
@pytest.mark.parametrize("running", [False, True])
def test_a_value_from_an_earlier_step_is_a_constant_unless_it_goes_on_changing(kind, running):
    def build():
        w, kept = kind(0.0), {}

        def loss_fn(x, t):
            if running or not kept:
                kept["sum"] = kept.get("sum", 0) + x[0][0]
            return w * kept["sum"]

        return loss_fn, optim.SGD([w], lr=1)

    assert_same_as_engine(build, "'kept.sum'" if running else None, epochs=3)


@pytest.mark.parametrize("memo", ["dict", "functools"])
def test_a_cache_compiles(memo):
    def build():
        layer, kept, cached = nn.Linear(1, 2, rng=0), {}, cache(lambda n: np.ones(2) / n)
        weights = cached if memo == "functools" else lambda n: kept.setdefault(n, np.ones(2) / n)
        return layer.parameters(), lambda x, t: (layer(x).tanh() * weights(len(x))).sum()

    assert_same_training(build, X, T, batch_size=2, epochs=9)


def test_equal_constants_are_not_taken_for_a_random_draw():
    w = Tensor(0.0, requires_grad=True)
    loss_fn = lambda x, t: (w * np.ones(500)).sum() + (w * np.ones(500)).sum()  # noqa: E731
    train(loss_fn, optim.SGD([w], lr=1), X, T, compile=True)
    assert w.data == -1000


def test_data_and_networks_that_the_loss_only_reads_compile():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": ["x", "y"], "c": pd.to_datetime([0, 1])})
    index, dates, table = frame.index, frame["c"].to_numpy(), Tensor([1.0, 2.0])

    def build():
        features, head = nn.Linear(1, 2, rng=0), nn.Linear(2, 1, rng=1)
        start = head.weight.data.copy()

        def loss_fn(x, t):
            scale = frame["a"].mean() + frame.loc[index[0], "a"] + len(dates) + table.data.sum()
            return scale * nn.mse_loss(head(features(x)), t) + ((head.weight - start) ** 2).sum()

        return head.parameters(), loss_fn

    assert_same_training(build, X, T, batch_size=2)


def test_only_the_globals_that_the_code_names_are_searched():
    def searched(**variables):
        w = Tensor([1.0], requires_grad=True)
        loss_fn = notebook("def f(x, t): return (x @ w).log().sum()", w=w, **variables)
        train(loss_fn, sgd := optim.SGD([w], lr=0.1), X, T, compile=True)
        return len(fingerprint.Fingerprint(loss_fn, sgd)._found)

    assert searched(log=iter([]), x=[[i] for i in range(1000)]) == searched() < 50


@pytest.mark.parametrize("model", [models.LogisticRegression, models.MLPClassifier])
def test_an_estimator_pays_for_no_checksum(model, monkeypatch):
    monkeypatch.delattr(fingerprint, "_crc")
    fitted = model(learning_rate=0.5, epochs=2000, compile=True, random_state=0).fit(X, T)
    assert list(fitted.predict(X)) == list(T)


def through_a_column(x):
    column = x[:, 0]
    column *= 1.001
    return x


def under_a_column(x):
    column = x[:, :1]
    x *= 1.001
    return x + column


def only_the_view(x):
    rows = x.reshape(len(x), -1)
    rows /= 2
    return rows


@pytest.mark.parametrize("change", [through_a_column, under_a_column, only_the_view])
def test_a_write_through_a_view_is_refused_if_another_view_would_miss_it(change):
    X = np.random.default_rng(0).normal(size=(8, 2)).astype("float32")

    def trained(compile):
        net = nn.Linear(2, 1, dtype="float32", rng=0)
        sgd = optim.SGD(net.parameters(), 0.1)
        train(lambda x, t: nn.mse_loss(net(change(x)), t), sgd, X, X[:, 0], 5, compile=compile)
        return net.weight.data

    if change is only_the_view:
        np.testing.assert_allclose(trained(True), trained(False), rtol=1e-5)
    else:
        with pytest.raises(CompileError, match="another view"):
            trained(True)

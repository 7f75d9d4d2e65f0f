"""What compiling must notice, refuse or leave to the engine."""

import _thread
import gc
import math
import random
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler.compare import NO_DATA, assert_close, assert_same_training, outcome
from tinygrad_edu import Op, Tensor, Value, nn, optim, train
from tinygrad_edu.compiler import CompileError
from tinygrad_edu.compiler.codegen import machine
from tinygrad_edu.compiler.scheduling import arrays

X = np.random.default_rng(0).normal(size=(10, 3))
LABELS = np.arange(10) % 2
both_kinds = pytest.mark.parametrize(
    "kind", [Value, lambda w: Tensor(w, requires_grad=True)], ids=["Value", "Tensor"]
)


@both_kinds
def test_captured_numbers_arrays_and_lr_are_read_at_each_call_without_compiling_again(kind):
    w, captured, array = kind(0.0), [2.0], np.array([1.0, 2.0])
    sgd = optim.SGD([w], lr=0.1)

    def gradient_step():
        w.data = 0.0
        train(lambda x, t: (w * captured[0] * array).sum(), sgd, *NO_DATA, compile=True)
        return -w.item()

    assert gradient_step() == pytest.approx(0.1 * 2 * 3)
    compilations = machine.machine_code.cache_info().misses
    captured[0], array[0], sgd.lr = 5.0, 10.0, 1.0
    assert gradient_step() == pytest.approx(1.0 * 5 * 12)
    assert machine.machine_code.cache_info().misses == compilations


def test_more_or_other_data_does_not_compile_again():
    net = nn.Linear(3, 2, rng=0)
    sgd = optim.SGD(net.parameters(), lr=0.1)
    misses = []
    for x, y in [(X, LABELS), (np.tile(-X, (7, 1)), np.tile(LABELS, 7))]:
        train(lambda x, t: nn.cross_entropy(net(x), t), sgd, x, y, batch_size=5, compile=True)
        misses.append(machine.machine_code.cache_info().misses)
    assert misses[0] == misses[1]


@both_kinds
@pytest.mark.parametrize("change", ["lr", "captured", "parameter", "data"])
def test_what_a_callback_changes_is_used(kind, change):
    results = []
    for compile in (False, True):
        w, captured, data = kind(1.0), [2.0], np.ones((1, 1))
        sgd = optim.SGD([w], lr=0.01, momentum=0.5)

        def callback(history, w=w, sgd=sgd, captured=captured, data=data):
            sgd.lr *= 2 if change == "lr" else 1
            captured[0] += change == "captured"
            w.data += change == "parameter"
            data += change == "data"

        def loss_fn(x, t, w=w, captured=captured):
            return captured[0] * (w * x[0][0]) ** 2

        train(loss_fn, sgd, data, [0], epochs=3, compile=compile, callback=callback)
        results.append(outcome(sgd))
    assert_close(*results)


def _branch(w, x):
    if w * x[0][0] > 0:
        return w * w
    return w


erf = Op("erf", lambda x: math.erf(x), lambda grad, out, x: grad)
running = Op("running", lambda x: x.cumsum()[-1], lambda grad, out, x: grad)


@both_kinds
@pytest.mark.parametrize(
    ("loss", "cause", "line"),
    [
        (_branch, "Python decides", "if w * x[0][0] > 0:"),
        (lambda w, x: max(w, 2 * w), "Python decides", "max(w, 2 * w)"),
        (lambda w, x: w * w.item(), "Python reads", "w * w.item()"),
        (lambda w, x: w * x[0][0].data, "Python reads", "x[0][0].data"),
        (lambda w, x: w * np.argmax(tg.stack(x)), "argmax", "np.argmax"),
        (lambda w, x: (w * tg.stack(x)[tg.stack(x) > 0]).sum(), "computed mask", "> 0]"),
        (lambda w, x: erf(w), "'erf' cannot be compiled", "math.erf(x)"),
        (lambda w, x: running(w), ".cumsum cannot be compiled", "x.cumsum()"),
    ],
)
def test_reading_a_value_is_refused_at_its_line_before_anything_moves(kind, loss, cause, line):
    w = kind(1.0)
    w.grad = 7.0
    with pytest.raises(CompileError, match=cause) as caught:
        train(lambda x, t: loss(w, x), optim.SGD([w], lr=0.1), X, LABELS, compile=True)
    assert __file__ in str(caught.value) and line in str(caught.value)
    assert (w.data, w.grad) == (1.0, 7.0)


@both_kinds
@pytest.mark.parametrize(
    ("loss", "op"),
    [
        (lambda w: w + random.random(), "'add'"),
        (lambda w: (w * np.random.default_rng().normal(size=3)).sum(), "'mul'"),
        (lambda w: (w * np.arange(99))[np.random.permutation(99)[:9]].sum(), "'index'"),
    ],
)
def test_a_random_draw_is_refused_with_its_op(kind, loss, op):
    w = kind(1.0)
    with pytest.raises(CompileError, match=op):
        train(lambda x, t: loss(w), optim.SGD([w], lr=0.1), *NO_DATA, compile=True)
    assert w.data == 1.0


def test_a_loss_that_moves_a_parameter_or_an_optimiser_with_its_own_step_is_refused():
    class Clipped(optim.SGD):
        def step(self):
            super().step()
            w.data = w.data.clip(0, 1)

    def meddling(x, t):
        w.data = 0.5
        return w * w

    w = Tensor(1.0, requires_grad=True)
    with pytest.raises(CompileError, match="leaves `step` alone"):
        train(lambda x, t: w * w, Clipped([w], lr=0.1), *NO_DATA, compile=True)
    with pytest.raises(CompileError, match="changes a parameter"):
        train(meddling, optim.SGD([w], lr=0.1), *NO_DATA, compile=True)
    assert w.data == 1.0


def test_a_program_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(arrays, "MOST_INSTRUCTIONS", 50)
    w = Tensor(1.0, requires_grad=True)
    with pytest.raises(CompileError, match="whole-array"):
        train(lambda x, t: sum(w * x.ravel()), optim.SGD([w], lr=0.1), X, LABELS, compile=True)


@pytest.mark.parametrize("bad", [2, -3, 0.5, 1e18, np.nan])
@pytest.mark.parametrize("loss", [nn.cross_entropy, lambda h, t: h[0, t].sum()])
def test_a_bad_label_or_index_gives_the_engines_error_after_the_same_steps(loss, bad):
    y = LABELS.astype(float)
    y[7] = bad
    results, errors = [], []
    for compile in (False, True):
        net = nn.Linear(3, 2, rng=0)
        adam = optim.Adam(net.parameters(), lr=0.1)
        with pytest.raises((ValueError, IndexError)) as caught:
            train(lambda x, t, f=net: loss(f(x), t), adam, X, y, 1, 2, False, compile=compile)
        errors.append((caught.type, str(caught.value)))
        results.append(outcome(adam))
        assert adam.state[0]["t"] == 3
    assert errors[0] == errors[1]
    assert_close(*results)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "loss",
    [
        lambda w, x: tg.where(x[:, 1:] * w[1:] > 0, tg.sqrt(x[:, 1:] * w[1:]), 0).sum(),
        lambda w, x: tg.where(np.isfinite(x[:, 0]), x @ w, 0).sum(),
        lambda w, x: tg.sqrt(tg.relu(w * x[:, 1:2])).sum(),
    ],
)
def test_a_branch_that_was_not_taken_poisons_nothing(loss):
    def build():
        w = Tensor([1.0, 2.0, 3.0], requires_grad=True)
        return [w], lambda x, t: loss(w, x)

    data = X.copy()
    data[[3, 8], 0] = np.nan, np.inf
    results = assert_same_training(build, data, LABELS, batch_size=2)
    assert all(np.isfinite(result).all() for result in results)


def test_a_diverging_run_warns_and_ends_in_the_same_infinities_and_nans():
    def build():
        net = nn.Linear(3, 1, rng=0)
        return net.parameters(), lambda x, t: 1e30 * nn.mse_loss(net(x), t)

    with np.errstate(all="ignore"):
        losses, *_ = assert_same_training(build, X, LABELS, epochs=30)
    assert np.isinf(losses).any() and np.isnan(losses[-1])
    params, loss_fn = build()
    with pytest.warns(RuntimeWarning):
        train(loss_fn, optim.SGD(params, lr=0.01), X, LABELS, epochs=30, compile=True)


def test_ctrl_c_leaves_the_parameters_of_a_whole_step():
    a, b = Tensor(0.0, requires_grad=True), Tensor(np.zeros(50), requires_grad=True)
    sgd = optim.SGD([a, b], lr=1.0)

    def interrupt_once_moving():
        while not a.item():
            threading.Event().wait(0.01)
        _thread.interrupt_main()

    threading.Thread(target=interrupt_once_moving, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        train(lambda x, t: a + b.sum(), sgd, X, LABELS, 10**12, batch_size=1, compile=True)
    assert a.item() < 0 and (b.data == a.data).all()


def fit(seed, epochs=200):
    net = nn.Sequential(nn.Linear(3, 4, rng=seed), nn.Tanh(), nn.Linear(4, 2, rng=seed))
    sgd = optim.SGD(net.parameters(), lr=0.1 + seed / 1000)
    loss_fn = lambda x, t: nn.cross_entropy(net(x), t)  # noqa: E731
    train(loss_fn, sgd, X, LABELS, epochs, batch_size=5, rng=seed, compile=True)
    return outcome(sgd)


def test_fits_in_two_threads_do_not_disturb_each_other():
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(fit, range(8), [5000] * 8))
    for seed, found in enumerate(together):
        np.testing.assert_equal(found, fit(seed, 5000))


def test_fits_leave_nothing_behind():
    def memory_after(fits):
        for seed in range(fits):
            fit(seed, epochs=2)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    fit(0)
    tracemalloc.start()
    try:
        before, after = memory_after(10), memory_after(60)
    finally:
        tracemalloc.stop()
    assert after - before < 30_000


def test_without_llvmlite_the_error_says_how_to_install_it_and_to_source_works():
    script = """
import sys; sys.modules["llvmlite"] = None
from tinygrad_edu import Value, optim, train
from tinygrad_edu.compiler import to_source
w = Value(1.0, "w")
print(to_source(w * w))
train(lambda x, t: w * w, optim.SGD([w], lr=0.1), [[0]], [0], compile=True)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "def backprop(w)" in result.stdout
    assert "pip install" in result.stderr and "llvmlite>=0.44" in result.stderr


@both_kinds
@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("loss", [lambda w: w, lambda w: w**1, lambda w: (tg.stack([w, w]) + 0)[1]])
def test_a_loss_that_is_a_parameter_is_read_before_the_step(kind, compile, loss):
    w = kind(1.0)
    history = train(lambda x, t: loss(w), optim.SGD([w], lr=1), *NO_DATA, 3, compile=compile)
    assert history.loss == [1, 0, -1]


@both_kinds
def test_samples_with_no_features(kind):
    w, nothing = kind(1.0), np.zeros((3, 0))
    train(lambda x, t: w * w, optim.SGD([w], lr=0.25), nothing, nothing, 1, 2, compile=True)
    assert w.data == 0.25

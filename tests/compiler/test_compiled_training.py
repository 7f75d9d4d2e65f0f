"""What compiling must notice, refuse or leave to the engine."""

import _thread
import gc
import math
import subprocess
import sys
import threading
import tomllib
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import tinygrad_edu as tg
from tests.compiler.compare import NO_DATA, assert_close, assert_same_training, outcome
from tinygrad_edu import Op, Tensor, Value, nn, optim, train
from tinygrad_edu.compiler import CompileError
from tinygrad_edu.compiler.codegen import bytecode, machine
from tinygrad_edu.compiler.scheduling import array_program

X = np.random.default_rng(0).normal(size=(10, 3))
LABELS = np.arange(10) % 2
both_kinds = pytest.mark.parametrize(
    "kind", [Value, lambda w: Tensor(w, requires_grad=True)], ids=["Value", "Tensor"]
)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # the engine must not stand in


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
running = Op("running", lambda x: x.cumprod()[-1], lambda grad, out, x: grad)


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
        (lambda w, x: running(w), ".cumprod cannot be compiled", "x.cumprod()"),
    ],
)
def test_reading_a_value_is_refused_at_its_line_before_anything_moves(kind, loss, cause, line):
    w = kind(1.0)
    w.grad = 7.0
    with pytest.raises(CompileError, match=cause) as caught:
        train(lambda x, t: loss(w, x), optim.SGD([w], lr=0.1), X, LABELS, compile=True)
    assert __file__ in str(caught.value) and line in str(caught.value)
    assert (w.data, w.grad) == (1.0, 7.0)


class OwnStep(optim.SGD):
    def step(self):
        super().step()
        self.params[0].data = np.clip(self.params[0].data, 0, 1)


class Accumulating(optim.SGD):
    def zero_grad(self):
        pass


class StartsWithNone(optim.SGD):
    def initial_state(self, theta):
        return {"last": None}


@both_kinds
@pytest.mark.parametrize(
    ("optimiser", "cause"),
    [(OwnStep, "`step` alone"), (Accumulating, "`zero_grad` alone"), (StartsWithNone, "None")],
)
def test_an_optimiser_that_cannot_be_traced_is_refused(kind, optimiser, cause):
    w = kind(1.0)
    with pytest.raises(CompileError, match=cause):
        train(lambda x, t: w * w, optimiser([w], lr=0.1), *NO_DATA, compile=True)
    assert w.data == 1


def test_a_program_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(array_program, "MAX_INSTRUCTIONS", 50)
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
        sys._clear_type_cache()  # Python keeps up to 4,096 attribute names there
        return tracemalloc.get_traced_memory()[0]

    fit(0)
    tracemalloc.start()
    try:
        before, after = memory_after(10), memory_after(60)
    finally:
        tracemalloc.stop()
    assert after - before < 30_000


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("sys.modules['llvmlite'] = None", "ModuleNotFoundError"),
        ("import llvmlite.binding as b; b.llvm_version_info = (14, 0, 6)", "too old"),
        ("import llvmlite.binding as b; b.parse_assembly = None", "TypeError"),
    ],
)
def test_without_a_working_llvmlite_the_error_says_what_to_install(damage, cause):
    script = f"""
import sys; {damage}
from tinygrad_edu import Value, compiler, optim, train
w = Value(1.0, "w")
print(compiler.to_source(w * w), compiler.is_available())
train(lambda x, t: w * w, optim.SGD([w], lr=0.1), [[0]], [0], compile=True)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "def backprop(w)" in result.stdout and result.stdout.endswith("False\n")
    assert cause in result.stderr and 'pip install "llvmlite>=0.44"' in result.stderr


@pytest.mark.parametrize(
    ("platform", "machine", "newest"),
    [("linux", "x86_64", "0.50.0"), ("darwin", "arm64", "0.50.0"), ("darwin", "x86_64", "0.45.1")],
)
def test_the_extra_fast_accepts_colabs_llvmlite_and_has_a_wheel(platform, machine, newest):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    computer = {"sys_platform": platform, "platform_machine": machine}
    versions = ["0.43.0", "0.44.0", "0.45.1", "0.46.0", "0.50.0"]
    for requirement in map(Requirement, project["optional-dependencies"]["fast"]):
        if requirement.marker is None or requirement.marker.evaluate(computer):
            versions = list(requirement.specifier.filter(versions))
    assert (versions[0], versions[-1]) == ("0.44.0", newest)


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


@both_kinds
@pytest.mark.parametrize(
    "local", [lambda x: (x > 0) + (x > -1), lambda x: x // 1, lambda x: x.astype(int)]
)
def test_a_rule_that_would_mean_something_else_is_refused(kind, local):
    w, op = kind(1.0), Op("op", lambda x: x, lambda grad, out, x: grad * local(x))
    with pytest.raises(CompileError, match=r"adds booleans|do not compile"):
        train(lambda x, t: op(w), optim.SGD([w], lr=0.1), *NO_DATA, compile=True)


@pytest.mark.parametrize("dtype", [int, bool, float])
def test_a_rule_may_convert_a_mask(dtype):
    op = Op("op", lambda x: x * (x > 0), lambda grad, out, x: grad * (x > 0).astype(dtype))
    w = Tensor([-1.0, 1.0], requires_grad=True)
    train(lambda x, t: op(w).sum(), optim.SGD([w], lr=0.5), *NO_DATA, compile=True)
    assert_close(outcome(optim.SGD([w], lr=0)), [np.array([-1.0, 0.5])])


def test_rows_of_values_make_bytecode_that_grows_with_their_number(monkeypatch):
    sizes, build = [], bytecode.build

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

    monkeypatch.setattr(bytecode, "build", measured)
    for rows in (5, 50):
        assert_same_training(network, np.linspace(-1, 1, rows)[:, None], np.zeros(rows))
    assert len(sizes) == 2 and sizes[1] < 11 * sizes[0]

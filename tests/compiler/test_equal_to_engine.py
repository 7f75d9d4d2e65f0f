"""Compiled and uncompiled training give the same losses, parameters and optimiser state."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler.compare import NO_DATA, OPTIMISERS, assert_same_training
from tests.compiler.programs import random_program
from tests.op_cases import COMPILED_CASES
from tinygrad_edu import Op, Tensor, Value, nn
from tinygrad_edu.compiler import native_step
from tinygrad_edu.compiler.codegen import Processor, Transpose

DTYPES = [np.float64, np.float32]
OPS = sorted({case.op for case in COMPILED_CASES})


def weighted(out):
    """One number from any result, with a different upstream gradient for each element."""
    weights = np.linspace(0.05, 0.1, out.size, dtype=out.dtype).reshape(out.shape)
    return (out * weights).sum()


def cases_of(op):
    return [case for case in COMPILED_CASES if case.op == op]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", OPS)
def test_every_op_on_tensors(op, dtype):
    def build():
        calls = [(case.f, case.tensors(dtype)) for case in cases_of(op)]
        params = [leaf for _, leaves in calls for leaf in leaves]
        return params, lambda x, t: sum(weighted(f(*leaves)) for f, leaves in calls)

    assert_same_training(build, *NO_DATA, dtype=dtype)


def test_every_op_on_values():
    def build():
        as_values = np.vectorize(Value, otypes=[object])
        calls = [(case.f, [as_values(x) for x in case.inputs]) for case in COMPILED_CASES]

        def loss_fn(x, t):
            joined = [
                [tg.stack(list(a.flat)).reshape(a.shape) for a in arrays] for _, arrays in calls
            ]
            return sum(weighted(f(*args)) for (f, _), args in zip(calls, joined, strict=True))

        return [v for _, arrays in calls for array in arrays for v in array.flat], loss_fn

    assert_same_training(build, *NO_DATA)


@pytest.mark.parametrize("seed", range(36))
def test_random_programs(seed):
    dtype, optimiser = DTYPES[seed % 2], list(OPTIMISERS)[seed % 3]
    assert_same_training(*random_program(seed, dtype), optimiser, dtype)


@pytest.mark.parametrize("processor", [Processor(16, 32), Processor(64, 32)], ids=str)
@pytest.mark.parametrize("seed", range(100, 104))
def test_vectors_of_other_processors(seed, processor, monkeypatch):
    monkeypatch.setattr(native_step, "processor", lambda: processor)
    assert_same_training(*random_program(seed, DTYPES[seed % 2]), dtype=DTYPES[seed % 2])


RNG = np.random.default_rng(0)
X = RNG.normal(size=(11, 5))
BITS = RNG.integers(2, size=(11, 3))
LOSSES = {
    "squared_error": (nn.squared_error, RNG.normal(size=(11, 3))),
    "mse_loss": (nn.mse_loss, RNG.normal(size=(11, 3))),
    "perceptron_loss": (nn.perceptron_loss, BITS),
    "logits": (nn.binary_cross_entropy_with_logits, BITS > 0),
    "probabilities": (lambda h, t: nn.binary_cross_entropy(tg.sigmoid(tg.stack(h)), t), BITS),
    "labels": (nn.cross_entropy, RNG.integers(3, size=11)),
    "one_hot": (nn.cross_entropy, np.eye(3)[RNG.integers(3, size=11)]),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", LOSSES)
def test_every_loss_with_a_smaller_last_batch(name, dtype):
    loss, y = LOSSES[name]

    def build():
        first, second = nn.Linear(5, 9, dtype=dtype, rng=0), nn.Linear(9, 3, dtype=dtype, rng=1)
        net = nn.Sequential(first, nn.Tanh(), second)
        return net.parameters(), lambda x, t: loss(net(x), t)

    optimiser = list(OPTIMISERS)[list(LOSSES).index(name) % 3]
    assert_same_training(build, X.astype(dtype), y, optimiser, dtype, batch_size=4)


@pytest.mark.parametrize("name", LOSSES)
def test_every_loss_on_a_network_of_values(name):
    loss, y = LOSSES[name]

    def build():
        net = nn.MLP(5, [4, 3], activation=["relu", "tanh", "sigmoid"][len(name) % 3], rng=0)
        return net.parameters(), lambda x, t: loss([net(row) for row in x], t)

    optimiser = list(OPTIMISERS)[list(LOSSES).index(name) % 3]
    assert_same_training(build, X, y, optimiser, batch_size=4)


@pytest.mark.parametrize(
    ("sizes", "optimiser", "dtype"),
    [
        ((1, 70, 13, 2), "adam", np.float64),
        ((10, 200, 30, 10), "sgd", np.float32),
        ((12, 96, 48, 10), "momentum", np.float64),
        ((37, 61, 29, 7), "sgd", np.float64),
        ((130, 250, 121, 10), "sgd", np.float32),
        ((250, 130, 121, 110), "adam", np.float64),
    ],
    ids=str,
)
def test_tiled_fused_and_blas_products(sizes, optimiser, dtype):
    batch, inputs, hidden, classes = sizes

    def build():
        first = nn.Linear(inputs, hidden, dtype=dtype, rng=0)
        net = nn.Sequential(first, nn.Sigmoid(), nn.Linear(hidden, classes, dtype=dtype, rng=1))
        return net.parameters(), lambda x, t: nn.cross_entropy(net(x), t, reduction="sum")

    rng = np.random.default_rng(0)
    data = rng.normal(size=(2 * batch, inputs)).astype(dtype), rng.integers(classes, size=2 * batch)
    assert_same_training(build, *data, optimiser, dtype, batch_size=batch, epochs=1)


@pytest.mark.parametrize(
    "pick",
    [
        lambda table, t: table[t],
        lambda table, t: table[:, t, 1],
        lambda table, t: table[np.arange(len(t)), t],
        lambda table, t: table[t, :, t[::-1]],
        lambda table, t: table[None, ..., t[:, None], t],
        lambda table, t: table[np.array([True, False, True, True]), t],
        lambda table, t: table[t[0]],
    ],
)
@pytest.mark.parametrize("on_values", [False, True])
def test_indexing_by_the_labels(pick, on_values):
    def build():
        data = np.random.default_rng(0).normal(size=(4, 3, 3))
        params = [Value(v) for v in data.flat] if on_values else [Tensor(data, True)]
        return params, lambda x, t: weighted(
            pick(tg.stack(params).reshape(4, 3, 3), tg.stack(t)) ** 2
        )

    assert_same_training(build, np.zeros((6, 1)), [0, 2, 2, -1, 1, -3], batch_size=3)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
def test_transposition_in_blocks_that_overlap(vector_bytes, dtype, monkeypatch):
    monkeypatch.setattr(native_step, "processor", lambda: Processor(vector_bytes, 16))
    blocks, write = [], Transpose.write
    monkeypatch.setattr(Transpose, "write", lambda *args: blocks.append(write(*args)))
    rng = np.random.default_rng(0)
    data = rng.normal(size=(90, 85)).astype(dtype), rng.normal(size=(90, 47)).astype(dtype)

    def build():
        w = Tensor(np.random.default_rng(1).normal(size=(47, 85)), True, dtype=dtype)
        return [w], lambda x, t: nn.mse_loss(x @ w.T, t)

    assert_same_training(build, *data, dtype=dtype)
    assert blocks


def test_parameters_that_need_each_other_move_together():
    def build():
        a, b = Tensor(X[:5], True), Tensor(X[5:10], True)
        return [a, b], lambda x, t: (a * b).sum() + (a * a.T).sum() + (b @ b).sum()

    assert_same_training(build, *NO_DATA)


def test_unused_frozen_and_outside_parameters():
    outside = Tensor([2.0, 3.0], requires_grad=True)

    def build():
        w, unused, frozen, v = Tensor([1, 2], True), Tensor(1, True), Tensor([5, 6]), Value(0.5)
        return [w, unused, frozen, v], lambda x, t: (w * frozen * outside * v * w.detach()).sum()

    results = assert_same_training(build, *NO_DATA, "momentum")
    assert results[2] == 1 and list(results[3]) == [5, 6]
    np.testing.assert_array_equal(outside.data, [2, 3])
    assert type(outside.grad) is np.ndarray


@pytest.mark.parametrize("kind", [Value, lambda w: Tensor(w, requires_grad=True)])
def test_users_ops_branches_and_inner_gradients(kind):
    swish = Op(
        "swish",
        lambda x: x / (1 + np.exp(-x)),
        lambda grad, out, x: grad * (out + tg.sigmoid(x) * (1 - out)),
    )

    def build():
        w = kind(0.7)

        def loss_fn(x, t):
            net = w * x[0][0]
            slope = tg.grad(lambda z: tg.sin(z * z))(net)
            return (tg.where(net > 0, swish(net), net * (net < -0.5)) - t[0]) ** 2 + slope**2

        return [w], loss_fn

    assert_same_training(build, X[:, :1], X[:, 1], batch_size=1)


def test_float32_parameters_with_float64_data():
    def build():
        net = nn.Linear(5, 3, dtype=np.float32, rng=0)
        return net.parameters(), lambda x, t: nn.mse_loss(net(x), t)

    assert_same_training(build, X, BITS, "adam", np.float32, batch_size=3)


def test_a_long_float32_sum_keeps_its_digits():
    def build():
        w = Tensor(1.0, requires_grad=True, dtype=np.float32)
        return [w], lambda x, t: (w * x).mean()

    data = np.full(2_000_000, 0.1, np.float32)
    assert_same_training(build, data, data, dtype=np.float32, epochs=1)

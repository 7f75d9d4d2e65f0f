"""The optimisers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tinygrad_edu import Tensor, Value, nn, optim

# Where five steps on x⁴ + x·y + y², from (1, −2), end with PyTorch 2.13's optimisers in float64.
PYTORCH = [
    ("SGD", {"lr": 0.1}, [0.6672371575162953, -0.9143750754376235]),
    (
        "SGD",
        {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.1},
        [0.3869463478593923, -0.2693529975130861],
    ),
    ("RMSprop", {"weight_decay": 0.1, "momentum": 0.5}, [0.6930946819790675, -1.4694337073538324]),
    ("Adam", {}, [0.9950024585950172, -1.9950001447735333]),
    (
        "Adam",
        {"lr": 0.1, "betas": (0.8, 0.9), "eps": 0.01, "weight_decay": 0.1},
        [0.6303732191780123, -1.5038811372029575],
    ),
]


@pytest.mark.parametrize("kind", ["Values", "float64", "float32"])
@pytest.mark.parametrize(("name", "options", "expected"), PYTORCH)
def test_the_steps_are_pytorchs(kind, name, options, expected):
    if kind == "Values":
        point = params = [Value(1), Value(-2)]
    else:
        params = [point := Tensor([1, -2], requires_grad=True, dtype=kind)]
    optimizer = getattr(optim, name)(params, **options)
    for _ in range(5):
        optimizer.zero_grad()
        x, y = point
        (x**4 + x * y + y**2).backward()
        optimizer.step()
    assert_allclose([p.item() for p in point], expected, 1e-6 if kind == "float32" else 1e-14)
    assert kind == "Values" or point.dtype == kind


@pytest.mark.parametrize("make", [optim.SGD, optim.Adam])
def test_a_step_changes_no_gradient_and_skips_a_tensor_without_one(make):
    used, unused, v = Tensor(1, True), Tensor([1], True), Value(1)
    optimizer = make([used, unused, v], lr=0.5, weight_decay=0.1)
    (used * v).backward()
    assert used.grad == 1
    optimizer.step()
    assert (used.grad, v.grad, unused.item()) == (1, 1, 1) and used.item() == v.data < 1


def test_momentum_does_not_share_memory_with_the_gradient():
    w = Tensor([0.0], requires_grad=True)
    sgd = optim.SGD([w], lr=1, momentum=0.5)
    w.grad = [1.0]
    sgd.step()
    w.grad *= 0
    sgd.step()
    assert w.item() == -1.5


def test_the_learning_rate_and_the_gradient_may_be_changed_between_steps():
    w = Tensor(np.float32([0]), requires_grad=True)
    sgd = optim.SGD([w], lr=1)
    (100 * w).backward()
    np.clip(w.grad, -1, 1, out=w.grad)
    sgd.lr = np.float64(0.25)
    sgd.step()
    assert w.item() == -0.25 and w.dtype == np.float32


def test_adam_without_eps_gives_nan_on_values_as_on_tensors():
    w = Value(1.0)
    with pytest.warns(RuntimeWarning):
        optim.Adam([w], eps=0).step()
    assert np.isnan(w.data)


def test_ctrl_c_in_the_middle_of_a_step_finishes_the_step():
    class Interrupted(Value):
        def assign(self, data):
            if not self.label:
                self.label = "once"
                raise KeyboardInterrupt
            super().assign(data)

    params = [Value(1.0), Interrupted(1.0), Value(1.0)]
    sum(params).backward()
    with pytest.raises(KeyboardInterrupt):
        optim.SGD(params, lr=1).step()
    assert [p.data for p in params] == [0, 0, 0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: optim.SGD(Tensor([1], True), 0.1), "as a list"),
        (lambda: optim.SGD(nn.Linear(1, 1), 0.1), r"net\.parameters\(\)"),
        (lambda: optim.SGD([np.ones(1)], 0.1), "ndarray"),
        (lambda: optim.SGD([Value(1) * 2], 0.1), "only a leaf"),
        (lambda: optim.SGD([Tensor([1])], 0.1), "requires_grad=True"),
        (lambda: optim.SGD([], 0.1), "nothing to train"),
        (lambda: optim.SGD([Value(1)], -0.1), "lr"),
        (lambda: optim.SGD([Value(1)], "0.1"), "lr"),
        (lambda: optim.SGD([Value(1)], 0.1, momentum=np.nan), "momentum"),
        (lambda: optim.Adam([Value(1)], betas=(0.9, 1)), "betas"),
        (lambda: optim.Adam([Value(1)], betas=0.9), "betas"),
    ],
)
def test_mistakes_are_errors(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_a_users_update_may_work_in_place():
    class InPlace(optim.Optimizer):
        def update(self, theta, grad, state):
            grad *= self.lr
            theta -= grad
            return theta, state

    a, b = Tensor([1.0], requires_grad=True), Tensor([1.0], requires_grad=True)
    start = a.detach()
    ((a + b) * 2).sum().backward()  # a and b get the same array as their gradient
    InPlace([a, b], lr=0.25).step()
    assert [a.item(), b.item(), start.item(), a.grad[0]] == [0.5, 0.5, 1, 2]


@pytest.mark.parametrize(
    ("result", "cause"), [(lambda theta: theta, "a pair"), (lambda t: (t[None], {}), "shape")]
)
def test_a_users_update_that_returns_something_else_moves_nothing(result, cause):
    class Wrong(optim.Optimizer):
        def update(self, theta, grad, state):
            return result(theta - grad)

    w = Tensor([1.0, 2.0], requires_grad=True)
    w.sum().backward()
    with pytest.raises((TypeError, ValueError), match=cause):
        Wrong([w], lr=1).step()
    assert w.tolist() == [1, 2]


def test_rmsprop_may_get_its_momentum_between_steps():
    w = Value(0.0)
    rmsprop = optim.RMSprop([w], lr=1, alpha=0, eps=0)  # each step is then the gradient's sign
    w.grad = 2.0
    rmsprop.step()
    rmsprop.momentum = 0.5
    rmsprop.step()
    rmsprop.step()
    assert w.data == -(1 + 1 + 1.5)

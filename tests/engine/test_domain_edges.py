"""A zero upstream wins against an infinite slope only where it means "not used"."""

import random

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Op, Tensor, Value, grad, hessian, jacobian, nn, optim, show, stack, where

my_sqrt = Op("my_sqrt", np.sqrt, lambda grad, out, x: grad / (2 * out))
my_norm = Op("my_norm", lambda x: np.sqrt(x @ x), lambda grad, out, x: grad * x / out)
ROOTS = pytest.mark.parametrize("root", [tg.sqrt, lambda x: x**0.5, my_sqrt])


@ROOTS
@pytest.mark.parametrize(
    "f",
    [tg.cos, np.cosh, lambda r: r**2, lambda r: r * r, lambda r: r * r.sin(), lambda r: abs(r) * r],
)
def test_a_slope_that_is_zero_by_chance_gives_nan(node, root, f):
    x = node(0.0)
    f(root(x)).backward()
    assert np.isnan(x.grad) and np.isnan(grad(lambda x: f(root(x)))(0.0))


@ROOTS
@pytest.mark.parametrize(
    "f",
    [
        lambda r: where(r > 0, r, 0).sum(),
        lambda r: r[1],
        lambda r: r[r > 0].sum(),
        lambda r: r.max(),
        lambda r: tg.maximum(r, 1).sum(),
        lambda r: r.clip(1, 5).sum(),
        lambda r: (r - 1).relu().sum(),
        lambda r: (r * [0, 1]).sum(),
        lambda r: (r * (r > 0)).sum(),
        lambda r: r @ [0, 1],
        lambda r: ([[0, 2], [0, -1]] @ r).sum(),
        lambda r: (r.cos() * [0, 0] + r * [0, 1]).sum(),
        lambda r: stack([r, r]).softmax(0)[0, 1] + r[1],
    ],
)
def test_an_element_that_is_not_used_gets_zero(root, f):
    assert_array_equal(grad(lambda x: f(root(x)))([0.0, 4.0]), [0, 0.25])


def test_used_and_unused_elements_in_one_graph():
    x = Tensor([0.0, 0.0, 0.0, 4.0], requires_grad=True)
    r = x.sqrt()
    (r[0].cos() + 0 * r[1] + r[3]).backward()
    assert_array_equal(x.grad, [nan, 0, 0, 0.25])


def test_two_paths_that_cancel_are_both_used(node):
    x = node(0.0)
    r = x.sqrt()
    (r.exp() + (-r).exp()).backward()  # the true slope is 1
    assert np.isnan(x.grad)


def test_a_weight_that_is_zero_is_no_constant():
    layer = nn.Linear(1, 1, bias=False)
    layer.weight.data = 0
    x = Tensor([0.0], requires_grad=True)
    layer(x.sqrt()).backward()
    assert np.isnan(x.grad)


def test_an_own_op_that_is_not_elementwise():
    assert np.isnan(grad(lambda w: my_norm(w) ** 2)([0.0, 0.0])).all()
    assert_array_equal(grad(lambda w: 0 * my_norm(w))([0.0, 0.0]), [0, 0])


def test_a_jacobian_keeps_its_zeros():
    assert_array_equal(jacobian(tg.sqrt)([0.0, 4.0]), [[inf, 0], [0, 0.25]])


@pytest.mark.parametrize("length", [np.linalg.norm, np.std, lambda w: np.linalg.norm(w, 3)])
def test_the_hessian_of_a_squared_length_is_no_wrong_zero(length):
    assert_array_equal(grad(lambda w: length(w) ** 2)([0.0, 0.0]), [0, 0])
    assert np.isnan(np.diag(hessian(lambda w: length(w) ** 2)([0.0, 0.0]))).all()
    assert_allclose(hessian(lambda w: np.linalg.norm(w) ** 2)([3, 4]), 2 * np.eye(2), atol=1e-14)


def test_an_explanation_shows_the_same_nan():
    assert np.isnan(show.explain(Value(0.0).sqrt().cos()).steps[-1].total)


@pytest.mark.parametrize("kind", [Value, lambda x: Tensor(x, requires_grad=True)])
@pytest.mark.parametrize(
    ("f", "expected"),
    [(lambda w: w.sqrt().cos(), nan), (lambda w: where(w > 0, w.sqrt(), 0) + 0 * w**0.5, 0)],
)
def test_compiled_code_follows_the_same_rule(kind, f, expected):
    w = kind(0.0)
    tg.train(lambda x, t: f(w), optim.SGD([w], 0.1), [[0]], [0], compile=True)
    assert_array_equal(w.item(), expected)


STEPS = [
    *(lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: 0 * a + b),
    *(lambda a, b: np.cos(a), lambda a, b: np.sin(a), lambda a, b: a**2, lambda a, b: np.exp(-a)),
]


@pytest.mark.parametrize("seed", range(10))
def test_a_finite_gradient_at_an_edge_is_the_one_sided_slope(seed):
    """With r = √x, f = f₀ + f₁·r + f₂·r²/2 + …, so the slope at 0 is f₂/2 if f₁ is 0."""
    rng = random.Random(seed)
    for _ in range(30):
        steps = [(rng.choice(STEPS), rng.randrange(n), rng.randrange(n)) for n in range(2, 7)]

        def f(r, x, steps=steps):
            nodes = [r, x]
            for step, a, b in steps:
                nodes.append(step(nodes[a], nodes[b]))
            return nodes[-1]

        x = Value(0.0)
        f(x.sqrt(), x).backward()
        if np.isfinite(x.grad):
            h = 1e-10
            assert_allclose(x.grad, (f(h**0.5, h) - f(0.0, 0.0)) / h, atol=1e-3, rtol=1e-3)

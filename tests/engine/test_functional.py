"""`grad`, `value_and_grad`, `jacobian` and `hessian`."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

from tinygrad_edu import Tensor, Value, grad, hessian, jacobian, nn, no_grad, value_and_grad


def test_numbers_in_numbers_out():
    value, slope = value_and_grad(lambda x: x**3)(2)
    assert (value, slope) == (8, 12) and type(value) is type(slope) is float


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arrays_in_arrays_out(dtype):
    x = np.array([1, 2], dtype)
    found = grad(lambda x: (x * np.ones(2)).sum())(x)
    found += x  # it is the caller's own
    assert type(found) is np.ndarray and found.dtype == dtype and found.tolist() == [2, 3]


def test_argnums():
    def f(x, y, scale=1):
        return scale * x * y**2

    assert grad(f, 1)(2, 3) == grad(f, -1)(2, 3) == 12
    assert grad(f, (0, 1))(2, 3, scale=2) == (18, 24)
    assert hessian(f, (0, 1))(2, 3) == ((0, 6), (6, 4))
    with pytest.raises(TypeError, match="argnums is 2"):
        grad(f, 2)(2, 3)


def test_a_gradient_has_the_structure_of_its_argument():
    class Pair(NamedTuple):
        w: np.ndarray
        b: float

    found = grad(lambda p: (p["layers"][0].w * p["layers"][0].b).sum() * p["c"])(
        {"layers": [Pair(np.array([1.0, 2.0]), 3.0)], "c": 2}
    )
    assert (found["layers"][0].w.tolist(), found["layers"][0].b, found["c"]) == ([6, 6], 6, 9)


def test_what_the_function_does_not_use_has_gradient_zero():
    assert grad(lambda x: 1.0)(2.0) == grad(grad(lambda x: 3 * x))(2.0) == 0
    assert_array_equal(grad(lambda x, y: y)([1, 2], 3.0), [0, 0])
    assert_array_equal(hessian(lambda x: x.step().sum())([1, 2]), np.zeros((2, 2)))


def test_python_control_flow():
    def collatz(x):
        return x * x if x > 0 else -x

    assert (grad(collatz)(3.0), grad(collatz)(-3.0), grad(grad(collatz))(3.0)) == (6, -1, 2)


def test_any_order():
    f = lambda x: np.sin(2 * x)  # noqa: E731
    for order in range(1, 7):
        f = grad(f)
        assert f(0.3) == pytest.approx(2**order * math.sin(0.6 + order * math.pi / 2), rel=1e-13)


def test_nested_derivatives_are_not_confused():
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1
    assert grad(lambda x: x * grad(lambda y: x * y)(x))(3.0) == 6
    assert grad(lambda x: grad(lambda a, b: a * b * b)(x, x))(3.0) == 6


def test_jacobian_has_the_outputs_axes_first():
    A = np.arange(6.0).reshape(2, 3)
    assert_array_equal(jacobian(lambda x: A @ x)(np.ones(3)), A)
    assert_array_equal(jacobian(lambda x: [x[0] * x[1], x[1], 7])([2, 3]), [[3, 2], [0, 1], [0, 0]])
    assert jacobian(lambda W: W @ np.ones(3))(A).shape == (2, 2, 3)
    assert jacobian(lambda x: x[:0])([1, 2]).shape == (0, 2)


def test_every_grad_is_left_alone(node):
    w = node(3.0)
    h = w * w
    h.backward()
    assert hessian(lambda x: h * w * x**2)(1.0) == 54
    assert grad(lambda x: x * h)(w).item() == 9
    assert (w.grad, h.grad) == (6, 1)


def test_given_a_node_the_gradient_is_a_node(node):
    x = node(2.0)
    slope = grad(lambda x: x**3)(x)
    assert isinstance(slope, type(x))
    slope.backward()
    assert (slope.item(), x.grad) == (12, 12)


def test_a_gradient_penalty_reaches_the_weights():
    layer = nn.Linear(2, 1, rng=0)
    (grad(lambda x: layer(x).sum())(Tensor([1.0, 2.0])) ** 2).sum().backward()
    assert_allclose(layer.weight.grad, 2 * layer.weight.data)


def test_a_leaf_that_moves_inside_the_function_counts_as_it_was(node):
    w = node(3.0)

    def f(x):
        w.data = 3.0
        y = w * x**2
        w.data = 100.0
        return y

    assert grad(grad(f))(1.0) == 6


def test_it_works_on_networks_of_values():
    net = nn.MLP(2, [3, 1], activation="tanh", rng=0)
    x = [Value(0.5), Value(-1.0)]
    net(x).backward()
    assert_allclose(grad(net)([0.5, -1.0]).data, [v.grad for v in x], rtol=1e-14)


def test_it_works_under_no_grad_and_restores_the_mode():
    with no_grad():
        assert grad(grad(lambda x: x**3))(2.0) == 12
        assert (Value(1.0) * 2).op is None
    with pytest.raises(KeyError):
        grad(lambda x: {}[0])(1.0)
    assert type(grad(lambda x: x)(1.0)) is float


@pytest.mark.parametrize(
    ("f", "x", "message"),
    [
        (lambda x: x, [1, 2], "jacobian"),
        (lambda x: None, 1.0, "must return"),
        (math.sin, 1.0, "math.sin"),
        (lambda x: np.array([x, x]).sum(), 1.0, "stack"),
        (lambda x: x, "1", "text"),
    ],
)
def test_mistakes_are_errors(f, x, message):
    with pytest.raises((TypeError, ValueError), match=message):
        grad(f)(x)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize("method", ["trust-exact", "Newton-CG"])
def test_scipy_minimises_the_rosenbrock_function(method):
    start = np.array([1.3, 0.7, 0.8, 1.9, 1.2])
    assert_allclose(grad(rosenbrock)(start), optimize.rosen_der(start), rtol=1e-13)
    assert_allclose(hessian(rosenbrock)(start), optimize.rosen_hess(start), rtol=1e-13)
    result = optimize.minimize(
        rosenbrock, start, method=method, jac=grad(rosenbrock), hess=hessian(rosenbrock), tol=1e-9
    )
    assert result.success
    assert_allclose(result.x, 1, atol=1e-6)


@pytest.mark.parametrize(
    "slope",
    [
        lambda W: grad(lambda x, w: w * x**2)(3.0, W),
        lambda W: grad(lambda x, w: w * x**2)(3.0, w=W),
        lambda W: grad(lambda x: W * x**2)(3.0),
        lambda W: grad(lambda x, h=W * 1: h * x**2)(3.0),
        lambda W: jacobian(lambda x: W * x**2)(3.0),
        lambda W: hessian(lambda x: W * x**3 / 3)(3.0),
        lambda W: value_and_grad(lambda x: W * x)(6.0)[0],
    ],
)
def test_a_parameter_gets_its_gradient_however_it_reaches_the_function(node, slope):
    W = node(2.0)
    (W + slope(W)).backward()
    assert W.grad == 1 + 6


def test_under_no_grad_a_captured_parameter_gives_plain_numbers(node):
    W = node(2.0)
    assert type(no_grad(grad(lambda x: W * x**2))(3.0)) is float

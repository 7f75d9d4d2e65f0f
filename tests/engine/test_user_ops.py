"""An `Op` of the user's own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu import Op, Tensor, Value, grad, hessian

cube = Op("cube", lambda x: x**3, lambda grad, out, x: grad * 3 * x**2)


def leaf(data):
    return Tensor(data, requires_grad=True)


def test_it_runs_on_nodes_numbers_and_arrays(node):
    x = node(2.0)
    (y := cube(x)).backward()
    assert isinstance(y, type(x)) and (y.item(), y.op.name, x.grad) == (8, "cube", 12)
    assert cube(2) == 8 and cube([1, 2]).tolist() == [1, 8]


def test_it_nests_to_any_order():
    assert [grad(grad(cube))(2.0), grad(grad(grad(cube)))(2.0)] == [12, 6]
    tanh = Op("my_tanh", np.tanh, lambda grad, out, x: grad * (1 - out**2))
    assert_allclose(grad(grad(tanh))(0.4), -2 * np.tanh(0.4) / np.cosh(0.4) ** 2)
    squares = Op("squares", lambda x: x @ x, lambda grad, out, x: 2 * grad * x)
    assert_allclose(hessian(squares)([1, 2]), 2 * np.eye(2))


def test_it_is_handed_numpy_numbers(node):
    seen = []
    spy = Op("spy", lambda *xs: seen.extend(xs) or xs[0], *[lambda *xs: seen.extend(xs) or 0.0] * 2)
    spy(node(1.0), 2).backward()
    assert len(seen) == 6 and {type(x) for x in seen} == {np.float64}


def test_broadcasting_is_undone_for_it():
    hypot = Op(
        "hypot", np.hypot, lambda g, out, x, y: g * x / out, lambda g, out, x, y: g * y / out
    )
    x, y = leaf([3, 0]), Value(4.0)
    hypot(x, y).sum().backward()
    assert_allclose([*x.grad, y.grad], [0.6, 0, 1.8])


def test_three_inputs_keywords_and_an_input_with_no_gradient(node):
    fused = Op(
        "fused",
        lambda a, b, c, k: k * a * b + c,
        lambda grad, out, a, b, c, k: grad * k * b,
        None,
        lambda grad, out, a, b, c, k: grad,
    )
    a, b, c = node(2.0), node(3.0), node(4.0)
    fused(a, b, c, k=10).backward()
    assert (a.grad, c.grad) == (30, 1) and not b.grad


def test_its_functions_may_change_their_arguments():
    def forward(x):
        x[x < 0] = 0
        return x

    def rule(grad, out, x):
        grad[x < 0] = 0
        out[:] = x[:] = 99
        return grad

    x = leaf([-1, 2])
    y = Op("relu", forward, rule)(x)
    (y + x).sum().backward()
    assert (x.tolist(), y.tolist(), x.grad.tolist()) == ([-1, 2], [0, 2], [1, 2])


def test_a_forward_that_returns_booleans_keeps_its_rule(node):
    straight_through = Op("straight_through", lambda x: x > 0, lambda grad, out, x: grad)
    x = node(2.0)
    (3 * straight_through(x) + x).backward()
    assert x.grad == 4


def test_a_zero_upstream_wins_in_its_rule_too(node):
    x = node(0.0)
    (0 * Op("root", np.sqrt, lambda grad, out, x: grad / (2 * out))(x)).backward()
    assert x.grad == 0


def test_it_may_use_a_constant_tensor_and_the_librarys_functions():
    c = Tensor([2, 3])
    x = leaf([0, 0])
    Op("f", lambda x: c * tg.exp(x), lambda grad, out, x: grad * c * tg.exp(x))(x).sum().backward()
    assert x.grad.tolist() == [2, 3]


def passing(grad, *_, **__):
    return grad


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: Op("f", np.exp), "one rule for each input"),
        (lambda x: Op(np.exp, passing), "name, forward"),
        (lambda x: Op("f", np.add, passing)(x, x), "1 rule"),
        (lambda x: Op("f", lambda x: None, passing)(x), "forward function of 'f' returned None"),
        (lambda x: Op("f", np.exp, lambda *_: None)(x), "rule of 'f' returned None"),
        (lambda x: Op("f", np.sum, passing)(x), r"returned shape \(\), but .* \(2,\)"),
        (lambda x: Op("f", np.exp, lambda g, out, x: g[:, None])(x), r"shape \(2, 1\)"),
        (lambda x: Op("f", lambda y: y * x, passing)(x), "not one of its inputs"),
        (lambda x: Op("f", lambda y, k: y, passing)(x, k=x), "keyword argument 'k'"),
    ],
)
def test_mistakes_are_errors(use, message):
    x = leaf([1, 2])
    with pytest.raises((TypeError, ValueError), match=message):
        use(x).sum().backward()
    assert x.grad is None

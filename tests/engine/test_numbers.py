"""Edges of domains, overflow, kinks, ties and NaNs."""

import itertools
import math
import warnings

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Tensor, Value, grad, hessian, maximum, minimum, stack, where
from tinygrad_edu.engine.op import BUILTINS


def run(node, f, *numbers):
    """[f, ∂f/∂x, ∂f/∂y, …]"""
    leaves = [node(number) for number in numbers]
    out = f(*leaves)
    out.backward()
    assert node is not Value or all(type(x.grad) is type(x.data) is float for x in leaves)
    return [out.item(), *(np.asarray(leaf.grad).item() for leaf in leaves)]


@pytest.mark.parametrize(
    ("f", "at", "expected"),
    [
        (lambda x: x**0, [0], [1, 0]),
        (lambda x: x**1, [0], [0, 1]),
        (lambda x: x**2, [-3], [9, -6]),
        (lambda x: x**-1, [-2], [-0.5, -0.25]),
        (lambda x: x**0.5, [0], [0, inf]),
        (lambda e: 0**e, [3], [0, 0]),
        (lambda x: 3**x, [2], [9, 9 * math.log(3)]),
        (lambda x, y: x**y, [2, 3], [8, 12, 8 * math.log(2)]),
        (lambda x, y: x**y, [0, 3], [0, 0, 0]),
        (lambda x, y: x**y, [-2, 3], [-8, 12, nan]),
        (lambda x, y: x / y, [1e-200, 1e-200], [1, 1e200, -1e200]),
        (lambda x, y: x / y, [1e200, 1e200], [1, 1e-200, -1e-200]),
        (lambda x: x / math.factorial(200), [2], [0, 0]),
        (tg.tanh, [800], [1, 0]),
        (tg.sigmoid, [800], [1, 0]),
        (tg.sigmoid, [-800], [0, 0]),
        (tg.sigmoid, [-700], [math.exp(-700)] * 2),
        (tg.softplus, [800], [800, 1]),
        (tg.softplus, [-800], [0, 0]),
        (tg.log1p, [1e-30], [1e-30, 1]),
        (tg.relu, [0], [0, 0]),
        (tg.relu, [nan], [nan, 0]),
        (tg.step, [0], [0, 0]),
        (tg.step, [nan], [nan, 0]),
        (abs, [0], [0, 0]),
        (lambda x: x.relu().sqrt(), [-1], [0, 0]),
        (lambda x: x.sqrt() ** 2, [0], [0, nan]),  # the slope is 1, and 0 would be wrong
        (lambda x: 0 * x.sqrt(), [0], [0, 0]),
        (lambda x: (x * 0).sqrt(), [1], [0, nan]),  # ∞ × 0: only a zero *upstream* wins
        (lambda x: maximum(x, x), [2], [2, 1]),
        (minimum, [2, 2], [2, 0.5, 0.5]),
        (maximum, [nan, 2], [nan, 0, 0]),
        (lambda x: np.clip(x, 0, 1), [1], [1, 1]),
        (lambda x: np.linalg.norm(stack([x, x])), [0], [0, 0]),
        (lambda x: stack([x, x]).std(), [3], [0, 0]),
        (lambda x: np.logaddexp(x, -inf), [900], [900, 1]),
    ],
)
def test_value_and_gradient_with_no_warning(node, f, at, expected):
    assert_allclose(run(node, f, *at), expected, rtol=1e-15)


@pytest.mark.parametrize(
    ("f", "at", "expected"),
    [
        (lambda x: x**0.5, [-9], [nan, nan]),
        (tg.sqrt, [-1], [nan, nan]),
        (tg.log, [0], [-inf, inf]),
        (lambda x: 1 / x, [0], [inf, -inf]),
        (lambda x, y: x / y, [0, 0], [nan, inf, nan]),
        (lambda x: x**-1, [0], [inf, -inf]),
        (lambda x: x**400, [10], [inf, inf]),
        (tg.exp, [1000], [inf, inf]),
        (tg.sin, [inf], [nan, nan]),
        (lambda x: 1 / (1 + (-x).exp()), [-800], [0, 0]),
        (lambda x: where(x > 0, x.log(), 0), [0], [0, 0]),
        (lambda x: where(x != 0, x.sin() / x, 1), [0], [1, 0]),
    ],
)
def test_value_and_gradient_with_a_warning(node, f, at, expected):
    with pytest.warns(RuntimeWarning):
        assert_array_equal(run(node, f, *at), expected)


SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -3.0, 800.0, -800.0, 1e308, 5e-324, inf, -inf, nan]


@pytest.mark.parametrize("name", [name for name, op in BUILTINS.items() if op.on_floats])
def test_value_and_tensor_agree_on_special_numbers_and_on_warnings(name):
    op = BUILTINS[name]

    def observed(node, numbers):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            return run(node, op, *numbers), bool(caught)

    for numbers in itertools.product(SPECIAL, repeat=len(op.rules)):
        found, warned = observed(Value, numbers)
        if all(map(math.isfinite, numbers)):
            assert warned == (not math.isfinite(found[0])), numbers
        # NumPy itself has two answers for (−∞)^½, by the exponent's shape (see conventions.md).
        for shape in [()] if (name, *numbers) == ("pow", -inf, 0.5) else [(), (1,)]:
            expected = observed(lambda x, s=shape: Tensor(np.full(s, x), True), numbers)
            assert np.allclose(found, expected[0], 1e-15, 5e-324, equal_nan=True), numbers
            assert warned == expected[1], numbers


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("exponent", [0, 0.5, 1, 2, -1, 3])
def test_value_and_tensor_agree_on_constant_powers(exponent):
    t = Tensor(SPECIAL, requires_grad=True)
    (out := t**exponent).backward(np.ones(len(t)))
    found = [run(Value, lambda x: x**exponent, number) for number in SPECIAL]
    assert_allclose(found, np.transpose([out.data, t.grad]), rtol=1e-15)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("on_values", [False, True], ids=["Tensor", "Values"])
@pytest.mark.parametrize(
    ("f", "at", "expected"),
    [
        (lambda x: where(x > 0, x.sqrt(), 0), [-1, 0, 4], [0, 0, 0.25]),
        (lambda x: x.log()[1], [0, 1], [0, 1]),
        (lambda x: (1 / x)[x != 0], [0, 2], [0, -0.25]),
        (lambda x: x.log().max(), [0, 2], [0, 0.5]),
        (lambda x: x.prod(), [2, 0, 3], [0, 6, 0]),
        (lambda x: x.prod(), [0, 0, 3], [0, 0, 0]),
        (lambda x: x.prod(), [1e-200, 1e-200, 3], [3e-200, 3e-200, 0]),
        (lambda x: x.max(), [1, 3, 3], [0, 0.5, 0.5]),
        (lambda x: x.min(), [1, 1, 3], [0.5, 0.5, 0]),
        (lambda x: x.max(), [1, nan], [0, 0]),
        (lambda x: x.logsumexp(), [-inf, 900, 900], [0, 0.5, 0.5]),
        (lambda x: x.softmax()[1], [-inf, 900, 900], [0, 0.25, -0.25]),
        (lambda x: x.log_softmax()[1], [-inf, 900, 900], [0, 0.5, -0.5]),
        (lambda x: x.var(), [1e9, 1e9 + 2], [-1, 1]),
        # A row of data that is not used cannot spoil the weights' gradient, and a used one can.
        (lambda w: ([[1, 2], [nan, inf]] @ w)[0], [1, 1], [1, 2]),
        (lambda w: ([[1, 2], [nan, inf]] @ w[:, None])[0], [1, 1], [1, 2]),
        (lambda w: (w[None] @ [[1, nan], [2, inf]])[0, 0], [1, 1], [1, 2]),
        (lambda w: w[None] @ [[1, nan], [2, inf]], [1, 1], [nan, inf]),
        (lambda w: (w[:, None] @ [[0]]).sqrt(), [1, 1], [nan, nan]),
        (lambda x: x.reshape(2, 2).softmax()[0, 0], [0, 0, nan, 1], [0.25, -0.25, 0, 0]),
        (lambda x: x.reshape(2, 2).logsumexp(1)[0], [0, 0, -inf, -inf], [0.5, 0.5, 0, 0]),
        (lambda x: x.reshape(2, 2).prod(1)[0], [2, 3, inf, nan], [3, 2, 0, 0]),
    ],
)
def test_gradient_of_an_array(f, at, expected, on_values):
    values, tensor = [Value(number) for number in at], Tensor(at, requires_grad=True)
    f(stack(values) if on_values else tensor).sum().backward()
    assert_allclose([v.grad for v in values] if on_values else tensor.grad, expected, rtol=1e-15)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 38, -38, 100, -1000])
def test_softmax_is_accurate_wherever_the_logits_lie(dtype, offset):
    h = Tensor(np.array([[1.0, -1.0]], dtype) + offset)
    z = np.array([[1 / (1 + math.exp(-2)), 1 / (1 + math.exp(2))]])
    assert_allclose(h.softmax().data, z, rtol=4 * np.finfo(dtype).eps)
    assert_allclose(h.log_softmax().data, np.log(z), atol=4 * np.finfo(dtype).eps, rtol=0)


@pytest.mark.parametrize("f", [tg.tanh, tg.sigmoid])
def test_value_and_tensor_agree_where_a_function_saturates(f):
    t = Tensor(np.linspace(-40, 40, 1001), requires_grad=True)
    f(t).sum().backward()
    assert_allclose([run(Value, f, x)[1] for x in t.data], t.grad, rtol=1e-15)


def test_log_softmax_of_logits_far_apart_in_float32():
    for size in 39, 60:
        assert_allclose(Tensor(np.float32([size, -size])).log_softmax().data, [0, -2 * size])


def test_a_zero_upstream_drops_no_term_of_a_second_derivative():
    assert grad(grad(lambda x: x.sin() ** 2))(0.0) == 2
    assert grad(grad(lambda x: (x.exp() - 1) ** 2))(0.0) == 2
    assert_array_equal(hessian(np.prod)([2.0, 0.0, 3.0]), [[0, 3, 0], [3, 0, 2], [0, 2, 0]])
    assert_array_equal(hessian(lambda x: (x @ [[1], [2]]).sum() ** 2)([0, 0]), [[2, 4], [4, 8]])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_branch_not_taken_spoils_no_second_derivative():
    found = hessian(lambda x: where(x > 0, x.sqrt(), 0).sum())([-1.0, 0.0, 4.0])
    assert_array_equal(found, np.diag([0, 0, -1 / 32]))


def test_every_derivative_of_a_power_at_zero():
    f, found = lambda x: x**3, []
    for _ in range(5):
        f = grad(f)
        found.append(f(0.0))
    assert found == [0, 0, 6, 0, 0]


def test_functions_take_plain_numbers_and_arrays():
    assert tg.sigmoid(0) == 0.5 and tg.relu(-2.0) == 0 and tg.maximum(1, 2) == 2
    assert_array_equal(tg.sqrt([4, 9]), [2, 3])
    with pytest.warns(RuntimeWarning):
        assert tg.log(0.0) == -inf

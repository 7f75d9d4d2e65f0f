"""Seeded random graphs: the node types and the walks agree, and match an independent reference."""

import random

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Op, Tensor, Value, grad, hessian
from tinygrad_edu.engine import gradients, order

mp = mpmath.mp.clone()
mp.dps = 60

# Each step in our ops, and again in mpmath's. All are defined for every real input.
SMOOTH = [
    (lambda a, b: a + b,) * 2,
    (lambda a, b: a - 2 * b,) * 2,
    (lambda a, b: a * b,) * 2,
    (lambda a, b: a / (1 + b**2),) * 2,
    (lambda a, b: (1 + a * a) ** tg.sin(b), lambda a, b: (1 + a * a) ** mp.sin(b)),
    (lambda a, b: tg.exp(tg.cos(a)), lambda a, b: mp.exp(mp.cos(a))),
    (lambda a, b: tg.log(2 + a * a), lambda a, b: mp.log(2 + a * a)),
    (lambda a, b: tg.log1p(a * a), lambda a, b: mp.log1p(a * a)),
    (lambda a, b: tg.sqrt(1 + a * a), lambda a, b: mp.sqrt(1 + a * a)),
    (lambda a, b: tg.tanh(-a), lambda a, b: mp.tanh(-a)),
    (lambda a, b: tg.sigmoid(a), lambda a, b: 1 / (1 + mp.exp(-a))),
    (lambda a, b: tg.softplus(a), lambda a, b: mp.log1p(mp.exp(a))),
    (lambda a, b: tg.relu(a - 0.137), lambda a, b: max(a - 0.137, 0)),
    (lambda a, b: abs(a - 0.291),) * 2,
    (lambda a, b: tg.maximum(a, b + 0.113), lambda a, b: max(a, b + 0.113)),
    (lambda a, b: tg.where(a > 0.173, a * a, b), lambda a, b: a * a if a > 0.173 else b),
]
double = Op("double", lambda x: 2 * x, lambda grad, out, x: 2 * grad)
# Steps that overflow, leave their domains and land on kinks.
WILD = [
    *(ours for ours, _ in SMOOTH[:3]),
    *(lambda a, b: a / b, lambda a, b: a**b, lambda a, b: a**3, lambda a, b: 2**a),
    *(lambda a, b: 1 / a, lambda a, b: 0 * a, lambda a, b: double(a)),
    *(tg.maximum, tg.minimum, lambda a, b: tg.where(a > b, a, b)),
    *(lambda a, b, f=f: f(a) for f in (tg.exp, tg.log, tg.sqrt, tg.relu, tg.step, tg.abs)),
    *(lambda a, b, f=f: f(a) for f in (tg.tanh, tg.sigmoid, tg.softplus, tg.log1p)),
]
EXTREMES = [0.0, 1.0, -1.0, 0.5, -3.0, 800.0, -800.0, 1e-200, 1e200, np.inf, -np.inf, np.nan]


def program(rng, kinds, length, inputs=3):
    """Steps (kind, a, b), where `a` and `b` are any earlier nodes, so that nodes are shared."""
    return [
        (rng.randrange(kinds), rng.randrange(max(0, n - 3), n), rng.randrange(n))
        for n in range(inputs, inputs + length)
    ]


def run(steps, functions, inputs):
    nodes = list(inputs)
    for kind, a, b in steps:
        nodes.append(functions[kind](nodes[a], nodes[b]))
    return nodes[-1] + nodes[-2]


OURS, THEIRS = zip(*SMOOTH, strict=True)


@pytest.mark.parametrize("seed", range(40))
def test_first_and_second_derivatives_match_mpmath(seed):
    rng = random.Random(seed)
    steps, point = program(rng, len(SMOOTH), 12), [rng.uniform(-2, 2) for _ in range(3)]

    def exact(orders):
        return float(mp.diff(lambda *xs: run(steps, THEIRS, xs), point, orders.tolist()))

    unit = np.eye(3, dtype=int)
    first = [exact(i) for i in unit]
    second = [[exact(i + j) for i in unit] for j in unit]
    for node in Value, lambda x: Tensor(x, requires_grad=True):
        leaves = [node(x) for x in point]
        (run(steps, OURS, leaves) + 0 * sum(leaves)).backward()
        assert_allclose([x.grad for x in leaves], first, rtol=1e-11, atol=1e-14)
    assert_allclose(grad(lambda x: run(steps, OURS, x))(point), first, rtol=1e-11, atol=1e-14)
    assert_allclose(hessian(lambda x: run(steps, OURS, x))(point), second, rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize("seed", range(30))
def test_broadcast_tensors_agree_with_one_value_for_each_element(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    steps = program(rng, len(SMOOTH), 10)
    shapes = rng.sample([(), (1,), (3,), (2, 1), (2, 3), (2, 1, 1), (1, 2, 3)], 3)
    arrays = [numbers.uniform(-2, 2, shape) for shape in shapes]

    def total(*xs):
        return (run(steps, OURS, xs) + 0 * sum(xs)).sum()

    tensors = [Tensor(array, requires_grad=True) for array in arrays]
    (by_tensors := total(*tensors)).backward()
    values = [np.vectorize(Value, otypes=[object])(array) for array in arrays]
    (by_values := sum(run(steps, OURS, xs) for xs in np.broadcast(*values))).backward()
    assert_allclose(by_tensors.item(), by_values.data, rtol=1e-13)
    for tensor, array in zip(tensors, values, strict=True):
        assert tensor.grad.shape == array.shape
        assert_allclose(tensor.grad.ravel(), [v.grad for v in array.flat], rtol=1e-11, atol=1e-14)

    # The second derivative along one direction, against mpmath.
    direction = numbers.normal(size=shapes[0])

    def exact(h):
        elements = np.broadcast(direction, *arrays)
        return sum(run(steps, THEIRS, [x + h * d, mp.mpf(y), mp.mpf(z)]) for d, x, y, z in elements)

    with tg.no_grad():
        found = grad(grad(lambda h: total(arrays[0] + h * direction, *tensors[1:])))(0.0)
    assert_allclose(found, float(mp.diff(exact, 0, 2)), rtol=1e-10, atol=1e-13)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(10))
def test_value_and_tensor_agree_on_extreme_values(seed):
    rng = random.Random(seed)
    for _ in range(100):
        steps, point = program(rng, len(WILD), 6), rng.choices(EXTREMES, k=3)
        results = []
        for node in Value, lambda x: Tensor(x, requires_grad=True):
            leaves = [node(x) for x in point]
            (out := run(steps, WILD, leaves)).backward()
            results.append([out.item(), *(0.0 if x.grad is None else x.grad for x in leaves)])
        assert_allclose(*results, rtol=1e-12, err_msg=f"{steps} at {point}")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(10))
def test_the_scalar_pass_gives_the_numbers_of_the_general_pass_exactly(seed):
    rng = random.Random(seed)
    for trial in range(60):
        point = rng.choices(EXTREMES, k=3) if trial % 2 else [rng.uniform(0, 2) for _ in range(3)]
        out = run(program(rng, len(WILD), 20), WILD, map(Value, point))
        expected = gradients(order(out), 1.0)
        out.backward()
        assert_array_equal([node.grad for node in expected], list(expected.values()))

"""Every rule of every op, against sympy (the elementwise ops) and against differences (all)."""

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

from tests.op_cases import CASES, FORMULAS
from tests.reference import differences
from tinygrad_edu import Value, grad, jacobian
from tinygrad_edu.engine.graph import order
from tinygrad_edu.engine.op import BUILTINS

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
RULES = [(name, i) for name, op in BUILTINS.items() for i, rule in enumerate(op.rules) if rule]

x, y, z = sympy.symbols("x y z", real=True)


def weights(case):
    """An upstream gradient that is not all ones, so that a rule cannot ignore it."""
    return np.random.default_rng(1).uniform(0.5, 2, np.shape(case.f(*case.inputs)))


def check_first_derivatives(case):
    nodes, upstream = case.tensors(), weights(case)
    case.f(*nodes).backward(upstream)
    for i, node in enumerate(nodes):
        expected = differences(lambda *xs: np.sum(upstream * case.f(*xs)), case.inputs, i, 1e-4)
        assert node.grad.shape == node.shape
        assert_allclose(node.grad, expected, rtol=1e-8, atol=1e-8)


def test_every_op_with_a_rule_has_a_case():
    assert {name for name, _ in RULES} == {case.op for case in CASES}


@each_case
def test_the_case_calls_its_op(case):
    assert case.op in {node.op.name for node in order(case.f(*case.tensors())) if node.op}


@each_case
def test_first_derivatives_match_differences(case):
    check_first_derivatives(case)


@each_case
def test_second_derivatives_match_differences_of_the_first(case):
    upstream, positions = weights(case), range(len(case.inputs))
    for i in positions:
        # The square makes upstream depend on the inputs, so the rule is differentiated by it too.
        first = grad(lambda *xs: (upstream * case.f(*xs) ** 2).sum(), i)
        for j, found in enumerate(jacobian(first, tuple(positions))(*case.inputs)):
            assert_allclose(found, differences(first, case.inputs, j, 1e-4), rtol=1e-7, atol=1e-6)


@each_case
def test_float32_stays_float32(case):
    single, double = case.tensors(np.float32), case.tensors()
    out = case.f(*single)
    out.backward(weights(case))
    case.f(*double).backward(weights(case))
    assert out.dtype == (np.float64 if case.op == "astype" else np.float32)
    for a, b in zip(single, double, strict=True):
        assert a.grad.dtype == np.float32
        assert_allclose(a.grad, b.grad, rtol=1e-4, atol=1e-5)


def test_every_elementwise_op_has_a_formula():
    without_one = {name for name, _ in RULES if BUILTINS[name].elementwise} - set(FORMULAS)
    assert without_one == {"where", "astype", "zero_wins"}  # these only copy


@pytest.mark.parametrize("name", FORMULAS)
def test_elementwise_rule_matches_sympy(name):
    case = next(case for case in CASES if case.op == name)
    formula = sympy.sympify(FORMULAS[name], {"x": x, "y": y, "z": z})
    symbols = (x, y, z)[: len(case.inputs)]
    derivatives = [formula.diff(symbol) for symbol in symbols]
    for point in np.broadcast(*case.inputs) if case.inputs[1:] else zip(case.inputs[0].flat):
        at = dict(zip(symbols, point, strict=True))
        expected = [float(e.subs(at)) for e in [formula, *derivatives]]
        values = [Value(number) for number in point]
        tensors = case._replace(inputs=point).tensors()
        for nodes in values, tensors:
            out = case.f(*nodes)
            (3 * out).backward()
            assert_allclose([out.item(), *(n.grad / 3 for n in nodes)], expected, rtol=1e-13)


@pytest.mark.parametrize(("name", "position"), RULES)
def test_breaking_any_rule_fails_a_case(name, position, monkeypatch):
    rules = list(BUILTINS[name].rules)
    right = rules[position]
    rules[position] = lambda grad, *args, **params: right(grad, *args, **params) * 1.001 + 1e-4
    monkeypatch.setattr(BUILTINS[name], "rules", tuple(rules))
    with pytest.raises((AssertionError, ValueError)):
        for case in CASES:
            if case.op == name:
                check_first_derivatives(case)

"""The text from `to_source` runs, and gives the engine's gradients."""

import ast

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler.programs import random_program
from tests.op_cases import COMPILED_CASES
from tinygrad_edu import Op, Tensor, Value, nn
from tinygrad_edu.compiler import CompileError, to_source


def run(source, **changed):
    module = {}
    exec(source, module)
    return module["backprop"](**source.arguments | changed)


def assert_engines_gradients(loss, leaves):
    for number, leaf in enumerate(leaves):
        leaf.label = f"p{number}"
    value, grads = run(to_source(loss))
    loss.backward()
    np.testing.assert_allclose(value, loss.data, rtol=1e-12)
    for leaf in leaves:
        if leaf.grad is not None:
            assert np.shape(grads[leaf.label]) == leaf.shape
            np.testing.assert_allclose(grads[leaf.label], leaf.grad, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("case", COMPILED_CASES, ids=lambda case: case.id)
def test_every_op(case):
    leaves = case.tensors()
    assert_engines_gradients(tg.sin(case.f(*leaves)).sum(), leaves)


@pytest.mark.parametrize("seed", range(60))
def test_random_programs(seed):
    build, X, y = random_program(seed, np.float64)
    params, loss_fn = build()
    assert_engines_gradients(loss_fn(Tensor(X), Tensor(y)), params)


def test_a_network_of_values_with_a_library_loss_and_a_users_op():
    cube = Op("cube", lambda x: x**3, lambda grad, out, x: grad * 3 * x**2)
    net = nn.MLP(2, [3, 2], activation="sigmoid", rng=0)
    loss = cube(nn.cross_entropy([net([1, 2]), net([-1, 0.5])], [0, 1]))
    assert_engines_gradients(loss, net.parameters())


def test_the_function_is_right_for_other_arguments():
    w, x = Tensor([1.0, 2.0], True, "w"), Tensor([[1.0, 0.0], [0.0, 1.0]], label="x")
    source = to_source(nn.squared_error(x @ w, Tensor([0.0, 0.0], label="t")))
    w, x, t = np.array([3.0, -1.0]), np.array([[1.0, 2.0], [4.0, 5.0]]), np.array([2.0, 1.0])
    np.testing.assert_allclose(run(source, w=w, x=x, t=t)[1]["w"], -(t - x @ w) @ x)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_guards_appear_only_where_they_are_needed():
    x, w = Tensor([-1.0, 0.0, 4.0], True, "x"), Tensor([1.0, 2.0], True, "w")
    assert "zero_wins" not in to_source((x * x).relu().sum())
    assert list(run(to_source(tg.where(x > 0, x.sqrt(), 0).sum()))[1]["x"]) == [0, 0, 0.25]
    assert list(run(to_source(x.log()[2]))[1]["x"]) == [0, 0, 0.25]
    data = np.array([[np.nan, 1.0], [3.0, 4.0]])
    assert list(run(to_source((data @ w)[1]))[1]["w"]) == [3, 4]


def test_labels_become_safe_and_distinct_identifiers():
    labels = ["w\\", "\\nabla", "<bias>", "|x|", "fc:w", "a&lt;b", '"q"', "δ₁", "δ1", "权重"]
    labels += ["</script>", "np", "lambda", "x", "x", "d_x", "1st", "", "x=1):\n import os", "loss"]
    leaves = [Value(i + 1.0, label) for i, label in enumerate(labels)]
    source = to_source(sum(v * v for v in leaves))
    assert {"δ1", "权重", "nabla", "bias"} <= source.arguments.keys()
    assert sum(isinstance(node, ast.Import) for node in ast.walk(ast.parse(source))) == 1
    assert list(run(source)[1].values()) == [2 * v.data for v in leaves]


def test_a_deep_graph_and_a_bare_leaf():
    x = y = Value(1.0, "x")
    assert run(to_source(x)) == (1.0, {"x": 1.0})
    for _ in range(3000):
        y = y + x
    assert run(to_source(y)) == (3001.0, {"x": 3001.0})
    assert x.grad == 0


@pytest.mark.parametrize(
    ("loss", "message"),
    [(lambda x, t: x, "the loss itself"), (Tensor(1.0), "needs a"), (Tensor([1, 2], True), "sum")],
)
def test_what_is_no_loss_is_refused(loss, message):
    with pytest.raises((TypeError, ValueError), match=message):
        to_source(loss)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: a / 0,
        lambda a: (a / 0).step() + a,
        lambda a: (1 / (a * -0.0)).tanh(),
        lambda a: tg.stack([a])[:0].mean(),
        lambda a: nn.cross_entropy(tg.stack([a, -a]), 1, "none"),
    ],
)
def test_plain_numbers_in_the_text_behave_as_the_engines_do(f):
    a = Value(1.0)
    with np.errstate(all="ignore"):
        assert_engines_gradients(f(a), [a])


def test_an_op_that_cannot_be_printed_is_refused_at_its_line():
    running = Op("running", lambda x: x.cumprod()[-1], lambda grad, out, x: grad)
    with pytest.raises(CompileError, match=r"(?s)\.cumprod.*test_source"):
        to_source(running(Value(1.0)))

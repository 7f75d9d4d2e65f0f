"""NumPy's own functions, called on nodes."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from tests.reference import check_against_numpy
from tinygrad_edu import Tensor, Value, grad
from tinygrad_edu.engine.interop.numpy_functions import DIFFERENTIABLE, OF_DATA, OF_SHAPE

UNARY = "negative positive square reciprocal exp expm1 sin cos tan arctan sinh cosh tanh abs sign"
ON_POSITIVES = "sqrt log log1p log2 log10"
BINARY = "add subtract multiply divide logaddexp maximum minimum"
COMPARISONS = "less less_equal greater greater_equal equal not_equal"
LOGIC = "logical_and logical_or bitwise_and bitwise_or"
REDUCTIONS = "sum mean max amax min amin prod var std linalg.norm"
REDUCES = "add.reduce maximum.reduce minimum.reduce multiply.reduce"

# x has shape (2, 3), and v has shape (3,).
CALLS = [
    *(f"np.{name}(x)" for name in f"{UNARY} {REDUCTIONS} {REDUCES}".split()),
    *(f"np.{name}(x * x)" for name in ON_POSITIVES.split()),
    *(f"np.{name}(x, v) * np.{name}(0.3, x)" for name in BINARY.split()),
    *(f"np.{name}(x, v) * x" for name in COMPARISONS.split()),
    *(f"np.{name}(x > 0, v > 0) * x" for name in LOGIC.split()),
    *(f"np.{name}(x, axis=1, keepdims=True)" for name in f"{REDUCTIONS} {REDUCES}".split()),
    *(f"np.{name}(v[0])" for name in ["sum", "atleast_1d", "atleast_2d", "ravel", "transpose"]),
    *(f"np.{name}([x, 2 * x])" for name in ["stack", "concatenate", "hstack", "vstack"]),
    *(f"np.{name}((v, np.ones(3)))" for name in ["hstack", "vstack", "column_stack"]),
    *(f"np.linalg.norm(x, {order}, 1)" for order in ["1", "2", "3", "np.inf"]),
    *("np.logical_not(x > 0) * x", "np.invert(x > 0) * x", "np.power(x * x, v)"),
    *("np.clip(x, -0.3, 0.3)", "np.clip(x, None, v)", "np.where(x > v, x, v)", "np.copy(x)"),
    *("np.var(x, 0, ddof=1)", "np.linalg.norm(x, 'fro')", "np.sum(x, dtype=None, out=None)"),
    *("np.matmul(x, v)", "np.ones((4, 2)) @ x", "np.dot([1, 2], x)", "np.dot(2, x)"),
    *(
        "np.outer(x, v)",
        "np.trace(x)",
        "np.diag(v)",
        "np.diag(v, -1)",
        "np.diag(x)",
        "np.diagonal(x, 1)",
    ),
    *("np.reshape(x, (3, 2))", "np.reshape(x, -1)", "np.broadcast_to(v, (2, 3))"),
    *("np.transpose(x, (1, 0))", "np.swapaxes(x, 0, 1)", "np.moveaxis(x, 0, -1)"),
    *("np.squeeze(x[:1])", "np.expand_dims(x, (0, -1))", "np.flip(x, 1)", "np.roll(x, 1)"),
    *("np.tile(v, (2, 2))", "np.repeat(x, [1, 2], axis=0)", "np.take(x, [0, 0, -1], axis=1)"),
    *("np.take_along_axis(x, np.argsort(x), 1)", "np.append(v, 1)", "np.append(x, [v], axis=0)"),
    *("np.stack([v, [1, 2, 3]], axis=-1)", "np.concatenate([x, v], axis=None)"),
    *("np.hstack([v, 1.0, v[0]])", "np.column_stack([x, v[:2]])"),
    *("np.column_stack([v[0], 2.0, v[1]])", "np.column_stack([x[..., None], x[..., None] * 2])"),
    *("np.ravel(x, order='C')", "np.reshape(x, 6, order='C')", "np.trace(x, axis1=0, axis2=1)"),
    *("np.flip(x)", "np.moveaxis(x[None], (0, 1), (2, 0))"),
]


def function(name):
    return eval(f"np.{name}")


@pytest.mark.parametrize("call", CALLS)
def test_a_call_gives_numpys_result_and_the_right_gradient(call):
    f = eval(f"lambda x, v: {call} + 0 * (x.sum() + v.sum())")
    check_against_numpy(f, (2, 3), (3,))


def test_every_differentiable_function_is_called_above():
    called = {function(name) for name in re.findall(r"np\.([\w.]+)\(", " ".join(CALLS))}
    assert set(DIFFERENTIABLE) <= called


def test_the_manual_lists_exactly_the_functions_that_work():
    page = (Path(__file__).parents[2] / "docs" / "numpy.md").read_text(encoding="utf-8")

    def listed(heading):
        section = page.split(f"## {heading}\n")[1].split("\n## ")[0]
        rows = [line for line in section.splitlines() if line.startswith("|")]
        return {function(name) for name in re.findall(r"`([\w.]+)`", " ".join(rows))}

    assert listed("Functions that return a node") == set(DIFFERENTIABLE)
    assert listed("Functions that read the data") == OF_DATA | OF_SHAPE


@pytest.mark.parametrize("name", f"{UNARY} {ON_POSITIVES} sum mean".split())
def test_a_function_of_a_value_is_a_value(name):
    v = Value(0.7)
    out = function(name)(v)
    out.backward()
    assert isinstance(out, Value)
    assert_allclose([out.data, v.grad], [function(name)(0.7), grad(function(name))(0.7)], 1e-15)


def test_a_students_numpy_forward_pass_differentiates_unchanged():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5, 3)), rng.integers(2, size=5)

    def loss(W1, b1, W2):
        hidden = np.maximum(0, np.dot(X, W1) + b1)
        scores = hidden.dot(W2)
        scores -= np.max(scores, axis=1, keepdims=True)
        probabilities = np.exp(scores) / np.sum(np.exp(scores), axis=1, keepdims=True)
        return -np.mean(np.log(probabilities[range(len(X)), y])) + 0.1 * np.linalg.norm(W1) ** 2

    check_against_numpy(loss, (3, 4), (4,), (4, 2))


def test_functions_of_indices_booleans_and_shapes_work_on_the_data():
    t = Tensor([[3.0, 1.0], [0.0, 2.0]], requires_grad=True)
    assert np.argmax(t) == t.argmax() == 0 and np.shape(t) == (2, 2)
    assert np.allclose(t, t) and np.isfinite(t).all() and not np.isnan(Value(1.0))
    assert_array_equal(t.argmin(axis=1), [1, 0])
    assert_array_equal(np.where(t > 2), [[0], [0]])
    assert type(np.zeros_like(t)) is np.ndarray


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("np.cumsum(t)", "numpy.cumsum"),
        ("np.arccos(t)", "numpy.arccos"),
        ("np.arccos(Value(0.5))", "numpy.arccos"),
        ("np.linalg.inv(t)", "numpy.linalg.inv"),
        ("np.add.accumulate(t)", "numpy.add.accumulate"),
        ("np.block([[t]])", "numpy.block"),
        ("np.linalg.norm(t, 2)", "numpy.linalg.norm with ord=2"),
        ("np.sum(t, where=True)", "numpy.sum with where="),
        ("np.exp(t, dtype=float)", "numpy.exp with dtype="),
        ("np.ones((1, 1)).__iadd__(t)", r"a = a \+ x"),
        ("np.full_like(t, t)", "numpy.full_like"),
        ("np.reshape(t, 1, order='F')", "order"),
        ("np.ravel(t, order='F')", "numpy.ravel with order="),
        ("np.sum(t, 0, float)", "numpy.sum with these arguments"),
        ("np.mean(t, dtype=float)", "numpy.mean with dtype="),
        ("np.exp(t, np.ones((1, 1)))", "cannot write a node into an array"),
        ("special.erf(t)", r"differentiate (?!numpy)\S*erf"),
        ("special.expit(t)", r"differentiate (?!numpy)\S*expit"),
        ("np.ones((1, 1)).dot(t)", "lose its gradient"),
        ("np.ones((1, 1)).__setitem__(..., t)", "lose its gradient"),
    ],
)
def test_what_cannot_be_differentiated_is_an_error_that_names_it(call, message):
    with pytest.raises(TypeError, match=message):
        eval(call, {"np": np, "special": special, "Value": Value, "t": Tensor([[0.5]], True)})


def test_any_function_reads_a_tensor_that_needs_no_gradient_and_none_writes_to_it():
    t = Tensor([1, 2])
    assert_array_equal(np.cumsum(t), [1, 3])
    with pytest.raises(ValueError, match="read-only"):
        np.copyto(t, 0)


@pytest.mark.parametrize(
    ("name", "x"), [("log10", 1000.0), ("log2", 2.0**29), ("cosh", 710.0), ("tan", 0.7)]
)
def test_a_function_gives_numpys_own_digits(name, x):
    assert function(name)(Value(x)).data == function(name)(Tensor(x)).item() == function(name)(x)


def test_take_refuses_a_fractional_index():
    with pytest.raises(IndexError, match="whole number"):
        np.take(Tensor([1, 2]), Tensor([0.5]))

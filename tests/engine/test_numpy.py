"""NumPy's own functions, called on nodes."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from tests.compiler.compare import NO_DATA, assert_same_training
from tests.reference import check_against_numpy, differences
from tinygrad_edu import Tensor, Value, grad, hessian, optim, train
from tinygrad_edu.compiler import CompileError
from tinygrad_edu.engine.numpy_api import DIFFERENTIABLE, OF_DATA, OF_SHAPE

UNARY = "negative positive square reciprocal exp expm1 sin cos tan arctan sinh cosh tanh abs sign"
UNARY += " arcsinh floor ceil trunc rint fix round around"
BELOW_ONE = "arcsin arccos arctanh"
ON_POSITIVES = "sqrt log log1p log2 log10"
BINARY = "add subtract multiply divide logaddexp maximum minimum hypot arctan2"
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
    *(f"np.{name}(np.tanh(x))" for name in BELOW_ONE.split()),
    *("np.arccosh(2 + x * x)", "np.round(x, 2)", "np.round(100 * x, -1)", "x.round(1)"),
    *(
        "np.cumsum(x)",
        "np.cumsum(x, -1)",
        "x.cumsum(axis=0)",
        "np.diff(x, 2)",
        "np.diff(x, axis=0)",
    ),
    *("np.sort(x)", "np.sort(x, 0)", "np.sort(x, None)", "np.tril(x)", "np.triu(x, 1)"),
    *("np.tril(v)", "np.triu(np.stack([x, x]), k=-1)", "np.pad(x, 1)", "np.pad(v, (0, 2))"),
    *("np.pad(x, ((1, 2), (0, 0)), 'constant', constant_values=(5, 7))", "np.pad(x, [[1], [2]])"),
    *(f"np.pad(x, (1, 4), mode={mode!r})" for mode in ["edge", "reflect", "symmetric", "wrap"]),
    *("np.split(x, 3, axis=1)[1]", "np.hstack(np.split(v, [2, 1, 7]))", "np.vsplit(x, 2)[1]"),
    *("np.array_split(v, 2)[0]", "np.hsplit(x, [1])[1]", "np.hsplit(v, 3)[2]"),
    "np.lib.stride_tricks.sliding_window_view(x, (2, 1, 2), axis=(-1, 0, 1))",
    *("np.dsplit(x[None], [-1])[0]", "np.lib.stride_tricks.sliding_window_view(x, (2, 2))"),
    *("np.lib.stride_tricks.sliding_window_view(x, 2, axis=1)", "np.inner(x, x)", "np.inner(2, v)"),
    *("np.tensordot(x, x)", "np.tensordot(x, v, 0)", "np.tensordot(x, [1, 2, 3], 1)"),
    *("np.tensordot(x, x.T, axes=([0, 1], [1, 0]))", "np.einsum('ij,j', x, v, optimize=True)"),
    *("np.linalg.inv(x @ x.T + np.eye(2))", "np.linalg.solve(x.T @ x + np.eye(3), v)"),
    *("np.linalg.solve(np.eye(2) + 1, x)", "np.linalg.det(x[:, :2])", "np.linalg.det(x[:1, :1])"),
    *(
        "np.linalg.slogdet(x[:, :2])[1] * np.linalg.slogdet(x[:, :2]).sign",
        "np.linalg.det(x.T @ x)",
    ),
    *("np.linalg.det(np.eye(9) + np.outer(np.tile(v, 3), np.append(x, v)))",),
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
        ("np.cumprod(t)", "numpy.cumprod"),
        ("np.cbrt(t)", "numpy.cbrt"),
        ("np.cbrt(Value(0.5))", "numpy.cbrt"),
        ("np.linalg.pinv(t)", "numpy.linalg.pinv"),
        ("np.pad(t, 1, 'mean')", "numpy.pad with mode='mean'"),
        ("np.pad(t, 1, constant_values=Value(2.0))", "numpy.pad by its constant_values="),
        ("np.pad(t, 1, constant_values=(0, t.sum()))", "numpy.pad by its constant_values="),
        ("np.sort(t, axis=0, kind='stable')", r"numpy.sort with kind=\."),
        ("np.sum(t, axis=0, initial=1, keepdims=True)", r"numpy.sum with initial=\."),
        ("np.mean(t, axis=0, dtype=float)", r"numpy.mean with dtype=\."),
        ("np.einsum(t, [0, 0])", "subscripts as text"),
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
    assert_array_equal(np.cumprod(t), [1, 2])
    with pytest.raises(ValueError, match="read-only"):
        np.copyto(t, 0)


@pytest.mark.parametrize(
    ("name", "x"), [("log10", 1000.0), ("log2", 2.0**29), ("cosh", 710.0), ("tan", 0.7)]
)
def test_a_function_gives_numpys_own_digits(name, x):
    assert function(name)(Value(x)).data == function(name)(Tensor(x)).item() == function(name)(x)


OF_WHOLE_ARRAYS = [
    "cumsum",
    "diff",
    "sort",
    "tri",
    "pad",
    "split",
    "window",
    "inner",
    "tensordot",
    "linalg",
]


@pytest.mark.parametrize("call", [c for c in CALLS if any(name in c for name in OF_WHOLE_ARRAYS)])
def test_a_call_has_the_right_second_derivatives(call):
    f = eval(f"lambda x, v: np.sum(np.sin({call}))")
    point = [np.random.default_rng(0).normal(size=shape) for shape in ((2, 3), (3,))]
    for i in range(2):
        expected = differences(grad(f, i), point, i, h=1e-5)
        assert_allclose(hessian(f, i)(*point), expected, atol=1e-6)


@pytest.mark.parametrize("call", [c for c in CALLS if any(name in c for name in OF_WHOLE_ARRAYS)])
def test_a_call_compiles_or_is_refused_by_name(call):
    f = eval(f"lambda x, v: np.sum(np.sin({call})) + x.sum() + v.sum()")

    def build():
        params = [Tensor(np.random.default_rng(0).normal(size=s), True) for s in ((2, 3), (3,))]
        return params, lambda x, t: f(*params)

    if name := re.search(r"sort|(?<=linalg\.)(inv|solve|det|slogdet)", call):
        params, loss = build()
        with pytest.raises(CompileError, match=name[0]):
            train(loss, optim.SGD(params, 0.1), *NO_DATA, compile=True)
    elif "norm" not in call:
        assert_same_training(build, *NO_DATA)


@pytest.mark.parametrize("seed", range(60))
def test_a_random_einsum(seed):
    rng = random.Random(seed)
    sizes = {letter: rng.randint(1, 3) for letter in "ijkL"}
    terms = ["".join(rng.choices("ijkL", k=rng.randint(0, 3))) for _ in range(rng.randint(1, 3))]
    shapes = [tuple(sizes[letter] for letter in term) for term in terms]
    letters = sorted(set("".join(terms)))
    output = "->..." + "".join(rng.sample(letters, rng.randint(0, len(letters))))
    if seed % 3 == 0:  # leading axes, which broadcast
        terms = [f"...{term}" for term in terms]
        shapes = [rng.choice([(), (2,), (1,), (2, 1)]) + shape for shape in shapes]
    subscripts = ",".join(terms) + output * (seed % 4 > 0)
    check_against_numpy(lambda *xs: np.einsum(subscripts, *xs), *shapes)


@pytest.mark.parametrize("n", [2, 3, 8])
def test_the_gradient_of_a_singular_determinant(n):
    a = np.eye(n)
    a[0, 0] = 0
    assert_array_equal(grad(np.linalg.det)(a), np.eye(n) - a)
    if n == 2:
        assert_array_equal(hessian(np.linalg.det)(a).reshape(4, 4), np.diag([1, -1, -1, 1])[::-1])


def test_take_refuses_a_fractional_index():
    with pytest.raises(IndexError, match="whole number"):
        np.take(Tensor([1, 2]), Tensor([0.5]))


@pytest.mark.parametrize("offset", [0, 1, -1, 5])
def test_the_trace_ignores_what_is_off_its_diagonal(offset):
    diagonal = np.eye(2, 3, offset)
    t = Tensor(np.where(diagonal, 2.0, [np.inf, np.nan, -np.inf]), requires_grad=True)
    total = np.trace(t, offset)
    total.backward()
    assert total.item() == 2 * diagonal.sum()
    assert_array_equal(t.grad, diagonal)

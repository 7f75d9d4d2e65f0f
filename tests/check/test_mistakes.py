"""The forms of a hand-derived gradient, and the name that each mistake is given."""

import numpy as np
import pytest

from tinygrad_edu import Op, Tensor, assert_gradcheck, gradcheck

rng = np.random.default_rng(0)
X, A, B, v = (rng.normal(size=shape) for shape in [(32, 3), (3, 3), (2, 3), 3])
y = rng.integers(3, size=32)


def text(report):
    return " ".join(str(report).split())


def softmax(h):
    return np.exp(h) / np.exp(h).sum(axis=-1, keepdims=True)


def mean_loss(theta, X, y):
    return -np.log(softmax(X @ theta)[np.arange(len(y)), y]).mean()


def summed_gradient(theta, X, y):
    return X.T @ (softmax(X @ theta) - np.eye(theta.shape[1])[y])


@pytest.mark.parametrize(
    ("f", "inputs", "g"),
    [
        (softmax, [v], lambda h: np.diag(softmax(h)) - np.outer(softmax(h), softmax(h))),
        (softmax, [v], lambda h, upstream: softmax(h) * (upstream - upstream @ softmax(h))),
        (softmax, [v], lambda upstream, h: softmax(h) * (upstream - upstream @ softmax(h))),
        (np.sin, [A], lambda x, *, upstream: upstream * np.cos(x)),
        (np.sin, [A], np.cos),
        (np.sin, [Tensor(v)], lambda x: np.diag(np.cos(x))),
        (np.sin, [v], lambda x: np.cos(np.float32(x))),
        (lambda x: 2 * x, [v], lambda x: 2),
        (lambda x: B @ x, [v], lambda x: B),
        (lambda x, b: x * b, [X, v], lambda x, b: (b + 0 * x, x)),
        (lambda a, b: a * b, [2, 3], lambda a, b: [b, a]),
        (lambda a, b: a * b, [2, 3], lambda a, b: (None, a)),
        (lambda p: p[0] * p[1], [[1, 2]], lambda p: (p[1], p[0])),
        (lambda p: p["a"] @ p["b"], [{"a": v, "b": v + 1}], lambda p: {"a": p["b"], "b": p["a"]}),
        (mean_loss, [A, X, y], lambda *args: summed_gradient(*args) / 32),
    ],
)
def test_each_form_passes_and_its_negative_fails(f, inputs, g):
    assert_gradcheck(f, *inputs, gradient=g)

    def negated(*args):
        return -f(*args)

    assert gradcheck(negated, *inputs, gradient=g).kind == "sign"


def product(*rules):
    return Op("product", lambda a, b: a @ b, *rules)


@pytest.mark.parametrize(
    ("f", "inputs", "g", "kind", "hint"),
    [
        (lambda x: x**3, [v], lambda x: x**2, "factor", "0.333333 = 1/3"),
        (np.exp, [1.0], lambda x: 1.01 * np.exp(x), "factor", "factor of 1.01"),
        (mean_loss, [A, X, y], summed_gradient, "factor", "32 is the batch size"),
        (lambda w: mean_loss(w, X, y), [A], lambda w: summed_gradient(w, X, y), "factor", "batch"),
        (np.sum, [np.ones(7)], lambda x: x * 0 + 1 / 7, "factor", "a mean was taken for a sum"),
        (lambda x: A @ x, [v], lambda x: A.T, "transposed", "Jacobian"),
        (lambda x: B @ x, [v], lambda x: B.T, "transposed", "(3, 2)"),
        (lambda w: v @ w @ X[0], [A], lambda w: np.outer(X[0], v), "transposed", "transpose"),
        (lambda w: (w @ v)[0], [B], lambda w: np.outer(v, [1, 0]), "transposed", "transpose"),
        (lambda w: (w * w).sum(), [B], lambda w: w.T, "shape", "must have shape (2, 3)"),
        (lambda x: x @ x, [v], lambda x: 2 * x[:, None], "shape", "Reshaped, it is right"),
        (np.add, [X, v], lambda x, b, upstream: (upstream,) * 2, "shape", "a sum over axis 0"),
        (softmax, [v], lambda h: softmax(h) * (1 - softmax(h)), "shape", "not elementwise"),
        (softmax, [v], lambda h: np.diag(softmax(h) * (1 - softmax(h))), "other", "df["),
        (np.sin, [v], lambda x, upstream: np.cos(x), "missing upstream", "chain rule"),
        (np.sin, [0.0], lambda x: np.sin(2 * x) / (2 * np.sin(x)), "nan", "0/0"),
        (np.sin, [v], np.zeros_like, "other", "0 everywhere"),
        # At one point, these look like a factor and a sign. They are neither.
        (lambda x: x**2, [3.0], lambda x: x**2, "other", "9"),
        (lambda x: x**2, [-2.0], lambda x: x**2, "other", "-4"),
        (product(lambda g, out, a, b: g @ b, None), [X, A > 0], None, "transposed", "input a"),
        (product(None, lambda g, out, a, b: g.T @ a), [X > 0, B.T], None, "transposed", "input b"),
        (product(lambda g, out, a, b: g @ b, None), [X, B.T], None, "other", "raises an error"),
        (Op("mean", np.mean, lambda g, out, x: g + 0 * x), [X[:, 0]], None, "factor", "batch size"),
    ],
)
def test_the_mistake_is_named(f, inputs, g, kind, hint):
    report = gradcheck(f, *inputs, gradient=g)
    assert (report.status, report.kind) == ("fail", kind) and hint in text(report), report
    assert report.op == getattr(f, "name", None)


def test_a_factor_in_an_elementwise_function_is_not_blamed_on_the_batch():
    assert "batch" not in text(gradcheck(lambda x: x**3, v, gradient=lambda x: x**2))


def test_the_worst_element_is_shown_with_both_numbers():
    cube = Op("cube", lambda base: base**3, lambda grad, out, base: grad * 3 * base)
    report = text(gradcheck(cube, [[1.0, 2.0], [50.0, 3.0]]))
    assert "'cube' for its input base" in report and "at base[1, 0] = 50" in report
    assert "the rule 150 finite differences 7500 +/-" in report


def test_one_element_that_is_one_percent_off_among_thousands():
    data = np.random.default_rng(1).normal(size=(32, 784))

    def g(*args):
        gradient = summed_gradient(*args) / 32
        gradient[501, 2] *= 1.01
        return gradient

    report = gradcheck(mean_loss, np.zeros((784, 3)) + 0.01, data, y, gradient=g)
    assert report.kind == "other" and "theta[501, 2]" in text(report)


def test_the_report_as_a_value_an_exception_and_html():
    sneaky = Op("</pre><script>", np.sin, lambda grad, out, x: grad)
    report = gradcheck(sneaky, 1.0)
    assert not report and not report.ok and repr(report) == str(report)
    assert "<script>" not in report._repr_html_() and "&lt;script&gt;" in report._repr_html_()
    with pytest.raises(AssertionError) as raised:
        assert_gradcheck(sneaky, 1.0)
    assert str(raised.value) == str(report)
    with pytest.raises(AssertionError, match="INCONCLUSIVE"):
        assert_gradcheck(lambda x: x.step(), 0.0)

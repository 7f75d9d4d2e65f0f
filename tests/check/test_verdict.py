"""Right gradients pass, wrong ones fail, and where the numbers cannot decide, the check says so."""

import math

import numpy as np
import pandas as pd
import pytest

from tinygrad_edu import (
    Op,
    Tensor,
    Value,
    assert_gradcheck,
    grad,
    gradcheck,
    maximum,
    minimum,
    nn,
    sigmoid,
    where,
)

flipped = Op("flipped", sigmoid, lambda grad, out, x: -grad * out * (1 - out))


def text(report):
    return " ".join(str(report).split())


def logistic(x):
    return 1 / (1 + np.exp(-x))


# --- The cases on which other checkers go wrong ---


@pytest.mark.parametrize("x", [0.3, [0.3, -1.0], 800.0])
@pytest.mark.parametrize("depth", [9, 40])
def test_a_flipped_sigmoid_behind_good_ones(x, depth):
    def f(x):
        x = flipped(x)
        for _ in range(depth):
            x = x.sigmoid()
        return x

    report = gradcheck(f, x)
    assert (report.status, report.op, report.kind) == ("fail", "flipped", "sign")
    assert ("own choice" in text(report)) == (x == 800.0)


@pytest.mark.parametrize("size", [1e-8, 1e-30])
def test_a_tiny_gradient_with_the_wrong_sign(size):
    tiny = Op("tiny", lambda x: size * x, lambda grad, out, x: -size * grad)
    assert gradcheck(tiny, 1.0).kind == "sign"
    assert gradcheck(lambda x: size * x, 1.0, gradient=lambda x: -size).kind == "sign"


def test_a_last_op_that_ignores_upstream():
    square = Op("square", lambda x: x**2, lambda grad, out, x: 2 * x)
    report = gradcheck(square, 3.0)
    assert (report.status, report.op, report.kind) == ("fail", "square", "missing upstream")


def test_a_nan_gradient_of_a_finite_function():
    naive = Op("naive", logistic, lambda grad, out, x: grad * np.exp(-x) / (1 + np.exp(-x)) ** 2)
    with np.errstate(over="ignore"):
        report = gradcheck(naive, [-800.0, 0.0])
    assert (report.status, report.op, report.kind) == ("fail", "naive", "nan")
    norm = gradcheck(lambda x: (x * x).sum().sqrt(), [0.0, 0.0])
    assert (norm.status, norm.op, norm.kind) == ("fail", "sqrt", "nan")


@pytest.mark.parametrize("x", [0.0, [1.0, 0.0]])
def test_a_kink_passes_with_a_note(x):
    reports = [
        gradcheck(lambda x: x.relu(), x),
        gradcheck(abs, x),
        gradcheck(np.abs, x, gradient=np.sign),
        gradcheck(lambda x: np.maximum(x, 0).sum(), x, gradient=lambda x: x > 0),
    ]
    assert all(report.ok and "kink" in text(report) for report in reports)
    assert "kink" not in text(gradcheck(abs, 1e-9))


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: x.tanh() * x, np.float32([0.1, 3.0, 20.0])),
        (lambda x: x.tanh() * x, Tensor(np.float32([0.1, 3.0]), requires_grad=True)),
        (lambda x: x.astype(np.float32).sin() * x, [0.3, 2.0]),
        (lambda x: (x * np.float32([1, 2])).tanh(), 0.3),
        (lambda x: x**2, 3e11),
        (lambda x: x.log(), 1e-9),
        (lambda x: x / x, 1e-9),
        (lambda x: (x + 1e20) - 1e20, 1.0),
        (lambda x: x.sin(), 1e15),
        (lambda x: x.std(), 1e8 + np.array([0.3, -1.0, 2.0])),
        (lambda x: x.sigmoid(), [-800, 40, 0]),
        (lambda x: 1 / (1 + (-x).exp()), -800.0),
        (lambda x: x.softmax().sum(), [1, 2, 3]),
        (lambda x: where(x > 0, x.sqrt(), 0), [-1, 4]),
        (lambda x: x.log()[1], [0, 1]),
        (lambda x: x.prod(), [2, 0, 3]),
        (lambda x: x.max(), [1, 3, 3]),
        (lambda x: maximum(x, x), 1.0),
        (lambda x: nn.cross_entropy(x, [1]), [[900, 0]]),
        (lambda x: nn.cross_entropy(x, [1]), [[-np.inf, 0, 0]]),
        (lambda x: nn.binary_cross_entropy_with_logits(x, [1]), [30]),
        (lambda x: nn.perceptron_loss(x, [1, 0]), [0, 0]),
        (lambda x: (x - x.max().detach()).softmax(), [1, 2.5]),
        (grad(lambda y: y.sin() ** 2), 0.3),
        (lambda x: (x, x.sum()), [1, 2]),
        (lambda p: p["w"] @ p["x"], {"w": np.eye(2), "x": [1, 2]}),
        (lambda v: v[0] * v[1], [Value(1), Value(2)]),
        (lambda x: x * x, pd.DataFrame([[1, 2.5]])),
        (Op("sort", np.sort, lambda g, out, x: g[np.argsort(np.argsort(x))]), [1.0, 3.0, 2.0]),
        (Op("inv", np.linalg.inv, lambda g, out, x: -out.T @ g @ out.T), [[1.0, 2], [3, 5]]),
    ],
)
def test_a_right_gradient_passes(f, x):
    assert_gradcheck(f, x)


@pytest.mark.parametrize("seed", range(10))
def test_a_random_function_is_inconclusive(seed):
    rng = np.random.default_rng(seed)
    dropout = Op("dropout", lambda x: x * (rng.random() < 0.5), lambda g, out, x: g * (out != 0))
    reports = [
        gradcheck(lambda x: x * (rng.random() < 0.8), 1.5),
        gradcheck(lambda x: x + 1e-9 * rng.random(), 1.5, gradient=lambda x: 1.0),
        gradcheck(dropout, 1.5),
    ]
    assert all(r.status == "inconclusive" and "random" in text(r) for r in reports), reports


def test_nan_at_the_point_is_inconclusive():
    report = gradcheck(lambda x: x.log() + 1, [2.0, -1.0])
    assert report.status == "inconclusive" and "NaN" in text(report) and "'log'" in text(report)
    assert gradcheck(np.log, -1.0, gradient=lambda x: 1 / x).status == "inconclusive"


def test_the_edge_of_a_domain_is_named():
    report = gradcheck(lambda x: x.sqrt() ** 2, 0.0)
    assert report.status == "inconclusive"
    assert "'sqrt' is at the edge of its domain" in text(report)
    assert "edge of the domain" in text(gradcheck(math.sqrt, 0.0, gradient=lambda x: 0.0))


# --- Plain functions, whose rounding the check can only observe ---

HARD = {
    "square": (lambda x: x**2, lambda x: 2 * x, [3e11, 1e-12, 3, 1e150]),
    "log": (np.log, lambda x: 1 / x, [1e-9, 1e-200, 1e200]),
    "exp": (np.exp, np.exp, [1e-9, 700, -700]),
    "sin": (np.sin, np.cos, [1e6, 1e9]),
    "waves on a slope": (lambda x: x + np.sin(x), lambda x: 1 + np.cos(x), [1e3, 1e6]),
    "fast waves": (lambda x: np.sin(1e6 * x), lambda x: 1e6 * np.cos(1e6 * x), [0.3, 0]),
    "period 1": (
        lambda x: np.sin(2 * np.pi * x),
        lambda x: 2 * np.pi * np.cos(2 * np.pi * x),
        [1e3],
    ),
    "offset": (lambda x: x**2 + 1e10, lambda x: 2 * x, [1.0, 0.3]),
    "cancellation": (lambda x: (x + 1e8) - 1e8, lambda x: 1.0, [0.3, 0]),
    "1 - cos": (lambda x: 1 - np.cos(x), np.sin, [1e-5, 1e-8]),
    "naive softplus": (lambda x: np.log(1 + np.exp(x)), logistic, [-20, 30]),
    "near a kink": (lambda x: abs(x - 1), lambda x: np.sign(x - 1), [1 + 1e-9, 1 - 1e-6]),
    "near a jump": (lambda x: x + (x > 1), lambda x: 1.0, [1 + 1e-7, 0.999]),
    "near a pole": (np.tan, lambda x: 1 / np.cos(x) ** 2, [1.5707, 1.57079632]),
    "saturated": (logistic, lambda x: logistic(x) * (1 - logistic(x)), [20, -40, -300]),
    "float32 inside": (lambda x: float(np.sin(np.float32(x))), np.cos, [0.3, 10]),
    "raises outside": (math.sqrt, lambda x: 0.5 / math.sqrt(x), [1e-12]),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_functions_are_judged_both_ways(name):
    f, g, points = HARD[name]
    for x in points:
        assert_gradcheck(f, x, gradient=g)
        assert gradcheck(f, x, gradient=lambda x: -g(x)).status == "fail", x
        assert gradcheck(f, x, gradient=lambda x: 1.01 * g(x)).status == "fail", x
    assert_gradcheck(np.vectorize(f), np.array(points, float), gradient=np.vectorize(g))


@pytest.mark.parametrize(
    ("f", "g", "points"),
    [
        (lambda x: np.log(1 + np.exp(x)), logistic, np.arange(-45, -25, 1.3)),
        (lambda x: np.logaddexp(0, -x), lambda x: logistic(x) - 1, np.arange(20, 45, 1.3)),
        (lambda x: (x * x + 1e13) - 1e13, lambda x: 2 * x, [0.01, 0.3, 5]),
        (np.sin, np.cos, [1e13, 1e15, 1e20]),
        (np.cbrt, lambda x: 1 / (3 * np.cbrt(x) ** 2), [0]),
    ],
)
def test_lost_digits_never_fail_a_right_gradient(f, g, points):
    assert "fail" not in [gradcheck(f, x, gradient=g).status for x in points]


@pytest.mark.parametrize(
    ("f", "x", "why"),
    [(lambda x: x + 1e20, 1.0, "rounding"), (np.sin, 1e15, "rounding"), (np.sign, 0.0, "jumps")],
)
def test_a_slope_that_cannot_be_measured_is_not_taken_for_zero(f, x, why):
    report = gradcheck(f, x, gradient=lambda x: 0.0)
    assert report.status == "inconclusive" and why in text(report)


def test_stationary_points_pass():
    assert_gradcheck(np.cos, np.pi, gradient=lambda x: -np.sin(x))
    assert_gradcheck(lambda x: x**3 + 1, 0.0, gradient=lambda x: 3 * x**2)


def test_a_mistake_at_one_point_alone_is_not_taken_for_rounding():
    spiked = Op("spiked", lambda x: x * x, lambda grad, out, x: grad * 2 * x * (x != 1))
    assert gradcheck(spiked, 1.0).op == "spiked"
    assert gradcheck(lambda x: (x - 1).relu() - (1 - x).relu(), 1.0).status == "fail"


def test_a_kink_hides_no_mistake():
    assert gradcheck(np.abs, 0.0, gradient=lambda x: 5.0).status == "fail"
    relu = gradcheck(lambda x: np.maximum(x, 0), np.zeros(3), gradient=lambda x: x < 0)
    assert relu.status == "fail" and "beside" in text(relu)
    cancelled = gradcheck(lambda x: x.relu() - (-x).relu(), 0.0)  # this is x, and the engine says 0
    assert (cancelled.status, cancelled.op) == ("fail", None) and "kink" in text(cancelled)


def test_ties_in_a_median_convict_no_one():
    def median(x):
        return maximum(minimum(x[0], x[1]), minimum(maximum(x[0], x[1]), x[2]))

    assert_gradcheck(median, np.ones(3))
    shared = gradcheck(
        np.median, np.ones(3), gradient=lambda x: (x == np.median(x)) / sum(x == np.median(x))
    )
    assert shared.status == "inconclusive" and "kink" in text(shared)
    assert gradcheck(np.median, np.ones(3), gradient=lambda x: x).status == "fail"


@pytest.mark.parametrize("bend", [abs, lambda u: max(u, 0), lambda u: np.clip(u, -5, 5)])
def test_a_rule_must_be_linear_in_upstream(bend):
    for seed in range(4):
        rule = Op("bent", np.sin, lambda grad, out, x: bend(grad) * np.cos(x))
        report = gradcheck(rule, 1.0, rng=seed)
        assert (report.status, report.op) == ("fail", "bent") and report.kind != "missing upstream"


def test_a_rule_that_is_wrong_in_one_use_of_many():
    patchy = Op("patchy", lambda x: x * x, lambda grad, out, x: grad * 2 * x * (abs(x - 77) > 0.9))
    assert gradcheck(lambda x: sum(patchy(x + i) for i in range(200)), 0.1).op == "patchy"


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * x.detach(),
        lambda x: x * x.item(),
        lambda x: np.sin(x.data),
        lambda x: Op("product", np.multiply, lambda grad, out, a, b: grad * b, None)(x, x),
    ],
)
@pytest.mark.parametrize("x", [2.0, [2.0]])
def test_a_gradient_that_leaves_the_graph(f, x):
    report = gradcheck(f, x)
    assert (report.status, report.kind) == ("fail", "other") and ".detach()" in text(report)


def test_rounding_does_not_excuse_a_leak():
    assert not gradcheck(lambda x: 1e9 + 1e-12 * x * x.detach(), 2.0).ok


# --- Whole numbers: points or labels ---


def test_integers_are_points_unless_f_refuses():
    assert "Not checked" not in text(gradcheck(lambda x, n: x**n, 2, 3))
    assert gradcheck(lambda x: x * x, np.uint8([200, 3]), gradient=lambda x: 2 * x).ok
    take = Op(
        "take",
        lambda x, i: x[i.astype(int)],
        lambda g, out, x, i: np.bincount(i.astype(int), g, 3),
        None,
    )
    for f, x, whole in [
        (nn.cross_entropy, [[0.1, 0.7], [1.2, -1.0]], [1, 0]),
        (nn.cross_entropy, [[1, 2]], [[0.0, 1.0]]),
        (nn.binary_cross_entropy, [0.2, 0.7], Tensor([0, 1])),
        (lambda x, n: x**n, -2.0, 3),
        (lambda x, axis: x.sum(axis=axis), [[1, 2], [3, 4]], (0, 1)),
        (take, [0.1, 0.2, 0.3], [0, 0, 2]),
    ]:
        report = gradcheck(f, x, whole)
        assert report.ok and "Not checked" in text(report), report

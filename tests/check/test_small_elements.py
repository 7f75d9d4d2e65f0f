"""Each element is judged on its own scale, and a lost gradient is found however small it is."""

import numpy as np
import pytest

from tinygrad_edu import Op, Tensor, Value, assert_gradcheck, gradcheck, nn, no_grad


def text(report):
    return " ".join(str(report).split())


def logistic(x):
    return 1 / (1 + np.exp(-x))


# --- A small element beside large ones ---


def regression(weights, scale):
    """Squared error on features near `scale`, of which number 123 is 0 or 1."""
    rng = np.random.default_rng(weights)
    X = scale * (1 + 0.1 * rng.normal(size=(50, weights)))
    X[:, 123] = rng.integers(2, size=50)
    return X, rng.normal(size=50), rng.normal(size=weights)


@pytest.mark.parametrize("factor", [-1, 0, 1.01])
@pytest.mark.parametrize(("weights", "scale"), [(400, 1e5), (400, 1e8), (5000, 1e5)])
def test_one_wrong_element_among_large_ones(weights, scale, factor):
    X, y, w = regression(weights, scale)

    def check(factors):
        def gradient(w):
            return factors * (X.T @ (X @ w - y)) / 25

        return gradcheck(lambda w: np.mean((X @ w - y) ** 2), w, gradient=gradient)

    assert check(1).ok
    report = check(np.where(np.arange(weights) == 123, factor, 1))
    assert report.status == "fail" and "w[123]" in text(report), report


@pytest.mark.parametrize("weights", [400, 5000])
def test_one_wrong_element_in_a_rule(weights):
    X, y, w = regression(weights, 1e5)
    signs = np.where(np.arange(weights) == 123, -1, 1)
    predict = Op("predict", lambda w: X @ w, lambda grad, out, w: signs * (X.T @ grad))
    report = gradcheck(lambda w: ((predict(w) - y) ** 2).mean(), w)
    assert (report.status, report.op) == ("fail", "predict") and "w[123]" in text(report)


def test_every_element_is_tested_when_that_is_cheap():
    X, y, w = regression(400, 1e5)
    assert "all 400 elements" in text(gradcheck(lambda w: ((X @ w - y) ** 2).mean(), w))
    assert "all 400 elements" in text(gradcheck(lambda w: w @ w, w, gradient=lambda w: 2 * w))


@pytest.mark.parametrize("factor", [-1, 0, 1.01])
@pytest.mark.parametrize("net", [20, 27.6, 33, -27.6, -45])
def test_a_saturated_element_beside_an_ordinary_one(net, factor):
    def check(factors):
        def gradient(x):
            return np.array(factors) * logistic(x) * (1 - logistic(x))

        return gradcheck(lambda x: logistic(x).sum(), [0.5, net], gradient=gradient)

    assert check([1, 1]).ok
    assert check([1, factor]).status == "fail"


def test_a_slope_that_rounding_hides_at_every_point_does_not_pass():
    report = gradcheck(
        lambda x: 1e20 + 1e12 * x[0] + x[1], [0.5, 0.5], gradient=lambda x: [1e12, -1]
    )
    assert report.status == "inconclusive" and "x[1]" in text(report)


def test_small_noisy_slopes_are_confirmed_nearer_to_zero():
    report = gradcheck(lambda x: np.log(1 + np.exp(x)), np.arange(-40.0, 3), gradient=logistic)
    assert report.ok and "nearer to 0" in text(report)


def test_a_function_that_is_elementwise_only_where_it_is_flat():
    assert_gradcheck(
        lambda x: np.array([x[0] + np.maximum(1 - x[1], 0), np.maximum(1 - x[1], 0)]),
        [2.0, 3.0],
        gradient=lambda x: np.array([[1, -1.0 * (x[1] < 1)], [0, -1.0 * (x[1] < 1)]]),
    )


def test_a_stored_gradient_is_judged_at_its_own_point_alone():
    x = np.array([0.5, -60.0])
    stored = logistic(x) * (1 - logistic(x))
    assert_gradcheck(lambda x: logistic(x).sum(), x, gradient=lambda x: stored)


@pytest.mark.parametrize("width", [1e-4, 1e-5, 3e-6])
def test_a_narrow_peak_is_not_passed_over(width):
    def f(x):
        return x + (x - 0.3) * np.exp(-(((x - 0.3) / width) ** 2))

    assert_gradcheck(f, 0.3, gradient=lambda x: 2.0)
    assert not gradcheck(f, 0.3, gradient=lambda x: 1.0).ok


# --- Functions that lose digits ---

NOISY = [
    (lambda x: (1 - np.cos(x)) / x**2, lambda x: np.sin(x) / x**2 - 2 * (1 - np.cos(x)) / x**3),
    (lambda x: (1 - np.cos(x)) / x**2, lambda x: -x / 12 + x**3 / 180 - x**5 / 6720),
    (lambda x: (np.exp(x) - 1) / x, lambda x: (np.exp(x) * (x - 1) + 1) / x**2),
    (lambda x: np.log(1 + x) / x, lambda x: 1 / (x * (1 + x)) - np.log(1 + x) / x**2),
    (lambda x: (x - np.sin(x)) / x**3, lambda x: -x / 60 + x**3 / 1260 - x**5 / 60480),
    (lambda x: (np.sqrt(1 + x * x) - 1) / x**2, lambda x: -x / 4 + x**3 / 4 - 15 * x**5 / 64),
]


@pytest.mark.parametrize(("f", "g"), NOISY)
def test_noise_in_f_does_not_fail_a_right_derivative(f, g):
    for x in [1e-4, *np.geomspace(1e-6, 0.02, 15)]:
        assert gradcheck(f, x, gradient=g).status != "fail", x
        assert not gradcheck(f, x, gradient=lambda x: g(x) + 3).ok, x


@pytest.mark.parametrize("seed", range(10))
def test_noise_that_looks_smooth_by_chance_does_not_fail_a_long_array(seed):
    x = 20 * np.random.default_rng(seed).normal(size=2000)
    assert_gradcheck(lambda x: np.log(1 + np.exp(x)), x, gradient=logistic)
    assert_gradcheck(lambda x: -np.log(logistic(x)), x, gradient=lambda x: logistic(x) - 1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("f", "g", "scale"),
    [
        (lambda x: np.sin(x) / x, lambda x: (x * np.cos(x) - np.sin(x)) / x**2, 1e-5),
        (lambda x: np.expm1(x) / x, lambda x: (np.exp(x) * (x - 1) + 1) / x**2, 1e-4),
        (np.tanh, lambda x: 1 - np.tanh(np.float32(x)) ** 2, 3),
    ],
)
def test_a_right_formula_that_loses_digits_itself_does_not_fail(f, g, scale, seed):
    x = scale * np.random.default_rng(seed).normal(size=100)
    assert gradcheck(f, x, gradient=g).status != "fail"
    assert gradcheck(f, x, gradient=lambda x: -g(x)).status == "fail"


def test_noise_in_f_does_not_fail_the_engine():
    for x in [1e-4, *np.geomspace(1e-6, 0.02, 15)]:
        assert gradcheck(lambda x: (1 - x.cos()) / x**2, x).status != "fail", x


# --- Gradients that the graph loses ---

X = np.random.default_rng(0).normal(size=(8, 2))


def without_graph(layer):
    with no_grad():
        return layer(X)


def sigmoid_network(depth):
    layers = [nn.Linear(2, 2, rng=seed) for seed in range(depth)]

    def rest(h):
        for layer in layers[1:]:
            h = layer(h.sigmoid())
        return h

    return nn.Sequential(*layers), rest


@pytest.mark.parametrize(
    "first",
    [
        lambda layer: layer(X).detach(),
        lambda layer: Tensor(layer(X).data),
        without_graph,
        lambda layer: X @ layer.weight.detach().T + layer.bias,
        lambda layer: layer(X) + layer(X).detach(),  # half of it is lost
    ],
)
def test_a_detached_first_layer_behind_many_sigmoids(first):
    net, rest = sigmoid_network(16)
    report = gradcheck(lambda: (rest(first(net[0])) ** 2).mean(), parameters=net)
    assert report.status == "fail" and ".detach()" in text(report), report
    net, rest = sigmoid_network(40)
    report = gradcheck(lambda: (rest(first(net[0])) ** 2).mean(), parameters=net[0])
    assert report.status == "fail" and ".detach()" in text(report), report


def test_the_same_network_passes_when_nothing_is_detached():
    net, rest = sigmoid_network(16)
    assert_gradcheck(lambda: (rest(net[0](X)) ** 2).mean(), parameters=net)


def test_a_loss_too_weak_to_change_any_number():
    net, rest = sigmoid_network(40)
    w = Value(0.5, "w")
    report = gradcheck(lambda: (w * rest(net[0](X)).detach()).sum(), parameters=[w, net[0].bias])
    assert report.status == "fail" and "No gradient reaches 0.bias" in text(report)


def stable_cross_entropy(h):
    top = h.max(axis=1, keepdims=True).detach()
    return (top + (h - top).exp().sum(axis=1, keepdims=True).log() - h[:, :1]).mean()


def test_a_harmless_detach_does_not_hide_a_harmful_one():
    net, rest = sigmoid_network(16)

    def loss():
        return stable_cross_entropy(rest(net[0](X) + net[0](X).detach()))

    assert gradcheck(loss, parameters=net).status == "fail"


@pytest.mark.parametrize("x", [X, 100 * X, 0 * X])
@pytest.mark.parametrize(
    "f",
    [
        stable_cross_entropy,
        lambda x: (x - x.data.max()).softmax(),
        lambda x: (x - x.max().detach()).softmax().sum(),
        lambda x: 0 * x.detach() * x + x,
        lambda x: x * np.sign(x.data) + x * (x.data > 0).astype(float),
        lambda x: x[np.arange(8), x.data.argmax(axis=1)],
    ],
)
def test_a_constant_that_loses_no_gradient_does_not_fail(f, x):
    report = gradcheck(f, x)
    assert report.ok or (not x.any() and report.status == "inconclusive"), report


def test_a_detached_maximum_is_harmless_where_the_softmax_is_saturated():
    assert_gradcheck(lambda x: (x - x.data.max()).softmax(), [[-800.0, 240.0, -1650.0]])
    for x in 100 * np.random.default_rng(0).normal(size=(20, 3)):
        assert_gradcheck(lambda x: (x - x.data.max()).softmax(), x)


def test_many_slopes_that_underflow_take_few_runs():
    runs, h = [], 120 * np.random.default_rng(0).normal(size=5000)

    def logsumexp(h):
        runs.append(None)
        return h.max() + np.log(np.exp(h - h.max()).sum())

    assert_gradcheck(logsumexp, h, gradient=lambda h: np.exp(h - logsumexp(h)))
    assert len(runs) < 1500


def test_a_parameter_that_the_loss_does_not_use_passes_with_a_note():
    used, unused = Value(0.5, "used"), Value(2.0, "unused")
    report = gradcheck(lambda: used.tanh(), parameters=[used, unused])
    assert report.ok and "no gradient reaches unused" in text(report)

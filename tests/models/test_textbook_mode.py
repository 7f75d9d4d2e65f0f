"""With a learning_rate, each model is a plain NumPy loop over the closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from tests.models.common import AND, GATE, MODELS, may_not_converge, two_clusters, weights
from tinygrad_edu import textbook
from tinygrad_edu.models import (
    LinearUnit,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
    Perceptron,
    SoftmaxRegression,
)
from tinygrad_edu.models.solvers import problem

YEARS, PAY = [[5], [3], [8], [1.4], [10.1]], [5500, 2300, 7600, 1800, 11400]

rng = np.random.default_rng(0)
X = rng.normal(size=(23, 4))
SCORES = X @ rng.normal(size=(4, 3)) + 0.3 * rng.normal(size=(23, 3))
TWO, THREE = (SCORES[:, 0] > 0) * 1, SCORES.argmax(axis=1)


def test_and_gate():
    gate = Perceptron(learning_rate=0.1, epochs=10, shuffle=False).fit(GATE, AND)
    assert_allclose(gate.coef_, [[0.1, 0.2]], atol=1e-15)
    assert_allclose(gate.intercept_, [-0.2], atol=1e-15)
    assert gate.decision_function(GATE)[-1] == 0  # and step(0) = 0
    assert gate.predict(GATE).tolist() == AND


def test_salary_sample_by_sample():
    unit = LinearUnit(learning_rate=0.01, epochs=10, batch_size=1, shuffle=False).fit(YEARS, PAY)
    assert_allclose([*unit.coef_, unit.intercept_], [1124.063497, 85.485289], rtol=0, atol=1e-6)


def test_salary_least_squares():
    unit = LinearUnit().fit(YEARS, PAY)
    assert_allclose([*unit.coef_, unit.intercept_], [1095.425868, -304.842271], rtol=0, atol=1e-6)


@pytest.mark.parametrize("epochs", [10, 500])
def test_salary_diverges_with_the_summed_whole_set_rule(epochs):
    unit = LinearUnit(learning_rate=0.01, epochs=epochs, batch_size=None, reduction="sum")
    # The error grows by a factor of about 1.02 a step, so ten steps merely end higher.
    if epochs == 10:
        with pytest.warns(ConvergenceWarning, match="got worse.*smaller learning_rate"):
            unit.fit(YEARS, PAY)
    else:
        with pytest.raises(ValueError, match=r"diverged.*smaller learning_rate"):
            unit.fit(YEARS, PAY)


# Each rule takes lists of weights and biases and a batch, and gives summed gradients by layer.


def neuron_by_neuron(gradient):
    def rule(W, b, x, t):
        parts = [gradient(W[0][j], b[0][j], x, t[:, j]) for j in range(len(W[0]))]
        return [tuple(map(np.array, zip(*parts, strict=True)))]

    return rule


def perceptron_gradient(w, b, x, t):
    return [-change for change in textbook.perceptron_update(w, b, x, t)]


def softmax_rule(W, b, x, t):
    theta, with_ones = np.vstack([W[0].T, b[0]]), np.column_stack([x, np.ones(len(x))])
    gradient = len(x) * textbook.softmax_regression_gradient(theta, with_ones, t.argmax(axis=1))
    return [(gradient[:-1].T, gradient[-1])]


def delta_rule(W, b, x, t):
    samples = [textbook.mlp_gradients(W, b, *sample) for sample in zip(x, t, strict=True)]
    return [[sum(s[layer][part] for s in samples) for part in (0, 1)] for layer in range(len(W))]


def one_hidden_layer(f, slope, output):
    def rule(W, b, x, t):
        hidden = f(x @ W[0].T + b[0])
        error = output(hidden @ W[1].T + b[1]) - t
        back = error @ W[1] * slope(hidden)
        return [(back.T @ x, back.sum(axis=0)), (error.T @ hidden, error.sum(axis=0))]

    return rule


RELU, TANH = (lambda x: np.maximum(x, 0), lambda y: y > 0), (np.tanh, lambda y: 1 - y * y)
HOT, COLUMN = textbook.one_hot(THREE, 3), TWO[:, None]
SIGMOID_NET = MLPClassifier((5, 3), "sigmoid", loss="squared_error")
CASES = {
    "perceptron": (Perceptron(), TWO, COLUMN, neuron_by_neuron(perceptron_gradient)),
    "one against the rest": (Perceptron(), THREE, HOT, neuron_by_neuron(perceptron_gradient)),
    "linear": (
        LinearUnit(),
        SCORES[:, 0],
        SCORES[:, :1],
        neuron_by_neuron(textbook.linear_unit_gradient),
    ),
    "logistic": (LogisticRegression(), TWO, COLUMN, neuron_by_neuron(textbook.logistic_gradient)),
    "softmax": (SoftmaxRegression(), THREE, HOT, softmax_rule),
    "delta, two classes": (SIGMOID_NET, TWO, COLUMN, delta_rule),
    "delta, three classes": (SIGMOID_NET, THREE, HOT, delta_rule),
    "relu, softmax": (MLPClassifier(6), THREE, HOT, one_hidden_layer(*RELU, textbook.softmax)),
    "relu, logistic": (MLPClassifier(6), TWO, COLUMN, one_hidden_layer(*RELU, textbook.sigmoid)),
    "tanh, linear": (MLPRegressor(6, "tanh"), SCORES, SCORES, one_hidden_layer(*TANH, np.array)),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("batch_size", "reduction", "l2", "bias"),
    [(1, "mean", None, True), (5, "mean", 0.1, True), (None, "sum", 0.3, False)],
)
def test_weights_equal_a_numpy_loop(case, batch_size, reduction, l2, bias):
    model, y, t, rule = CASES[case]
    model = clone(model).set_params(learning_rate=0.02, shuffle=False, random_state=0, l2=l2)
    model.set_params(batch_size=batch_size, reduction=reduction, fit_intercept=bias)

    def fitted(epochs):
        layers = problem.linear_layers(model.set_params(epochs=epochs).fit(X, y).network_)
        biases = [f.bias.data if bias else np.zeros(f.out_features) for f in layers]
        return [f.weight.data for f in layers], biases

    W, b = fitted(epochs=0)
    assert len(W) > 1 or not (W[0].any() or b[0].any())  # a linear model starts at zero
    size = batch_size or len(X)
    for start in list(range(0, len(X), size)) * 4:
        x = X[start : start + size]
        share = len(x) if reduction == "mean" else 1
        for layer, (for_w, for_b) in enumerate(rule(W, b, x, t[start : start + size])):
            W[layer] = W[layer] - 0.02 * (for_w / share + (l2 or 0) * W[layer])
            b[layer] = b[layer] - 0.02 * for_b / share * bias
    found_W, found_b = fitted(epochs=4)
    for found, expected in zip(found_W + found_b, W + b, strict=True):
        assert_allclose(found, expected, rtol=0, atol=1e-10)


def test_the_loss_curve_has_100_epochs_and_starts_at_log_2():
    model = LogisticRegression(learning_rate=0.1).fit(X, TWO)
    assert model.n_iter_ == len(model.loss_curve_) == 100
    assert model.loss_curve_[0] == pytest.approx(np.log(2))


@pytest.mark.parametrize("Model", MODELS)
def test_passes_of_partial_fit_add_up_to_a_fit(Model):
    settings = {"learning_rate": 0.001, "batch_size": 5, "random_state": 0}
    whole, parts = Model(epochs=3, **settings).fit(*two_clusters()), Model(**settings)
    for _ in range(3):
        parts.partial_fit(*two_clusters())
    assert_array_equal(weights(parts), weights(whole))
    assert parts.loss_curve_ == whole.loss_curve_


@pytest.mark.parametrize("Model", MODELS)
def test_compiled_steps_give_the_same_weights(Model):
    pytest.importorskip("llvmlite")
    settings = {"learning_rate": 0.01, "epochs": 3, "l2": 0.1, "random_state": 0}
    fast, plain = (Model(compile=c, **settings).fit(X, TWO) for c in (True, False))
    assert_allclose(weights(fast), weights(plain), rtol=0, atol=1e-12)


def test_a_fit_is_one_run_of_the_training_loop_on_the_users_own_array(monkeypatch):
    calls, train = [], problem.train
    monkeypatch.setattr(problem, "train", lambda *args: calls.append(args) or train(*args))
    SoftmaxRegression(learning_rate=0.1, epochs=3).fit(X, THREE)
    assert len(calls) == 1
    assert calls[0][2] is X


@pytest.mark.parametrize("Model", [m for m in MODELS if m is not Perceptron])
@pytest.mark.parametrize("learning_rate", [1e4, 1e300])
def test_divergence_is_an_error_even_in_a_single_step(Model, learning_rate):
    model = Model(learning_rate=learning_rate, epochs=1, random_state=0)
    with pytest.raises(ValueError, match=r"diverged.*smaller learning_rate"):
        model.fit(X + 5, TWO)
    assert not hasattr(model, "n_features_in_")


def test_slow_divergence_over_many_partial_fits_is_an_error():
    unit = LinearUnit(learning_rate=0.011, batch_size=None, reduction="sum")
    with pytest.raises(ValueError, match="diverged"):
        for _ in range(100):
            unit.partial_fit(YEARS, PAY)
    assert unit.n_iter_ > 2


def test_a_stream_that_starts_with_an_easy_sample_has_not_diverged():
    unit = LinearUnit(learning_rate=0.01).partial_fit([[1]], [0]).partial_fit([[1]], [1000])
    assert unit.coef_ == pytest.approx([10])


def test_the_perceptron_takes_any_learning_rate():
    with may_not_converge():
        small, large = (Perceptron(2.0**e, epochs=5, shuffle=False).fit(X, TWO) for e in (0, 40))
    assert_array_equal(weights(small) * 2.0**40, weights(large))

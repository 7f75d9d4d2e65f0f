"""Without a learning_rate, a model fits well on the data as it comes."""

import itertools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from tests.models.common import (
    AND,
    GATE,
    MODELS,
    XOR,
    briefly_fitted,
    two_clusters,
    weights,
)
from tinygrad_edu.models import (
    LinearUnit,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
    Perceptron,
    SoftmaxRegression,
)

DIABETES = datasets.load_diabetes(return_X_y=True, scaled=False)
WINE = datasets.load_wine(return_X_y=True)


@pytest.mark.parametrize("seed", range(4))
def test_the_gates(seed):
    assert LogisticRegression(random_state=seed).fit(GATE, AND).predict(GATE).tolist() == AND
    assert MLPClassifier(random_state=seed).fit(GATE, XOR).predict(GATE).tolist() == XOR


@pytest.mark.parametrize("hidden", [(8,), (8, 8)])
def test_the_sigmoid_network_learns_xor(hidden):
    model = MLPClassifier(hidden, "sigmoid", loss="squared_error", random_state=0).fit(GATE, XOR)
    assert_allclose(model.predict_proba(GATE)[:, 1], XOR, atol=0.2)


@pytest.mark.parametrize("unit", [1, 1e-150, 1e150])
def test_the_slope_of_2x_is_2(unit):
    x = np.arange(100, 1001, 100)[:, None] * unit
    model = LinearUnit().fit(x, 2 * x[:, 0])
    assert model.coef_ == pytest.approx([2], rel=1e-10)
    assert abs(model.intercept_) < 1e-7 * unit


@pytest.mark.parametrize("bias", [True, False])
def test_the_linear_unit_is_least_squares(bias):
    X, y = DIABETES
    design = np.column_stack([X, np.full(len(X), float(bias))])
    expected = np.linalg.lstsq(design, y)[0]
    squares = np.square(design @ expected - y).mean()
    model = LinearUnit(fit_intercept=bias).fit(X, y)
    assert_allclose([*model.coef_, model.intercept_], expected, rtol=1e-7, atol=1e-9)
    assert model.loss_curve_[-1] == pytest.approx(squares / 2)  # in the user's units


def test_least_squares_on_powers_of_x_which_are_nearly_collinear():
    x = np.linspace(0, 1, 200)
    y, X = np.sin(15 * x), np.vander(x, 13)[:, :-1]
    expected = np.polynomial.Chebyshev.fit(x, y, 12)(x)
    assert_allclose(LinearUnit().fit(X, y).predict(X), expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_column_that_repeats_another_in_other_units_shares_its_effect(dtype):
    celsius = np.random.default_rng(0).normal(20, 1, 50)
    X = np.column_stack([celsius, celsius + 273.15]).astype(dtype)
    y = 2 * celsius + np.random.default_rng(1).normal(0, 0.1, 50)
    assert_allclose(LinearUnit().fit(X, y).coef_, [1, 1], atol=0.05)


def test_targets_of_very_different_sizes():
    X, y = DIABETES
    both = LinearUnit().fit(X, np.column_stack([1e9 * y, 1e-9 * y]))
    assert_allclose(both.coef_, np.outer([1e9, 1e-9], LinearUnit().fit(X, y).coef_), rtol=1e-7)


def test_l2_means_the_same_as_with_a_learning_rate():
    X, y = DIABETES
    X = X * np.logspace(-6, 3, 10)
    ridge = linear_model.Ridge(alpha=0.5 * len(X), solver="svd").fit(X, y)
    assert_allclose(LinearUnit(l2=0.5).fit(X, y).coef_, ridge.coef_, rtol=1e-6)
    summed = LinearUnit(l2=0.5 * len(X), reduction="sum", batch_size=None).fit(X, y)
    assert_allclose(summed.coef_, ridge.coef_, rtol=1e-6)

    X, y = datasets.load_iris(return_X_y=True)
    peer = linear_model.LogisticRegression(C=1 / (0.05 * len(X)), solver="newton-cg", tol=1e-10)
    assert_allclose(SoftmaxRegression(l2=0.05).fit(X, y).coef_, peer.fit(X, y).coef_, atol=1e-4)


def test_a_weak_signal_in_many_samples_is_not_taken_for_convergence():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 1))
    y = 0.02 * X[:, 0] + rng.logistic(size=len(X)) > 0
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y)
    assert_allclose(LogisticRegression().fit(X, y).coef_, peer.coef_, rtol=0.05)


def test_a_networks_l2_and_loss_curve_are_in_the_users_units():
    x = np.linspace(0, 50, 128)[:, None]
    y = 30 * x[:, 0] + 100
    model = MLPRegressor((5,), l2=20, random_state=0).fit(x, y)
    penalty = 0.5 * 20 * sum(np.square(w).sum() for w in model.coefs_)
    loss = 0.5 * np.square(model.predict(x) - y).mean()
    assert model.loss_curve_[-1] == pytest.approx(loss + penalty, rel=0.01)


@pytest.mark.parametrize("Model", [Perceptron, SoftmaxRegression, MLPClassifier])
def test_unscaled_wine(Model):
    X, X_new, y, y_new = train_test_split(*WINE, random_state=0, stratify=WINE[1])
    assert Model(random_state=0).fit(X, y).score(X_new, y_new) > 0.93


def test_the_mlp_regressor_follows_a_curve_in_any_units():
    x = np.random.default_rng(0).uniform(-3, 3, (400, 1))
    X, y = 1e4 * x + 1e6, 1e-3 * np.sin(2 * x[:, 0]) + 5
    assert MLPRegressor(random_state=0).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.98


@pytest.mark.parametrize("seed", range(6))
def test_the_mlp_regressor_does_not_take_a_coarsely_sampled_wave_for_noise(seed):
    x = np.linspace(0, 4 * np.pi, 20)[:, None]
    assert MLPRegressor(random_state=seed).fit(x, np.sin(x[:, 0])).score(x, np.sin(x)) > 0.95


def test_the_mlp_regressor_does_not_overfit_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2200, 20))
    y = X[:, 0] + rng.normal(size=2200)  # the best possible R² is 0.5
    assert MLPRegressor(random_state=0).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.25


def test_the_mlp_regressor_stops_early_on_a_few_noisy_samples():
    X, y = DIABETES
    assert MLPRegressor(random_state=0).fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.35


@pytest.mark.parametrize("Model", [MLPClassifier, MLPRegressor])
def test_a_truth_table_is_learned_although_no_row_predicts_another(Model):
    X = np.array(list(itertools.product([0, 1], repeat=5)))
    parity = X.sum(axis=1) % 2
    assert Model(random_state=0).fit(X, parity).score(X, parity) > 0.99


@pytest.mark.parametrize("Model", MODELS)
def test_neither_units_nor_a_constant_column_change_the_fit(Model):
    X, y = two_clusters()
    other = np.insert(X * [1e-6, 1, 1e6] + [0, 1000, 0], [0, 2], [0.1, 0], axis=1)
    plain, model = briefly_fitted(Model, X, y), briefly_fitted(Model, other, y)
    assert_allclose(model.network_(other).data, plain.network_(X).data, atol=1e-6)
    assert not model.network_[0].weight.data[:, [0, 3]].any()


@pytest.mark.parametrize("Model", [LinearUnit, MLPRegressor])
def test_constant_targets_and_constant_features(Model):
    X, y = two_clusters()
    assert_allclose(Model(random_state=0).fit(X, y * 0 + 7e5).predict(X), 7e5, rtol=1e-9)
    assert_allclose(Model(random_state=0).fit(X * 0 + 3, y).predict(X * 0 + 3), 0.5, atol=0.01)


@pytest.mark.parametrize("Model", [SoftmaxRegression, MLPClassifier, MLPRegressor])
def test_too_few_epochs_get_a_warning(Model):
    with pytest.warns(ConvergenceWarning, match="not converged.*after 3 epochs") as caught:
        model = Model(epochs=3).fit(*WINE)
    assert model.n_iter_ == len(model.loss_curve_) == 3
    assert caught[0].filename == __file__


def spirals(points, turns):
    angle = np.linspace(0.05, 1, points) * 2 * np.pi * turns
    arm = np.column_stack([angle * np.cos(angle), angle * np.sin(angle)])
    return np.vstack([arm, -arm]), np.arange(2 * points) >= points


def test_a_network_learns_two_spirals_or_says_that_it_has_not():
    """With seeds 2 and 11, the validation set takes the network back to where it had learnt a
    little. With seed 9, it would take it back to the start."""
    X, y = spirals(200, turns=3)
    for seed, learns in (2, False), (9, True), (11, False):
        with warnings.catch_warnings(record=True, action="always") as caught:
            score = MLPClassifier(epochs=5000, random_state=seed).fit(X, y).score(X, y)
        warned = any("has learnt little" in str(w.message) for w in caught)
        assert score > 0.9 or (warned and not learns)


WAVE = np.linspace(0, 60, 300)[:, None]


@pytest.mark.parametrize(
    ("model", "X", "y"),
    [
        (MLPClassifier(), *spirals(100, turns=3)),
        (MLPClassifier(), *spirals(500, turns=3)),
        (MLPClassifier((20,), "tanh"), *spirals(200, turns=4)),
        (MLPRegressor(), WAVE, np.sin(WAVE[:, 0])),
        (MLPClassifier((1,), epochs=1000), GATE, XOR),
    ],
)
def test_a_network_that_has_not_learnt_says_so(model, X, y):
    with warnings.catch_warnings(record=True, action="always") as caught:
        score = model.set_params(random_state=0).fit(X, y).score(X, y)
    assert score > 0.9 or [w.category for w in caught] == [ConvergenceWarning]


def test_labels_that_are_pure_noise_get_a_warning():
    rng = np.random.default_rng(0)
    with pytest.warns(ConvergenceWarning, match="has learnt little"):
        MLPClassifier(random_state=0).fit(rng.normal(size=(2000, 2)), rng.random(2000) < 0.5)


@pytest.mark.parametrize("Model", MODELS)
def test_partial_fit_learns_from_a_stream_of_unscaled_batches(Model):
    X, y = two_clusters(960)
    X = X * [1e-3, 1, 1e4] + 500
    model = Model(random_state=0)
    for start in range(0, 960, 16):
        model.partial_fit(X[start : start + 16], y[start : start + 16])
    assert model.n_iter_ == 60
    assert model.score(X, y) > 0.9


def test_partial_fit_keeps_the_first_calls_scaling():
    X, y = two_clusters()
    first = Perceptron(shuffle=False).partial_fit(X, y).partial_fit(X[:7] + 4, y[:7])
    mean, std = X.mean(axis=0), X.std(axis=0)
    by_hand = Perceptron(learning_rate=1, shuffle=False).partial_fit((X - mean) / std, y)
    by_hand.partial_fit((X[:7] + 4 - mean) / std, y[:7])
    assert_allclose(first.decision_function(X), by_hand.decision_function((X - mean) / std))


@pytest.mark.parametrize("Model", [LinearUnit, SoftmaxRegression])
def test_partial_fit_after_fit_keeps_what_was_learned(Model):
    X, y = WINE
    model = Model(random_state=0).fit(X, y)
    before, score = weights(model), model.score(X, y)
    assert model.partial_fit(X[::9], y[::9]).score(X, y) > score - 0.01
    assert not np.array_equal(weights(model), before)


def test_partial_fit_takes_one_sample_at_a_time_if_told_the_classes():
    X, y = two_clusters(100)
    model = LogisticRegression()
    with pytest.raises(ValueError, match=r"one class.*classes="):
        model.partial_fit(X[:1], y[:1])
    for i in range(100):
        model.partial_fit(X[i : i + 1], y[i : i + 1], classes=[0, 1])
    assert_array_equal(model.predict(X), y)
    with pytest.raises(ValueError, match="label 2 is none of the model's classes"):
        model.partial_fit(X[:1], [2])


def test_ridge_with_more_features_than_samples_in_mixed_units_reaches_the_closed_form():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 80)) * 10 ** rng.uniform(-3, 4, 80), rng.normal(size=30)
    centred = X - X.mean(axis=0)
    w = centred.T @ np.linalg.solve(centred @ centred.T + 30 * 0.01 * np.eye(30), y - y.mean())
    model = LinearUnit(l2=0.01).fit(X, y)
    assert model.n_iter_ < 20
    np.testing.assert_allclose(model.predict(X), centred @ w + y.mean(), atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("Model", [LogisticRegression, SoftmaxRegression])
def test_many_features_with_a_large_common_part_do_not_stop_the_fit(Model, seed):
    rng, y = np.random.default_rng(seed), np.arange(600) % 2
    X = 10 * rng.normal(size=(600, 1)) + rng.normal(size=(600, 500))
    X[:, :50] += y[:, None]  # the classes are 6.7 standard deviations apart
    assert Model().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.95

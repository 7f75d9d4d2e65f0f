"""What users bring, what they get back, and what a failure leaves behind."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning, NotFittedError

from tests.models.common import (
    CLASSIFIERS,
    MODELS,
    REGRESSORS,
    briefly_fitted,
    two_clusters,
    weights,
)
from tinygrad_edu import nn, textbook
from tinygrad_edu.models import (
    LinearUnit,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
    Perceptron,
    SoftmaxRegression,
)
from tinygrad_edu.training import EagerStep

X, y = two_clusters()
THREE = np.array(["a", "b", "c"])[np.arange(24) % 3]
both_modes = pytest.mark.parametrize("learning_rate", [None, 0.001])


@both_modes
@pytest.mark.parametrize("Model", CLASSIFIERS)
def test_any_labels_give_the_same_fit(Model, learning_rate):
    plain = briefly_fitted(Model, X, y, learning_rate=learning_rate)
    for names in map(np.array, ([1, 2], [-1, 1], [False, True], ["no", "yes"], [3.0, 7.0])):
        model = briefly_fitted(Model, X, names[y].tolist(), learning_rate=learning_rate)
        assert_array_equal(weights(model), weights(plain))
        assert_array_equal(model.predict(X), names[plain.predict(X)], strict=True)


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_text_labels_from_pandas(dtype):
    labels = pd.Series(np.array(["no", "yes"])[y], dtype=dtype)
    model = LogisticRegression().fit(X, labels)
    assert model.predict(X).tolist() == labels.tolist()
    loss = np.logaddexp(0, -(X[1] @ model.coef_[0] + model.intercept_[0]))
    assert model.loss_of(model.network_(X[1]), "yes").item() == pytest.approx(loss)


@both_modes
@pytest.mark.parametrize("Model", MODELS)
def test_any_container_gives_the_same_fit(Model, learning_rate):
    plain = weights(briefly_fitted(Model, X, y, learning_rate=learning_rate))
    frame = pd.DataFrame(X, columns=list("abc")).astype({"a": int, "b": "Int64"})
    for data in (X.tolist(), X.astype(np.int8), frame, sparse.csc_array(X)):
        model = briefly_fitted(Model, data, pd.Series(y), learning_rate=learning_rate)
        assert_array_equal(weights(model), plain)


def test_a_column_counts_as_a_vector():
    assert_array_equal(
        LinearUnit().fit(X, y[:, None]).predict(X), LinearUnit().fit(X, y).predict(X), strict=True
    )
    with pytest.warns(DataConversionWarning):
        assert LogisticRegression().fit(X, y[:, None]).predict(X).tolist() == y.tolist()


@both_modes
@pytest.mark.parametrize("Model", MODELS)
def test_float32_stays_float32(Model, learning_rate):
    single, settings = X.astype(np.float32), {"learning_rate": learning_rate, "l2": 0.01}
    model = briefly_fitted(Model, single, y, **settings)
    assert weights(model).dtype == model.network_(single).dtype == np.float32
    assert_allclose(weights(model), weights(briefly_fitted(Model, X, y, **settings)), atol=0.01)
    assert weights(model.partial_fit(X, y)).dtype == np.float32


BAD_DATA = {
    "NaN": (np.where(X == 1, np.nan, X), y),
    "inconsistent numbers of samples": (X, y[1:]),
    "could not convert string": ([["tall", "1", "2"]] * 24, y),
    "2D array": (X[:, 0], y),
    "y contains NaN": (X, np.where(y, np.nan, 0)),
}


@pytest.mark.parametrize("Model", MODELS)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_bad_data_is_named_and_changes_nothing(Model, method):
    model = briefly_fitted(Model, X, y)
    before = pickle.dumps(model)
    for message, data in BAD_DATA.items():
        with pytest.raises(ValueError, match=message):
            getattr(model, method)(*data)
        assert pickle.dumps(model) == before


@pytest.mark.parametrize("Model", CLASSIFIERS)
def test_one_class_is_an_error(Model):
    model = briefly_fitted(Model, X, y)
    with pytest.raises(ValueError, match="only one class"):
        model.fit(X[:, :2], ["a"] * 24)
    assert (model.classes_.tolist(), model.n_features_in_) == ([0, 1], 3)


@pytest.mark.parametrize("Model", REGRESSORS)
def test_text_targets_are_an_error(Model):
    with pytest.raises(ValueError, match="string"):
        Model().fit(X, THREE)


@both_modes
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_ctrl_c_leaves_the_model_as_it_was(monkeypatch, learning_rate, method):
    model = MLPClassifier(learning_rate=learning_rate, epochs=4, batch_size=5).partial_fit(X, y)
    before, run = pickle.dumps(model), EagerStep.run

    def interrupted(*args):
        run(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(EagerStep, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        getattr(model, method)(X, y)
    assert pickle.dumps(model) == before


def test_logistic_regression_points_to_softmax_regression():
    with pytest.raises(ValueError, match="3 classes: use SoftmaxRegression"):
        LogisticRegression().fit(X, THREE)


def test_a_wrong_feature_count_gives_both_counts():
    with pytest.raises(ValueError, match=r"2 features.*expecting 3"):
        LinearUnit().fit(X, y).predict(X[:, :2])


def test_sparse_data_too_large_to_make_dense_is_refused():
    with pytest.raises(ValueError, match=r"1,000 x 1,000,000 is over the limit"):
        LinearUnit().fit(sparse.eye_array(1000, 10**6), np.arange(1000))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("learning_rate", 0),
        ("learning_rate", "adaptive"),
        ("learning_rate", np.nan),
        ("epochs", 2.5),
        ("batch_size", 0),
        ("reduction", "none"),
        ("l2", -1),
        ("shuffle", "no"),
        ("random_state", "seed"),
        ("compile", "yes"),
        ("hidden_layer_sizes", (4, 0)),
        ("activation", "step"),
        ("loss", "hinge"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        MLPClassifier(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    ("Model", "target", "coef", "intercept"),
    [
        (Perceptron, y, (1, 3), (1,)),
        (Perceptron, THREE, (3, 3), (3,)),
        (LogisticRegression, y, (1, 3), (1,)),
        (SoftmaxRegression, y, (2, 3), (2,)),
        (LinearUnit, y, (3,), ()),
        (LinearUnit, X[:, :2], (2, 3), (2,)),
    ],
)
@pytest.mark.parametrize("bias", [True, False])
def test_coef_and_intercept_describe_the_network(Model, target, coef, intercept, bias):
    model = briefly_fitted(Model, X, target, fit_intercept=bias)
    assert (model.coef_.shape, np.shape(model.intercept_)) == (coef, intercept)
    net = X @ model.coef_.T + model.intercept_
    assert_allclose(model.network_(X).data.reshape(net.shape), net, atol=1e-12)


def test_coefs_and_intercepts_describe_the_network():
    model = briefly_fitted(MLPRegressor, X, 100 * y, hidden_layer_sizes=(5,), activation="tanh")
    (W1, W2), (b1, b2) = model.coefs_, model.intercepts_
    assert_allclose(model.predict(X), (np.tanh(X @ W1 + b1) @ W2 + b2)[:, 0])


def test_weights_set_by_hand_take_one_step_as_in_mazurs_example():
    x, t = [[0.05, 0.10]], [[0.01, 0.99]]
    model = MLPRegressor(2, "sigmoid", learning_rate=0.5, epochs=0).fit(x, t)
    model.coefs_ = [np.transpose([[0.15, 0.20], [0.25, 0.30]]), np.eye(2)]
    model.intercepts_ = [[0.35, 0.35], [0, 0]]
    hidden = np.array([0.593269992, 0.596884378])
    assert_allclose(model.predict(x), [hidden], atol=1e-9)
    assert_allclose(model.partial_fit(x, t).intercepts_[1], 0.5 * (t[0] - hidden), atol=1e-9)


def test_coef_and_network_cannot_drift_apart(tmp_path):
    model, other = LinearUnit().fit(X, y), LinearUnit().fit(X, -y)
    model.coef_, model.intercept_ = [1, 0, 0], 5
    model.coef_[1] = 2
    assert model.predict([[1, 1, 1]]) == [8]
    nn.save(other.network_, tmp_path / "other")
    nn.load(model.network_, tmp_path / "other")
    assert_array_equal(model.coef_, other.coef_)


def test_a_loss_set_after_the_fit_waits_for_the_next_fit():
    model = briefly_fitted(MLPClassifier, X, THREE)
    before = model.loss_of(model.network_(X), THREE).item()
    model.set_params(loss="squared_error")
    assert model.loss_of(model.network_(X), THREE).item() == before


def test_an_unfitted_model_says_so():
    for attempt in (lambda: LinearUnit().coef_, lambda: MLPClassifier().loss_of([0.0], 0)):
        with pytest.raises(NotFittedError):
            attempt()


def test_the_threshold_moves_the_decision():
    model = LogisticRegression(threshold=0.9).fit(X, y)
    line = np.linspace(0, 6, 50)[:, None] * np.ones(3)
    p = textbook.sigmoid(line @ model.coef_[0] + model.intercept_)
    assert ((p > 0.5) & (p < 0.9)).any()
    assert_allclose(model.predict_proba(line)[:, 1], p)
    assert_array_equal(model.predict(line), p > 0.9)


@pytest.mark.parametrize(
    ("Model", "target", "settings"),
    [
        (LogisticRegression, y, {}),
        (SoftmaxRegression, THREE, {}),
        (MLPClassifier, THREE, {}),
        (MLPClassifier, y, {"loss": "squared_error"}),
        (MLPClassifier, THREE, {"loss": "squared_error"}),
    ],
)
def test_log_probabilities_are_finite_far_from_the_boundary(Model, target, settings):
    model, far = briefly_fitted(Model, X, target, **settings), [[1e9] * 3, [-1e9] * 3]
    assert np.isfinite(model.predict_log_proba(far)).all()
    assert model.predict_log_proba(far).min() < -1000
    assert_allclose(model.predict_proba(far).sum(axis=1), 1)


def cross_entropy(h, t):
    return -np.log((textbook.softmax(h) * t).sum(axis=1))


def log_loss(net, t):
    return np.logaddexp(0, (1 - 2 * t) * net)[:, 0]


def half_squares(output, t):
    return 0.5 * np.square(t - output).sum(axis=1)


HOT, COLUMN = textbook.one_hot(np.arange(24) % 3, 3), y[:, None]


@pytest.mark.parametrize(
    ("Model", "settings", "target", "t", "formula"),
    [
        (Perceptron, {}, THREE, HOT, lambda net, t: (((net > 0) - t) * net).sum(axis=1)),
        (LinearUnit, {}, 100 * y, 100 * COLUMN, half_squares),
        (LogisticRegression, {}, 2 * y - 1, COLUMN, log_loss),
        (SoftmaxRegression, {}, THREE, HOT, cross_entropy),
        (MLPClassifier, {}, THREE, HOT, cross_entropy),
        (MLPClassifier, {}, y == 1, COLUMN, log_loss),
        (MLPClassifier, {"loss": "squared_error"}, THREE, HOT, half_squares),
        (MLPRegressor, {}, X[:, :2], X[:, :2], half_squares),
    ],
)
def test_loss_of_is_the_unpenalised_loss_on_raw_data(Model, settings, target, t, formula):
    model = briefly_fitted(Model, X, target, l2=0.01, **settings)
    assert isinstance(model.network_, nn.Sequential)
    assert all(p.grad is None for p in model.network_.parameters())
    expected = formula(model.network_(X).data, t)
    assert model.loss_of(model.network_(X), target).item() == pytest.approx(expected.mean())
    for rows in (5, slice(5, 6)):
        loss = model.loss_of(model.network_(X[rows]), target[rows])
        assert loss.item() == pytest.approx(expected[5])
    loss.backward()
    assert model.network_[0].weight.grad.shape[1] == 3
    with pytest.raises(ValueError, match="shape"):
        model.loss_of(model.network_(X), target[:5])

"""With the defaults, a few extreme values do not spoil the fit of all the other samples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.models.common import CLASSIFIERS, MODELS, REGRESSORS, may_not_converge, weights
from tinygrad_edu.models import LinearUnit, LogisticRegression, MLPClassifier, MLPRegressor

X = np.random.default_rng(0).normal(size=(200, 3))
x, LINE = X[:, :1], X @ [1, 2, -1]
SIGN = x[:, 0] > 0


def spoilt(data, value, rows=slice(-1, None)):
    """A copy with `value` in the first column of some rows."""
    data = data.copy()
    data.reshape(len(data), -1)[rows, 0] = value
    return data


def small(Model, **settings):
    hidden = {"hidden_layer_sizes": 30} if Model in (MLPClassifier, MLPRegressor) else {}
    return Model(random_state=0, **hidden, **settings)


def streamed(model, X, y, passes=10):
    for start in list(range(0, len(X), 50)) * passes:
        model.partial_fit(X[start : start + 50], y[start : start + 50])
    return model


SEPARABLE = {
    "one outlier": (spoilt(x, 999999), spoilt(SIGN, True)),
    "on the wrong side": (spoilt(x, 999999), spoilt(SIGN, False)),
    "float32": (spoilt(x, -1e20).astype(np.float32), spoilt(SIGN, False)),
    "in a column of 0s and 1s": (spoilt(SIGN[:, None] * 1.0, 999999), SIGN),
    "lognormal": (np.exp(2 * x), SIGN),
    "lognormal, cut low": (np.exp(2 * x), x[:, 0] > -0.7),
    "lognormal, cut in the tail": (np.exp(3 * x), x[:, 0] > 1.2),
    "Cauchy": (x / abs(X[:, 1:2]), SIGN),
    "a far cluster in a useless column": (spoilt(X, 9999, slice(40)), X[:, 1] > 0),
}


@pytest.mark.parametrize("case", SEPARABLE)
@pytest.mark.parametrize("Model", CLASSIFIERS)
def test_classifiers(Model, case):
    data, y = SEPARABLE[case]
    with may_not_converge():  # the perceptron says so if one sample is on the wrong side
        assert small(Model).fit(data, y).score(data, y) >= 0.97


@pytest.mark.parametrize("Model", CLASSIFIERS)
def test_a_code_for_missing_values_in_one_row_of_twenty(Model):
    with may_not_converge():
        model = small(Model).fit(spoilt(X, -9999, slice(10)), LINE > 0)
    assert model.score(X, LINE > 0) >= 0.95


@pytest.mark.parametrize(
    "settings", [{"fit_intercept": False}, {"loss": "squared_error"}, {"activation": "tanh"}]
)
def test_other_networks(settings):
    with may_not_converge():
        model = small(MLPClassifier, **settings).fit(*SEPARABLE["on the wrong side"])
    assert model.score(x, SIGN) >= 0.97


@pytest.mark.parametrize(
    ("data", "y"),
    [
        (spoilt(X, 999999), LINE),
        (spoilt(X, 999999), spoilt(LINE, 999999)),
        (X, spoilt(LINE, 999999)),
        (X, spoilt(LINE, 100)),
        (X, spoilt(LINE, -9999, slice(10))),
    ],
)
def test_the_mlp_regressor(data, y):
    assert small(MLPRegressor).fit(data, y).score(X, LINE) > 0.98


@pytest.mark.parametrize(
    ("data", "y", "least"),
    [(x, np.exp(3 * x[:, 0]), 0.85), (X, np.exp(LINE), 0.95), (np.exp(2 * x), x[:, 0], 0.95)],
)
def test_a_heavy_tail_that_is_no_error_is_learnt(data, y, least):
    with may_not_converge():
        assert MLPRegressor(random_state=0).fit(data, y).score(data, y) > least


@pytest.mark.parametrize("y", [LINE, spoilt(LINE, 999999)])
def test_the_linear_unit_stays_least_squares(y):
    data = spoilt(X, 999999)
    expected = np.linalg.lstsq(np.column_stack([data, np.ones(len(X))]), y)[0]
    model = LinearUnit().fit(data, y)
    assert_allclose([*model.coef_, model.intercept_], expected, rtol=1e-6, atol=1e-9)


def test_with_an_l2_the_gradient_of_the_stated_loss_is_zero():
    data, y = spoilt(x, 300), spoilt(SIGN, False)
    model = LogisticRegression(l2=0.1).fit(data, y)
    gradient = (model.predict_proba(data)[:, 1] - y) @ data / len(y) + 0.1 * model.coef_
    assert abs(gradient).max() < 1e-4


@pytest.mark.parametrize("row", [0, 120], ids=["in the first call", "in a later call"])
@pytest.mark.parametrize("Model", MODELS)
def test_partial_fit(Model, row):
    y = LINE if Model in REGRESSORS else LINE > 0
    assert streamed(small(Model), spoilt(X, 999999, row), y).score(X, y) > 0.93
    if Model in REGRESSORS:
        assert streamed(small(Model), X, spoilt(y, 999999, row)).score(X, y) > 0.93


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("tail", ["target", "feature"])
def test_partial_fit_on_a_real_heavy_tail_is_near_least_squares(tail, seed):
    z = np.random.default_rng(seed).normal(size=200)
    data, y = (z, np.exp(3 * z)) if tail == "target" else (np.exp(2 * z), z)
    best = np.corrcoef(data, y)[0, 1] ** 2
    for Model in REGRESSORS:
        assert streamed(small(Model), data[:, None], y).score(data[:, None], y) > 0.5 * best


def test_partial_fit_on_single_samples_skips_one_error_but_follows_a_change():
    model = streamed(small(LinearUnit), x, x[:, 0])
    before = weights(model).tolist()
    assert weights(model.partial_fit(x[:1], [999999])).tolist() == before
    assert weights(model.partial_fit(x[:1], [999999])).tolist() != before


def test_partial_fit_follows_data_that_has_moved_as_a_whole():
    model = streamed(small(LinearUnit), x, x[:, 0])
    assert streamed(model, x, 30 + x[:, 0], passes=200).score(x, 30 + x[:, 0]) > 0.9


@pytest.mark.parametrize("Model", [MLPClassifier, MLPRegressor])
def test_steps_on_data_with_an_outlier_compile(Model):
    pytest.importorskip("llvmlite")
    data, y = spoilt(X, 999999), LINE if Model is MLPRegressor else LINE > 0
    compiled, plain = (small(Model, compile=c).partial_fit(data, y) for c in (True, False))
    assert_allclose(weights(compiled), weights(plain), rtol=1e-8)

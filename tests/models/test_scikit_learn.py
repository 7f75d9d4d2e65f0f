"""The models inside scikit-learn's own tools."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from tests.models.common import MODELS, briefly_fitted, may_not_converge, two_clusters, weights
from tinygrad_edu import models

# The checks fit random labels hundreds of times, so the slow learners get few epochs here.
# `benchmarks/accuracy.py --checks` runs them on the plain defaults.
CHECKED = [
    models.Perceptron(epochs=2),
    models.LinearUnit(),
    models.LogisticRegression(),
    models.SoftmaxRegression(),
    models.MLPClassifier(epochs=12),
    models.MLPRegressor(epochs=12),
]


@parametrize_with_checks(CHECKED)
def test_scikit_learns_checks(estimator, check):
    with may_not_converge():
        check(estimator)


@pytest.mark.parametrize("estimator", CHECKED, ids=str)
def test_column_names_are_checked(estimator):
    with may_not_converge():
        check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("Model", MODELS)
def test_a_search_over_a_pipeline(Model):
    X, y = two_clusters()
    pipeline = make_pipeline(StandardScaler(), Model(epochs=20, random_state=0))
    name = f"{Model.__name__.lower()}__learning_rate"
    search = GridSearchCV(pipeline, {name: [0.05, 0.1]}, cv=2, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.7
    scores = cross_val_score(clone(search.best_estimator_), X, y, cv=2)
    assert scores.mean() == search.best_score_


def test_a_one_hot_encoders_sparse_output_gives_the_dense_result():
    colours, y = [["red"], ["green"], ["blue"], ["red"]], [0, 1, 1, 0]
    sparse, dense = (
        make_pipeline(OneHotEncoder(sparse_output=s), models.LogisticRegression()).fit(colours, y)
        for s in (True, False)
    )
    assert sparse.predict(colours).tolist() == y
    assert_allclose(sparse.predict_proba(colours), dense.predict_proba(colours))


@pytest.mark.parametrize("Model", MODELS)
def test_an_unpickled_model_learns_on_like_the_original(Model):
    X, y = two_clusters()
    model = briefly_fitted(Model, X, y).partial_fit(X, y)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(weights(copy.partial_fit(X, 1 - y)), weights(model.partial_fit(X, 1 - y)))


@pytest.mark.parametrize("Model", MODELS)
def test_a_pickle_does_not_hold_the_training_set(Model):
    small, large = (briefly_fitted(Model, *two_clusters(n), epochs=1) for n in (50, 500))
    assert len(pickle.dumps(large)) < len(pickle.dumps(small)) + 100


def test_numpys_global_seed_is_obeyed_as_in_scikit_learn():
    def fit(seed):
        np.random.seed(seed)
        return weights(briefly_fitted(models.MLPRegressor, *two_clusters(), random_state=None))

    assert_array_equal(fit(0), fit(0))
    assert not np.allclose(fit(0), fit(1))

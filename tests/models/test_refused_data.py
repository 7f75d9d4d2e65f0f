"""Data that the models would misread gets an error with the remedy."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.multioutput import MultiOutputClassifier

from tests.models.common import CLASSIFIERS, MODELS, briefly_fitted, two_clusters, weights

X, y = two_clusters()


def masked(data):
    data = data.copy()
    data[3] = -9999
    return np.ma.masked_equal(data, -9999)


@pytest.mark.parametrize("Model", MODELS)
def test_masked_values(Model):
    model = briefly_fitted(Model, X, y)
    before = pickle.dumps(model)
    for method in (model.fit, model.partial_fit, model.score, Model().partial_fit):
        for name, data in [
            ("X", (masked(X), y)),
            ("X", (list(masked(X)), y)),
            ("y", (X, masked(y))),
        ]:
            with pytest.raises(ValueError, match=f"{name} is a masked array.*Drop the samples"):
                method(*data)
    for name in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        with pytest.raises(ValueError, match="X is a masked array"):
            getattr(model, name, model.predict)(masked(X))
    with pytest.raises(ValueError, match="sample_weight is a masked array"):
        model.score(X, y, masked(np.ones(len(y))))
    assert pickle.dumps(model) == before
    with pytest.raises(ValueError, match="y is a masked array"):
        model.loss_of(model.network_(X), masked(y))


@pytest.mark.parametrize("Model", MODELS)
def test_a_masked_array_that_hides_nothing_is_an_array(Model):
    model = briefly_fitted(Model, np.ma.array(X), np.ma.array(y))
    assert weights(model).tolist() == weights(briefly_fitted(Model, X, y)).tolist()


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sparse.csr_array])
@pytest.mark.parametrize("Model", CLASSIFIERS)
def test_a_matrix_of_0s_and_1s_as_y(Model, form):
    model = briefly_fitted(Model, X, y)
    for matrix in (np.eye(2)[y], np.column_stack([y, y, 1 - y])):
        for method in (model.fit, model.partial_fit, model.score):
            with pytest.raises(ValueError, match=r"one-hot.*argmax.*several labels.*MultiOutput"):
                method(X, form(matrix))
    with pytest.raises(ValueError, match="one-hot"):
        model.loss_of(model.network_(X), np.eye(2)[y])


@pytest.mark.parametrize("Model", CLASSIFIERS)
def test_the_remedy_for_several_labels_works(Model):
    labels = np.column_stack([y, y, 1 - y])
    assert MultiOutputClassifier(Model(random_state=0)).fit(X, labels).score(X, labels) == 1


@pytest.mark.parametrize(("theirs", "ours"), [("max_iter", "epochs="), ("alpha", "l2=")])
def test_a_keyword_of_scikit_learn_gets_ours(theirs, ours):
    with pytest.raises(TypeError, match=ours):
        CLASSIFIERS[0](**{theirs: 1})


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("Model", MODELS)
def test_sample_weights_are_refused_with_a_remedy(Model, method):
    with pytest.raises(TypeError, match=r"sample_weight= is not supported\. Repeat the rows"):
        getattr(Model(), method)(X, y, sample_weight=np.ones(len(y)))

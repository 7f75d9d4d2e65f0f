"""Settings and labels in the types that they come in."""

import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from tinygrad_edu.models import MLPClassifier, Perceptron, SoftmaxRegression

X = np.random.default_rng(0).normal(size=(300, 2))
Y = X[:, 0] > 0


@pytest.mark.parametrize("learning_rate", [None, 0.1])
def test_numpys_small_integers_are_counts(learning_rate):
    def fit(number):
        options = {"epochs": number(100), "batch_size": number(100), "compile": False}
        model = MLPClassifier(number(100), learning_rate=learning_rate, random_state=0, **options)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit(X, Y).loss_curve_

    assert fit(np.int8) == fit(int)
    assert MLPClassifier(np.array(4), epochs=0).fit(X, Y).coefs_[0].shape == (2, 4)


@pytest.mark.parametrize("labels", [Y, Y * 3 - 1, Y * 1.0])
def test_labels_of_dtype_object_give_the_same_fit(labels):
    plain, boxed = (SoftmaxRegression().fit(X, y) for y in (labels, labels.astype(object)))
    np.testing.assert_array_equal(boxed.coef_, plain.coef_)
    np.testing.assert_array_equal(boxed.predict(X), plain.predict(X), strict=True)
    assert boxed.score(X, labels.astype(object)) == plain.score(X, labels)


@pytest.mark.parametrize("odd", [None, 1])
def test_missing_or_mixed_labels_are_named(odd):
    with pytest.raises(ValueError, match="only whole numbers or only text"):
        Perceptron().fit(X[:3], np.array(["a", odd, "b"], object))

import warnings
from contextlib import contextmanager

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tinygrad_edu import models

CLASSIFIERS = [
    models.Perceptron,
    models.LogisticRegression,
    models.SoftmaxRegression,
    models.MLPClassifier,
]
REGRESSORS = [models.LinearUnit, models.MLPRegressor]
MODELS = CLASSIFIERS + REGRESSORS
GATE = [[1, 1], [0, 0], [1, 0], [0, 1]]
AND, XOR = [1, 0, 0, 0], [0, 0, 1, 1]


def two_clusters(samples=24):
    """Three features of whole numbers, and 0s and 1s that suit any of the six models."""
    y = np.arange(samples) % 2
    return np.random.default_rng(0).integers(-2, 3, (samples, 3)) + 6.0 * y[:, None], y


def weights(model):
    return np.concatenate([array.ravel() for array in model.network_.state_dict().values()])


@contextmanager
def may_not_converge():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def briefly_fitted(Model, X, y, **settings):
    with may_not_converge():
        return Model(**{"epochs": 8, "random_state": 0} | settings).fit(X, y)

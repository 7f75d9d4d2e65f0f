"""Six scikit-learn estimators. Each is a hypothesis and a loss; the engine finds its gradient."""

from .linear import LinearUnit, LogisticRegression, Perceptron, SoftmaxRegression
from .mlp import MLPClassifier, MLPRegressor

__all__ = [
    "LinearUnit",
    "LogisticRegression",
    "MLPClassifier",
    "MLPRegressor",
    "Perceptron",
    "SoftmaxRegression",
]

"""Six scikit-learn estimators. Each is a hypothesis and a loss; the engine finds its gradient."""

from ..other_spellings import answers_keywords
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

for _model in map(globals().__getitem__, __all__):
    _model.__init__ = answers_keywords(_model.__init__)

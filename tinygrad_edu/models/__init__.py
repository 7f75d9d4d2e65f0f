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
    for _method in ("__init__", "fit", "partial_fit"):
        setattr(_model, _method, answers_keywords(getattr(_model, _method)))

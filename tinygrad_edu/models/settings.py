"""The arguments that every model is made with, and the checks on them."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real

import numpy as np

Rule = tuple[Callable[..., bool], str]  # a test, and what it asks for
_Generator = np.random.Generator | np.random.RandomState


@dataclass(eq=False, repr=False)  # this writes `__init__`, and leaves the rest to scikit-learn
class Settings:
    learning_rate: float | None = None
    _: KW_ONLY
    epochs: int | None = None
    batch_size: int | None = 32
    reduction: str = "mean"
    l2: float | None = None
    shuffle: bool = True
    fit_intercept: bool = True
    random_state: int | _Generator | None = None
    compile: bool | str = "auto"


def _number(x: object, least: float = 0, kind: type = Real) -> bool:
    is_number = isinstance(x, kind) and not isinstance(x, bool)
    return is_number and least <= x < math.inf  # type: ignore[operator]


def _count(x: object, least: int = 1) -> bool:
    return _number(x, least, Integral)


def _flag(x: object) -> bool:
    return isinstance(x, bool | np.bool_)


def _one_of(*names: str) -> Rule:
    return lambda x: isinstance(x, str) and x in names, "one of " + ", ".join(map(repr, names))


def _sizes(x: object) -> bool:
    x = x.tolist() if isinstance(x, np.ndarray) else x
    return all(map(_count, x)) if isinstance(x, list | tuple | range) else _count(x)


_RULES: dict[str, Rule] = {
    "learning_rate": (
        lambda x: x is None or (_number(x) and x > 0),
        "a number above 0, or None for a model that tunes itself",
    ),
    "epochs": (lambda x: x is None or _count(x, 0), "a whole number of at least 0, or None"),
    "batch_size": (
        lambda x: x is None or _count(x),
        "a whole number of at least 1, or None for the whole set",
    ),
    "reduction": _one_of("mean", "sum"),
    "l2": (lambda x: x is None or _number(x), "a number of at least 0, or None"),
    "shuffle": (_flag, "True or False"),
    "fit_intercept": (_flag, "True or False"),
    "random_state": (
        lambda x: isinstance(x, _Generator | None) or _count(x, 0),
        "a whole number of at least 0, a NumPy Generator or RandomState, or None",
    ),
    "compile": (lambda x: _flag(x) or str(x) == "auto", "True, False or 'auto'"),
    "threshold": (lambda x: _number(x) and x <= 1, "a probability from 0 to 1"),
    "hidden_layer_sizes": (_sizes, "whole numbers of at least 1, such as (100,) or (32, 16)"),
    "activation": _one_of("relu", "tanh", "sigmoid", "logistic", "identity"),
    "loss": _one_of("cross_entropy", "squared_error"),
}


def check_settings(settings: dict[str, object]) -> None:
    for name, (is_valid, expected) in _RULES.items():
        if name in settings and not is_valid(settings[name]):
            raise ValueError(f"{name} must be {expected}, but is {settings[name]!r}.")

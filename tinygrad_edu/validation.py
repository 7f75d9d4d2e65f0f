"""Checks of the numbers that users give as options, such as a size or a learning rate."""

import math
import operator
from numbers import Integral, Real
from typing import Any

_BOUNDS = dict(at_least=operator.ge, at_most=operator.le, above=operator.gt, below=operator.lt)


def checked_count(name: str, number: Any, at_least: int = 1) -> int:
    if not isinstance(number, Integral) or isinstance(number, bool) or int(number) < at_least:
        raise ValueError(
            f"{name} must be a whole number of at least {at_least}, but is {number!r}."
        )
    return int(number)


def checked_number(name: str, number: Any, **bounds: float) -> float:
    """The keywords are any of `at_least`, `at_most`, `above` and `below`."""
    is_finite = isinstance(number, Real) and math.isfinite(number)
    if not (is_finite and all(_BOUNDS[kind](number, bound) for kind, bound in bounds.items())):
        limits = "".join(f", {kind.replace('_', ' ')} {bound}" for kind, bound in bounds.items())
        raise ValueError(f"{name} must be a finite number{limits}, but is {number!r}.")
    return float(number)

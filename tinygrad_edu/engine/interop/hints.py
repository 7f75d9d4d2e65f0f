"""The error for a NumPy function that cannot be differentiated."""

from typing import Any

import numpy as np

from ..op import Params


def cannot_differentiate(function: Any, options: Params | None) -> TypeError:
    """`options` are the keywords of a call that failed only because of its arguments."""
    name = _full_name(function)
    if options is not None and "out" in options:
        return TypeError(
            f"{name} cannot write a node into an array: the gradient would be lost. "
            "Write `a = a + x` in place of `a += x`, or use x.data for the plain numbers."
        )
    if options is not None:
        given = ", ".join(f"{option}=" for option in options) or "these arguments"
        return TypeError(
            f"Cannot differentiate {name} with {given}. Leave out what you do not need, and pass "
            "options by keyword, or call it on .data if it needs no gradient."
        )
    return TypeError(
        f"Cannot differentiate {name}. Write it with the functions that tinygrad_edu "
        "knows, give it a rule with Op(...), or call it on .data if it needs no gradient."
    )


def _full_name(function: Any) -> str:
    if owner := getattr(function, "__self__", None):  # np.add, for np.add.accumulate
        return f"{_full_name(owner)}.{function.__name__}"
    is_numpys = getattr(np, function.__name__, None) is function
    module = "numpy" if is_numpys else getattr(function, "__module__", None)
    return f"{module}.{function.__name__}" if module else function.__name__

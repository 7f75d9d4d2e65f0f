"""Guards around the functions and the keyword arguments of a user's `Op`."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from .aliases import Data, Function, Numeric, Params
from .conversion import as_array
from .operands import Operand, data_of

_MUTABLE = (np.ndarray, list, tuple, dict, set)


class UserFunction:
    """Calls a user's function on copies, so that `grad *= 2` inside it harms no graph."""

    def __init__(self, function: Function, description: str) -> None:
        self.function, self.description = function, description

    def __call__(self, *args: Any, **params: Any) -> Any:
        copies = [_copy(arg) for arg in args]
        result = self.function(*copies, **_copies(params))
        if result is None:
            raise TypeError(f"{self.description} returned None. Is a `return` missing?")
        if not any(isinstance(arg, Operand) for arg in args):
            if getattr(result, "requires_grad", False):
                raise TypeError(
                    f"{self.description} uses a node that is not one of its inputs, and that "
                    "node would get no gradient. Pass it as an input, or use its .data."
                )
            result = data_of(result)
        result = _copy(result)
        if getattr(result, "dtype", None) == np.bool_:  # booleans would carry no gradient
            result = result.astype(np.result_type(np.float32, *(arg.dtype for arg in copies)))
        if isinstance(result, np.floating) and all(type(arg) is float for arg in args):
            return float(result)
        return result


def guarded(name: str, forward: Any, rules: Sequence[Any]) -> tuple[Any, tuple[Any, ...]]:
    """The forward function and the rules of a user's op, each as a `UserFunction`."""
    are_rules = rules and all(rule is None or callable(rule) for rule in rules)
    if not (isinstance(name, str) and callable(forward) and are_rules):
        raise TypeError("Write Op(name, forward, *rules), with one rule for each input.")
    return (
        UserFunction(forward, f"The forward function of {name!r}"),
        tuple(rule and UserFunction(rule, f"A rule of {name!r}") for rule in rules),
    )


def unguarded(function: Any) -> Function | None:
    return None if function is None else function.function


def checked_keywords(op: Any, args: Sequence[Numeric], params: Params) -> dict[str, Any]:
    """Refuse arguments that an op would misread. Returns keywords that are safe to keep."""
    if not isinstance(op.forward, UserFunction):
        inputs = getattr(op.forward, "nin", None) or (op.on_floats and len(op.rules))
        if inputs and (params or len(args) != inputs):  # NumPy would write into an extra one
            raise TypeError(f"{op.name} takes {inputs} input(s), and no other argument.")
        return params
    if any(getattr(arg, "requires_grad", False) for arg in args[len(op.rules) :]):
        raise TypeError(
            f"Op {op.name!r} has {len(op.rules)} rule(s), but was given more inputs. "
            "Give it one rule for each input, or None for an input with no gradient."
        )
    for name, value in params.items():
        if getattr(value, "requires_grad", False):
            raise TypeError(
                f"No gradient reaches the keyword argument {name!r} of {op.name!r}. "
                "Pass it by position, and give the Op a rule for it."
            )
    return _copies(params)


def _copies(params: Params) -> dict[str, Any]:
    return {name: deepcopy(v) if isinstance(v, _MUTABLE) else v for name, v in params.items()}


def _copy(data: Data) -> Any:
    if isinstance(data, Operand):  # `*=` changes a leaf Tensor in place, but no other operand
        return data if getattr(data, "is_computed", True) else data.copy()  # type: ignore[attr-defined]
    return as_array(data).copy()[()]

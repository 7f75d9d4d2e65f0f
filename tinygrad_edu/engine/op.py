"""An `Op` is a forward function, and one rule of differentiation for each of its inputs.

A rule is `(grad, out, *inputs) -> gradient of one input`. Written with operators and other ops,
the same rule runs on floats, on arrays, on nodes (higher derivatives) and on symbols (formulas
in pictures, and the compiler).
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from math import isfinite
from typing import Any

import numpy as np
from numpy import ndarray

from .arrays import FLOATS, as_array, as_float

Function = Callable[..., Any]
Params = dict[str, Any]

BUILTINS: dict[str, "Builtin"] = {}
_MUTABLE = (ndarray, list, tuple, dict, set)
_FLOATS, _FLOAT_TYPES = frozenset(FLOATS), (np.float32, np.float64)


class Operand:
    """Anything that wants a say when an op is called on it: a node, or a symbol."""

    __slots__ = ()
    precedence = 0  # among the arguments of one call, the highest decides

    @classmethod
    def apply(cls, op: "Op", args: Sequence[Any], params: Params) -> Any:
        raise NotImplementedError


class Op:
    """Your own operation: a name, a forward function, and one rule for each input.

    >>> from tinygrad_edu import Op, Value
    >>> cube = Op("cube", lambda x: x**3, lambda grad, out, x: grad * 3 * x**2)
    >>> x = Value(2.0)
    >>> cube(x).backward()
    >>> x.grad
    12.0

    The functions are handed NumPy numbers or arrays, which they are free to change. Keyword
    arguments of a call go to all of them. `None` in place of a rule marks an input that has no
    gradient, such as a label.
    """

    elementwise = True
    selects = False  # its rules only pass the gradient on, or not, so they cannot make a NaN
    complete = False  # its rules need no help: they undo broadcasting, and let a zero upstream win
    takes_booleans = False
    on_floats: Function | None = None  # a quicker forward, for finite Python floats
    add_into: Function | None = None  # adds the rule's result to a total, in place

    def __init__(self, name: str, forward: Function, *rules: Function | None) -> None:
        if not (isinstance(name, str) and callable(forward) and rules) or not all(
            rule is None or callable(rule) for rule in rules
        ):
            raise TypeError("Write Op(name, forward, *rules), with one rule for each input.")
        self.name = name
        self.forward: Function = _OnCopies(forward, f"The forward function of {name!r}")
        self.rules: tuple[Function | None, ...] = tuple(
            rule and _OnCopies(rule, f"A rule of {name!r}") for rule in rules
        )

    def __call__(self, *args: Any, **params: Any) -> Any:
        kind = type(args[0]) if args else None
        if kind is float and self.on_floats and type(args[-1]) is float:
            try:
                if isfinite(result := self.on_floats(*args)):
                    return result
            except (ArithmeticError, ValueError):
                pass  # Python raises where IEEE has an answer: NumPy gives it, and warns
            return float(self.forward(*args))
        if kind is ndarray and len(args) == 1 and args[0].dtype in _FLOATS:
            return self.forward(*args, **params)
        decider = None
        for arg in args:
            if isinstance(arg, Operand) and (
                decider is None or arg.precedence > decider.precedence
            ):
                decider = arg
        if decider is not None:
            return decider.apply(self, args, params and self.kept(params))
        return self.forward(*self.prepare(args), **params)

    def prepare(self, args: Sequence[Any]) -> Sequence[Any]:
        """Make floats of the arguments. Numbers and booleans follow the arrays' precision."""
        for arg in args:
            if type(arg) is ndarray:
                if arg.dtype not in _FLOATS:
                    break
            elif type(arg) not in _FLOAT_TYPES and not (type(arg) is float and self.on_floats):
                break
        else:
            return args
        args = [as_data(arg) for arg in args]
        numbers = [arg for i, arg in enumerate(args) if self.rules[i : i + 1] != (None,)]
        dtypes = {getattr(arg, "dtype", None) for arg in numbers or args}  # a condition has no say
        dtype = np.float32 if FLOATS[1] in dtypes and FLOATS[0] not in dtypes else np.float64
        for position, arg in enumerate(args):
            if type(arg) is float:
                args[position] = arg if self.on_floats else dtype(arg)
            elif arg.dtype == bool and not self.takes_booleans:
                args[position] = arg.astype(dtype)
        return args

    def kept(self, params: Params) -> Params:
        """The keyword arguments of a call, in a form that later changes do not reach."""
        for name, value in params.items():
            if getattr(value, "requires_grad", False):
                raise TypeError(
                    f"No gradient reaches the keyword argument {name!r} of {self.name!r}. "
                    "Pass it by position, and give the Op a rule for it."
                )
        return _copies(params)

    def rule(self, position: int) -> Function | None:
        """The rule for one input, or None if that input has no gradient."""
        if position >= len(self.rules):
            raise TypeError(
                f"Op {self.name!r} has {len(self.rules)} rule(s), but was given more inputs. "
                "Give it one rule for each input, or None for an input with no gradient."
            )
        return self.rules[position]

    def backward(
        self, position: int, grad: Any, out: Any, operands: Sequence[Any], params: Params
    ) -> Any:
        """Run the rule for one input."""
        return self.rules[position](grad, out, *operands, **params)  # type: ignore[misc]

    def __repr__(self) -> str:
        return self.name


class Builtin(Op):
    """An op of the library. Its functions never change their arguments, so need no copies."""

    def __init__(
        self,
        name: str,
        forward: Function,
        *rules: Function | None,
        on_floats: Function | None = None,
        elementwise: bool = True,
        selects: bool = False,
        takes_booleans: bool = False,
    ) -> None:
        self.name, self.forward, self.rules = name, forward, rules
        self.on_floats = on_floats
        self.elementwise, self.selects, self.takes_booleans = elementwise, selects, takes_booleans
        self.complete = not elementwise or (selects and len(rules) == 1)
        BUILTINS[name] = self

    def kept(self, params: Params) -> Params:
        return params

    def rule(self, position: int) -> Function | None:
        return self.rules[position] if position < len(self.rules) else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _builtin, (self.name,)


def _builtin(name: str) -> Builtin:
    return BUILTINS[name]


def as_data(arg: Any) -> Any:
    """A Python float for a number, and an array for anything else that holds numbers."""
    if isinstance(arg, Operand | np.float32 | np.bool_) or type(arg) is np.float64:
        return arg
    if isinstance(arg, bool):
        return np.bool_(arg)
    return as_float(arg) if isinstance(arg, float | int | np.integer) else as_array(arg)


class _OnCopies:
    """Calls a user's function on copies, so that `grad *= 2` inside it harms no graph."""

    def __init__(self, function: Function, description: str) -> None:
        self.function, self.description = function, description

    def __call__(self, *args: Any, **params: Any) -> Any:
        args = tuple(map(_copy, args))
        result = self.function(*args, **_copies(params))
        if result is None:
            raise TypeError(f"{self.description} returned None. Is a `return` missing?")
        if hasattr(result, "snapshot") and not any(isinstance(arg, Operand) for arg in args):
            if result.requires_grad:
                raise TypeError(
                    f"{self.description} uses a node that is not one of its inputs, and that "
                    "node would get no gradient. Pass it as an input, or use its .data."
                )
            result = result.snapshot()
        result = _copy(result)
        if getattr(result, "dtype", None) == np.bool_:  # booleans would carry no gradient
            return result.astype(np.result_type(np.float32, *(arg.dtype for arg in args)))
        return result


def _copies(params: Params) -> Params:
    return {name: deepcopy(v) if isinstance(v, _MUTABLE) else v for name, v in params.items()}


def _copy(data: Any) -> Any:
    return data if isinstance(data, Operand) else as_array(data).copy()[()]

"""An `Op` is a forward function, and one rule of differentiation for each of its inputs.

A rule is `(grad, out, *inputs) -> gradient of one input`. Written with operators and other ops,
the same rule runs on floats, on arrays, on nodes (higher derivatives) and on symbols (formulas
in pictures, and the compiler).
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .arrays import FLOATS, as_array

Function = Callable[..., Any]
Params = dict[str, Any]

BUILTINS: dict[str, "Builtin"] = {}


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
        decider = None
        for arg in args:
            if isinstance(arg, Operand) and (
                decider is None or arg.precedence > decider.precedence
            ):
                decider = arg
        if decider is not None:
            return decider.apply(self, args, params)
        if self.on_floats is not None and type(args[0]) is float and type(args[-1]) is float:
            try:
                if math.isfinite(result := self.on_floats(*args)):
                    return result
            except (ArithmeticError, ValueError):
                pass  # Python raises where IEEE has an answer: NumPy gives it, and warns
            return float(self.forward(*args))
        return self.forward(*self.prepare(args), **params)

    def prepare(self, args: Sequence[Any]) -> Sequence[Any]:
        """Make floats of the arguments. Numbers and booleans follow the arrays' precision."""
        for arg in args:
            if type(arg) is not np.ndarray or arg.dtype not in FLOATS:
                break
        else:
            return args
        args = [as_data(arg) for arg in args]
        dtypes = {getattr(arg, "dtype", None) for arg in args}
        dtype = np.float32 if FLOATS[1] in dtypes and FLOATS[0] not in dtypes else np.float64
        for position, arg in enumerate(args):
            if type(arg) is float:
                args[position] = arg if self.on_floats else dtype(arg)
            elif arg.dtype == bool and not self.takes_booleans:
                args[position] = arg.astype(dtype)
        return args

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
        takes_booleans: bool = False,
    ) -> None:
        self.name, self.forward, self.rules = name, forward, rules
        self.on_floats = on_floats
        self.elementwise, self.takes_booleans = elementwise, takes_booleans
        BUILTINS[name] = self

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
    return float(arg) if isinstance(arg, float | int | np.integer) else as_array(arg)


class _OnCopies:
    """Calls a user's function on copies, so that `grad *= 2` inside it harms no graph."""

    def __init__(self, function: Function, description: str) -> None:
        self.function, self.description = function, description

    def __call__(self, *args: Any, **params: Any) -> Any:
        result = self.function(*map(_copy, args), **params)
        if result is None:
            raise TypeError(f"{self.description} returned None. Is a `return` missing?")
        return _copy(result)


def _copy(data: Any) -> Any:
    return data if isinstance(data, Operand) else as_array(data).copy()[()]

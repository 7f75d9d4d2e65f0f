"""An `Op` is a forward function, and one rule of differentiation for each of its inputs.

A rule is `(grad, out, *inputs) -> gradient of one input`. Written with operators and other ops,
the same rule runs on floats, on arrays, on nodes (higher derivatives) and on symbols (formulas
in pictures, and the compiler).
"""

from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any

from .operands import OnCopies, Operand, copies, prepare

Function = Callable[..., Any]
Params = dict[str, Any]

Numeric = Any  # a float, an array, a node or a symbol

BUILTINS: dict[str, "Builtin"] = {}
ACTIVATIONS: dict[str, "Builtin"] = {}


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

    # What the library's own ops can declare, mostly so that the engine can skip work.
    elementwise = True  # it broadcasts, and each output depends on the inputs in its own place
    selects = False  # its rules only pass the gradient on, or not, so they cannot make a NaN
    complete = False  # its rules need no help: they undo broadcasting, and let a zero upstream win
    takes_booleans = False  # else they become 0.0 and 1.0 first
    activation = ""  # "saturates", "dies", "flat" or "unbounded", if it is an activation
    arity = 0  # its number of inputs, if `forward` would not check that
    on_floats: Function | None = None  # a quicker forward, for finite Python floats
    add_into: Function | None = None  # adds the rule's result to a total, in place

    def __init__(self, name: str, forward: Function, *rules: Function | None) -> None:
        if not (isinstance(name, str) and callable(forward) and rules) or not all(
            rule is None or callable(rule) for rule in rules
        ):
            raise TypeError("Write Op(name, forward, *rules), with one rule for each input.")
        self.name = name
        self.forward: Function = OnCopies(forward, f"The forward function of {name!r}")
        self.rules: tuple[Function | None, ...] = tuple(
            rule and OnCopies(rule, f"A rule of {name!r}") for rule in rules
        )

    def __call__(self, *args: Any, **params: Any) -> Any:
        if self.arity and (len(args) != self.arity or params):  # NumPy would write into an extra
            raise TypeError(f"{self.name} takes {self.arity} input(s), and no other argument.")
        if self.on_floats and args and type(args[0]) is float and type(args[-1]) is float:
            try:
                if isfinite(result := self.on_floats(*args)):
                    return result
            except (ArithmeticError, ValueError):
                pass  # Python raises where IEEE has an answer: NumPy gives it, and warns
            return float(self.forward(*args))
        decider = None
        for arg in args:
            if isinstance(arg, Operand) and (
                decider is None or arg.precedence > decider.precedence
            ):
                decider = arg
        if decider is None:  # plain data, so there is nothing to record
            return self.forward(*self.prepare(args), **params)
        return decider.apply(self, args, params and self.kept(params))

    prepare = prepare

    def kept(self, params: Params) -> Params:
        """The keyword arguments of a call, in a form that later changes do not reach."""
        for name, value in params.items():
            if getattr(value, "requires_grad", False):
                raise TypeError(
                    f"No gradient reaches the keyword argument {name!r} of {self.name!r}. "
                    "Pass it by position, and give the Op a rule for it."
                )
        return copies(params)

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
        activation: str = "",
    ) -> None:
        self.name, self.forward, self.rules = name, forward, rules
        self.on_floats, self.arity = on_floats, getattr(forward, "nin", 0)
        self.elementwise, self.selects, self.takes_booleans = elementwise, selects, takes_booleans
        self.complete = not elementwise or (selects and len(rules) == 1)
        self.activation = activation
        BUILTINS[name] = self
        if activation:
            ACTIVATIONS[name] = self

    def kept(self, params: Params) -> Params:
        return params

    def rule(self, position: int) -> Function | None:
        return self.rules[position] if position < len(self.rules) else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _builtin, (self.name,)


def _builtin(name: str) -> Builtin:
    return BUILTINS[name]

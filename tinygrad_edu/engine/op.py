"""An op is a forward function, and one rule of differentiation for each of its inputs.

A rule is `(grad, out, *inputs) -> gradient of one input`. `grad` is the upstream gradient, which
arrives at the op's result `out`, and the rule multiplies it by the local derivative.
`Numeric` is a float, an array or a node: the same rule runs on them all.
"""

from collections.abc import Sequence
from typing import Any

from .data import (
    Function,
    Numeric,
    Params,
    checked_keywords,
    compute,
    guarded,
    recorder_among,
    unguarded,
)


class Op:
    """Your own operation: a name, a forward function, and one rule for each input.

    >>> from tinygrad_edu import Op, Value
    >>> cube = Op("cube", lambda x: x**3, lambda grad, out, x: grad * 3 * x**2)
    >>> x = Value(2.0)
    >>> cube(x).backward()
    >>> x.grad
    12.0

    The functions get copies of the numbers, and the keyword arguments of the call. `None` in
    place of a rule marks an input that has no gradient, such as a label.
    """

    # What a row of ops.py may also state. Backpropagation needs none of it.
    on_floats: Any = None  # a faster forward function, for Python floats
    notation = ""  # its operator or symbol in a formula, such as + or σ
    activation = ""  # for an activation: "saturates", "dies", "flat" or "unbounded"
    elementwise = True  # each output depends only on the inputs at its own position
    takes_booleans = False  # if not, booleans become 0.0 and 1.0 first
    bounded_slope = False  # its slope is never infinite
    domain_edge = True  # its slope can be infinite where its value is finite, as √x at 0
    is_product = False  # its result does not depend on one factor where the other is 0

    def __init__(self, name: str, forward: Function, *rules: Function | None) -> None:
        self.name = name
        self.forward, self.rules = guarded(name, forward, rules)  # they will run on copies

    def __call__(self, *args: Numeric, **params: Any) -> Numeric:
        """On numbers and arrays, only compute. On nodes, also record the call in a new node."""
        if params or len(args) != len(self.rules):
            params = checked_keywords(self, args, params)
        recorder = recorder_among(args)  # the Value or Tensor among them, if there is one
        if recorder is None:
            return compute(self, args, params)
        return recorder.apply(self, args, params)

    def rule(self, position: int) -> Function | None:
        """The rule for one input, or None if that input has no gradient."""
        return self.rules[position] if position < len(self.rules) else None

    def backward(
        self,
        position: int,
        grad: Numeric,
        out: Numeric,
        operands: Sequence[Numeric],
        params: Params,
    ) -> Numeric:
        """Run the rule for one input."""
        return self.rules[position](grad, out, *operands, **params)

    def __reduce__(self) -> tuple[Any, ...]:  # pickle stores the arguments of __init__
        return Op, (self.name, *map(unguarded, (self.forward, *self.rules)))

    def __repr__(self) -> str:
        return self.name


BUILTINS: dict[str, "Builtin"] = {}
ACTIVATIONS: dict[str, "Builtin"] = {}


class Builtin(Op):
    """An op of the library. Its functions never change their arguments, so they get no copies."""

    domain_edge = False  # unless its row says so

    def __init__(self, name: str, forward: Function, *rules: Function | None, **facts: Any) -> None:
        self.name, self.forward, self.rules = name, forward, rules
        for fact, value in facts.items():
            setattr(self, fact, value)
        BUILTINS[name] = self
        if self.activation:
            ACTIVATIONS[name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return builtin, (self.name,)


def builtin(name: str) -> Builtin:
    return BUILTINS[name]

"""`Value`: one number, and how it was made. With op.py and ops.py, this is scalar backpropagation.

Each op that runs on Values records its inputs in its result, and so builds a graph. `backward`
walks that graph from the result to the leaves, and applies the chain rule on each edge.
The rare cases (an array as an input, ∞ and NaN) go to the general code for Tensors.
"""

from collections.abc import Sequence
from math import isfinite

from . import ops
from .mixing import general_pass_in_rare_cases, general_record, require_no_nan
from .op import Numeric, Op, Params
from .recording import is_recording
from .scalar_node import NO_INPUT, ScalarNode, as_constant, as_number

empty = object.__new__  # makes an object without running its __init__


class Value(ScalarNode):
    """A number that records the ops applied to it.

    >>> from tinygrad_edu import Value
    >>> x = Value(2.0)
    >>> y = 3 * x * x
    >>> y.backward()
    >>> x.grad
    12.0
    """

    # Slots, in place of a dict, keep a large graph small and fast. The base class has those for
    # `op`, `result` and `label`, and what Python expects of a number, such as comparisons.
    __slots__ = (  # noqa: RUF023
        "number",  # what users read and write as `.data`
        "grad",
        "left",  # the op's first input, or None if that was a plain number
        "right",  # likewise its second
        "x",  # the number in the first input, when the op ran
        "y",  # the number in the second, or None for an op of one input
    )

    def __init__(self, data: Numeric, label: str = "", *others: object) -> None:
        if type(data) is not float or type(label) is not str or others:
            data = as_number(data, label, others)
        self.number, self.grad, self.label = data, 0.0, label
        self.op = self.left = self.right = self.result = None  # a leaf: no op made it

    def __add__(self, other: Numeric) -> "Value":
        return record(ops.add, self, other)

    def __sub__(self, other: Numeric) -> "Value":
        return record(ops.sub, self, other)

    def __mul__(self, other: Numeric) -> "Value":
        return record(ops.mul, self, other)

    def __truediv__(self, other: Numeric) -> "Value":
        return record(ops.div, self, other)

    def __pow__(self, other: Numeric) -> "Value":
        return record(ops.power, self, other)

    @classmethod
    def apply(cls, op: Op, args: Sequence[Numeric], params: Params) -> Numeric:
        """Every other op arrives here, as in `x.exp()`, `2 * x` or `maximum(x, y)`."""
        if op.on_floats is not None:
            return record(op, *args)
        return general_record(Value, op, args, params)

    @general_pass_in_rare_cases
    def backward(self) -> None:
        """Add this value's gradient to the `.grad` of every leaf that it was made from."""
        # ∂self/∂node for each node, summed over the paths found so far
        total = dict.fromkeys(topological_order(self), 0.0)
        total[self] = 1.0
        # In reverse order, a node comes after all its uses, so its total is complete.
        for node, upstream in reversed(total.items()):
            if node.op is None:
                continue
            rules = node.op.rules
            # A node that is used twice affects the result along two paths, so we add: +=
            if node.y is None:  # an op of one input
                total[node.left] += rules[0](upstream, node.result, node.x)
                continue
            if node.left is not None:
                total[node.left] += rules[0](upstream, node.result, node.x, node.y)
            if node.right is not None:
                total[node.right] += rules[1](upstream, node.result, node.x, node.y)
        require_no_nan(total)  # a NaN is a rare case: the pass for Tensors then starts afresh
        for node, grad in total.items():
            if node.op is None:
                node.grad = (node.grad or 0.0) + grad  # a leaf adds up all passes, until zero_grad
            else:
                node.grad = grad

    def detach(self) -> "Value":
        """The same number in a new leaf. No gradient passes from it to this value."""
        return Value.constant(self.number, self.label)


def record(op: Op, a: Numeric, b: Numeric = NO_INPUT) -> Value:
    """Run an op on one or two inputs, Values or plain numbers. The result records the call."""
    left = a if isinstance(a, Value) else None  # a plain number gets no gradient
    right = b if isinstance(b, Value) else None
    x = as_constant(a) if left is None else left.number
    y = as_constant(b) if right is None else right.number
    forward = op.on_floats
    try:
        result = forward(x) if b is NO_INPUT else forward(x, y)
    except (ArithmeticError, TypeError, ValueError):
        result = None
    if type(result) is not float or not isfinite(result):  # an array, or ∞ or NaN, as from 1 / 0
        return general_record(Value, op, (a,) if b is NO_INPUT else (a, b), {})
    node = empty(Value)
    node.number = node.result = result  # users may change the first, so the rules read the second
    node.grad, node.label = 0.0, ""
    if is_recording():
        node.op, node.left, node.right = op, left, right
        node.x, node.y = x, y  # likewise, a later change of an input's `.data` does no harm
    else:  # under `no_grad`
        node.op = node.left = node.right = None
    return node


def topological_order(root: Value) -> list[Value]:
    """Every node that `root` was made from, each after its inputs, and `root` last.

    It is a depth-first search with its own stack, because recursion would fail on a deep graph.
    """
    nodes, waiting = [], []
    seen: set[Value | None] = {None}  # None stands for a missing input, which is never visited
    node = root
    while True:
        if node.left not in seen:
            waiting.append(node)
            node = node.left
        elif node.right not in seen:
            waiting.append(node)
            node = node.right
        else:  # both inputs are in the list, so this node may follow
            nodes.append(node)
            seen.add(node)
            if node is root:
                return nodes
            node = waiting.pop()

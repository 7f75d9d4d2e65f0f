"""Derivatives of functions: `grad`, `value_and_grad`, `jacobian` and `hessian`.

Numbers and arrays go in and come out. Given a node, or called inside one another, they run the
rules on nodes, so that the gradient is itself a graph and can be differentiated again.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays.shapes import gathered, stack
from .data.conversion import as_array
from .graph import Totals, order, pass_back
from .node import Node
from .op import Function
from .ops import identity
from .recording import mode, switched
from .tensor import Tensor
from .value import Value, as_value

Argnums = int | Sequence[int]


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives the gradient of `f`, which must return one number.

    >>> from tinygrad_edu import grad
    >>> grad(lambda x: x**3)(2.0), grad(grad(lambda x: x**3))(2.0)
    (12.0, 12.0)

    `argnums` picks the argument, or a tuple of them. An argument may also be a dict, list or
    tuple of arrays; its gradient then has the same structure.
    """
    both = value_and_grad(f, argnums)
    return lambda *args, **kwargs: both(*args, **kwargs)[1]


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """Like `grad`, but the function returns the pair (value of `f`, gradient)."""

    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call = _Call(f, argnums, args, kwargs)
        if call.out.shape:
            raise ValueError(
                f"grad needs a function that returns one number, but got shape {call.out.shape}. "
                "Sum its result, or use jacobian."
            )
        totals = call.gradients(np.ones((), call.out.dtype))
        return call.leave(call.out), call.each_variable(lambda x: totals[x])

    return both


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives every ∂f/∂x, in an array of shape `f(x).shape + x.shape`.

    >>> from tinygrad_edu import jacobian
    >>> jacobian(lambda x: x * x)([1.0, 2.0])
    array([[2., 0.],
           [0., 4.]])
    """

    def matrix(*args: Any, **kwargs: Any) -> Any:
        call = _Call(f, argnums, args, kwargs)
        rows = []
        for element in np.ndindex(call.out.shape):  # one backward pass for each output
            seed = np.zeros(call.out.shape, call.out.dtype)
            seed[element] = 1
            rows.append(call.gradients(seed))

        def block(x: Tensor) -> Any:
            shape = call.out.shape + x.shape
            return stack([row[x] for row in rows]).reshape(shape) if rows else np.zeros(shape)

        return call.each_variable(block)

    return matrix


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives every second derivative of `f`: the Jacobian of its Jacobian.

    >>> from tinygrad_edu import hessian
    >>> hessian(lambda x: x[0] ** 2 * x[1])([1.0, 3.0])
    array([[6., 2.],
           [2., 0.]])
    """
    if isinstance(argnums, int):
        return jacobian(jacobian(f, argnums), argnums)
    rows = [jacobian(jacobian(f, argnum), argnums) for argnum in argnums]
    return lambda *args, **kwargs: tuple(row(*args, **kwargs) for row in rows)


class _Call:
    """One run of `f`, with fresh nodes in place of the arguments to differentiate by."""

    def __init__(self, f: Function, argnums: Argnums, args: Sequence[Any], kwargs: Any) -> None:
        self.variables: list[Tensor] = []
        self.returns_nodes = mode.differentiating or _holds(args, Node)
        self.returns_values = _holds(args, Value) and not _holds(args, Tensor)
        args = list(args)
        positions = [argnums] if isinstance(argnums, int) else list(argnums)
        if not all(-len(args) <= position < len(args) for position in positions):
            raise TypeError(f"argnums is {argnums}, but the call has {len(args)} argument(s).")
        with switched("recording", True), switched("differentiating", True):
            for position in {position % len(args) for position in positions}:
                args[position] = _map(self._variable, args[position])
            out = f(*args, **kwargs)
            if out is None or isinstance(out, dict):
                raise TypeError(
                    f"The function must return a number or an array, not {type(out).__name__}. "
                    "For hessian, its argument too must be a number or an array."
                )
            out = gathered(out)
            self.out = out if isinstance(out, Tensor) else Tensor.apply(identity, [out], {})
        chosen = tuple(args[position] for position in positions)
        self.chosen = chosen[0] if isinstance(argnums, int) else chosen

        # Walk only the nodes between the variables and the result.
        self.wanted = set(self.variables)
        self.nodes = []
        for node in order(self.out, lambda node: () if node in self.wanted else node.sources):
            if node not in self.wanted and any(s in self.wanted for s in node.sources):
                self.wanted.add(node)
                self.nodes.append(node)

    def _variable(self, arg: Any) -> Tensor:
        if not (isinstance(arg, Node) and arg.requires_grad):
            leaf = arg.detach() if isinstance(arg, Tensor) else Tensor(arg)
            arg = leaf.astype(float) if leaf.dtype == bool else leaf
            arg.requires_grad = True
        # A node of its own keeps this variable apart from other uses of the same argument.
        self.variables.append(Tensor.apply(identity, [arg], {}))
        return self.variables[-1]

    @np.errstate(all="ignore")
    def gradients(self, seed: Any) -> Totals:
        totals: Totals = {self.out: Tensor.constant(seed) if self.returns_nodes else seed}
        sums: set[Any] = set()
        for node in reversed(self.nodes):
            out, operands = node.result, node.operands
            if self.returns_nodes:
                out, operands = _as_node(node, out), list(map(_as_node, node.sources, operands))
                totals[node] = _as_tensor(totals[node])
            sources = [source if source in self.wanted else None for source in node.sources]
            pass_back(node, sources, out, operands, totals, sums)
        return {x: totals[x] if x in totals else np.zeros(x.shape, x.dtype) for x in self.variables}

    def each_variable(self, derivative: Function) -> Any:
        def result(x: Tensor) -> Any:
            found = _as_tensor(derivative(x))
            return self.leave(found if found.dtype == x.dtype else found.astype(x.dtype))

        return _map(result, self.chosen)

    def leave(self, tensor: Tensor) -> Any:
        """A result in the form that the caller expects."""
        if not self.returns_nodes:
            return np.array(tensor.snapshot()) if tensor.shape else tensor.item()
        if self.returns_values and not tensor.shape:
            return as_value(identity(tensor))
        return tensor


def _as_tensor(data: Any) -> Tensor:
    return data if isinstance(data, Tensor) else Tensor.constant(data)


def _as_node(source: Any, data: Any) -> Any:
    """A Tensor that holds `data` as an op saw it, and passes its gradient on to `source`."""
    if source is None:
        return data
    if isinstance(source, Tensor) and source.op is not None:
        return source
    stand_in = Tensor.apply(identity, [source], {})
    stand_in.assign(np.float64(data) if type(data) is float else data)  # a leaf may have moved
    return stand_in


def _holds(structure: Any, kind: type) -> bool:
    if isinstance(structure, dict):
        return _holds(list(structure.values()), kind)
    if isinstance(structure, list | tuple):
        return any(_holds(item, kind) for item in structure)
    return isinstance(structure, kind)


def _map(function: Function, structure: Any) -> Any:
    """Apply `function` to each array in a structure. Lists of plain numbers count as arrays."""
    if isinstance(structure, dict):
        return {key: _map(function, item) for key, item in structure.items()}
    if isinstance(structure, list | tuple) and _holds(structure, np.ndarray | Node | dict):  # type: ignore[arg-type]
        items = [_map(function, item) for item in structure]
        return getattr(structure, "_make", type(structure))(items)  # _make: a named tuple
    return function(structure if isinstance(structure, Node) else as_array(structure))

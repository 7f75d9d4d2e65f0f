"""Derivatives of functions: `grad`, `value_and_grad`, `jacobian` and `hessian`.

Numbers and arrays go in and come out. If the function depends on a node that needs a gradient, as
an argument or otherwise, the rules run on nodes. The gradient is then a graph, and can itself be
differentiated.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import gathered, stack
from .batch_values import DataTensor, as_value
from .data import data_of, nested
from .domain_edges import gradients
from .graph import Totals, along_edge, contribution, order
from .interop import Node
from .op import Function, Numeric
from .ops import identity
from .recording import DIFFERENTIATING, RECORDING, UPDATING, Switched, is_recording
from .tensor import Tensor
from .value import Value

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

    def __init__(self, f: Function, argnums: Argnums, args: Sequence[Numeric], kwargs: Any) -> None:
        self.variables: list[Tensor] = []
        given = [leaf for _, leaf in nested.leaves((args, kwargs)) if isinstance(leaf, Node)]
        args = list(args)
        positions = [argnums] if isinstance(argnums, int) else list(argnums)
        if not all(-len(args) <= position < len(args) for position in positions):
            raise TypeError(f"argnums is {argnums}, but the call has {len(args)} argument(s).")
        with Switched({RECORDING: True, UPDATING: False, DIFFERENTIATING: True}):
            for position in {position % len(args) for position in positions}:
                args[position] = nested.map_leaves(self._variable, args[position], _parts)
            self.out = _as_result(f(*args, **kwargs))
        chosen = tuple(args[position] for position in positions)
        self.chosen = chosen[0] if isinstance(argnums, int) else chosen

        # Walk only the nodes between the variables and the result.
        self.wanted = set(self.variables)
        self.nodes, captured = [], []
        for node in order(self.out, lambda node: () if node in self.wanted else node.sources):
            if node not in self.wanted and any(s in self.wanted for s in node.sources):
                self.wanted.add(node)
                self.nodes.append(node)
            elif node.op is None and node.requires_grad and is_recording():
                captured.append(node)  # a parameter, which plain numbers would cut off
        self.returns_nodes = DIFFERENTIATING.get() or bool(given or captured)
        self.returns_values = {isinstance(node, Value) for node in given or captured} == {True}

    def _variable(self, path: nested.Path, arg: Numeric) -> Tensor:
        if not (isinstance(arg, Node) and arg.requires_grad):
            arg = DataTensor(data_of(arg), requires_grad=True, label=getattr(arg, "label", ""))
        # A node of its own keeps this variable apart from other uses of the same argument.
        self.variables.append(Tensor.apply(identity, [arg], {}))
        return self.variables[-1]

    def gradients(self, seed: Numeric) -> Totals:
        seed = Tensor.constant(seed) if self.returns_nodes else seed
        totals = gradients(self.nodes, seed, self._edge) if self.nodes else {self.out: seed}
        return {x: totals[x] if x in totals else np.zeros(x.shape, x.dtype) for x in self.variables}

    def _edge(self, node: Node, position: int, upstream: Numeric) -> Numeric:
        if node.sources[position] not in self.wanted:
            return None
        if not self.returns_nodes:
            return along_edge(node, position, upstream)
        operands: Any = _OperandNodes(node)
        out = _as_node(node, node.result)
        return contribution(node.op, position, _as_tensor(upstream), out, operands, node.params)

    def each_variable(self, derivative: Function) -> Any:
        def result(path: nested.Path, x: Tensor) -> Any:
            found = _as_tensor(derivative(x))
            return self.leave(found if found.dtype == x.dtype else found.astype(x.dtype))

        return nested.map_leaves(result, self.chosen)

    def leave(self, tensor: Tensor) -> Any:
        """A result in the form that the caller expects."""
        if not self.returns_nodes:
            return np.array(tensor.snapshot()) if tensor.shape else float(tensor.snapshot())
        if self.returns_values and not tensor.shape:
            return as_value(identity(tensor))
        return tensor


def _parts(item: Any) -> Any:
    """A list of plain numbers is one array. Any other container is taken apart."""
    if isinstance(item, list | tuple):
        is_structure = any(
            isinstance(part, np.ndarray | Node | dict) or _parts(part) is not None for part in item
        )
        return nested.children(item) if is_structure else None
    return nested.children(item)


def _as_result(out: Numeric) -> Tensor:
    if out is None or isinstance(out, dict):
        raise TypeError(
            f"The function must return a number or an array, not {type(out).__name__}. "
            "For hessian, its argument too must be a number or an array."
        )
    out = gathered(out)
    return out if isinstance(out, Tensor) else Tensor.apply(identity, [out], {})


def _as_tensor(data: Numeric) -> Tensor:
    return data if isinstance(data, Tensor) else Tensor.constant(data)


class _OperandNodes:
    """The operands of a node, as nodes. Each is made when it is read: a join has thousands."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def __getitem__(self, position: int) -> Numeric:
        return _as_node(self.node.sources[position], self.node.operands[position])


def _as_node(source: Any, data: Numeric) -> Numeric:
    """A Tensor that holds `data` as an op saw it, and passes its gradient on to `source`."""
    if source is None:
        return data
    if isinstance(source, Tensor) and source.op is not None:
        return source
    return Tensor.record(identity, [source], [data], {})  # a leaf may have moved since

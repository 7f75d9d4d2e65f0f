"""`Tensor`: an array, and how it was made. It is the idea of value.py, on whole arrays."""

from collections.abc import Sequence

from ..other_spellings import answers_keywords
from . import ops
from .arrays import gathered
from .data import Data, DType, Operand, run, snapshot
from .domain_edges import gradients
from .graph import order
from .interop import ArrayNode, Node, checked_seed, new_leaf_data
from .op import Numeric, Op, Params
from .recording import is_recording


class Tensor(ArrayNode):
    """An array that records the ops applied to it, if it or any input requires a gradient.

    >>> from tinygrad_edu import Tensor
    >>> w = Tensor([1.0, -2.0], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> w.grad
    array([ 2., -4.])

    `data` is copied. It becomes float64, unless it came as float32 or `dtype` says so. Booleans
    stay booleans, to serve as a mask, unless they require a gradient.
    """

    # The base class adds what Python and NumPy expect of an array: operators, indexing, `.data`.
    __slots__ = ()

    def __init__(
        self,
        data: Data,
        requires_grad: bool = False,
        label: str = "",
        dtype: DType = None,
    ) -> None:
        self.become_leaf(new_leaf_data(data, requires_grad, dtype), label)
        self.requires_grad = self._was_trainable = bool(requires_grad)

    @staticmethod
    def constant(data: Numeric, label: str = "") -> "Tensor":
        """A leaf that needs no gradient, around an array that nothing else will change."""
        tensor = object.__new__(Tensor)
        tensor.become_leaf(data, label)
        return tensor

    @staticmethod
    def record(
        op: Op, inputs: list[Node | None], operands: Sequence[Numeric], params: Params
    ) -> "Tensor":
        """Run an op on `operands`, the data of its `inputs`. The result records the call."""
        node = Tensor.constant(run(op, operands, params))
        sources = inputs.copy()
        for position, source in enumerate(inputs):
            if source is not None and source.requires_grad and op.rule(position):
                node.requires_grad = is_recording()
            else:  # a plain number, a constant, or an input with no rule, such as an index
                sources[position] = None
        if node.requires_grad:
            node.op, node.sources, node.operands, node.params = op, sources, operands, params
        return node

    @answers_keywords
    def backward(self, upstream: Numeric = None) -> None:
        """Add this tensor's gradient to the `.grad` of every leaf that requires one.

        A tensor of several numbers needs `upstream`: the gradient that arrives at it.
        """
        seed = checked_seed(self, upstream)
        for node, grad in gradients(order(self), seed).items():
            node.receive(grad)


def as_tensor(data: Data) -> Tensor:
    """A Tensor from a Tensor, a Value, nested lists of them, or plain data. Gradients pass."""
    if isinstance(data, Tensor):
        return data
    data = gathered(data)
    if isinstance(data, Operand):
        return data if isinstance(data, Tensor) else Tensor.apply(ops.identity, [data], {})
    return Tensor.constant(snapshot(data))

"""Machine code keeps gradients and the optimiser's state to itself, so Python must not read them.

While a step is traced, they are replaced by objects that raise `HiddenState` on any use.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from ...engine import ArrayMethods, Node, Value
from ...optim import Optimizer


class HiddenState(Exception):
    """The step is not the same function each time, so the engine has to take it."""


class _HiddenGradient(ArrayMethods):
    precedence = 100  # ops dispatch to its `apply`, whatever their other arguments are

    def __init__(self, leaf: Node) -> None:
        self.shape, self.dtype = leaf.shape, getattr(leaf, "dtype", None)

    @classmethod
    def apply(cls, *args: object, **kwargs: object) -> NoReturn:
        raise HiddenState("the step reads a .grad")

    on_data = __array__ = __float__ = __bool__ = apply


class _HiddenOptimizerState(Mapping):
    def __len__(self, *args: object) -> NoReturn:
        raise HiddenState("the step reads optimizer.state")

    __getitem__ = __iter__ = __len__


@contextmanager
def hiding_gradient(leaves: Sequence[Node]) -> Iterator[None]:
    """Use it inside `holding`, which puts the real gradients back."""
    hidden = {leaf: _HiddenGradient(leaf) for leaf in leaves}
    for leaf, grad in hidden.items():
        if isinstance(leaf, Value):
            leaf.grad = grad
        else:
            leaf.receive(grad)
    yield
    if any(leaf.peek_grad() is not grad for leaf, grad in hidden.items()):
        raise HiddenState("the step itself changes a .grad")


@contextmanager
def hiding_state(optimizer: Optimizer) -> Iterator[None]:
    states: list[Any] = optimizer.state
    real = states.copy()
    try:
        states[:] = [_HiddenOptimizerState()] * len(real)
        yield
    finally:
        states[:] = real

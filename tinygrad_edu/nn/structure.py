"""Find the layers of a network in its modules."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..engine import Node, nested
from .layers import Linear, Sequential
from .module import Module
from .neurons import MLP, Layer, Neuron


def layers_of(network: Module, open_own: bool = False) -> list[Any]:
    """The layers of a module, from the input to the output. Activation modules are among them.

    >>> from tinygrad_edu import nn
    >>> layers_of(nn.Sequential(nn.Sequential(nn.Linear(2, 3), nn.Tanh()), nn.Linear(3, 1)))
    [Linear(2, 3), Tanh(), Linear(3, 1)]

    Only `forward` knows the order in which a user's own module runs its parts, so that module
    is one layer. With `open_own`, its modules and bare parameters are listed in its place, in
    the order of their assignment.
    """
    opened: set[int] = set()  # a module may refer back to its owner

    def walk(part: Any) -> Iterator[Any]:
        children: Iterable[Any]
        if is_standard(part, Sequential):
            children = part
        elif is_standard(part, MLP):
            children = part.layers
        elif open_own and _is_container(part, outermost=part is network):
            children = [] if id(part) in opened else _attributes(part)
        else:
            yield part
            return
        opened.add(id(part))
        for child in children:
            yield from walk(child)

    return list(walk(network))


def is_standard(module: object, *kinds: type[Module]) -> bool:
    """Whether `module` computes what one of `kinds` does. A subclass may have its own `forward`."""
    return any(isinstance(module, kind) and type(module).forward is kind.forward for kind in kinds)


def _attributes(module: Module) -> list[Module | Node]:
    """The modules and the leaves that a module holds, inside lists and dicts too."""
    items = (item for _, item in nested.leaves(vars(module)))
    return [x for x in items if isinstance(x, Module) or (isinstance(x, Node) and x.op is None)]


def _is_container(part: object, outermost: bool) -> bool:
    """A container holds other modules, or is a whole network written with bare parameters."""
    if not isinstance(part, Module) or isinstance(part, Layer | Linear | Neuron):
        return False
    return outermost or any(isinstance(item, Module) for item in _attributes(part))

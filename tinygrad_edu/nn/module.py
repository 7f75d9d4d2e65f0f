"""`Module`: a function with parameters."""

from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from ..engine import Node, as_array


class ParameterName(str):
    """A label that a module gave, such as `layers.0.weight`. An outer module may replace it."""

    __slots__ = ()


class Module:
    """Base class of networks. Calling a module runs its `forward`.

    Its parameters are the leaves that need a gradient among its attributes, inside lists and
    dicts too, and those of the modules found there.

    >>> from tinygrad_edu import Value, nn
    >>> class Line(nn.Module):
    ...     def __init__(self):
    ...         self.w, self.b = Value(2.0), Value(1.0)
    ...     def forward(self, x):
    ...         return self.w * x + self.b
    >>> Line()(3.0).data, [name for name, p in Line().named_parameters()]
    (7.0, ['w', 'b'])
    """

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        for path, leaf in _leaves(value, name, (id(self),)):
            if leaf.requires_grad and (not leaf.label or isinstance(leaf.label, ParameterName)):
                leaf.label = ParameterName(path)

    def named_parameters(self) -> list[tuple[str, Any]]:
        """Each parameter once, with its path, as in `("0.weight", tensor)`."""
        names: dict[Node, str] = {}
        for name, leaf in _leaves(self):
            if leaf.requires_grad:
                names.setdefault(leaf, name)
        return [(name, parameter) for parameter, name in names.items()]

    def parameters(self) -> list[Any]:
        """Each parameter once."""
        return [parameter for _, parameter in self.named_parameters()]

    def zero_grad(self) -> None:
        for parameter in self.parameters():
            parameter.zero_grad()

    def state_dict(self) -> dict[str, np.ndarray]:
        """A copy of every leaf's data by name, frozen ones included."""
        return {name: np.array(leaf.snapshot()) for name, leaf in _leaves(self)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take the data from a `state_dict`. If any of it does not fit, nothing changes."""
        leaves = dict(_leaves(self))
        missing = [name for name in leaves if name not in state]
        extra = [name for name in state if name not in leaves]
        problems = [f"they lack {_some(missing)}"] if missing else []
        problems += [f"the module has no {_some(extra)}"] if extra else []
        arrays = {name: as_array(state[name]) for name in leaves if name in state}
        problems += [
            f"{name!r} has shape {array.shape}, but the module's has {leaves[name].shape}"
            for name, array in arrays.items()
            if array.shape != leaves[name].shape
        ]
        if problems:
            raise ValueError(
                f"These weights are for another architecture: {'; '.join(problems[:4])}. "
                "Build the module with the layers and sizes that they were saved from."
            )
        for name, array in arrays.items():
            leaves[name].assign(array.copy())


def _leaves(item: Any, path: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    if isinstance(item, Node):
        if item.op is None:
            yield path, item
        return
    if id(item) in above:  # a module may refer back to its owner
        return
    if isinstance(item, Module | dict):
        children: Any = (vars(item) if isinstance(item, Module) else item).items()
    elif isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.dtype == object):
        children = enumerate(item)
    else:
        return
    for name, child in children:
        yield from _leaves(child, f"{path}.{name}" if path else str(name), (*above, id(item)))


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:3])) + (f" and {len(names) - 3} more" if names[3:] else "")


def positive_count(name: str, number: Any) -> int:
    if not isinstance(number, Integral) or isinstance(number, bool) or int(number) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, but is {number!r}.")
    return int(number)

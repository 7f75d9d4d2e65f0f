"""`Module`: a function with parameters."""

import inspect
from collections.abc import Mapping
from types import FunctionType
from typing import Any, Self

import numpy as np

from ..engine import Node
from ..other_spellings import answers_spellings_of
from .contents import Container, is_parameter, load_state, modules_in, name_of, state_of, walk
from .side_effects import Buffer, watched
from .untrained import (
    noting_contents,
    refusing_old_results,
    require_no_class_parameter,
    require_no_lost_parameter,
)


class ParameterName(str):
    """A label that a module gave, such as `layers.0.weight`. An outer module may replace it."""

    __slots__ = ()


@answers_spellings_of("Module")
class Module(Container):
    """Base class of networks. Calling a module runs its `forward`.

    Its parameters are the leaves that need a gradient among its attributes, inside lists and
    dicts too, and those of the modules found there. One that you freeze stays a parameter.

    >>> from tinygrad_edu import Value, nn
    >>> class Line(nn.Module):
    ...     def __init__(self):
    ...         self.w, self.b = Value(2.0), Value(1.0)
    ...     def forward(self, x):
    ...         return self.w * x + self.b
    >>> Line()(3.0).data, [name for name, p in Line().named_parameters()]
    (7.0, ['w', 'b'])
    """

    training = True  # dropout and batch norm behave in one way in training, and in another after

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        require_no_class_parameter(cls)
        methods = {name: f for name, f in vars(cls).items() if isinstance(f, FunctionType)}
        if "__init__" in methods:
            cls.__init__ = noting_contents(methods["__init__"])  # type: ignore[method-assign]
        if not cls.__module__.startswith(f"{__package__}."):
            for name in {"forward", "__call__"} & methods.keys():
                setattr(cls, name, refusing_old_results(watched(methods[name])))

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        if isinstance(old, Buffer) and not isinstance(value, Buffer):
            old.data = value
            return
        super().__setattr__(name, value)
        for path, item in walk(value, (name,), skip=[id(self)]):
            is_new_leaf = isinstance(item, Node) and item.requires_grad and not item.is_computed
            if is_new_leaf and (not item.label or isinstance(item.label, ParameterName)):
                item.label = ParameterName(name_of(path))

    def named_parameters(self) -> list[tuple[str, Any]]:
        """Each parameter once, with its path, as in `("0.weight", tensor)`."""
        names: dict[Node, str] = {}
        others = []
        for path, item in walk(self):
            if is_parameter(self, path, item):
                item.mark_as_parameter()
                names.setdefault(item, name_of(path))
            else:
                others.append((path, item))
        require_no_lost_parameter(self, names, others)
        return [(name, parameter) for parameter, name in names.items()]

    def parameters(self) -> list[Any]:
        """Each parameter once."""
        return [parameter for _, parameter in self.named_parameters()]

    def train(self, mode: bool = True) -> Self:
        """Set `.training` in this module and in all that it holds. It trains nothing."""
        if not isinstance(mode, bool | np.bool_):
            raise TypeError(
                "net.train() only switches dropout and batch norm to training mode. To fit the "
                "network, call tinygrad_edu.train(loss_fn, optimizer, X, y)."
            )
        modules = modules_in(self)
        for module in modules:
            vars(module)["training"] = bool(mode)
        done: set[int] = set()
        for module in modules:  # outer ones first. Their `super().train` reaches the inner ones
            if id(module) not in done and _has_own_switch(module):
                inner = set(map(id, modules_in(module)))
                if id(self) not in inner:
                    done |= inner
                    module.train(mode)
        return self

    def eval(self) -> Self:
        """Switch to evaluation mode, to predict: no dropout, and running statistics."""
        return self.train(False) if _has_own_switch(self) else Module.train(self, False)

    def zero_grad(self) -> None:
        for parameter in self.parameters():
            parameter.zero_grad()

    def state_dict(self) -> dict[str, np.ndarray]:
        """A copy of the parameters, the frozen Tensors and the NumPy arrays, by name."""
        Module.named_parameters(self)  # raises if one would be left out
        return state_of(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take the data from a `state_dict`. If any of it does not fit, nothing changes."""
        load_state(self, state)


def _has_own_switch(module: Any) -> bool:
    """Whether it has its own `train(mode)`. A method `train(X, y)` is something else."""
    if type(module).train is Module.train:
        return False
    first = list(inspect.signature(module.train).parameters.values())[:1]
    return any(
        p.name == "mode" or isinstance(p.default, bool) or p.kind is p.VAR_POSITIONAL for p in first
    )

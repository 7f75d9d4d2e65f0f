"""The `parameters` argument of a check."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from ..engine import Node
from ..nn import Module
from .report import name_of

Parameters = Module | Node | Mapping[str, Node] | Iterable[Node | tuple[str, Node]]


def named_parameters(parameters: Parameters | None) -> dict[Node, str]:
    """Each leaf that is not frozen, with a name, from a module, a node or a collection."""
    if parameters is None:
        return {}
    if hasattr(parameters, "named_parameters"):
        parameters = parameters.named_parameters()
    if isinstance(parameters, Mapping):
        parameters = parameters.items()
    if callable(parameters):
        raise TypeError("parameters is a function. Call it: parameters=net.parameters().")
    names: dict[Node, str] = {}
    for i, item in enumerate([parameters] if isinstance(parameters, Node) else parameters):
        name, node = item if isinstance(item, tuple) and len(item) == 2 else ("", item)
        if not isinstance(node, Node) or node.op is not None:
            what = f"the result of {node.op!r}" if isinstance(node, Node) else type(node).__name__
            raise TypeError(
                f"parameters[{i}] must be a leaf Value or Tensor, but is {what}. "
                "Pass net.parameters(), or the nodes that you created yourself."
            )
        if not node.is_frozen:
            names.setdefault(node, str(name or name_of(node, f"parameters[{i}]")))
    return dict(zip(names, distinct(names.values()), strict=True))


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number on each repeat. Two networks give `0.weight` and `0.weight#2`."""
    seen, result = Counter[str](), []
    for given in names:
        name = re.sub(r"#\d+$", "", given)  # it may have been numbered before
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return result

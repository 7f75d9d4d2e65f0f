"""Opens the pickles of version 0.1.0, which name private classes and store private slots."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_ENGINE = "tinygrad_edu.engine"
_OLD_PATHS = {
    ("op", "_builtin"): ("op", "builtin"),
    ("operands", "OnCopies"): ("data", "UserFunction"),
    ("value", "_Constant"): ("value", "Value"),
    ("value", "_General"): ("value", "Value"),
}


def register_old_paths() -> None:
    """Let `pickle` find what it asks for under the old names."""
    for (old_module, old_name), (module, name) in _OLD_PATHS.items():
        path = f"{_ENGINE}.{old_module}"
        target = getattr(import_module(f"{_ENGINE}.{module}"), name)
        setattr(sys.modules.setdefault(path, ModuleType(path)), old_name, target)


def upgraded(old_state: tuple[Any, ...]) -> dict[str, Any]:
    """A node's state in format version 1."""
    _, attributes, slots = old_state
    call = None
    if op := slots["op"]:
        if "sources" in slots:
            sources, operands = slots["sources"], slots["operands"]
        else:
            sources = (slots["_a"], slots["_b"])[: len(op.rules)]
            operands = (slots["_x"], slots["_y"])[: len(op.rules)]
        call = op, slots.get("_inputs", sources), sources, operands, slots.get("params", {})
    return {
        "version": 1,
        "data": slots["_data"],
        "grad": slots.get("grad", slots.get("_grad")),
        "label": slots["label"],
        "requires_grad": slots.get("requires_grad", True),
        "origin": None,
        "result": slots.get("result"),
        "call": call,
        "attributes": attributes,
    }

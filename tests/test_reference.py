"""docs/reference.md has every public name, with the signature that the code has."""

import ast
import inspect
import re
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

from tinygrad_edu import Op, optim, textbook

ROOT = Path(__file__).parent.parent


def entries():
    """Each (module, name, parameters or None) in the first column of a table.

    The module is the one that the last heading in backticks named.
    """
    module = None
    for line in (ROOT / "docs/reference.md").read_text(encoding="utf-8").splitlines():
        if heading := re.match(r"## `([\w.]+)`", line):
            module = heading[1]
        elif line.startswith("| `"):
            for name, parameters in re.findall(r"`(\w[\w.]*)(?:\((.*?)\))?`", line.split("|")[1]):
                yield module, name, parameters if f"`{name}(" in line else None


def find(module, name):
    return reduce(getattr, name.split("."), import_module(module))


def public_names():
    for path in sorted(ROOT.glob("tinygrad_edu/**/*.py")):
        if re.search(r"^__all__", path.read_text(encoding="utf-8"), re.MULTILINE):
            module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            module = module.removesuffix(".__init__")
            yield from ((module, name) for name in import_module(module).__all__)
    for module in (optim, textbook):  # all that these two define is public
        for name, thing in vars(module).items():
            if getattr(thing, "__module__", None) == module.__name__ and not name.startswith("_"):
                yield module.__name__, name


ENTRIES = list(entries())


def test_every_public_name_is_there():
    documented = [(name, find(module, name)) for module, name, _ in ENTRIES]
    names = list(public_names())
    assert ("tinygrad_edu.show", "draw") in names
    assert [pair for pair in names if (pair[1], find(*pair)) not in documented] == []


def parsed(parameters):
    return ast.parse(f"def f({parameters}): pass").body[0].args


def parameters_of(thing):
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(thing).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(bare))[1:-1]


@pytest.mark.parametrize(("module", "name", "parameters"), ENTRIES, ids=[e[1] for e in ENTRIES])
def test_the_signature_is_the_codes(module, name, parameters):
    thing = find(module, name)
    if parameters is None:  # a module, an attribute, or a class that only the library makes
        assert not inspect.isfunction(thing) and not isinstance(thing, Op)
    elif isinstance(thing, Op):
        assert len(parsed(parameters).args) == len(thing.rules)
    else:
        assert ast.unparse(parsed(parameters)) == ast.unparse(parsed(parameters_of(thing)))

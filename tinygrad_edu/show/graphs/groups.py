"""Which leaves are parameters, and which neuron or layer each node belongs to."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...engine import Tensor
from ...nn.module import ParameterName
from ...symbolic import printable, shortened

Group = tuple[str, ...]  # such as ("layers.0", "neurons.1")

_WEIGHT = re.compile(r"\\?(w|θ|theta|weights?)(?![a-z])", re.IGNORECASE)
_BIAS = re.compile(r"(b|bias(es)?)(?![a-z])", re.IGNORECASE)
ACTIVATIONS = {"sigmoid", "tanh", "relu", "step", "softplus"}
_WEIGHTING = {"add", "mul", "matmul", "linear", "transpose"}


def find_parameters(leaves: Iterable[Any]) -> set[Any]:
    """Tensors that need a gradient. Every Value does, so there the module or the label tells."""
    leaves = [leaf for leaf in leaves if leaf.requires_grad]
    weights = {leaf for leaf in leaves if _WEIGHT.match(str(leaf.label))}
    return weights | {
        leaf
        for leaf in leaves
        if isinstance(leaf.label, ParameterName)
        or isinstance(leaf, Tensor)
        or (weights and _BIAS.match(str(leaf.label)))  # the b of a*b + c is no bias
    }


def split_path(path: str) -> tuple[Group, str]:
    """The modules that own a parameter, and its own name.

    >>> split_path("layers.0.neurons.1.w.0"), split_path("2.bias")
    ((('layers.0', 'neurons.1'), 'w.0'), (('2',), 'bias'))
    """
    *owners, name = re.findall(r"[^.]+(?:\.\d+(?![^.]))*", path) or [path]
    return tuple(owners), name


def find_groups(inputs: Mapping[Any, Sequence[Any]]) -> dict[Any, Group]:
    """A module gets its parameters, the products and sums made of them, and their activation."""
    groups: dict[Any, Group] = {}
    finished, times_seen, layer_numbers = set(), Counter[str](), _layer_numbers(inputs)
    for node, given in inputs.items():
        if node.op is None:
            if isinstance(node.label, ParameterName) and (owners := split_path(node.label)[0]):
                owners = (layer_numbers.get(owners[0], owners[0]), *owners[1:])
                times_seen[node.label] += 1  # two networks may use the same names
                copy = times_seen[node.label]
                groups[node] = (f"{owners[0]} #{copy}", *owners[1:]) if copy > 1 else owners
            continue
        if not groups:
            continue
        members = [source for source in given if source in groups and source not in finished]
        if not members:
            continue
        name = node.op.name
        weights = [m for m in members if m.op is None or m.op.name == "transpose"]
        if name in ACTIVATIONS:
            groups[node] = groups[members[0]]
            finished.add(node)
        elif name in _WEIGHTING and weights and (len(given) == 1 or given[0] is not given[1]):
            groups[node] = groups[weights[0]]
        elif name == "add" and len(members) == 2 and groups[members[0]] == groups[members[1]]:
            groups[node] = groups[members[0]]
    return groups


def _layer_numbers(nodes: Iterable[Any]) -> dict[str, str]:
    """A Sequential counts its activations too, so its module 2 is often layer 1."""
    labels = {node.label for node in nodes if isinstance(node.label, ParameterName)}
    places = {found[0] for label in labels if (found := re.match(r"\d+(\.\d+)*(?=\.)", label))}
    in_order = sorted(places, key=lambda place: [int(i) for i in place.split(".")])
    return {place: str(i) for i, place in enumerate(in_order)}


def lecture_names(
    inputs: Mapping[Any, Sequence[Any]], groups: Mapping[Any, Group]
) -> dict[Any, str]:
    """Inside a module, `net` names the weighted sum, and `y` or `y0` the output."""
    names = {}
    for node, group in groups.items():
        if node.op is not None and node.op.name == "linear":
            names[node] = "net"
        elif node.op is not None and node.op.name in ACTIVATIONS and inputs[node][0].op:
            neuron = re.fullmatch(r"neurons\.(\d+)", group[-1])
            names[inputs[node][0]], names[node] = "net", f"y{neuron[1] if neuron else ''}"
    taken = {node.label for node in inputs} if names else set()
    return {node: name for node, name in names.items() if name not in taken}


def name_in_frame(path: str) -> str:
    """A parameter's name, inside a frame that names its module.

    >>> name_in_frame("layers.0.neurons.1.w.0")
    'w0'
    """
    return printable(split_path(path)[1].replace(".", "", 1))


def module_title(name: str) -> str:
    return shortened(printable(f"layer {name}" if name[0].isdigit() else name))

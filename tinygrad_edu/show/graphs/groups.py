"""Which leaves are parameters, which module each node belongs to, and their names there."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ...engine import Node, Tensor
from ...nn import Composite, ParameterName
from ...symbolic import text

Inputs = Mapping[Node, Sequence[Node]]  # a graph: each node, after the inputs that it lists
Group = tuple[str, ...]  # nested modules, such as ("layers.0", "neurons.1")

_WEIGHT = re.compile(r"\\?(w|θ|theta|weights?)(?![a-z])", re.IGNORECASE)
_BIAS = re.compile(r"(b|bias(es)?)(?![a-z])", re.IGNORECASE)
_WEIGHTING = {"add", "mul", "matmul", "linear", "transpose"}


def find_parameters(nodes: Iterable[Node]) -> set[Node]:
    """Tensors that need a gradient. Every Value does, so there the module or the label tells."""
    leaves = [node for node in nodes if node.op is None and node.requires_grad]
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
    parts: list[str] = []
    for part in path.split("."):
        if parts and part.isdecimal():  # a position belongs to the name of its list
            parts[-1] += f".{part}"
        else:
            parts.append(part)
    return tuple(parts[:-1]), parts[-1]


def find_groups(inputs: Inputs) -> dict[Node, Group]:
    """A module gets its parameters, the products and sums made of them, and their activation."""
    groups, outputs = _groups_of_parameters(inputs), set()
    for node, given in inputs.items() if groups else ():
        members = [source for source in given if source in groups and source not in outputs]
        if node.op is None or not members:
            continue
        weights = [m for m in members if m.op is None or m.op.name == "transpose"]
        is_weighting = node.op.name in _WEIGHTING or isinstance(node.op, Composite)
        if node.op.activation:
            groups[node] = groups[members[0]]
            outputs.add(node)
        elif is_weighting and weights and (not given[1:] or given[0] is not given[1]):
            groups[node] = groups[weights[0]]
        elif node.op.name == "add" and members[1:] and groups[members[0]] == groups[members[1]]:
            groups[node] = groups[members[0]]
    return groups


def _groups_of_parameters(nodes: Iterable[Node]) -> dict[Node, Group]:
    named = (node for node in nodes if node.op is None and isinstance(node.label, ParameterName))
    owners = {node: group for node in named if (group := split_path(node.label)[0])}
    # A Sequential counts its activations too, so its module 2 is often layer 1.
    positions = [p for p in {g[0] for g in owners.values()} if p.replace(".", "").isdecimal()]
    positions.sort(key=lambda position: [int(i) for i in position.split(".") if i])
    numbers = {position: str(i) for i, position in enumerate(positions)}
    groups, copies = {}, Counter[str]()
    for node, (outermost, *inner) in owners.items():
        copies[node.label] += 1  # two networks may use the same names
        suffix = f" #{copies[node.label]}" if copies[node.label] > 1 else ""
        groups[node] = (numbers.get(outermost, outermost) + suffix, *inner)
    return groups


def neuron_number(group: Group) -> str:
    """The 1 of ("layers.0", "neurons.1"), and "" for a group that is no neuron of a Layer."""
    attribute, _, position = group[-1].partition(".")
    return position if attribute == "neurons" else ""


def lecture_names(inputs: Inputs, groups: Mapping[Node, Group]) -> dict[Node, str]:
    """Inside a module, `net` names the weighted sum, and `y` or `y0` the output."""
    names = {}
    for node, group in groups.items():
        if node.op is not None and node.op.name == "linear":
            names[node] = "net"
        elif node.op is not None and node.op.activation and inputs[node][0].op:
            names[inputs[node][0]], names[node] = "net", f"y{neuron_number(group)}"
    return names


def name_in_frame(path: str) -> str:
    """A parameter's name inside a frame that names its module: `w0` for `neurons.1.w.0`."""
    return text.printable(split_path(path)[1].replace(".", "", 1))


def module_title(name: str) -> str:
    return text.shortened(text.printable(f"layer {name}" if name[:1].isdigit() else name))

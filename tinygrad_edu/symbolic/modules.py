"""Which module each node belongs to, and what a lecture would call it there."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ..engine import Node, ops
from ..nn import Composite, ParameterName
from . import text

Inputs = Mapping[Node, Sequence[Node]]  # a graph: each node, after the inputs that it lists
Group = tuple[str, ...]  # nested modules, such as ("layers.0", "neurons.1")

Symbol = tuple[str, str]  # a name and its subscript, such as ("w", "31")

_NEURONS_WEIGHT = re.compile(r"(?:^|\.)w\.(\d+)$")
_LETTERS = {"weight": "W", "bias": "b"}
_WEIGHTING = {"add", "mul", "matmul", "linear", "transpose"}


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
    if not groups:
        return {}
    for node, given in inputs.items():
        members = [source for source in given if source in groups and source not in outputs]
        if node.op is None or not members:
            continue
        weights = [m for m in members if m.op is None or m.op.name == "transpose"]
        is_weighting = node.op.name in _WEIGHTING and (not given[1:] or given[0] is not given[1])
        if node.op.activation:
            groups[node] = groups[members[0]]
            outputs.add(node)
        elif weights and (isinstance(node.op, Composite) or is_weighting):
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


def lecture_names(inputs: Inputs) -> dict[Node, Symbol]:
    """Short names for the parameters of modules, their weighted sums, outputs and inputs.

    Neurons are numbered after the inputs, so w₃₁ leads from x₁ to net₃. A layer of a Sequential
    has W₀, b₀, net₀ and y₀. Any other module lends its path, as in `encoder.net`.
    """
    groups = find_groups(inputs)
    roles = _roles(inputs, groups)
    modules = set(groups.values())
    names: dict[Node, Symbol] = {}
    for node, role in roles.items():
        path = ".".join(groups[node]).split(" #")[0]
        if len(modules) == 1:
            names[node] = (role, "")
        elif path.isdecimal():
            names[node] = (role, path)
        elif node.op is not None:
            names[node] = (f"{text.printable(path)}.{role}", "")
    neurons = {group for group in modules if neuron_number(group)}
    return names | (_by_neuron(inputs, groups, roles, neurons) if len(neurons) > 1 else {})


def _roles(inputs: Inputs, groups: Mapping[Node, Group]) -> dict[Node, str]:
    """What each node is to its own module: `w0`, `W`, `b`, `net` or `y`."""
    roles = {}
    last_weight = {groups[node]: node for node in groups if _position(node) is not None}
    for node, group in groups.items():
        if node.op is None:
            own = text.printable(split_path(node.label)[1])
            roles[node] = _LETTERS.get(own, own.replace(".", "", 1))
        elif node.op.activation and inputs[node][0].op:
            roles[inputs[node][0]], roles[node] = "net", "y"
        elif node.op.name == "linear":
            roles[node] = "net"
        elif node.op is ops.add and group in last_weight:  # a neuron may have no activation
            is_whole_sum = last_weight[group] in inputs.get(inputs[node][1], ())
            roles |= {node: "net"} if is_whole_sum else {}
    return roles


def _position(node: Node | None) -> int | None:
    """The 2 of a neuron's weight `w[2]`."""
    if node is None or node.op is not None or not isinstance(node.label, ParameterName):
        return None
    found = _NEURONS_WEIGHT.search(node.label)
    return int(found[1]) if found else None


def _by_neuron(
    inputs: Inputs, groups: Mapping[Node, Group], roles: Mapping[Node, str], neurons: set[Group]
) -> dict[Node, Symbol]:
    names: dict[Node, Symbol] = {}
    products = [
        (given[0], k, given[1])
        for node, given in inputs.items()
        if node.op is ops.mul and (k := _position(given[0])) is not None
        if groups.get(given[0]) in neurons
    ]
    count = max((k + 1 for _, k, x in products if groups.get(x) not in neurons), default=0)
    in_order = sorted(neurons, key=lambda group: text.natural_order(".".join(group)))
    numbers = {group: n for n, group in enumerate(in_order, count + 1)}
    for node, role in roles.items():
        if groups[node] in numbers:
            names[node] = (role, str(numbers[groups[node]]))
    for w, k, x in reversed(products):  # a weight's first use names it
        n, m = numbers[groups[w]], numbers.get(groups.get(x, ()), k + 1)
        names[w] = ("w", f"{n},{m}" if max(n, m) > 9 else f"{n}{m}")
        if x is not None and x.op is None and x not in groups:
            names[x] = ("x", str(m))
    return names

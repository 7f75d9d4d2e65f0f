"""Which leaves are parameters, and which nodes make up a neuron."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from itertools import chain

from ...engine import Node, Tensor, ops
from ...nn import ParameterName
from ...symbolic import Group, Inputs, text

_WEIGHT = re.compile(r"\\?(w|θ|theta|weights?)(?![a-z])", re.IGNORECASE)
_BIAS = re.compile(r"(b|bias(es)?)(?![a-z])", re.IGNORECASE)


def guess_parameters(nodes: Iterable[Node]) -> set[Node]:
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


def kind_of(node: Node, parameters: Container[Node]) -> str:
    """The style of its box."""
    if node.op is not None:
        return "result"
    return "parameter" if node in parameters else "input"


def find_neurons(inputs: Inputs) -> dict[Node, Group]:
    """The neurons of a network that no module owns. Each has weights, their sum and an output."""
    uses = Counter(chain.from_iterable(inputs.values()))
    user = {source: node for node, given in inputs.items() for source in given if uses[source] == 1}
    shared = {leaf for leaf in guess_parameters(inputs) if uses[leaf] > 1}

    def own_leaves(node: Node) -> list[Node]:
        return [leaf for leaf in inputs[node] if leaf is not None and leaf in user and not leaf.op]

    net_of: dict[Node, Node] = {}  # for each part of a sum, the whole sum
    for node in reversed(list(inputs)):
        if node.op in (ops.add, ops.mul) and not node.shape:
            is_part = node in user and user[node].op is ops.add and user[node] in net_of
            if is_part or node.op is ops.add:
                net_of[node] = net_of[user[node]] if is_part else node
    products = [node for node in net_of if node.op is ops.mul and not shared & {*inputs[node]}]
    nets = {net_of[node] for node in products if own_leaves(node) and None not in inputs[node]}
    members: dict[Node, list[Node]] = {net: [] for net in inputs if net in nets}
    for node, net in net_of.items():
        if net in members:
            members[net] += [node, *own_leaves(node)]

    groups: dict[Node, Group] = {}
    labels = Counter(node.label for node in inputs)
    for count, (net, nodes) in enumerate(members.items(), 1):
        after = [net]  # the activation may be spelt out, as in 1 / (1 + exp(-net))
        while after[-1] in user and len({*inputs[user[after[-1]]]} - {None}) == 1:
            after.append(user[after[-1]])
            if after[-1].label or after[-1].op.activation:
                break
        if not any(node.op.activation or node.op is ops.exp for node in after):
            after = [net]
        label = after[-1].label or net.label
        name = f"neuron of {label}" if label and labels[label] == 1 else f"neuron {count}"
        groups |= dict.fromkeys(nodes + after, (name,))
    return groups if len(members) > 1 else {}


def module_title(name: str) -> str:
    return text.shortened(f"layer {name}" if name[:1].isdigit() else name)

"""The fully connected layers of a network, as the page draws them."""

from typing import NamedTuple

from ... import nn
from ...engine import ACTIVATIONS, Node, Numeric, Value, as_tensor
from ..networks import evaluation
from .weights import positions


class Layer(NamedTuple):
    weights: Node | list[list[Value]]  # a row for each neuron
    biases: Node | list[Value] | None
    activation: str
    output: Node | list[Value]


def run_layers(network: nn.Module, x: Numeric) -> tuple[Node, list[Layer]]:
    """The output for a batch of one, and the layers. There are none unless they form a chain."""
    if not isinstance(x, list):
        output = as_tensor(network(x))
        return output, _layers_in_graph(output, x)
    parts = nn.layers_of(network)
    if not all(map(evaluation.standard_neurons, parts)):
        return as_tensor([network(x[0])]), []
    layers, y = [], x[0]
    for part in parts:
        neurons, y = evaluation.standard_neurons(part), part(y)
        names = " / ".join(dict.fromkeys(n.activation for n in neurons))
        layers.append(Layer([n.w for n in neurons], [n.b for n in neurons], names, y))
    return as_tensor([y]), layers


def _layers_in_graph(output: Node, x: Node) -> list[Layer]:
    """Go back from the output, through `Linear` layers, activations and normalisations."""
    layers: list[Layer] = []
    names: list[str] = []
    node = last = output
    while node.op is not None and node is not x:
        name = node.op.name.removesuffix("_eval")
        if name == "linear":
            node, weights, *biases = node.inputs
            layers.insert(0, Layer(weights, next(iter(biases), None), " ∘ ".join(names), last))
            last, names = node, []
        elif (len(node.inputs) == 1 and (node.op.elementwise or not layers)) or "_norm" in name:
            names += [name] if name not in ("reshape", "index") else []
            node = node.inputs[0]
        else:
            return []
    if node is not x or x.ndim != 2 or not layers:
        return []
    return layers if len(as_tensor(layers[-1].weights)) == as_tensor(output).size else []


def as_json(layers: list[Layer], params: list[Node]) -> list[dict]:
    """Each layer, with the positions of its weights. Empty unless all of them are trained."""
    places = positions(params)

    def where(item: Node | list | None) -> object:
        if isinstance(item, list):
            return [where(inner) for inner in item]
        return None if item is None else places[item].tolist()

    try:
        return [
            {
                "weights": where(layer.weights),
                "biases": where(layer.biases),
                "activation": layer.activation or "identity",
                "canDie": getattr(ACTIVATIONS.get(layer.activation), "activation", "") == "dies",
            }
            for layer in layers
        ]
    except KeyError:
        return []

"""The fully connected layers of a network, and the places of its weights in the page's vector."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ... import nn
from ...engine import ACTIVATIONS, Node, Numeric, Value, as_tensor
from ..networks import evaluation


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
    is_whole = (
        node is x
        and x.ndim == 2
        and layers
        and len(as_tensor(layers[-1].weights)) == as_tensor(output).size
    )
    return layers if is_whole else []


def as_json(layers: list[Layer], params: list[Node]) -> list[dict]:
    """Each layer, with the positions of its weights. Empty unless all of them are trained."""
    positions = dict(zip(params, _positions(params), strict=True))

    def where(item: Node | list | None) -> object:
        if isinstance(item, list):
            return [where(inner) for inner in item]
        return None if item is None else positions[item].tolist()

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


def _positions(params: list[Node]) -> Iterator[np.ndarray]:
    first = 0
    for p in params:
        yield first + np.arange(math.prod(p.shape)).reshape(p.shape)
        first += math.prod(p.shape)


@contextmanager
def holding(data: dict[Node, Numeric]) -> Iterator[None]:
    with ExitStack() as stack:
        for leaf, numbers in data.items():
            typed = float(numbers) if isinstance(leaf, Value) else numbers.astype(leaf.dtype)
            stack.enter_context(leaf.holding(typed))
        yield


def new_weights(network: nn.Module, rng: np.random.Generator) -> dict[Node, Numeric]:
    """Other starting weights for our own layers, drawn as their constructors draw them."""
    pairs: list[tuple[nn.Module, nn.Module]] = []
    for part in nn.layers_of(network, open_own=True):
        if nn.is_standard(part, nn.Linear, nn.Conv2d):  # both go by the inputs of one neuron
            pairs.append(
                (part, nn.Linear(part.weight.snapshot()[0].size, len(part.weight), rng=rng))
            )
        elif nn.is_standard(part, nn.Embedding):
            pairs.append((part, nn.Embedding(*part.weight.shape, rng=rng)))
        pairs += [(n, nn.Neuron(len(n.w), rng=rng)) for n in evaluation.standard_neurons(part)]
    drawn: dict[Node, Numeric] = {}
    for old, new in pairs:
        state = new.state_dict()
        drawn |= {p: state[k].reshape(p.shape) for k, p in old.named_parameters() if k in state}
    return drawn


def weights_file(network: nn.Module, params: list[Node]) -> tuple[bytes, dict[str, int]]:
    """What `nn.save` writes, and for each trained entry the position of its first weight."""
    with tempfile.TemporaryDirectory() as folder:
        nn.save(network, path := Path(folder, "weights"))
        contents = path.read_bytes()
    # Tied weights have several names, so see which entries move when the parameters do.
    states = []
    for shift in (0, 1):
        with holding({p: at + shift for p, at in zip(params, _positions(params), strict=True)}):
            states.append(network.state_dict())
    moved = (name for name, data in states[0].items() if (data < states[1][name]).any())
    return contents, {name: int(states[0][name].flat[0]) for name in moved}

"""The page keeps all weights in one vector. This is where they lie, and where they come from."""

import math
import tempfile
from pathlib import Path

import numpy as np

from ... import nn
from ...engine import Node, Numeric, Tensor, holding
from ..networks import evaluation


def positions(params: list[Node]) -> dict[Node, np.ndarray]:
    """For each parameter, the place of each of its numbers."""
    found, first = {}, 0
    for p in params:
        found[p] = first + np.arange(math.prod(p.shape)).reshape(p.shape)
        first += math.prod(p.shape)
    return found


def in_own_type(data: dict[Node, np.ndarray]) -> dict[Node, Numeric]:
    return {p: x.astype(p.dtype) if isinstance(p, Tensor) else float(x) for p, x in data.items()}


def new_weights(network: nn.Module, rng: np.random.Generator) -> dict[Node, Numeric]:
    """Other starting weights for our own layers, drawn as their constructors draw them."""
    pairs: list[tuple[nn.Module, nn.Module]] = []
    for part in nn.layers_of(network, open_own=True):
        if nn.is_standard(part, nn.Linear, nn.Conv2d):  # both go by the inputs of one neuron
            fan_in = part.weight.snapshot()[0].size
            pairs.append((part, nn.Linear(fan_in, len(part.weight), rng=rng)))
        elif nn.is_standard(part, nn.Embedding):
            pairs.append((part, nn.Embedding(*part.weight.shape, rng=rng)))
        pairs += [(n, nn.Neuron(len(n.w), rng=rng)) for n in evaluation.standard_neurons(part)]
    drawn: dict[Node, Numeric] = {}
    for old, new in pairs:
        state = new.state_dict()
        drawn |= {p: state[k].reshape(p.shape) for k, p in old.named_parameters() if k in state}
    return in_own_type({p: data for p, data in drawn.items() if p.requires_grad})


def weights_file(network: nn.Module, params: list[Node]) -> tuple[bytes, dict[str, int]]:
    """What `nn.save` writes, and for each trained entry the position of its first weight."""
    with tempfile.TemporaryDirectory() as folder:
        nn.save(network, path := Path(folder, "weights"))
        contents = path.read_bytes()
    # Tied weights have several names, so see which entries move when the parameters do.
    states = []
    for shift in (0, 1):
        with holding(in_own_type({p: at + shift for p, at in positions(params).items()})):
            states.append(network.state_dict())
    moved = (name for name, data in states[0].items() if (data < states[1][name]).any())
    return contents, {name: int(states[0][name].flat[0]) for name in moved}

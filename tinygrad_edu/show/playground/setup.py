"""All that the page needs to train one model on one data set, as JSON."""

import base64
import zlib
from copy import copy

import numpy as np

from ... import compiler, nn
from ...engine import Node, Numeric, as_tensor, holding
from ...optim import SGD, Optimizer
from ...training import Batches, EagerStep
from ..web import Json
from . import layers, weights
from .learner import Learner, batch_loss, on_tensors

_OTHER_STARTS = 7


class Blobs:
    """Binary data, compressed. What several setups share is kept once, and known by its number."""

    def __init__(self) -> None:
        self.numbers: dict[bytes, int] = {}

    def add(self, data: bytes | np.ndarray) -> int:
        data = data if isinstance(data, bytes) else data.tobytes()
        return self.numbers.setdefault(data, len(self.numbers))

    def program(self, program: compiler.WasmProgram) -> Json:
        return {
            "code": self.add(program.code),
            "memory": self.add(program.memory),
            "start": program.start,
            "cells": {name: self.add(cells) for name, cells in program.cells.items()},
        }

    def encoded(self) -> list[str]:
        return [base64.b64encode(zlib.compress(data)).decode() for data in self.numbers]


def setup(learner: Learner, optimizer: Optimizer, blobs: Blobs, seed: int) -> Json:
    network, params, size = learner.network, optimizer.params, learner.batch_size
    batch = Batches(learner.data.X[:size], learner.targets[:size], None, False, seed)
    loss = on_tensors(learner.loss, learner.output_shape)
    loss_fn = batch_loss(network, loss, learner.penalty)
    wasm = compiler.WasmCompiler(EagerStep(loss_fn, optimizer, batch))
    results: list[Node] = []
    description: list[Json] = []

    def sample_loss(x: Numeric, t: Numeric) -> Node:
        output, chain = layers.run_layers(network, x)
        description.extend(layers.as_json(chain, params))
        results.extend([output, *(as_tensor(layer.output) for layer in chain[:-1])])
        return loss(output, t)

    file, entries = weights.weights_file(network, [*params, *wasm.buffers])
    names = {p: name for name, p in network.named_parameters()}
    is_plain = type(optimizer) is SGD and not optimizer.momentum and not optimizer.weight_decay
    return {
        "step": blobs.program(wasm.step()),
        "forward": blobs.program(wasm.forward(sample_loss, results)),
        "starts": [blobs.add(start) for start in _starts(wasm, network, seed)],
        "parameters": [{"name": names.get(p, p.label or "w"), "shape": p.shape} for p in params],
        "layers": description,
        "outputs": learner.outputs,
        "file": {"contents": blobs.add(file), "entries": entries},
        "loss": learner.loss_name,
        "optimizer": type(optimizer).__name__,
        "isPlainDescent": is_plain,
        "rate": optimizer.lr,
        "batchSize": size,
        "shuffle": bool(learner.shuffle),
        "seed": seed,
        **_data(learner, blobs),
    }


def _starts(wasm: compiler.WasmCompiler, network: nn.Module, seed: int) -> list[np.ndarray]:
    """The model as it is, and then others with new weights and a new optimiser."""
    starts, rng = [wasm.starting_values(wasm.eager.optimizer)], np.random.default_rng([seed, 1])
    fresh = copy(wasm.eager.optimizer)
    fresh.state = [{} for _ in fresh.params]
    while len(starts) <= _OTHER_STARTS and (drawn := weights.new_weights(network, rng)):
        with holding(drawn):
            starts.append(wasm.starting_values(fresh))
    return starts


def _data(learner: Learner, blobs: Blobs) -> Json:
    data = learner.data
    described = {
        "features": data.features,
        "X": blobs.add(data.X),
        "targets": blobs.add(learner.targets),
        "heldOut": blobs.add(data.held_out),
    }
    if not learner.classes.size:
        return described
    return described | {
        "classes": [f"{c:g}" if type(c) is float else str(c) for c in learner.classes.tolist()],
        "labels": blobs.add(learner.labels.astype(np.uint8)),
        "classTargets": learner.class_targets().reshape(len(learner.classes), -1).tolist(),
        "givesLogits": learner.gives_logits,
        "threshold": learner.threshold() if learner.outputs == 1 else None,
    }

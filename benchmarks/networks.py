"""One classifier, trained by this library, by PyTorch and by JAX, from the same start."""

from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch

from tinygrad_edu import Tensor, nn, optim, train

jax.config.update("jax_enable_x64", True)
LR = 0.001
LAYERS = {"relu": "ReLU", "sigmoid": "Sigmoid", "tanh": "Tanh"}


class Job(NamedTuple):
    shape: tuple  # batch, inputs, hidden layers, classes
    activation: str = "relu"
    optimiser: str = "SGD"
    dtype: str = "float32"

    def __str__(self):
        unusual = [option for option in self[1:] if option not in Job(())]
        return ", ".join([str(self.shape).replace(" ", ""), *unusual])

    @property
    def multiplications(self):
        return self.shape[0] * sum(a * b for a, b in pairwise(self.shape[1:]))

    def data(self, batches):
        rng, samples = np.random.default_rng(0), batches * self.shape[0]
        X = rng.normal(size=(samples, self.shape[1])).astype(self.dtype)
        return X, rng.integers(self.shape[-1], size=samples)

    def network(self):
        layers = []
        for seed, sizes in enumerate(pairwise(self.shape[1:])):
            activation = getattr(nn, LAYERS[self.activation])()
            layers += [nn.Linear(*sizes, dtype=self.dtype, rng=seed), activation]
        return nn.Sequential(*layers[:-1])


# Each function below returns `run(epochs)`, which trains on and returns the last epoch's loss.


def ours(job, X, y, compile=False, own_loop=False):
    net = job.network()
    optimizer = getattr(optim, job.optimiser)(net.parameters(), lr=LR)

    def loss_fn(x, t):
        return nn.cross_entropy(net(x), t)

    def run(epochs):
        options = {"batch_size": job.shape[0], "shuffle": False, "compile": compile}
        return train(loss_fn, optimizer, X, y, epochs, **options).loss[-1]

    return _loop(loss_fn, optimizer, job, X, y, Tensor) if own_loop else run


def _loop(loss_fn, optimizer, job, X, y, tensor):
    parts = len(X) // job.shape[0]
    batches = list(
        zip(map(tensor, np.split(X, parts)), map(tensor, np.split(y, parts)), strict=True)
    )

    def run(epochs):
        for _ in range(epochs):
            total = 0.0
            for x, t in batches:
                optimizer.zero_grad()
                loss = loss_fn(x, t)
                loss.backward()
                optimizer.step()
                total += loss.item()
        return total / len(batches)

    return run


def pytorch(job, X, y, threads, fused):
    ours = job.network()
    layers = [
        torch.nn.Linear(layer.in_features, layer.out_features, dtype=getattr(torch, job.dtype))
        if isinstance(layer, nn.Linear)
        else getattr(torch.nn, type(layer).__name__)()
        for layer in ours
    ]
    net = torch.nn.Sequential(*layers)
    net.load_state_dict({name: torch.tensor(data) for name, data in ours.state_dict().items()})
    optimizer = getattr(torch.optim, job.optimiser)(net.parameters(), lr=LR, fused=fused)
    cross_entropy = torch.nn.functional.cross_entropy
    loop = _loop(lambda x, t: cross_entropy(net(x), t), optimizer, job, X, y, torch.tensor)

    def run(epochs):
        torch.set_num_threads(threads)
        return loop(epochs)

    return run


def jax_scan(job, X, y, unroll):
    params = [jnp.array(data.T) for data in job.network().state_dict().values()]
    batches = jnp.array(X.reshape(-1, *job.shape[:2])), jnp.array(y.reshape(-1, job.shape[0]))
    activation = {"relu": jax.nn.relu, "sigmoid": jax.nn.sigmoid, "tanh": jnp.tanh}[job.activation]
    zeros = [jnp.zeros_like(p) for p in params] if job.optimiser == "Adam" else []
    state = params, zeros, zeros, jnp.zeros((), job.dtype)

    def loss_fn(params, x, t):
        for layer in range(0, len(params), 2):
            x = (activation(x) if layer else x) @ params[layer] + params[layer + 1]
        one_hot = jax.nn.one_hot(t, job.shape[-1], dtype=job.dtype)
        return -(jax.nn.log_softmax(x) * one_hot).sum() / len(x)

    def step(state, batch):
        params, m, v, t = state
        loss, moves = jax.value_and_grad(loss_fn)(params, *batch)
        if job.optimiser == "Adam":
            t = t + 1
            m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, moves)
            v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, moves)
            moves = jax.tree.map(
                lambda m, v: m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8), m, v
            )
        return (jax.tree.map(lambda p, move: p - LR * move, params, moves), m, v, t), loss

    @jax.jit
    def fit(state, batches, epochs):
        def epoch(_, carry):
            state, losses = jax.lax.scan(step, carry[0], batches, unroll=unroll)
            return state, losses.mean()

        return jax.lax.fori_loop(0, epochs, epoch, (state, jnp.zeros((), job.dtype)))

    def run(epochs):
        nonlocal state
        state, loss = fit(state, batches, epochs)
        return float(loss)

    return run

"""The layers beside PyTorch's: their numbers and their speed. Needs the extras `fast` and `bench`.

    python benchmarks/layers.py [agree] [speed]

Where a peer has settings that matter (threads, memory layout, unrolling), the fastest counts.
"""

import sys
import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.torch
import torch
from timing import fastest, heading, report

from tinygrad_edu import Tensor, nn, optim, train

IMAGES = (6, 4, 7, 6)
# Each is a function of `nn` or `torch.nn`, with the shape of its input.
LAYERS = [
    (lambda m: m.Conv2d(4, 3, 3), IMAGES),
    (lambda m: m.Conv2d(4, 3, (2, 3), (2, 1), (1, 2), bias=False), IMAGES),
    (lambda m: m.Conv2d(4, 6, (2, 3), 1, "same", (1, 2), 2), IMAGES),
    (lambda m: m.MaxPool2d(2), IMAGES),
    (lambda m: m.MaxPool2d(3, 2, 1), IMAGES),
    (lambda m: m.AvgPool2d((3, 2), 1, 1), IMAGES),
    (lambda m: m.BatchNorm2d(4), IMAGES),
    (lambda m: m.BatchNorm1d(4), (6, 4)),
    (lambda m: m.BatchNorm1d(4, 1e-3, None, False), (6, 4, 3)),
    (lambda m: m.BatchNorm1d(4, track_running_stats=False), (6, 4)),
    (lambda m: m.LayerNorm((7, 6)), IMAGES),
    (lambda m: m.LayerNorm(6, bias=False), IMAGES),
    (lambda m: m.Embedding(4, 3), (6, 5)),
    (lambda m: m.Embedding(4, 3, -1), (6, 5)),
    (lambda m: m.Flatten(), IMAGES),
    (lambda m: m.LeakyReLU(0.2), IMAGES),
    (lambda m: m.GELU(), IMAGES),
    (lambda m: m.GELU("tanh"), IMAGES),
    (lambda m: m.Dropout(0.3), IMAGES),
]
OPTIMISERS = [
    lambda m, params: m.AdamW(params, 0.05, weight_decay=0.1),
    lambda m, params: m.RMSprop(params, 0.01, 0.9, 1e-6, 0.1, 0.5),
    lambda m, params: m.RMSprop(params),
]


def disagreement(build, shape, optimiser, path):
    """The largest difference in outputs, gradients and saved numbers, over steps in both modes."""
    rng, ours, theirs = np.random.default_rng(0), build(nn), build(torch.nn).double()
    pair, worst = (ours, theirs), 0.0
    safetensors.torch.save_file(theirs.state_dict(), path)
    nn.load(ours, path)
    optimizers = []
    if ours.parameters():
        optimizers = [
            optimiser(optim, ours.parameters()),
            optimiser(torch.optim, theirs.parameters()),
        ]
    for training in [True] * 4 + [False] * 2:
        if isinstance(ours, nn.Embedding):
            data = rng.integers(4, size=shape)
        else:
            data = rng.normal(size=shape).round(1)  # rounded, so that pooling meets ties
        has_grad = data.dtype == float
        x, torch_x = (
            Tensor(data, requires_grad=has_grad),
            torch.tensor(data, requires_grad=has_grad),
        )
        for layer in pair:
            layer.train(training).zero_grad()
        y, torch_y = ours(x), theirs(torch_x)
        upstream = rng.normal(size=y.shape)
        y.backward(upstream)
        torch_y.backward(torch.tensor(upstream))
        for optimizer in optimizers:
            optimizer.step()
        results = [(y.data, torch_y), *[(x.grad, torch_x.grad)] * has_grad]
        if isinstance(ours, nn.Dropout):  # the masks differ, so compare where both have kept x
            kept = (y.data != 0) & (torch_y.detach().numpy() != 0)
            results = [(a[kept], b[kept]) for a, b in results]
        assert list(ours.state_dict()) == list(theirs.state_dict())
        results += zip(ours.state_dict().values(), theirs.state_dict().values(), strict=True)
        for a, b in results:
            assert a.shape == b.shape
            worst = np.maximum(worst, abs(a - b.detach().numpy()).max())
    nn.save(ours, path)
    fresh = build(torch.nn).double().eval()
    fresh.load_state_dict(safetensors.torch.load_file(path))
    return np.maximum(worst, abs(fresh(torch_x).detach().numpy() - ours(x).data).max())


def agree():
    print("| Layer | Largest difference from PyTorch |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "weights.safetensors")
        for build, shape in LAYERS:
            worst = np.max([disagreement(build, shape, each, path) for each in OPTIMISERS])
            print(f"| {build(torch.nn)} | {worst:.0e} |")
            assert worst < 1e-11


# --- Speed. Each contestant returns `run(epochs)`, which gives the last epoch's loss. ---

LR, BATCHES = 0.001, 10


def convolutional(m, first, second, size, paddings, dense):
    layers = []
    for inputs, outputs, padding in zip((1, first), (first, second), paddings, strict=True):
        layers += [m.Conv2d(inputs, outputs, size, padding=padding), m.ReLU(), m.MaxPool2d(2)]
    layers.append(m.Flatten())
    for inputs, outputs in pairwise(dense):
        layers += [m.Linear(inputs, outputs), m.ReLU()]
    return m.Sequential(*layers[:-1])


def perceptron(m, shape, extra):
    _, inputs, hidden, classes = shape
    middle = [m.ReLU(), m.Dropout(0.2)] if extra == "dropout" else [m.BatchNorm1d(hidden), m.ReLU()]
    return m.Sequential(m.Linear(inputs, hidden), *middle, m.Linear(hidden, classes))


class Float32:
    """`nn`, with float32 weights."""

    def __getattr__(self, name):
        has_weights = name in ("Linear", "Conv2d", "BatchNorm1d")
        return partial(getattr(nn, name), dtype="float32") if has_weights else getattr(nn, name)


def ours(build, start, X, y, compile):
    net = build(Float32())
    net.load_state_dict(start)
    sgd = optim.SGD(net.parameters(), LR)

    def loss_fn(x, t):
        return nn.cross_entropy(net(x), t)

    options = {"batch_size": len(X) // BATCHES, "shuffle": False, "compile": compile}
    return lambda epochs: train(loss_fn, sgd, X, y, epochs, **options).loss[-1]


def pytorch(build, start, X, y, threads, layout):
    net = build(torch.nn)
    net.load_state_dict({name: torch.tensor(data) for name, data in start.items()})
    sgd = torch.optim.SGD(net.to(memory_format=layout).parameters(), LR, fused=False)
    batches = list(zip(*(torch.tensor(data).chunk(BATCHES) for data in (X, y)), strict=True))

    def run(epochs):
        torch.set_num_threads(threads)
        for _ in range(epochs):
            total = 0.0
            for x, t in batches:
                sgd.zero_grad()
                loss = torch.nn.functional.cross_entropy(net(x), t)
                loss.backward()
                sgd.step()
                total += loss.item()
        return total / BATCHES

    return run


def jax_layer(layer, own, x, key):
    """One layer's output, and its new running statistics. Images have their channels last."""
    if isinstance(layer, nn.Conv2d):
        padding, axes = [(p, p) for p in layer.padding], ("NHWC", "OIHW", "NHWC")
        net = jax.lax.conv_general_dilated(x, own["weight"], (1, 1), padding, None, None, axes)
        return net + own["bias"], {}
    if isinstance(layer, nn.MaxPool2d):
        samples, height, width, channels = x.shape  # faster than reduce_window
        return x.reshape(samples, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4)), {}
    if isinstance(layer, nn.Flatten):
        return x.transpose(0, 3, 1, 2).reshape(len(x), -1), {}
    if isinstance(layer, nn.Linear):
        return x @ own["weight"] + own["bias"], {}
    if isinstance(layer, nn.Dropout):
        return jnp.where(jax.random.bernoulli(key, 1 - layer.p, x.shape), x / (1 - layer.p), 0), {}
    if isinstance(layer, nn.BatchNorm1d):
        mean, variance = x.mean(0), x.var(0)
        new = {"running_mean": mean, "running_var": variance * len(x) / (len(x) - 1)}
        y = (x - mean) * jax.lax.rsqrt(variance + layer.eps) * own["weight"] + own["bias"]
        return y, {name: 0.9 * own[name] + 0.1 * data for name, data in new.items()}
    return jax.nn.relu(x), {}


def jax_scan(build, start, X, y, unroll):
    layers = list(build(nn))
    params = [{} for _ in layers]
    for name, data in start.items():
        position, own = name.split(".")
        params[int(position)][own] = jnp.array(data.T if data.ndim == 2 else data, "float32")
    X = X.transpose(0, 2, 3, 1) if X.ndim == 4 else X
    batches = [jnp.array(np.split(data, BATCHES)) for data in (X, y)]
    state = params, jax.random.key(0)

    def loss_fn(params, x, t, key):
        statistics = []
        for layer, own in zip(layers, params, strict=True):
            x, new = jax_layer(layer, own, x, key)
            statistics.append(new)
        return -(jax.nn.log_softmax(x) * jax.nn.one_hot(t, x.shape[1])).sum() / len(x), statistics

    def step(state, batch):
        params, key = state
        has_dropout = any(isinstance(layer, nn.Dropout) for layer in layers)
        key, used = jax.random.split(key) if has_dropout else (key, key)
        (loss, new), grads = jax.value_and_grad(loss_fn, has_aux=True)(params, *batch, used)
        params = jax.tree.map(lambda p, grad: p - LR * grad, params, grads)
        return ([own | more for own, more in zip(params, new, strict=True)], key), loss

    @jax.jit
    def fit(state, batches, epochs):
        def epoch(_, carry):
            state, losses = jax.lax.scan(step, carry[0], batches, unroll=unroll)
            return state, losses.mean()

        return jax.lax.fori_loop(0, epochs, epoch, (state, jnp.zeros(())))

    def run(epochs):
        nonlocal state
        state, loss = fit(state, batches, epochs)
        return float(loss)

    return run


def race(build, shape, classes, contestants, rtol=1e-4, seconds=0.4):
    """The time of a step for each contestant, once all have shown the same loss."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(BATCHES * shape[0], *shape[1:])).astype("float32")
    y, start = rng.integers(classes, size=len(X)), build(Float32()).state_dict()
    runs = [contestant(build, start, X, y) for contestant in contestants]
    losses = [run(2) for run in runs]
    np.testing.assert_allclose(losses, losses[0], rtol=rtol)
    epochs = []
    for run in runs:
        count = 1
        while (elapsed := fastest(partial(run, count), rounds=1)[0]) < seconds / 2:
            count *= 4
        epochs.append(max(1, round(count * seconds / elapsed)))
    times = fastest(*map(partial, runs, epochs), rounds=3, pause=0.05)
    return [time / count / BATCHES for time, count in zip(times, epochs, strict=True)]


UNCOMPILED, COMPILED = partial(ours, compile=False), partial(ours, compile=True)
JAX = [partial(jax_scan, unroll=unroll) for unroll in (1, 4)]
LAYOUTS = torch.contiguous_format, torch.channels_last
PYTORCH = [partial(pytorch, threads=n, layout=layout) for n in (1, 2) for layout in LAYOUTS]
SMALL = partial(convolutional, first=8, second=16, size=3, paddings=(1, 1), dense=(64, 10))
LENET = partial(
    convolutional, first=6, second=16, size=5, paddings=(2, 0), dense=(400, 120, 84, 10)
)


def speed():
    heading()
    slow, fast, *peers = race(SMALL, (32, 1, 8, 8), 10, [UNCOMPILED, COMPILED, *JAX, *PYTORCH])
    peer = "JAX" if np.argmin(peers) < len(JAX) else "PyTorch"
    report("two convolutions on 8 × 8", peer, slow, min(peers), 2)
    report("the same, compiled", peer, fast, min(peers), 4)
    slow, fast, *peers = race(LENET, (32, 1, 28, 28), 10, [UNCOMPILED, COMPILED, *PYTORCH])
    report("LeNet on 28 × 28", "PyTorch", slow, min(peers))
    report("the same, compiled", "PyTorch", fast, min(peers), 1)
    for shape in [(4, 2, 4, 2), (100, 2, 16, 2), (32, 64, 32, 10), (10, 784, 30, 10)]:
        for extra, rtol in [("dropout", 0.1), ("batch norm", 1e-3)]:  # the masks differ
            build = partial(perceptron, shape=shape, extra=extra)
            fast, *peers = race(build, shape[:2], shape[-1], [COMPILED, *JAX], rtol)
            report(f"compiled {shape} with {extra}", "JAX", fast, min(peers), 3)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["agree", "speed"]:
        {"agree": agree, "speed": speed}[name]()

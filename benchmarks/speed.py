"""Every speed target, as a ratio to its peer in the same run. Needs the extras `fast` and `bench`.

    python benchmarks/speed.py [values] [tensors] [compiled] [estimators] [imports]

Each row first checks that both sides compute the same thing. Where a peer has settings that
matter (threads, fused optimisers, unrolling), the fastest counts.
"""

import compileall
import gc
import random
import subprocess
import sys
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import micrograd.engine
import micrograd.nn
import networks
import numpy as np
from networks import Job
from sklearn import datasets, linear_model, neural_network
from timing import fastest, heading, report

import tinygrad_edu as tg
from tinygrad_edu import models

SMALL = [(4, 2, 4, 2), (100, 2, 16, 2), (32, 64, 32, 10), (10, 784, 30, 10)]
LARGE = [Job((100, 784, 100, 10)), Job((512, 784, 512, 10))]
OTHERS = [
    Job((1, 20, 13, 3), "sigmoid"),
    Job((7, 33, 21, 5), "tanh", "Adam"),
    Job((32, 64, 32, 10), dtype="float64"),
    Job((16, 8, 32, 32, 32, 4), "tanh"),
    Job((50, 30, 50, 3), "sigmoid", "Adam", "float64"),
    Job((10, 784, 30, 10), optimiser="Adam"),
    Job((1, 784, 30, 10), "sigmoid"),
]


def assert_same(a, b, rtol=1e-9):
    np.testing.assert_allclose(a, b, rtol=rtol, atol=rtol * 1e-3)


def expression(Value):
    """30 ops, and a backward pass."""
    a, b, c = Value(1.5), Value(-0.5), Value(2.0)
    y = a
    for _ in range(3):
        y = ((y * b + c).relu() * a - y**2) / (c * c + 1) + b
    y.backward()
    return y.data, a.grad, b.grad, c.grad


def values():
    contestants = [partial(expression, Value) for Value in (tg.Value, micrograd.engine.Value)]
    assert_same(*(run() for run in contestants))
    times = fastest(*(lambda run=run: [run() for _ in range(500)] for run in contestants))
    report("`Value`, 30 ops", "micrograd", *(t / 500 for t in times), 1.5)

    def network(nn, sizes=(2, 16, 16, 1)):
        random.seed(0)
        return nn.MLP(sizes[0], list(sizes[1:]))

    def loss_of(net, X, y):
        return sum((net(x) - t) ** 2 for x, t in zip(X, y, strict=True)) / len(X)

    def step(net, points, targets):
        loss = loss_of(net, points, targets)
        net.zero_grad()
        loss.backward()
        for p in net.parameters():
            p.data -= 0.01 * p.grad
        return loss.data

    # The larger the graph, the more of micrograd's time goes to the garbage collector.
    for sizes, samples, target in [
        ((2, 4, 1), 4, None),
        ((3, 12, 12, 1), 40, None),
        ((2, 16, 16, 1), 100, 10),
    ]:
        X, y = datasets.make_moons(samples, noise=0.1, random_state=0)
        data = np.resize(X.T, (sizes[0], samples)).T.tolist(), y.tolist()
        steps = [partial(step, network(nn, sizes), *data) for nn in (tg.nn, micrograd.nn)]
        losses = [[run() for _ in range(3)] for run in steps]
        assert_same(*losses)
        # A turn is ten steps, so that each side pays for collecting its own garbage, and no other.
        turns = [lambda run=run: [run() for _ in range(10)] for run in steps]
        ours, theirs = (t / 10 for t in fastest(*turns, rounds=3, before=gc.collect))
        work = f"`Value`, {'-'.join(map(str, sizes))} on {samples} points"
        report(work, "micrograd", ours, theirs, target)
    peaks = []
    for run in steps:
        tracemalloc.start()
        run()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    report("the same, memory", "micrograd", *peaks, show=lambda size: f"{size / 1e6:.0f} MB")

    def compiled(epochs):
        net = network(tg.nn)
        sgd = tg.optim.SGD(net.parameters(), lr=0.01)
        start = time.perf_counter()
        history = tg.train(partial(loss_of, net), sgd, X, y, epochs, compile=True)
        assert_same(history.loss[:3], losses[1])
        return time.perf_counter() - start

    first, short, long = compiled(100), compiled(100), compiled(10_100)
    report("the same, compiled: a step", "micrograd", (long - short) / 10_000, theirs)
    report("the same: 100 steps with compiling", "micrograd", first, 100 * theirs)


def race(job, ours, peers, seconds):
    """The time of a step: ours, and that of the fastest setting of each peer."""
    batches = 20 if job.multiplications < 1e8 else 4
    X, y = job.data(batches)
    runs = [build(job, X, y) for build in (ours, *peers)]
    compiling, losses = [], []
    for run in runs:
        start = time.perf_counter()
        losses.append(run(2))
        compiling.append(time.perf_counter() - start)
    assert_same(losses, losses[0], rtol=1e-4)
    epochs = []
    for run in runs:
        count = 1
        while (elapsed := fastest(partial(run, count), rounds=1)[0]) < seconds / 4:
            count *= 4
        epochs.append(max(1, round(count * seconds / elapsed)))
    pause = 0.15 if job in LARGE else 0
    times = fastest(*map(partial, runs, epochs), rounds=5, pause=pause)
    steps = [t / count / batches for t, count in zip(times, epochs, strict=True)]
    return steps, [first - 2 * batches * step for first, step in zip(compiling, steps, strict=True)]


PYTORCH = [partial(networks.pytorch, threads=n, fused=f) for n in (1, 2) for f in (False, True)]
JAX = [partial(networks.jax_scan, unroll=unroll) for unroll in (1, 4)]


def tensors():
    for job in [*map(Job, SMALL), *OTHERS, *LARGE]:
        seconds = 0.5 if job in LARGE else 0.05
        (ours, *theirs), _ = race(job, partial(networks.ours, own_loop=True), PYTORCH, seconds)
        report(f"`Tensor` {job}", "PyTorch", ours, min(theirs), 1 if job in LARGE else None)
    for job in map(Job, SMALL):
        (ours, *theirs), _ = race(job, networks.ours, PYTORCH, 0.05)
        report(f"`Tensor` through `train` {job}", "PyTorch", ours, min(theirs))


def compiled():
    ours = partial(networks.ours, compile=True)
    race(Job((2, 3, 2)), ours, JAX, 0.01)  # so that no row pays for a library's start
    compiling = []
    for job in [*map(Job, SMALL), *OTHERS]:
        steps, first = race(job, ours, JAX, 0.2)
        report(f"compiled {job}", "JAX", steps[0], min(steps[1:]), 3)
        compiling.append((min(first[1:]) / first[0], job, first[0], min(first[1:])))
    # A short run pays for tracing the step. Both sides have their machine code already.
    job = Job((1, 4, 5, 3))
    runs = [partial(build(job, *job.data(100)), 40) for build in (ours, *JAX)]
    assert_same(*(run() for run in runs[:2]), rtol=1e-4)
    short, *theirs = fastest(*runs, rounds=20)
    report(f"compiled, 4,000 steps of {job} with tracing", "JAX", short, min(theirs), 2)
    for job in LARGE:
        (step, *theirs), _ = race(job, ours, JAX + PYTORCH[2:], 0.7)
        peer = "JAX" if np.argmin(theirs) < len(JAX) else "PyTorch"
        report(f"compiled {job}", peer, step, min(theirs), 1)
    _, job, *times = min(compiling)
    report(f"time to compile, at worst: {job}", "JAX", *times)


FIRST_FIT = """
import time, warnings; warnings.simplefilter("ignore")
from sklearn.datasets import load_digits
X, y = load_digits(return_X_y=True)
start = time.perf_counter()
from {module} import MLPClassifier
MLPClassifier(**{options}).fit(X / 16, y)
print(time.perf_counter() - start)
"""


def python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout


def estimators():
    warnings.simplefilter("ignore")
    X, y = datasets.load_digits(return_X_y=True)
    X = X / 16
    shared = {"hidden_layer_sizes": (32,), "batch_size": 32, "random_state": 0}
    ours = shared | {"learning_rate": 0.1, "epochs": 200}
    theirs = shared | {"solver": "sgd", "learning_rate_init": 0.1, "momentum": 0, "alpha": 0}
    theirs |= {"max_iter": 200, "n_iter_no_change": 200}
    pair = models.MLPClassifier(**ours), neural_network.MLPClassifier(**theirs)
    times = fastest(*(partial(model.fit, X, y) for model in pair), rounds=3)
    assert_same(*(model.score(X, y) for model in pair), rtol=0.005)  # the starts differ
    report("`MLPClassifier` on digits", "scikit-learn", *times, 10)
    scripts = [
        FIRST_FIT.format(module="tinygrad_edu.models", options=ours),
        FIRST_FIT.format(module="sklearn.neural_network", options=theirs),
    ]
    first = [min(float(python(script)) for _ in range(2)) for script in scripts]
    report("the same, first fit", "scikit-learn", *first, 2)

    for samples, features in [(2_000, 64), (50_000, 10)]:
        X, y = datasets.make_classification(samples, features, random_state=0)
        ours = {"learning_rate": 0.01, "epochs": 100, "batch_size": 1, "random_state": 0}
        theirs = {"eta0": 0.01, "max_iter": 100, "tol": None, "penalty": None, "random_state": 0}
        sgd = linear_model.SGDClassifier("log_loss", learning_rate="constant", **theirs)
        for pair in [
            (models.Perceptron(**ours), linear_model.Perceptron(**theirs)),
            (models.LogisticRegression(**ours), sgd),
        ]:
            # Their shuffles differ, and so does their step at net = 0, which a 1 first avoids.
            start = np.argmax(y)
            fitted = [m.set_params(shuffle=False).fit(X[start:], y[start:]) for m in pair]
            assert_same(*(model.coef_ for model in fitted), rtol=1e-6)
            times = fastest(
                *(partial(m.set_params(shuffle=True).fit, X, y) for m in pair), rounds=5
            )
            work = f"`{type(pair[0]).__name__}` per sample, {samples:,} × {features}"
            report(work, "scikit-learn", *times, 1)


def imports():
    code = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
    compileall.compile_dir(Path(tg.__file__).parent, quiet=1)  # as pip does when it installs
    runs = [[float(python(code.format(m))) for m in ("tinygrad_edu", "numpy")] for _ in range(15)]
    report("`import tinygrad_edu`", "`import numpy`", *np.min(runs, axis=0), 1 / 1.5)


if __name__ == "__main__":
    sections = {f.__name__: f for f in (values, tensors, compiled, estimators, imports)}
    heading()
    for name in sys.argv[1:] or sections:
        sections[name]()

"""Every public feature on a small input, a large one and one ten times larger, beside a peer.

    python benchmarks/features.py [ops] [derivatives] [tools] [saving]

A cell is our time and, in brackets, the peer's time over ours. Needs the extras `fast` and `bench`.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from threadpoolctl import threadpool_limits
from timing import fastest, readable

import tinygrad_edu as tg
from tinygrad_edu import compiler, nn, show

RNG = np.random.default_rng(0)


def row(name, peer, sizes, contestants, rounds=3):
    """`contestants(size)` returns our function, and the peer's if there is one."""
    cells = []
    for size in sizes:
        runs = contestants(size)
        repeats = max(1, min(200, int(0.005 / max(fastest(*runs, rounds=1)))))
        looped = [lambda run=run, n=repeats: [run() for _ in range(n)] for run in runs]
        ours, *theirs = fastest(*looped, rounds=rounds)
        cells.append(readable(ours / repeats) + "".join(f" ({t / ours:.2f}x)" for t in theirs))
    counts = ", ".join(f"{size:,}" for size in sizes)
    print("| " + " | ".join([name, peer, counts, *cells]) + " |", flush=True)


def ops():
    """Forward and backward on a float64 matrix of 100 columns, or of 4 if it is small."""
    methods = "exp log log1p sqrt sin cos tanh sigmoid relu abs".split()  # noqa: SIM905
    both = {name: lambda x, m, name=name: getattr(x, name)() for name in methods}
    both |= {
        "softplus": lambda x, m: tg.softplus(x) if m is tg else m.nn.functional.softplus(x),
        "x + y": lambda x, m: x + x[0],
        "x - y": lambda x, m: 1 - x,
        "x * y": lambda x, m: x * x,
        "x / y": lambda x, m: x / x[0],
        "x ** 2": lambda x, m: x**2,
        "x ** 3": lambda x, m: x**3,
        "x ** y": lambda x, m: x**x,
        "maximum": lambda x, m: m.maximum(x, x[0]),
        "where": lambda x, m: m.where(x > 1, x, 0.0),
        "clip": lambda x, m: x.clip(0.7, 1.2),
        **{name: lambda x, m, n=name: getattr(x, n)(1) for name in ("sum", "mean", "prod", "var")},
        **{name: lambda x, m, n=name: getattr(x, n)(1) for name in ("logsumexp", "softmax")},
        "log_softmax": lambda x, m: x.log_softmax(1),
        "max": lambda x, m: x.max(1) if m is tg else x.amax(1),
        "@": lambda x, m: x.T @ x,
        "reshape, transpose": lambda x, m: x.T.reshape(-1),
        "stack": lambda x, m: m.stack([x, x]),
        "concatenate": lambda x, m: m.concatenate([x, x]),
        "slice": lambda x, m: x[1:, ::2],
        "mask": lambda x, m: x[x > 1],
        "index array": lambda x, m: x[np.arange(len(x)) // 2],
        "loop over rows": lambda x, m: sum(x),
    }

    def contestants(f, size):
        data = RNG.uniform(0.5, 1.5, size).reshape(-1, 4 if size < 100 else 100)

        def run(x, module):
            x.grad = None
            f(x, module).sum().backward()
            return x.grad

        ours, theirs = tg.Tensor(data, True), torch.tensor(data, requires_grad=True)
        return partial(run, ours, tg), partial(run, theirs, torch)

    for name, f in both.items():
        row(f"`{name}`", "PyTorch", (16, 100_000, 1_000_000), partial(contestants, f), rounds=5)


def derivatives():
    def rosenbrock(x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    functional = torch.autograd.functional
    for name, f, peer, sizes in [
        ("grad", rosenbrock, lambda f, x: torch.func.grad(f)(x), (4, 100_000, 1_000_000)),
        ("jacobian", lambda x: x.softmax(0), functional.jacobian, (4, 100, 1000)),
        ("hessian", rosenbrock, functional.hessian, (4, 100, 1000)),
    ]:

        def contestants(size, name=name, f=f, peer=peer):
            x = RNG.normal(size=size)
            return partial(getattr(tg, name)(f), x), partial(peer, f, torch.tensor(x))

        row(f"`{name}`", "PyTorch", sizes, contestants)


def tools():
    def gradchecks(size):
        x = RNG.normal(size=size)
        f = lambda x: (x.tanh() * x).sum()  # noqa: E731
        theirs = partial(torch.autograd.gradcheck, f, torch.tensor(x, requires_grad=True))
        return partial(tg.gradcheck, f, x), theirs

    row("`gradcheck`", "PyTorch", (4, 1000, 10_000), gradchecks, rounds=1)

    def chain(nodes):
        x = y = tg.Value(0.5, "x")
        for _ in range(nodes // 2):
            y = y.sin() + x
        y.backward()
        return y

    for name, tool, sizes in [
        ("diagnose", tg.diagnose, (10, 10_000, 100_000)),
        ("draw", lambda node: show.draw(node).svg, (10, 10_000, 100_000)),
        ("explain", lambda node: str(show.explain(node)), (10, 1000, 10_000)),
        ("to_source", compiler.to_source, (10, 1000, 10_000)),
    ]:
        row(f"`{name}`", "", sizes, lambda size, tool=tool: [partial(tool, chain(size))], rounds=2)

    def derive(nodes):
        result = chain(nodes)
        return [lambda: str(show.derive(result))]

    def worksheets(variants):
        net = nn.MLP(3, [4, 2], activation="sigmoid", output_activation="sigmoid", rng=0)
        return [partial(show.worksheet, show.deltas(net, [1, 0, 1], [1, 0]), variants)]

    row("`derive`", "", (10, 80, 800), derive, rounds=1)
    row("`worksheet` of a 3-4-2 network", "", (1, 30, 300), worksheets, rounds=1)


def saving():
    with tempfile.TemporaryDirectory() as folder:
        path, other = Path(folder, "ours.safetensors"), Path(folder, "theirs.safetensors")

        def round_trips(size):
            ours, theirs = (
                nn.Linear(size // 10, 10, dtype="float32"),
                torch.nn.Linear(size // 10, 10),
            )

            def with_torch():
                safetensors.torch.save_model(theirs, other)
                safetensors.torch.load_model(theirs, other)

            return lambda: (nn.save(ours, path), nn.load(ours, path)), with_torch

        row("`save` and `load`", "PyTorch", (100, 1_000_000, 10_000_000), round_trips)


if __name__ == "__main__":
    sections = {f.__name__: f for f in (ops, derivatives, tools, saving)}
    print("| Feature | Peer | Sizes | Small | Large | Ten times larger |\n" + "|---" * 6 + "|")
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in sys.argv[1:] or sections:
            sections[name]()

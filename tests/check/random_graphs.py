"""Seeded random functions of nodes, whose gradient is right as long as the rules are."""

import numpy as np

from tinygrad_edu import maximum, minimum, stack, where

UNARY = [
    lambda x: x.tanh(),
    lambda x: x.sigmoid(),
    lambda x: (8 * x).sigmoid(),
    lambda x: x.relu(),
    lambda x: x.abs(),
    lambda x: x.softplus(),
    lambda x: x.sin(),
    lambda x: x.cos(),
    lambda x: x.tanh().exp(),
    lambda x: (-x * x).exp(),
    lambda x: (x * x + 0.01).log(),
    lambda x: x.abs().log1p(),
    lambda x: x.relu().sqrt(),
    lambda x: x**2,
    lambda x: x**3,
    lambda x: -x,
    lambda x: x + 1e4,
    lambda x: x * 1e-4,
    lambda x: x * x.step(),
]
BINARY = [
    lambda x, y: x + y,
    lambda x, y: x - y,
    lambda x, y: x * y,
    lambda x, y: x / (y * y + 0.1),
    lambda x, y: (x.abs() + 0.5) ** y.tanh(),
    maximum,
    minimum,
]
ON_ARRAYS = [  # each takes shapes that broadcast to (2, 2)
    lambda x, y: (x + np.zeros((2, 2))) @ (y + np.eye(2)),
    lambda x, y: x.softmax(),
    lambda x, y: x.log_softmax(0),
    lambda x, y: x.logsumexp(axis=-1, keepdims=True),
    lambda x, y: x - y.mean(axis=0),
    lambda x, y: x.max(axis=0, keepdims=True),
    lambda x, y: x.prod(axis=-1, keepdims=True),
    lambda x, y: x.var() + y,
    lambda x, y: x.T[::-1],
    lambda x, y: x[[0, 0]],
    lambda x, y: x.clip(-0.5, 0.5),
    lambda x, y: where(x > 0.1, x, y),
    lambda x, y: stack([x + 0 * y, y + 0 * x]).sum(axis=0),
]


def random_function(seed):
    """A function of two inputs, and a point: numbers for an odd seed, and arrays for an even."""
    rng = np.random.default_rng(seed)
    scalar = seed % 2
    pool = UNARY + BINARY * 2 + ([] if scalar else ON_ARRAYS)
    steps = [
        (pool[rng.integers(len(pool))], rng.integers(max(n - 2, 0), n), rng.integers(n))
        for n in range(2, 2 + rng.integers(2, 8))
    ]

    def f(x, y):
        nodes = [x, y]
        for step, i, j in steps:
            nodes.append(step(nodes[i]) if step in UNARY else step(nodes[i], nodes[j]))
        return nodes[-1] + nodes[-2]

    point = rng.normal(size=2).tolist() if scalar else [rng.normal(size=s) for s in [(2, 2), 2]]
    return f, point


def hidden(inner, seed):
    """`inner`, between random ops that may saturate, and beside a path that is far steeper."""
    rng = np.random.default_rng(seed)
    after = [UNARY[i] for i in rng.integers(len(UNARY), size=rng.integers(1, 5))]
    scale = rng.choice([1.0, 30.0, 1e-9])

    def f(*inputs):
        y = scale * inner(*(0.5 * x + x / 2 for x in inputs))
        for step in after:
            y = step(y)
        return (y * y).mean() + 100 * inputs[0].sum()

    return f

"""Seeded random programs that mix broadcasting, views, reductions, products and indexing."""

import numpy as np

import tinygrad_edu as tg

SIZES = [1, 2, 3, 4, 5, 8, 9, 13, 17]


def _axis(rng, x):
    return int(rng.integers(x.ndim)) if x.ndim and rng.random() < 0.8 else None


def _reduce(rng, x, new):
    name = rng.choice(["sum", "mean", "max", "min", "logsumexp", "var"])
    return getattr(x, name)(axis=_axis(rng, x), keepdims=bool(rng.integers(2)))


def _combine(rng, x, new):
    shape = [size if rng.random() < 0.7 else 1 for size in x.shape][rng.integers(2) :]
    other = new(tuple(shape))
    return rng.choice(
        [
            lambda: x + other,
            lambda: other - x,
            lambda: x * other,
            lambda: x / (2 + other * other),
            lambda: tg.maximum(x, other),
            lambda: tg.where(x > other, x * 2, other),
        ]
    )()


def _elementwise(rng, x, new):
    return rng.choice(
        [tg.tanh, tg.sigmoid, tg.softplus, tg.sin, tg.cos, np.arctan, lambda x: tg.log1p(x**2)]
    )(x)


def _product(rng, x, new):
    size = int(rng.choice(SIZES))
    if x.ndim == 0:
        return x * new((size,))
    return (
        rng.choice(
            [
                lambda: x @ new((x.shape[-1], size)),
                lambda: x @ new((size, x.shape[-1])).T,
                lambda: x @ new((x.shape[-1],)),
                lambda: new((size, x.shape[-min(x.ndim, 2)])) @ x,
                lambda: x @ x.mT if x.ndim > 1 else x @ x,
            ]
        )()
        / x.shape[-1]
    )


def _move(rng, x, new):
    if x.ndim == 0:
        return tg.stack([x, new(())])
    axis = int(rng.integers(x.ndim))
    before, size = (slice(None),) * axis, x.shape[axis]
    return rng.choice(
        [
            lambda: x.transpose(tuple(rng.permutation(x.ndim).tolist())),
            lambda: x.reshape(-1, size),
            lambda: x.reshape(-1)[:40],
            lambda: x[(*before, slice(None, None, int(rng.choice([-2, -1, 2]))))],
            lambda: x[(*before, slice(size // 2, None))],
            lambda: x[(*before, int(rng.integers(size)))],
            lambda: x[(*before, rng.integers(-size, size, 3))],
            lambda: tg.concatenate([x, new(x.shape)], axis),
            lambda: tg.stack([x, x * x], axis) if x.ndim < 3 else x,
            lambda: x.softmax(axis),
            lambda: x.log_softmax(axis),
        ]
    )()


def random_program(seed, dtype):
    """Returns `build` (see `assert_same_training`), X and y."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.choice(SIZES), rng.choice(SIZES))).astype(dtype)
    y = rng.normal(size=len(X)).astype(dtype)

    def build():
        params = {}

        def loss_fn(x, t):
            rng = np.random.default_rng(seed + 1)

            def new(shape):
                key = (shape, int(rng.integers(2)))  # so that some parameters are used twice
                if key not in params:
                    data = np.random.default_rng([seed, len(params)]).normal(size=shape)
                    params[key] = tg.Tensor(data, requires_grad=True, dtype=dtype)
                return params[key]

            nodes = [x * new(x.shape[1:]) + t[:, None]]
            for _ in range(6):
                step = rng.choice(
                    [_reduce, _combine, _elementwise, _product, _product, _move, _move]
                )
                nodes.append(step(rng, nodes[-1 if rng.random() < 0.8 else 0], new))
            return sum(tg.sin(node).mean() for node in nodes[1::2] + nodes[-1:])

        loss_fn(tg.Tensor(X), tg.Tensor(y))  # makes the parameters
        return list(params.values()), loss_fn

    return build, X, y

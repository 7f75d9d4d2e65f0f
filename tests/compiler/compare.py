"""Train the same thing with and without the compiler."""

import warnings

import numpy as np

from tinygrad_edu import optim, train

OPTIMISERS = {
    "sgd": lambda params: optim.SGD(params, lr=0.01),
    "momentum": lambda params: optim.SGD(params, lr=0.01, momentum=0.9, weight_decay=0.1),
    "adam": lambda params: optim.Adam(params, lr=0.01, eps=1e-3, weight_decay=0.1),
}
TOLERANCE = {np.float64: 1e-9, np.float32: 1e-4}
NO_DATA = ([[0.0]], [0.0])


def outcome(optimizer):
    """The parameters and the optimiser's state, as a flat list of arrays."""
    arrays = [np.array(p.data) for p in optimizer.params]
    for p, state in zip(optimizer.params, optimizer.state, strict=True):
        state = state or optimizer.initial_state(p.snapshot())
        arrays += [np.array(state[name]) for name in sorted(state)]
    return arrays


def assert_close(found, expected, dtype=np.float64):
    for a, b in zip(found, expected, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])


def assert_same_training(build, X, y, optimiser="sgd", dtype=np.float64, **options):
    """`build()` returns fresh parameters and their loss function."""
    results, options = [], {"epochs": 3} | options
    for compile in (False, True):
        params, loss_fn = build()
        optimizer = OPTIMISERS[optimiser](params)
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # the engine must not stand in
            history = train(loss_fn, optimizer, X, y, rng=0, compile=compile, **options)
        results.append([np.array(history.loss), *outcome(optimizer)])
    assert_close(results[1], results[0], dtype)
    return results[1]

"""Compiled training of the layers gives the engine's weights, statistics and random draws."""

import warnings

import numpy as np
import pytest

from tests.compiler.compare import assert_close
from tinygrad_edu import nn, optim, train

rng = np.random.default_rng(0)
IMAGES, LABELS = rng.normal(size=(27, 2, 6, 5)), rng.integers(3, size=27)


def convolutional(dtype):
    return nn.Sequential(
        nn.Conv2d(2, 8, 3, padding=1, bias=False, dtype=dtype, rng=0),
        nn.BatchNorm2d(8, dtype=dtype),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(8, 4, 2, padding="same", dilation=(1, 2), groups=2, dtype=dtype, rng=1),
        nn.LeakyReLU(0.1),
        nn.AvgPool2d(2, 1),
        nn.Flatten(),
        nn.Dropout(0.2, rng=2),
        nn.Linear(16, 3, dtype=dtype, rng=3),
    )


def textual(dtype):
    dropout = nn.Dropout(0.3, rng=0)  # used twice
    return nn.Sequential(
        *(nn.Embedding(3, 4, 0, dtype=dtype, rng=0), dropout, nn.LayerNorm(4, dtype=dtype)),
        *(nn.GELU(), nn.BatchNorm1d(2, momentum=None, dtype=dtype), dropout, nn.Flatten()),
        *(nn.GELU("tanh"), nn.Linear(8, 3, dtype=dtype, rng=1)),
    )


TEXT = np.stack([LABELS, LABELS[::-1]], axis=1)


def assert_same(build, X, kind, dtype=np.float64, callback=None, wrap=None):
    results = []
    for compile in (False, True):
        net = build(dtype)
        loss = wrap(net) if wrap else lambda x, t, net=net: nn.cross_entropy(net(x), t)
        optimizer = kind(net.parameters(), lr=0.01, eps=1e-3)
        options = {"compile": compile, "callback": callback and callback(net), "rng": 0}
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # the engine must not stand in
            history = train(loss, optimizer, X.astype(dtype), LABELS, 3, 16, **options)
        next_output = net.train()(X.astype(dtype)).data
        results.append([np.array(history.loss), *net.state_dict().values(), next_output])
    assert_close(*results, dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_convolution_pooling_batch_norm_and_dropout(dtype):
    assert_same(convolutional, IMAGES, optim.AdamW, dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_embedding_layer_norm_and_gelu(dtype):
    assert_same(textual, TEXT, optim.RMSprop, dtype)


def test_a_callback_that_draws_and_then_switches_the_mode():
    def callback(net):
        return lambda history: net(TEXT) if len(history.loss) == 1 else net.eval()

    assert_same(textual, TEXT, optim.RMSprop, callback=callback)


def test_a_loss_with_none_of_the_users_code():
    def wrap(net):
        scope = {"__name__": "tinygrad_edu.models", "nn": nn}
        return eval("lambda net: lambda x, t: nn.cross_entropy(net(x), t)", scope)(net)

    assert_same(textual, TEXT, optim.RMSprop, wrap=wrap)


@pytest.mark.parametrize("index", [-1, 3, 0.5])
def test_a_bad_embedding_index(index):
    table = nn.Embedding(3, 2, rng=0)
    sgd, X = optim.SGD(table.parameters(), 0.1), [0, 1, 2, index]
    with pytest.raises(IndexError, match=f"0 to 2, but got {index}"):
        train(lambda x, t: table(x).sum(), sgd, X, X, 1, 1, shuffle=False, compile=True)


def test_a_last_batch_of_one_is_refused_by_batch_norm():
    norm = nn.BatchNorm1d(2)
    sgd = optim.SGD(norm.parameters(), 0.1)
    with pytest.raises(ValueError, match="at least 2 samples"):
        train(lambda x, t: norm(x).sum(), sgd, TEXT, LABELS, 1, 13, compile=True)
    assert norm.num_batches_tracked.item() == 2

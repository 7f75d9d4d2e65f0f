"""`diagnose` stays quiet on networks that learn, early and late in training."""

import cProfile
import pstats

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_moons

from tests.check.networks import STYLES, Modules, Neurons, random_weights
from tinygrad_edu import Tensor, Value, diagnose, models, nn, optim, stack


def reports_of_training(loss, parameters, optimizer, steps):
    """A report at the start, early on and at the end, each straight after `backward`."""
    reports, losses = [], []
    for step in range(steps + 1):
        optimizer.zero_grad()
        (node := loss()).backward()
        losses.append(node.item())
        if step in (0, 3, steps):
            reports.append(diagnose(node, parameters, optimizer))
        optimizer.step()
    assert losses[-1] < losses[0]
    return reports


def random_network(seed):
    rng = np.random.default_rng(seed)
    style = STYLES[seed % 6 if seed % 18 < 6 else seed % 4]
    samples, width, steps = (8, 4, 6) if style.on_values else (48, rng.integers(4, 24), 80)
    X = rng.normal(size=(samples, rng.integers(2, 5)))
    scores = np.sin(X @ rng.normal(size=(X.shape[1], 3)))
    outputs, loss, y = [
        (3, style.cross_entropy, scores.argmax(axis=1)),
        (1, style.logistic_loss, (scores[:, 0] > 0).astype(int)),
        (2, style.mse, scores[:, :2]),
    ][rng.integers(3)]
    sizes = [X.shape[1], *[width] * rng.integers(3 if style.on_values else 4), outputs]
    net = style(random_weights(sizes, rng), rng.choice(["sigmoid", "tanh", "relu"]))
    optimizer = [
        optim.SGD(net.parameters(), rng.uniform(0.02, 0.2)),
        optim.SGD(net.parameters(), rng.uniform(0.005, 0.05), momentum=0.9),
        optim.Adam(net.parameters(), rng.uniform(0.001, 0.03)),
    ][rng.integers(3)]
    return reports_of_training(lambda: loss(net, net(X), y), net.parameters(), optimizer, steps)


def test_seeded_networks():
    reports = [report for seed in range(72) for report in random_network(seed)]
    alarms = [report for report in reports if not report]
    assert len(reports) >= 200 and len(alarms) < 0.02 * len(reports), alarms


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("epochs", [1, None])
@pytest.mark.parametrize("name", models.__all__)
def test_every_estimator(name, epochs):
    X, y = make_moons(60, noise=0.1, random_state=0)
    if name == "SoftmaxRegression":
        X, y = make_blobs(60, random_state=0)
    model = getattr(models, name)(random_state=0, **({"epochs": 1} if epochs else {})).fit(X, y)
    report = diagnose(model.loss_of(model.network_(X), y), model.network_)
    assert report.ok, report


RNG = np.random.default_rng(0)
X = RNG.normal(size=(12, 4))
y = (X[:, 0] > 0).astype(int)
column = X[:, 0] * X[:, 1]


def attention(w):
    x = X @ w(4, 6)
    scores = (x @ w(6, 6)) @ (x @ w(6, 6)).T / 6**0.5
    x = x + scores.softmax() @ (x @ w(6, 6)) @ w(6, 6)
    return nn.cross_entropy(x @ w(6, 2), y)


def attention_pooling(w):
    h = np.tanh(X @ w(4, 6))
    return nn.cross_entropy(((h @ w(6, 1)).softmax(axis=0) * h).sum(axis=0) @ w(6, 2), 1)


def gated_recurrence(w):
    h, U, V, loss = np.zeros(3), w(4, 6), w(3, 6), 0
    for x, t in zip(X, column, strict=True):
        net = x @ U + h @ V
        gate = net[:3].sigmoid()
        h = gate * h + (1 - gate) * net[3:].tanh()
        loss = loss + (h.sum() - t) ** 2 / len(X)
    return loss


def hinge_on_values(w):
    W, v = [list(w(4)) for _ in range(4)], list(w(4))
    hidden = [[max(0, sum(a * b for a, b in zip(row, x, strict=True))) for row in W] for x in X]
    scores = [sum(a * h for a, h in zip(v, row, strict=True)) for row in hidden]
    return sum((1 - (2 * t - 1) * s).relu() for s, t in zip(scores, y, strict=True)) / len(X)


def both_softmaxes(w):
    similarity, labels = np.tanh(X @ w(4, 5)) @ (X @ w(4, 5)).T, np.arange(12)
    return nn.cross_entropy(similarity, labels) - similarity.log_softmax(0)[labels, labels].mean()


LOOK_ALIKES = [
    attention,
    attention_pooling,
    gated_recurrence,
    hinge_on_values,
    both_softmaxes,
    lambda w: nn.cross_entropy(X @ w(4, 2, scale=0) + w(2, scale=0), y),  # linear, from zero
    lambda w: nn.cross_entropy(np.tanh(X @ w(4, 5)) @ w(5, 2, scale=0), y),
    lambda w: ((X @ w(4))[:, None] - column).tanh().mean() ** 2,  # all pairs, on purpose
    lambda w: (((s := X @ w(4))[:, None] - s - (y[:, None] - y)) ** 2).mean(),
    lambda w: ((X @ w(4, 1) - column) ** 2).min(axis=0).mean(),  # the nearest output
    lambda w: nn.mse_loss(X @ w(4, 2) @ w(2, 4), X),  # a linear bottleneck
    lambda w: nn.cross_entropy(np.eye(2)[y] @ w(2, 5) @ w(5, 2), y),  # an embedding
    lambda w: nn.mse_loss(w(12, 3) @ w(3, 4), X),  # matrix factorisation
    lambda w: nn.cross_entropy((X @ w(4, 2)).log_softmax(), y),
    lambda w: -(X @ w(4, 1)).log_softmax(axis=0)[0].sum(),  # a ranking
    lambda w: np.exp(h := X @ w(4, 2)).sum() / 24 - (h * y[:, None]).mean(),  # Poisson
    lambda w: nn.cross_entropy([stack([x @ w_k for w_k in W]) for W in [w(2, 4)] for x in X], y),
    lambda w: nn.binary_cross_entropy((X @ w(4)).sigmoid().clip(1e-7, 1 - 1e-7), y),
]


@pytest.mark.parametrize("loss", LOOK_ALIKES)
def test_designs_that_resemble_mistakes(loss):
    weights, rng = [], np.random.default_rng(1)

    def create(*shape, scale=1):
        weights.append(Tensor(rng.normal(0, scale * shape[0] ** -0.5, shape), requires_grad=True))
        return weights[-1]

    def again():
        remaining = iter(weights)
        return loss(lambda *shape, scale=1: next(remaining))

    loss(create)
    steps = 8 if loss is hinge_on_values else 40
    for report in reports_of_training(again, weights, optim.Adam(weights, 0.02), steps):
        assert report.ok, report


def test_xor_one_sample_at_a_time():
    net = nn.MLP(2, [3, 1], activation="sigmoid", output_activation="sigmoid", rng=0)

    def loss():
        return sum(nn.squared_error(net([a, b]), a ^ b) for a in (0, 1) for b in (0, 1))

    assert all(reports_of_training(loss, net, optim.SGD(net.parameters(), 0.5, 0.9), 50))


def test_expressions_from_a_lecture():
    a, b, c, f = Value(2.0), Value(-3.0), Value(10.0), Value(-2.0)
    for node in [(a * b + c) * f, (a * b - c) * f, (c + 50) ** 2, Value(50.0) ** 2, a.sigmoid()]:
        assert diagnose(node).ok, diagnose(node)


def test_clipped_gradients_and_reused_data_are_not_stale():
    w, b, xs = Value(0.5), Value(0.1), [Value(1.0), Value(2.0)]
    for _ in range(2):
        w.grad = b.grad = 0.0
        (loss := sum((w * x + b - 3) ** 2 for x in xs)).backward()
    assert diagnose(loss).ok
    w.grad = max(w.grad, -1.0)
    assert diagnose(loss, [w, b]).ok


IMAGES = RNG.normal(size=(12, 1, 8, 8))
WORDS = RNG.integers(5, size=(12, 3))


@pytest.mark.parametrize("activation", [nn.ReLU, nn.LeakyReLU, nn.GELU])
@pytest.mark.parametrize("design", ["images", "rows", "words"])
def test_every_kind_of_layer(design, activation):
    inputs, *layers = {
        "images": lambda: [
            *(IMAGES, nn.Conv2d(1, 4, 3, padding=1, rng=0), nn.BatchNorm2d(4), activation()),
            *(nn.AvgPool2d(2), nn.Conv2d(4, 8, 3, rng=1), nn.MaxPool2d(2), activation()),
        ],
        "rows": lambda: [
            *(X, nn.Linear(4, 8, rng=0), nn.BatchNorm1d(8), activation(), nn.Dropout(0.2, rng=0)),
            *(nn.Linear(8, 8, rng=1), nn.LayerNorm(8), activation(), nn.Dropout(0.2, rng=1)),
        ],
        "words": lambda: [
            *(WORDS, nn.Embedding(5, 4, padding_idx=0, rng=0), nn.Flatten()),
            *(nn.Linear(12, 8, rng=0), activation()),
        ],
    }[design]()
    net = nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 2, rng=2))

    def loss():
        return nn.cross_entropy(net(inputs), y)

    reports = reports_of_training(loss, net, optim.AdamW(net.parameters(), 0.01), 30)
    net.eval()
    assert all(reports) and diagnose(loss(), net, optim.RMSprop(net.parameters(), 1e-3)), reports


@pytest.mark.parametrize(
    ("style", "samples", "sizes"), [(Modules, 128, [784, 128, 10]), (Neurons, 2, [2, 16, 16, 10])]
)
def test_ten_times_the_samples_take_at_most_ten_times_the_calls(style, samples, sizes):
    net, calls = style(random_weights(sizes, 0), "tanh"), []
    for n in (samples, 10 * samples):
        loss = net.cross_entropy(net(RNG.normal(size=(n, sizes[0]))), np.arange(n) % 10)
        with cProfile.Profile() as profile:
            diagnose(loss)
        calls.append(pstats.Stats(profile).total_calls)
    assert calls[1] < 10 * calls[0]

"""Each mistake, planted in six differently written networks, is the first that `diagnose` names."""

import math
import pickle
import re

import numpy as np
import pytest

from tests.check.networks import STYLES, Modules, random_weights
from tinygrad_edu import Op, Tensor, Value, diagnose, nn, optim

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
every_style = pytest.mark.parametrize("style", STYLES)

X = np.random.default_rng(0).normal(size=(12, 3))
classes, binary, t = X.argmax(axis=1), (X[:, 0] > 0).astype(int), np.sin(X[:, :1]) + X[:, 1:2]


def network(style, outputs=3, activation="tanh", change=lambda W, b: (W, b)):
    return style([change(W, b) for W, b in random_weights([3, 8, outputs], 1)], activation)


def kinds(report):
    return [finding.kind for finding in report.findings]


def text(report):
    return " ".join(str(report).split())


def descend(loss, optimizer, steps, clear=True):
    for _ in range(steps):
        if clear:
            optimizer.zero_grad()
        (last := loss()).backward()
        optimizer.step()
    return last


def class_loss(net, X=X):
    return net.cross_entropy(net(X), classes)


def fit_error(net, probabilities):
    return net.mse(probabilities, np.eye(3)[classes][:, : probabilities.shape[1]])


# The kind, the arguments of `network`, and the loss.
MISTAKES = [
    ("double activation", (), lambda n: n.cross_entropy(n.softmax(n(X)), classes)),
    ("double activation", (), lambda n: n.cross_entropy(n.sigmoid(n(X)), classes)),
    ("double activation", (1,), lambda n: n.logistic_loss(n.sigmoid(n(X)), binary)),
    ("softmax axis", (1,), lambda n: fit_error(n, n.softmax(n(X)))),
    ("softmax axis", (), lambda n: fit_error(n, n.softmax(n(X), axis=0))),
    ("symmetric", (3, "tanh", lambda W, b: (0 * W + 0.3, b)), class_loss),
    ("symmetric", (3, "sigmoid", lambda W, b: (0 * W, b)), class_loss),
    ("symmetric", (3, "relu", lambda W, b: (0 * W, b)), class_loss),
    ("no activation", (3, None), class_loss),
    ("broadcast", (1,), lambda n: n.mse(n(X), t[:, 0])),
    ("broadcast", (1,), lambda n: n.mse(n(X).ravel(), t)),
    ("saturated", (3, "sigmoid"), lambda n: class_loss(n, 40 * X)),
    ("saturated", (3, "tanh"), lambda n: class_loss(n, 20 * X)),
    ("dead", (3, "relu", lambda W, b: (W, b - 8)), class_loss),
]


@every_style
@pytest.mark.parametrize(("kind", "arguments", "loss"), MISTAKES)
def test_mistakes_in_the_graph(style, kind, arguments, loss):
    net = network(style, *arguments)
    report = diagnose(loss(net), net.parameters())
    assert kinds(report) == [kind] and str(report).isascii(), report
    if style is not STYLES[-1]:  # where data are Values, only `parameters` tells the weights
        assert diagnose(loss(net)).kind == kind


@every_style
def test_units_that_started_equal_are_equal_after_training(style):
    net = network(style, 3, "sigmoid", lambda W, b: (0 * W, b))
    descend(lambda: class_loss(net), optim.SGD(net.parameters(), 0.5), 4)
    assert kinds(diagnose(class_loss(net), net.parameters())) == ["symmetric"]


@every_style
def test_no_zero_grad(style):
    net = network(style)
    sgd = optim.SGD(net.parameters(), 0.1)
    assert diagnose(descend(lambda: class_loss(net), sgd, 2), optimizer=sgd).ok
    loss = descend(lambda: class_loss(net), sgd, 1, clear=False)
    assert kinds(diagnose(loss, optimizer=sgd)) == kinds(diagnose(loss)) == ["stale gradient"]
    assert diagnose(class_loss(net), optimizer=sgd).ok  # zero_grad may be still to come


@every_style
def test_divergence(style):
    net = network(style, 1)
    sgd = optim.SGD(net.parameters(), 3)
    descend(lambda: net.mse(net(X), t), sgd, 2)
    report = diagnose(net.mse(net(X), t), optimizer=sgd)
    assert report.kind == "diverged" and "learning rate" in kinds(report), report


@every_style
def test_a_layer_that_is_left_out(style):
    net = network(style)
    assert kinds(diagnose(class_loss(net), net.parameters(first=1))) == ["untrained"]
    report = diagnose(class_loss(net), net.parameters(), optim.SGD(net.parameters(first=1), 0.1))
    assert kinds(report) == ["untrained"] and "left out of the optimiser" in text(report)


@pytest.mark.parametrize("layer", [nn.Linear, nn.Layer])
def test_a_layer_made_inside_forward(layer):
    class Net(nn.Module):
        def __init__(self):
            self.first = layer(3, 4, rng=0)

        def forward(self, x):
            return layer(4, 1, rng=1)(np.tanh(self.first(x)))

    net = Net()
    assert diagnose(sum((net(x) - 1) ** 2 for x in X), net).kind == "untrained"


@every_style
@pytest.mark.parametrize(
    ("optimizer", "lr", "verdict"),
    [(optim.SGD, 30, "large"), (optim.Adam, 5, "large"), (optim.SGD, 1e-7, "small")],
)
def test_the_learning_rate_and_the_one_suggested(style, optimizer, lr, verdict):
    net = network(style, 1)
    loss = net.mse(net(X), t)
    report = diagnose(loss, optimizer=optimizer(net.parameters(), lr))
    assert kinds(report) == ["learning rate"] and f"too {verdict}" in text(report), report
    better = float(re.search(r"Try lr=(\S+)\.", text(report))[1])
    last = descend(lambda: net.mse(net(X), t), optimizer(net.parameters(), better), 8)
    assert last.item() < 0.8 * loss.item()


def test_nothing_changes():
    class Counting(optim.Optimizer):
        steps = 0

        def update(self, theta, grad, state):
            self.steps += 1
            theta -= self.lr * grad
            return theta, state

    net = network(Modules)
    adam, counting = optim.Adam(net.parameters()), Counting(net.parameters(), 1e3)
    loss = descend(lambda: class_loss(net), adam, 2)
    before = pickle.dumps([adam, loss.grad])
    assert diagnose(loss, optimizer=adam).ok
    assert diagnose(loss, optimizer=counting).kind == "learning rate"
    assert pickle.dumps([adam, loss.grad]) == before and counting.steps == 0


def test_with_no_finding_it_says_what_it_checked():
    class OnlyStep(optim.Optimizer):
        def step(self):
            raise AssertionError("diagnose must not move the weights")

    net = network(Modules)
    loss = class_loss(net)
    for optimizer in (None, OnlyStep(net.parameters(), 0.1)):
        checked, skipped = text(diagnose(loss, optimizer=optimizer)).split("Not checked")
        assert "nothing is wrong" not in checked and "the data" in skipped
        assert "learning rate" in skipped and "zero_grad" in skipped
    loss.backward()
    report = diagnose(loss, optimizer=optim.SGD(net.parameters(), 0.1))
    checked, skipped = text(report).split("Not checked")
    assert "learning rate" in checked and "zero_grad" in checked and "zero_grad" not in skipped


def test_a_misplaced_optimiser_is_refused():
    w = Value(1.0)
    for arguments in [(optim.SGD([w], 0.1),), ([w], optim.SGD), ([w], 0.1)]:
        with pytest.raises(TypeError, match="by keyword"):
            diagnose(w * w, *arguments)


@pytest.mark.parametrize("tanh", [np.tanh, Op("f", np.tanh, lambda g, y, x: g * (1 - y * y))])
@pytest.mark.parametrize("w", [Value(0.4), Tensor(0.4 * np.eye(2), requires_grad=True)])
def test_the_advice_for_a_recurrence(w, tanh):
    h = np.array([1.0, 2.0]) if w.shape else 1.0
    for x in X[:, :2] if w.shape else X[:, 0]:
        h = tanh((h @ w if w.shape else h * w) + x)
    report = diagnose(h.sum() if w.shape else h)
    assert report.kind == "vanishing" and "recurrence" in text(report)
    assert "Use ReLU or tanh" not in text(report)


@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
def test_tanh_is_advised_only_in_place_of_a_sigmoid(activation):
    net = Modules([(W / 3, b) for W, b in random_weights([3, *[8] * 10, 3], 0)], activation)
    report = diagnose(class_loss(net))
    assert report.kind == "vanishing"
    assert ("ReLU or tanh" in text(report)) == (activation == "sigmoid")


def test_mistakes_among_convolutions_and_normalisations():
    def report(*between, bias=0, equal=False):
        first, second = nn.Conv2d(1, 6, 3, rng=0), nn.Conv2d(6, 6, 2, rng=1)
        second.bias.data += bias
        if equal:
            first.weight.data, first.bias.data, second.weight.data = 0.1, 0, 0.1
        rest = [nn.MaxPool2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(6, 3, rng=2)]
        net = nn.Sequential(first, *between, second, *rest)
        images = np.random.default_rng(0).normal(size=(12, 1, 5, 5))
        return diagnose(nn.cross_entropy(net(images), classes), net)

    block = [nn.BatchNorm2d(6), nn.GELU(), nn.Dropout(0.1, rng=0)]
    assert report(*block).ok
    assert kinds(report()) == kinds(report(nn.Dropout(0.1, rng=0))) == ["no activation"]
    assert "In layer 0, 'gelu' after '0.weight' has 6 units" in text(report(*block[:2], equal=True))
    assert "In layer 1, 'relu' has 6 of 6 units dead" in text(report(*block, bias=-9))


def test_average_pooling_is_no_activation():
    layers = [nn.Conv2d(1, 8, 3, rng=0), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(8, 3, rng=1)]
    net, images = nn.Sequential(*layers), np.random.default_rng(0).normal(size=(12, 1, 4, 4))
    assert kinds(diagnose(nn.cross_entropy(net(images), classes), net)) == ["no activation"]


@pytest.mark.parametrize("width", range(5, 13))
def test_equal_units_on_inputs_with_a_mean_of_zero(width):
    net = Modules([(0 * W + 0.1, b) for W, b in random_weights([3, width, 3], 0)], "sigmoid")
    inputs = np.random.default_rng(width).normal(size=(25, 3))
    loss = nn.cross_entropy(net(inputs - inputs.mean(axis=0)), np.arange(25) % 3)
    assert kinds(diagnose(loss)) == ["symmetric"]


def test_sigmoid_outputs_that_all_ended_at_zero():
    labels, weights = np.arange(12), random_weights([3, 12], 0)
    net = Modules([(W, b - 20) for W, b in weights], None)
    assert diagnose(nn.squared_error(net(X).sigmoid(), np.eye(12)[labels])).kind == "saturated"


def test_an_op_that_fails_on_other_numbers():
    log = Op("log", math.log, lambda grad, out, x: grad / x)
    w = Value(20.0)
    assert diagnose(log(w), optimizer=optim.SGD([w], 1)).ok
    assert diagnose(log(w), optimizer=optim.SGD([w], 1000)).kind == "learning rate"


def test_a_skip_connection_does_not_shorten_the_depth():
    x = Tensor(X, requires_grad=True)
    W = X[:3]
    last = (40 * ((x.tanh() @ W).relu() + (x @ W).softplus() + x)).tanh()
    assert "In layer 2, 'tanh'" in text(diagnose((last @ np.ones((3, 2))).sum()))


@pytest.mark.parametrize("log_z", [lambda h: h.log_softmax(), lambda h: h.softmax().log()])
def test_a_colon_in_place_of_the_row_numbers_picks_every_label(log_z):
    labels = np.array([0, 2, 1, 1, 0, 2])
    h = nn.Linear(2, 3, rng=0)(np.random.default_rng(0).normal(size=(6, 2)))
    assert diagnose(-log_z(h)[:, labels].mean()).kind == "broadcast"
    assert diagnose(-log_z(h)[np.arange(6), labels].mean()).ok
    assert diagnose(-np.diagonal(log_z(h)[:, labels]).mean()).ok
    assert diagnose((h[:, labels] ** 2).mean()).ok  # six columns, and six rows by chance


def test_a_penalty_does_not_hide_that_a_layer_is_cut_off():
    net = nn.Sequential(nn.Linear(2, 4, rng=0), nn.Tanh(), nn.Linear(4, 1, rng=1))
    x = np.random.default_rng(0).normal(size=(16, 2))
    hidden, penalty = net[:2](x), 1e-3 * sum((p**2).sum() for p in net.parameters())
    assert diagnose(nn.mse_loss(net[2](hidden), x[:, 0]) + penalty, net).ok
    assert (
        diagnose(nn.mse_loss(net[2](hidden.detach()), x[:, 0]) + penalty, net).kind == "unreached"
    )

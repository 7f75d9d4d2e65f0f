"""Making a playground: what it accepts, what it refuses, and that it changes nothing."""

import html
import itertools
import json
import re

import numpy as np
import pandas as pd
import pytest

from tinygrad_edu import Tensor, nn, optim, show, train
from tinygrad_edu.compiler import CompileError
from tinygrad_edu.compiler.codegen import machine
from tinygrad_edu.models import LinearUnit, LogisticRegression, MLPClassifier, Perceptron

X = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
XOR = np.array([0, 1, 1, 0])


def mlp(*last):
    return nn.Sequential(nn.Linear(2, 3, rng=0), nn.Tanh(), nn.Linear(3, 1, rng=1), *last)


def setups(*args, **options):
    fragment = show.playground(*args, **options)._fragment
    return json.loads(html.unescape(re.search('data-page="(.*?)"', fragment)[1]))["setups"]


class Scale(nn.Module):
    def __init__(self):
        self.factor = Tensor([2.0], requires_grad=True)

    def forward(self, x):
        return self.factor * x


@pytest.mark.parametrize("last", [[], [Scale()], [nn.BatchNorm1d(1), nn.Dropout(0.2, rng=0)]])
def test_the_model_its_gradients_and_its_optimiser_stay_as_they_were(last):
    net = mlp(*last)
    adam = optim.Adam(net.parameters(), 0.01)
    train(lambda x, t: nn.mse_loss(net(x), t), adam, X, XOR)
    net(X).sum().backward()

    def everything():
        numbers = [np.ravel(v) for state in adam.state for v in state.values()]
        numbers += [np.ravel([p.data, p.grad]) for p in net.parameters()]
        with nn.without_side_effects():
            numbers += [*net.state_dict().values(), net(X).data]  # this shows dropout's next mask
        return [*np.concatenate(numbers, axis=None), adam.lr, [part.training for part in net]]

    before = everything()
    show.playground(net, X, XOR, lambda y, t: ((y - t) ** 2).mean(), adam)
    assert everything() == before
    show.playground(model := Perceptron(), X, XOR)
    assert vars(model) == vars(Perceptron())


@pytest.mark.parametrize(
    ("model", "y", "loss", "targets", "threshold"),
    [
        (mlp(), ["no", "yes", "yes", "no"], None, [[0], [1]], 0),
        (mlp(), 2 * XOR - 1, None, [[0], [1]], 0),
        (mlp(), XOR, nn.squared_error, [[0], [1]], 0.5),
        (mlp(), 2 * XOR - 1, lambda y, t: (1 - t * y).relu().mean(), [[-1], [1]], 0),
        (mlp(), XOR + 1, nn.mse_loss, [[1], [2]], 1.5),
        (mlp(nn.Sigmoid()), XOR[:, None], None, [[0], [1]], 0.5),
        (mlp(nn.Sigmoid()), XOR + 1, nn.binary_cross_entropy, [[0], [1]], 0.5),
        (mlp(nn.Sigmoid()), 2 * XOR - 1, None, [[0], [1]], 0.5),
        (mlp(nn.Tanh()), XOR, None, [[-1], [1]], 0),
        (nn.MLP(2, [1], output_activation="sigmoid"), XOR == 1, None, [[0], [1]], 0.5),
        (nn.Linear(2, 3), [5, 6, 7, 5], None, [[0], [1], [2]], None),
        (nn.Linear(2, 2), XOR, nn.squared_error, [[1, 0], [0, 1]], None),
        (mlp(nn.Tanh()), XOR, nn.binary_cross_entropy_with_logits, [[0], [1]], 0.5),
        (nn.Linear(2, 2), XOR, nn.binary_cross_entropy_with_logits, [[1, 0], [0, 1]], None),
        (LinearUnit(), XOR, None, [[0], [1]], 0.5),
        (LogisticRegression(threshold=0.75), XOR, None, [[0], [1]], np.log(3)),
    ],
)
def test_each_class_gets_the_target_that_the_loss_needs(model, y, loss, targets, threshold):
    (setup,) = setups(model, X, y, loss)
    assert setup["classTargets"] == targets and setup["threshold"] == pytest.approx(threshold)


def test_a_data_frame_gives_its_names():
    frame = pd.DataFrame({"age": [0, 0, 1, 1], "height": [0, 1, 0, 1], "kind": list("abba")})
    (setup,) = setups(mlp(), frame[["age", "height"]], frame["kind"])
    assert (setup["features"], setup["classes"]) == (["age", "height"], ["a", "b"])


def test_an_estimator_keeps_its_own_rule():
    models = {"a": Perceptron(0.5, shuffle=False), "b": MLPClassifier(3, batch_size=None)}
    first, second = setups(models, X, XOR, batch_size=2)
    assert (first["rate"], first["batchSize"], first["shuffle"]) == (0.5, 1, False)
    assert second["batchSize"] == 4


def test_an_estimator_takes_an_own_optimiser():
    class Sign(optim.Optimizer):
        def update(self, theta, grad, state):
            return theta - self.lr * np.sign(grad), state

    (setup,) = setups(LinearUnit(l2=0.1), X, XOR, optimizer=lambda params: Sign(params, 0.02))
    assert (setup["optimizer"], setup["rate"], setup["isPlainDescent"]) == ("Sign", 0.02, False)


class Own(nn.Module):
    def __init__(self, skip):
        self.last, self.first, self.skip = nn.Linear(2, 1), nn.Linear(2, 2), skip

    def forward(self, x):
        hidden = self.first(x).relu()
        return self.last(hidden + x if self.skip else hidden).reshape(-1)


def test_layers_are_found_in_an_own_forward_pass_only_if_they_form_a_chain():
    chain, skipping = setups({"chain": Own(False), "skip": Own(True)}, X, XOR)
    found = [(layer["weights"], layer["activation"]) for layer in chain["layers"]]
    assert found == [([[3, 4], [5, 6]], "relu"), ([[0, 1]], "identity")]
    assert skipping["layers"] == []


def counting_loss():
    calls = []

    def loss(y, t):
        calls.append(1)
        return nn.mse_loss(y, t) * (len(calls) < 1000)

    return loss


def scheduled_loss(schedule):
    return lambda y, t: nn.mse_loss(y, t) * next(schedule)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (counting_loss(), "hidden state.*calls"),
        (scheduled_loss(itertools.repeat(1.0)), "hidden state.*schedule"),
        (lambda y, t: nn.mse_loss(y + np.random.default_rng().normal(), t), "hidden state"),
        (lambda y, t: y.sum() if y.sum() > 0 else -y.sum(), "decides something by a value"),
    ],
)
def test_a_loss_that_the_page_cannot_repeat_is_refused(loss, message):
    net = mlp()
    before = net.state_dict()
    with pytest.raises(CompileError, match=message):
        show.playground(net, X, XOR, loss)
    np.testing.assert_equal(net.state_dict(), before)


class Centring(nn.Module):
    def forward(self, x):
        return x - x.mean(axis=0)


class Noisy(nn.Module):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def forward(self, x):
        return x + Tensor(self.rng.normal(size=x.shape))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((mlp(), X), TypeError, "y is missing"),
        ((mlp(), X, [0, 1]), ValueError, "one row for each sample"),
        ((mlp(), X, [0, 1, np.nan, 1]), ValueError, "NaN"),
        ((mlp(), X, ["a", None, "b", "a"]), ValueError, "None"),
        ((mlp(), X, list("abca")), ValueError, "1 output.*3 classes"),
        ((mlp(), X[:, :1], XOR), ValueError, "takes 2 features"),
        ((mlp(), {"xor": X}), TypeError, "holds pairs"),
        (({}, X, XOR), ValueError, "from 1 to 100"),
        ((np.tanh, X, XOR), TypeError, "must be an nn.Module"),
        ((mlp(), X, XOR, "mse"), TypeError, "loss must be a function"),
        ((mlp(), X, XOR, lambda y, t: y - t), ValueError, "one number"),
        ((mlp(), X, XOR, None, optim.SGD(mlp().parameters(), 1)), TypeError, "this model's"),
        ((mlp(), np.zeros((10_001, 2)), np.zeros(10_001)), ValueError, "at most 10,000 samples"),
        ((nn.Linear(2, 7000), X, XOR), ValueError, "21,000 weights"),
        ((nn.MLP(2, [70, 70, 1]), np.ones((20, 2)), np.arange(20)), ValueError, "of Values"),
        ((nn.Linear(2, 11), np.ones((11, 2)), np.arange(11)), ValueError, "11 classes"),
        ((mlp(Centring()), X, XOR), ValueError, "other samples"),
        ((mlp(Noisy()), X, XOR), ValueError, "random numbers"),
    ],
)
def test_bad_input_gets_a_clear_error(arguments, error, message):
    with pytest.raises(error, match=message):
        show.playground(*arguments)


def test_a_missing_llvmlite_is_named(monkeypatch):
    monkeypatch.setattr(machine, "_failure", lambda: "No module named 'llvmlite'")
    with pytest.raises(ImportError, match=r"pip install.*damaged\.$"):
        show.playground(mlp(), X, XOR)


def test_an_own_loss_gets_outputs_and_targets_of_one_shape_from_a_network_of_values():
    shapes = set()

    def loss(output, target):
        shapes.add((output.shape[1:], target.shape[1:]))
        return ((output - target) ** 2).mean()

    x = np.linspace(-1, 1, 20)
    setups(nn.MLP(1, [1]), x, 2 * x + 1, loss)
    assert shapes == {((1,), (1,))}


def test_an_own_loss_that_pairs_every_output_with_every_target_is_refused():
    net, x = nn.Linear(1, 1), np.linspace(-1, 1, 20)
    with pytest.raises(ValueError, match="targets of all samples"):
        setups(net, x, 2 * x, lambda y, t: ((y.ravel() - t) ** 2).mean())
    with pytest.raises(ValueError, match="targets of all samples"):
        show.plot_gradient_flow(net, x[:, None], 2 * x, loss=lambda y, t: ((y - t) ** 2).mean())


def test_the_columns_of_one_hot_targets_name_the_classes():
    (setup,) = setups(nn.Linear(2, 2), X, pd.get_dummies(list("abba")))
    assert setup["classes"] == ["a", "b"]


def test_the_default_rate_allows_for_large_targets():
    area = np.linspace(40, 200, 80)[:, None]
    net = nn.Sequential(nn.Linear(1, 8, rng=0), nn.ReLU(), nn.Linear(8, 1, rng=1))
    (setup,) = setups(net, area, 3000 * area)
    sgd = optim.SGD(net.parameters(), setup["rate"])
    history = train(
        lambda x, t: nn.squared_error(net(x), t, "mean"), sgd, area, 3000 * area, 20, 10, rng=0
    )
    assert history.loss[-1] < 1e-3 * history.loss[0]

"""`deltas` and `draw_network`."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.show.examples import T, X, arrows, mazur_mlp, mazur_sequential, texts
from tinygrad_edu import Tensor, Value, models, nn, no_grad, textbook
from tinygrad_edu.engine import ACTIVATIONS
from tinygrad_edu.show import deltas, draw, draw_network

both_kinds = pytest.mark.parametrize("mazur", [mazur_mlp, mazur_sequential])


@both_kinds
def test_mazurs_table(mazur):
    table = deltas(mazur(), X, T)
    reference = [[-0.008771355, -0.009954255], [-0.138498562, 0.038098237]]
    assert_allclose(table.delta, reference, rtol=0, atol=5e-10)
    assert_allclose(table.recursion, reference, rtol=0, atol=5e-10)
    outputs = [[0.593269992, 0.596884378], [0.751365070, 0.772928465]]
    assert_allclose(table.output, outputs, rtol=0, atol=5e-10)
    assert_allclose(table.net[0], [0.3775, 0.3925])
    assert table.loss == pytest.approx(0.298371109, abs=5e-10)
    for form in (str(table), table.markdown, table._repr_html_()):
        assert "δ = −∂E/∂net" in form and form.count("-0.138499") == 2


@both_kinds
def test_mazurs_picture(mazur):
    shown = set(texts(draw_network(mazur(), X, T)))
    assert {"0.15", "0.2", "0.25", "0.3", "0.4", "0.45", "0.5", "0.55", "b = 0.35"} <= shown
    assert {"net = 0.3775", "y = 0.7514", "δ = −0.1385", "δ = −0.009954", "t = 0.99"} <= shown
    assert any("δ = −∂E/∂net" in line for line in shown)


def test_a_weight_sits_on_its_own_arrow():
    graph = draw_network(mazur_mlp(), X, T).graph

    def place(word):
        line = next(line for line in graph.body if word in line and "pos=" in line)
        return np.array(line.split('pos="')[1].split("!")[0].split(","), float)

    start, label, end = place("\tx1 "), place(">0.2<"), place("\tlayer0_neuron0 ")
    shares = (label - start) / (end - start)
    assert 0 < shares[0] < 1 and shares[0] == pytest.approx(shares[1], abs=0.01)


@both_kinds
def test_nothing_changes_and_no_grad_makes_no_difference(mazur):
    net = mazur()
    nn.squared_error(net([1.0, 2.0]), T).backward()
    before = [(np.copy(p.data), np.copy(p.grad)) for p in net.parameters()]
    with no_grad():
        assert deltas(net, X, T).delta[1][0] == pytest.approx(-0.138498562)
        draw_network(net, X, T)
    np.testing.assert_equal([(p.data, p.grad) for p in net.parameters()], before)


@both_kinds
@pytest.mark.parametrize(
    "form",
    [np.array, Tensor, pd.Series, lambda x: [x], lambda x: np.c_[x], lambda x: [*map(Value, x)]],
)
def test_a_sample_may_come_in_any_form(mazur, form):
    assert_allclose(deltas(mazur(), form(X), form(T)).delta, deltas(mazur(), X, T).delta, 0)
    assert "t = 0.99" in texts(draw_network(mazur(), form(X), form(T), loss=nn.squared_error))


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu", "identity", "step"])
def test_the_recursion_agrees_with_the_engine(activation):
    table = deltas(nn.MLP(3, [4, 1, 3, 2], activation=activation, rng=3), [1, -2, 0.5], [1, 0])
    assert table.difference < 1e-14 and table.delta[-1].all()


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_every_activation_of_the_engine_is_named_and_has_a_slope(name):
    layer = type("Layer", (nn.Activation,), {"op": ACTIVATIONS[name]})()
    net = nn.Sequential(nn.Linear(2, 3, rng=0), layer, nn.Linear(3, 2, rng=1))
    table = deltas(net, X, T)
    assert f"For {name}, f′(net) = " in str(table) and table.difference < 1e-15
    assert f"3 × {name}" in texts(draw_network(net, X, T))
    assert any(line.startswith("y₀ = ") for line in texts(draw(net(X))))


@pytest.mark.parametrize(
    ("name", "slope"),
    [("sigmoid", "y(1 − y)"), ("tanh", "1 − y²"), ("relu", "1{net > 0}"), ("softplus", "σ(net)")],
)
def test_the_slope_is_written_as_in_a_lecture(name, slope):
    net = nn.Sequential(nn.Linear(2, 2, rng=0), ACTIVATIONS[name])
    assert f"For {name}, f′(net) = {slope}\n" in str(deltas(net, X, T))


def test_a_wrong_rule_shows_as_a_difference(monkeypatch):
    monkeypatch.setattr(nn.Sigmoid.op, "rules", (lambda grad, out, x: grad * out,))
    assert deltas(mazur_sequential(), X, T).difference > 0.1


def test_frozen_layers_have_deltas_too():
    net = mazur_sequential()
    for parameter in net.parameters():
        parameter.requires_grad = False
    assert deltas(net, X, T).delta[0][0] == pytest.approx(-0.008771355)


def test_another_loss_and_another_activation():
    net = nn.Sequential(nn.Linear(2, 3, rng=0), nn.Tanh(), nn.Linear(3, 3, rng=1))
    table = deltas(net, X, 2, loss=nn.cross_entropy)
    assert_allclose(table.delta[1], -textbook.cross_entropy_gradient(table.net[1], 2))
    assert "cross_entropy" in str(table) and table.difference < 1e-15
    assert texts(draw_network(net, X, 2, nn.cross_entropy)).count("t = 0") == 2

    table = deltas(nn.Sequential(*net, nn.softmax), X, [0, 0, 1])
    error = [0, 0, 1] - table.output[1]
    assert_allclose(table.recursion[1], error @ textbook.softmax_jacobian(table.net[1]))


SAMPLES = pd.DataFrame({"height": [0.0, 1, 2, 3, 4, 5], "<age>": [1.0, 0, 2, 1, 3, 0]})
PETS = np.array(["cat", "cat", "dog", "dog", "eel", "eel"])


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (models.LogisticRegression, PETS == "cat"),
        (models.SoftmaxRegression, PETS),
        (models.MLPClassifier, PETS),
        (models.MLPClassifier, np.where(PETS == "dog", "yes", "no")),
    ],
)
def test_a_fitted_classifier_has_its_probability_as_y(model, y):
    model = model(learning_rate=0.05, epochs=5, random_state=0).fit(SAMPLES, y)
    row = SAMPLES.iloc[[2]]
    expected = ((model.classes_ == y[2]) - model.predict_proba(row)[0])[-model.n_outputs_ :]
    for x in (row, row.iloc[0], row[["<age>", "height"]], row.to_numpy()[0]):
        assert_allclose(deltas(model, x, y[2]).delta[-1], expected)
    shown = texts(draw_network(model, row, y[2]))
    assert {"<age>", f"class {model.classes_[-1]}"} <= set(shown)
    assert_allclose(
        deltas(model, row, y[2]).output[-1],
        (model.classes_ == y[2])[-model.n_outputs_ :] - expected,
    )
    assert f"y = {model.predict_proba(row)[0, -1]:.4g}" in shown


@pytest.mark.parametrize("model", [models.LinearUnit, models.MLPRegressor, models.Perceptron])
def test_the_other_models_have_delta_t_minus_y(model):
    x, t = SAMPLES.to_numpy(), np.array([0, 0, 0, 1, 1, 1])
    model = model(learning_rate=0.01, epochs=3, random_state=0).fit(x, t)
    for target in (0, 1):
        assert_allclose(deltas(model, x[3], target).delta[-1], target - model.predict(x[3:4]))
        assert_allclose(deltas(model, x[3], target).output[-1], model.predict(x[3:4]))
        assert f"t = {target}" in texts(draw_network(model, x[3], target))


@pytest.mark.parametrize(
    ("model", "classes", "formula"),
    [
        (models.LinearUnit, 2, "½ Σ (t − y)²"),
        (models.MLPRegressor, 2, "½ Σ (t − y)²"),
        (models.Perceptron, 2, "Σ (step(net) − t)·net"),
        (models.LogisticRegression, 2, "−t log σ(net) − (1 − t) log(1 − σ(net))"),
        (models.SoftmaxRegression, 2, "−Σ t log softmax(net)"),
        (models.MLPClassifier, 2, "−t log σ(net) − (1 − t) log(1 − σ(net))"),
        (partial(models.MLPClassifier, loss="squared_error"), 3, "½ Σ (t − y)²"),
        (models.MLPClassifier, 3, "−Σ t log softmax(net)"),
    ],
)
def test_a_models_loss_is_stated_as_a_formula(model, classes, formula):
    x, t = SAMPLES.to_numpy(), np.arange(6) * classes // 6
    model = model(learning_rate=0.01, epochs=3, random_state=0).fit(x, t)
    assert f"E = {formula} = " in str(deltas(model, x[0], t[0]))


def test_wide_and_deep_networks_are_elided():
    layers = [part for i in range(9) for part in (nn.Linear(50, 50, rng=i), nn.Tanh())]
    net, x = nn.Sequential(*layers), np.linspace(-1, 1, 50)
    picture, table = draw_network(net, x, x), deltas(net, x, x)
    assert texts(picture).count("46 more") == 5 and "5 more layers" in texts(picture)
    assert f"#{np.abs(table.delta[-1]).argmax()}" in texts(picture) and len(arrows(picture)) == 48
    assert str(table).count("38 more") == 9 and table.delta[4].shape == (50,)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


@pytest.mark.parametrize("show", [deltas, draw_network])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((mazur_mlp(), [X, X], T), "one sample"),
        ((mazur_mlp(), [1, 2, 3], T), "2 features, but got 3"),
        ((mazur_sequential(), X, 1), "loss=nn.cross_entropy"),
        ((mazur_sequential(), X, T, lambda y, t: y - t), "one number"),
        ((models.Perceptron(), X, 1), "Call fit first"),
        ((Value(1.0), X, T), "use draw or explain"),
        ((Residual(nn.Linear(2, 2)), X, T), "neurons of a Residual"),
    ],
)
def test_bad_arguments_are_named(show, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        show(*arguments)


@pytest.mark.parametrize("shape", [(6,), (2, 3), (1, 1, 2, 3)])
def test_a_network_that_starts_with_flatten_takes_an_image(shape):
    layer, x = nn.Linear(6, 2, rng=0), np.arange(6.0)
    net = nn.Sequential(nn.Flatten(), layer)
    y = layer.weight.data @ x + layer.bias.data
    np.testing.assert_allclose(deltas(net, x.reshape(shape), [0, 1]).delta[0], [0, 1] - y)
    assert "6 features" in draw_network(net, x.reshape(shape), [0, 1]).svg
    with pytest.raises(ValueError, match="6 features, but got 12"):
        deltas(net, np.ones((2, 2, 3)), [0, 1])


def test_an_update_that_would_miss_the_penalty_is_refused():
    net = nn.Sequential(nn.Linear(1, 1, rng=0), nn.Sigmoid())

    def loss(y, t):
        return nn.squared_error(y, t) + (net[0].weight ** 2).sum()

    with pytest.raises(ValueError, match="penalty"):
        deltas(net, [1.0], [1.0], loss, learning_rate=0.5)


@pytest.mark.parametrize("training", [True, False])
def test_the_table_has_the_output_of_a_network_with_dropout(training):
    layers = nn.Linear(6, 4, rng=0), nn.Tanh(), nn.Dropout(rng=1), nn.Linear(4, 1, rng=1)
    net, x = nn.Sequential(nn.Dropout(rng=0), *layers).train(training), np.arange(1.0, 7)
    np.testing.assert_allclose(deltas(net, x, [1]).output[-1], net(x).data)


def test_the_notes_say_that_a_softmax_has_a_jacobian():
    assert "Jacobian" in str(deltas(nn.Sequential(nn.Linear(1, 2), nn.softmax), [1], [0, 1]))

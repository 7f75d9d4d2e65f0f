"""Without a learning_rate, the perceptron separates what it can, and else makes few errors."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning

from tests.models.common import GATE, XOR
from tinygrad_edu import Tensor
from tinygrad_edu.models import Perceptron


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1, 2, 3, 4], [0, 0, 0, 1]),
        ([2001, 2002, 2003, 2004], [1, 0, 0, 0]),
        ([1, 2, 3, 10_000], [0, 0, 1, 1]),
        (range(200), [0] * 199 + [1]),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_the_perceptron_separates_what_can_be_separated(x, y, seed):
    X = np.reshape(x, (-1, 1))
    assert Perceptron(random_state=seed).fit(X, y).predict(X).tolist() == y


def narrow_gaps():
    rng = np.random.default_rng(0)
    z, x = rng.normal(size=(1000, 2)), np.linspace(0, 1, 200)
    yield np.column_stack([z[:, 0], z[:, 0] + 1e-3 * z[:, 1]]), z[:, 1] > 0
    yield np.column_stack([z[:, 0], z[:, 0] + 1e-4 * z[:, 1]]), z[:, 1] > 0
    yield np.vander(x, 6)[:, :-1], np.sin(15 * x) > 0  # it changes its sign four times
    yield x[:, None], (6 * x).astype(int)  # no line has a middle class alone on one side
    yield np.arange(3000, dtype=np.float32)[:, None], np.arange(3000) == 2999
    yield datasets.load_breast_cancer(return_X_y=True)
    yield datasets.load_digits(return_X_y=True)  # too many weights for Newton's method
    z, rotation = rng.normal(size=(600, 20)), np.linalg.qr(rng.normal(size=(20, 20)))[0]
    yield (z * np.logspace(0, -2, 20)) @ rotation, z[:, 10:].argmax(axis=1)  # and correlated


@pytest.mark.parametrize(("X", "y"), list(narrow_gaps()))
def test_the_perceptron_finds_a_gap_that_is_too_narrow_for_its_rule(X, y):
    assert Perceptron(random_state=0).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(("seed", "shuffle"), [(0, True), (1, True), (2, True), (0, False)])
def test_the_perceptron_on_xor_warns_and_keeps_three_of_four(seed, shuffle):
    with pytest.warns(ConvergenceWarning, match="no separating line.*1 of 4"):
        model = Perceptron(random_state=seed, shuffle=shuffle).fit(GATE, XOR)
    assert model.score(GATE, XOR) == 0.75


def test_the_perceptron_takes_few_steps_of_the_engine_so_it_needs_no_compiler(monkeypatch):
    steps, backward = [], Tensor.backward
    monkeypatch.setattr(Tensor, "backward", lambda loss: steps.append(backward(loss)))
    X, y = datasets.load_digits(return_X_y=True)
    Perceptron(random_state=0, compile=False).fit(X, y)
    assert 0 < len(steps) < 50


def test_the_perceptron_on_noisy_labels_is_near_the_best_line():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    truth = X @ [1, -2, 1] > 0
    with pytest.warns(ConvergenceWarning, match="no separating line"):
        model = Perceptron(random_state=0).fit(X, truth ^ (rng.random(1500) < 0.1))
    assert model.score(X, truth) > 0.9


def test_the_perceptrons_penalty_keeps_its_weights_small_on_separable_data():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="no separating line"):
        penalised = Perceptron(l2=1, random_state=0).fit(X, y).coef_
    free = Perceptron(random_state=0).fit(X, y).coef_
    assert np.linalg.norm(penalised) < np.linalg.norm(free) / 100

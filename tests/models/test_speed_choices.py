"""The choices that only change how fast a fit is."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

from tests.models.common import briefly_fitted, weights
from tinygrad_edu import compiler
from tinygrad_edu.models import LinearUnit, MLPClassifier, MLPRegressor
from tinygrad_edu.models.solvers import problem

X = np.linspace(-1, 1, 40)[:, None]


@pytest.mark.parametrize(
    ("epochs", "installed", "compiles"), [(5, True, False), (50, True, True), (50, False, False)]
)
def test_auto_compiles_long_fits_if_it_can(epochs, installed, compiles, monkeypatch):
    asked, train = [], problem.train
    monkeypatch.setattr(problem, "train", lambda *args: asked.append(args[-1]) or train(*args))
    monkeypatch.setattr(compiler, "is_available", lambda: installed)
    model = LinearUnit(learning_rate=0.5, epochs=epochs, batch_size=1).fit(X, 2 * X[:, 0])
    assert asked == [compiles]
    assert model.coef_ == pytest.approx([2])


@pytest.mark.parametrize("Model", [MLPClassifier, MLPRegressor])
def test_a_compiled_fit_that_tunes_itself_has_the_engines_weights(Model):
    pytest.importorskip("llvmlite")
    y = abs(X[:, 0]) > 0.4
    compiled, plain = (briefly_fitted(Model, X, y, epochs=40, compile=c) for c in (True, False))
    assert weights(compiled) == pytest.approx(weights(plain), rel=1e-6)


def test_a_short_fit_does_not_even_load_llvm(monkeypatch):
    monkeypatch.setattr(compiler, "is_available", lambda: pytest.fail("it was asked"))
    assert LinearUnit(learning_rate=0.5, epochs=50).fit(X, X).coef_ == pytest.approx([1])


@pytest.mark.parametrize("steps_first", [False, True])
@pytest.mark.parametrize("learning_rate", [None, 0.01])
def test_if_compiling_fails_auto_gives_the_engines_weights(steps_first, learning_rate, monkeypatch):
    failures = []

    class Failing:
        def __init__(self, eager):
            self.eager = eager

        def run(self, *args):
            failures.append(steps_first and self.eager.run(*args))
            warnings.warn("LLVM is unwell", stacklevel=1)
            raise RuntimeError("LLVM IR parsing error")

    monkeypatch.setattr(compiler, "CompiledStep", Failing)
    monkeypatch.setattr(problem.Problem, "_worth_compiling", lambda *args: True)
    settings = {"hidden_layer_sizes": 3, "learning_rate": learning_rate}
    with warnings.catch_warnings(action="error"):
        model = briefly_fitted(MLPRegressor, X, X**2, **settings)
    expected = briefly_fitted(MLPRegressor, X, X**2, compile=False, **settings)
    assert failures and weights(model).tolist() == weights(expected).tolist()
    with pytest.raises(RuntimeError, match="parsing"), pytest.warns(match="unwell"):
        briefly_fitted(MLPRegressor, X, X**2, compile=True, **settings)


def test_a_broken_llvmlite_only_stops_a_fit_that_insists_on_it(tmp_path):
    (tmp_path / "llvmlite.py").write_text("raise OSError('Could not load libllvmlite.so')")
    script = """
from tinygrad_edu.models import LinearUnit
model = LinearUnit(learning_rate=0.1, epochs=800, batch_size=1)
print(model.fit([[1], [2]], [2, 4]).coef_.round(3))
model.set_params(compile=True).fit([[1], [2]], [2, 4])
"""
    path = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])])
    command = [sys.executable, "-W", "error", "-c", script]
    run = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert run.stdout == "[2.]\n"
    assert "pip install" in run.stderr.splitlines()[-1]

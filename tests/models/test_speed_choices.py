"""The choices that only change how fast a fit is."""

import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from tinygrad_edu import Tensor
from tinygrad_edu.models import LinearUnit, lbfgs, problem

X = np.linspace(-1, 1, 40)[:, None]


@pytest.mark.parametrize(
    ("epochs", "installed", "compiles"), [(5, True, False), (50, True, True), (50, False, False)]
)
def test_auto_compiles_long_fits_if_it_can(epochs, installed, compiles, monkeypatch):
    asked, train = [], problem.train
    monkeypatch.setattr(problem, "train", lambda *args: asked.append(args[-1]) or train(*args))
    if not installed:
        monkeypatch.setitem(sys.modules, "llvmlite", None)
    model = LinearUnit(learning_rate=0.5, epochs=epochs, batch_size=1).fit(X, 2 * X[:, 0])
    assert asked == [compiles]
    assert model.coef_ == pytest.approx([2])


def test_scipys_own_blas_has_one_thread_during_a_search_and_gets_its_others_back():
    def threads():
        return {p["num_threads"] for p in threadpool_info() if "scipy.libs" in p["filepath"]}

    if not threads():
        pytest.skip("this SciPy shares NumPy's BLAS")
    w, seen = Tensor([1.0], requires_grad=True), set()
    with threadpool_limits(2):
        lbfgs.minimise(lambda: (w * w).sum(), [w], 5, 1e-9, lambda loss: seen.update(threads()))
        assert (seen, threads()) == ({1}, {2})

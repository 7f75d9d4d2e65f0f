"""The compiled elementwise functions against NumPy's, over the whole range of floats."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import Tensor, optim
from tinygrad_edu.compiler.native_step import NativeStep
from tinygrad_edu.compiler.tracing import Trace
from tinygrad_edu.training.batches import Batches
from tinygrad_edu.training.eager_step import EagerStep

FUNCTIONS = [np.exp, np.expm1, np.log, np.log1p, np.tanh, np.sign, tg.sigmoid, tg.softplus]
FUNCTIONS += [tg.relu, tg.step, *(lambda x, n=n: x**n for n in (-1, -0.5, 0, 2, 3, 4, 1.5))]


class Evaluate(optim.Optimizer):
    """Its one step replaces the parameter with a function of it."""

    def update(self, theta, grad, state):
        return self.function(theta), state


def compiled(function, x):
    p = Tensor(x, requires_grad=True)
    optimizer = Evaluate([p], lr=0)
    optimizer.function = function
    batches = Batches([[0.0]], [0.0], None, False, None)
    trace = Trace(
        EagerStep(lambda x, t: p.reshape(-1)[0], optimizer, batches), batches.X, batches.y, []
    )
    trace.finish()
    native = NativeStep([trace])
    native.use_samples(batches.X, batches.y)
    # `train` would hand a step that makes a NaN to the engine, so call the machine code itself.
    reached, (result,) = native.run([x], np.zeros(1, np.intp), range(1), np.zeros(1), strict=False)
    assert reached == 1
    return result


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_within_four_ulp_and_exact_on_special_values(function, dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        edges = [0, 1, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
        anywhere = 2.0 ** rng.uniform(info.minexp - info.nmant, info.maxexp, 3000)
        usual = [*rng.uniform(0, 3, 3000), *rng.uniform(0, 1.1 * np.log(info.max), 3000)]
        x = np.array([*edges, *anywhere, *usual], dtype)
        x = np.concatenate([x, -x])
        expected = function(x.astype(np.float64)).astype(dtype)
        found = compiled(function, x)
    np.testing.assert_allclose(found, expected, rtol=4 * info.eps, atol=2 * info.smallest_subnormal)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tanh_is_odd_and_reaches_one_but_never_passes_it(dtype):
    x = np.linspace(0, 25, 100_000, dtype=dtype)
    positive, negative = compiled(np.tanh, np.stack([x, -x]))
    assert positive.tobytes() == (-negative).tobytes()
    assert positive.max() == 1 and (positive[x > 20] == 1).all()

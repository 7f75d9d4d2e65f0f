"""Programs in micrograd's style, with only the package's name changed in the imports.

The expected numbers were printed by the same programs under micrograd 0.1.0.
"""

import random

import numpy as np
import pytest

from tinygrad_edu.engine import Value
from tinygrad_edu.nn import MLP, Layer, Module, Neuron


def expression():
    p, q = Value(1.5), Value(-0.75)
    r = p * q + q**3 - 2 / p
    r += r * 0.5 + (p - q).relu()
    r *= -q + (q * 4).relu() + 1
    r = (3 - r) ** 2 / (p + 2)
    r.backward()
    return [r.data, p.grad, q.grad]


def hinge_classifier():
    random.seed(7)
    X = np.random.RandomState(7).randn(12, 2)
    y = np.where(X[:, 0] * X[:, 1] > 0, 1, -1)
    model = MLP(2, [5, 4, 1])
    for k in range(8):
        scores = [model(list(map(Value, row))) for row in X]
        losses = [(1 + -yi * score).relu() for yi, score in zip(y, scores, strict=True)]
        loss = sum(losses) * (1.0 / len(losses)) + 1e-3 * sum(p * p for p in model.parameters())
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= (0.3 - 0.02 * k) * p.grad
    return [loss.data, model.layers[0].neurons[1].w[0].data, model.parameters()[-1].data]


def own_module():
    class Residual(Module):
        def __init__(self):
            self.layer, self.head = Layer(2, 2, nonlin=False), Neuron(2, False)

        def __call__(self, x):
            return self.head([a + b for a, b in zip(self.layer(x), x, strict=True)])

        def parameters(self):
            return self.layer.parameters() + self.head.parameters()

    random.seed(3)
    model = Residual()
    for _ in range(2):
        model.zero_grad()
        ((model([1.0, -2.0]) - 1) ** 2).backward()
    return [p.grad for p in model.parameters()[::4]]


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (expression, [12.532785688127785, -11.583644218185317, -32.87869698660713]),
        (hinge_classifier, [0.9477824039709632, 0.3053361383768632, 0.3061761795877666]),
        (own_module, [0.7041711812937823, 4.867026986575009, 2.8005467624726776]),
    ],
)
def test_a_program_gives_micrograds_numbers(program, expected):
    assert program() == pytest.approx(expected, rel=1e-13)


def test_modules_print_as_micrograds_do():
    assert repr(MLP(2, [2, 1])) == (
        "MLP of [Layer of [ReLUNeuron(2), ReLUNeuron(2)], Layer of [LinearNeuron(2)]]"
    )

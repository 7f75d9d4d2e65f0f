"""Objects of the kinds that users pickle.

`python -m tests.stored.examples FOLDER` pickles them with the code that is checked out. Do that
once for each release, into a folder named after its commit. Never write a folder again.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

from tinygrad_edu import Op, Tensor, Value, models, nn, no_grad, optim, stack, train, where

X = np.random.RandomState(0).normal(size=(60, 3)) * [1, 10, 0.1] + [0, 5, 1]
LABELS = np.where(X[:, 0] + X[:, 1] / 10 > 0.5, "yes", "no")
CLASSES = np.digitize(X[:, 0], [-0.5, 0.5])


def scaled_cube(x, by):
    return by * x**3


def scaled_cube_rule(grad, out, x, by):
    return grad * by * 3 * x**2


def linear_models():
    kinds = {
        models.LogisticRegression: LABELS,
        models.Perceptron: LABELS,
        models.SoftmaxRegression: CLASSES,
        models.LinearUnit: X @ [1, 2, 3] + 4,
    }
    fitted = [kind(random_state=0).fit(X, y) for kind, y in kinds.items()]
    fitted[0].coef_  # noqa: B018  (it hands out the array of the weights)
    return [(model, model.predict(X), np.array(model.coef_)) for model in fitted]


def mlp_in_partial_fit():
    model = models.MLPClassifier((5,), random_state=0, batch_size=10)
    for _ in range(2):
        model.partial_fit(X, CLASSES)
    later = pickle.loads(pickle.dumps(model)).partial_fit(X, CLASSES)
    return model, model.predict_proba(X), later.predict_proba(X)


def train_an_epoch(net, adam):
    return train(lambda x, t: nn.cross_entropy(net(x), t), adam, X, CLASSES, batch_size=20, rng=0)


def network_and_adam():
    net = nn.Sequential(nn.Linear(3, 4, rng=0), nn.Tanh(), nn.Linear(4, 3, rng=1))
    adam = optim.Adam(net.parameters(), lr=0.01)
    history = train_an_epoch(net, adam)
    net[0].weight.data[0, 0] = 0.25
    nn.cross_entropy(net(X), CLASSES).backward()
    later = pickle.loads(pickle.dumps((net, adam)))
    train_an_epoch(*later)
    grads = [np.array(p.grad) for p in net.parameters()]
    return net, adam, history, net.state_dict(), grads, later[0].state_dict()


def scalar_mlp():
    net = nn.MLP(3, [4, 1], activation="tanh", rng=0)
    y = net(X[0].tolist())
    y.backward()
    return net, y, [p.grad for p in net.parameters()]


def mixed_graph():
    """loss = ½(2v³ − 1)² + v·t₁ + v²·t₂ + t₁ + t₂ + 6 − v + 3001u"""
    cube = Op("scaled_cube", scaled_cube, scaled_cube_rule)
    v, u = Value(1.5, "v"), Value(0.5, "u")
    t = Tensor([1.0, 2.0, 3.0], requires_grad=True, label="t")
    with no_grad():
        constant = v * 4
    deep = u
    for _ in range(3000):
        deep = deep + u
    error = nn.squared_error([cube(v, by=2)], [1.0])
    error.label = "error"
    picked = (stack([v, v * v]) * t[1:]).sum() + where(t > 1, t, 0).sum()
    loss = error + picked + (constant - v) + deep
    loss.backward()
    return loss, v, u, t, cube


EXAMPLES = linear_models, mlp_in_partial_fit, network_and_adam, scalar_mlp, mixed_graph

if __name__ == "__main__":
    from tests.stored import examples  # so that pickle finds the Op's functions under this name

    for make in examples.EXAMPLES:
        (Path(sys.argv[1]) / f"{make.__name__}.pickle").write_bytes(pickle.dumps(make()))

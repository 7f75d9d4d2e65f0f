"""One network, written in six ways. Each gives its outputs with one sample in each row."""

import math
from itertools import pairwise

import numpy as np

from tinygrad_edu import Op, Tensor, Value, nn, where

BUILT_IN = {name: lambda x, name=name: getattr(x, name)() for name in ("sigmoid", "tanh", "relu")}
IN_NUMPY = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": lambda x: (np.exp(x) - np.exp(-x)) / (np.exp(x) + np.exp(-x)),
    "relu": lambda x: np.maximum(0, x),
}
WITH_MASKS = {
    "sigmoid": lambda x: where(x >= 0, 1 / (1 + np.exp(-x)), np.exp(x) / (1 + np.exp(x))),
    "tanh": lambda x: 2 / (1 + np.exp(-2 * x)) - 1,
    "relu": lambda x: x * (x > 0),
}
AS_IN_MICROGRAD = {
    "sigmoid": lambda x: (1 + (-x).exp()) ** -1,
    "tanh": lambda x: ((2 * x).exp() - 1) / ((2 * x).exp() + 1),
    "relu": lambda x: (x + abs(x)) / 2,
}
OWN_OPS = {
    "sigmoid": Op("f", lambda x: 0.5 + np.tanh(x / 2) / 2, lambda g, y, x: g * y * (1 - y)),
    "tanh": Op("f", np.tanh, lambda g, y, x: g * (1 - y * y)),
    "relu": Op("f", lambda x: np.where(x > 0, x, 0.0), lambda g, y, x: g * (x > 0)),
}
OWN_SCALAR_OPS = {
    "sigmoid": Op("f", lambda x: 0.5 + math.tanh(x / 2) / 2, lambda g, y, x: g * y * (1 - y)),
    "tanh": Op("f", math.tanh, lambda g, y, x: g * (1 - y * y)),
    "relu": Op("f", lambda x: max(x, 0.0), lambda g, y, x: g * (x > 0)),
}


def random_weights(sizes, rng):
    rng = np.random.default_rng(rng)
    return [(rng.normal(0, i**-0.5, (o, i)), np.zeros(o)) for i, o in pairwise(sizes)]


class Network:
    """`weights` has a pair (W, b) for each layer, with a row of W for each unit."""

    on_values = False

    def __init__(self, weights, activation):
        self.layers = [self.make(W, b) for W, b in weights]
        self.hidden = self.functions[activation] if activation else lambda x: x

    def make(self, W, b):
        return [Tensor(W, requires_grad=True), Tensor(b, requires_grad=True)]

    def parameters(self, first=0):
        return [weight for layer in self.layers[first:] for weight in layer]

    def __call__(self, X):
        for layer in self.layers[:-1]:
            X = self.each(self.hidden, self.net(layer, X))
        return self.net(self.layers[-1], X)

    def each(self, f, h):
        return np.array([[f(x) for x in row] for row in h]) if self.on_values else f(h)

    def sigmoid(self, h):
        return self.each(self.functions["sigmoid"], h)

    def softmax(self, h, axis=1):
        e = np.exp(h)
        return e / e.sum(axis=axis, keepdims=True)

    def cross_entropy(self, h, y):
        return -np.log(self.softmax(h)[np.arange(len(y)), y]).sum() / len(y)

    def logistic_loss(self, h, y):
        p, t = self.sigmoid(h), y[:, None]
        return -(t * np.log(p) + (1 - t) * np.log(1 - p)).sum() / len(y)

    def mse(self, h, t):
        errors = (h - t) ** 2
        return errors.sum() / errors.size


class Modules(Network):
    functions = BUILT_IN

    def make(self, W, b):
        layer = nn.Linear(*W.shape[::-1])
        layer.weight.data, layer.bias.data = W, b
        return layer

    def parameters(self, first=0):
        return nn.Sequential(*self.layers).parameters()[2 * first :]

    def net(self, layer, X):
        return layer(X)

    def softmax(self, h, axis=1):
        return nn.softmax(h, axis)

    def cross_entropy(self, h, y):
        return nn.cross_entropy(h, y)

    def logistic_loss(self, h, y):
        return nn.binary_cross_entropy_with_logits(h, y)


class Rows(Network):
    functions = IN_NUMPY

    def net(self, layer, X):
        return X @ layer[0].T + layer[1]


class Columns(Network):
    functions = WITH_MASKS

    def net(self, layer, X):
        return (layer[0] @ X.T + layer[1][:, None]).T

    def cross_entropy(self, h, y):
        h = h - h.max(axis=1, keepdims=True)
        return (np.log(np.exp(h).sum(axis=1)) - h[np.arange(len(y)), y]).mean()


class OwnOps(Rows):
    functions = OWN_OPS

    def softmax(self, h, axis=1):
        def forward(h):
            e = np.exp(h - h.max(axis, keepdims=True))
            return e / e.sum(axis, keepdims=True)

        return Op("g", forward, lambda g, z, h: z * (g - (g * z).sum(axis, keepdims=True)))(h)


class Neurons(Modules):
    on_values = True
    functions = OWN_SCALAR_OPS

    def make(self, W, b):
        layer = nn.Layer(*W.shape[::-1], nonlin=False)
        for weight, number in zip(layer.parameters(), np.c_[W, b].flat, strict=True):
            weight.data = number
        return layer

    def parameters(self, first=0):
        return [weight for layer in self.layers[first:] for weight in layer.parameters()]

    def net(self, layer, X):
        return np.array([[neuron(list(x)) for neuron in layer.neurons] for x in X])

    def softmax(self, h, axis=1):
        return np.array(nn.softmax(h.tolist(), axis))

    def cross_entropy(self, h, y):
        return nn.cross_entropy(h.tolist(), y)

    def logistic_loss(self, h, y):
        return nn.binary_cross_entropy_with_logits(h.tolist(), y)


class BareValues(Network):
    """No labels, and the data are Values too."""

    on_values = True
    functions = AS_IN_MICROGRAD

    def make(self, W, b):
        return [[Value(w) for w in row] for row in np.c_[W, b]]

    def parameters(self, first=0):
        return [w for layer in self.layers[first:] for unit in layer for w in unit]

    def __call__(self, X):
        return super().__call__([[Value(number) for number in x] for x in X])

    def net(self, layer, X):
        def unit(weights, x):
            return sum(x_i * w for w, x_i in zip(weights, x, strict=False)) + weights[-1]

        return np.array([[unit(weights, x) for weights in layer] for x in X])


STYLES = [Modules, Rows, Columns, OwnOps, Neurons, BareValues]

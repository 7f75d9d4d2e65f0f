"""Graphs and readers that the tests of `show` share."""

from xml.etree import ElementTree

import numpy as np

from tinygrad_edu import Value, nn
from tinygrad_edu.engine import order

LABELS = ["w\\", r"\nabla", "<bias>", "|x|", "fc:w", "a&lt;b", '"q"', "δ₁", "权重", "</script>"]
LABELS += [r"\N", "a\\\\b", "$x_1$ #%", "{a}^~"]

# Matt Mazur's worked example
X, T = [0.05, 0.10], [0.01, 0.99]
WEIGHTS = [[[0.15, 0.20], [0.25, 0.30]], [[0.40, 0.45], [0.50, 0.55]]]
BIASES = [0.35, 0.60]


def mazur_mlp():
    net = nn.MLP(2, [2, 2], activation="sigmoid", output_activation="sigmoid")
    for layer, rows, bias in zip(net.layers, WEIGHTS, BIASES, strict=True):
        for neuron, row in zip(layer.neurons, rows, strict=True):
            neuron.w[0].data, neuron.w[1].data, neuron.b.data = *row, bias
    return net


def mazur_sequential():
    net = nn.Sequential(nn.Linear(2, 2), nn.Sigmoid(), nn.Linear(2, 2), nn.Sigmoid())
    for layer, rows, bias in zip(net[::2], WEIGHTS, BIASES, strict=True):
        layer.weight.data, layer.bias.data = rows, bias
    return net


def neuron():
    """The sigmoid neuron of Stanford's CS231n notes."""
    w0, w1, b = Value(2.0, "w0"), Value(-3.0, "w1"), Value(-3.0, "b")
    net = w0 * Value(-1.0, "x0") + w1 * Value(-2.0, "x1") + b
    y = net.sigmoid()
    net.label, y.label = "net", "y"
    return y


def awkward():
    """A graph with every label that breaks some format."""
    return sum(Value(i + 1.0, label).sin() for i, label in enumerate(LABELS))


def chain(ops):
    x = Value(0.5, "x")
    for _ in range(ops):
        x = x + 1
    return x


def state(root):
    """The bits of every `.data` and `.grad` in a graph."""
    return [(np.array(n.data).tobytes(), repr(n.peek_grad())) for n in order(root)]


def _texts(element):
    return [text.text for text in element.iterfind(".//{*}text") if text.text.strip()]


def texts(picture):
    return _texts(ElementTree.fromstring(picture.svg))


def _groups(picture, kind):
    groups = ElementTree.fromstring(picture.svg).iterfind(".//{*}g")
    return [group for group in groups if kind in group.get("class", "").split()]


def boxes(picture):
    """The lines of each box, with its fill colour first."""
    found = [(group[0].get("fill"), *_texts(group)) for group in _groups(picture, "node")]
    return [box for box in found if box[1:]]


def arrows(picture):
    """The attributes of each arrow's line, with its label."""
    return [{**g[0].attrib, "label": "".join(_texts(g)).strip()} for g in _groups(picture, "edge")]

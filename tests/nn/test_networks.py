"""`Module`, the neurons on Values, and the layers on Tensors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tinygrad_edu import Tensor, Value, nn, optim, textbook


class Mixed(nn.Module):
    def __init__(self):
        self.scale = Value(2.0, label="α")
        self.blocks = [nn.Linear(2, 2, rng=0), {"gate": nn.Neuron(1, rng=0)}]
        self.frozen = Tensor([1.0])
        self.derived = self.scale * 2
        self.owner = self


def test_a_module_finds_its_parameters():
    names = ["scale", "blocks.0.weight", "blocks.0.bias", "blocks.1.gate.w.0", "blocks.1.gate.b"]
    net = Mixed()
    assert [name for name, _ in net.named_parameters()] == names
    assert [p.label for p in net.parameters()] == ["α", *names[1:]]
    assert list(net.state_dict()) == [*names, "frozen"]


def test_a_layer_used_twice_is_listed_once_and_stepped_once():
    layer = nn.Linear(1, 1, bias=False)
    layer.weight.data = 3
    net = nn.Sequential(layer, layer)
    assert len(net.parameters()) == 1
    net([1.0]).backward()
    optim.SGD(net.parameters() + layer.parameters(), lr=0.25).step()
    assert layer.weight.item() == 1.5


def test_a_neuron_used_twice_is_listed_once():
    layer = nn.Layer(2, 2)
    layer.neurons[1] = layer.neurons[0]
    assert len(layer.parameters()) == 3


def test_zero_grad():
    net = Mixed()
    (net.blocks[0]([1, 2]).sum() * net.scale).backward()
    net.zero_grad()
    assert net.scale.grad == 0 and net.blocks[0].bias.grad is None


@pytest.mark.parametrize(
    "make", [lambda rng: nn.MLP(2, [2, 1], rng=rng), lambda rng: nn.Linear(2, 1, rng=rng)]
)
def test_state_moves_between_modules_as_a_copy(make):
    source, target, x = make(0), make(1), [1.0, 2.0]
    expected = source(x).item()
    assert target(x).item() != expected == make(np.random.default_rng(0))(x).item()
    state = source.state_dict()
    target.load_state_dict(state)
    for array in state.values():
        array[...] = 0
    assert source(x).item() == target(x).item() == expected


def test_loading_keeps_the_dtype():
    net = nn.Linear(1, 1, dtype=np.float32)
    net.load_state_dict({"weight": [[2]], "bias": [1]})
    assert net.weight.dtype == np.float32 and net([3]).item() == 7


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"weight": [[0]]}, "lack 'bias'"),
        ({"weight": [[0]], "bias": [0], "gain": 1}, "no 'gain'"),
        ({"weight": [[0]], "bias": [0, 0]}, r"'bias' has shape \(2,\)"),
        ({"weight": [[0]], "bias": ["0"]}, "text"),
    ],
)
def test_state_that_does_not_fit_changes_nothing(state, message):
    net = nn.Linear(1, 1, rng=0)
    with pytest.raises((ValueError, TypeError), match=message):
        net.load_state_dict(state)
    assert net.weight.item() == nn.Linear(1, 1, rng=0).weight.item()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3,), (4, 3), (2, 4, 3), (1, 1), (0, 3), (2, 300), (20, 300)])
def test_linear_is_x_times_weight_transposed_plus_bias(shape, dtype):
    layer = nn.Linear(shape[-1], 2, dtype=dtype, rng=0)
    x = np.random.default_rng(0).normal(size=shape).astype(dtype)
    out = layer(x)
    out.sum().backward()
    rows = x.reshape(-1, shape[-1])
    assert out.dtype == dtype and abs(layer.weight.data).max() <= shape[-1] ** -0.5
    assert_allclose(out.data, x @ layer.weight.data.T + layer.bias.data, atol=1e-5)
    assert_allclose(layer.weight.grad, [rows.sum(0)] * 2, atol=1e-5)
    assert_array_equal(layer.bias.grad, [len(rows)] * 2)


def test_a_sample_that_is_not_used_spoils_no_weight():
    layer = nn.Linear(2, 1)
    layer([[1, 2], [np.nan, np.nan]])[0].backward()
    assert layer.weight.grad.tolist() == [[1, 2]]


def test_linear_keeps_the_nan_of_zero_times_infinity():
    layer = nn.Linear(1, 2)
    layer.weight.data = np.inf
    with pytest.warns(RuntimeWarning):
        assert np.isnan(layer([[0]]).data).all()


def test_linear_takes_values_and_dataframes():
    layer, x = nn.Linear(2, 1, rng=0), [Value(1.0), Value(2.0)]
    layer(x).backward()
    assert [v.grad for v in x] == layer.weight.data[0].tolist()
    assert layer(pd.DataFrame([[1, 2]])).item() == pytest.approx(layer(x).item())


def test_sequential():
    net = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.ReLU(), lambda x: 2 * x, nn.Sigmoid())
    x = np.array([0.3, -0.8])
    hidden = np.maximum(np.tanh(net[0].weight.data @ x + net[0].bias.data), 0)
    assert_allclose(net(x).data, textbook.sigmoid(2 * hidden))
    assert len(net) == 5 and isinstance(net[-1], nn.Sigmoid)
    assert repr(net[:2]) == "Sequential(Linear(2, 3), Tanh())"


@pytest.mark.parametrize(
    ("activation", "f"),
    [
        ("sigmoid", textbook.sigmoid),
        ("tanh", np.tanh),
        ("relu", lambda x: np.maximum(x, 0)),
        ("step", textbook.step),
        ("identity", lambda x: x),
    ],
)
def test_mlp_activations(activation, f):
    net, x = nn.MLP(2, [4, 2], activation=activation, output_activation="tanh", rng=1), [0.3, -0.8]
    W1, W2 = ([[w.data for w in n.w] for n in layer.neurons] for layer in net.layers)
    assert_allclose([y.data for y in net(x)], np.tanh(W2 @ f(np.dot(W1, x))))


@pytest.mark.parametrize(
    "x",
    [(1, 2), np.array([1, 2]), np.float32([1, 2]), pd.Series([1, 2]), Tensor([1, 2]), range(1, 3)],
)
def test_a_sample_as_users_bring_it(x):
    net = nn.MLP(2, [1, 1], activation="tanh", rng=0)
    assert net(x).item() == net([1.0, 2.0]).item()


@pytest.mark.parametrize("net", [nn.Linear(3, 2), nn.Neuron(3), nn.MLP(3, [2, 1])], ids=repr)
def test_a_wrong_feature_count_or_text_is_an_error(net):
    with pytest.raises(ValueError, match="takes 3 features, but got 4"):
        net([1, 2, 3, 4])
    with pytest.raises(TypeError, match="text"):
        net(["1", "2", "3"])


@pytest.mark.parametrize("net", [nn.Neuron(2), nn.MLP(2, [1])], ids=repr)
@pytest.mark.parametrize("batch", [np.eye(2), [[1, 2], [3, 4]], pd.DataFrame(np.eye(2))])
def test_neurons_refuse_a_batch(net, batch):
    with pytest.raises(ValueError, match="one sample"):
        net(batch)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Linear(0, 1), "in_features"),
        (lambda: nn.Linear(1, 1.5), "out_features"),
        (lambda: nn.Linear(1, 1)(2.0), "a bare number"),
        (lambda: nn.Sequential(nn.ReLU), "no layer"),
        (lambda: nn.Sequential([nn.ReLU()]), r"\*layers"),
        (lambda: nn.Neuron(2, "tanh"), "by keyword"),
        (lambda: nn.Neuron(2, activation="swish"), "one of"),
        (lambda: nn.MLP(2, [1], activation="swish"), "one of"),
        (lambda: nn.MLP(2, 3), "nouts"),
        (lambda: nn.Module()(1), "forward"),
    ],
)
def test_mistakes_are_errors(make, message):
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=message):
        make()

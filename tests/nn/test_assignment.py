"""No assignment to a module leaves it with weights that silently stop training."""

import numpy as np
import pytest

from tinygrad_edu import Tensor, Value, nn, no_grad

X = np.array([[1.0, 2.0], [3.0, 5.0], [0.0, -1.0]])


def test_a_transpose_cannot_replace_a_parameter_because_it_would_not_follow_the_training():
    encoder, decoder = nn.Linear(3, 2), nn.Linear(2, 3)
    with pytest.raises(TypeError, match="tie weights"):
        decoder.weight = encoder.weight.T
    assert decoder.weight.op is None


@pytest.mark.parametrize("new", [lambda w: 0.1 * w, no_grad(lambda w: w - 1), lambda w: w.detach()])
@pytest.mark.parametrize(
    "layer", [nn.Linear(2, 2), nn.Conv2d(1, 1, 2), nn.Embedding(2, 2), nn.BatchNorm1d(2)]
)
def test_a_layer_refuses_a_node_that_it_could_not_train(layer, new):
    weight = layer.weight
    with pytest.raises(TypeError, match=r"assign its \.data"):
        layer.weight = new(weight)
    assert layer.weight is weight


def test_plain_numbers_go_into_the_parameters():
    layer, neuron = nn.Linear(2, 1), nn.Neuron(2, nonlin=False)
    before = layer.parameters() + neuron.parameters()
    layer.weight, layer.bias, neuron.w, neuron.b = [[1, -1]], 3, np.array([1, -1]), 3
    assert layer([5, 2]).item() == neuron([5, 2]).item() == 6
    assert list(map(id, layer.parameters() + neuron.parameters())) == list(map(id, before))
    with pytest.raises(ValueError, match="2 numbers"):
        neuron.w = [7, 7, 7]
    assert neuron([5, 2]).item() == 6


def test_other_parameters_or_none_may_take_their_place():
    layer, neuron = nn.Linear(2, 1), nn.Neuron(2, nonlin=False)
    layer.weight, layer.bias = Tensor([[1, -1]], requires_grad=True), None
    neuron.w = [Value(1), Value(-1)]
    assert layer([5, 2]).item() == neuron([5, 2]).item() == 3
    assert (len(layer.parameters()), len(neuron.parameters())) == (1, 3)


@pytest.mark.parametrize(
    "computed",
    [
        lambda self: self.w.T,
        lambda self: 0.01 * Tensor(X, requires_grad=True),
        lambda self: {"row": [Value(1.0) / 10]},
    ],
)
def test_init_cannot_store_a_result_that_training_would_never_change(computed):
    class Net(nn.Module):
        def __init__(self):
            self.w, self.others = Tensor(X, requires_grad=True), []
            self.others.append(computed(self))

    with pytest.raises(ValueError, match=r"Net.__init__ stores 'others\.0.*in forward"):
        Net()


def test_init_may_run_a_forward_pass_that_keeps_its_output():
    class Net(nn.Module):
        def __init__(self, module=None):
            self.layer, self.inner = nn.Linear(2, 2), module
            self(X)

        def forward(self, x):
            self.out = self.layer(x)
            return self.out

    assert len(Net(module=Net()).parameters()) == 4

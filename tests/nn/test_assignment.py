"""No assignment to a module leaves it with weights that silently stop training."""

from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

from tinygrad_edu import Tensor, Value, nn, no_grad

X = np.array([[1.0, 2.0], [3.0, 5.0], [0.0, -1.0]])


class Own(nn.Module):
    def __init__(self):
        self.weight, self.bias = Tensor(X, requires_grad=True), Value(1.0)


class Zeros(nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
        self.weight = np.zeros((2, 2))


@pytest.mark.parametrize(
    "new",
    [lambda w: w.T, lambda w: 0.1 * w, no_grad(lambda w: w - 1), Tensor.detach, lambda w: w.data],
)
@pytest.mark.parametrize(
    "make", [Own, lambda: nn.Linear(2, 2), lambda: nn.Conv2d(1, 1, 2), lambda: nn.BatchNorm1d(2)]
)
def test_a_module_that_has_lost_a_parameter_neither_trains_nor_saves(make, new):
    net = nn.Sequential(layer := make())
    weight = layer.weight
    layer.weight = new(weight)
    for use in (net.parameters, net.state_dict, net.zero_grad):
        with pytest.raises(ValueError, match=r"'0\.weight' was a parameter.*its \.data"):
            use()
    layer.weight = weight
    assert net.parameters()[0] is weight


def test_that_holds_in_a_subclass_for_values_and_inside_lists():
    neuron, own = nn.Neuron(2, nonlin=False), Own()
    neuron.w[0], neuron.w[1] = 1.0, -1.0
    own.bias -= 0.1
    for module, name in [(neuron, "w.0"), (own, "bias"), (Zeros(), "weight")]:
        with pytest.raises(ValueError, match=f"'{name}' was a parameter"):
            module.parameters()
    assert neuron([5, 2]).item() == 3  # weights set by hand still serve a forward pass


def test_a_layer_that_would_not_run_or_not_train_is_refused():
    class Dense:
        def __call__(self, x):
            return x

        def parameters(self):
            return []

    net = nn.Sequential(Dense())
    with pytest.raises(TypeError, match=r"Dense, a subclass of nn\.Module"):
        net.parameters()
    with pytest.raises(TypeError, match="'head' would never run"):
        net.head = nn.Linear(1, 1)


class Called:
    def __init__(self, item):
        self.items = [item]

    def __call__(self, x):
        return x


class Forwarded:
    def __init__(self, item):
        self.item = item

    def forward(self, x):
        return x


HOLDERS = {
    "deque": (lambda item: deque([item]), "a list or a dict"),
    "set": (lambda item: {item}, "a list or a dict"),
    "namespace": (lambda item: SimpleNamespace(item=item), "a list or a dict"),
    "callable": (Called, "Called, a subclass"),
    "forward": (Forwarded, "Forwarded, a subclass"),
}
WEIGHTS = [Value(1.0), Tensor(X, requires_grad=True), nn.Linear(2, 1)]


@pytest.mark.parametrize("weights", WEIGHTS, ids=["Value", "Tensor", "Linear"])
@pytest.mark.parametrize("holder", HOLDERS)
def test_weights_are_refused_where_a_module_does_not_search(holder, weights):
    hold, remedy = HOLDERS[holder]
    net = Own()
    net.extra = hold(weights)
    for use in (net.parameters, net.state_dict):
        with pytest.raises(TypeError, match=f"'extra' would be left out.*{remedy}"):
            use()


@pytest.mark.parametrize("holder", HOLDERS)
def test_those_places_may_hold_data_results_and_the_modules_own_parameters(holder):
    net = Own()
    with no_grad():
        prediction = net.bias * 2
    items = Tensor(X), net.weight.sum(), prediction, net.weight, net, nn.ReLU()
    net.extra = [HOLDERS[holder][0](item) for item in items]
    assert [name for name, _ in net.named_parameters()] == ["weight", "bias"]


@pytest.mark.parametrize("weights", WEIGHTS, ids=["Value", "Tensor", "Linear"])
def test_weights_are_refused_as_a_class_attribute(weights):
    with pytest.raises(TypeError, match=r"Net\.layer belongs to the class.*self\.layer"):

        class Net(nn.Module):
            activation, mean, layer = nn.ReLU(), Tensor(X), weights


def test_a_parameter_that_was_switched_on_later_can_be_frozen_and_unfrozen():
    net = Own()
    net.late = Tensor(X)
    net.late.requires_grad = True
    net.parameters()[-1].requires_grad = False
    assert net.parameters()[-1] is net.late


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
        no_grad(lambda self: self.w / 10),
        lambda self: 0.01 * Tensor(X, requires_grad=True),
        lambda self: {"row": [Value(1.0) / 10]},
    ],
)
def test_a_result_that_init_computes_once_is_refused(computed):
    class Net(nn.Module):
        def __init__(self):
            self.w, self.others = Tensor(X, requires_grad=True), []
            self.others.append(computed(self))

        def forward(self, x):
            return x

    with pytest.raises(ValueError, match=r"Net.__init__ computes 'others\.0.*in forward"):
        Net()(X)


class Recurrent(nn.Module):
    def __init__(self, start):
        self.h0, self.layer = Tensor(np.ones((1, 2)), requires_grad=True), nn.Linear(2, 2)
        self.h, self.losses = start(self.h0), []

    def forward(self, x):
        h = self.layer(self.h + x).tanh()
        self.h = h.detach()
        return h


@pytest.mark.parametrize("start", [Tensor.tanh, Tensor.detach, lambda h0: h0])
@pytest.mark.parametrize("rows", [1, 3])
def test_a_hidden_state_is_no_lost_parameter_and_loads_into_a_new_module(start, rows):
    net, new = Recurrent(start), Recurrent(start)
    assert len(net.parameters()) == 3
    with no_grad():
        net.losses.append(net(X[:rows]).sum())
    new.load_state_dict(net.state_dict())
    assert len(net.parameters()) == len(new.parameters()) == 3
    assert new.h0.tolist() == [[1, 1]] and new.losses[0].item() == net.losses[0].item()
    assert new(X[:rows]).tolist() == net(X[:rows]).tolist()


@pytest.mark.parametrize("kept", [lambda state: state, dict])
def test_a_module_may_keep_its_best_state(kept):
    net = nn.Sequential(nn.Linear(1, 1))
    for _ in range(3):
        net.best = kept(net.state_dict())
        net.load_state_dict(net.best)
    assert list(net.best) == ["0.weight", "0.bias"]

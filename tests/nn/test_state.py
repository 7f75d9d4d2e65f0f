"""What a module's forward pass leaves behind, and what `save` and `load` make of it."""

import copy
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tinygrad_edu import Tensor, Value, diagnose, nn, no_grad, optim

X = np.array([[1.0, 2.0], [3.0, 5.0], [0.0, -1.0]])


def saved_and_loaded(source, target, tmp_path):
    nn.save(source, tmp_path / "net.safetensors")
    nn.load(target, tmp_path / "net.safetensors")
    return target


def caching(keep, method="forward", declare=False):
    def __init__(self, rng):
        self.layer, self.log = nn.Linear(2, 2, rng=rng), []
        if declare:
            self.out = None

    def forward(self, x):
        y = self.layer(x)
        self.out = keep(x, y)
        self.log.append(keep(x, y))
        return y

    return type("Caching", (nn.Module,), {"__init__": __init__, method: forward})


@pytest.mark.parametrize("mode", [nullcontext, no_grad])
@pytest.mark.parametrize("options", [{}, {"method": "__call__"}, {"declare": True}], ids=str)
@pytest.mark.parametrize(
    "keep", [lambda x, y: y, lambda x, y: y.detach(), lambda x, y: y.data, lambda x, y: Tensor(x)]
)
def test_a_module_that_keeps_its_output_saves_and_loads(keep, options, mode, tmp_path):
    kind = caching(keep, **options)
    source, used = kind(0), kind(1)
    with mode():
        source(X)
        used(X[:1])
    if not options.get("declare"):
        assert list(source.state_dict()) == ["layer.weight", "layer.bias"]
    for target in kind(1), used:
        assert_array_equal(saved_and_loaded(source, target, tmp_path)(X).data, source(X).data)


@pytest.mark.parametrize("declare", [False, True])
def test_a_value_that_is_kept_under_no_grad_is_no_parameter(declare):
    class Line(nn.Module):
        def __init__(self):
            self.w = Value(2.0)
            if declare:
                self.out = None

        def forward(self, x):
            self.out = self.w * x
            return self.out

    with no_grad():
        (net := Line())(3.0)
        net.w = net.w - 1
    assert net.parameters() == [net.w]
    (other := Line()).load_state_dict(net.state_dict())
    assert other.w.data == 1


def centring(start, update):
    class Centre(nn.Module):
        def __init__(self):
            self.scale, self.mean = Tensor([1.0, 2.0], requires_grad=True), copy.deepcopy(start)

        def forward(self, x):
            h = x * self.scale
            with no_grad():
                update(self, h)
            return h

    return Centre


RUNNING = [
    (np.zeros(2), lambda m, h: setattr(m, "mean", 0.5 * m.mean + h.data.mean(0))),
    (np.zeros(2), lambda m, h: m.mean.__iadd__(h.data.mean(0))),
    (Tensor([0, 0]), lambda m, h: setattr(m, "mean", 0.5 * m.mean + h.mean(0))),
    (Tensor([0, 0]), lambda m, h: m.mean.__iadd__(h.mean(0))),
    (0.0, lambda m, h: setattr(m, "mean", 0.5 * m.mean + h.data.mean(0))),
    (0.0, lambda m, h: setattr(m, "mean", 0.5 * m.mean + h.mean().item())),
    (None, lambda m, h: setattr(m, "mean", h.data.mean(0))),
    ({"m": np.zeros(2)}, lambda m, h: m.mean.update(m=m.mean["m"] + h.data.mean(0))),
]


def numbers(mean):
    mean = mean["m"] if isinstance(mean, dict) else mean
    return None if mean is None else np.array(mean).tolist()


@pytest.mark.parametrize(("start", "update"), RUNNING)
def test_running_statistics_come_back(start, update, tmp_path):
    kind = centring(start, update)
    (source := kind())(X)
    target = saved_and_loaded(source, kind(), tmp_path)
    assert numbers(target.mean) == numbers(source.mean) != numbers(start)


@pytest.mark.parametrize(("start", "update"), RUNNING)
def test_side_effects_can_be_undone(start, update):
    net = nn.Sequential(centring(start, update)())
    with nn.without_side_effects():
        net(X), net(X)
        assert numbers(net[0].mean) != numbers(start)
    assert numbers(net[0].mean) == numbers(start)


def test_statistics_that_are_recorded_or_made_on_first_use_come_back(tmp_path):
    class Net(nn.Module):
        def __init__(self):
            self.w, self.mean = Tensor(2.0, requires_grad=True), Tensor([0, 0])

        def forward(self, x):
            if not hasattr(self, "largest"):
                self.largest = x.max(0)
            self.mean = 0.5 * self.mean + (self.w * x).sum(0)

    (source := Net())(X)
    target = saved_and_loaded(source, Net(), tmp_path)
    assert (target.mean.tolist(), target.largest.tolist()) == ([8, 12], [3, 5])


@pytest.mark.parametrize(
    "keep",
    [
        lambda net: setattr(net, "cache", (X, 2 * X)),
        lambda net: net.table.update(x=X),
        lambda net: net.losses.extend(np.arange(12.0)),
        lambda net: setattr(net, "history", np.arange(3)),
    ],
)
def test_whatever_arrays_a_module_has_gathered_its_file_loads(keep, tmp_path):
    class Net(nn.Module):
        def __init__(self):
            self.w, self.cache, self.table, self.losses = Value(1.0), None, {}, []

    keep(source := Net())
    target = saved_and_loaded(source, Net(), tmp_path)
    assert list(np.ravel(target.losses)) == source.losses
    for name in "cache", "table", "history":
        np.testing.assert_equal(getattr(target, name, None), getattr(source, name, None))


def test_a_file_without_the_numpy_attributes_still_loads():
    net = centring(*RUNNING[0])()
    net.load_state_dict({"scale": [3, 4]})
    assert net.scale.tolist() == [3, 4]


def test_a_bias_is_not_loaded_into_a_layer_without_one():
    with pytest.raises(ValueError, match="no 'bias'"):
        nn.Linear(1, 1, bias=False).load_state_dict(nn.Linear(1, 1).state_dict())


def tie_weight(net):
    net[1].weight = net[0].weight


def tie_layer(net):
    setattr(net, "1", net[0])


@pytest.mark.parametrize("tie", [tie_weight, tie_layer])
@pytest.mark.parametrize("wrap", [lambda layer: layer, nn.Sequential])
def test_untied_weights_do_not_load_into_a_module_that_ties_them(tie, wrap):
    untied, tied = (nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)) for _ in range(2))
    tie(tied)
    untied, tied = wrap(untied), wrap(tied)
    before = tied.state_dict()
    assert before.keys() == untied.state_dict().keys()
    with pytest.raises(ValueError, match="ties"):
        tied.load_state_dict(untied.state_dict())
    assert all((tied.state_dict()[name] == data).all() for name, data in before.items())
    untied.load_state_dict(before)
    tied.load_state_dict(untied.state_dict())


class Unit(nn.Module):
    def __init__(self, inputs, w):
        self.inputs, self.w = inputs, Value(w)


def wired(depth, w=1.0):
    layer = []
    for _ in range(depth):
        layer = [Unit(list(layer), w) for _ in range(8)]
    return Unit(layer, w)


def test_modules_that_hold_their_inputs_take_no_exponential_time():
    net = wired(12)  # 8¹² paths
    assert len(net.parameters()) == 97 and len(net.state_dict()) < 8 * 97
    (other := wired(12, 0.0)).load_state_dict(net.state_dict())
    assert {p.data for p in other.parameters()} == {1}


def test_a_state_that_names_every_path_loads():
    every_path = {f"inputs.{i}.inputs.{j}.w": 5 for i in range(8) for j in range(8)}
    (net := wired(2)).load_state_dict(
        every_path | {f"inputs.{i}.w": 5 for i in range(8)} | {"w": 5}
    )
    assert {p.data for p in net.parameters()} == {5}


def test_pytorchs_dampening_is_not_taken_for_weight_decay():
    with pytest.raises(TypeError, match="by keyword"):
        optim.SGD([Value(1.0)], 0.1, 0.9, 0.1)


@pytest.mark.parametrize("state", [np.zeros(2), None, (0.0, 0.0)], ids=str)
def test_an_initial_state_that_is_no_dict_is_an_error(state):
    class Mine(optim.Optimizer):
        def initial_state(self, theta):
            return state

        def update(self, theta, grad, state):
            return theta - grad, state

    w = Tensor([1.0, 2.0], requires_grad=True)
    w.sum().backward()
    with pytest.raises(TypeError, match="must return a dict"):
        Mine([w], 0.1).step()
    assert w.tolist() == [1, 2]


def test_a_frozen_parameter_stays_one_and_can_be_unfrozen():
    net = nn.Sequential(nn.Linear(2, 2, rng=0), nn.Linear(2, 1, rng=1))
    sgd, first = optim.SGD(net.parameters(), 0.1), net[0].weight
    net(np.ones(2)).backward()
    first.requires_grad, before = False, first.data.copy()
    net.zero_grad()
    (loss := net(np.ones(2)).sum()).backward()
    sgd.step()
    assert np.array_equal(first.data, before) and "unreached" not in str(diagnose(loss, net))
    for module in (copy.deepcopy(net), net):
        assert len(module.parameters()) == 4
        for p in module.parameters():
            p.requires_grad = True
        assert module[0].weight.requires_grad


def test_a_modules_own_train_is_called_from_outside_unless_it_takes_data():
    class Backbone(nn.Module):
        def __init__(self):
            self.norm, self.modes = nn.BatchNorm1d(2), []

        def train(self, mode=True, freeze=True):
            super().train(mode)
            self.modes.append(mode)
            self.norm.eval()
            return self

    class Learner(nn.Module):
        def train(self, X, y):
            raise AssertionError

    outer = Backbone()
    outer.inner = backbone = Backbone()
    net = nn.Sequential(outer, Learner()).train()
    assert backbone.training and not backbone.norm.training
    assert not net.eval()[1].training and not backbone.eval().training
    assert backbone.modes == [True, False, False]


def test_a_hidden_state_comes_back_as_a_tensor(tmp_path):
    class Recurrent(nn.Module):
        def __init__(self):
            self.layer, self.h = nn.Linear(2, 2), None

        def forward(self, x):
            self.h = self.layer(x if self.h is None else x + self.h.detach()).tanh()
            return self.h

    saved, loaded, x = Recurrent(), Recurrent(), np.ones(2)
    saved(x)
    nn.save(saved, tmp_path / "weights")
    nn.load(loaded, tmp_path / "weights")
    assert np.array_equal(loaded(x).data, saved(x).data)

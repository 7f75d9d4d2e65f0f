"""`diagnose` names what broke, and stays quiet when nothing did."""

import numpy as np
import pytest

from tinygrad_edu import Op, Tensor, Value, diagnose, grad, nn, no_grad, optim, train, where
from tinygrad_edu.engine import Builtin

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the graphs are meant to break

X = np.random.default_rng(0).normal(size=(32, 3))
y = (X[:, 0] > 0).astype(int)


def text(report):
    return " ".join(str(report).split())


def network(activation, depth, scale=1.0):
    layers = [nn.Linear(3, 16, rng=0), activation()]
    for seed in range(1, depth):
        layers += [nn.Linear(16, 16, rng=seed), activation()]
    net = nn.Sequential(*layers, nn.Linear(16, 2, rng=99))
    for parameter in net.parameters():
        parameter.data *= scale
    return net


def naive_softmax(h):
    return h.exp() / h.exp().sum()


@pytest.mark.parametrize(
    ("f", "op", "kind", "says"),
    [
        (lambda x: (1 - x.sigmoid()).log(), "log", "inf", "binary_cross_entropy_with_logits"),
        (lambda x: (1 - 1 / (1 + (-x).exp())).log(), "log", "inf", "saturated sigmoid"),
        (
            lambda x: nn.binary_cross_entropy(x.sigmoid(), [1, 0]),
            "binary_cross_entropy",
            "inf",
            "logits",
        ),
        (lambda x: (20 * x).softmax().log(), "log", "inf", "log_softmax"),
        (lambda x: naive_softmax(20 * x), "exp", "inf", "logsumexp"),
        (lambda x: naive_softmax(20 * x)[0].log(), "exp", "inf", "input 0 = 1000"),
        (lambda x: (-1000 * x).exp().sum().log(), "log", "inf", "logsumexp"),
        (lambda x: (x - 2).sqrt() * 3, "sqrt", "nan", "element [0]. input 0 = -1"),
        (lambda x: x / (x - 50), "div", "inf", "input 0 = 50 ('net') input 1 = 0"),
        (lambda x: (x * 1e200) ** 2, "pow", "inf", "learning rate"),
        (lambda x: (x - 1).sqrt(), "sqrt", "inf", "backward pass, for input 0[0]"),
        (lambda x: (x - 1).sqrt().cos(), "sqrt", "nan", "infinitely steep at 0"),
        (lambda x: (x + np.full(2, -np.inf)).softmax(), "softmax", "nan", "Mask"),
        (lambda x: x * [1, np.nan], None, "nan", "already holds nan at [1]"),
        # The NaN of the branch that was not taken comes first, but does no harm.
        (lambda x: where(x > 2, (x - 2).log(), 0) + (20 * x).exp(), "exp", "inf", "overflows"),
        (Op("mine", np.sin, lambda grad, out, x: grad * np.nan), "mine", "nan", "backward"),
    ],
)
def test_the_first_nan_or_infinity(f, op, kind, says):
    x = Tensor([1.0, 50.0], requires_grad=True, label="net")
    report = diagnose(f(x).sum())
    assert (report.status, report.op, report.kind) == ("broken", op, kind), report
    assert says in text(report) and x.grad is None


def test_values_and_a_ruined_parameter():
    assert "logits" in text(diagnose(-(1 - Value(50.0).sigmoid()).log()))
    assert diagnose(Value(0.0).sqrt() + 1).op == "sqrt"
    net = network(nn.Tanh, 1)
    net[2].weight.data[1, 5] = np.nan
    assert "'2.weight' already holds nan at [1, 5]" in text(diagnose(net(X).sum()))


def test_a_deep_chain_needs_no_recursion():
    node = Value(-1.0).log()
    for _ in range(3000):
        node = node + 1
    assert diagnose(node).op == "log"


@pytest.mark.parametrize("x", [Value(0.0), Tensor(0.0, requires_grad=True)])
def test_zero_times_infinity(x):
    assert diagnose(x.sqrt() ** 2).status == "broken"  # its gradient is NaN
    for loss, op in [(0 * x.sqrt(), "sqrt"), (x.relu().sqrt(), "relu")]:
        report = diagnose(loss)
        assert (report.status, report.kind, report.op) == ("warning", "zero times infinity", op)


@pytest.mark.parametrize(
    ("activation", "depth", "scale", "inputs", "kind"),
    [
        (nn.Sigmoid, 2, 1, 1000 * X, "saturated"),
        (nn.Tanh, 2, 30, X, "saturated"),
        (nn.Sigmoid, 9, 1, X, "vanishing"),
        (nn.ReLU, 10, 0.2, X, "vanishing"),
        (nn.ReLU, 10, 10, X, "exploding"),
        (nn.Sequential, 10, 10, X, "exploding"),  # no activations at all
    ],
)
def test_networks_that_cannot_learn(activation, depth, scale, inputs, kind):
    report = diagnose(nn.cross_entropy(network(activation, depth, scale)(inputs), y))
    assert kind in [finding.kind for finding in report.findings], report


def test_layers_count_from_zero():
    assert "In layer 0," in text(diagnose(network(nn.Sigmoid, 1)(1000 * X).sum()))
    report = text(diagnose(nn.cross_entropy(network(nn.Sigmoid, 9)(X), y)))
    assert "at layer 8 to" in report and "at layer 0." in report


def test_dead_relus():
    net = network(nn.ReLU, 1)
    net[0].bias.data = [-10] * 12 + [0] * 4
    assert "12 of 16 units dead" in text(diagnose(nn.cross_entropy(net(X), y)))
    mlp = nn.MLP(3, [8, 1], rng=0)
    assert diagnose(sum(mlp(x) ** 2 for x in X.tolist())).ok
    for neuron in mlp.layers[0].neurons[:6]:
        neuron.b.data = -20
    assert "6 of 8 units dead" in text(diagnose(sum(mlp(x) ** 2 for x in X.tolist())))


def test_a_saturated_output_matters_only_if_it_is_wrong():
    output = Tensor([-9.0, 10.0], requires_grad=True).sigmoid()
    assert diagnose(nn.squared_error(output, [0, 1])).ok
    assert diagnose(nn.squared_error(output, [1, 0])).kind == "saturated"


def test_a_new_activation_needs_only_its_row(monkeypatch):
    for table in ("BUILTINS", "ACTIVATIONS"):
        monkeypatch.setattr(f"tinygrad_edu.engine.op.{table}", {})
    softsign = Builtin(
        "softsign",
        lambda x: x / (1 + abs(x)),
        lambda grad, out, x: grad / (1 + abs(x)) ** 2,
        activation="saturates",
    )
    shifted = Builtin(
        "shifted",
        lambda x: np.maximum(x, -1.0),
        lambda grad, out, x: grad * (x > -1),
        activation="dies",
    )
    first, last = nn.Linear(3, 8, rng=0), nn.Linear(8, 2, rng=1)
    for activation, bad, kind in [(softsign, 1000, "saturated"), (shifted, -1000, "dead")]:
        assert diagnose(nn.cross_entropy(last(activation(first(X))), y)).ok
        report = diagnose(nn.cross_entropy(last(activation(first(X) + bad)), y))
        assert (report.kind, report.op) == (kind, activation.name)


def test_gradients_that_never_arrive():
    net = network(nn.Tanh, 1)
    report = diagnose(net[2](net[:2](X).detach()).sum(), parameters=net.parameters())
    assert report.kind == "unreached" and "2 of 4 parameters: 0.weight, 0.bias" in text(report)
    assert diagnose(nn.squared_error(net(X)[:, 0].step(), y)).kind == "blocked"
    assert diagnose(nn.squared_error(np.sign(net(X)[:, 0]), y)).op == "sign"
    with no_grad():
        assert diagnose(net(X).sum()).kind == "no graph"


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh, nn.Sigmoid])
@pytest.mark.parametrize("depth", [1, 3])
def test_healthy_before_and_after_training(activation, depth):
    net = network(activation, depth)

    def loss(X, y):
        return nn.cross_entropy(net(X), y)

    for _ in range(2):
        for samples in (1, 32):
            report = diagnose(loss(X[:samples], y[:samples]), parameters=net.parameters())
            assert report and report.status == "healthy" and "HEALTHY" in str(report), report
        train(loss, optim.Adam(net.parameters(), lr=0.01), X, y, epochs=60)


def test_a_number_is_refused():
    with pytest.raises(TypeError, match="Pass the node itself"):
        diagnose(0.5)


def test_a_nan_is_followed_through_ops_that_only_pick_elements():
    x = Tensor([1.0, np.nan, np.nan], requires_grad=True, label="x")
    assert "'x' already holds nan at [2]" in str(diagnose(np.stack([x[0], x[2]]).sum()))


def test_the_input_of_a_gradient_inside_the_loss_is_no_forgotten_weight():
    net = nn.Sequential(nn.Linear(1, 8, rng=0), nn.Tanh(), nn.Linear(8, 1, rng=1))
    x = np.linspace(0, 1, 16)[:, None]
    assert diagnose(((grad(lambda x: net(x).sum())(x) + net(x)) ** 2).mean(), net).ok

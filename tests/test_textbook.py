"""Each closed form of the course notes against the engine, and the notes' reference numbers.

Every test of a closed form runs on Values and on Tensors, and two ways: "composed" builds the
expression from exp, log, +, * and /, and "library" uses the library's own op or loss.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu import Tensor, Value, nn, optim, textbook, train


@pytest.fixture(params=["Value", "Tensor"])
def leaves(request):
    """Makes one Tensor, or a NumPy array of Values. Both take NumPy's operators and functions."""
    if request.param == "Tensor":
        return lambda array: Tensor(array, requires_grad=True)
    return lambda array: np.vectorize(Value, otypes=[object])(array)[()]


@pytest.fixture(params=[True, False], ids=["composed", "library"])
def composed(request):
    return request.param


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def gradient(nodes):
    return np.vectorize(lambda v: v.grad)(nodes) if isinstance(nodes, np.ndarray) else nodes.grad


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    assert_allclose(found, expected, rtol=0, atol=1e-12)


def sigmoid(net, composed):
    if composed:
        return 1 / (1 + np.exp(-net))
    return np.frompyfunc(tg.sigmoid, 1, 1)(net) if isinstance(net, np.ndarray) else net.sigmoid()


def composed_cross_entropy(h, y):
    return -h[y] + np.log(np.sum(np.exp(h)))


def test_sigmoid_derivative_is_sigma_times_one_minus_sigma(leaves, composed, rng):
    x = leaves(numbers := rng.normal(scale=3, size=10))
    np.sum(sigmoid(x, composed)).backward()
    assert_close(gradient(x), textbook.sigmoid_derivative(numbers))


def test_softmax_jacobian(leaves, composed, rng):
    numbers, rows = rng.normal(scale=2, size=5), []
    for i in range(5):
        h = leaves(numbers)
        z = np.exp(h) / np.sum(np.exp(h)) if composed else nn.softmax(h)
        z[i].backward()
        rows.append(gradient(h))
    assert_close(rows, textbook.softmax_jacobian(numbers))


def test_cross_entropy_gradient_is_z_minus_e_y(leaves, composed, rng):
    h, y = leaves(numbers := rng.normal(scale=2, size=5)), rng.integers(5)
    (composed_cross_entropy(h, y) if composed else nn.cross_entropy(h, y)).backward()
    assert_close(gradient(h), textbook.cross_entropy_gradient(numbers, y))


def test_softmax_regression_gradient_is_x_transposed_times_z_minus_i_y_over_m(
    leaves, composed, rng
):
    X, y = rng.normal(size=(7, 4)), rng.integers(3, size=7)
    theta = leaves(numbers := rng.normal(size=(4, 3)))
    H = X @ theta
    loss = sum(map(composed_cross_entropy, H, y)) / 7 if composed else nn.cross_entropy(H, y)
    loss.backward()
    assert_close(gradient(theta), textbook.softmax_regression_gradient(numbers, X, y))


def check_neuron(leaves, rng, t, loss_of_net, closed_form):
    X, w, b = rng.normal(size=(len(t), 4)), rng.normal(size=4), rng.normal()
    w_node, b_node = leaves(w), leaves(b)
    loss_of_net(X @ w_node + b_node).backward()
    for node, expected in zip((w_node, b_node), closed_form(w, b, X, t), strict=True):
        assert_close(gradient(node), expected)


def test_logistic_gradient_is_sum_of_y_minus_t_times_x(leaves, composed, rng):
    t = rng.integers(2, size=7)

    def from_probabilities(net):
        y = sigmoid(net, composed)
        if composed:
            return -np.sum(t * np.log(y) + (1 - t) * np.log(1 - y))
        return nn.binary_cross_entropy(y, t, reduction="sum")

    def from_logits(net):
        return nn.binary_cross_entropy_with_logits(net, t, reduction="sum")

    for loss in [from_probabilities] if composed else [from_probabilities, from_logits]:
        check_neuron(leaves, rng, t, loss, textbook.logistic_gradient)


def test_linear_unit_gradient(leaves, composed, rng):
    t = rng.normal(size=7)

    def loss(y):
        return np.sum((t - y) * (t - y)) / 2 if composed else nn.squared_error(y, t)

    check_neuron(leaves, rng, t, loss, textbook.linear_unit_gradient)


def test_perceptron_rule(leaves, composed, rng):
    for t in [0], [1], rng.integers(2, size=9):

        def loss(net, t=t):
            if composed:
                return sum((n.step() - t_i) * n for n, t_i in zip(net, t, strict=True))
            return nn.perceptron_loss(net, t)

        def minus_the_update(*args):
            return [-change / 0.1 for change in textbook.perceptron_update(*args, 0.1)]

        check_neuron(leaves, rng, t, loss, minus_the_update)


@pytest.mark.parametrize("depth", [1, 2, 3, 4, 5])
def test_delta_recursion(leaves, composed, rng, depth):
    sizes = rng.integers(1, 5, size=depth + 1)
    weights = [rng.normal(size=(sizes[i + 1], sizes[i])) for i in range(depth)]
    biases = [rng.normal(size=size) for size in sizes[1:]]
    x, t = rng.normal(size=sizes[0]), rng.uniform(size=sizes[-1])

    y, layers = x, []
    for W, b in zip(map(leaves, weights), map(leaves, biases), strict=True):
        net = W @ y + b
        y = sigmoid(net, composed)
        layers.append((net, W, b))
    (np.sum((t - y) * (t - y)) / 2 if composed else nn.squared_error(y, t)).backward()

    deltas = textbook.mlp_deltas(weights, biases, x, t)
    gradients = textbook.mlp_gradients(weights, biases, x, t)
    for (net, W, b), delta, (for_W, for_b) in zip(layers, deltas, gradients, strict=True):
        assert_close(-gradient(net), delta)
        assert_close(gradient(W), for_W)
        assert_close(gradient(b), for_b)


def test_labels_from_1_to_k_are_refused():
    with pytest.raises(ValueError, match="start at 0"):
        textbook.cross_entropy_gradient([0.0, 1.0], 2)


# --- Reference numbers ---

ON_VALUES = pytest.mark.parametrize("on_values", [True, False], ids=["Value", "Tensor"])


def test_reference_softmax():
    h = [-3, 2, -1, 0]
    on_values = [z.data for z in nn.softmax([Value(number) for number in h])]
    for z in textbook.softmax(h), nn.softmax(h), Tensor(h).softmax().data, on_values:
        assert_allclose(z, [0.0057, 0.8390, 0.0418, 0.1135], atol=5e-5)


def descend(on_values, loss, X, t, lr, epochs, batch_size):
    """Train one neuron from zero, without shuffling, and return [*w, b]."""
    unit = nn.Neuron(len(X[0]), nonlin=False) if on_values else nn.Linear(len(X[0]), 1)
    for p in unit.parameters():
        p.data = 0

    def loss_fn(x, t):
        return loss([unit(row) for row in x] if on_values else unit(x), t)

    train(loss_fn, optim.SGD(unit.parameters(), lr), X, t, epochs, batch_size, shuffle=False)
    return np.concatenate([np.ravel(p.data) for p in unit.parameters()])


@ON_VALUES
def test_reference_and_gate(on_values):
    X, t = [[1, 1], [0, 0], [1, 0], [0, 1]], [1, 0, 0, 0]
    *w, b = descend(on_values, nn.perceptron_loss, X, t, 0.1, 10, 1)
    assert_close([*w, b], [0.1, 0.2, -0.2])
    assert np.dot(w, X[-1]) + b == 0 == textbook.step(0)


YEARS, PAY = [[5], [3], [8], [1.4], [10.1]], [5500, 2300, 7600, 1800, 11400]


@ON_VALUES
def test_reference_salary(on_values):
    found = descend(on_values, nn.squared_error, YEARS, PAY, 0.01, 10, 1)
    assert_allclose(found, [1124.063497, 85.485289], rtol=0, atol=5e-7)


@ON_VALUES
def test_reference_salary_over_the_whole_set(on_values):
    least_squares = descend(on_values, nn.squared_error, YEARS, PAY, 0.009, 2200, None)
    assert_allclose(least_squares, [1095.425868, -304.842271], rtol=0, atol=5e-7)
    assert abs(descend(on_values, nn.squared_error, YEARS, PAY, 0.01, 200, None)[0]) > 1e5


W1, W2 = [[0.15, 0.20], [0.25, 0.30]], [[0.40, 0.45], [0.50, 0.55]]
B1, B2, X_MAZUR, T_MAZUR = [0.35, 0.35], [0.60, 0.60], [0.05, 0.10], [0.01, 0.99]
OUTPUTS = [[0.593269992, 0.596884378], [0.751365070, 0.772928465]]
DELTAS = [[-0.008771355, -0.009954255], [-0.138498562, 0.038098237]]


def assert_nine_decimals(found, expected):
    assert_allclose(found, expected, rtol=0, atol=5e-10)


def test_reference_2_2_2_network_by_the_closed_forms():
    network = [W1, W2], [B1, B2], X_MAZUR
    assert_nine_decimals(textbook.mlp_outputs(*network)[1:], OUTPUTS)
    assert_nine_decimals(textbook.mlp_deltas(*network, T_MAZUR), DELTAS)
    gradients = textbook.mlp_gradients(*network, T_MAZUR)
    assert_nine_decimals([W[0, 0] for W, _ in gradients], [0.000438568, 0.082167041])


@ON_VALUES
def test_reference_2_2_2_network(on_values):
    if on_values:
        net = nn.MLP(2, [2, 2], activation="sigmoid", output_activation="sigmoid")
        first = net.layers[0]
        numbers = np.column_stack([W1 + W2, B1 + B2]).ravel()
    else:
        net = nn.Sequential(nn.Linear(2, 2), nn.Sigmoid(), nn.Linear(2, 2), nn.Sigmoid())
        first, numbers = net[:2], [W1, B1, W2, B2]
    for p, number in zip(net.parameters(), numbers, strict=True):
        p.data = number
    weights = [p for name, p in net.named_parameters() if not name.endswith(("b", "bias"))]
    biases = [p for name, p in net.named_parameters() if name.endswith(("b", "bias"))]

    assert_nine_decimals([[y.item() for y in part(X_MAZUR)] for part in (first, net)], OUTPUTS)
    E = nn.squared_error(net(X_MAZUR), T_MAZUR)
    E.backward()
    assert_nine_decimals(E.item(), 0.298371109)
    assert_nine_decimals(-np.reshape([b.grad for b in biases], (2, 2)), DELTAS)
    assert_nine_decimals(np.ravel([w.grad for w in weights])[[0, 4]], [0.000438568, 0.082167041])
    optim.SGD(weights, lr=0.5).step()
    assert_nine_decimals(nn.squared_error(net(X_MAZUR), T_MAZUR).item(), 0.291027774)


def test_reference_sigmoid_neuron(leaves, composed):
    w, b = leaves([2.0, -3.0]), leaves(-3.0)
    y = sigmoid(w @ np.array([-1.0, -2.0]) + b, composed)
    y.backward()
    assert_allclose([y.item(), *gradient(w), gradient(b)], [0.73, -0.20, -0.39, 0.20], atol=5e-3)

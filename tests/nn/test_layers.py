"""The layers against their formulas, written out as loops, and against finite differences."""

import math
import pickle

import numpy as np
import pytest

from tinygrad_edu import Tensor, compiler, grad, gradcheck, nn, no_grad, optim, show
from tinygrad_edu.engine import order, replay


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def randomized(layer):
    for p in layer.parameters():
        p.data = np.random.default_rng(p.size).normal(size=p.shape)
    return layer


LAYERS = {
    "conv": (lambda: nn.Conv2d(2, 3, (2, 3), stride=(1, 2), padding=1), (2, 2, 3, 4)),
    "conv, groups": (lambda: nn.Conv2d(2, 4, 2, 1, "same", 2, 2, False), (2, 2, 3, 3)),
    "max": (lambda: nn.MaxPool2d(3, 2, 1), (2, 1, 4, 3)),
    "avg": (lambda: nn.AvgPool2d(2, 1, 1), (2, 1, 3, 2)),
    "batch": (lambda: nn.BatchNorm1d(3), (4, 3)),
    "batch, 2d": (lambda: nn.BatchNorm2d(2), (2, 2, 2, 3)),
    "batch, eval": (lambda: nn.BatchNorm1d(3).eval(), (2, 3, 2)),
    "layer": (lambda: nn.LayerNorm((2, 3)), (2, 2, 3)),
    "dropout": (lambda: nn.Dropout(0.4, rng=0), (3, 4)),
    "flatten": (nn.Flatten, (2, 2, 3)),
    "leaky": (lambda: nn.LeakyReLU(0.2), (2, 3)),
    "gelu": (nn.GELU, (2, 3)),
}


@pytest.fixture(params=LAYERS)
def case(request):
    build, shape = LAYERS[request.param]
    layer, x = randomized(build()), Tensor(normal(*shape), requires_grad=True, label="x")

    def loss(x, *parameters):
        y = layer(x)
        return (y.sin() * np.arange(y.size).reshape(y.shape)).mean()

    return layer, x, loss


def test_gradcheck_passes_and_moves_nothing(case):
    layer, x, loss = case
    twin = pickle.loads(pickle.dumps(layer))
    assert gradcheck(loss, x, *layer.parameters()).ok
    np.testing.assert_equal(dict(layer.state_dict()), dict(twin.state_dict()))
    np.testing.assert_array_equal(layer(x).data, twin(x).data)


def test_pictures_give_a_layers_rule_by_name():
    y = nn.Sequential(nn.Conv2d(1, 1, 2))(normal(1, 1, 2, 2)).sum()
    y.backward()
    text = show.draw(y).svg + str(show.explain(y))
    assert "conv2d_backward" in text and "windows" not in text


def test_second_derivatives(case):
    _, x, loss = case
    assert gradcheck(lambda x: (grad(loss)(x) ** 2).sum(), x).ok


def test_a_layer_is_one_node_that_shows_pickles_replays_and_prints(case):
    layer, x, loss = case
    out = layer(x)
    assert sum(node.op is not None for node in order(out)) == 1
    np.testing.assert_array_equal(out.op(*out.operands, **out.params), out.data)
    y = loss(x)
    y.backward()
    assert show.draw(y).svg and str(show.explain(y))
    for copy in (pickle.loads(pickle.dumps(y)), replay(order(y), {})[y]):
        leaf = next(node for node in order(copy) if node.label == "x")
        leaf.zero_grad()
        copy.backward()
        np.testing.assert_allclose(leaf.grad, x.grad, atol=1e-14)
    exec(source := compiler.to_source(y), module := {})
    np.testing.assert_allclose(module["backprop"](**source.arguments)[1]["x"], x.grad, atol=1e-14)


def test_float32_stays_float32():
    x = Tensor(normal(2, 1, 4, 4), requires_grad=True, dtype="float32")
    layers = [nn.Conv2d(1, 2, 3, padding=1, dtype="float32"), nn.BatchNorm2d(2, dtype="float32")]
    layers += [nn.GELU(), nn.MaxPool2d(2, 1, 1), nn.AvgPool2d(2), nn.Dropout(), nn.LeakyReLU()]
    y = nn.Sequential(*layers, nn.LayerNorm(2, dtype="float32"), nn.GELU("tanh"))(x).sum()
    y.backward()
    assert {node.peek_grad().dtype for node in order(y)} == {y.dtype} == {np.dtype("float32")}


def test_convolution_is_its_formula():
    conv, x = nn.Conv2d(4, 6, (2, 3), (2, 1), (1, 2), (1, 2), 2, rng=0), normal(3, 4, 5, 4)
    padded, w = np.pad(x, [(0, 0), (0, 0), (1, 1), (2, 2)]), conv.weight.data
    expected = np.zeros((3, 6, 3, 4))
    for n, o, i, j in np.ndindex(expected.shape):
        window = padded[n, o // 3 * 2 : o // 3 * 2 + 2, 2 * i : 2 * i + 2, j : j + 5 : 2]
        expected[n, o, i, j] = (window * w[o]).sum() + conv.bias.data[o]
    np.testing.assert_allclose(conv(x).data, expected, atol=1e-14)
    with no_grad():
        np.testing.assert_allclose(conv(x[1].tolist()).data, expected[1], atol=1e-14)
        many = conv(np.tile(x, (150, 1, 1, 1)))  # in several parts
        np.testing.assert_allclose(many.data, np.tile(expected, (150, 1, 1, 1)), atol=1e-14)


def test_pooling_and_who_gets_the_gradient_of_a_tie():
    x = Tensor([[[[-1, -1, -5], [-1, -2, -3]]]], requires_grad=True)
    assert nn.AvgPool2d(2, 1)(x).tolist() == [[[[-1.25, -2.75]]]]
    assert nn.MaxPool2d(2, padding=1)(x).tolist() == [[[[-1, -1], [-1, -2]]]]
    nn.MaxPool2d(2)(x).sum().backward()
    assert x.grad.tolist() == [[[[1, 0, 0], [0, 0, 0]]]]


def test_batch_norm_is_its_formula_in_both_modes():
    norm, x = nn.BatchNorm1d(3, momentum=0.25), 2 + normal(5, 3)
    np.testing.assert_allclose(norm(x).data, (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5))
    mean, variance = x.mean(0) / 4, 0.75 + x.var(0, ddof=1) / 4
    np.testing.assert_allclose(norm.eval()(x[:1]).data, (x[:1] - mean) / np.sqrt(variance + 1e-5))
    assert norm.num_batches_tracked.item() == 1
    norm.running_mean = x[0]
    assert not norm(x[:1]).data.any()


def test_layer_norm_and_gelu_are_their_formulas():
    x = normal(2, 4)
    expected = (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + 1e-5)
    np.testing.assert_allclose(nn.LayerNorm(4)(x).data, expected)
    assert nn.GELU()(1.0).item() == pytest.approx((1 + math.erf(0.5**0.5)) / 2, rel=1e-15)


def test_embedding_adds_the_gradients_of_a_repeated_index():
    table = nn.Embedding(3, 2, padding_idx=0, rng=0)
    rows = table([[2, 2], [0, 1]])
    np.testing.assert_array_equal(rows.data, table.weight.data[[[2, 2], [0, 1]]])
    rows.sum().backward()
    assert table.weight.grad[:, 0].tolist() == [0, 1, 2] and not table.weight.data[0].any()
    np.testing.assert_array_equal(table(np.array([True, False, True])).data, table([1, 0, 1]).data)
    plain = nn.Embedding(3, 2, rng=0)
    assert gradcheck(lambda w: plain([2, 0, 2]).sin().sum(), plain.weight).ok


@pytest.mark.parametrize("index", [-1, 3, 0.5, math.nan])
def test_a_bad_embedding_index(index):
    with pytest.raises(IndexError, match=rf"Embedding\(3, 2\) .* 0 to 2, but got {index}"):
        nn.Embedding(3, 2)([0, index])


def test_dropout_draws_independently_across_elements_steps_and_layers():
    rng = np.random.default_rng(0)
    layers = nn.Dropout(0.25, rng=rng), nn.Dropout(0.25, rng=rng)
    draws = np.array([[layer(np.ones(30)).data for layer in layers] for _ in range(2000)])
    assert set(draws.flat) == {0, 4 / 3} and abs(draws.mean() - 1) < 0.006
    draws = draws.reshape(2000, -1)
    correlations = np.corrcoef(np.hstack([draws[1:], draws[:-1]]).T) - np.eye(120)
    assert abs(correlations).max() < 5 / math.sqrt(2000)
    assert not nn.Dropout(1)([1, 2]).data.any() and nn.Dropout().eval()([1, 2]).tolist() == [1, 2]


def classifier():
    layers = nn.Linear(2, 4, rng=0), nn.BatchNorm1d(4), nn.Dropout(rng=0), nn.Linear(4, 2, rng=1)
    return nn.Sequential(*layers)


def test_modes_reach_every_module_and_no_method_of_the_users():
    class Own(nn.Module):
        def train(self, X, y):
            raise AssertionError

    own = Own()
    own.parts, own.owner = {"a": [nn.Dropout()]}, (net := nn.Sequential(own))
    assert net.eval() is net and not (net.training or own.training or own.parts["a"][0].training)
    assert net.train().training and own.parts["a"][0].training
    with pytest.raises(TypeError, match="To fit"):
        net.train([[1.0]])


def test_running_statistics_are_saved_under_pytorchs_keys(tmp_path):
    net, other, x = classifier(), classifier(), normal(6, 2)
    net(x)
    keys = ["1.weight", "1.bias", "1.running_mean", "1.running_var", "1.num_batches_tracked"]
    assert list(net.eval().state_dict()) == ["0.weight", "0.bias", *keys, "3.weight", "3.bias"]
    nn.save(net, tmp_path / "net")
    nn.load(other.eval(), tmp_path / "net")
    np.testing.assert_array_equal(other(x).data, net(x).data)
    assert len(net.parameters()) == 6


def test_plots_use_evaluation_mode_and_move_nothing():
    net, twin, x = classifier(), classifier(), normal(6, 2)
    show.plot_boundary(net, x, [0, 1] * 3)
    with nn.without_side_effects(evaluating=True):
        np.testing.assert_array_equal(net(x[:1]).data, twin.eval()(x[:1]).data)
    np.testing.assert_array_equal(net(x).data, twin.train()(x).data)
    np.testing.assert_equal(dict(net.state_dict()), dict(twin.state_dict()))


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        (nn.Conv2d(1, 2, 3), (5, 8, 8), r"Conv2d.*\(samples, 1, height, width\).*\(5, 8, 8\)"),
        (nn.Conv2d(1, 2, 3), (5, 8, 8, 1), r"Conv2d.*\(samples, 1, height.*\(5, 8, 8, 1\)"),
        (nn.MaxPool2d(3), (5, 1, 2, 8), r"MaxPool2d.*at least 3.*\(5, 1, 2, 8\)"),
        (nn.AvgPool2d(2), (5, 64), r"AvgPool2d.*channels, height.*\(5, 64\)"),
        (nn.BatchNorm1d(3), (5, 4), r"BatchNorm1d.*\(samples, 3\).*\(5, 4\)"),
        (nn.BatchNorm2d(3), (5, 3), r"BatchNorm2d.*\(samples, 3, height, width\).*\(5, 3\)"),
        (nn.BatchNorm1d(3), (1, 3), r"at least 2 samples.*eval\(\)"),
        (nn.LayerNorm(3), (3, 1), r"LayerNorm.*\(\.\.\., 3\).*\(3, 1\)"),
        (nn.Flatten(), (3,), r"Flatten.*1 to -1.*\(3,\)"),
    ],
)
def test_a_wrong_shape_names_the_layer_and_both_shapes(layer, shape, message):
    with pytest.raises(ValueError, match=message):
        layer(np.ones(shape))


@pytest.mark.parametrize(
    ("fill", "options", "variance"),
    [
        (nn.init.xavier_uniform_, {"gain": 2}, 4 * 2 / (9 * 200)),
        (nn.init.xavier_normal_, {}, 2 / (9 * 200)),
        (nn.init.kaiming_uniform_, {}, 2 / (9 * 50)),
        (nn.init.kaiming_normal_, {"a": 1, "mode": "fan_out"}, 1 / (9 * 150)),
    ],
)
def test_starting_weights_have_the_published_variance(fill, options, variance):
    weight = nn.Conv2d(50, 150, 3, dtype="float32").weight
    assert fill(weight, **options, rng=0) is weight and weight.dtype == np.float32
    assert (weight.data**2).mean() == pytest.approx(variance, rel=0.02)


def test_the_first_steps_of_adamw_and_rmsprop():
    def after(steps, kind, **options):
        w = Tensor([2.0], requires_grad=True)
        optimizer = kind([w], lr=0.1, eps=0, **options)
        for _ in range(steps):
            w.grad = [3.0]
            optimizer.step()
        return w.item()

    assert after(2, optim.AdamW, weight_decay=0.5) == pytest.approx((2 * 0.95 - 0.1) * 0.95 - 0.1)
    second = 0.5 * 2 + 1 / math.sqrt(1 - 0.75**2)
    assert after(2, optim.RMSprop, alpha=0.75, momentum=0.5) == pytest.approx(2 - 0.2 - second / 10)

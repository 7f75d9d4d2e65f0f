"""The losses: their values, their extremes, and the mistakes that they refuse."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose

from tinygrad_edu import Tensor, Value, hessian, nn, no_grad, textbook
from tinygrad_edu.engine import as_tensor, nested, order

bce, bce_with_logits = nn.binary_cross_entropy, nn.binary_cross_entropy_with_logits
LN2 = math.log(2)
ELEMENTWISE = [nn.squared_error, nn.mse_loss, nn.perceptron_loss, bce, bce_with_logits]


def as_values(data):
    return [as_values(row) for row in data] if np.ndim(data) else Value(data)


@pytest.fixture(params=["Value", "Tensor"])
def run(request):
    """Gives a loss and its gradient, from an output of Values or of one Tensor."""

    def run(loss_fn, output, target, **options):
        on_values = request.param == "Value"
        nodes = as_values(output) if on_values else Tensor(output, requires_grad=True)
        loss = loss_fn(nodes, target, **options)
        assert isinstance(loss, Value if on_values else Tensor)
        loss.backward()
        return loss.item(), np.vectorize(lambda v: v.grad)(nodes) if on_values else nodes.grad

    return run


@pytest.mark.parametrize(
    ("loss", "output", "target", "value", "gradient"),
    [
        (nn.cross_entropy, [[900, 0]], [1], 900, [[1, -1]]),
        (nn.cross_entropy, [[900, 0]], [[0, 1]], 900, [[1, -1]]),
        (nn.cross_entropy, [[900, 0]], [0], 0, [[0, 0]]),
        (nn.cross_entropy, [[-inf, 0, 0]], [1], LN2, [[0, -0.5, 0.5]]),
        (nn.cross_entropy, [[-inf, 0, 0]], [[0, 1, 0]], LN2, [[0, -0.5, 0.5]]),
        (nn.cross_entropy, [[-inf, 0]], [0], inf, [[-1, 1]]),
        (nn.cross_entropy, [0, 0], 1, LN2, [0.5, -0.5]),
        (nn.cross_entropy, [0, 0], [0.25, 0.75], LN2, [0.25, -0.25]),
        (nn.cross_entropy, [[nan, 0]], [1], nan, [[nan, nan]]),
        (bce_with_logits, 45, 0, 45, 1),
        (bce_with_logits, 0, 1, LN2, -0.5),
        (bce_with_logits, -900, 1, 900, -1),
        (bce_with_logits, -45, 0, math.exp(-45), math.exp(-45)),
        (bce_with_logits, [inf, -inf], [1, 0], 0, [0, 0]),
        (bce, 1, 1, 0, -1),
        (bce, 0, 0, 0, 1),
        (bce, 1e-200, 1, 200 * math.log(10), -1e200),
        (nn.squared_error, [[1, 2], [3, 4]], [[0, 0], [0, 0]], 15, [[1, 2], [3, 4]]),
        (nn.mse_loss, [[1, 2], [3, 4]], [[0, 0], [0, 0]], 7.5, [[0.5, 1], [1.5, 2]]),
        (nn.perceptron_loss, [2, -3, 0, 1], [0, 1, 1, 1], 5, [1, -1, -1, 0]),
    ],
)
def test_value_and_gradient(run, loss, output, target, value, gradient):
    found = run(loss, output, target)
    assert_allclose(found[0], value, rtol=1e-15)
    assert_allclose(found[1], gradient, rtol=1e-15)


def test_a_saturated_probability_gives_infinity_and_names_the_logits_loss(run):
    with pytest.warns(RuntimeWarning, match="binary_cross_entropy_with_logits"):
        assert run(bce, 1, 0) == (inf, inf)


@pytest.mark.parametrize(
    ("loss", "target", "terms"),
    [
        (nn.squared_error, np.eye(3, 2), 3),
        (nn.perceptron_loss, np.eye(3, 2), 3),
        (nn.mse_loss, np.eye(3, 2), 6),
        (bce, np.eye(3, 2), 6),
        (bce_with_logits, np.eye(3, 2), 6),
        (nn.cross_entropy, [0, 1, 1], 3),
        (nn.cross_entropy, np.eye(2)[[0, 1, 1]], 3),
    ],
)
def test_reductions(loss, target, terms):
    y = np.random.default_rng(0).uniform(size=(3, 2))
    each = loss(y, target, reduction="none").data
    assert each.size == terms
    assert_allclose(loss(y, target, reduction="sum").item(), each.sum())
    assert_allclose(loss(y, target, reduction="mean").item(), each.mean())
    assert_allclose(np.vectorize(Value.item)(loss(as_values(y), target, reduction="none")), each)
    with pytest.raises(ValueError, match="'mean', 'sum' or 'none'"):
        loss(y, target, reduction="avg")
    assert loss(np.float32(y), target).dtype == np.float32


@pytest.mark.parametrize("loss", ELEMENTWISE)
def test_a_column_matches_a_vector_and_nothing_broadcasts(run, loss):
    y, t = np.array([0.2, 0.7, 0.4]), np.array([0, 1, 1])
    value, gradient = run(loss, y, t)
    for output, target in [(y[:, None], t), (y, t[:, None]), (y, t == 1), (y, pd.DataFrame(t))]:
        found = run(loss, output, target)
        assert found[0] == value and found[1].ravel().tolist() == gradient.tolist()
    for target in [1, [1], t[:2], t[None], np.ones((3, 3))]:
        with pytest.raises(ValueError, match=r"output has shape \(3, 1\), but the target"):
            run(loss, y[:, None], target)


@pytest.mark.parametrize(
    "labels",
    [
        *([[1], [0]], [1.0, 0.0], [True, False], np.uint8([1, 0]), pd.Series([1, 0])),
        *(Tensor([1, 0]), as_values([1, 0]), [[0, 1, 0], [1, 0, 0]]),
    ],
)
def test_labels_as_users_bring_them(run, labels):
    h = [[0.5, 1, -1], [2, 0, 1]]
    gradient = run(nn.cross_entropy, h, labels)[1]
    assert_allclose(gradient, textbook.cross_entropy_gradient(h, [1, 0]) / 2, rtol=1e-14)


@pytest.mark.parametrize(
    ("loss", "output", "target", "message"),
    [
        (nn.cross_entropy, [[0, 0, 0]], [-1], "from 0 to 2, but got -1"),
        (nn.cross_entropy, [[0, 0, 0]], [0.5], "but got 0.5"),
        (nn.cross_entropy, [[0, 0, 0]], [nan], "but got nan"),
        (nn.cross_entropy, np.zeros((3, 3)), [1, 2, 3], "Labels start at 0"),
        (nn.cross_entropy, [0, 0, 0], 3, "but got 3"),
        (nn.cross_entropy, [[0, 0, 0]], [0, 1], r"\(1, 3\), but the target has shape \(2,\)"),
        (nn.cross_entropy, [[0, 0, 0]], [[1, 1, 0]], "sum to 1"),
        (nn.cross_entropy, [[0, 0, 0]], [[2, -1, 0]], "between 0 and 1"),
        (nn.cross_entropy, [[0], [0]], [0, 0], "binary_cross_entropy_with_logits"),
        (nn.cross_entropy, [[0, 0]], ["cat"], "text"),
        (bce_with_logits, [0], [-1], "0 and 1"),
        (bce, [0.5], [-1], "0 and 1"),
        (bce, [1.5], [1], "For logits"),
        (nn.perceptron_loss, [0], [-1], "0 or 1"),
    ],
)
def test_mistakes_are_errors(run, loss, output, target, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(loss, output, target)


@pytest.mark.parametrize("loss", [*ELEMENTWISE, nn.cross_entropy])
def test_an_empty_batch_is_an_error(loss):
    with pytest.raises(ValueError, match=r"\(0, 2\)"):
        loss(np.zeros((0, 2)), np.zeros((0, 2)))


def test_the_gradient_reaches_a_target_that_needs_one():
    t = Tensor([0.25, 0.75], requires_grad=True)
    nn.cross_entropy([0, 0], t).backward()
    assert_allclose(t.grad, [LN2, LN2])


def test_a_sample_that_is_not_used_spoils_no_gradient():
    h = Tensor([[0, 0], [nan, 0]], requires_grad=True)
    nn.cross_entropy(h, [0, 0], reduction="none")[0].backward()
    assert h.grad.tolist() == [[-0.5, 0.5], [0, 0]]


def test_second_derivatives():
    h = [0.5, -1.0, 2.0]
    assert_allclose(hessian(nn.cross_entropy)(h, 1), textbook.softmax_jacobian(h), rtol=1e-14)
    assert hessian(bce_with_logits)(0.0, 1) == 0.25
    assert hessian(bce)(1.0, 1) == hessian(bce)(0.0, 0) == 1


def test_values_in_values_out_under_no_grad_and_by_keyword():
    with no_grad():
        loss = nn.mse_loss(output=[Value(3.0)], target=[1])
        z = nn.softmax([Value(0.0), Value(0.0)])
    assert isinstance(loss, Value) and loss.data == 4 and [v.data for v in z] == [0.5, 0.5]


@pytest.mark.parametrize("shape", [(2, 4, 3), (2, 2, 4, 3), (1, 1, 5)])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_cross_entropy_of_sequences(shape, reduction):
    rng = np.random.default_rng(0)
    scores, y = rng.normal(size=shape), rng.integers(shape[-1], size=shape[:-1])
    z, e_y = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True), np.eye(shape[-1])[y]
    each = -np.log((z * e_y).sum(-1))
    for target, axis in (y, None), (e_y, None), (y, 1), (np.moveaxis(e_y, -1, 1), 1):
        h = Tensor(scores, requires_grad=True)
        given = h if axis is None else np.moveaxis(h, -1, axis)
        loss = nn.cross_entropy(given, target, reduction, axis=axis)
        loss.sum().backward()
        assert_allclose(loss.data, each if reduction == "none" else getattr(each, reduction)())
        assert_allclose(h.grad, (z - e_y) / (y.size if reduction == "mean" else 1), atol=1e-15)


@pytest.mark.parametrize("shape", [(2, 3, 3), (2, 5, 3)])
def test_sequences_that_could_have_their_classes_on_axis_1_are_refused(shape):
    with pytest.raises(ValueError, match="axis=1, or axis=-1"):
        nn.cross_entropy(np.zeros(shape), np.zeros((2, 3)))


@pytest.mark.parametrize("reduction", ["sum", "mean", "none"])
@pytest.mark.parametrize("shape", [(), (3,), (3, 1), (2, 3), (2, 1, 2)])
@pytest.mark.parametrize(
    "loss",
    [
        nn.squared_error,
        nn.mse_loss,
        nn.perceptron_loss,
        nn.binary_cross_entropy,
        nn.binary_cross_entropy_with_logits,
    ],
)
def test_an_elementwise_loss_of_values_is_a_graph_of_single_numbers(loss, shape, reduction):
    rng = np.random.default_rng(0)
    y, t = Tensor(rng.uniform(0.1, 0.9, shape), requires_grad=True), rng.integers(0, 2, shape)
    values = np.reshape(np.fromiter(map(Value, y.data.flat), object), shape)
    expected, result = loss(y, t, reduction), loss(values.tolist(), t.tolist(), reduction)
    results = [leaf for _, leaf in nested.leaves(result)]
    np.testing.assert_allclose([value.data for value in results], expected.data.ravel(), 1e-14)
    assert as_tensor(result).shape == expected.shape
    total = sum(results)
    assert not any(node.is_general for node in order(total))
    total.backward()
    expected.sum().backward()
    np.testing.assert_allclose([value.grad for value in values.flat], y.grad.ravel(), 1e-14)

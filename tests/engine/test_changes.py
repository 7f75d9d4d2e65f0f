"""A graph's gradient is that of the values it was built from, whatever changes afterwards."""

import asyncio
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tinygrad_edu import Op, Tensor, Value, maximum, nn, no_grad, optim, where
from tinygrad_edu.engine import holding

# Small arrays are copied for each use; large ones share a snapshot.
SIZES = pytest.mark.parametrize("n", [3, 1000])


def leaf(data):
    return Tensor(data, requires_grad=True)


def test_setting_data_after_the_forward_pass(node):
    x = node(3.0)
    y = x * x
    x.data = 10
    y.backward()
    assert (x.grad, y.item(), (x * x).item()) == (6, 9, 100)


def test_setting_the_data_of_an_inner_value_does_not_change_its_gradient():
    x = Value(0.0)
    y = x.exp()
    y.data = 5
    y.backward()
    assert x.grad == 1


@SIZES
def test_writing_through_a_reference_taken_earlier(n):
    x = leaf(np.full(n, 3.0))
    array, losses = x.data, []
    for number in 4, 5:
        losses.append((x * x).sum())
        array[0] = number
    assert x.data[0] == x[0].item() == 5
    for loss, expected in zip(losses, [6, 8], strict=True):
        x.zero_grad()
        loss.backward()
        assert x.grad[0] == expected


def test_a_reference_follows_an_optimiser_step():
    x = leaf([3.0])
    array, loss = x.data, (x * x).sum()
    loss.backward()
    optim.SGD([x], lr=0.25).step()
    assert array[0] == 1.5
    loss.backward()
    assert x.grad[0] == 12


def test_a_sign_of_zero_counts_as_a_change():
    x = leaf(np.zeros(1000))
    array, first = x.data, x * 1
    array[0] = -0.0
    assert np.signbit((x * 1).data[0]) and not np.signbit(first.data[0])


def test_the_usual_update_of_data(node):
    p = node(3.0)
    (p * p).backward()
    p.data -= 0.25 * p.grad
    assert (p * 1).item() == 1.5


def test_a_tensor_copies_the_array_that_it_is_made_or_set_from():
    source = np.ones(3)
    x, y = leaf(source), leaf(np.zeros(3))
    y.data = y.grad = source
    source[:] = 7
    assert x.tolist() == y.tolist() == y.grad.tolist() == [1, 1, 1]


@SIZES
@pytest.mark.parametrize(
    "use",
    [
        lambda x, a: x * a,
        lambda x, a: a @ x,
        lambda x, a: x * a[::-1],
        lambda x, a: x[a],
        lambda x, a: x[a[0, ...] :],
        lambda x, a: x[a[1, ...]],
        lambda x, a: where(a, x, 0),
        lambda x, a: x.clip(a / 2),
        lambda x, a: nn.mse_loss(x, a),
        lambda x, a: nn.cross_entropy(x[:, None] * [1, 2], a),
        lambda x, a: Op("scale", lambda x, by: x * by, lambda g, out, x, by: g * by)(x, by=a),
    ],
)
def test_overwriting_an_array_that_was_used(use, n):
    def gradient(overwrite):
        x, array = leaf(np.linspace(0.1, 0.9, n)), np.arange(n) % 2
        loss = use(x, array).sum()
        if overwrite:
            array[:] = 1 - array
        loss.backward()
        return x.grad

    assert_array_equal(gradient(True), gradient(False))


@SIZES
def test_overwriting_a_mask_a_list_and_a_constant_tensor(n):
    x, mask, rows, scale = leaf(np.ones(n)), np.arange(n) == 0, [1], Tensor(np.full(n, 4.0))
    loss = x[mask].sum() + 2 * x[rows].sum() + (x * scale)[2]
    mask[:], rows[0], scale.data[:] = True, 0, 0
    loss.backward()
    assert x.grad[:3].tolist() == [1, 2, 4]


def test_no_two_gradients_share_memory():
    a, b, upstream = leaf([1.0, 2.0]), leaf([3.0, 4.0]), np.ones(2)
    c = a + b
    c.backward(upstream)
    upstream *= 5
    a.grad *= 0
    c.grad[0] = 9
    assert (a.grad.tolist(), b.grad.tolist()) == ([0, 0], [1, 1])


def test_a_gradient_that_was_kept_does_not_change():
    a = leaf([1.0])
    a.sum().backward()
    kept = a.grad
    a.sum().backward()
    assert (kept[0], a.grad[0]) == (1, 2)


def test_an_inner_tensor_is_read_only():
    y = leaf([1.0]).exp()
    with pytest.raises(ValueError, match="read-only"):
        y.data[0] = 1
    with pytest.raises(ValueError, match="only a leaf"):
        y.data = [1.0]


def test_nothing_that_is_made_from_a_parameter_writes_back():
    x = leaf([1.0, 2.0])
    view = x.reshape(2, 1)
    x.detach().data[0] = 7
    with no_grad(), pytest.raises(ValueError, match="read-only"):
        x[:1].data[0] = 7
    x.data[1] = 7
    assert (x.tolist(), view.tolist()) == ([1, 7], [[1], [2]])


def test_data_and_grad_keep_their_shape_and_dtype():
    x = Tensor([1, 2], requires_grad=True, dtype=np.float32)
    for name in "data", "grad":
        with pytest.raises(ValueError, match=r"shape \(2,\) to shape \(2, 1\)"):
            setattr(x, name, np.ones((2, 1)))
        setattr(x, name, np.ones(2))
        assert getattr(x, name).dtype == np.float32


IN_PLACE = [
    (operator.iadd, 8),
    (operator.isub, 4),
    (operator.imul, 12),
    (operator.itruediv, 3),
    (operator.ipow, 36),
]


@pytest.mark.parametrize(("change", "expected"), IN_PLACE)
def test_in_place_operators_move_a_leaf_under_no_grad(node, change, expected):
    p = node(6.0)
    loss = p * p
    with no_grad():
        assert change(p, 2) is p
    loss.backward()
    assert (p.item(), p.grad) == (expected, 12)


def test_the_pytorch_update_loop(node):
    params = [node(1.0), node(2.0)]
    (params[0] * params[1]).backward()
    with no_grad():
        for p in params:
            p -= 0.5 * p.grad
    assert [p.item() for p in params] == [0, 1.5]


@pytest.mark.parametrize(("change", "expected"), IN_PLACE)
def test_in_place_operators_build_a_new_node_elsewhere(node, change, expected):
    h = node(3.0) * 2
    assert (change(h, 2).item(), h.item()) == (expected, 6)
    v = Value(6.0)
    assert (change(v, 2).data, v.data) == (expected, 6)


@pytest.mark.parametrize("change", [change for change, _ in IN_PLACE] + [operator.imatmul])
def test_in_place_operators_refuse_a_tensor_parameter(change):
    with pytest.raises(RuntimeError, match="no_grad"):
        change(leaf([[1.0]]), [[2.0]])


def test_in_place_operators_keep_shape_and_dtype():
    p = Tensor([1, 2], requires_grad=True, dtype=np.float32)
    with no_grad():
        p -= np.ones(2)
        with pytest.raises(ValueError, match=r"\(2,\) into \(2, 2\)"):
            p -= np.ones((2, 1))
    assert p.tolist() == [0, 1] and p.dtype == np.float32


def test_a_mask_changed_in_place_becomes_numbers():
    count = Tensor([True, False])
    assert count.data.dtype == bool
    with no_grad():
        count += 1
    assert count.tolist() == count.data.tolist() == [2, 1]


def test_an_extra_argument_is_not_taken_for_numpys_out():
    a, c = leaf([1.0]), leaf([0.0])
    for call in lambda: maximum(a, a, c), lambda: a.exp(c), lambda: maximum(a, a, where=False):
        with pytest.raises(TypeError, match="no other argument"):
            call()
    assert c.item() == 0


def test_item_assignment_points_to_data_and_where():
    with pytest.raises(TypeError, match=r"\.data.*where"):
        leaf([1.0])[0] = 2


def test_holding_puts_everything_back(node):
    x = node(3.0)
    (x * x).backward()
    with pytest.raises(KeyError), holding({x: np.float64(5)}):
        (x * x).backward()
        assert x.grad == 10
        raise KeyError
    assert ((x * 1).item(), x.grad) == (3, 6)


def test_no_grad_on_a_generator_holds_while_it_runs_and_not_in_between():
    w = Tensor([1.0], requires_grad=True)

    @no_grad()
    def doubles(count):
        for _ in range(count):
            yield 2 * w

    assert [(y.requires_grad, (2 * w).requires_grad) for y in doubles(2)] == [(False, True)] * 2


def test_no_grad_on_a_coroutine_holds_in_it_and_not_in_other_tasks():
    w = Tensor([1.0], requires_grad=True)

    async def is_recorded():
        await asyncio.sleep(0)
        return (2 * w).requires_grad

    async def both():
        return await asyncio.gather(no_grad(is_recorded)(), is_recorded())

    assert asyncio.run(both()) == [False, True]


def test_no_grad_passes_an_error_on_to_its_generator():
    w, seen = Tensor([1.0], requires_grad=True), []

    @no_grad()
    def careful():
        try:
            yield
        except KeyError:
            yield "caught"
        finally:
            seen.append((2 * w).requires_grad)

    next(generator := careful())
    assert generator.throw(KeyError()) == "caught"
    generator.close()
    assert seen == [False]

"""Shapes follow NumPy, data becomes floats, and nothing leaves the graph silently."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference import check_against_numpy
from tinygrad_edu import Tensor, Value, concatenate, stack, where


def leaf(data):
    return Tensor(data, requires_grad=True)


def test_a_repeated_index_counts_each_time():
    x = leaf([5, 6])
    x[[0, 0, 1]].sum().backward()
    assert x.grad.tolist() == [2, 1]


def test_many_repeated_rows_count_each_time():
    rows = np.random.default_rng(0).integers(-7, 7, size=(30, 20))
    x = leaf(np.ones((7, 2, 3)))
    weights = np.arange(6).reshape(2, 3)
    (x[rows] * weights + x[rows] + x[rows]).sum().backward()
    uses = np.bincount(rows.ravel() % 7)
    assert (x.grad == uses[:, None, None] * (weights + 2)).all()


MASK = np.arange(6).reshape(2, 3) % 2 == 0
KEYS = [
    *(0, -1, (), ..., None, True, False, [], np.s_[::-1], np.s_[5:], np.s_[1, 2, 3], np.int8(1)),
    *(np.s_[..., None, 1], np.s_[:, [0, 0]], np.s_[[0, 1], :, [3, 3]], np.s_[0, :, [1, 2]]),
    *(np.s_[[[0], [1]], [2, 0]], MASK, np.s_[MASK, 1:], np.s_[:, [True, False, True]], range(2)),
    *(np.array(1), np.uint8([1, 1]), np.s_[:, (0, 1)], np.zeros(2, bool)),
]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_indexing(key):
    check_against_numpy(lambda x: x[key], (2, 3, 4))
    check_against_numpy(lambda x: x[key] + x[key] * x[key] + x[key], (2, 3, 4))


def test_a_tensor_of_whole_numbers_is_an_index():
    x = leaf([5, 6, 7])
    assert x[Tensor([2, 0])].tolist() == [7, 5]
    assert x[Tensor(1)].item() == [5, 6, 7][Tensor(1)] == 6
    assert x[Tensor(1) :].tolist() == x[x > 5].tolist() == [6, 7]


@pytest.mark.parametrize("key", [[0.5], Tensor(np.nan), 3, [-4], (0, 0), [True], 0.5])
def test_a_bad_index_is_an_error(key):
    with pytest.raises(IndexError):
        leaf([5, 6, 7])[key]


def test_rows_can_be_counted_and_iterated():
    x = leaf([[1, 2], [3, 4], [5, 6]])
    sum(i * a * b for i, (a, b) in enumerate(x)).backward()
    assert len(x) == 3 and x.grad.tolist() == [[0, 0], [4, 3], [12, 10]]
    with pytest.raises(TypeError, match="no length"):
        list(leaf(1.0))


@pytest.mark.parametrize(
    "shapes", [((3, 1), (1, 4)), ((1,), (2, 3)), ((), (2,)), ((2, 1, 3), (4, 1)), ((0, 3), (3,))]
)
def test_broadcasting(shapes):
    check_against_numpy(lambda a, b: a * b + b - a, *shapes)
    check_against_numpy(lambda a, b: np.where(a > b, a, 2 * b), *shapes)


def test_a_long_batch_is_summed_for_a_bias():
    b = leaf([1, 2])
    (np.ones((2000, 2)) + b).sum().backward()
    assert b.grad.tolist() == [2000, 2000]


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "prod", "var", "std"])
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), (-1, 0), (), (0, 1, 2)], ids=str)
@pytest.mark.parametrize("keepdims", [False, True])
def test_reductions(name, axis, keepdims):
    check_against_numpy(lambda x: getattr(x, name)(axis=axis, keepdims=keepdims), (2, 3, 2))


@pytest.mark.parametrize("name", ["sum", "mean", "max", "prod", "logsumexp"])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_a_reduction_of_one_number(name, axis):
    x = leaf(3.0)
    if name == "mean" and axis is not None:  # an error in NumPy too
        with pytest.raises(np.exceptions.AxisError):
            x.mean(axis)
        axis = None
    getattr(x, name)(axis).backward()
    assert x.grad == 1


@pytest.mark.parametrize("axis", [0, -1, (0, 1), None], ids=str)
def test_softmax_and_its_kin(axis):
    x = np.random.default_rng(0).normal(size=(2, 3))
    total = np.exp(x).sum(axis, keepdims=True)
    assert_allclose(Tensor(x).softmax(axis).data, np.exp(x) / total)
    assert_allclose(Tensor(x).log_softmax(axis).data, x - np.log(total))
    assert_allclose(Tensor(x).logsumexp(axis, keepdims=True).data, np.log(total))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.T,
        lambda x: x.mT,
        lambda x: x.transpose(),
        lambda x: x.transpose(-1, 0, -2),
        lambda x: x.transpose((1, -1, 0)),
        lambda x: x.transpose([1, 2, 0]).reshape(4, -1),
        lambda x: x.reshape((-1,)),
        lambda x: x.swapaxes(0, -1).flatten(),
        lambda x: x[:1].squeeze(),
        lambda x: x.clip(-0.5, 0.5),
        lambda x: x.clip(max=0),
        lambda x: +x.copy(),
    ],
)
def test_methods(f):
    check_against_numpy(f, (2, 3, 4))


@pytest.mark.parametrize(
    "shapes",
    [
        *(((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((1, 1), (1, 3)), ((2, 0), (0, 3))),
        *(((4, 2, 3), (3,)), ((3,), (4, 3, 2)), ((4, 2, 3), (3, 2)), ((2, 3), (4, 3, 2))),
        *(((2, 1, 2, 3), (3, 3, 1)), ((3,), (2, 2, 3, 2)), ((0, 3), (3, 2))),
    ],
    ids=str,
)
def test_matrix_products(shapes):
    check_against_numpy(lambda a, b: a @ b, *shapes)
    check_against_numpy(np.dot, *shapes)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x @ x, r"\(2, 3\) @ \(2, 3\)"),
        (lambda x: x @ 2, "use \\*"),
        (lambda x: x.sum() @ x.sum(), r"\(\) @ \(\)"),
        (lambda x: x + x.T, r"\(2,3\) \(3,2\)"),
        (lambda x: x.reshape(4), "size 6"),
        (lambda x: x.sum(2), "axis 2"),
        (lambda x: x.transpose(0, 0), "repeated axis"),
        (lambda x: stack([x, x.T]), "ragged"),
        (lambda x: stack([]), "at least one"),
        (lambda x: concatenate([x, x[0]]), "same number of axes"),
        (lambda x: x.item(), r"\(2, 3\)"),
        (lambda x: bool(x), "ambiguous"),
    ],
)
def test_a_wrong_shape_is_an_error(f, message):
    with pytest.raises(ValueError, match=message):
        f(leaf(np.ones((2, 3))))


def test_integers_become_floats():
    x = leaf([1, 2])
    (x / 2).sum().backward()
    assert x.grad.tolist() == [0.5, 0.5]
    assert (Tensor(np.uint8(200)) + Tensor(np.uint8(100))).item() == 300
    assert (Value(np.uint8(200)) + np.uint8(100)).data == 300
    assert (Tensor([2]) ** -1).item() == 0.5


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        ([1, 2], np.float64),
        (range(1, 3), np.float64),
        (np.float16([1, 2]), np.float64),
        (np.float32([1, 2]), np.float32),
        (np.array([1, 2], ">f4"), np.float32),
        ([Fraction(1), Decimal(2)], np.float64),
        (pd.Series([1, 2], dtype="Int64"), np.float64),
        (pd.DataFrame({"a": [True], "b": [2]}), np.float64),
        (np.ma.array([1, 2]), np.float64),
    ],
)
def test_data_as_users_bring_it(data, dtype):
    t = Tensor(data)
    assert type(t.data) is np.ndarray and t.dtype == dtype and t.data.ravel().tolist() == [1, 2]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 0.1 * x + 1,
        lambda x: 2**x / 3,
        lambda x: x * np.float64(2),
        lambda x: x * Value(2.0),
        lambda x: x * (x > 1),
        lambda x: where(x > 1, x, 0),
        lambda x: where([1, 0], x, 0),
        lambda x: x.clip(0, 1),
        lambda x: x[[0, 1]].var(),
        lambda x: stack([x[0], 1]),
        lambda x: x.sum().relu().step() + x.mean(),
        lambda x: np.logaddexp(x, 0),
        np.diag,
    ],
)
def test_a_number_never_changes_the_dtype(f):
    x = leaf(np.float32([1, 2]))
    out = f(x).sum()
    out.backward()
    assert out.dtype == x.grad.dtype == out.grad.dtype == np.float32


def test_a_value_computes_in_float64():
    assert (Value(0.1) * np.float32(3)).data == (np.float32(3) * Value(0.1)).data == 0.1 * 3
    assert where(True, Value(0.1), np.float32(3)).data == 0.1


def test_each_gradient_has_its_own_leafs_dtype():
    single, double = leaf(np.float32([1])), leaf([1])
    (single * double).backward()
    assert (single.grad.dtype, double.grad.dtype) == (np.float32, np.float64)


def test_a_mask_that_is_told_to_need_a_gradient_gets_one_in_floats():
    x = Tensor([True, False])
    x.requires_grad = True
    (x * 0.5).sum().backward()
    assert x.grad.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("number", [np.float64(2), np.float32(2), np.int64(2), np.array(2), 2])
def test_a_numpy_number_on_the_left(node, number):
    x = node(3.0)
    y = number * x + number / x - number**x
    assert type(y) is type(x) or isinstance(y, Value)
    y.backward()
    assert x.grad == pytest.approx(2 - 2 / 9 - 8 * math.log(2), rel=1e-14)


def test_an_array_or_a_series_on_the_left(node):
    x = node(3.0)
    (np.array([1, 2]) * x + pd.Series([1, 2]) * x).sum().backward()
    assert x.grad == 6


def test_an_array_of_values_stays_one():
    w = np.array([Value(1.0), Value(2.0)])
    np.exp(np.array([[3.0, 4.0]]) @ w * w[0] - 11).sum().backward()
    assert [v.grad for v in w] == [14, 4]
    np.std(list(w)).backward()
    assert [v.grad for v in w] == [13.5, 4.5]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Value("3"), "text"),
        (lambda: Value(None), "None"),
        (lambda: Value([1, 2]), "one number"),
        (lambda: Value(1j), "complex"),
        (lambda: Value(Value(2)), "gradient would be lost"),
        (lambda: Value(leaf(2)), "gradient would be lost"),
        (lambda: Value(1) + "3", "text"),
        (lambda: Value(1) * 1j, "complex"),
        (lambda: setattr(Value(1), "data", Value(2)), "gradient would be lost"),
        (lambda: Tensor(None), "None"),
        (lambda: Tensor([1, None]), "None"),
        (lambda: Tensor(["1", "2"]), "text"),
        (lambda: Tensor(pd.DataFrame({"a": [1], "b": ["2"]})), "text"),
        (lambda: Tensor([[1, 2], [3]]), "ragged"),
        (lambda: Tensor([1j]), "complex"),
        (lambda: Tensor(np.array(["2020"], "datetime64[ns]")), "Expected numbers"),
        (lambda: Tensor(np.ma.array([1, 2], mask=[0, 1])), "masked"),
        (lambda: Tensor([1], dtype=int), "float64 or float32"),
        (lambda: Tensor([Value(1), Value(2)]), "stack"),
        (lambda: Tensor([leaf(1), leaf(2)]), "stack"),
        (lambda: Tensor(leaf([1])), "lose its gradient"),
        (lambda: leaf([1]) * [Value(1)], "stack"),
    ],
)
def test_what_is_no_number_is_an_error(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize(
    "leave",
    [float, int, complex, math.sin, np.float64, lambda x: np.array([x], float), np.ones(1).fill],
)
def test_a_node_does_not_become_a_number_silently(node, leave):
    with pytest.raises((TypeError, ValueError)) as caught:
        leave(node(1.0))
    assert "lose its gradient" in f"{caught.value} {caught.value.__cause__}"


def test_a_tensor_becomes_an_array_only_if_it_needs_no_gradient():
    with pytest.raises(TypeError, match=r"\.data or \.detach\(\)"):
        np.asarray(leaf([1]))
    with pytest.raises(TypeError, match="stack"):
        np.sum([leaf([1]), leaf([2])])
    assert_array_equal(np.asarray(leaf([1]).detach()), [1])
    assert float(Tensor(2)) == 2


def test_the_ways_out(node):
    x = node(3.0)
    (x * x.detach() * x.item() * x.data).backward()
    assert x.grad == 27 and type(x.item()) is float


def test_python_reads_the_data(node):
    a, b = node(1.234), node(-2.0)
    assert a > 0 and not b > 0 and b < a <= 1.234 and a == 1.234 and not node(0.0)
    assert max(a, b) is a and sorted([a, b])[0] is b
    assert f"{a:.2f}" == "1.23" and f"{a}" == repr(a)


def test_values_compare_as_bools_and_are_equal_by_identity():
    a, b = Value(1.0), Value(1.0)
    assert (a >= b) is True and (a < 0) is False and (a == 1) is True
    assert a == a and a != b and b not in [a] and len({a, b}) == 2
    assert a != "text" and a not in [None]


def test_tensors_compare_as_masks():
    x = leaf([1, 2, 3])
    mask = (x > 1) & ~(x == 3) | (x <= 0)
    assert mask.dtype == bool and not mask.requires_grad and mask.tolist() == [False, True, False]
    assert (mask + mask).tolist() == [0, 2, 0] and (-mask).sum().item() == -1
    assert (mask @ mask).item() == 1 and mask.any() and not mask.all()
    assert len({x, leaf([1, 2, 3])}) == 2 and 2 in x


def test_repr():
    assert repr(Value(2, "w")) == "Value(data=2.0, grad=0.0, label='w')"
    assert repr(leaf(np.float32([1])) * 2) == "Tensor([2.], dtype=float32, op=mul)"


@pytest.mark.parametrize(
    ("habit", "remedy"),
    [
        (lambda t: Value(1.0, (Value(2.0),)), r"Op\(name"),
        (lambda t: Value(1.0, (Value(2.0),), "exp"), r"Op\(name"),
        (lambda t: setattr(Value(1.0), "_backward", print), r"Op\(name"),
        (lambda t: Value(1.0)._prev, r"\.inputs"),
        (lambda t: Tensor(2, 3), "one list"),
        (lambda t: Tensor([1], "w"), "by keyword"),
        (lambda t: t.sum(dim=1), "sum takes axis= and keepdims=, but not dim="),
        (lambda t: t.sum().backward(retain_graph=True), "always stays"),
        (lambda t: Value(1.0).backward(create_graph=True), r"grad\(f\)"),
        (lambda t: t.flatten(1), "reshape"),
        (lambda t: t.view(-1), "reshape"),
        (lambda t: t.numpy(), r"\.data"),
    ],
)
def test_a_habit_from_another_library_gets_a_remedy(habit, remedy):
    with pytest.raises((TypeError, AttributeError), match=remedy):
        habit(leaf(np.eye(2)))


@pytest.mark.parametrize("axes", [(0, 1), (-2, -1)])
def test_a_transpose_that_changes_nothing_says_so(axes):
    with pytest.warns(UserWarning, match="swapaxes"):
        assert leaf([[1, 2]]).transpose(*axes).shape == (1, 2)

"""An assignment takes effect or raises, and `no_grad` does not change a forward pass."""

import operator
import pickle
import random
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tinygrad_edu import Op, Tensor, Value, grad, no_grad
from tinygrad_edu.engine import recording

BOTH_MODES = pytest.mark.parametrize("mode", [nullcontext, no_grad], ids=["recording", "no_grad"])


def leaf(data):
    return Tensor(data, requires_grad=True)


@BOTH_MODES
@pytest.mark.parametrize("change", [operator.iadd, operator.imul, operator.isub])
def test_a_skip_connection_gives_the_same_numbers_in_both_modes(node, mode, change):
    w = node(3.0)
    with mode():
        skip = h = w * 2
        h = change(h, h * w)
        assert (h * skip).item() == change(6, 18) * 6


@BOTH_MODES
@pytest.mark.parametrize("part", [lambda W: W[0], lambda W: W.T, lambda W: W.reshape(-1), abs])
def test_the_result_of_an_op_on_a_parameter_never_changes(mode, part):
    W = leaf([[1.0, 2.0]])
    with mode():
        kept = h = part(W)
        h += 1
        with pytest.raises(TypeError, match="detach"):
            kept[0] = 5
        with pytest.raises(ValueError, match="read-only"):
            kept.data[...] = 5
    assert kept.data.ravel().tolist() == [1, 2] == W.data[0].tolist() and h.data.max() == 3


def add_to_the_bias(b, w):
    a = b
    a += w * 2.0
    return a


def test_a_sum_that_starts_at_a_bias_never_moves_it():
    b, w = Value(0.5), Value(3.0)
    with no_grad(), pytest.raises(TypeError, match=r"v = v \+ node.*v\.data \+= node\.data"):
        add_to_the_bias(b, w)
    with recording(False):
        assert add_to_the_bias(b, w).data == 6.5
        with pytest.raises(RuntimeError, match="no_grad"):
            add_to_the_bias(leaf(0.5), w)
    assert add_to_the_bias(b, w).data == 6.5 and b.data == 0.5


def test_weight_decay_on_values_under_no_grad_is_an_error_and_never_nothing():
    p = Value(1.0)
    with no_grad(), pytest.raises(TypeError, match=r"v\.data -= node\.data"):
        p -= 0.1 * (p.grad + 0.5 * p)


def test_a_value_from_no_grad_that_has_become_a_parameter_moves():
    with no_grad():
        w = Value(1.0) * 3
    (w * w).backward()
    with no_grad():
        for p in [w]:
            p -= 0.25 * p.grad
    assert w.data == 1.5


@BOTH_MODES
@pytest.mark.parametrize("make", [Tensor, lambda x: leaf(x).detach(), lambda x: Tensor(x) * 1])
def test_a_tensor_that_needs_no_gradient_changes_in_place(mode, make):
    with mode():
        w = make([1.0, 2.0])
        earlier = leaf([1.0, 1.0]) * w
        for p in [w]:
            p -= 0.5
        w[1] = 7
    assert w.tolist() == [0.5, 7] and earlier.tolist() == [1, 2]


def test_under_no_grad_a_parameter_and_its_copy_change_in_place():
    w = leaf([1.0, 2.0])
    with no_grad():
        for a in (copies := [w.copy(), np.copy(w), w.detach()]):
            a += w
        w -= 0.5 * (w * w)
        w[0] *= 4
    assert [a.tolist() for a in copies] == [[2, 4]] * 3 and w.tolist() == [2, 0]


def test_a_running_total_of_losses_is_a_new_node():
    w, start = leaf(3.0), Tensor(0.0)
    total = start
    total += w * w
    total.backward()
    assert (w.grad, start.item()) == (6, 0)
    with pytest.raises(TypeError, match="cannot be differentiated"):
        Tensor([0.0])[0] = w


def test_the_softmax_gradient_by_hand():
    probs = leaf([[0.0, 0.0], [0.0, 0.0]]).softmax()
    d = probs.detach()
    d[range(2), Tensor([1, 0])] -= 1
    assert d.tolist() == [[0.5, -0.5], [-0.5, 0.5]] and probs.data.min() == 0.5


def divide_rows(W):
    for row in W:
        row /= row.sum()


@pytest.mark.parametrize(
    "change",
    [
        divide_rows,
        lambda W: divide_rows(W.T),
        lambda W: W[0].__setitem__(1, 9),
        lambda W: W.reshape(-1).__setitem__(slice(1, 3), 0),
        lambda W: W.flatten().__setitem__(0, 9),
        lambda W: W[[0]].__setitem__(0, 9),
        lambda W: np.flip(W, 1).__setitem__(0, [8, 9]),
        lambda W: np.asarray(W, copy=False).fill(0),
    ],
)
def test_views_write_through_as_in_numpy(change):
    array, tensor = np.array([[1.0, 3.0], [2.0, 2.0]]), Tensor([[1, 3], [2, 2]])
    change(array)
    change(tensor)
    assert_array_equal(tensor.data, array)


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("shuffle", [np.random.default_rng(1).shuffle, random.Random(1).shuffle])
def test_a_shuffle_that_would_duplicate_rows_is_an_error(shuffle):
    X = Tensor(np.arange(20).reshape(10, 2))
    with pytest.raises(ValueError, match="permutation"):
        shuffle(X)
    assert X.data.ravel().tolist() == list(range(20))


def test_the_data_of_a_row_is_that_row():
    W = Tensor(np.ones((3, 2)))
    W[0].data[:] = 0
    W[1].data = [5, 6]
    assert W.tolist() == [[0, 0], [5, 6], [1, 1]]


@pytest.mark.parametrize("rows_of", [lambda W: W, lambda W: W.T, lambda W: W[:1]])
def test_a_loop_that_would_not_move_the_rows_of_a_parameter_is_an_error(rows_of):
    with no_grad(), pytest.raises(RuntimeError, match=r"W\.data"):
        divide_rows(rows_of(leaf([[1.0, 3.0]])))


def test_a_rule_that_scales_its_upstream_in_place_spoils_no_other_path():
    def rule(grad, out, x):
        grad *= 2
        return grad

    double = Op("double", lambda x: 2 * x, rule)
    assert grad(lambda x: double(x) + double(x))(leaf(1.0)).item() == 4


@pytest.mark.parametrize("make", [leaf, Tensor])
@pytest.mark.parametrize("read", [list, lambda W: [W[[i]] for i in range(len(W))]])
def test_a_loop_over_rows_does_not_copy_the_whole_array_each_time(make, read, monkeypatch):
    from tinygrad_edu.engine.interop import array_node

    W, copied, snapshot = make(np.ones((200, 50))), [], array_node.snapshot
    monkeypatch.setattr(array_node, "snapshot", lambda x: copied.append(np.size(x)) or snapshot(x))
    array = W.data
    sum(read(W))
    assert sum(copied) < 3 * W.size
    array[7, 0] = 5
    assert W[7].sum().item() == 54


def test_a_row_keeps_the_numbers_that_it_was_used_with():
    W = leaf(np.ones((2, 2)))
    array, row = W.data, W[1]
    array[1] = 3
    ((row * row).sum() + (W[1] * W[1]).sum()).backward()
    assert W.grad.tolist() == [[0, 0], [8, 8]]


def test_a_result_from_no_grad_is_still_one_after_pickling():
    with no_grad():
        kept = h = pickle.loads(pickle.dumps(leaf([1.0]) * 2))
        h += 1
    assert kept.item() == 2


# --- Random programs, beside NumPy ---

MAKE = [
    *("{a} + {b}", "{a} * {b}", "{a} - 1", "abs({a})", "np.maximum({a}, {b})", "{a}.copy()"),
    *("{a}", "{a}[::-1]", "{a}.T", "{a}.reshape(3, 3)", "{a}[[2, 0, 1]]", "np.flip({a}, 1)"),
    *("np.where({m}, {a}, {b})", "{a} * {m}", "{a} - {a}[{m}].sum()"),
]
MAKE_MASK = [
    *("{a} > {b}", "{a} <= 1", "{a} == {b}", "{m} & {n}", "{m} | {n}", "~{m}", "{m} * {n}"),
    *("np.maximum({m}, {n})", "np.minimum({m}, {n})", "{m}.T", "abs({m})", "{m} * {n}.max(0)"),
]
CHANGE = [
    *("{a} += {b}", "{a} -= 1", "{a} *= {m}", "{a}[0] = {b}[1] * 1", "{a}[1] += 2", "{a}[{m}] = 0"),
    *("{a}[{m} + {n}] -= 1", "{a}[[0, 2], [1, 1]] *= 2", "{a}[:, 0] = {b}[2, 2]"),
]


def random_program(rng):
    """Lines of Python, over the 3 × 3 arrays `a0`, `a1`, … and the masks `m0`, `m1`, …"""
    arrays, masks, lines = ["a0", "a1", "w"], ["m0"], ["m0 = a0 > 0"]
    for _ in range(10):
        names = dict(zip("abmn", rng.choices(arrays, k=2) + rng.choices(masks, k=2), strict=True))
        kind = rng.choice([MAKE, MAKE, MAKE_MASK, CHANGE])
        line = rng.choice(kind).format(**names)
        if kind is not CHANGE:
            pool = arrays if kind is MAKE else masks
            pool.append(f"{pool[0][0]}{len(pool)}")
            line = f"{pool[-1]} = {line}"
        lines.append(line)
    return lines


@BOTH_MODES
@pytest.mark.parametrize("with_parameter", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_a_random_program_gives_numpys_numbers_or_follows_a_promise(seed, with_parameter, mode):
    """Beside the arrays, `computed` tracks which names hold the result of an op on `w`."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    for _ in range(60):
        theirs = {name: numbers.integers(-2, 3, (3, 3)) * 1.0 for name in ("a0", "a1", "w")}
        ours = {name: Tensor(x, name == "w" and with_parameter) for name, x in theirs.items()}
        lines, computed = random_program(rng), set()
        for line in lines:
            target, _, right = line.partition("=")
            name = target.split("[")[0].strip(" +-*")
            tracked = computed | {n for n in ours if with_parameter and ours[n] is ours["w"]}
            from_w = any(f"{n} " in f"{right} ".translate(BRACKETS) for n in tracked)
            numpy_line, raises = line, False
            if name not in ours:  # a new name
                from_w &= name[0] == "a" and not ("copy" in right and mode is no_grad)
                if from_w and right.strip() not in ours:
                    numpy_line = f"{target}= np.array({right})"  # never a view
                if from_w and right.strip() not in tracked - computed:
                    computed.add(name)
            elif "[" in target:
                raises = name in computed or (mode is nullcontext and (from_w or name in tracked))
            elif name in tracked - computed and mode is nullcontext:
                raises = True
            elif name in computed or (from_w and mode is nullcontext):
                numpy_line = f"{name} = {name} {target[-1]} {right}"
                computed.add(name)
            with mode(), pytest.raises((TypeError, RuntimeError)) if raises else nullcontext():
                exec(line, {"np": np}, ours)
            if not raises:
                exec(numpy_line, {"np": np}, theirs)
            for key, array in theirs.items():
                assert ours[key].tolist() == array.tolist(), (key, line, lines)


BRACKETS = str.maketrans("[](),.", "      ")

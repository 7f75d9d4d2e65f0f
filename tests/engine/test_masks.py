"""What would be boolean in NumPy selects as a mask, and never becomes the indices 0 and 1."""

import random

import numpy as np
import pandas as pd
import pytest

from tinygrad_edu import Tensor, Value, optim, train


@pytest.mark.parametrize(
    "mask",
    [
        lambda x: (x > 1) * (x < 3),
        lambda x: ((x > 1) * (x < 3)).data,
        lambda x: (x > 1) * np.array([True, True, False]),
        lambda x: (x == 2) + (x > 5),
        lambda x: ((x == 2) + (x == 2)).detach()[::-1],
        lambda x: np.maximum(x == 2, x > 5),
        lambda x: pd.Series([False, True, False], dtype=object),
        lambda x: pd.Series([False, True, False], dtype="boolean"),
        lambda x: Tensor(np.array([False, True, False], object)),
    ],
)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_joined_masks_select(mask, requires_grad):
    x = Tensor([1, 2, 3], requires_grad)
    assert x[mask(x)].tolist() == [2]


def test_a_mask_that_grows_in_place_selects():
    x = Tensor([1, 2, 3])
    mask = x == 1
    mask += x == 3
    assert x[mask].tolist() == [1, 3]


def test_masks_still_count_in_arithmetic():
    x = Tensor([1, 2, 3])
    assert ((x > 0) + (x > 1)).tolist() == [1, 2, 2]
    assert x[1 * (x > 1) + (x > 2)].tolist() == [1, 2, 3]  # integers in NumPy too


STEPS = [
    *("{a} * {b}", "{a} + {b}", "{a} @ {b}", "np.maximum({a}, {b})", "np.minimum({a}, {b})"),
    *("abs({a})", "{a}.T", "{a}[::-1]", "{a}.copy()", "np.where({a}, {b}, {a})", "np.roll({a}, 1)"),
    *("{a} * True", "{a} * {b}.max(0)", "{a} + {b}.min(1)", "np.clip({a}, {b}, {a} + {b})"),
    *("np.outer({a}[0], {b}[1])", "np.diag({a}[0])", "np.stack([{a}[0], {b}[1], {a}[2]])"),
]


@pytest.mark.parametrize("seed", range(5))
def test_a_random_expression_of_masks_selects_as_in_numpy(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    for _ in range(60):
        masks = ["(x > 0)", "(x < 0.5)", "(x * x > 1)"]
        for _ in range(3):
            masks.append(f"({rng.choice(STEPS).format(a=rng.choice(masks), b=rng.choice(masks))})")
        x = numbers.normal(size=(3, 3))
        found = eval(f"x[{masks[-1]}]", {"np": np, "x": Tensor(x, requires_grad=True)})
        assert found.tolist() == eval(f"x[{masks[-1]}]").tolist(), masks[-1]


@pytest.mark.parametrize("other", [pd.Series([0, 1, 1]), pd.Index([0, 1, 1]), (0, 1, 1)], ids=type)
def test_equality_with_any_array_is_elementwise(other):
    t = Tensor([0, 1, 0])
    assert (t == other).tolist() == (other == t).tolist() == [True, True, False]
    assert (t != other).tolist() == [False, False, True]
    assert (t[None] == pd.DataFrame([list(other)])).tolist() == [[True, True, False]]


@pytest.mark.parametrize(
    "same",
    [
        lambda x, t, w: t[0] == t[1],
        lambda x, t, w: (t[0] != t[1]) is False,
        lambda x, t, w: x[0][0] == t[0],
        lambda x, t, w: (w + 1).step() == t[0],
    ],
)
def test_equal_labels_are_equal_inside_train(same):
    w = Value(0.0)
    train(lambda x, t: w * (1 if same(x, t, w) else -1), optim.SGD([w], 1), [[1], [1]], [1, 1])
    assert w.data == -1


def test_a_window_of_a_mask_is_a_mask():
    windows = np.lib.stride_tricks.sliding_window_view(Tensor([3, 0, 4, 5]) > 0, 3)
    assert Tensor([7, 8, 9])[windows[0]].tolist() == [7, 9]

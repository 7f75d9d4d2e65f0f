"""Code written for NumPy or PyTorch gives their result, or an error with the remedy."""

import operator
import pickle
import re
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from tinygrad_edu import Tensor, Value, concatenate, grad, nn, no_grad, optim, stack
from tinygrad_edu.other_spellings import SPELLINGS

METHODS = ["softmax", "log_softmax", "var", "std", "argmax", "argmin", "all", "any", "squeeze"]


@pytest.mark.parametrize("keyword", ["dim", "keepdim"])
@pytest.mark.parametrize(
    "function", [*(getattr(Tensor, name) for name in METHODS), nn.softmax, stack, concatenate]
)
def test_dim_is_answered_with_axis(function, keyword):
    with pytest.raises(TypeError, match="axis="):
        function(Tensor([[1.0, 2.0]]), **{keyword: 1})


@pytest.mark.parametrize(
    "f", [lambda t: t & 1, lambda t: 1 | t, lambda t: ~t, lambda t: np.bitwise_and(t, 1)]
)
def test_the_bits_of_a_number_are_not_taken_for_logic(f):
    with pytest.raises(TypeError, match="Compare first"):
        f(Tensor([2, 3]))
    assert f(Tensor([0, 1])).tolist() == f(np.array([False, True])).astype(bool).tolist()


@pytest.mark.parametrize("function", [np.atleast_1d, np.atleast_2d])
def test_atleast_takes_several_arrays(function):
    found = function(Tensor(1.0, requires_grad=True), [1, 2])
    assert [a.shape for a in found] == [a.shape for a in function(1.0, [1, 2])]


def test_an_error_names_no_private_class():
    with no_grad(), pytest.raises(TypeError, match="a Value into"):
        float(Value(1.0) * 2)


def test_percent_formatting_gets_advice_that_works(node):
    loss = node(1.234)
    with pytest.raises(TypeError, match=r'"%\.2f" % x\.item\(\)'):
        "%.2f" % loss  # noqa: UP031
    assert "%.2f" % loss.item() == f"{loss:.2f}" == "1.23"  # noqa: UP031


def test_a_label_indexes_a_list():
    labels = Tensor([2, 0])
    assert "abc"[labels[0].item()] == "c" and ["abc"[i] for i in labels.tolist()] == ["c", "a"]
    assert type(pickle.loads(pickle.dumps(labels[0].item()))) is float


@pytest.mark.parametrize("op", [operator.sub, operator.add, operator.mul, operator.truediv])
def test_a_masked_array_on_the_left_loses_no_gradient(op):
    w, masked = Tensor(2.0, requires_grad=True), np.ma.array([1.0, 1, 1])
    with pytest.raises(TypeError, match=r"masked\.filled"):
        op(masked, w)
    op(masked.filled(0), w).sum().backward()
    v = Value(2.0)
    if op is not operator.truediv:  # NumPy refuses to divide by objects
        op(masked, v).sum().backward()
        assert v.grad == w.grad == 3 * grad(lambda w: op(1.0, w))(2.0)


def test_a_dataframe_times_weights_gets_advice_that_works():
    df, w = pd.DataFrame([[1, 2], [3, 4]]), Tensor([1.0, 1.0], requires_grad=True)
    with pytest.raises(TypeError, match=r"df\.to_numpy\(\) @ t"):
        df @ w
    (df.to_numpy() @ w).sum().backward()
    assert w.grad.tolist() == [4, 6]


def test_named_returns_its_node(node):
    x = node(1.0)
    assert x.named("x") is x and (2 * x).named("y").label == "y" and x.label == "x"
    with pytest.raises(TypeError, match="text"):
        x.named(3)


OWNERS = {"Value": Value(1.0), "Tensor": Tensor([1.0]), "Module": nn.Linear(1, 1)}
OWNERS["Optimizer"] = optim.SGD([OWNERS["Value"]], 0.1)


@pytest.mark.parametrize("owner", SPELLINGS)
def test_every_spelling_in_the_table_gets_its_remedy(owner):
    thing = OWNERS[owner] if owner in OWNERS else import_module(owner)
    for names, remedy in SPELLINGS[owner].items():
        for name in names.split():
            with pytest.raises(AttributeError, match=f"'{name}'. {re.escape(remedy)}"):
                getattr(thing, name)


def test_size_is_a_number_that_says_so_when_it_is_called():
    assert Tensor([[1, 2]]).size == 2
    with pytest.raises(TypeError, match=r"t\.shape"):
        Tensor([[1, 2]]).size(0)


def test_a_module_may_still_have_an_attribute_of_such_a_name():
    net = nn.Linear(1, 1)
    net.to = 3
    assert net.to == 3

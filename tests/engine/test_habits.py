"""Code written for NumPy or PyTorch gives their result, or an error with the remedy."""

import numpy as np
import pytest

from tinygrad_edu import Tensor, Value, concatenate, nn, no_grad, stack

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

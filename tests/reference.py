"""Derivatives by finite differences: a reference that shares no code with the rules."""

import numpy as np
from numpy.testing import assert_allclose

from tinygrad_edu import Tensor


def differences(f, inputs, position=0, h=1e-3):
    """∂f/∂x for one input, with shape f.shape + x.shape. The error is of order h⁴."""
    x = np.asarray(inputs[position], dtype=float)

    def at(element, offset):
        moved = x.copy()
        moved[element] += offset
        return np.asarray(f(*inputs[:position], moved, *inputs[position + 1 :]), dtype=float)

    result = np.zeros(np.shape(f(*inputs)) + x.shape)
    for i in np.ndindex(x.shape):
        near, far = at(i, h) - at(i, -h), at(i, 2 * h) - at(i, -2 * h)
        result[(..., *i)] = (8 * near - far) / (12 * h)
    return result


def check_against_numpy(f, *shapes):
    """`f` gives on Tensors what it gives on arrays, and its gradients match differences."""
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape) for shape in shapes]
    leaves, expected = [Tensor(array, requires_grad=True) for array in arrays], f(*arrays)
    out, upstream = f(*leaves), rng.normal(size=np.shape(expected))
    assert out.shape == np.shape(expected)
    assert_allclose(out.data, expected, rtol=1e-12, atol=1e-14)
    out.backward(upstream)
    for i, x in enumerate(leaves):
        assert x.grad.shape == x.shape
        slope = differences(lambda *xs: np.sum(upstream * f(*xs)), arrays, i, h=1e-5)
        assert_allclose(x.grad, slope, atol=1e-7)

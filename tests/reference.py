"""Derivatives by finite differences: a reference that shares no code with the rules."""

import numpy as np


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

"""The closed forms of the course notes, in plain NumPy, to compare the engine's gradients with.

`X` has one sample in each row. `t` is the target, `y` the output, and η the learning rate.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Array = Any


def _floats(*arrays: ArrayLike) -> list[Array]:
    return [np.asarray(array, dtype=float) for array in arrays]


def sigmoid(x: ArrayLike) -> Array:
    """σ(x) = 1 / (1 + e⁻ˣ)"""
    with np.errstate(over="ignore"):  # 1 / (1 + ∞) is the right answer, 0
        return 1 / (1 + np.exp(-np.asarray(x, dtype=float)))


def sigmoid_derivative(x: ArrayLike) -> Array:
    """σ′ = σ(1 − σ)"""
    return sigmoid(x) * (1 - sigmoid(x))


def step(x: ArrayLike) -> Array:
    """1 if x > 0, else 0"""
    return np.greater(x, 0) * 1.0


def softmax(h: ArrayLike) -> Array:
    """zᵢ = exp(hᵢ) / Σⱼ exp(hⱼ), along the last axis"""
    e = np.exp(np.subtract(h, np.max(h, axis=-1, keepdims=True), dtype=float))
    return e / e.sum(axis=-1, keepdims=True)


def softmax_jacobian(h: ArrayLike) -> Array:
    """∂zᵢ/∂hⱼ = zᵢ(1{i=j} − zⱼ)"""
    z = softmax(h)
    return z[..., None] * (np.eye(z.shape[-1]) - z[..., None, :])


def one_hot(y: ArrayLike, classes: int) -> Array:
    """e_y for one label, and I_y, with a row for each label, for several"""
    hot = np.asarray(y)[..., None] == np.arange(classes)
    if not hot.any(axis=-1).all():
        raise ValueError(f"Labels start at 0, and must be whole numbers up to {classes - 1}.")
    return hot * 1.0


def cross_entropy_gradient(h: ArrayLike, y: ArrayLike) -> Array:
    """∇ₕℓ = z − e_y"""
    z = softmax(h)
    return z - one_hot(np.reshape(y, z.shape[:-1]), z.shape[-1])


def softmax_regression_gradient(theta: ArrayLike, X: ArrayLike, y: ArrayLike) -> Array:
    """∇_θ = Xᵀ(Z − I_y) / m, for θ of shape (features, classes)"""
    theta, X = _floats(theta, X)
    return np.transpose(X) @ cross_entropy_gradient(np.matmul(X, theta), y) / np.shape(X)[0]


def _weighted_by_error(activation: Any, w: Any, b: Any, X: Any, t: Any) -> tuple[Array, Array]:
    """Σ (y − t)x and Σ (y − t), which all three single-neuron models share."""
    w, X, t = _floats(w, np.atleast_2d(X), t)
    error = activation(X @ w + b) - t.reshape(len(X))
    return error @ X, error.sum()


def linear_unit_gradient(w: ArrayLike, b: float, X: ArrayLike, t: ArrayLike) -> tuple[Array, Array]:
    """∇E = −Σ (t − y)x for y = w·x + b and E = ½ Σ (t − y)². Returns the parts for w and b."""
    return _weighted_by_error(lambda net: net, w, b, X, t)


def logistic_gradient(w: ArrayLike, b: float, X: ArrayLike, t: ArrayLike) -> tuple[Array, Array]:
    """∇ = Σ (y − t)x for y = σ(w·x + b). Returns the parts for w and b."""
    return _weighted_by_error(sigmoid, w, b, X, t)


def perceptron_update(
    w: ArrayLike, b: float, x: ArrayLike, t: ArrayLike, learning_rate: float = 1.0
) -> tuple[Array, Array]:
    """Δw = η(t − y)x and Δb = η(t − y), for y = step(w·x + b)"""
    for_w, for_b = _weighted_by_error(step, w, b, x, t)
    return -learning_rate * for_w, -learning_rate * for_b


def mlp_outputs(
    weights: Sequence[ArrayLike], biases: Sequence[ArrayLike], x: ArrayLike
) -> list[Array]:
    """The input, then y = σ(Wx + b) of each layer. Each W has a row for each neuron."""
    outputs = _floats(x)
    for W, b in zip(weights, biases, strict=True):
        outputs.append(sigmoid(np.matmul(W, outputs[-1]) + b))
    return outputs


def mlp_deltas(
    weights: Sequence[ArrayLike], biases: Sequence[ArrayLike], x: ArrayLike, t: ArrayLike
) -> list[Array]:
    """δ = −∂E/∂net of each layer of a sigmoid network, for one sample. Mind the minus sign.

    Output: δⱼ = (tⱼ − yⱼ) yⱼ (1 − yⱼ). Hidden: δⱼ = yⱼ (1 − yⱼ) Σₖ δₖ wₖⱼ.
    """
    *hidden, y = mlp_outputs(weights, biases, x)[1:]
    deltas = [(np.reshape(t, y.shape) - y) * y * (1 - y)]
    for y, W_next in zip(hidden[::-1], weights[:0:-1], strict=True):
        deltas.insert(0, y * (1 - y) * (deltas[0] @ np.asarray(W_next)))
    return deltas


def mlp_gradients(
    weights: Sequence[ArrayLike], biases: Sequence[ArrayLike], x: ArrayLike, t: ArrayLike
) -> list[tuple[Array, Array]]:
    """∂E/∂wⱼᵢ = −δⱼ xⱼᵢ and ∂E/∂bⱼ = −δⱼ, as a pair for each layer"""
    inputs = mlp_outputs(weights, biases, x)[:-1]
    deltas = mlp_deltas(weights, biases, x, t)
    return [(-np.outer(delta, x), -delta) for delta, x in zip(deltas, inputs, strict=True)]

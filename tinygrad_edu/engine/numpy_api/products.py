"""Sums of products, each as a matrix product, and NumPy's linear algebra."""

import math
from typing import Any

import numpy as np

from .. import arrays, ops
from ..arrays import matmul, reshape
from ..data import as_data, data_of
from ..op import Numeric


def tensordot(a: Numeric, b: Numeric, axes: Any = 2) -> Numeric:
    a, b = as_data(a), as_data(b)
    of_a, of_b = axes if np.iterable(axes) else (tuple(range(-axes, 0)), tuple(range(axes)))
    of_a, of_b = arrays.axes_of(a, of_a), arrays.axes_of(b, of_b)
    if [np.shape(a)[i] for i in of_a] != [np.shape(b)[i] for i in of_b]:
        raise ValueError(
            f"Cannot sum axes {of_a} of shape {np.shape(a)} against axes {of_b} of shape "
            f"{np.shape(b)}. Their lengths must match."
        )
    labels_a = list(range(np.ndim(a)))
    labels_b = [of_a[of_b.index(i)] if i in of_b else -1 - i for i in range(np.ndim(b))]
    return _contract(a, labels_a, b, labels_b, kept=set())[0]


def dot(a: Numeric, b: Numeric) -> Numeric:
    if not np.ndim(a) or not np.ndim(b):
        return ops.mul(a, b)
    return matmul(a, b) if np.ndim(b) <= 2 else tensordot(a, b, (-1, -2))


def inner(a: Numeric, b: Numeric) -> Numeric:
    return tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else ops.mul(a, b)


def outer(a: Numeric, b: Numeric) -> Numeric:
    return reshape(a, shape=(-1, 1)) * reshape(b, shape=(1, -1))


def trace(a: Numeric, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Numeric:
    """With a mask, whose gradient is I. A product with I would turn an inf elsewhere into NaN."""
    if (np.ndim(a), axis1, axis2) != (2, 0, 1):
        return np.diagonal(a, offset, axis1, axis2).sum(-1)
    rows, columns = a.shape
    return ops.where(np.eye(rows, columns, offset, dtype=bool), a, False).sum()


def _contract(a: Numeric, of_a: list[Any], b: Numeric, of_b: list[Any], kept: set[Any]) -> Numeric:
    """The product, summed over the labels that both have and that are not `kept`; its labels."""
    sizes = dict(zip(of_a + of_b, np.shape(a) + np.shape(b), strict=True))
    batch = [label for label in of_a if label in of_b and label in kept]
    summed = [label for label in of_a if label in of_b and label not in kept]
    rows = [label for label in of_a if label not in of_b]
    columns = [label for label in of_b if label not in of_a]

    def matrices(x: Numeric, labels: list[Any], *groups: list[Any]) -> Numeric:
        groups = (batch, *groups) if batch else groups
        moved = np.transpose(x, [labels.index(label) for group in groups for label in group])
        return np.reshape(moved, [math.prod(sizes[label] for label in group) for group in groups])

    product = matmul(matrices(a, of_a, rows, summed), matrices(b, of_b, summed, columns))
    labels = batch + rows + columns
    return reshape(product, shape=tuple(sizes[label] for label in labels)), labels


def einsum(subscripts: str, *operands: Numeric, optimize: Any = False) -> Numeric:
    """Two operands at a time, in the order that NumPy finds cheapest."""
    if not isinstance(subscripts, str):
        raise TypeError('Give einsum its subscripts as text, as in np.einsum("ij,jk->ik", a, b).')
    operands = tuple(map(as_data, operands))
    empty = [np.broadcast_to(0.0, np.shape(x)) for x in operands]
    _, *path = np.einsum_path(subscripts, *empty, optimize="greedy")[0]  # checks the subscripts
    inputs, output = _parse(subscripts, [x.ndim for x in empty])
    terms = [_without_repeats(x, labels) for x, labels in zip(operands, inputs, strict=True)]
    for positions in path:
        chosen = [terms.pop(i) for i in sorted(positions, reverse=True)]
        x, labels = chosen.pop()
        while chosen:
            y, others = chosen.pop()
            kept = {*output, *(label for _, later in terms + chosen for label in later)}
            x, labels = _reduced(x, labels, y, others, kept)
            y, others = _reduced(y, others, x, labels, kept)
            x, labels = _contract(x, labels, y, others, kept)
        terms.append((x, labels))
    x, labels = _reduced(*terms[0], 0.0, [], set(output))
    return np.transpose(x, [labels.index(label) for label in output])


def _parse(subscripts: str, ndims: list[int]) -> tuple[list[list[Any]], list[Any]]:
    """The labels of each input and of the output. Those of `...` are …, −2, −1."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")

    def labels(term: str, unnamed: int) -> list[Any]:
        before, dots, after = term.partition("...")
        return [*before, *(range(-unnamed, 0) if dots else ()), *after]

    terms = left.split(",")
    unnamed = [ndim - len(term.replace("...", "")) for term, ndim in zip(terms, ndims, strict=True)]
    if not arrow:  # the letters that appear once, in alphabetical order
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    if max(unnamed) and "..." not in right:
        raise ValueError(f"The output of {subscripts!r} needs a '...' too.")
    return list(map(labels, terms, unnamed)), labels(right, max(unnamed))


def _without_repeats(x: Numeric, labels: list[Any]) -> tuple[Numeric, list[Any]]:
    """A label that one operand has twice, as in "ii", takes the diagonal."""
    for first, label in enumerate(labels):
        if label in labels[first + 1 :]:
            second = labels.index(label, first + 1)
            others = [other for i, other in enumerate(labels) if i not in (first, second)]
            return _without_repeats(np.diagonal(x, 0, first, second), [*others, label])
    return x, labels


def _reduced(
    x: Numeric, labels: list[Any], y: Numeric, others: list[Any], kept: set[Any]
) -> Numeric:
    """`x` summed over the axes that nothing else needs, and those that broadcast against `y`."""
    sizes = dict(zip(others, np.shape(y), strict=True))
    axes = tuple(
        axis
        for axis, (label, size) in enumerate(zip(labels, np.shape(x), strict=True))
        if (sizes[label] != size == 1 if label in sizes else label not in kept)
    )
    remaining = [label for axis, label in enumerate(labels) if axis not in axes]
    return np.sum(x, axis=axes) if axes else x, remaining


def solve(a: Numeric, b: Numeric) -> Numeric:
    b = as_data(b)
    return arrays.solve(a, b[:, None])[..., 0] if np.ndim(b) == 1 else arrays.solve(a, b)


def slogdet(a: Numeric) -> Numeric:
    logarithm = arrays.log_abs_det(a)
    return np.linalg.slogdet(data_of(a))._replace(logabsdet=logarithm)

"""What NumPy's functions mean on nodes, in terms of our ops."""

import math
from typing import Any

import numpy as np

from . import ops
from .arrays import reductions
from .arrays.matmul import matmul
from .arrays.reductions import Axis
from .arrays.shapes import broadcast_to, concatenate, getitem, reshape, stack, transpose
from .data.conversion import whole_numbers
from .op import Function, Operand
from .operands import as_data


def reducer(op: Function, default_axis: Axis = None) -> Function:
    def reduce(a: Any, axis: Axis = default_axis, keepdims: bool = False, **others: Any) -> Any:
        if others:
            raise TypeError(f"{op} takes axis= and keepdims=, but not {', '.join(others)}=.")
        return op(a, axis=axis, keepdims=keepdims)

    return reduce


total, mean = reducer(reductions.reduce_sum), reducer(reductions.reduce_mean)
largest, smallest = reducer(reductions.reduce_max), reducer(reductions.reduce_min)
product = reducer(reductions.reduce_prod)


def var(a: Any, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    deviation = a - mean(a, axis, keepdims=True)
    return total(deviation * deviation, axis, keepdims) / max(reductions.count(a, axis) - ddof, 0)


def std(a: Any, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return _root(var(a, axis, ddof=ddof, keepdims=keepdims))


def _root(squares: Any, degree: float = 2) -> Any:
    """A length has a kink at 0, as abs does, and takes the same gradient there: 0."""
    root = ops.sqrt(squares) if degree == 2 else squares ** (1 / degree)
    return ops.where(ops.equal(squares, 0), 0.0, root)


def _norm(x: Any, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Any:
    of_vectors = len(reductions.axes_of(x, axis)) == 1
    if ord in (None, "fro") or (of_vectors and ord == 2):
        return _root(total(x * x, axis, keepdims))
    if not of_vectors or not ord >= 1:
        raise TypeError(
            f"Cannot differentiate numpy.linalg.norm with ord={ord!r} here. "
            "Use ord >= 1 for vectors, or the default for matrices."
        )
    if ord == math.inf:
        return largest(abs(x), axis, keepdims)
    return _root(total(abs(x) ** ord, axis, keepdims), ord)


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low = next(bound for bound in (a_min, min, -math.inf) if bound is not None)
    high = next(bound for bound in (a_max, max, math.inf) if bound is not None)
    return ops.clip(a, low, high)


def permute(a: Any, axes: Any = None) -> Any:
    order = range(a.ndim)[::-1] if axes is None else reductions.axes_of(a, axes)
    return transpose(a, axes=tuple(order))


def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    order = list(range(a.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return permute(a, order)


def as_shape(shape: Any) -> tuple[int, ...]:
    return tuple(size.__index__() for size in (shape if np.iterable(shape) else [shape]))


def dot(a: Any, b: Any) -> Any:
    if not np.ndim(a) or not np.ndim(b):
        return ops.mul(a, b)
    if np.ndim(b) <= 2:
        return matmul(a, b)
    *stacked, rows, columns = np.shape(b)
    side_by_side = np.reshape(np.swapaxes(b, -1, -2), (-1, rows)).T
    return matmul(a, side_by_side).reshape(*np.shape(a)[:-1], *stacked, columns)


def _logaddexp(x: Any, y: Any) -> Any:
    first = np.ones(np.broadcast_shapes(np.shape(x), np.shape(y)), bool)
    both = stack([ops.where(first, x, y), ops.where(first, y, x)])  # in one shape and dtype
    return reductions.logsumexp(both, axis=0, keepdims=False)


def _reshaping(function: Function) -> Function:
    """For a function that only changes the shape: let NumPy work out the new one."""

    def call(a: Any, *args: Any, **kwargs: Any) -> Any:
        shape = function(np.broadcast_to(False, np.shape(a)), *args, **kwargs).shape
        return reshape(a, shape=shape)

    return call


def _of_each(function: Function) -> Function:
    return lambda a, *more: tuple(map(function, (a, *more))) if more else _reshaping(function)(a)


def bitwise(op: Function) -> Function:
    """`&`, `|` and `~`. On 0 and 1 they are logic; on other numbers NumPy means their bits."""

    def refuse() -> None:
        raise TypeError("&, | and ~ take masks, or 0s and 1s. Compare first, as in (t > 0) & mask.")

    def call(*args: Any) -> Any:
        result = op(*args)
        for arg in args:
            data = arg.snapshot() if hasattr(arg, "snapshot") else as_data(arg)
            if getattr(data, "dtype", None) != np.bool_:
                ops.require((data == 0) | (data == 1), refuse)
        return result

    return call


def _picking(function: Function) -> Function:
    """For a function that only picks elements: run it on their positions, then index."""

    def call(a: Any, *args: Any, **kwargs: Any) -> Any:
        positions = np.arange(np.size(a)).reshape(np.shape(a))
        args = tuple(
            whole_numbers(np.asarray(arg)) if isinstance(arg, Operand) else arg for arg in args
        )
        return getitem(reshape(a, shape=(-1,)), function(positions, *args, **kwargs))

    return call


def _diag(v: Any, k: int = 0) -> Any:
    if v.ndim > 1:
        return np.diagonal(v, k)
    return getitem(concatenate([[False], v]), np.diag(np.arange(1, len(v) + 1), k))  # 0 elsewhere


def _hstack(tup: Any) -> Any:
    parts = [np.atleast_1d(part) for part in tup]
    return concatenate(parts, axis=0 if parts[0].ndim == 1 else 1)


DIFFERENTIABLE: dict[Any, Function] = {
    np.add: ops.add,
    np.subtract: ops.sub,
    np.multiply: ops.mul,
    np.divide: ops.div,
    np.power: ops.power,
    np.negative: ops.neg,
    np.positive: ops.identity,
    np.square: lambda x: x**2,
    np.reciprocal: lambda x: 1 / x,
    np.sqrt: ops.sqrt,
    np.exp: ops.exp,
    np.expm1: ops.expm1,
    np.log: ops.log,
    np.log1p: ops.log1p,
    np.log2: lambda x: ops.log(x) / math.log(2),
    np.log10: lambda x: ops.log(x) / math.log(10),
    np.logaddexp: _logaddexp,
    np.sin: ops.sin,
    np.cos: ops.cos,
    np.tan: lambda x: ops.sin(x) / ops.cos(x),
    np.arctan: ops.arctan,
    np.sinh: lambda x: (ops.expm1(x) - ops.expm1(-x)) / 2,
    np.cosh: lambda x: (ops.exp(x) + ops.exp(-x)) / 2,
    np.tanh: ops.tanh,
    np.abs: ops.absolute,
    np.sign: ops.sign,
    np.maximum: ops.maximum,
    np.minimum: ops.minimum,
    np.clip: clip,
    np.where: ops.where,
    np.less: ops.less,
    np.less_equal: ops.less_equal,
    np.greater: ops.greater,
    np.greater_equal: ops.greater_equal,
    np.equal: ops.equal,
    np.not_equal: ops.not_equal,
    np.logical_and: ops.logical_and,
    np.logical_or: ops.logical_or,
    np.logical_not: ops.logical_not,
    np.bitwise_and: bitwise(ops.logical_and),
    np.bitwise_or: bitwise(ops.logical_or),
    np.invert: bitwise(ops.logical_not),
    np.sum: total,
    np.mean: mean,
    np.max: largest,
    np.amax: largest,
    np.min: smallest,
    np.amin: smallest,
    np.prod: product,
    np.add.reduce: reducer(reductions.reduce_sum, 0),
    np.maximum.reduce: reducer(reductions.reduce_max, 0),
    np.minimum.reduce: reducer(reductions.reduce_min, 0),
    np.multiply.reduce: reducer(reductions.reduce_prod, 0),
    np.var: var,
    np.std: std,
    np.linalg.norm: _norm,
    np.matmul: matmul,
    np.dot: dot,
    np.outer: lambda a, b: reshape(a, shape=(-1, 1)) * reshape(b, shape=(1, -1)),
    np.trace: lambda a, offset=0: total(np.diagonal(a, offset), axis=-1),
    np.diag: _diag,
    np.copy: ops.identity,
    np.reshape: lambda a, shape: reshape(a, shape=as_shape(shape)),
    np.broadcast_to: lambda array, shape: broadcast_to(array, shape=as_shape(shape)),
    np.ravel: lambda a: reshape(a, shape=(-1,)),
    np.transpose: permute,
    np.swapaxes: swapaxes,
    np.stack: stack,
    np.concatenate: concatenate,
    np.append: lambda arr, values, axis=None: concatenate([arr, values], axis),
    np.hstack: _hstack,
    np.vstack: lambda tup: concatenate([np.atleast_2d(part) for part in tup]),
    np.column_stack: lambda tup: _hstack([np.reshape(part, (len(part), -1)) for part in tup]),
    **{f: _reshaping(f) for f in (np.squeeze, np.expand_dims)},
    **{f: _of_each(f) for f in (np.atleast_1d, np.atleast_2d)},
    **{f: _picking(f) for f in (np.flip, np.roll, np.tile, np.repeat, np.diagonal, np.moveaxis)},
    **{f: _picking(f) for f in (np.take, np.take_along_axis)},
}

# These return shapes, indices or booleans, so no gradient is lost when they run on the data.
OF_SHAPE = {np.shape, np.ndim, np.size, np.zeros_like, np.ones_like, np.empty_like, np.full_like}
OF_DATA = {
    *(np.argmax, np.argmin, np.argsort, np.argwhere, np.nonzero, np.flatnonzero, np.searchsorted),
    *(np.all, np.any, np.count_nonzero, np.allclose, np.isclose, np.array_equal, np.isin),
    *(np.isnan, np.isinf, np.isfinite, np.isposinf, np.isneginf, np.signbit, np.result_type),
    *(np.argpartition, np.digitize, np.nanargmax, np.nanargmin, np.logical_xor, np.iscomplexobj),
}

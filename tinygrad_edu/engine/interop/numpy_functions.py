"""What NumPy's functions mean on nodes, in terms of our ops."""

import inspect
import math
from typing import Any

import numpy as np

from .. import arrays, ops
from ..arrays import Axis, broadcast_to, concatenate, getitem, matmul, reshape, stack, transpose
from ..data import Operand, as_data, data_of, whole_numbers
from ..op import BUILTINS, Function, Params
from ..zeros import require


def dispatch(operand: Any, function: Any, args: Any, kwargs: Params) -> Any:
    """Answer `function(*args, **kwargs)`, which NumPy has passed on to one of the arguments."""
    if function is np.where and len(args) == 1:
        function = np.nonzero
    options = {name: v for name, v in kwargs.items() if not _is_default(name, v)}
    ours = DIFFERENTIABLE.get(function)
    if ours is None or options.keys() & {"out", "where", "dtype"}:
        return operand.on_data(function, args, options)
    if options and isinstance(function, np.ufunc):
        return operand.on_data(function, args, options)
    try:
        return ours(*args, **options)
    except TypeError:
        if _accepts(ours, args, options):
            raise
    return operand.on_data(function, args, options)


def _is_default(name: str, value: Any) -> bool:
    return (name in ("out", "dtype", "copy") and value is None) or (
        name == "order" and value == "C"
    )


def _accepts(function: Function, args: Any, kwargs: Params) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def reducer(op: Function) -> Function:
    def reduce(a: Any, axis: Axis = None, keepdims: bool = False, **others: Any) -> Any:
        if others:
            raise TypeError(f"{op} takes axis= and keepdims=, but not {', '.join(others)}=.")
        return op(a, axis=axis, keepdims=keepdims)

    return reduce


total, mean = reducer(arrays.reduce_sum), reducer(arrays.reduce_mean)
largest, smallest = reducer(arrays.reduce_max), reducer(arrays.reduce_min)
product = reducer(arrays.reduce_prod)


def var(a: Any, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    deviation = a - mean(a, axis, keepdims=True)
    return total(deviation * deviation, axis, keepdims) / max(arrays.count(a, axis) - ddof, 0)


def std(a: Any, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return arrays.root(var(a, axis, ddof=ddof, keepdims=keepdims), degree=2)


def _norm(x: Any, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Any:
    of_vectors = len(arrays.axes_of(x, axis)) == 1
    if ord in (None, "fro") or (of_vectors and ord == 2):
        return arrays.root(total(x * x, axis, keepdims), degree=2)
    if not of_vectors or not ord >= 1:
        raise TypeError(
            f"Cannot differentiate numpy.linalg.norm with ord={ord!r} here. "
            "Use ord >= 1 for vectors, or the default for matrices."
        )
    if ord == math.inf:
        return largest(abs(x), axis, keepdims)
    return arrays.root(total(abs(x) ** ord, axis, keepdims), degree=ord)


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low = next(bound for bound in (a_min, min, -math.inf) if bound is not None)
    high = next(bound for bound in (a_max, max, math.inf) if bound is not None)
    return ops.clip(a, low, high)


def permute(a: Any, axes: Any = None) -> Any:
    order = range(a.ndim)[::-1] if axes is None else arrays.axes_of(a, axes)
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
    return arrays.logsumexp(both, axis=0, keepdims=False)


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
            data = as_data(data_of(arg))
            if getattr(data, "dtype", None) != np.bool_:
                require((data == 0) | (data == 1), refuse)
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


def _flip(m: Any, axis: Axis = None) -> Any:
    axes = arrays.axes_of(m, axis)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


def _moveaxis(a: Any, source: Any, destination: Any) -> Any:
    numbered = np.broadcast_to(False, range(a.ndim))  # the length of each axis is its number
    return permute(a, np.moveaxis(numbered, source, destination).shape)


def _column_stack(tup: Any) -> Any:
    columns = [part if np.ndim(part) > 1 else np.reshape(part, (-1, 1)) for part in tup]
    return concatenate(columns, axis=1)


def _numpy_reducer(op: Function, default_axis: Axis = None) -> Function:
    """NumPy's third argument is `dtype` or `out`, and must not be taken for `keepdims`."""
    return lambda a, axis=default_axis, *, keepdims=False: op(a, axis=axis, keepdims=keepdims)


def _hstack(tup: Any) -> Any:
    parts = [np.atleast_1d(part) for part in tup]
    return concatenate(parts, axis=0 if parts[0].ndim == 1 else 1)


DIFFERENTIABLE: dict[Any, Function] = {
    # An op whose forward function is one of NumPy's is that function's meaning.
    **{op.forward: op for op in BUILTINS.values() if isinstance(op.forward, np.ufunc)},
    np.positive: ops.identity,
    np.square: lambda x: x**2,
    np.reciprocal: lambda x: 1 / x,
    np.logaddexp: _logaddexp,
    np.clip: clip,
    np.where: ops.where,
    np.bitwise_and: bitwise(ops.logical_and),
    np.bitwise_or: bitwise(ops.logical_or),
    np.invert: bitwise(ops.logical_not),
    np.sum: _numpy_reducer(arrays.reduce_sum),
    np.mean: _numpy_reducer(arrays.reduce_mean),
    np.prod: _numpy_reducer(arrays.reduce_prod),
    **dict.fromkeys((np.max, np.amax), _numpy_reducer(arrays.reduce_max)),
    **dict.fromkeys((np.min, np.amin), _numpy_reducer(arrays.reduce_min)),
    np.add.reduce: _numpy_reducer(arrays.reduce_sum, 0),
    np.maximum.reduce: _numpy_reducer(arrays.reduce_max, 0),
    np.minimum.reduce: _numpy_reducer(arrays.reduce_min, 0),
    np.multiply.reduce: _numpy_reducer(arrays.reduce_prod, 0),
    np.var: var,
    np.std: std,
    np.linalg.norm: _norm,
    np.matmul: matmul,
    np.dot: dot,
    np.outer: lambda a, b: reshape(a, shape=(-1, 1)) * reshape(b, shape=(1, -1)),
    np.trace: lambda a, offset=0, axis1=0, axis2=1: total(np.diagonal(a, offset, axis1, axis2), -1),
    np.diag: _diag,
    np.copy: lambda a: a.copy() if hasattr(a, "copy") else ops.identity(a),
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
    np.column_stack: _column_stack,
    np.flip: _flip,
    np.moveaxis: _moveaxis,
    **{f: _reshaping(f) for f in (np.squeeze, np.expand_dims)},
    **{f: _of_each(f) for f in (np.atleast_1d, np.atleast_2d)},
    **{f: _picking(f) for f in (np.roll, np.tile, np.repeat, np.diagonal)},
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

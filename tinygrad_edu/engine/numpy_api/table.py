"""The NumPy functions that work on nodes, and how a call finds its function."""

import inspect
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .. import arrays, ops
from ..arrays import broadcast_to, concatenate, reshape, stack
from ..data import Numeric
from ..op import BUILTINS, Function, Params
from . import arithmetic, products, rearranging
from .arithmetic import bitwise, numpy_reducer
from .rearranging import as_shape, picking, splitting

_NEVER_TAKEN = {"out", "where", "dtype"}


def dispatch(operand: Any, function: Any, args: Any, kwargs: Params) -> Numeric:
    """Answer `function(*args, **kwargs)`, which NumPy has passed on to one of the arguments."""
    if function is np.where and len(args) == 1:
        function = np.nonzero
    options = {name: v for name, v in kwargs.items() if not _is_default(name, v)}
    ours = DIFFERENTIABLE.get(function)
    if ours is None or options.keys() & _NEVER_TAKEN:
        return operand.on_data(function, args, options)
    if options and isinstance(function, np.ufunc):
        return operand.on_data(function, args, options)
    try:
        return ours(*args, **options)
    except TypeError:
        if _accepts(ours, args, options):
            raise
    return operand.on_data(function, args, options)


def unsupported(function: Any, options: Params) -> Params:
    """Those of the options that our version of `function` does not take."""
    if function not in DIFFERENTIABLE or isinstance(function, np.ufunc):
        return options
    signature = inspect.signature(DIFFERENTIABLE[function])
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    return {
        name: value
        for name, value in options.items()
        if name in _NEVER_TAKEN or not (takes_any or name in signature.parameters)
    }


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


DIFFERENTIABLE: dict[Any, Function] = {
    # An op whose forward function is one of NumPy's is that function's meaning.
    **{op.forward: op for op in BUILTINS.values() if isinstance(op.forward, np.ufunc)},
    np.positive: ops.identity,
    np.square: lambda x: x**2,
    np.reciprocal: lambda x: 1 / x,
    np.logaddexp: arithmetic.logaddexp,
    np.clip: arithmetic.clip,
    np.where: ops.where,
    np.fix: ops.trunc,
    **dict.fromkeys((np.round, np.around), arithmetic.rounded),
    np.bitwise_and: bitwise(ops.logical_and),
    np.bitwise_or: bitwise(ops.logical_or),
    np.invert: bitwise(ops.logical_not),
    # Along an axis
    np.sum: numpy_reducer(arrays.reduce_sum),
    np.mean: numpy_reducer(arrays.reduce_mean),
    np.prod: numpy_reducer(arrays.reduce_prod),
    **dict.fromkeys((np.max, np.amax), numpy_reducer(arrays.reduce_max)),
    **dict.fromkeys((np.min, np.amin), numpy_reducer(arrays.reduce_min)),
    np.add.reduce: numpy_reducer(arrays.reduce_sum, 0),
    np.maximum.reduce: numpy_reducer(arrays.reduce_max, 0),
    np.minimum.reduce: numpy_reducer(arrays.reduce_min, 0),
    np.multiply.reduce: numpy_reducer(arrays.reduce_prod, 0),
    np.var: arithmetic.var,
    np.std: arithmetic.std,
    np.cumsum: arithmetic.cumsum,
    np.diff: arithmetic.diff,
    # Linear algebra
    np.dot: products.dot,
    np.inner: products.inner,
    np.outer: products.outer,
    np.tensordot: products.tensordot,
    np.einsum: products.einsum,
    np.matmul: arrays.matmul,
    np.trace: products.trace,
    np.linalg.norm: arithmetic.norm,
    np.linalg.inv: arrays.inv,
    np.linalg.det: arrays.det,
    np.linalg.solve: products.solve,
    np.linalg.slogdet: products.slogdet,
    # Shapes
    np.copy: lambda a: a.copy() if hasattr(a, "copy") else ops.identity(a),
    np.reshape: lambda a, shape: reshape(a, shape=as_shape(shape)),
    np.ravel: lambda a: reshape(a, shape=(-1,)),
    np.broadcast_to: lambda array, shape: broadcast_to(array, shape=as_shape(shape)),
    np.transpose: rearranging.permute,
    np.swapaxes: rearranging.swapaxes,
    np.moveaxis: rearranging.moveaxis,
    **{f: rearranging.reshaping(f) for f in (np.squeeze, np.expand_dims)},
    **{f: rearranging.of_each(f) for f in (np.atleast_1d, np.atleast_2d)},
    # Picking
    np.diag: rearranging.diag,
    np.flip: rearranging.flip,
    np.sort: rearranging.sort,
    **{f: rearranging.triangle(f) for f in (np.tril, np.triu)},
    **{f: picking(f) for f in (np.roll, np.tile, np.repeat, np.diagonal)},
    sliding_window_view: rearranging.sliding_windows,
    **{f: picking(f) for f in (np.take, np.take_along_axis)},
    # Joining and splitting
    np.stack: stack,
    np.concatenate: concatenate,
    np.append: lambda arr, values, axis=None: concatenate([arr, values], axis),
    np.hstack: rearranging.hstack,
    np.vstack: lambda tup: concatenate([np.atleast_2d(part) for part in tup]),
    np.column_stack: rearranging.column_stack,
    np.pad: rearranging.pad,
    **{f: splitting(f) for f in (np.split, np.array_split)},
    np.vsplit: splitting(np.split),
    np.hsplit: splitting(np.split, lambda a: min(a.ndim - 1, 1)),
    np.dsplit: splitting(np.split, lambda a: 2),
}

# These return shapes, indices or booleans, so no gradient is lost when they run on the data.
OF_SHAPE = {np.shape, np.ndim, np.size, np.zeros_like, np.ones_like, np.empty_like, np.full_like}
OF_DATA = {
    *(np.argmax, np.argmin, np.argsort, np.argwhere, np.nonzero, np.flatnonzero, np.searchsorted),
    *(np.all, np.any, np.count_nonzero, np.allclose, np.isclose, np.array_equal, np.isin),
    *(np.isnan, np.isinf, np.isfinite, np.isposinf, np.isneginf, np.signbit, np.result_type),
    *(np.argpartition, np.digitize, np.nanargmax, np.nanargmin, np.logical_xor, np.iscomplexobj),
}

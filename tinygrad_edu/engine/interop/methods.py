"""The operators and methods that nodes and symbols share. Each one only calls an op."""

import math
import warnings
from collections.abc import Iterator
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

from ...other_spellings import answers_keywords
from .. import arrays, ops
from ..arrays import Axis
from ..data import DType, Numeric, Operand
from ..numpy_api import DIFFERENTIABLE, arithmetic, dispatch, products, rearranging
from ..op import Function, Op


def _method(op: Op) -> Function:
    def method(self: Operand, *others: Numeric) -> Numeric:
        return op(self, *others) if others else self.apply(op, (self,), {})

    return method


def _reflected(op: Op) -> Function:
    return lambda self, other: op(other, self)


def _equality(op: Op) -> Function:
    def compare(self: Any, other: Numeric) -> Numeric:
        is_numeric = isinstance(other, Operand | Number | list | tuple | range)
        return op(self, other) if is_numeric or hasattr(other, "__array__") else NotImplemented

    return compare


class NumberMethods(Operand):
    """Arithmetic, the elementwise functions, and NumPy's protocols."""

    __slots__ = ()
    __pandas_priority__ = __array_priority__ = 5000  # `series * node` calls the node's method

    __add__, __radd__ = _method(ops.add), _reflected(ops.add)
    __sub__, __rsub__ = _method(ops.sub), _reflected(ops.sub)
    __mul__, __rmul__ = _method(ops.mul), _reflected(ops.mul)
    __truediv__, __rtruediv__ = _method(ops.div), _reflected(ops.div)
    __pow__, __rpow__ = _method(ops.power), _reflected(ops.power)
    __neg__, __pos__, __abs__ = _method(ops.neg), _method(ops.identity), _method(ops.absolute)
    __lt__, __le__ = _method(ops.less), _method(ops.less_equal)
    __gt__, __ge__ = _method(ops.greater), _method(ops.greater_equal)
    __eq__, __ne__ = _equality(ops.equal), _equality(ops.not_equal)
    __hash__ = object.__hash__

    if TYPE_CHECKING:  # the functions, such as `exp`, are added below

        def __getattr__(self, name: str) -> Numeric: ...

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Numeric:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return dispatch(self, function, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Numeric:
        return dispatch(self, function, args, kwargs)

    def on_data(self, function: Any, args: Any, kwargs: Any) -> Numeric:
        """Answer a call of a NumPy function that is none of our ops."""
        raise NotImplementedError


for _op in vars(ops).values():
    if isinstance(_op, Op) and len(_op.rules) == 1 and not _op.takes_booleans:
        setattr(NumberMethods, _op.name, _method(_op))


class ArrayMethods(NumberMethods):
    """What an array can do beyond a number, with NumPy's meaning."""

    __slots__ = ()
    shape: tuple[int, ...]

    __matmul__, __rmatmul__ = _method(arrays.matmul), _reflected(arrays.matmul)
    __and__ = __rand__ = arithmetic.bitwise(ops.logical_and)
    __or__ = __ror__ = arithmetic.bitwise(ops.logical_or)
    __invert__ = arithmetic.bitwise(ops.logical_not)
    __getitem__ = arrays.getitem

    sum, mean, prod = arithmetic.total, arithmetic.mean, arithmetic.product
    max, min = arithmetic.largest, arithmetic.smallest
    var, std = answers_keywords(arithmetic.var), answers_keywords(arithmetic.std)
    logsumexp = arithmetic.reducer(arrays.logsumexp)
    clip, dot, swapaxes = arithmetic.clip, products.dot, rearranging.swapaxes
    cumsum, round = answers_keywords(arithmetic.cumsum), arithmetic.rounded
    squeeze = answers_keywords(DIFFERENTIABLE[np.squeeze])

    def copy(self) -> Numeric:
        return ops.identity(self)

    @answers_keywords
    def softmax(self, axis: Axis = -1) -> Numeric:
        return arrays.softmax(self, axis=axis)

    @answers_keywords
    def log_softmax(self, axis: Axis = -1) -> Numeric:
        return arrays.log_softmax(self, axis=axis)

    def reshape(self, *shape: Any) -> Numeric:
        return arrays.reshape(
            self, shape=rearranging.as_shape(shape[0] if len(shape) == 1 else shape)
        )

    def flatten(self, *others: Numeric) -> Numeric:
        if others:
            raise TypeError("flatten() takes no argument. To keep rows, use reshape(len(t), -1).")
        return self.reshape(-1)

    def ravel(self) -> Numeric:
        return self.reshape(-1)

    def transpose(self, *axes: Any) -> Numeric:
        if len(axes) == 2 and arrays.axes_of(self, axes) == (0, 1) and self.ndim == 2:
            warnings.warn(
                f"transpose{axes} lists the new order of the axes, as in NumPy, and so changes "
                "nothing. To swap two axes, as PyTorch would, use .T or swapaxes.",
                stacklevel=2,
            )
        return rearranging.permute(self, axes[0] if len(axes) == 1 else axes or None)

    def astype(self, dtype: DType) -> Numeric:
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise TypeError(
                f"A Tensor holds float64 or float32, not {np.dtype(dtype)}. Whole floats serve "
                "as indices and labels. For a NumPy array, use .data.astype(...)."
            )
        return ops.astype(self, dtype=np.dtype(dtype))

    @answers_keywords
    def argmax(self, axis: int | None = None, keepdims: bool = False) -> Numeric:
        return self.on_data(np.argmax, (self, axis), {"keepdims": keepdims})

    @answers_keywords
    def argmin(self, axis: int | None = None, keepdims: bool = False) -> Numeric:
        return self.on_data(np.argmin, (self, axis), {"keepdims": keepdims})

    @answers_keywords
    def all(self, axis: Axis = None, keepdims: bool = False) -> Numeric:
        return self.on_data(np.all, (self, axis), {"keepdims": keepdims})

    @answers_keywords
    def any(self, axis: Axis = None, keepdims: bool = False) -> Numeric:
        return self.on_data(np.any, (self, axis), {"keepdims": keepdims})

    @property
    def T(self) -> Numeric:
        return rearranging.permute(self)

    @property
    def mT(self) -> Numeric:
        return rearranging.swapaxes(self, -1, -2)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A single number (shape ()) has no length and no rows.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

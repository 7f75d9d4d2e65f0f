"""The expression tree that formulas and the compiler share."""

import numpy as np

from ..engine import ArrayMethods, Params

_NO_PARAMS: Params = {}


class Expression(ArrayMethods):
    """The result of the op named `op` on `args`. A leaf's `op` says what kind of leaf it is.

    An expression has the operators of an array, so an op's rule runs on it. A subclass defines
    `apply`, which makes the next expression, and so writes the rule down.
    """

    __slots__ = ("args", "dtype", "op", "params", "shape")

    def __init__(
        self,
        op: str,
        args: tuple["Expression", ...],
        shape: tuple[int, ...],
        dtype: np.dtype,
        params: Params | None = None,
    ) -> None:
        self.op, self.args, self.shape, self.dtype = op, args, shape, dtype
        self.params = params or _NO_PARAMS

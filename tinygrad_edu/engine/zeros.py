"""Products in which 0 × ∞ counts as 0.

IEEE 754 says that 0 × ∞ is NaN. By that rule, a branch that was not taken would spoil the gradient
of the branch that was.
"""

import numpy as np

from .data import Operand, data_of, has_nan
from .op import Builtin, Function, Numeric

_NUMPY_FLOATS = (np.float32, np.float64)


def _is_zero_times_infinity(factor: Numeric, product: Numeric) -> Numeric:
    return (factor == 0) & (product != product)


def _zero_where(factor: Numeric, product: Numeric, otherwise: Numeric) -> Numeric:
    return np.where(_is_zero_times_infinity(factor, product), 0.0, otherwise)


_zero_wins = Builtin(
    "zero_wins",
    lambda factor, product: _zero_where(factor, product, product),
    None,
    lambda grad, out, factor, product: _zero_where(factor, product, grad),
    takes_booleans=True,
)


def zero_wins(factor: Numeric, product: Numeric) -> Numeric:
    """`product`, but 0 where it is NaN and its `factor` is 0."""
    if type(factor) in _NUMPY_FLOATS and factor:  # one number, and not 0
        return product
    numbers = product if type(product) is np.ndarray else data_of(product)
    if not isinstance(numbers, Operand) and not has_nan(numbers):  # a symbol may yet have one
        return product
    if type(product) is float:
        return 0.0 if factor == 0 else product
    return _zero_wins(factor, product)


def times(factor: Numeric, other: Numeric) -> Numeric:
    """factor × other, where a `factor` of 0 gives 0 even against ∞ or NaN."""
    product = factor * other
    if type(product) is float and product == product:
        return product
    return zero_wins(factor, product)


_require = Builtin("require", np.all, takes_booleans=True)


def require(holds: Numeric, otherwise: Function) -> None:
    """Call `otherwise` unless all of `holds` is true. Unlike an `if`, this can be compiled."""
    if isinstance(holds, Operand):
        _require(holds)
    elif not (holds if type(holds) is bool else np.count_nonzero(holds) == holds.size):
        otherwise()

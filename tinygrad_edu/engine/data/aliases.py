"""Names for the kinds of argument that no one Python type describes."""

from collections.abc import Callable
from typing import Any

# A float, an array, a node or a symbol. A rule never asks which: on nodes it gives higher
# derivatives, and on symbols it gives formulas and compiled code.
Numeric = Any
Data = Any  # numbers as users bring them: also lists, DataFrames and the like
Function = Callable[..., Numeric]
Params = dict[str, Any]  # the keyword arguments of a call, such as `axis`

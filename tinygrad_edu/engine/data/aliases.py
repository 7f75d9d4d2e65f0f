"""Names for the kinds of argument that no one Python type describes."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

# A float, an array, a node or a symbol. A rule never asks which: on nodes it gives higher
# derivatives, and on symbols it gives formulas and compiled code.
Numeric = Any
Data = Any  # numbers as users bring them: also lists, DataFrames and the like
DType = Any  # a NumPy dtype or its name, such as "float32". None is the default
Function = Callable[..., Numeric]
Params = dict[str, Any]  # the keyword arguments of a call, such as `axis`

# In quotes, because importing numpy.random is slow.
Generator: TypeAlias = "np.random.Generator"
Seed: TypeAlias = "int | np.random.Generator | None"

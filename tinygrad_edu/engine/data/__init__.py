"""What ops are given: users' data as floats, in arrays that are safe to keep in a graph."""

from . import nested
from .aliases import Data, DType, Function, Generator, Numeric, Params, Seed
from .conversion import (
    CHEAP_TO_COPY,
    FLOATS,
    NUMBERS,
    as_array,
    as_float,
    has_nan,
    ones,
    read_only,
    shape_of,
    snapshot,
    whole_numbers,
)
from .operands import Operand, as_data, compute, data_of, prepare, recorder_among, run
from .user_functions import UserFunction, checked_keywords, guarded, unguarded

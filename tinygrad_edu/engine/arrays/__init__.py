"""Ops on whole arrays: shapes, indexing, reductions and the matrix product."""

from . import fast_numpy
from .linalg import det, inv, log_abs_det, solve
from .matmul import matmul, upstream_matmul
from .reductions import (
    Axis,
    axes_of,
    count,
    cumsum,
    log_softmax,
    logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
    root,
    softmax,
)
from .shapes import (
    ARRAY,
    Join,
    RowSums,
    along,
    broadcast_to,
    broadcasts,
    concatenate,
    fit_to_input,
    full_key,
    gathered,
    getitem,
    index,
    reshape,
    scatter,
    split_key,
    stack,
    transpose,
    unbroadcast,
)
from .windows import add_windows, windows

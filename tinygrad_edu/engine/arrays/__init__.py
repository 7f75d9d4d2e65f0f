"""Ops on whole arrays: shapes, indexing, reductions and the matrix product."""

from . import fast_numpy
from .matmul import matmul, upstream_matmul
from .reductions import axes_of, count, log_softmax, softmax
from .shapes import ARRAY, Join, concatenate, full_key, gathered, stack, unbroadcast

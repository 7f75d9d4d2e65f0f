"""Turn a training step into a straight-line program, and that into NumPy or machine code."""

from .source import to_source
from .symbols import CompileError

__all__ = ["CompileError", "to_source"]

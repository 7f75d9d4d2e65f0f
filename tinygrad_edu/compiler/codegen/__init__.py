"""Write loops in LLVM's intermediate representation, and compile that to machine code."""

from .driver import Executable, Step, link
from .ir import Module
from .kernels import Body, Kernel, Lookup, Loop, Reduction, Transpose
from .machine import WEBASSEMBLY, Processor, is_available, processor, require_llvm
from .memory import ALIGNMENT, Memory, Place
from .vector_math import LONG

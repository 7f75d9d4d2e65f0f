"""Turn a training step into a straight-line program, and that into NumPy or machine code."""

from .codegen import is_available, require_llvm
from .compiled_step import CompiledStep
from .to_source import to_source
from .to_wasm import WasmCompiler, WasmProgram
from .tracing import CompileError

__all__ = ["CompileError", "is_available", "to_source"]

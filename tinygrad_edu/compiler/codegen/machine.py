"""This computer's processor, and LLVM, which turns our code into its instructions."""

import ctypes
import threading
from functools import cache, lru_cache
from typing import Any, NamedTuple

from .ir import Module

_lock = threading.Lock()


class Processor(NamedTuple):
    vector_bytes: int
    registers: int


@cache
def processor() -> Processor:
    import llvmlite.binding as llvm

    features = llvm.get_host_cpu_features()
    if features.get("avx512f"):
        return Processor(64, 32)
    if features.get("avx"):
        return Processor(32, 16)
    return Processor(16, 16 if features.get("sse2") else 32)


@lru_cache(maxsize=16)
def machine_code(source: str, signature: Any) -> Any:
    """Compile a module of LLVM IR, and return its function `run`."""
    import llvmlite.binding as llvm  # optional, and slow to import

    with _lock:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            cpu=llvm.get_host_cpu_name(),
            features=llvm.get_host_cpu_features().flatten(),
            opt=2,
            jit=True,
        )
        module = llvm.parse_assembly(source)
        module.data_layout = str(target.target_data)
        module.verify()
        # The code is vectorised and tiled already. A little tidying is all that it needs.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
        engine = llvm.create_mcjit_compiler(module, target)
        engine.finalize_object()
        function = ctypes.cast(engine.get_function_address("run"), signature)
    function.engine = engine  # the code lives as long as its engine
    return function


def is_available() -> bool:
    """Whether `compile=True` works here: llvmlite is installed, and its code runs."""
    return _failure() is None


def require_llvm() -> None:
    if failure := _failure():
        raise ImportError(
            f"Compiling needs llvmlite 0.45 or later, but it failed here ({failure}). Install it "
            "with `pip install llvmlite --upgrade`, or train with compile=False."
        )


@cache
def _failure() -> str | None:
    """Compile and run a tiny function. Returns what went wrong, if anything did."""
    module = Module()
    with module.function("void @run(ptr %memory)"):
        module.store("%memory", module.load("%memory", "double", 2).intrinsic("sqrt") + 1)
    numbers = (ctypes.c_double * 2)(4, 9)
    try:
        processor()
        machine_code(module.text(), ctypes.CFUNCTYPE(None, ctypes.c_void_p))(numbers)
    except Exception as error:  # a missing, old or broken library can raise anything
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return None if list(numbers) == [3, 4] else "its code gave a wrong result"

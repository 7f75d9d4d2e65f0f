"""LLVM, which compiles our IR for the host processor or to WebAssembly.

llvmlite is imported on first use.
"""

import ctypes
import threading
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from .ir import Module

if TYPE_CHECKING:
    from llvmlite.binding import ModuleRef, TargetMachine
    from llvmlite.binding.context import ContextRef

_lock = threading.Lock()


class Processor(NamedTuple):
    vector_bytes: int
    registers: int
    is_host: bool = True  # so its code can call this process's BLAS


# Its 16 registers have 16 bytes each. Using four as one vector lets their long latencies overlap.
WEBASSEMBLY = Processor(64, 4, is_host=False)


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
def machine_code(source: str, signature: type) -> Callable[..., int]:
    """Compile a module of LLVM IR, and return its function `run`."""
    import llvmlite.binding as llvm

    with _lock:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            cpu=llvm.get_host_cpu_name(),
            features=llvm.get_host_cpu_features().flatten(),
            opt=2,
            jit=True,
        )
        engine = llvm.create_mcjit_compiler(_optimized(source, target), target)
        engine.finalize_object()
        function = signature(engine.get_function_address("run"))
    function.engine = engine  # the code lives as long as its engine
    return function


@lru_cache(maxsize=16)
def webassembly(source: str, keep_order: bool) -> bytes:
    """Compile a module of LLVM IR to an object that a browser runs with no linker.

    It imports its memory, and the functions sin, cos, pow and atan where it uses them.

    When LLVM optimises, it finishes a formula for one quarter of a vector before it starts the
    next, so their latencies do not overlap. `keep_order` leaves most optimising to the browser.
    """
    import llvmlite.binding as llvm

    with _lock:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple("wasm32-unknown-unknown").create_target_machine(
            features="+simd128,+bulk-memory,+nontrapping-fptoint,+sign-ext",
            opt=0 if keep_order else 2,
        )
        return target.emit_object(_optimized(source, target, reduce_strength=keep_order))


@cache
def _context() -> "ContextRef":
    import llvmlite.binding as llvm

    if llvm.llvm_version_info[0] > 15:
        return llvm.get_global_context()
    # In llvmlite 0.44 the global context has typed pointers, for Numba. Our IR has opaque ones.
    return llvm.context.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))


def _optimized(source: str, target: "TargetMachine", reduce_strength: bool = False) -> "ModuleRef":
    """The code is vectorised and tiled already, so a few cheap passes are enough.

    Strength reduction steps pointers through a loop. A target at `opt=2` does that by itself.
    """
    import llvmlite.binding as llvm

    module = llvm.parse_assembly(source, _context())
    module.data_layout = str(target.target_data)
    module.verify()
    if llvm.llvm_version_info[0] > 15:
        passes = llvm.create_new_module_pass_manager()
        names = ["sroa", "instruction_combine", "simplify_cfg"]
        builder = [llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options())]
    else:  # llvmlite 0.44 has them only in the legacy pass manager
        passes, builder = llvm.create_module_pass_manager(), []
        names = ["sroa", "instruction_combining", "cfg_simplification"]
    for name in [*names, "loop_strength_reduce"] if reduce_strength else names:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, *builder)
    return module


def is_available() -> bool:
    """Whether `compile=True` works here: llvmlite is installed, and its code runs."""
    return _failure() is None


def require_llvm(alternative: str = ", or train with compile=False") -> None:
    if failure := _failure():
        raise ImportError(
            f"Compiling needs llvmlite 0.44 or later, which does not work here ({failure}). Run "
            '`pip install "llvmlite>=0.44" --only-binary llvmlite`, with --force-reinstall if it '
            f"is damaged{alternative}."
        )


@cache
def _failure() -> str | None:
    """Compile and run a tiny function. Returns what went wrong, if anything did."""
    module = Module()
    with module.function("void @run(ptr %memory)"):
        module.store("%memory", module.load("%memory", "double", 2).intrinsic("sqrt") + 1)
    numbers = (ctypes.c_double * 2)(4, 9)
    try:
        import llvmlite.binding as llvm

        if llvm.llvm_version_info[0] < 15:
            return "it is too old"
        machine_code(module.text(), ctypes.CFUNCTYPE(None, ctypes.c_void_p))(numbers)
    except Exception as error:  # a missing or damaged library can raise anything
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return None if list(numbers) == [3, 4] else "its code gave a wrong result"

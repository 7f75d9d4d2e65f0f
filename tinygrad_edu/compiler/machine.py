"""This computer's processor, and LLVM, which turns our code into its instructions."""

import ctypes
import threading
from functools import cache, lru_cache
from typing import Any, NamedTuple

try:
    import llvmlite.binding as llvm
except ImportError as error:
    raise ImportError(
        "Compiling needs llvmlite, which comes with the extra `fast`. Install it with "
        "`pip install llvmlite`, or train with compile=False."
    ) from error

_lock = threading.Lock()


class Processor(NamedTuple):
    vector_bytes: int
    registers: int


@cache
def processor() -> Processor:
    features = llvm.get_host_cpu_features()
    if features.get("avx512f"):
        return Processor(64, 32)
    if features.get("avx"):
        return Processor(32, 16)
    return Processor(16, 16 if features.get("sse2") else 32)


@lru_cache(maxsize=16)
def machine_code(source: str, signature: Any) -> Any:
    """Compile a module of LLVM IR, and return its function `run`."""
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

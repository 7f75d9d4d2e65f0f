"""Machine code for programs on arrays: each kernel becomes loops of its own."""

from functools import lru_cache

import numpy as np

from ..codegen import ALIGNMENT, Executable, Memory, Module, Processor, Step, link
from ..tracing import CompileError, Program
from .schedule import Schedule

MAX_INSTRUCTIONS = 20_000
_KERNELS_PER_FUNCTION = 40  # LLVM's time grows faster than the length of a function

Variables = tuple[tuple[tuple[int, ...], np.dtype], ...]  # the shape and type of each


@lru_cache(maxsize=64)
def build(programs: tuple[Program, ...], variables: Variables, processor: Processor) -> Executable:
    if (length := len(programs[0].instructions)) > MAX_INSTRUCTIONS:
        raise CompileError(
            f"One step is {length:,} array operations, and the limit is {MAX_INSTRUCTIONS:,}. "
            "Replace Python loops over samples or elements with whole-array ops."
        )
    main_type = max(variables, key=lambda variable: np.prod(variable[0]))[1]
    memory = Memory(main_type, processor.vector_bytes)
    places = [memory.for_vectors(shape, dtype) for shape, dtype in variables]
    schedules = [Schedule(program, places, memory, processor) for program in programs]
    module = Module()
    steps = [Step(_write(module, s), s.x, s.y, s.loss, s.valid) for s in schedules]
    constants = [schedule.constants for schedule in schedules]
    margin = module.reach + -module.reach % ALIGNMENT  # unused lanes are read from somewhere
    run = link(module, steps, processor, keep_order=True)
    return Executable(run, memory.size, margin, places, steps, constants)


def _write(module: Module, schedule: Schedule) -> list[str]:
    names = []
    for first in range(0, len(schedule.kernels), _KERNELS_PER_FUNCTION):
        names.append(module.name("kernels"))
        with module.function(f"internal void @{names[-1]}(ptr noalias %memory)"):
            for kernel in schedule.kernels[first : first + _KERNELS_PER_FUNCTION]:
                module.next_block()
                kernel.write(module)
    return names

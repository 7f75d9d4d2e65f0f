"""The outer loop of the machine code: for each step, fetch the batch and run its program."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from .ir import Index, Module
from .machine import Processor, machine_code, webassembly
from .memory import Place

# run(memory, X, y, plan, losses, start, stop, samples, stop_if_not_finite) -> the first step that
# it could not take, or `stop`.
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 5, *[ctypes.c_int64] * 4)
_ROWS_AHEAD = 4
_ARGUMENTS = (
    "ptr noalias %memory, ptr %X, ptr %y, ptr %plan, ptr %losses, "
    "i64 %start, i64 %stop, i64 %samples, i64 %stop_if_not_finite"
)


class Step(NamedTuple):
    """The code for one batch size: its functions, and the places that the driver needs."""

    functions: list[str]
    x: Place
    y: Place
    loss: Place
    valid: Place


class Executable(NamedTuple):
    run: Any  # a function on the host, and the bytes of a module in WebAssembly
    size: int  # of the memory, which has a margin on each side
    margin: int
    variables: Sequence[Place]
    steps: Sequence[Step]
    constants: Sequence[dict[int, Place]]  # for each step: where each of its constants goes


def link(module: Module, steps: Sequence[Step], target: Processor, keep_order: bool) -> Any:
    """Add the driver to the module, and compile it. A second step is for a smaller last batch."""
    size = steps[0].x.shape[0]
    integer = module.integer
    with module.function(f'i64 @run({_ARGUMENTS}) "wasm-export-name"="run"', result="i64 %stop"):
        per_epoch = integer("udiv", integer("add", "%samples", size - 1), size)
        with module.loop("%stop", start="%start") as step:
            epoch_start = integer("mul", integer("udiv", step, per_epoch), "%samples")
            used = integer("mul", integer("urem", step, per_epoch), size)
            rows = module.pointer(0, (integer("add", epoch_start, used), 8), base="%plan")
            left = integer("sub", "%samples", used)
            # The whole set is the same batch every time, so it is fetched once.
            is_first, is_part = integer("icmp eq", step, "%start"), integer("icmp ne", per_epoch, 1)
            for code, fits in zip(steps, ["icmp sge", "icmp slt"], strict=False):
                with module.when(integer(fits, left, size)):
                    with module.when(module.value(f"or i1 {is_first}, {is_part}")):
                        _fetch(module, "%X", rows, left, code.x)
                        _fetch(module, "%y", rows, left, code.y)
                    for function in code.functions:
                        module.do(f"call void @{function}(ptr %memory)")
                    _finish(module, code, step)
    source = module.text()
    return machine_code(source, _SIGNATURE) if target.is_host else webassembly(source, keep_order)


def _fetch(module: Module, data: str, rows: str, left: str, batch: Place) -> None:
    """batch = data[rows], where `left` rows remain in this epoch."""
    item, row_shape = batch.dtype.itemsize, batch.shape[1:]
    if not (row_bytes := item * math.prod(row_shape)):
        return

    def start_of(i: Index) -> str:
        row = module.value(f"load i64, ptr {module.pointer(0, (i, 8), base=rows)}")
        return module.pointer(0, (row, row_bytes), base=data)

    with module.loop(batch.shape[0]) as i:
        # Shuffled rows are seldom in the cache, so prefetch a later one.
        later = module.integer("add", i, _ROWS_AHEAD)
        coming = start_of(module.smaller(later, module.integer("sub", left, 1)))
        for offset in {*range(0, min(row_bytes, 512), 64), min(row_bytes, 512) - 1}:
            line = ("ptr", module.pointer(offset, base=coming))
            module.call("void", "llvm.prefetch.p0", line, ("i32", 0), ("i32", 3), ("i32", 1))
        source = start_of(i)
        target = module.pointer(batch.offset, (i, batch.strides[0]))
        if batch.is_dense(first_axis=1):
            arguments = ("ptr", target), ("ptr", source), ("i64", row_bytes), ("i1", "false")
            module.call("void", "llvm.memcpy.p0.p0.i64", *arguments)
            return
        with module.tiles(row_shape, [1] * len(row_shape)) as indices:
            for axis, j in enumerate(indices, 1):
                source = module.pointer(0, (j, item * math.prod(row_shape[axis:])), base=source)
                target = module.pointer(0, (j, batch.strides[axis]), base=target)
            module.store(target, module.load(source, batch.kind))


def _finish(module: Module, code: Step, step: Index) -> None:
    """Store the loss, and return early if the engine has to take this step."""
    loss = module.load(module.pointer(code.loss.offset), code.loss.kind).to("double")
    module.store(module.pointer(0, (step, 8), base="%losses"), loss)
    invalid = module.load(module.pointer(code.valid.offset), code.valid.kind).equals(0).scalar()
    not_finite = (loss - loss).differs(0).scalar()
    is_strict = module.integer("icmp ne", "%stop_if_not_finite", 0)
    diverged = module.value(f"and i1 {not_finite}, {is_strict}")
    with module.when(module.value(f"or i1 {invalid}, {diverged}")):
        module.leave(f"i64 {step}")

"""Machine code repeats one step. Make sure that the user's step is the same every time."""

from typing import Any

import numpy as np

from ..optim import Optimizer
from .captured import Captured
from .tracing import FLOAT64, CompileError, EngineSteps, Forward, Listing, Recording, Symbol


def record(steps: EngineSteps, rows: int) -> tuple[Forward, Recording]:
    """Record one step. If that is refused, the user's variables are as they were."""
    for name in ("step", "zero_grad", "commit"):
        if getattr(getattr(steps.optimizer, name), "__func__", None) is not vars(Optimizer)[name]:
            raise CompileError(
                f"An optimiser compiles if it defines `update`, and leaves `{name}` alone."
            )
    at_start = Captured(steps.loss_fn, steps.optimizer)
    try:
        return _record_twice(steps, rows)
    except CompileError:
        at_start.restore()
        raise


def _record_twice(steps: EngineSteps, rows: int) -> tuple[Forward, Recording]:
    """What differs from call to call would be frozen by compiling."""
    first = Forward(steps, rows)
    first_update = first.trial_update()
    after_one_call = Captured(steps.loss_fn, steps.optimizer)
    forward = Forward(steps, rows)
    if found := difference(first, forward):
        raise _frozen(f"The loss is not the same at each call: a second call gave {found}.")
    if found := difference(first_update, forward.trial_update()):
        raise _frozen(f"The update is not the same at each call: a second call gave {found}.")
    recording = forward.with_update()
    changes = Captured(steps.loss_fn, steps.optimizer).changes_since(after_one_call)
    if changes and not _only_keeps_count(steps, forward, after_one_call, changes):
        raise _frozen(f"Each step changes {changes[0][0]!r}, but Python does not run at each step.")
    return forward, recording


def _only_keeps_count(
    steps: EngineSteps, finished: Forward, before: Captured, changes: list[tuple[str, Any]]
) -> bool:
    """Whether all that changes is counters and logs that the step never reads."""
    unknown = Symbol("input", (), (), FLOAT64, {"name": "counter"}, weak=True)
    with before.disguised(unknown, [item for _, item in changes if type(item) is list]):
        others = Captured(steps.loss_fn, steps.optimizer).changes_since(before)
        if any(type(item) is not list for _, item in others):
            return False
        try:
            again = Forward(steps, len(finished.batch[0]))
            again.with_update()
        except (TypeError, LookupError):  # a CompileError, or a counter used as an index
            return False
    return not difference(finished.listing, again.listing)


def _frozen(finding: str) -> CompileError:
    return CompileError(
        f"{finding} Compiling would freeze a random draw or a counter. Put it into X, a "
        "callback or the optimiser's state, or use compile=False."
    )


def difference(one: Forward | Listing, other: Forward | Listing) -> str | None:
    """What is not the same in two recordings."""
    if one.instructions != other.instructions:
        pairs = zip(one.instructions, other.instructions, strict=False)
        first = next((a for a, b in pairs if a != b), one.instructions[-1])
        return f"other steps, starting at {first.op!r}"
    pairs = zip(one.constants, other.constants, strict=True)
    changed = {i for i, (a, b) in enumerate(pairs) if not _same(a, b)}
    for user in one.instructions if changed else ():
        args = [one.instructions[arg] for arg in user.args]
        if any(arg.op == "constant" and arg.detail in changed for arg in args):
            return f"another constant for {'index' if user.op == 'take' else user.op!r}"
    return None


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is float and a == b) or np.array_equal(a, b, equal_nan=True)

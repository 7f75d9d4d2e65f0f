"""Whether ops are recorded in a graph. Each thread has its own switches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

RECORDING = ContextVar("recording", default=True)
UPDATING = ContextVar("updating", default=False)  # `p -= step` moves a parameter
DIFFERENTIATING = ContextVar("differentiating", default=False)  # inside `grad` or `train`


@contextmanager
def switched(switches: dict[ContextVar[bool], bool]) -> Iterator[None]:
    before = {switch: switch.get() for switch in switches}
    for switch, on in switches.items():
        switch.set(on)
    try:
        yield
    finally:
        for switch, on in before.items():
            switch.set(on)


def recording(on: bool) -> Any:
    """Switch recording on or off in a `with` block. Either way, no parameter moves in place."""
    return switched({RECORDING: on, UPDATING: False})


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record no graph, and let `p -= step` change a leaf in place.

    A context manager and a decorator. Other threads go on recording.

    >>> from tinygrad_edu import Value, no_grad
    >>> w = Value(3.0)
    >>> (w * w).backward()
    >>> with no_grad():
    ...     w -= 0.25 * w.grad
    >>> w.data
    1.5
    """
    switch = switched({RECORDING: False, UPDATING: True})
    return switch if function is None else switch(function)

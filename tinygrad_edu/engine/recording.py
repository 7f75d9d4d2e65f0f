"""Whether ops are recorded in a graph. Each thread has its own switches."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class _Mode(threading.local):
    def __init__(self) -> None:
        self.recording = True
        self.updating = False  # `p -= step` moves a parameter
        self.differentiating = False  # inside a function that `grad` or `train` runs


mode = _Mode()


@contextmanager
def switched(**switches: bool) -> Iterator[None]:
    before = {name: getattr(mode, name) for name in switches}
    vars(mode).update(switches)
    try:
        yield
    finally:
        vars(mode).update(before)


def recording(on: bool) -> Any:
    """Switch recording on or off in a `with` block. Either way, no parameter moves in place."""
    return switched(recording=on, updating=False)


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
    switch = switched(recording=False, updating=True)
    return switch if function is None else switch(function)

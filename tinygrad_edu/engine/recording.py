"""Whether ops are recorded in a graph. Each thread has its own switch."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class _Mode(threading.local):
    def __init__(self) -> None:
        self.recording = True
        self.differentiating = False  # inside a function that `grad`, its kin or `train` runs


mode = _Mode()


@contextmanager
def switched(name: str, on: bool) -> Iterator[None]:
    before = getattr(mode, name)
    setattr(mode, name, on)
    try:
        yield
    finally:
        setattr(mode, name, before)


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
    switch = switched("recording", False)
    return switch if function is None else switch(function)


def recording(on: bool) -> Any:
    """Switch recording on or off for the length of a `with` block."""
    return switched("recording", on)

"""Whether ops are recorded in a graph. Each thread has its own switches."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import wraps
from inspect import iscoroutinefunction, isgeneratorfunction
from typing import Any

RECORDING = ContextVar("recording", default=True)
UPDATING = ContextVar("updating", default=False)  # `p -= step` moves a parameter
DIFFERENTIATING = ContextVar("differentiating", default=False)  # inside `grad` or `train`
is_recording = RECORDING.get


class Switched:
    """Sets some of the switches in a `with` block, or in a function that it decorates."""

    def __init__(self, switches: dict[ContextVar[bool], bool]) -> None:
        self.switches = switches
        self.before: list[list[bool]] = []

    def __enter__(self) -> None:
        self.before.append([switch.get() for switch in self.switches])
        for switch, on in self.switches.items():
            switch.set(on)

    def __exit__(self, *error: object) -> None:
        for switch, on in zip(self.switches, self.before.pop(), strict=True):
            switch.set(on)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with Switched(self.switches):
                return function(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            with Switched(self.switches):
                return await function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Iterator[Any]:
            generator = function(*args, **kwargs)
            resume, sent = generator.send, None
            while True:
                try:
                    item = self(resume)(sent)  # the switches hold only while it runs
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, sent = generator.send, (yield item)
                except BaseException as error:
                    resume, sent = generator.throw, error

        if iscoroutinefunction(function):
            return wraps(function)(call_async)
        return wraps(function)(generate if isgeneratorfunction(function) else call)


def recording(on: bool) -> Switched:
    """Switch recording on or off in a `with` block. Either way, no parameter moves in place."""
    return Switched({RECORDING: on, UPDATING: False})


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
    switch = Switched({RECORDING: False, UPDATING: True})
    return switch if function is None else switch(function)

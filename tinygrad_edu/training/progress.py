"""A progress bar that appears only once the work has proved to be long."""

import time
from typing import Any

SECONDS_BEFORE_BAR = 2.0


class Progress:
    """Counts up to `total`. If that is not known, the count shows only in a terminal."""

    def __init__(self, unit: str, total: int | None = None) -> None:
        self.unit, self.total, self.done = unit, total, 0
        self.started = time.monotonic()
        self.bar: Any = None

    def advance(self, count: int, loss: float) -> None:
        self.done += count
        if self.bar is not None:
            self.bar.set_postfix(loss=loss, refresh=False)
            self.bar.update(count)
        elif time.monotonic() - self.started > SECONDS_BEFORE_BAR and self.done != self.total:
            from tqdm import tqdm  # imported late, to keep `import tinygrad_edu` quick

            options = {"unit": self.unit, "leave": False, "disable": False if self.total else None}
            self.bar = tqdm(total=self.total, initial=self.done, **options)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()

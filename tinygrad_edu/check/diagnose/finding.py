"""What `diagnose` finds, and how it speaks of a node."""

from dataclasses import dataclass
from typing import Any


@dataclass
class Finding:
    """One thing that `diagnose` found: its `kind`, the `node` that shows it, and what to do."""

    kind: str
    node: Any
    summary: str
    remedy: str
    shown: tuple[str, ...] = ()

    @property
    def op(self) -> str | None:
        return self.node.op.name if self.node.op else None

    def paragraphs(self) -> list[str]:
        return [self.summary, *(f"    {line}" for line in self.shown), self.remedy]


def data_of(node: Any) -> Any:
    return node.result if node.op else node.snapshot()


def title(node: Any) -> str:
    if node.op is None:
        return repr(str(node.label)) if node.label else "a leaf"
    return repr(node.op.name) + (f" ({node.label})" if node.label else "")

"""What `diagnose` finds."""

from dataclasses import dataclass

from ...engine import Node


@dataclass
class Finding:
    """One thing that `diagnose` found: its `kind`, the `node` that shows it, and what to do."""

    kind: str
    node: Node
    summary: str
    remedy: str
    shown: tuple[str, ...] = ()

    @property
    def op(self) -> str | None:
        return self.node.op.name if self.node.op else None

    def paragraphs(self) -> list[str]:
        return [self.summary, *(f"    {line}" for line in self.shown), self.remedy]

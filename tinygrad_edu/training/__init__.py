"""The training loop: batches, steps of descent, and progress."""

from .loop import History, train
from .progress import Progress

__all__ = ["History", "train"]

"""The training loop: batches, steps of descent, and progress."""

from .batches import Batches
from .eager_step import EagerStep
from .loop import History, train
from .progress import Progress

__all__ = ["History", "train"]

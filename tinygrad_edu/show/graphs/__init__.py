"""Pictures of a computation graph."""

from .drawing import draw
from .folding import FoldedGraph
from .groups import find_parameters
from .layout import Layout

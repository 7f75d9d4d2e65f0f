"""Pictures of a computation graph."""

from .drawing import draw
from .folding import FoldedGraph
from .groups import guess_parameters, kind_of
from .layout import Layout

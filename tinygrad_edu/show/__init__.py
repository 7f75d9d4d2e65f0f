"""Pictures of backpropagation, step-by-step explanations, and plots of training.

None of them changes any `.data` or `.grad`.
"""

from .boundary import plot_boundary
from .curves import plot_gradient_flow, plot_loss
from .delta_table import DeltaTable, deltas
from .descent import plot_descent
from .drawing import draw
from .explanation import Explanation, explain
from .network import draw_network
from .picture import Picture
from .steps import Step

__all__ = [
    "DeltaTable",
    "Explanation",
    "Picture",
    "Step",
    "deltas",
    "draw",
    "draw_network",
    "explain",
    "plot_boundary",
    "plot_descent",
    "plot_gradient_flow",
    "plot_loss",
]

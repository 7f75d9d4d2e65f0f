"""Pictures of backpropagation, step-by-step explanations, and plots of training.

None of them changes any `.data` or `.grad`.
"""

from .derivations import Derivation, derive
from .explanations import Explanation, Step, explain
from .graphs import draw
from .networks import DeltaStep, DeltaTable, Notation, deltas, draw_network
from .output import use_utf8
from .picture import Picture
from .playground import Playground, playground
from .plots import plot_boundary, plot_descent, plot_gradient_flow, plot_loss
from .worksheets import Worksheet, worksheet

__all__ = [
    "DeltaStep",
    "DeltaTable",
    "Derivation",
    "Explanation",
    "Notation",
    "Picture",
    "Playground",
    "Step",
    "Worksheet",
    "deltas",
    "derive",
    "draw",
    "draw_network",
    "explain",
    "playground",
    "plot_boundary",
    "plot_descent",
    "plot_gradient_flow",
    "plot_loss",
    "use_utf8",
    "worksheet",
]

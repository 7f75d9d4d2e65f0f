"""A network neuron by neuron: its diagram, and its table of δs."""

from .delta_table import DeltaTable, deltas
from .diagram import draw_network
from .evaluation import (
    ends_unbounded,
    forward,
    gradients_of,
    in_fitted_order,
    network_and_loss,
    plain,
)

"""Plots of training, on matplotlib."""

from .boundary import plot_boundary
from .curves import plot_gradient_flow, plot_loss
from .descent import plot_descent

"""The methods that fit a model which has no `learning_rate`. Each returns a warning, or None."""

from .early_stopping import fit_network
from .lbfgs import fit_convex
from .pocket import fit_pocket
from .problem import LossCurve, Problem, chunks, linear_layers, outputs

__all__ = ["LossCurve", "Problem", "chunks", "linear_layers", "outputs"]
__all__ += ["fit_convex", "fit_network", "fit_pocket"]

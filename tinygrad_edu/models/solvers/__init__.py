"""The methods that fit a model which has no `learning_rate`."""

from .early_stopping import fit_network
from .lbfgs import fit_convex
from .pocket import fit_pocket
from .problem import Problem, Solver, chunks, linear_layers, outputs

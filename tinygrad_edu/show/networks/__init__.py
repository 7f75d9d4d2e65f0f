"""A network neuron by neuron: its diagram, and its table of δs."""

from . import evaluation
from .delta_table import DeltaTable, deltas
from .diagram import KINDS, draw_network
from .evaluation import Model, to_array
from .notation import Notation, symbols_in_latex
from .working import DeltaStep, WorkingLatex, WorkingText

"""Formulas: one expression tree, its printers, and the names of a graph's nodes."""

from . import edges, text
from .expression import Expression
from .formula import Formula, as_formula, as_written, call, named, tidied
from .latex_printer import Latex
from .lecture_printer import Lecture, LectureLatex
from .modules import Group, Inputs, find_groups, lecture_names, neuron_number
from .names import Identifiers, Names, describe
from .numpy_printer import HELPERS as NUMPY_HELPERS
from .numpy_printer import NumPy
from .printer import PRODUCT, SUM, Printed
from .text_printer import Text

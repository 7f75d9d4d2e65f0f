"""Formulas: an expression tree, its printers, and the names of a graph's nodes."""

from . import edges, text
from .names import Names
from .notation import Latex, Text
from .symbols import Symbol, as_symbol, named
from .text import checked_digits, is_small, number, printable, shortened

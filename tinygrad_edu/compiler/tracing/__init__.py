"""Run a training step on symbols, and number the result into a straight-line program."""

from .live_state import HiddenState
from .program import Instruction, Listing, Program
from .symbols import BOOL, ELEMENTWISE, FLOAT64, REDUCTIONS, VIEWS, CompileError, Symbol, symbol
from .trace import Task, Trace, explaining_refusals, variables

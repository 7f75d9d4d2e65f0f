"""Run a training step on symbols, and number the result into a straight-line program."""

from .program import Instruction, Listing, Program
from .symbols import BOOL, ELEMENTWISE, FLOAT64, REDUCTIONS, VIEWS, CompileError, Symbol, symbol
from .trace import EngineSteps, Forward, Recording, explaining_refusals, variables

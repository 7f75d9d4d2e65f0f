"""The backward pass, step by step."""

from . import frames, quiz
from .backward_trace import Step, backward_steps
from .documents import Section, as_latex, latex_document
from .equations import Equation, Wording
from .explanation import Explanation, explain
from .frames import Change, Frame

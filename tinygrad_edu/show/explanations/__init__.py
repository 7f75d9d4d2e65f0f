"""The backward pass, step by step."""

from . import frames, quiz
from .backward_trace import Step, backward_steps
from .equations import Wording
from .explanation import Explanation, explain
from .frames import Change, Frame

"""The backward pass, step by step."""

from .backward_trace import Step
from .explanation import Explanation, explain

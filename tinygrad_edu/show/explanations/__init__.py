"""The backward pass, step by step."""

from .backward_trace import Step
from .documents import latex_document
from .explanation import Explanation, explain

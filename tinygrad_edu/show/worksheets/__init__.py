"""Worksheets: variants of a backpropagation problem, with blanks and an answer key."""

from .worksheet import Worksheet, worksheet

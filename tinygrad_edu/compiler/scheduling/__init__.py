"""Group a program's instructions into loops, and give each array a place in memory."""

from .array_program import build

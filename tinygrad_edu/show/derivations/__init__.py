"""Gradients as formulas. Only `derive` imports the other files here, because they need sympy."""

from .derivation import Derivation, derive

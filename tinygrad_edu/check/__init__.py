"""Gradient checks that say what is wrong, and a diagnosis for training that is broken.

To see how a verdict is reached, read `slopes`, `lines` and `compare`, in that order. For
`diagnose`, read `diagnosis`, `non_finite` and `flow`.
"""

from .diagnosis import Diagnosis, diagnose
from .finding import Finding
from .forms import assert_gradcheck, gradcheck
from .report import Report

__all__ = ["Diagnosis", "Finding", "Report", "assert_gradcheck", "diagnose", "gradcheck"]

"""Gradient checks that say what is wrong, and a diagnosis for training that is broken.

The functions `gradcheck` and `diagnose` hide the folders of the same names. To reach a file in
one, write `from tinygrad_edu.check.gradcheck.compare import compare`.
"""

from .diagnose import Diagnosis, Finding, diagnose
from .gradcheck import assert_gradcheck, gradcheck
from .parameters import Parameters, named_parameters
from .report import Report
from .student_engine import check_engine

__all__ = [
    "Diagnosis",
    "Finding",
    "Report",
    "assert_gradcheck",
    "check_engine",
    "diagnose",
    "gradcheck",
]

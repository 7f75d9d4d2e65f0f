"""Find what breaks training. Read `diagnosis` first, then `graph`; the other files are checks."""

from .diagnosis import Diagnosis, diagnose
from .finding import Finding
from .non_finite import first_in_backward, first_in_forward

"""Find what breaks training. Read `diagnosis` first, then `non_finite` and `gradient_flow`."""

from .diagnosis import Diagnosis, diagnose
from .finding import Finding
from .non_finite import first_in_backward, first_in_forward

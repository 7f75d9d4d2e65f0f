"""Compare a gradient with finite differences.

To see how a verdict is reached, read `finite_differences`, `claim` and `compare`, in that order.
"""

from .gradcheck import assert_gradcheck, gradcheck

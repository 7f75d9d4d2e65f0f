"""Compare a gradient with finite differences.

To see how a verdict is reached, read `finite_differences`, `claim` and `compare`, in that order.
`by_hand` and `by_engine` apply them to a derived gradient and to a graph.
"""

from .gradcheck import assert_gradcheck, gradcheck

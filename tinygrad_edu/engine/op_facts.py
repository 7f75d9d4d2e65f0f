"""What a row of ops.py may state about its op. All of it is optional."""

from typing import Any


class OpFacts:
    """The defaults are those of a user's `Op`, about which nothing is known."""

    on_floats: Any = None  # a faster forward function, for Python floats
    notation = ""  # its operator or symbol in a formula, such as + or σ
    activation = ""  # for an activation: "saturates", "dies", "flat" or "unbounded"
    elementwise = True  # each output depends only on the inputs at its own position
    takes_booleans = False  # if not, booleans become 0.0 and 1.0 first
    bounded_slope = False  # its slope is never infinite
    domain_edge = True  # its slope can be infinite where its value is finite, as √x at 0
    is_product = False  # its result does not depend on one factor where the other is 0

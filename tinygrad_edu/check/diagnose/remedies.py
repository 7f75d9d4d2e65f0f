"""The usual causes of a NaN or an infinity, each with its remedy."""

from collections.abc import Sequence

import numpy as np

from ...engine import Builtin, Node, Numeric

LOGITS_LOSS = "Pass the logits to binary_cross_entropy_with_logits, which cannot saturate."
SMALLER = "The numbers have grown too large. Lower the learning rate, or scale the inputs."


def maker_of(node: Node, position: int) -> Node | None:
    """The node that made an operand, looking through ops that only add or move numbers."""
    passing = ("index", "reshape", "transpose", "identity", "stack", "sub", "add", "neg", "sum")
    source = node.sources[position]
    while source is not None and source.op is not None and source.op.name in passing:
        source = next(s for s in source.sources if s is not None)
    return source if source is not None and source.op is not None else None


def _made_from(node: Node, position: int) -> str:
    if (source := maker_of(node, position)) is None or source.op is None:
        return ""
    if source.op.name == "div" and _made_from(source, 1) == "exp":  # written out by hand
        return "sigmoid" if source.sources[0] is None else "softmax"
    return source.op.name


def remedy_for(node: Node, values: Sequence[Numeric]) -> str:
    """What to do about a node that went wrong on these `values` of its operands."""
    if not isinstance(node.op, Builtin):
        return "Look in this op for a division by 0, an overflow, or an input outside its domain."
    name, x = node.op.name, values[0]
    if name == "binary_cross_entropy":
        return f"A probability is 0 or 1, as from a saturated sigmoid. {LOGITS_LOSS}"
    if name in ("log", "log1p") and 0 <= x + (name == "log1p") < 1e-30:
        return {
            "sigmoid": f"This is the log of a saturated sigmoid. {LOGITS_LOSS}",
            "softmax": "This is the log of a softmax that rounded to 0. Pass the logits to "
            "cross_entropy, or use log_softmax.",
            "exp": "This is the log of exponentials that rounded to 0. Use logsumexp.",
        }.get(_made_from(node, 0), "log(0) is -inf. Keep its input above 0.")
    if name in ("log", "log1p", "sqrt", "pow") and x < 0 and (name != "pow" or values[1] % 1):
        return f"The input is outside the domain of {name}. Check its sign, or clip it."
    if name in ("exp", "expm1"):
        limit = 88 if np.asarray(node.result).dtype == np.float32 else 709
        return (
            f"exp overflows above {limit}. Use logsumexp, softmax, softplus or sigmoid, which "
            "never form the large number, or a loss that takes logits."
        )
    if name == "div" and values[1] == 0 and _made_from(node, 1) == "exp":
        return "Every exponential in the divisor rounded to 0. Use softmax or logsumexp."
    if (name == "div" and values[1] == 0) or (name == "pow" and x == 0 and values[1] < 0):
        return "This is a division by 0. Add a small number to the divisor, or avoid it by where."
    if name in ("sqrt", "pow") and x == 0:
        return "A root is infinitely steep at 0. Add a small number under it: sqrt(x + 1e-12)."
    if name == "mean" and not np.size(x):
        return "This is the mean of no numbers. Is the batch or the selection empty?"
    if not all(np.isfinite(value).all() for value in values):
        return "An infinite input gave inf - inf or 0 * inf. Mask with where, and not a whole row."
    return SMALLER

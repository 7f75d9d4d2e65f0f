"""`gradcheck` and `assert_gradcheck`."""

import numpy as np

from ...engine import Function, Seed, quietly, recording
from ...nn import without_side_effects
from ..parameters import Parameters
from ..report import Report
from .arguments import Call, takes
from .by_engine import check_by_engine
from .by_hand import check_by_hand
from .messages import ONE_PART


def gradcheck(
    f: Function,
    *inputs: object,
    gradient: Function | None = None,
    parameters: Parameters | None = None,
    require_all: bool = False,
    rng: Seed = 0,
) -> Report:
    """Compare a gradient with finite differences, and say what is wrong with it.

    - `gradcheck(f, *inputs)` checks the engine's gradient of a function of nodes.
    - `gradcheck(f, *inputs, gradient=g)` checks your own `g(*inputs)` for a NumPy function. It
      returns a gradient, a Jacobian or an elementwise derivative: that of the first input, or a
      tuple with one for each. If it has a parameter named `upstream`, it is a backward rule.
    - `gradcheck(loss_fn, parameters=net.parameters())` checks a whole model.

    >>> import numpy as np
    >>> from tinygrad_edu import gradcheck
    >>> gradcheck(lambda x: (x * x).tanh(), [0.5, -1.0]).status
    'pass'
    >>> report = gradcheck(np.cos, [0.5, 2.0], gradient=np.sin)
    >>> report.status, report.kind
    ('fail', 'sign')

    The report's `results` has a report for each input. With `require_all`, the check fails if `g`
    returns no gradient for one of them, labels and indices apart.

    The work is done in float64, and inputs, modules, parameters and their `.grad` are left as they
    were. `rng` seeds the random upstream and the sampling.
    """
    if not callable(f):
        raise TypeError(
            f"gradcheck needs a function that it can run again, but got a {type(f).__name__}. "
            "Write gradcheck(lambda x: ..., x), or gradcheck(lambda: ..., parameters=...)."
        )
    if gradient is not None and not callable(gradient):
        raise TypeError("gradient must be a function of the inputs: gradient=lambda x: 2 * x.")
    if gradient is not None and (parameters is not None or not inputs):
        raise TypeError(
            "gradient= checks a function of plain numbers. Pass them as inputs, and not as "
            "parameters: gradcheck(f, w, b, gradient=g)."
        )
    if gradient is None and inputs and callable(inputs[-1]) and not takes(f, len(inputs)):
        raise TypeError("Pass your gradient by keyword: gradcheck(f, x, gradient=g).")
    call, rng = Call(f, inputs), np.random.default_rng(rng)
    with quietly(), recording(True):  # steps may leave the domain of f
        if gradient is not None:
            with without_side_effects():  # once: a backward method may read what forward stored
                report = check_by_hand(call, gradient, require_all, rng)
        else:
            report = check_by_engine(call, parameters, rng)
    if call.returns_tuple and (gradient is None or not report.ok):
        report.details += (f"Note: f returns a tuple, and all of it counts as output. {ONE_PART}",)
    return report


def assert_gradcheck(
    f: Function,
    *inputs: object,
    gradient: Function | None = None,
    parameters: Parameters | None = None,
    require_all: bool = False,
    rng: Seed = 0,
) -> None:
    """`gradcheck` for tests: raises `AssertionError` with the report, unless the check passes."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    report = gradcheck(
        f, *inputs, gradient=gradient, parameters=parameters, require_all=require_all, rng=rng
    )
    if not report.ok:
        raise AssertionError(str(report))

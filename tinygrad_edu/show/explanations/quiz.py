"""The quiz: for each step, what is asked and given, the right answer, and the usual slips."""

from dataclasses import dataclass, field, replace

import numpy as np

from ...engine import Builtin, Numeric, along_edge, contribution, ones, ops
from ...symbolic import text
from ..documents import Equation
from .backward_trace import Step
from .equations import Wording

SIGN = "The sign is wrong."
NO_UPSTREAM = "You forgot to multiply by the upstream gradient."
NO_LOCAL = "You forgot to multiply by the local derivative."
MISSING_PATH = "A path is missing: add them all."
_MAX_TYPED = 6  # numbers in an answer. Of a larger gradient, the quiz asks for the shape
_NOISE = 16  # units in the last place

Slips = list[tuple[str, Numeric]]  # what to say, and the answer that the slip leads to


@dataclass
class Question:
    """Numbers are text here, because JSON has no NaN or ∞. `hints` appear after an error."""

    name: str
    solution: str
    givens: list[Equation]
    boxes: tuple[int, int] | None  # rows and columns. None asks for a shape
    accepted: list[list[str]]
    slips: list[tuple[str, list[str]]] = field(default_factory=list)
    hints: list[Equation] = field(default_factory=list)


def question(
    solution: Equation, givens: list[Equation], accepted: list[Numeric], slips: Slips
) -> Question:
    """Asks for the left side of `solution`. The first of `accepted` is the engine's number."""
    name, answer = solution.sides[0], np.asarray(accepted[0])

    def entries(data: Numeric) -> list[str]:
        return [text.number(x, 17) for x in np.broadcast_to(data, answer.shape).flat]

    noise = _NOISE * np.finfo(np.result_type(answer, 1.0)).eps  # 0.1 + 0.2 − 0.3 is meant to be 0
    accepted = [*accepted, np.where(abs(answer) < noise, 0, answer)]
    wrong = [(slip, entries(data)) for slip, data in [(SIGN, -answer), *slips]]
    rows, columns = np.atleast_2d(answer).shape
    said = f"{name} = {solution.sides[-1]}"
    return Question(name, said, givens, (rows, columns), list(map(entries, accepted)), wrong)


def rounded(data: Numeric, digits: int) -> Numeric:
    """The numbers as the page prints them, which are the ones that a student works from."""
    if np.asarray(data).dtype.kind != "f":
        return data
    printed = [text.number(x, digits).replace("−", "-").replace("∞", "inf") for x in np.ravel(data)]
    return np.array(printed, dtype=float).reshape(np.shape(data))[()]


@np.errstate(all="ignore")
def questions(step: Step, earlier: list[Step], wording: Wording) -> list[Question]:
    """The local derivative, and then the gradient. `earlier` are the other paths to the input."""
    node, write, rows = step.node, wording.write, wording.backward(step)
    name = wording.total(step)
    needed, is_product = wording.needed_for(step), step.local is not None
    if is_product:
        givens = [Equation("forward", wording.forward(node).sides)]
    else:
        givens = [Equation("rule", rows[1].sides[:2])]
    givens += [Equation("value", [part, write.numbers(x)]) for part, x in needed.items()]

    printed = [step.total, step.upstream, *needed.values()]
    if np.size(step.total) > _MAX_TYPED or not all(map(text.is_small, printed)):
        name, shape = f"the shape of {name}", step.input.shape
        asked = Question(name, f"the shape {shape}", givens, None, [list(map(str, shape))])
        return [asked] if shape else []

    found, hints = [], []
    if is_product and len(rows[0].sides) > 2:  # its second side is a formula, and not the answer
        hints = [Equation("hint", rows[0].sides[:2])]
    if not isinstance(node.op, Builtin):  # a student cannot know the derivative of a user's op
        givens, hints = givens + hints, []
    # Where a factor is 1, the second question would only ask for a copy.
    is_one = np.all(step.upstream == 1)
    if is_product and step.input.shape == node.shape and not is_one and node.op is not ops.add:
        on_paper = _on_paper(step, ones(node.shape), write.digits)
        found.append(replace(question(rows[0], givens, [step.local, on_paper], []), hints=hints))
        givens, hints = [rows[0]], []
    if is_product and not (is_one and node is wording.root):
        givens = [*givens, Equation("upstream", wording.result(node, step.upstream).sides)]
    if earlier:
        givens = [*givens, Equation("previous", [write.numbers(step.previous)])]
    solution = Equation("gradient", [name, write.numbers(step.total)])
    asked = question(solution, givens, _accepted(step, write.digits), _slips(step, earlier))
    return [*found, replace(asked, hints=hints)]


def _on_paper(step: Step, upstream: Numeric, digits: int) -> Numeric:
    """The op's rule, on the numbers as they are printed."""
    node = step.node
    result, *operands = (rounded(x, digits) for x in (node.result, *node.operands))
    try:
        return contribution(node.op, step.position, upstream, result, operands, node.params)
    except Exception:  # a user's rule may refuse the rounded numbers
        return along_edge(node, step.position, upstream)


def _accepted(step: Step, digits: int) -> list[Numeric]:
    """The engine's total, and what it comes to if one rounds at each point on the way."""
    upstream = rounded(step.upstream, digits)
    shares = [_on_paper(step, upstream, digits), rounded(step.contribution, digits)]
    if step.local is not None and step.input.shape == step.node.shape:
        shares.append(upstream * rounded(step.local, digits))
    before = 0.0 if step.previous is None else rounded(step.previous, digits)
    return [step.total, *(before + share for share in shares)]


def _slips(step: Step, earlier: list[Step]) -> Slips:
    before = 0.0 if step.previous is None else step.previous
    without_upstream = along_edge(step.node, step.position, ones(step.node.shape))
    slips = [(SIGN, before - step.contribution), (NO_UPSTREAM, before + without_upstream)]
    if step.input.shape == step.node.shape:
        slips.append((NO_LOCAL, before + step.upstream))
    if earlier:
        slips += [(MISSING_PATH, before), (MISSING_PATH, step.contribution)]
    if step.path == step.paths:
        slips += [(MISSING_PATH, step.total - other.contribution) for other in earlier]
    return slips

"""The quiz: for each step, what is asked and given, the right answer, and the usual slips."""

from dataclasses import dataclass, field

import numpy as np

from ...engine import Builtin, Numeric, along_edge, contribution, ops
from ...symbolic import is_small, text
from .backward_trace import Step
from .equations import Equation, Wording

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
    node, digits, rows = step.node, wording.write.digits, wording.backward(step)
    name = wording.gradient(step.input) + " so far" * (step.path < step.paths)
    parts = wording.needed_for(step)
    givens = [Equation("value", [part, wording.write.numbers(x)]) for part, x in parts.items()]
    if step.local is None:
        givens.insert(0, Equation("rule", rows[1].sides[:2]))
    else:
        givens.insert(0, Equation("forward", wording.forward(node).sides))
    upstream = Equation("upstream", wording.result(node, step.upstream).sides)

    shown = [step.total, step.upstream, *parts.values()]
    if np.size(step.total) > _MAX_TYPED or not all(map(is_small, shown)):
        name, shape = f"the shape of {name}", step.input.shape
        asked = Question(name, f"the shape {shape}", givens, None, [list(map(str, shape))])
        return [asked] if shape else []

    def on_paper(seed: Numeric) -> Numeric:
        result, *operands = (rounded(x, digits) for x in (node.result, *node.operands))
        try:
            return contribution(node.op, step.position, seed, result, operands, node.params)
        except Exception:  # a user's rule may refuse the rounded numbers
            return along_edge(node, step.position, seed)

    found, ones = [], np.ones(node.shape)[()]
    shares = [on_paper(rounded(step.upstream, digits)), rounded(step.contribution, digits)]
    hints = [Equation("hint", rows[0].sides[:2])] if step.local is not None else []
    hints = [hint for hint in hints if rows[0].sides[2:]]  # or else it is the answer
    if not isinstance(node.op, Builtin):  # a student cannot know the derivative of a user's op
        givens, hints = givens + hints, []
    # Where a factor is 1 from the start, the first answer would give away the second.
    is_first = node is wording.root and np.all(step.upstream == 1)
    if step.local is not None and step.input.shape == node.shape:
        shares.append(rounded(step.upstream, digits) * rounded(step.local, digits))
        if not is_first and node.op is not ops.add:
            found.append(question(rows[0], givens, [step.local, on_paper(ones)], []))
            found[0].hints, givens, hints = hints, [rows[0]], []
    if step.local is not None and not is_first:
        givens = [*givens, upstream]

    before = 0.0 if step.previous is None else step.previous
    slips = [(SIGN, before - step.contribution)]
    slips.append((NO_UPSTREAM, before + along_edge(node, step.position, ones)))
    if step.input.shape == node.shape:
        slips.append((NO_LOCAL, before + step.upstream))
    if earlier:
        givens = [*givens, Equation("previous", [wording.write.numbers(before)])]
        left_out = [before, step.contribution]
        if step.path == step.paths:
            left_out += [other.contribution for other in earlier]
        slips += [(MISSING_PATH, step.total - path) for path in left_out]
    accepted = [step.total, *(rounded(before, digits) + share for share in shares)]
    solution = Equation("gradient", [name, wording.write.numbers(step.total)])
    found.append(question(solution, givens, accepted, slips))
    found[-1].hints = hints
    return found

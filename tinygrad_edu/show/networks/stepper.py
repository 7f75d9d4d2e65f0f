"""The stepper on a network: a frame for each output, each δ and each update."""

from collections.abc import Iterable

import numpy as np

from ...engine import BUILTINS, Numeric
from ...symbolic import Formula, Text, named, text
from .. import style
from ..documents import Equation
from ..explanations import Change, Frame, frames, quiz
from .diagram import Diagram
from .working import DeltaStep, Quantity, Working

_MAX_WIDTH, _MAX_WEIGHTS = 12, 500
_PICTURE_DIGITS = 4  # at most. The panel has them all
_COMPUTED = ("net", "output", "loss", "delta")  # the picture starts without these
_TITLES = {"loss": "The loss", "new-loss": "The new loss"}


def fragment(working: Working, sections: dict[str, list[DeltaStep]]) -> str:
    weights = sum(layer.weights.size for layer in working.run.layers)
    if max(working.sizes) > _MAX_WIDTH or weights > _MAX_WEIGHTS:
        raise ValueError(
            f"The stepper shows at most {_MAX_WIDTH} inputs or neurons in a layer and "
            f"{_MAX_WEIGHTS} weights, but this network has {max(working.sizes)} and {weights}. "
            "Use draw_network, or save the table as .md or .txt."
        )
    steps = [step for section in sections.values() for step in section]
    kinds = ("input", "target")
    given = {used.id: used for step in steps for used in step.uses if used.kind in kinds}
    found = [Frame("Forward", "The sample", _values(given.values(), working), list(given))]
    heaviest = style.largest(layer.weights for layer in working.run.layers)
    scales = {"delta": style.largest(working.run.deltas), "new-weight": heaviest}
    previous = ""
    for heading, section in sections.items():
        phase = heading.removesuffix(" pass")
        if phase != "Forward":
            phase += f", {working.notation.definition}"
        for step in section:
            if step.kind == "output" and step.id.replace("output", "net") == previous:
                found[-1].title = _title(step)  # it shares a frame with its net
            else:
                found.append(Frame(phase, _title(step), []))
            previous = step.id
            _add(step, found[-1], working, scales)
    results = [step for step in steps if step.kind in ("loss", "delta", "new-loss")]
    found.append(Frame("Summary", "The loss and each δ", _values(results, working)))
    brief = Working(working.run, working.notation, min(working.digits, _PICTURE_DIGITS))
    diagram = Diagram(brief, max(working.sizes), len(working.sizes), _COMPUTED, ())
    legend = "An arrow shows its weight, and a ring its neuron's δ. Thicker is larger."
    return frames.fragment(diagram.picture(False).svg, found, legend)


def _title(step: DeltaStep) -> str:
    if step.kind in ("net", "output", "delta"):
        return f"Compute {step.name}"
    return _TITLES.get(step.kind) or f"Update {step.uses[0].name}"


def _values(quantities: Iterable[Quantity], working: Working) -> list[Equation]:
    return [Equation("value", [q.name, text.number(q.value, working.digits)]) for q in quantities]


def _add(step: DeltaStep, frame: Frame, working: Working, scales: dict[str, float]) -> None:
    """Put a step into a frame: its equation, its marks on the picture, and its question."""
    piece = step.id.removeprefix("new-")
    name = step.name.removeprefix("new ") if step.place else step.name
    written = f"{name} = {text.number(step.value, min(working.digits, _PICTURE_DIGITS))}"
    frame.changes.append(change := Change(piece, 0, written, f"{name} = ?"))
    neuron, arrow = "neuron-" + "-".join(map(str, step.place[:2])), piece.replace("weight", "arrow")
    if step.kind in ("delta", "new-weight"):
        stroke = style.stroke(step.value, scales[step.kind])
        change.colour, change.stroke = stroke["color"], stroke | {"penwidth": "1", "style": "solid"}
        frame.changes.append(Change(neuron if step.kind == "delta" else arrow, stroke=stroke))
    frame.active += [piece, neuron] if step.kind.startswith("new-") else [neuron, piece]
    for used in step.uses:
        frame.active += [used.id, used.id.replace("weight", "arrow")]
    frame.rows.append(Equation("step", step.sides()))
    # There is nothing to work out in a copy, nor in a call of the user's own function.
    if step.kind != "new-loss" and step.formula.op not in ("name", "identity", "call"):
        frame.questions.append(_question(step, working))


@np.errstate(all="ignore")
def _evaluated(formula: Formula, numbers: dict[str, float]) -> Numeric:
    """The formula's value, with other `numbers` for some of its quantities, by id."""
    if "quantity" in formula.params:
        return np.float64(numbers.get(formula.params["quantity"].id, formula.data))
    if not formula.args or formula.op == "call":
        return formula.data
    return BUILTINS[formula.op](*(_evaluated(arg, numbers) for arg in formula.args))


def _question(step: DeltaStep, working: Working) -> quiz.Question:
    name, formula, answer, digits = step.name, step.formula, step.value, working.digits
    givens = [Equation("step", [name, step.symbols]), *_values(step.uses, working)]
    slips: quiz.Slips = []

    def without(quantity: Quantity, neutral: float) -> Numeric:
        return _evaluated(formula, {quantity.id: neutral})

    if step.kind.startswith("new-"):
        # A weight may move by less than 1%, and then the old weight would pass for the new one.
        old = step.uses[0]
        name, formula = f"the change of {old.name}", formula - old.symbol
        answer = _evaluated(formula, {old.id: 0})
        slips.append(("That is the new value: give only the change.", step.value))
        factors = (used for used in step.uses if used is not old)
        slips += [(f"You forgot to multiply by {q.name}.", without(q, 1)) for q in factors]
    elif step.kind == "net":
        terms = (used for used in step.uses if used.kind in ("weight", "bias"))
        slips += [(f"The term with {q.name} is missing.", without(q, 0)) for q in terms]
    elif step.kind == "output":
        slips.append(("You forgot the activation function.", step.uses[0].value))
    elif step.kind == "loss" and formula.args[0].equals(0.5):
        slips.append(("You forgot the ½.", 2 * answer))
    elif step.kind == "delta":
        i, j = step.place
        if working.run.layers[i].activations[j] != "identity":
            slope, upstream = formula.args
            if slope.op == "call":  # f′ has no formula here, so its number is given
                written, value = Text()(slope), np.asarray(working.slopes(i))[j]
                givens.append(Equation("value", [written, text.number(value, digits)]))
                formula = (slope := named(written, value)) * upstream
            slips += [(quiz.NO_UPSTREAM, slope.data), (quiz.NO_LOCAL, upstream.data)]
        paths = [used for used in step.uses if used.kind == "delta"]
        slips += [(quiz.MISSING_PATH, without(path, 0)) for path in paths if paths[1:]]
    printed = {used.id: quiz.rounded(used.value, digits) for used in step.uses}
    solution = Equation("step", [name, text.number(answer, digits)])
    return quiz.question(solution, givens, [answer, _evaluated(formula, printed)], slips)

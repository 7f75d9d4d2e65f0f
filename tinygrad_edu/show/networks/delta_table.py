"""`deltas`: the table that students compute by hand, and its working, checked by the engine."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from html import escape
from itertools import chain

import numpy as np

from ... import textbook
from ...engine import ACTIVATIONS, Data, Function
from ...symbolic import named, text
from ...validation import checked_count, checked_number
from .. import documents
from ..documents import Document, Equation, Section
from ..picture import Picture
from . import stepper
from .diagram import Diagram
from .evaluation import Model, to_array
from .notation import Notation, checked_notation, symbols_in_latex
from .sample_pass import SamplePass
from .working import MAX_WIDTH, DeltaStep, Working, WorkingLatex, WorkingText, slope

_LINE = 96  # characters. A longer step has a line for each side
_JACOBIAN = "each output depends on every net, so f′(net) is the Jacobian matrix, transposed"


def deltas(
    net: Model,
    x: Data,
    target: Data,
    loss: Function | None = None,
    *,
    notation: Notation | str | None = None,
    learning_rate: float | None = None,
    update_biases: bool = True,
    digits: int = 6,
    max_neurons: int = 12,
) -> "DeltaTable":
    """Each neuron's net, y and δ = −∂E/∂net, for one sample, with the working. Mind the minus sign.

    `net` is an `nn.MLP`, an `nn.Sequential` or a fitted model. E is ½ Σ (t − y)², or the model's
    own loss, unless `loss(output, target)` gives another. It needs no `backward()` beforehand.
    `notation` is "neurons", "layers" (where δ has no minus sign) or a `Notation`.

    >>> from tinygrad_edu import nn
    >>> from tinygrad_edu.show import deltas
    >>> net = nn.MLP(3, [4, 2], activation="sigmoid", output_activation="sigmoid", rng=0)
    >>> table = deltas(net, [1, 0, 1], [1, 0], notation="neurons")
    >>> [step.symbols for step in table.steps if step.name == "δ₄"], table.difference < 1e-15
    (['a₄(1 − a₄)(w₈₄δ₈ + w₉₄δ₉)'], True)

    With `learning_rate`, the working goes on to each update and the new loss; `net` stays as it
    is. The printed table shows at most `max_neurons` of a layer. The arrays always hold them all.
    """
    max_neurons, digits = checked_count("max_neurons", max_neurons), text.checked_digits(digits)
    if learning_rate is not None:
        checked_number("learning_rate", learning_rate, above=0)
    if x is None or (target is None and loss is None):
        raise ValueError("deltas needs a sample x and its target.")
    working = Working(SamplePass(net, x, target, loss), checked_notation(notation), digits)
    return DeltaTable(working, learning_rate, update_biases, max_neurons)


class DeltaTable(Document):
    """`net`, `output`, `delta` and `recursion` each list one array for each layer.

    `delta` is the engine's, and `recursion` is the δ recursion's. `difference` is the largest
    gap between the two, and `loss` is E. It was made from `weights`, `biases`, `activations`, `x`
    and `target`. With a learning rate, it has `new_weights`, `new_biases` and `new_loss`.
    """

    def __init__(
        self, working: Working, learning_rate: float | None, update_biases: bool, max_neurons: int
    ) -> None:
        run, self.working, self._max_neurons = working.run, working, max_neurons
        self._fits = max(working.sizes) <= min(max_neurons, MAX_WIDTH)  # the working is shown
        self.notation, self.digits = working.notation, working.digits
        self.learning_rate, self.update_biases = learning_rate, update_biases
        self.weights = [layer.weights for layer in run.layers]
        self.biases = [layer.biases for layer in run.layers]
        self.activations = [layer.activation for layer in run.layers]
        self.x, self.target = run.x, run.target
        self.net, self.output, self.loss = run.nets, run.outputs, run.error
        self.delta = [0.0 - self.notation.sign * delta for delta in run.deltas]
        self.recursion = [0.0 - self.notation.sign * delta for delta in _recursion(run)]
        with np.errstate(all="ignore"):
            gaps = np.concatenate(self.delta) - np.concatenate(self.recursion)
        self.difference = float(np.max(np.abs(gaps)))
        if learning_rate is not None:
            self._after = run.after_update(learning_rate, update_biases)
            self.new_weights = [layer.weights for layer in self._after.layers]
            self.new_biases = [layer.biases for layer in self._after.layers]
            self.new_loss = self._after.error

    def replace(
        self,
        *,
        weights: Sequence[Data] | None = None,
        biases: Sequence[Data] | None = None,
        x: Data = None,
        target: Data = None,
    ) -> "DeltaTable":
        """The table of the same network on other numbers. What is not given stays."""
        layers = [
            replace(layer, weights=w, biases=b)
            for layer, w, b in zip(
                self.working.run.layers,
                _shaped_like(self.weights, weights, "weights"),
                _shaped_like(self.biases, biases, "biases"),
                strict=True,
            )
        ]
        x, target = self.x if x is None else x, self.target if target is None else target
        working = Working(self.working.run.again(layers, x, target), self.notation, self.digits)
        return DeltaTable(working, self.learning_rate, self.update_biases, self._max_neurons)

    @property
    def steps(self) -> list[DeltaStep]:
        """Each net and output, the loss, each δ and, with a learning rate, each update."""
        return [step for steps in self.sections.values() for step in steps]

    @cached_property
    def sections(self) -> dict[str, list[DeltaStep]]:
        """The steps, under their headings."""
        working = self.working
        if max(working.sizes) > MAX_WIDTH:
            raise ValueError(
                f"The working is written for layers of at most {MAX_WIDTH} inputs or neurons, but "
                f"one has {max(working.sizes)}. Read .net, .output and .delta instead."
            )
        with np.errstate(all="ignore"):
            found = {"Forward pass": [*working.forward()], "Backward pass": [*working.backward()]}
            if (rate := self.learning_rate) is not None:
                found["Update"] = [*working.updates(rate, self.update_biases, self._after)]
        return found

    def picture(self, hidden: Collection[str] = (), blanks: Collection[str] = ()) -> Picture:
        """The network. `hidden` and `blanks` list kinds, such as "delta", or the ids of steps.

        A hidden number leaves its name, and a blank also a line to write on. Nothing in the
        picture depends on either. In the SVG, each number has its id as a class; a neuron has one
        such as "neuron-0-1", and a weight's arrow one such as "arrow-0-1-0".
        """
        layers = len(self.weights)
        return Diagram(self.working, self._max_neurons, layers, hidden, blanks).picture(False)

    # --- As text ---

    def _shown(self, printer: type[WorkingText] = WorkingText) -> list[Section]:
        write = printer(self.digits)
        return [
            Section.of(title, (Equation("step", step.sides(write)) for step in steps))
            for title, steps in (self.sections if self._fits else {}).items()
        ]

    def _title(self) -> str:
        loss = self.notation.translate(f"E = {self.working.run.loss_name}")
        return f"{self.notation.definition}, where {loss} = {text.number(self.loss, self.digits)}"

    def _notes(self) -> list[str]:
        run, minus, translate = self.working.run, self.notation.sign < 0, self.notation.translate
        error, in_loss = "t − y" if minus else "y − t", run.layers[-1].in_loss
        sent = run.gradient(run.nodes[-1][1])
        if run.targets is None or not np.allclose(sent, run.outputs[-1] - run.targets, atol=1e-14):
            error = f"{'−' if minus else ''}∂E/∂{'net' if in_loss else 'y'}"
        delta = f"y = {in_loss}(net), and δ = {error}" if in_loss else f"δ = f′(net) ({error})"
        notes = [translate(f"Output layer: {delta}")]
        if run.layers[1:]:
            recursion = translate(f"δ = f′(net) Σₖ {self.notation.letter('delta')}ₖ")
            weight = self.notation.letter("weight")
            notes.append(f"Hidden layer: {recursion} {weight}ₖ, over the next layer's neurons")
        with_slopes = run.layers[:-1] if in_loss else run.layers
        layers = {name: i for i, layer in enumerate(with_slopes) for name in layer.activations}
        for name, i in layers.items():
            words = _JACOBIAN if self.working.slopes(i) is None else _slope_in_words(name)
            notes.append(f"For {text.printable(name)}, {translate(words)}")
        return [*notes, *self._remarks()]

    def _remarks(self) -> list[str]:
        remarks = [f"The two δ columns differ by at most {text.number(self.difference, 2)}"]
        if not self._fits:
            most = min(self._max_neurons, MAX_WIDTH)
            remarks.append(f"The working is left out, because a layer is wider than {most}")
            if self.learning_rate is not None:
                new = text.number(self.new_loss, self.digits)
                remarks.append(f"After one update, {self.notation.letter('loss')} = {new}")
        return remarks

    def _rows(self) -> list[list[str]]:
        """The headings, and a row for each neuron."""
        headings = ["layer", "neuron", "net", "y", "δ (engine)", "δ (recursion)"]
        rows = [[self.notation.translate(heading) for heading in headings]]
        columns = zip(self.net, self.output, self.delta, self.recursion, strict=True)
        for i, table in enumerate(map(np.column_stack, columns)):
            layer = str(i + self.notation.first)
            for j, numbers in enumerate(table[: self._max_neurons]):
                cells = [f"{x + 0.0:.{self.digits}g}" for x in numbers]
                rows.append([layer, str(self.working.neuron_number(i, j)), *cells])
            if (rest := len(table) - self._max_neurons) > 0:
                rows.append([layer, f"{rest} more", *"⋮⋮⋮⋮"])
        return rows

    def __repr__(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)
        working = documents.as_text(self._shown(), _LINE)
        return "\n\n".join(filter(None, [self._title(), working, table, "\n".join(self._notes())]))

    @property
    def markdown(self) -> str:
        headings, *rows = self._rows()
        rows = [[*map(text.markdown, headings)], ["--:"] * len(headings), *rows]
        table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        notes = "".join(f"- {text.markdown(note)}\n" for note in self._notes())
        working = documents.as_markdown(self._shown())
        return "\n".join([text.markdown(self._title()) + "\n", working, table, notes])

    def _repr_html_(self) -> str:
        def tagged(tag: str, items: Iterable[object]) -> str:
            return "".join(f"<{tag}>{escape(str(item))}</{tag}>" for item in items)

        headings, *rows = self._rows()
        working = (
            f"<h4>{section.title}</h4>{tagged('div', chain(*section.items))}"
            for section in self._shown()
        )
        body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows)
        return (  # the classes keep a notebook from typesetting a label such as $x$
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{tagged("b", [self._title()])}</p>'
            f"{''.join(working)}<table><thead><tr>{tagged('th', headings)}</tr></thead>"
            f"<tbody>{body}</tbody></table>{tagged('div', self._notes())}</div>"
        )

    @property
    def latex(self) -> str:
        """The working, or the table if a layer is too wide, for a document that uses amsmath."""
        lines = [rf"\noindent Here ${symbols_in_latex(self.notation.definition)}$."]
        if self._fits:
            return "\n".join([*lines, documents.as_latex(self._shown(WorkingLatex))])
        headings, *body = self._rows()
        cells = [[f"${symbols_in_latex(h)}$".replace(" ", "~") for h in headings], *body]
        rows = " \\\\\n".join(map(" & ".join, cells)).replace("⋮", r"$\vdots$")
        lines += ["", r"\begin{tabular}{rrrrrr}", rows, r"\end{tabular}", ""]
        lines += [text.latex(remark) + "." for remark in self._remarks()[1:]]
        return "\n".join(lines) + "\n"

    @property
    def html(self) -> str:
        """The stepper, to paste into a page. `save` writes a whole page."""
        return stepper.fragment(self.working, self.sections)


def _shaped_like(old: list, given: Sequence[Data] | None, name: str) -> list:
    new = old if given is None else [None if data is None else to_array(data) for data in given]
    shapes, new_shapes = ([getattr(a, "shape", None) for a in arrays] for arrays in (old, new))
    if new_shapes != shapes:
        raise ValueError(f"{name} must list an array for each layer, of the shapes {shapes}.")
    return new


def _slope_in_words(activation: str) -> str:
    """The op's own rule, written with net and y = f(net)."""
    if activation not in ACTIVATIONS:
        return "f′(net) = 1" if activation == "identity" else "f′(net) comes from the engine"
    return f"f′(net) = {WorkingText()(slope(activation, named('net', 1.0), named('y', 0.5)))}"


@np.errstate(all="ignore")
def _recursion(run: SamplePass) -> list[np.ndarray]:
    """δ from the last layer to the first, with no use of the engine's δs."""
    if run.loss is None:
        error = to_array(run.target).ravel() - run.outputs[-1]  # t − y
    else:
        error = -run.gradient(run.nodes[-1][1])
    found: list[np.ndarray] = []
    for i, layer in reversed(list(enumerate(run.layers))):
        # A closed form of f′ is a stronger check than the activation's own rule.
        closed_form = getattr(textbook, f"{layer.activation}_derivative", None)
        if closed_form and not layer.in_loss:
            found.insert(0, closed_form(run.nets[i]) * error)
        else:
            found.insert(0, run.through_activation(i, error))
        error = found[0] @ layer.weights  # Σₖ δₖ wₖⱼ
    return found

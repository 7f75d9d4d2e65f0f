"""`deltas`: the table that students compute by hand, checked against the engine."""

import html

import numpy as np

from ... import textbook
from ...engine import ACTIVATIONS, Function, Value, gradients, order, recording
from ...nn import positive_count
from ...symbolic import Text, edges, named, text
from .evaluation import Data, Model, to_array
from .sample_pass import SIGN, Layer, SamplePass

_HEADINGS = ["layer", "neuron", "net", "y", "δ (engine)", "δ (recursion)"]


def deltas(
    net: Model,
    x: Data,
    target: Data,
    loss: Function | None = None,
    *,
    digits: int = 6,
    max_neurons: int = 12,
) -> "DeltaTable":
    """Each neuron's net, y and δ = −∂E/∂net, for one sample. Mind the minus sign.

    `net` is an `nn.MLP`, an `nn.Sequential` or a fitted model. E is ½ Σ (t − y)², or the model's
    own loss, unless `loss(output, target)` gives another. It needs no `backward()` beforehand.

    >>> from tinygrad_edu import nn
    >>> from tinygrad_edu.show import deltas
    >>> net = nn.MLP(2, [2, 1], activation="sigmoid", output_activation="sigmoid", rng=0)
    >>> table = deltas(net, [1, 0], [1])
    >>> [delta.shape for delta in table.delta], table.difference < 1e-15
    ([(2,), (1,)], True)

    The printed table shows at most `max_neurons` of a layer. The arrays always hold them all.
    """
    max_neurons, digits = positive_count("max_neurons", max_neurons), text.checked_digits(digits)
    return DeltaTable(SamplePass(net, x, target, loss), digits, max_neurons)


class DeltaTable:
    """`net`, `output`, `delta` and `recursion` each list one array for each layer.

    `delta` is the engine's, and `recursion` is the δ recursion's. `difference` is the largest
    gap between the two, and `loss` is E.
    """

    def __init__(self, run: SamplePass, digits: int, max_neurons: int) -> None:
        self.net, self.output, self.delta = run.nets, run.outputs, run.deltas
        self.loss, self.recursion = run.error, _recursion(run)
        with np.errstate(all="ignore"):
            gaps = np.concatenate(self.delta) - np.concatenate(self.recursion)
        self.difference = float(np.max(np.abs(gaps)))
        self._digits, self._max_neurons = digits, max_neurons
        self._title = f"{SIGN}, where E = {run.loss_name} = {text.number(run.error, digits)}"
        error = "(t − y)" if run.loss is None else "(−∂E/∂y)"
        self._notes = [f"Output layer: δ = f′(net) {error}"]
        if run.layers[1:]:
            self._notes.append("Hidden layer: δ = f′(net) Σₖ δₖ wₖ, over the next layer's neurons")
        for name in dict.fromkeys(name for layer in run.layers for name in layer.activations):
            self._notes.append(f"For {text.printable(name)}, f′(net) {_slope_in_words(name)}")
        self._notes.append(f"The two δ columns differ by at most {text.number(self.difference, 2)}")

    def _rows(self) -> list[list[str]]:
        rows = []
        columns = zip(self.net, self.output, self.delta, self.recursion, strict=True)
        for layer, table in enumerate(map(np.column_stack, columns)):
            for neuron, numbers in enumerate(table[: self._max_neurons]):
                cells = [f"{x + 0.0:.{self._digits}g}" for x in numbers]
                rows.append([str(layer), str(neuron), *cells])
            if (rest := len(table) - self._max_neurons) > 0:
                rows.append([str(layer), f"{rest} more", *"⋮⋮⋮⋮"])
        return rows

    def __repr__(self) -> str:
        rows = [_HEADINGS, *self._rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        return "\n".join([self._title, "", *lines, "", *self._notes])

    @property
    def markdown(self) -> str:
        rows = [_HEADINGS, ["--:"] * len(_HEADINGS), *self._rows()]
        lines = [f"| {' | '.join(row)} |" for row in rows]
        notes = [f"- {text.markdown(note)}" for note in self._notes]
        return "\n".join([text.markdown(self._title), "", *lines, "", *notes, ""])

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"

        body = "".join(row(cells, "td") for cells in self._rows())
        return (
            f"<p><b>{html.escape(self._title)}</b></p>"
            f"<table><thead>{row(_HEADINGS, 'th')}</thead><tbody>{body}</tbody></table>"
            f"<p>{'<br>'.join(map(html.escape, self._notes))}</p>"
        )


def _slope_in_words(activation: str) -> str:
    """The op's own rule, written with net and y = f(net)."""
    if activation not in ACTIVATIONS:
        return "= 1" if activation == "identity" else "comes from the engine"
    with recording(True):
        y = ACTIVATIONS[activation](Value(1.0))
    rule = edges.rule_formula(y, 0, lambda node, x: named("y" if node is y else "net", x), None)
    return f"= {Text()(rule)}".replace("·(", "(")


@np.errstate(all="ignore")
def _recursion(run: SamplePass) -> list[np.ndarray]:
    """δ from the last layer to the first, with no use of the engine's δs."""
    if run.loss is None:
        error = to_array(run.target).ravel() - run.outputs[-1]  # t − y
    else:
        error = -run.gradient(run.layers[-1].output)
    found: list[np.ndarray] = []
    for layer in reversed(run.layers):
        found.insert(0, _through_activation(layer, error) + 0.0)
        error = found[0] @ layer.weights  # Σₖ δₖ wₖⱼ
    return found


def _through_activation(layer: Layer, error: np.ndarray) -> np.ndarray:
    """f′(net) × error, by the activation's own rule. A closed form is a stronger check."""
    if closed_form := getattr(textbook, f"{layer.activation}_derivative", None):
        return closed_form(to_array(layer.net)) * error
    nodes = order(layer.output, lambda node: () if node is layer.net else node.sources)
    totals = gradients(nodes, error.reshape(layer.output.shape))
    return to_array(totals.get(layer.net, np.zeros(layer.net.shape)))

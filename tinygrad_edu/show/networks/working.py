"""Backpropagation as it is worked by hand: a formula for each net, output, δ and update."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain

import numpy as np

from ...engine import ACTIVATIONS, Value, ops, recording
from ...symbolic import PRODUCT, Formula, Latex, Printed, Text, as_written, call, edges, text
from .notation import Notation, symbols_in_latex
from .sample_pass import SQUARED_ERROR, SamplePass

MAX_WIDTH = 100  # of a layer whose working is written out

_times = partial(as_written, "mul")  # a factor of 1 is part of the working


@dataclass(frozen=True, eq=False)
class Quantity:
    """One number of a pass. Its `kind` is a field of `Notation`, and every neuron has an "output".

    Its `place` is (layer, neuron) or, for a weight, (layer, neuron, source), counted from 0. The
    inputs are layer −1. The loss and the learning rate have no place.
    """

    kind: str
    place: tuple[int, ...]
    name: str
    tex: str
    value: float

    @property
    def id(self) -> str:
        """Such as "delta-0-1" or "input-2". In a picture it is the class of this number."""
        return "-".join([self.kind, *(str(i) for i in self.place if i >= 0)])

    @property
    def symbol(self) -> Formula:
        return Formula("name", (), self.value, name=self.name, tex=self.tex, quantity=self)


@dataclass(frozen=True, eq=False, repr=False)
class DeltaStep(Quantity):
    """A quantity with its formula. An update's kind is "new-weight", "new-bias" or "new-loss"."""

    formula: Formula
    digits: int

    @property
    def symbols(self) -> str:
        return WorkingText(self.digits)(self.formula)

    @property
    def numbers(self) -> str:
        return WorkingText(self.digits).with_values(self.formula)

    @property
    def uses(self) -> list[Quantity]:
        """The quantities in the formula, each once."""
        quantities = (part.params["quantity"] for part in self.formula.named_parts())
        return list({used.id: used for used in quantities}.values())

    def sides(self, write: Text | None = None) -> list[str]:
        """The name, the formula, the formula with numbers, and the result. None comes twice."""
        write = write or WorkingText(self.digits)
        sides = [write(self.symbol), write(self.formula), write.with_values(self.formula)]
        return list(dict.fromkeys([*sides, write.numbers(self.value)]))

    def __repr__(self) -> str:
        return " = ".join(self.sides())


class WorkingText(Text):
    """Symbols are multiplied by standing side by side, as in a₄(1 − a₄)."""

    half, dot = "½", "·"

    def printed(self, formula: Formula) -> Printed:
        args = formula.args
        if formula.equals(0.5):
            return Printed(self.half)
        if formula.op == "pow" and "^" in args[0].params.get("tex", "") and not self.values:
            bracketed = Formula("terms", args[:1], 0)  # (a²₁)², where the first ² is the layer
            return super().printed(Formula("pow", [bracketed, args[1]], 0))
        if formula.op != "mul":
            return super().printed(formula)
        left, right = (self(factor, PRODUCT) for factor in args)
        is_label = args[1].params.get("tex", "").startswith(r"\text")
        if (self.values and left != self.half) or is_label or right[0].isdigit():
            return Printed(f"{left} {self.dot} {right}", PRODUCT)
        gap = " " if re.match(r"[A-Za-z]{2}|\\", right) else ""
        return Printed(left + gap + right, PRODUCT)


class WorkingLatex(WorkingText, Latex):
    half, dot = r"\tfrac{1}{2}", r"\cdot"

    def brackets(self, inside: str) -> str:
        """TeX breaks no line between \\left and \\right, so only a fraction gets them."""
        return super().brackets(inside) if r"\frac" in inside else f"({inside})"

    def function(self, name: str) -> str:
        return rf"\mathop{{{{}}{symbols_in_latex(name)}}}\nolimits"


class Working:
    """The quantities of a pass, under the names of a notation, and the steps that compute them."""

    def __init__(self, run: SamplePass, notation: Notation, digits: int) -> None:
        self.run, self.notation, self.digits = run, notation, digits
        self.last = len(run.layers) - 1
        self.sizes = [len(run.x), *map(len, run.nets)]

    def quantity(self, kind: str, *place: int) -> Quantity:
        if not place:
            return Quantity(kind, (), *self.notation.name(kind), self.run.error)
        run, (i, j, *source) = self.run, place
        if i < 0:
            label = text.printable(run.labels[j])
            own = (label, rf"\text{{{text.latex(label)}}}")
            names = own if label else self.notation.name("input", **self.indices(i, j))
            return Quantity("input", place, *names, float(run.x[j]))
        layer = run.layers[i]
        rows = {
            "weight": layer.weights,
            "bias": layer.biases,
            "net": run.nets[i],
            "output": run.outputs[i],
            "delta": 0.0 - self.notation.sign * run.deltas[i],
            "target": run.targets,
        }
        template = "hidden" if kind == "output" and i < self.last else kind
        names = self.notation.name(template, **self.indices(*place))
        return Quantity(kind, place, *names, float(np.asarray(rows[kind])[(j, *source)]))

    def indices(self, i: int, j: int, k: int = 0) -> dict[str, int]:
        places = dict(l=i, j=j, k=k, n=sum(self.sizes[: i + 1]) + j, m=sum(self.sizes[:i]) + k)
        return {field: place + self.notation.first for field, place in places.items()}

    def neuron_number(self, i: int, j: int) -> int:
        return self.indices(i, j)["n" if "{n}" in self.notation.net else "j"]

    def symbol(self, kind: str, *place: int) -> Formula:
        return self.quantity(kind, *place).symbol

    def step(self, quantity: Quantity, formula: Formula) -> DeltaStep:
        return DeltaStep(**vars(quantity), formula=formula, digits=self.digits)

    # --- Forward ---

    def forward(self) -> Iterator[DeltaStep]:
        for i in range(self.last + 1):
            neurons = range(self.sizes[i + 1])
            # As in a softmax, an output may need all nets of its layer.
            mixes = self.slopes(i) is None or self.run.layers[i].in_loss == "softmax"
            nets = [self.net(i, j) for j in neurons]
            outputs = [self.output(i, j, mixes) for j in neurons]
            yield from chain(nets, outputs) if mixes else chain(*zip(nets, outputs, strict=True))
        yield self.step(self.quantity("loss"), self.loss()[0])

    def net(self, i: int, j: int) -> DeltaStep:
        inputs = enumerate(self.all("output", i - 1))
        terms = [_times(self.symbol("weight", i, j, k), x) for k, x in inputs]
        if self.run.layers[i].biases is not None:
            terms.append(self.symbol("bias", i, j))
        return self.step(self.quantity("net", i, j), _sum(terms))

    def output(self, i: int, j: int, mixes: bool) -> DeltaStep:
        layer, net, y = self.run.layers[i], self.symbol("net", i, j), self.quantity("output", i, j)
        activation = layer.in_loss or layer.activations[j]
        if activation == "identity":
            formula = net
        elif activation in ACTIVATIONS:
            formula = Formula(activation, [net], y.value)
        elif layer.in_loss:
            formula = net.exp() / _sum([other.exp() for other in self.all("net", i)])
        elif mixes:
            formula = call(activation + text.subscript(j + 1), self.all("net", i), y.value)
        else:
            formula = call(activation, [net], y.value)
        return self.step(y, formula)

    def all(self, kind: str, i: int) -> list[Formula]:
        return [self.symbol(kind, i, j) for j in range(self.sizes[i + 1])]

    def loss(self) -> tuple[Formula, list[Formula]]:
        """E, and sign × its derivative by each y or, if the loss takes those, by each net.

        A closed form is used only if the engine agrees.
        """
        run, sign = self.run, self.notation.sign
        outputs = self.all("net" if run.layers[-1].in_loss else "output", self.last)
        slopes = sign * run.gradient(run.nodes[-1][1])
        if (closed := self.closed_form()) is not None:
            found = [closed[0].data, *(error.data for error in closed[1])]
            if np.allclose(found, [run.error, *slopes], rtol=1e-9, atol=1e-12):
                return closed
        loss, errors = self.symbol("loss").params, []
        for j, y in enumerate(outputs):
            name = f"∂{loss['name']}/∂{y.params['name']}"
            tex = rf"\frac{{\partial {loss['tex']}}}{{\partial {y.params['tex']}}}"
            if sign < 0:
                name, tex = f"−{name}", f"-{tex}"
            tex = rf"\left({tex}\right)"
            errors.append(Quantity("error", (self.last, j), name, tex, slopes[j]).symbol)
        name = run.loss_name if run.loss_name.isidentifier() else "loss"
        return call(name, outputs, run.error), errors

    def closed_form(self) -> tuple[Formula, list[Formula]] | None:
        run, in_loss = self.run, self.run.layers[-1].in_loss
        if run.targets is None:
            return None
        targets, outputs, nets = (self.all(kind, self.last) for kind in ("target", "output", "net"))
        pairs = list(zip(targets, outputs, strict=True))
        errors = [t - y if self.notation.sign < 0 else y - t for t, y in pairs]
        if run.loss_name == SQUARED_ERROR:
            return 0.5 * _sum([(t - y) ** 2 for t, y in pairs]), errors
        if in_loss == "step":
            return _sum([(y - t) * net for (t, y), net in zip(pairs, nets, strict=True)]), errors
        if in_loss == "softmax":
            return -_sum([t * y.log() for t, y in pairs if t.data]), errors
        if len(pairs) == 1 and (in_loss or run.loss_name == "binary_cross_entropy"):
            ((t, y),) = pairs
            errors = errors if in_loss else [errors[0] / (y * (1 - y))]
            return -(t * y.log() + (1 - t) * (1 - y).log()), errors
        return None

    # --- Backward ---

    def slopes(self, i: int) -> np.ndarray | None:
        """f′(net) of each neuron. None if an output depends on other neurons, as in softmax."""
        probe = np.linspace(2, 3, self.sizes[i + 1])
        slopes = self.run.through_activation(i, np.ones_like(probe))
        agree = np.allclose(self.run.through_activation(i, probe), probe * slopes, 1e-9, 0, True)
        return slopes if agree else None

    def local_derivatives(self, write: Text) -> Iterator[DeltaStep]:
        """∂y/∂net of each neuron that has one of our activations."""
        for i, layer in enumerate(self.run.layers):
            for j, activation in enumerate(layer.activations):
                if activation in ACTIVATIONS:
                    net, y = self.symbol("net", i, j), self.symbol("output", i, j)
                    name, formula = write.partial(y, net), slope(activation, net, y)
                    yield self.step(Quantity("local", (i, j), name, name, formula.data), formula)

    def backward(self) -> Iterator[DeltaStep]:
        """Each δ is a product of the activation's slope and the error that reaches the neuron."""
        errors = self.loss()[1]
        for i, layer in reversed(list(enumerate(self.run.layers))):
            slopes = self.slopes(i)
            for j, activation in enumerate(layer.activations):
                net, delta = self.symbol("net", i, j), self.quantity("delta", i, j)
                if i < self.last:
                    after = enumerate(self.all("delta", i + 1))
                    error = _sum([_times(self.symbol("weight", i + 1, k, j), d) for k, d in after])
                else:
                    error = errors[j]
                if slopes is None:  # no formula of one neuron gives it
                    formula = delta.symbol
                elif activation in ACTIVATIONS:
                    formula = _times(slope(activation, net, self.symbol("output", i, j)), error)
                elif activation == "identity":
                    formula = error
                else:
                    name = f"({activation})" if "∘" in activation else activation
                    formula = _times(call(f"{name}′", [net], slopes[j]), error)
                yield self.step(delta, formula)

    def updates(self, learning_rate: float, biases: bool, after: SamplePass) -> Iterator[DeltaStep]:
        rate = Quantity("learning_rate", (), *self.notation.name("learning_rate"), learning_rate)
        new = Working(after, self.notation, self.digits)
        for i in reversed(range(self.last + 1)):
            weights_move, biases_move = self.run.trained(i)
            for j, delta in enumerate(self.all("delta", i)):
                size = _times(rate.symbol, delta)
                changes: dict[tuple, Formula] = {
                    ("weight", i, j, k): _times(size, x)
                    for k, x in enumerate(self.all("output", i - 1))
                    if weights_move[j, k]
                }
                if biases and len(biases_move) and biases_move[j]:
                    changes["bias", i, j] = size
                for key, change in changes.items():
                    old = self.symbol(*key)
                    formula = old + change if self.notation.sign < 0 else old - change
                    yield self.step(_new(new.quantity(*key)), formula)
        yield self.step(_new(new.quantity("loss")), _renamed(new.loss()[0]))


def slope(activation: str, net: Formula, y: Formula) -> Formula:
    """f′(net), by the op's own rule."""
    with recording(True):
        node = ACTIVATIONS[activation](Value(float(net.data)))
    return edges.rule_formula(node, 0, lambda given, _: y if given is node else net, None)


def _new(old: Quantity) -> Quantity:
    names = f"new {old.name}", rf"\text{{new }}{old.tex}"
    return Quantity(f"new-{old.kind}", old.place, *names, old.value)


def _renamed(formula: Formula) -> Formula:
    """The loss after the update: its outputs are new ones, and its targets are the same."""
    if (old := formula.params.get("quantity")) and old.kind != "target":
        return _new(old).symbol
    return Formula(formula.op, [*map(_renamed, formula.args)], formula.data, **formula.params)


def _sum(terms: Sequence[Formula]) -> Formula:
    return reduce(ops.add, terms)

"""A problem that is a δ table: its network gets new weights, and a new sample."""

from collections.abc import Collection, Iterator

import numpy as np

from ... import nn
from ...engine import Numeric
from ..documents import Equation, Section
from ..networks import KINDS, DeltaTable, WorkingLatex, WorkingText, symbols_in_latex
from ..picture import Picture
from .exercise import GRADIENTS, LOCAL, UPDATE, VALUES, Exercise, Numbers, as_printed, rounding

MAX_WEIGHTS = 40
_PARTS = ("weights", "biases", "x", "target")
_ASKED = {VALUES: ("net", "output", "loss"), GRADIENTS: ("delta",)}


class NetworkProblem:
    targets = (("target",),)

    def __init__(self, table: DeltaTable, keep: Collection[str]) -> None:
        if any(not isinstance(part, str) or part not in _PARTS for part in keep):
            raise ValueError(f"For a delta table, keep lists some of {_PARTS}.")
        if sum(weights.size for weights in table.weights) > MAX_WEIGHTS:
            raise ValueError(f"A worksheet takes at most {MAX_WEIGHTS} weights. Use fewer neurons.")
        run = table.working.run
        self.functions = [function for layer in run.layers for function in layer.functions]
        if any(isinstance(f, nn.Dropout) and f.training for f in self.functions):
            raise ValueError("A sheet cannot give dropout's random mask. Call net.eval() first.")
        if run.loss_name == "the loss":
            raise ValueError("A sheet must name its loss. Define it with def, or use one from nn.")
        self.table, self.learning_rate = table, table.learning_rate
        parts: dict[tuple, Numeric] = {("x",): table.x, ("target",): run.targets}
        for i, (weights, biases) in enumerate(zip(table.weights, table.biases, strict=True)):
            parts |= {("weights", i): weights, ("biases", i): biases}
        parts = {name: as_printed(data) for name, data in parts.items() if data is not None}
        self.kept = {name: data for name, data in parts.items() if name[0] in keep}
        self.numbers = {name: data for name, data in parts.items() if name[0] not in keep}

    def variant(self, numbers: Numbers) -> DeltaTable:
        table, run, numbers = self.table, self.table.working.run, self.kept | numbers
        target: Numeric = numbers.get(("target",))
        if target is not None and (run.classes is not None or run.loss is nn.cross_entropy):
            position = int(target[0]) if len(target) == 1 else int(target.argmax())
            if run.classes is not None:
                target = run.model.classes_[position]
            elif np.size(table.target) == 1:
                target = position
        return table.replace(
            weights=[numbers["weights", i] for i in range(len(table.weights))],
            biases=[numbers.get(("biases", i)) for i in range(len(table.biases))],
            x=numbers["x",],
            target=target,
        )

    def results(self, numbers: Numbers) -> tuple[list[Numeric], list[Numeric]]:
        table = self.variant(numbers)
        values = [*table.net, *table.output, table.loss]
        if self.learning_rate is not None:
            values += [*table.new_weights, *(b for b in table.new_biases if b is not None)]
        return values, table.delta

    def exercise(self, numbers: Numbers, latex: bool) -> Exercise:
        table, write = self.variant(numbers), rounding(WorkingLatex if latex else WorkingText)

        def of_kinds(*kinds: str) -> list[Equation]:
            return [Equation("value", s.sides(write)) for s in table.steps if s.kind in kinds]

        def formulas_of(*kinds: str) -> list[Equation]:
            return [Equation("value", equation.sides[:2]) for equation in of_kinds(*kinds)]

        local = [Equation("value", s.sides(write)) for s in table.working.local_derivatives(write)]
        found = {VALUES: of_kinds(*_ASKED[VALUES]), LOCAL: local}
        found |= {GRADIENTS: of_kinds("delta"), UPDATE: of_kinds("new-weight", "new-bias")}
        run, last = table.working.run, table.working.last
        used = {quantity.id: quantity for step in table.steps for quantity in step.uses}
        for j in range(0 if run.targets is None else len(run.targets)):
            used[f"target-{last}-{j}"] = table.working.quantity("target", last, j)
        given = [
            Equation("value", [write(quantity.symbol), write.numbers(quantity.value)])
            for kind in ("input", "target", "weight", "bias", "learning_rate")
            for quantity in used.values()
            if quantity.kind == kind
        ]
        given += [
            Equation("value", [write.words(name), write.numbers(option)])
            for function in self.functions
            if isinstance(function, nn.Activation)
            for name, option in vars(function).items()
            if isinstance(option, float)
        ]
        formulas = formulas_of("output", "loss")
        if table.working.loss()[0].op == "call":  # it has no closed form in these symbols
            formulas[-1].sides[1] = write.words(run.loss_name)
        definition = table.notation.definition
        formulas.append(
            Equation("value", (symbols_in_latex(definition) if latex else definition).split("="))
        )
        titles = ("Forward pass", "Local derivatives", "Backward pass", "Update")
        working = [*map(Section.of, titles, found.values())]
        return Exercise(given, formulas, found, working, drawn=formulas_of("net"))

    def pictures(
        self, numbers: Numbers, shown: Collection[str], blank: Collection[str]
    ) -> Iterator[Picture]:
        """With the numbers and blanks, and then a smaller one with only their names."""
        hidden = [kind for asked, kinds in _ASKED.items() if asked not in shown for kind in kinds]
        blanks = [kind for asked, kinds in _ASKED.items() if asked in blank for kind in kinds]
        table = self.variant(numbers)
        table.working.digits = 5 if shown or self.kept else 3  # fewer digits, larger text
        yield table.picture(hidden, blanks)
        yield table.picture(KINDS)

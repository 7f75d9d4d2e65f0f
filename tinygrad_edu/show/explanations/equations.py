"""Say the forward pass and each backward step as equations, in a given notation."""

import numpy as np

from ...engine import Node, Numeric, leaf_values, order
from ...symbolic import Formula, Names, Text, edges, text
from ..documents import Equation
from .backward_trace import Step


class Wording:
    """The equations of one graph."""

    def __init__(self, root: Node, write: Text) -> None:
        self.root, self.write = root, write
        self.graph = {node: edges.inputs(node) for node in order(root, edges.inputs)}
        self.names = Names(self.graph)
        self.values = leaf_values(list(self.graph))

    def name(self, node: Node) -> str:
        return self.write(self.names(node))

    def gradient(self, node: Node) -> str:
        return self.write.partial(self.names(self.root), self.names(node))

    def total(self, step: Step) -> str:
        """The name of the input's gradient after a step. Other paths may still add to it."""
        name = self.gradient(step.input)
        return name + self.write.words(" so far") if step.path < step.paths else name

    def forward(self, node: Node) -> Equation:
        """y = σ(net) = σ(1) = 0.7311"""
        if node.op is None:
            return Equation("value", [self.name(node), self.write.numbers(self.values[node])])
        formula = edges.forward_formula(node, self.names)
        return Equation("value", [self.name(node), *self._worked(formula, node.result)])

    def result(self, node: Node, gradient: Numeric) -> Equation:
        """∂y/∂x = 6"""
        return Equation("gradient", [self.gradient(node), self.write.numbers(gradient)])

    def _worked(self, formula: Formula, result: Numeric) -> list[str]:
        substituted = [] if np.shape(result) else [self.write.with_values(formula)]
        return [self.write(formula), *substituted, self.write.numbers(result)]

    def backward(self, step: Step) -> list[Equation]:
        write, local = self.write, step.local
        equations = self._by_rule(step) if local is None else self._by_product(step, local)
        if step.paths > 1:
            sides = [self.total(step), write.numbers(step.total), write.numbers(step.total)]
            if step.previous is not None:
                sides[1] = f"{write.numbers(step.previous)} + {write.factor(step.contribution)}"
            equations.append(Equation("total", _without_shapes(sides, step.total)))
        return equations

    def _by_product(self, step: Step, local: Numeric) -> list[Equation]:
        write, node = self.write, step.node
        partial = write.partial(self.names(node), self.names(step.input))
        if sum(source is step.input for source in node.sources) > 1:  # as in x·x
            partial += write.words(f" (operand {step.position + 1})")
        formula = edges.rule_formula(node, step.position, self.names, None)
        if np.size(local) and formula.op == "number":  # the same for every element
            local = np.ravel(local)[0]
        symbols = f"{self.gradient(node)} {write.times} {partial}"
        product = f"{write.numbers(step.upstream)} {write.times} {write.factor(local)}"
        if step.input.shape != node.shape:  # an input that was broadcast was used many times
            symbols, product = (f"{write.sum} {write.brackets(s)}" for s in (symbols, product))
        sides = [self._share(step), symbols, product, write.numbers(step.contribution)]
        return [
            Equation("local", [partial, *self._worked(formula, local)]),
            Equation("chain", _without_shapes(sides, step.upstream)),
        ]

    def _rule(self, step: Step) -> Formula:
        upstream = Formula("partial", (self.names(self.root), self.names(step.node)), step.upstream)
        return edges.rule_formula(step.node, step.position, self.names, upstream)

    def needed_for(self, step: Step) -> dict[str, Numeric]:
        """The numbers that a step is worked from, by name, where its equations have only names."""
        if step.local is None:
            return {self.write(part): part.data for part in self._rule(step).named_parts()}
        parts = edges.forward_formula(step.node, self.names).named_parts()
        return {self.write(part): part.data for part in parts if step.node.shape}

    def _by_rule(self, step: Step) -> list[Equation]:
        write, formula = self.write, self._rule(step)
        shapes = {write(part): part.shape for part in formula.named_parts()}
        shapes[self.gradient(step.input)] = step.input.shape
        listed = (f"{name}{write.words(f': {shape}')}" for name, shape in shapes.items())
        sides = [self._share(step), write(formula), write.numbers(step.contribution)]
        return [Equation("shapes", [write.words(",  ").join(listed)]), Equation("rule", sides)]

    def _share(self, step: Step) -> str:
        """One path's share of a gradient is not the gradient, so it is not called that."""
        if step.paths == 1:
            return self.gradient(step.input)
        return self.write.words(f"path {step.path} of {step.paths}")


def _without_shapes(sides: list[str], data: Numeric) -> list[str]:
    """Arithmetic on arrays too large to print would only read "shape × shape"."""
    return sides if text.is_small(data) else [*sides[:-2], sides[-1]]

"""`diagnose`: why a loss is NaN, or why it does not fall."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...engine import Node, gradients, order
from ...nn import find_layers
from ..parameters import Parameters, find_parameters
from ..report import Readable, counted, listed
from .finding import Finding
from .gradient_flow import blocking_step, stuck_units, uneven_depth
from .non_finite import first_in_backward, first_in_forward, zero_times_infinity


@dataclass(repr=False)
class Diagnosis(Readable):
    """What `diagnose` found, the most serious first. It is true if the graph is healthy.

    `status` is "healthy", "warning" or "broken". `kind` and `op` are those of the first finding.
    """

    findings: tuple[Finding, ...]
    ops: int

    @property
    def ok(self) -> bool:
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok

    @property
    def kind(self) -> str | None:
        return self.findings[0].kind if self.findings else None

    @property
    def op(self) -> str | None:
        return self.findings[0].op if self.findings else None

    @property
    def status(self) -> str:  # type: ignore[override]
        return "healthy" if self.ok else "broken" if self.kind in ("nan", "inf") else "warning"

    def paragraphs(self) -> list[str]:
        if self.ok:
            return [
                f"HEALTHY: nothing is wrong in this graph of {counted(self.ops, 'op')}.",
                "The loss and its gradients are finite, no layer is saturated or dead, and the "
                "gradient neither vanishes nor explodes with depth.",
            ]
        lines = [f"{self.status.upper()}: {listed(dict.fromkeys(f.kind for f in self.findings))}."]
        for finding in self.findings:
            lines += [" "] * (len(lines) > 1) + finding.paragraphs()
        return lines


def diagnose(loss: Node, parameters: Parameters | None = None) -> Diagnosis:
    """Look through the graph of a loss for what breaks training, and name the remedy.

    It finds the op that first made a NaN or an infinity, forward or backward; a 0 × ∞ that was
    taken as 0; saturated and dead units; gradients that vanish or explode with depth;
    and those of the `parameters` that the loss never reaches. No `.grad` changes.

    >>> from tinygrad_edu import Value, diagnose
    >>> report = diagnose(Value(0.0).sqrt() + 1)
    >>> report.status, report.op
    ('broken', 'sqrt')
    """
    if not isinstance(loss, Node):
        raise TypeError(
            f"diagnose needs the loss as a Value or a Tensor, but got a {type(loss).__name__}. "
            "Pass the node itself: not its .data or .item(), and not the function that makes it."
        )
    names = find_parameters(parameters)
    nodes = order(loss)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        findings = tuple(filter(None, _examine(nodes, names)))
    return Diagnosis(findings, sum(node.op is not None for node in nodes))


def _examine(nodes: Sequence[Node], names: dict[Node, str]) -> Iterator[Finding | None]:
    loss = nodes[-1]
    yield (broken := first_in_forward(nodes))
    totals = {}
    if loss.op is None and loss not in names:
        yield Finding(
            "no graph",
            loss,
            "The loss has no graph behind it, so no gradient can flow.",
            "Compute it outside no_grad(), from Values or from Tensors with requires_grad=True, "
            "and without .data, .item() or .detach().",
        )
    elif not broken:  # after a NaN in the forward pass, the gradients say nothing more
        totals = gradients(nodes, np.ones(loss.shape)[()])
        yield (broken := first_in_backward(nodes, totals))
        yield None if broken else zero_times_infinity(nodes, totals)
        layers = find_layers(nodes)
        yield from (stuck := list(stuck_units(layers, totals)))
        yield uneven_depth(layers, totals)
        if not stuck and not broken:
            yield blocking_step(nodes, totals)

    reached = set(nodes)
    if missed := [node for node in names if node not in reached]:
        yield Finding(
            "unreached",
            missed[0],
            f"The loss never reaches {len(missed):,} of {counted(len(names), 'parameter')}: "
            f"{listed(names[node] for node in missed)}.",
            "They will not learn. Look for a layer that is not called, requires_grad=False, or a "
            ".detach(), .data or no_grad() on the way.",
        )

"""`diagnose`: why a loss is NaN, or why it does not fall."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...engine import Node, along_mixed_edge, gradients, quietly
from ...optim import Optimizer
from ...phrases import counted, listed
from ..parameters import Parameters, named_parameters
from ..report import Readable
from .activations import find_activations
from .broadcasting import broadcast, label_broadcast
from .finding import Finding
from .gradient_flow import blocking_step, faulty_layers
from .graph import LossGraph
from .non_finite import first_in_backward, first_in_forward, zero_times_infinity
from .updates import TrialStep, can_try, diverged, left_out, stale_gradient
from .wiring import no_activation, output_mistakes

# A cause comes before its symptoms: a diverged network also has dead units, for example.
KINDS = (
    *("nan", "inf", "no graph", "softmax axis", "broadcast", "double activation", "blocked"),
    *("untrained", "unreached", "stale gradient", "symmetric", "diverged", "no activation"),
    *("saturated", "dead", "vanishing", "exploding", "learning rate", "zero times infinity"),
)


@dataclass(repr=False)
class Diagnosis(Readable):
    """What `diagnose` found, the likeliest cause first. It is true if it found nothing.

    `status` is "healthy", "warning" or "broken". `kind` and `op` are those of the first finding.
    """

    findings: tuple[Finding, ...]
    ops: int
    notes: tuple[str, ...] = ()  # what was checked, and what was not

    @property
    def kind(self) -> str | None:
        return self.findings[0].kind if self.findings else None

    @property
    def op(self) -> str | None:
        return self.findings[0].op if self.findings else None

    @property
    def status(self) -> str:  # type: ignore[override]
        if not self.findings:
            return "healthy"
        return "broken" if self.kind in ("nan", "inf") else "warning"

    def paragraphs(self) -> list[str]:
        if self.ok:
            return [
                f"HEALTHY as far as checked, in a graph of {counted(self.ops, 'op')}.",
                *self.notes,
            ]
        lines = [f"{self.status.upper()}: {listed(dict.fromkeys(f.kind for f in self.findings))}."]
        for finding in self.findings:
            lines += [*finding.paragraphs(), " "]
        return lines[:-1]


def diagnose(
    loss: Node, parameters: Parameters | None = None, optimizer: Optimizer | None = None
) -> Diagnosis:
    """Look through the graph of a loss for what breaks training, and name the remedy.

    With `parameters`, it also finds weights that are left out. With `optimizer`, it tries a step
    on copies, to judge the learning rate. Nothing changes: no weight, `.grad` or optimiser state.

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
    if isinstance(parameters, Optimizer) or not isinstance(optimizer, Optimizer | None):
        raise TypeError(
            "Pass the optimiser by keyword, and take it from tinygrad_edu.optim: "
            "diagnose(loss, optimizer=optim.SGD(net.parameters(), lr=0.1))."
        )
    if parameters is None and optimizer is not None:
        parameters = [weight for weight in optimizer.params if weight.requires_grad]
    graph = LossGraph(loss, named_parameters(parameters))
    with quietly():
        findings = [*filter(None, _examine(graph)), *left_out(graph, optimizer)]
        if optimizer and can_try(optimizer) and not any(f.kind in KINDS[:3] for f in findings):
            step = TrialStep(graph, optimizer)
            # Most other faults make the gradient small, and a longer step is no remedy for them.
            if finding := step.too_large() or (None if findings else step.too_small()):
                findings.append(finding)
    findings.sort(key=lambda finding: KINDS.index(finding.kind))
    return Diagnosis(tuple(findings), len(graph.sources), _notes(graph, optimizer))


def _examine(graph: LossGraph) -> Iterator[Finding | None]:
    loss, nodes = graph.loss, graph.nodes
    yield (broken := first_in_forward(nodes))
    has_no_graph = loss.op is None and loss not in graph.parameters
    if has_no_graph:
        yield Finding(
            "no graph",
            loss,
            "The loss has no graph behind it, so no gradient can flow.",
            "Compute it outside no_grad(), from Values or from Tensors with requires_grad=True, "
            "and without .data, .item() or .detach().",
        )
    if has_no_graph or broken:  # after a NaN in the forward pass, gradients say nothing more
        return
    graph.totals = gradients(nodes, np.ones_like(loss.snapshot())[()], along_mixed_edge)
    yield (broken := first_in_backward(nodes, graph.totals))
    activations = find_activations(graph)
    yield from (in_layers := list(filter(None, faulty_layers(graph, activations))))
    yield from output_mistakes(graph, activations)
    yield from (broadcast(graph), label_broadcast(graph), no_activation(graph), diverged(graph))
    if not broken:
        yield from (zero_times_infinity(nodes, graph.totals), stale_gradient(graph))
        yield None if in_layers else blocking_step(graph)


def _notes(graph: LossGraph, optimizer: Optimizer | None) -> tuple[str, ...]:
    """What a report with no finding may claim."""
    checked = [
        "NaN and infinity, divergence, the softmax axis, broadcast targets, doubled or missing "
        "activations, identical, saturated or dead units, vanishing or exploding gradients"
    ]
    skipped = []
    for what, is_checked, how in [
        ("weights left out", bool(graph.parameters), "pass parameters="),
        ("a missing zero_grad", np.any(graph.loss.peek_grad()), "call backward() first"),
        (
            "the learning rate",
            can_try(optimizer),
            "define update()" if optimizer else "pass optimizer=",
        ),
    ]:
        if is_checked:
            checked.append(what)
        else:
            skipped.append(f"{what} ({how})")
    return (
        f"Checked on this batch: {', '.join(checked)}.",
        f"Not checked: {', '.join([*skipped, 'the data and its labels'])}, the size of the "
        "network, and whether the rules of your own ops are right (use gradcheck).",
    )

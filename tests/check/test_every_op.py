"""The verdict on every built-in rule: as it is, and broken in each of the usual ways."""

from collections import Counter

import numpy as np
import pytest

from tests.check.random_graphs import hidden, random_function
from tests.op_cases import CASES
from tinygrad_edu import Value, assert_gradcheck, gradcheck
from tinygrad_edu.engine.graph import order
from tinygrad_edu.engine.op import BUILTINS

MUTATIONS = {
    "sign": ("sign", lambda rule: lambda *args, **params: -rule(*args, **params)),
    "twice": ("factor", lambda rule: lambda *args, **params: 2 * rule(*args, **params)),
    "1% off": ("factor", lambda rule: lambda *args, **params: 1.01 * rule(*args, **params)),
    "no upstream": (
        "missing upstream",
        lambda rule: lambda grad, *args, **params: rule(np.ones_like(grad)[()], *args, **params),
    ),
}
ALWAYS_ZERO = (
    "sign",
    "step",
    "floor",
    "ceil",
    "trunc",
    "rint",
)  # no factor changes a rule that returns 0
RULES = [
    (name, position)
    for name, op in BUILTINS.items()
    for position, rule in enumerate(op.rules)
    if rule is not None and name not in ALWAYS_ZERO
]


def cases_that_run(name, position):
    def runs(node):
        return node.op is BUILTINS[name] and node.sources[position] is not None

    cases = [case for case in CASES if case.op == name]
    graphs = [(case, order(case.f(*case.tensors()))) for case in cases]
    return [
        case
        for case, nodes in graphs
        if any(len(node.sources) > position and runs(node) for node in nodes)
    ]


def break_rule(monkeypatch, name, position, mutate):
    rules = list(BUILTINS[name].rules)
    rules[position] = mutate(rules[position])
    monkeypatch.setattr(BUILTINS[name], "rules", tuple(rules))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_every_op_passes(case):
    assert_gradcheck(case.f, *case.inputs)


@pytest.mark.parametrize("mutation", MUTATIONS)
@pytest.mark.parametrize(("name", "position"), RULES)
def test_a_broken_rule_is_found_in_a_random_graph(monkeypatch, name, position, mutation):
    seed = RULES.index((name, position)) * 4 + list(MUTATIONS).index(mutation)
    cases = cases_that_run(name, position)
    case = cases[seed % len(cases)]
    kind, mutate = MUTATIONS[mutation]
    break_rule(monkeypatch, name, position, mutate)
    report = gradcheck(hidden(case.f, seed), *case.inputs)
    assert (report.status, report.op, report.kind) == ("fail", name, kind), report


@pytest.mark.parametrize("name", ALWAYS_ZERO)
def test_a_flat_op_that_passes_a_gradient_is_found(monkeypatch, name):
    break_rule(monkeypatch, name, 0, lambda rule: lambda grad, out, x: grad)
    report = gradcheck(hidden(BUILTINS[name], 0), [0.3, -1.2])
    assert (report.status, report.op) == ("fail", name)


@pytest.mark.parametrize(("name", "position"), [r for r in RULES if BUILTINS[r[0]].on_floats])
def test_a_broken_rule_is_found_on_values_wherever_it_is_used(monkeypatch, name, position):
    """Even at -50, where it is flat, saturated or undefined, and its mistake changes nothing."""
    op = BUILTINS[name]
    break_rule(monkeypatch, name, position, MUTATIONS["1% off"][1])
    for x in (0.7, -50.0):
        inputs = [Value(x), Value(1.5)][: len(op.rules)]
        report = gradcheck(lambda *v: (op(*v) + op(*v)).tanh(), *inputs)
        assert (report.status, report.op) == ("fail", name), report


def test_a_thousand_correct_graphs():
    verdicts = Counter()
    for seed in range(1000):
        f, point = random_function(seed)
        report = gradcheck(f, *point)
        assert report.status != "fail", f"seed {seed}: {report}"
        verdicts[report.status] += 1
    assert verdicts["inconclusive"] < 10

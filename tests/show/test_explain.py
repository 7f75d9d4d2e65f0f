"""`explain`: its numbers are the engine's, and its formulas are the textbook's."""

import html
import math
import re

import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.show import examples
from tests.show.examples import LABELS, awkward, chain, neuron
from tinygrad_edu import Op, Tensor, Value, concatenate, maximum, nn, stack, where
from tinygrad_edu.engine.graph import order
from tinygrad_edu.show import draw, explain

ON_NUMBERS = [
    lambda a, b: a + b,
    lambda a, b: a - 2 * b,
    lambda a, b: a * b,
    lambda a, b: a / b,
    lambda a, b: a**b,
    lambda a, b: maximum(a, b),
    lambda a, b: a.tanh() + b.sigmoid(),
    lambda a, b: a.relu().sqrt() * b.exp(),
    lambda a, b: a.log() * 0 + abs(b),
]
ON_MATRICES = [
    *ON_NUMBERS,
    lambda a, b: a @ b.T,
    lambda a, b: a.softmax() * b.sum(0),
    lambda a, b: a[[0, 0]] + b[1],
    lambda a, b: where(a > 0, a, b.mean()),
    lambda a, b: concatenate([a, b])[1:3] + stack([a, b]).prod(0),
    lambda a, b: a * nn.cross_entropy(b, [0, 1]) + a.max(1, keepdims=True),
]


@pytest.mark.parametrize("kind", [Value, Tensor])
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 99), program=st.lists(st.tuples(*[st.integers(0, 99)] * 3), max_size=10))
def test_the_totals_are_the_gradients_of_backward(kind, seed, program):
    rng, ops = np.random.default_rng(seed), ON_NUMBERS if kind is Value else ON_MATRICES
    nodes = [
        Value(rng.normal()) if kind is Value else Tensor(rng.normal(size=(2, 2)), True)
        for _ in range(3)
    ]
    with np.errstate(all="ignore"):
        for op, a, b in program:
            nodes.append(ops[op % len(ops)](nodes[a % len(nodes)], nodes[b % len(nodes)]))
        root = stack(nodes).sum() if kind is Tensor else sum(nodes)
    before = examples.state(root)
    explanation = explain(root)
    steps, said = explanation.steps, str(explanation)
    assert examples.state(root) == before and f" {len(steps)}. " in said

    root.backward()
    totals = {}
    with np.errstate(all="ignore"):
        for step in steps:
            np.testing.assert_array_equal(step.upstream, step.node.grad)
            previous = totals.get(step.input, 0)
            rounding = 1e-14 * np.max(np.nan_to_num(np.abs(previous), posinf=0))
            assert np.allclose(step.total, previous + step.contribution, 1e-14, rounding, True)
            totals[step.input] = step.total
            if step.local is not None and step.input.shape == step.node.shape:
                product = step.upstream * step.local
                agrees = np.isclose(product, step.contribution, 1e-12, 1e-300)
                assert (agrees | np.isnan(product)).all()  # the engine lets 0 beat ∞
    assert len(totals) == len(order(root)) - 1
    for node, total in totals.items():
        np.testing.assert_array_equal(total, node.grad)


def test_a_step_reads_upstream_times_local_in_the_users_labels():
    said = str(explain(neuron()))
    assert "y = σ(net) = σ(1) = 0.7311" in said
    assert "∂y/∂net = y·(1 − y) = 0.7311·(1 − 0.7311) = 0.1966" in said
    assert "∂y/∂w1 = ∂y/∂v2 × ∂v2/∂w1 = 0.1966 × (−2) = −0.3932" in said


def test_where_paths_meet_the_total_runs():
    x = Value(3.0, "x")
    said = str(explain(x * x + 2 * x))
    assert "∂out/∂x so far = 2 + 3 = 5" in said and "∂out/∂x = 5 + 3 = 8" in said


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (lambda x: x**2, "2·x"),
        (lambda x: x**-1, "−x⁻²"),
        (lambda x: 3**x, "y·log(3)"),
        (lambda x: 1 / x, "−y/x"),
        (lambda x: x.log(), "1/x"),
        (lambda x: x.sqrt(), "1/(2·y)"),
        (lambda x: x.cos(), "−sin(x)"),
        (lambda x: x.tanh(), "1 − y²"),
        (lambda x: x.relu(), "1{x > 0}"),
        (lambda x: x.softplus(), "σ(x)"),
        (Op("cube", lambda x: x**3, lambda grad, out, x: grad * 3 * x**2), "3·x²"),
        (Op("f", np.sin, lambda grad, out, x: grad * np.cos(x)), "cos(x)"),
        (Op("f", abs, lambda grad, out, x: grad * x if x > 0 else -grad), "x"),
        (Op("f", abs, lambda grad, out, x: grad * scipy.special.erf(x)), "erf(x)"),
        (Op("f", math.sin, lambda grad, out, x: grad * math.cos(x)), "f′(x)"),
    ],
)
def test_the_formula_comes_from_the_ops_own_rule(function, formula):
    y = function(Value(0.5, "x"))
    y.label = "y"
    assert f"∂y/∂x = {formula} = " in str(explain(y))


def test_a_matrix_product_shows_its_rule_and_the_shapes():
    X, W = Tensor(np.ones((50, 4)), True, "X"), Tensor(np.ones((4, 7)), True, "W")
    H = X @ W
    H.label, loss = "H", H.sum()
    loss.label = "L"
    said = str(explain(loss))
    assert "∂L/∂X = (∂L/∂H) @ Wᵀ" in said and "∂L/∂W = Xᵀ @ (∂L/∂H)" in said
    assert "X: (50, 4),  ∂L/∂H: (50, 7),  ∂L/∂W: (4, 7)" in said


def test_the_weight_gradient_of_one_sample_is_an_outer_product():
    said = str(explain(nn.Linear(2, 3)(Tensor([1, 2], label="x")), upstream=[1, 0, 2]))
    assert "∂out/∂weight = (∂out/∂out) ⊗ x = [[1, 2], [0, 0], [2, 4]]" in said


def test_a_broadcast_input_is_said_to_be_summed():
    b = Tensor([1.0], requires_grad=True, label="b")
    assert "Σ ([1, 1] × [2, 3]) = [5]" in str(explain((b * [2, 3]).sum()))


@pytest.mark.parametrize("rule", [lambda grad, out, x: grad[::-1], lambda grad, out, x: x])
def test_a_users_rule_that_is_not_a_product_is_not_called_one(rule):
    y = Op("f", lambda x: x[::-1], rule)(Tensor([1.0, 2.0], requires_grad=True))
    assert explain(y, upstream=[5, 7]).steps[0].local is None


def test_names_never_clash():
    said = str(explain((Value(2.0, "a") * Value(5.0, "a")).exp() * Value(1.0, "v1")))
    assert "v2 = a·a#2" in said and "a#2 = 5" in said


def test_a_label_that_is_an_expression_gets_brackets():
    assert "out = (a+b)·c" in str(explain(Value(1.0, "a+b") * Value(2.0, "c")))


def test_steps_cannot_be_used_to_change_the_graph():
    x = Tensor([1.0, 2.0], requires_grad=True)
    for step in explain((x * x).sum()).steps:
        with pytest.raises(ValueError, match="read-only"):
            step.contribution[0] = 0


def test_labels_stay_text_in_text_and_markdown():
    explanation = explain(awkward())
    assert all(f"  {label} = " in str(explanation) for label in LABELS)
    assert not re.search(r"<|(?<!\\)[|$_~]", explanation.markdown)
    read = html.unescape(re.sub(r"\\(.)", r"\1", explanation.markdown))
    assert all(f"- {label} = " in read for label in LABELS)


def test_labels_are_escaped_in_latex_unless_they_are_maths():
    y = Value(2.0, r"\theta_1") ** 2
    assert r"\text{\textbackslash{}theta\_1}" in explain(y).latex
    assert r"\partial {\theta_1}" in explain(y, math=True).latex
    assert r"${\theta_1} = 2$" in explain(y, math=True).markdown


def test_the_tex_file_typesets(xelatex, tmp_path):
    a = Tensor([[1e-9, 2.0], [3.0, 4.0]], requires_grad=True)
    with np.errstate(all="ignore"):
        explain(awkward() + sum(op(a, a).sum() for op in ON_MATRICES)).save(tmp_path / "steps.tex")
    xelatex(tmp_path / "steps.tex")


def test_each_suffix_saves_its_format(tmp_path):
    explanation = explain(neuron())
    parts = {"md": explanation.markdown, "tex": explanation.latex, "html": explanation.html}
    for suffix, part in (parts | {"txt": str(explanation)}).items():
        explanation.save(tmp_path / f"steps.{suffix}")
        assert part in (tmp_path / f"steps.{suffix}").read_text(encoding="utf-8")


def test_the_stepper_refuses_a_large_graph_and_a_notebook_gets_the_start_as_text(tmp_path):
    assert "<svg" in explain(chain(149))._repr_html_()
    explanation = explain(chain(150))
    with pytest.raises(ValueError, match=r"at most 150 nodes.*draw\(node\)"):
        explanation.save(tmp_path / "steps.html")
    assert not list(tmp_path.iterdir()) and explanation._repr_html_() is None
    assert "100. " in repr(explanation) and "101. " not in repr(explanation)
    assert "and more" in repr(explanation) and "150. " in str(explanation)


def test_every_op_on_matrices_can_be_drawn_and_stepped_through():
    a, b = (Tensor([[1.0, 2.0], [3.0, 4.0]], True, label) for label in "ab")
    for op in ON_MATRICES:
        root = op(a, b).sum()
        root.backward()
        assert "grad" in draw(root).svg and "back to a" in explain(root).html


def test_bad_arguments_are_named():
    x = Tensor([1.0, 2.0], requires_grad=True)
    with pytest.raises(ValueError, match=r"\.sum\(\)"):
        explain(x)
    with pytest.raises(ValueError, match="upstream has shape"):
        explain(x, upstream=[1])
    with pytest.raises(ValueError, match="requires_grad=True"):
        explain(Tensor(1.0))
    with pytest.raises(TypeError, match="Value or Tensor"):
        explain(3.0)

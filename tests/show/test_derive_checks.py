"""A derived formula is never wrong: random graphs, users' ops, masks, labels and limits."""

import math
import os
import re
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
import scipy.special
import sympy

import tinygrad_edu as tg
from tests.op_cases import CASES
from tinygrad_edu import Op, Tensor, Value, exp, log, nn, no_grad, where
from tinygrad_edu.engine import order
from tinygrad_edu.show import derive
from tinygrad_edu.show.derivations import chain_rule
from tinygrad_edu.symbolic import Lecture

SEEDS = int(os.environ.get("DERIVE_SEEDS", 5))
SMOOTH = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a / (1 + b * b),
    lambda a, b: 0.3 - 2 * a,
    lambda a, b: -(a**2),
    lambda a, b: 1 / (1 + exp(-a)),
    lambda a, b: log(1 + exp(a)),
    lambda a, b: a.tanh() / 3,
    lambda a, b: a.sin() * b.cos(),
    lambda a, b: (1.5 + a.cos()) ** b.tanh(),
    lambda a, b: (a * a + 0.5).sqrt(),
]
OTHERS = [
    lambda a, b: a.sigmoid(),
    lambda a, b: a.relu() - b,
    lambda a, b: tg.maximum(a, 0.5 * b),
    lambda a, b: a.softplus(),
]
ON_MATRICES = [
    lambda a, b: a @ b / 3,
    lambda a, b: a.T - b,
    lambda a, b: a * b.sum(axis=0),
    lambda a, b: a + b.mean(axis=1),
    lambda a, b: a - b.mean(axis=1, keepdims=True),
    lambda a, b: a.softmax() * b,
    lambda a, b: a.log_softmax(axis=0),
    lambda a, b: a + b.logsumexp(axis=1)[:, None],
    lambda a, b: a * b[np.arange(3), [2, 0, 0]],
    lambda a, b: a + (b[0] @ a)[:, None] * b[:, 1],
    lambda a, b: where(a > 0, a, b) - b.max(),
    lambda a, b: tg.concatenate([a[:1], b[1:]]).reshape(9)[::-1].reshape(3, 3),
]


def random_graph(seed, ops, leaves):
    rng, nodes = np.random.default_rng(seed), list(leaves)
    for label in "pqrsuv":
        op, other = ops[rng.integers(len(ops))], nodes[rng.integers(len(nodes))]
        nodes.append(op(nodes[-1 - rng.integers(2)], other).named(label * (rng.random() < 0.5)))
    return nodes[-1] + nodes[-2] * leaves[0]


class Reader:
    """Evaluates printed text as a person reads it, to catch a missing bracket or transpose."""

    def __init__(self, text, known):
        names = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
        pattern = rf"axis=\d|[a-z]{{3,}}\(|{names}|1\{{|[\d.]+(?:e−\d+)?|[⁰¹²³⁴⁵⁶⁷⁸⁹]+|Σ[ᵢⱼ]?|·|\S"
        self.tokens, self.known = [*re.findall(pattern, text), "end"], known

    def take(self, *wanted):
        return self.tokens.pop(0) if self.tokens[0] in wanted else None

    def sum(self):
        total = -self.product() if self.take("−") else self.product()
        while sign := self.take("+", "−"):
            total = total + self.product() * (1 if sign == "+" else -1)
        return total

    def product(self):
        total = self.power()
        while self.tokens[0] not in ("+", "−", ")", ",", "}", ">", "=", "end"):
            sign, factor = self.take("⊙", "·", "/"), self.power()
            is_matmul = sign != "⊙" and min(np.size(total), np.size(factor)) > 1
            total = (
                total / factor if sign == "/" else total @ factor if is_matmul else total * factor
            )
        return total

    def power(self):
        x = self.atom()
        while True:
            if self.take("ᵀ"):
                x = x.T
            elif self.take("^"):
                x = x ** self.atom()
            elif self.tokens[0][0] in "⁰¹²³⁴⁵⁶⁷⁸⁹":
                x = x ** int(unicodedata.normalize("NFKC", self.tokens.pop(0)))
            else:
                return x

    def atom(self):
        token = self.tokens.pop(0)
        if token[0] == "Σ":
            axis = {"Σ": None, "Σᵢ": 0, "Σⱼ": 1}[token]
            return np.sum(self.product(), axis, keepdims=axis is not None)
        if token == "√":
            return np.sqrt(self.atom())
        if token == "1{":
            x, sign = self.sum(), self.take(">", "=")
            y, _ = self.sum(), self.take("}")
            return 1.0 * (x > y if sign == ">" else x == y)
        if token == "σ" or token[-1] == "(":
            args, keywords = [self.atom() if token == "σ" else self.sum()], {}
            while token != "σ" and self.tokens.pop(0) == ",":
                if self.tokens[0].startswith("axis="):
                    keywords["axis"] = int(self.tokens.pop(0)[-1])
                else:
                    args.append(self.sum())
            name = token.rstrip("(")
            return (FUNCTIONS.get(name) or getattr(np, name))(*args, **keywords)
        if token in self.known:
            return self.known[token] * 1.0
        return 0.5 if token == "½" else float(token.replace("−", "-"))


FUNCTIONS = {
    "": lambda x: x,
    "σ": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: np.maximum(x, 0),
    "softplus": lambda x: np.logaddexp(0, x),
    "softmax": lambda x, axis=-1: scipy.special.softmax(x, axis),
    "column": lambda x: x.reshape(-1, 1),
    "row": lambda x: x.reshape(1, -1),
}


def check_the_text(derivation, leaf):
    """After `backward`. What is printed must give the gradient, and not only what is computed."""
    chain, write = derivation._chain, Lecture()
    known = {write(name): name.data for name in chain.algebra.names.values()}
    known |= {write(chain.algebra.names[s]): v.grad for v, s in chain.gradients.items()}
    if not re.search(r"\[|reshape|\)_|[A-Za-z₁₂₃](?<!I)_y", text := derivation.text(leaf)):
        reader = Reader(text, known)
        np.testing.assert_allclose(
            reader.sum() + 0 * leaf.grad, leaf.grad, 1e-4, 1e-6, err_msg=text
        )
        assert reader.tokens == ["end"]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_formula_of_a_random_graph_holds_at_a_new_point(seed):
    def graph(numbers):
        leaves = [Value(x, label) for x, label in zip(numbers, "xyz", strict=True)]
        root = random_graph(seed, SMOOTH + OTHERS, leaves).named("f")
        root.backward()
        return root, [leaf for leaf in leaves if leaf in order(root)]

    first, second = np.random.default_rng([seed, 1]).normal(size=(2, 3))
    (root, leaves), (other, other_leaves) = graph(first), graph(second)
    derivation = derive(root)
    point = {
        derivation._chain.graph.symbols.get(a): b.data
        for a, b in zip(order(root), order(other), strict=True)
    }
    point.pop(None, None)
    for leaf, other_leaf in zip(leaves, other_leaves, strict=True):
        assert derivation.evaluate(leaf) == pytest.approx(leaf.grad, rel=1e-8, abs=1e-11)
        formula = sympy.lambdify(list(point), derivation.formula(leaf), dummify=True)
        assert formula(*point.values()) == pytest.approx(other_leaf.grad, rel=1e-8, abs=1e-11)
        check_the_text(derivation, leaf)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_formula_of_a_random_graph_of_matrices_gives_the_gradient(seed):
    rng = np.random.default_rng([seed, 2])
    leaves = [Tensor(rng.normal(size=(3, 3)), True, label) for label in "ABC"]
    root = random_graph(seed, SMOOTH[:8] + OTHERS + ON_MATRICES * 2, leaves).mean()
    derivation = derive(root)
    assert all(leaf.grad is None for leaf in leaves)
    root.backward()
    assert not re.search(r"@|broadcast|0\.3333", str(derivation) + derivation.latex)
    for leaf in set(leaves) & set(order(root)):
        check_the_text(derivation, leaf)
        np.testing.assert_allclose(derivation.evaluate(leaf), leaf.grad, 1e-8, 1e-11)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda grad, out, x: grad * 3 * x**2, "3x²"),
        (lambda grad, out, x: grad * 3 * math.pow(x, 2), "f′(x)"),
        (lambda grad, out, x: grad * (3 * x**2 if x > 0 else 0.0), "f′(x)"),
        (
            lambda grad, out, x: (
                grad * 3 * getattr(x, "data", x) ** 2
                if np.ndim(x) == 0 and not isinstance(x, float)
                else grad * 3 * x**2
            ),
            "f′(x)",
        ),
    ],
)
def test_a_users_rule_is_written_out_only_if_it_holds_everywhere(rule, expected):
    x = Value(2.0, "x")
    derivation = derive(Op("f", lambda x: x**3, rule)(x))
    assert (derivation.text(x), derivation.evaluate(x)) == (expected, 12)
    assert sympy.lambdify(sympy.Symbol("x"), derivation.formula(x))(3.0) == 27


def test_a_users_op_of_single_numbers_on_one_element():
    x = Tensor([1.0, 2.0], True, "x")
    sine = Op("s", math.sin, lambda grad, out, x: grad * math.cos(x))
    assert derive(sine(x[0])).evaluate(x).tolist() == [math.cos(1), 0]


def test_a_users_op_that_mixes_elements():
    x = Tensor([1.0, 2.0, 4.0], True, "x")
    running = Op("running", np.cumsum, lambda grad, out, x: np.cumsum(np.array(grad)[::-1])[::-1])
    assert derive((running(x) ** 2).sum()).evaluate(x).tolist() == [22, 20, 14]


@pytest.mark.parametrize("case", {case.op: case for case in CASES}.values(), ids=lambda c: c.id)
def test_every_op_can_be_derived(case):
    leaves = case.tensors()
    root = (case.f(*leaves) ** 2).sum()
    derivation = derive(root)
    root.backward()
    for node, definition in derivation._chain.graph.definitions.items():
        np.testing.assert_allclose(definition.data, node.data, 1e-6)
    for leaf in leaves:
        np.testing.assert_allclose(derivation.evaluate(leaf), leaf.grad, 1e-9, 1e-12)
        assert len(derivation.text(leaf)) < 200  # no rule is written out as an algorithm


def test_a_layer_is_one_step():
    x = Tensor(np.random.default_rng(0).normal(size=(4, 3)), True, "x")
    root = (nn.LayerNorm(3)(x).named("y") ** 3).sum()
    root.backward()
    assert "_backward_1(3y², x" in derive(root).text(x)
    np.testing.assert_allclose(derive(root).evaluate(x), x.grad)


def test_an_op_that_draws_random_numbers_is_refused():
    rng = np.random.default_rng(0)
    noisy = Op("noisy", lambda x: x, lambda grad, out, x: grad * rng.normal())
    with pytest.raises(ValueError, match="no formula for dout/dx that agrees with the engine"):
        derive(noisy(Value(1.0, "x")))


@pytest.mark.parametrize("fault", [lambda e: 1 / 0, lambda e: e.subs(sympy.Symbol("x"), 2)])
def test_a_simplification_that_fails_or_holds_at_one_point_only_is_dropped(fault, monkeypatch):
    monkeypatch.setattr(chain_rule, "simplify", lambda algebra, expr: fault(expr))
    x = Value(2.0, "x")
    assert derive(x**3).text(x) == "3x²"


def test_a_label_does_not_bring_in_a_division():
    x, y = Value(2.0, "x"), Value(1.0, "y")
    derivation = derive((x * exp(y * y + y)).named("f"))
    assert (derivation.text(x), derivation.text(y)) == ("exp(y + y²)", "f(1 + 2y)")


def test_a_mask_is_shown_as_a_constant():
    x = Tensor([2.0, 0.0], True, "x")
    with np.errstate(divide="ignore"):
        derivation = derive(where(x > 0, log(x), 0.0).sum())
    assert derivation.text(x) == "mask/x"
    assert "mask is a constant" in str(derivation)
    assert derivation.evaluate(x).tolist() == [0.5, 0]
    assert "mask is a constant" in str(derive((x * (x > 0)).sum()))
    assert derive(x.relu().sum()).text(x) == "1{x > 0}"


def test_the_trace_is_derived_with_the_identity_matrix():
    a, b = Tensor([[1.0, 2.0], [3.0, 5.0]], True, "A"), Tensor([[2.0, 1.0], [7.0, 3.0]], label="B")
    assert derive(np.trace(a)).text(a) == "I"
    assert derive(np.trace(a @ a)).text(a) == "2Aᵀ"
    assert derive(np.trace(a @ b)).text(a) == "Bᵀ"
    x = Tensor(np.eye(2), label="X")  # data that only happens to be the identity
    assert "Xᵀ" in derive(((x @ a) * b).sum()).text(a)
    assert derive(where(x > 0, a, 0).sum()).text(a) == "mask"


def test_the_order_of_a_sort_is_not_called_a_constant():
    x, t = Tensor([3.0, 1.0, 2.0], True, "x"), Tensor([1.0, 2.0, 4.0], label="t")
    text = str(derive((np.sort(x) * t).sum()))
    assert "c holds positions" in text and "constant" not in text


def test_values_are_those_that_the_graph_saw_and_stay_as_they_are():
    x = Value(3.0, "x")
    y = x * x
    x.data = 5.0
    assert derive(y).evaluate(x) == 6
    assert (x.data, x.grad, x.label, y.label) == (5, 0, "x", "")


def test_float32_and_saturation():
    X = Tensor(np.float32([[0.1, 30], [2, -0.7]]), label="X")
    w, t = Tensor(np.float32([0.3, 0.4]), True, "w"), Tensor(np.float32([0.9, 0.2]), label="t")
    y = (1 / (1 + exp(-(X @ w)))).named("y")
    assert derive(-(t * log(y) + (1 - t) * log(1 - y)).sum()).text(w) == "Xᵀ(y − t)"
    x = Value(50.0, "x")
    assert derive((1 / (1 + exp(-x))).named("y")).text(x) == "y(1 − y)"


AWKWARD = [
    "1/0",
    "__import__('os').abort()",
    r"\input{x} $ & % #",
    "<b>`",
    "E",
    "I",
    "权重",
    "w1",
    "w_1",
    "w1",
    "2",
    " ",
]


def awkward():
    leaves = [Value(0.1 * i + 0.2, label) for i, label in enumerate(AWKWARD)]
    return leaves, sum(a * b for a, b in zip(leaves, leaves[1:] + leaves[:1], strict=True))


def test_labels_stay_text_and_stay_apart():
    leaves, root = awkward()
    derivation = derive(root)
    assert derivation.formula(leaves[1]) == sympy.Symbol("1/0") + sympy.Symbol(AWKWARD[2])
    assert derivation.formula(leaves[8]) == sympy.Symbol("w1") + sympy.Symbol("w1#2")
    assert derivation.text(leaves[8]) == "w₁ + w₁#2"
    assert not re.search(r"\\input|<b>|`", derivation.markdown + derivation.latex)


def test_each_suffix_saves_its_format(tmp_path):
    derivation = derive(exp(Value(1.0, "theta_1") * Value(2.0, "ℓ")))
    assert r"\partial \theta_{1}" in derivation.latex
    assert derivation._repr_markdown_() == derivation.markdown
    for suffix, part in {
        "md": derivation.markdown,
        "tex": derivation.latex,
        "txt": str(derivation),
    }.items():
        derivation.save(tmp_path / f"d.{suffix}")
        assert part in (tmp_path / f"d.{suffix}").read_text(encoding="utf-8")


def test_a_long_mean_is_broken_into_lines(xelatex, tmp_path):
    w, samples = Value(0.3, "w"), [(Value(i / 7, f"x{i}"), Value(i % 2, f"t{i}")) for i in range(8)]
    loss = sum(nn.binary_cross_entropy((w * x).sigmoid(), t) for x, t in samples) / 8
    derive(loss, w).save(tmp_path / "d.tex")
    assert "Overfull" not in xelatex(tmp_path / "d.tex")


def test_the_tex_file_typesets(xelatex, tmp_path):
    a = Tensor(np.arange(9).reshape(3, 3) / 9, True, "Θ")
    terms = (op(a, a * a).named("λ2").sum() for op in ON_MATRICES + OTHERS)
    derive(awkward()[1] + sum(terms)).save(tmp_path / "d.tex")
    xelatex(tmp_path / "d.tex")


def test_bad_input_is_refused_with_the_remedy():
    x, v = Value(1.0, "x"), Tensor([1.0, 2.0], True)
    with no_grad():
        no_graph = x * x
    for call, message in [
        (lambda: derive(v * v), r"\.sum\(\)"),
        (lambda: derive(no_graph), "outside no_grad"),
        (lambda: derive(2.0), "takes a Value or Tensor"),
        (lambda: derive(x * x, "x"), "wrt takes Values or Tensors"),
        (lambda: derive(x * x, v), "No gradient reaches"),
        (lambda: derive(x * x).formula(v), "No gradient reaches"),
        (lambda: derive(x * x, using=[x + 1]), "needs a label"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_any_node_of_the_graph_can_be_asked_for():
    x = Value(3.0, "x")
    inner = x + 1
    assert derive(inner * inner * x, x).evaluate(inner) == 24


def test_a_deep_graph_is_derived_and_a_large_one_is_refused():
    x = y = Value(0.5, "x")
    for _ in range(35):  # written out, its formula would have 2³⁵ terms
        y = y * y.cos() + 0.01
    y.backward()
    assert derive(y).evaluate(x) == pytest.approx(x.grad)
    large = sum(nn.MLP(20, [20, 20], rng=0)([1.0] * 20))
    with pytest.raises(ValueError, match="up to 1,000 nodes"):
        derive(large)


def test_only_a_derivation_imports_sympy():
    code = "import sys, tinygrad_edu, tinygrad_edu.show; assert 'sympy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)

"""`derive` finds the textbook's formulas, from exp, log and arithmetic, however they are spelt."""

import itertools

import numpy as np
import pytest
import sympy

from tinygrad_edu import Tensor, Value, exp, log, nn, sigmoid, softmax, step, tanh, textbook
from tinygrad_edu.show import derive

SIGMOIDS = {
    "1/(1+e^-x)": lambda x: 1 / (1 + exp(-x)),
    "e^x/(e^x+1)": lambda x: exp(x) / (exp(x) + 1),
    "(1+1/e^x)^-1": lambda x: (1 + 1 / exp(x)) ** -1,
    "op": sigmoid,
}
TANHS = {
    "e^x, e^-x": lambda x: (exp(x) - exp(-x)) / (exp(x) + exp(-x)),
    "e^2x": lambda x: (exp(2 * x) - 1) / (exp(2 * x) + 1),
    "2σ(2x)-1": lambda x: 2 / (1 + exp(-2 * x)) - 1,
    "op": tanh,
}
SOFTMAXES = {
    "quotient": lambda h: [exp(a) / sum(exp(b) for b in h) for a in h],
    "shifted": lambda h: [exp(a - 2.5) * sum(exp(b - 2.5) for b in h) ** -1 for a in h],
    "op": softmax,
}
ROW_SOFTMAXES = {
    "quotient": lambda H: exp(H) / exp(H).sum(axis=-1, keepdims=True),
    "shifted": lambda H: ROW_SOFTMAXES["quotient"](H - H.max(axis=-1, keepdims=True)),
    "op": softmax,
}
LABELS = np.array([0, 1, 2, 3, 1, 2])


def each(name, spellings):
    return pytest.mark.parametrize(name, spellings.values(), ids=spellings)


def values(names, numbers=(0.3, -0.8, 1.1, 0.6)):
    return [Value(x, name) for name, x in zip(names.split(), itertools.cycle(numbers))]


def tensor(label, *shape, requires_grad=True):
    return Tensor(np.random.default_rng(shape).normal(size=shape), requires_grad, label)


def is_same(formula, expected):
    return sympy.expand(formula - expected) == 0


@each("f", SIGMOIDS)
def test_sigmoid(f):
    x = Value(1.0, "x")
    derivation, s = derive(f(x).named("σ")), sympy.Symbol("σ")
    assert derivation.text(x) == "σ(1 − σ)"
    assert is_same(derivation.formula(x), s * (1 - s))
    assert derivation.evaluate(x) == pytest.approx(textbook.sigmoid_derivative(1.0))


@each("f", TANHS)
def test_tanh(f):
    x = Value(0.4, "x")
    assert derive(f(x).named("y")).text(x) == "1 − y²"


@each("f", SOFTMAXES)
def test_softmax_jacobian(f):
    h = values("h1 h2 h3")
    z = [node.named(f"z{i}") for i, node in enumerate(f(h), 1)]
    derivation = derive(z[1], using=z)
    assert [derivation.text(x) for x in h] == ["−z₂·z₁", "z₂(1 − z₂)", "−z₂·z₃"]


@each("f", ROW_SOFTMAXES)
def test_a_row_of_the_jacobian_and_the_cross_entropy_of_a_vector(f):
    h = tensor("h", 4)
    z = f(h).named("z")
    assert derive(z[1]).text(h) == "(e₁ − z₁) ⊙ z"
    assert derive(-log(z[Tensor(2, label="y")])).text(h) == "z − e_y"
    assert derive(-h[2] + log(exp(h).sum()), using=[z]).text(h) == "z − e₂"
    assert derive(nn.cross_entropy(h, 2), using=z).text(h) == "z − e_y"


def test_cross_entropy_of_values():
    h, t = values("h1 h2 h3"), values("t1 t2 t3", (0, 1, 0))
    z = [node.named(f"z{i}") for i, node in enumerate(SOFTMAXES["quotient"](h), 1)]
    for loss in (-log(z[1]), log(sum(exp(a) for a in h)) - h[1], nn.cross_entropy(h, 1)):
        derivation = derive(loss, h, using=z)
        assert [derivation.text(x) for x in h] == ["z₁", "z₂ − 1", "z₃"]
    derivation = derive(-sum(a * log(b) for a, b in zip(t, z, strict=True)), h)
    assert [derivation.text(x) for x in h] == ["z₁ − t₁", "z₂ − t₂", "z₃ − t₃"]
    assert "t₁ + t₂ + t₃ is 1" in str(derivation)


@each("f", SIGMOIDS)
@pytest.mark.parametrize(
    "loss",
    [
        lambda y, t: -(t * log(y) + (1 - t) * log(1 - y)),
        lambda y, t: (t - 1) * log(1 - y) + t * log(1 / y),
        nn.binary_cross_entropy,
    ],
)
def test_logistic_regression(f, loss):
    (w, x, b), t = values("w x b"), Value(1.0, "t")
    assert derive(loss(f(w * x + b).named("y"), t), w).text(w) == "(y − t)x"


@pytest.mark.parametrize(
    "loss", [lambda y, t: (t - y) ** 2 / 2, lambda y, t: 0.5 * (t - y) * (t - y), nn.squared_error]
)
def test_linear_unit(loss):
    w, x, b, t = values("w x b t")
    assert derive(loss((w * x + b).named("y"), t)).text(w) == "−(t − y)x"


def test_perceptron():
    w, x, b, t = values("w x b t")
    net = (w * x + b).named("net")
    assert derive((step(net).named("y") - t) * net).text(w) == "(y − t)x"


@pytest.mark.parametrize("hidden_layers", [1, 2, 3])
@pytest.mark.parametrize("spelling", ["1/(1+e^-x)", "e^x/(e^x+1)"])
def test_delta_recursion(hidden_layers, spelling):
    layers = [(2 * i + 1, 2 * i + 2) for i in range(hidden_layers + 2)]
    y, net = dict(zip(layers[0], values("y1 y2"), strict=True)), {}
    for before, layer in itertools.pairwise(layers):
        for j in layer:
            net[j] = sum(Value(0.1 * j - 0.3 * i, f"w{j}{i}") * y[i] for i in before)
            y[j] = SIGMOIDS[spelling](net[j].named(f"net{j}")).named(f"y{j}")
    error = sum((Value(0.9, f"t{j}") - y[j]) ** 2 for j in layers[-1]) / 2
    derivation, s = derive(error.named("E"), list(net.values())), sympy.Symbol

    def slope(j):
        return s(f"y{j}") * (1 - s(f"y{j}"))

    delta = {j: (s(f"t{j}") - s(f"y{j}")) * slope(j) for j in layers[-1]}
    for layer, after in reversed(list(itertools.pairwise(layers[1:]))):
        delta |= {j: slope(j) * sum(s(f"w{k}{j}") * delta[k] for k in after) for j in layer}
    point = {
        x: sympy.Rational(1, i)
        for i, x in enumerate(delta[3].free_symbols | delta[4].free_symbols, 2)
    }
    for j in net:  # in exact fractions, as multiplying them out would take long
        assert (derivation.formula(net[j]) + delta[j]).xreplace(point) == 0
    assert derivation.text(net[3]) == "(w₅₃ · ∂E/∂net₅ + w₆₃ · ∂E/∂net₆)y₃(1 − y₃)"


def test_the_working_reads_as_a_lecture():
    w, x, b, t = values("w x b t")
    y = (1 / (1 + exp(-(w * x + b).named("net")))).named("y")
    assert str(derive(((t - y) ** 2 / 2).named("E"), w)).splitlines() == [
        "Definitions",
        "  net = w·x + b",
        "  y = 1/(1 + exp(−net))",
        "  E = (t − y)²/2",
        "",
        "Local derivatives",
        "  ∂E/∂y = −(t − y)",
        "  ∂y/∂net = exp(−net)/(1 + exp(−net))² = y(1 − y)",
        "",
        "Gradients",
        "  ∂E/∂w = ∂E/∂y · ∂y/∂net · ∂net/∂w = −(t − y)y(1 − y)x",
    ]


def test_paths_that_meet_are_added():
    x, y = values("x y")
    f = ((x**2).named("u") * (x + y).named("v")).named("f")
    assert "∂f/∂x = ∂f/∂u · ∂u/∂x + ∂f/∂v · ∂v/∂x = v · 2x + u · 1 = u + 2x·v" in str(derive(f))


# --- Matrix forms ---


def data():
    return tensor("X", 6, 3, requires_grad=False), Tensor([0, 1, 1, 0, 1, 0], label="t")


def test_linear_regression_as_matrices():
    (X, t), w, b = data(), tensor("w", 3), tensor("b")
    y = (X @ w + b).named("y")
    derivation = derive(((t - y) ** 2).sum() / 2)
    assert (derivation.formula(w), derivation.formula(b)) == ("−Xᵀ(t − y)", "−Σ (t − y)")
    assert derive(nn.mse_loss(y, t)).text(w) == "2Xᵀ(y − t)/m"
    assert derive((y - t) @ (y - t) / 2).text(w) == "Xᵀ(y − t)"
    expected = textbook.linear_unit_gradient(w.data, b.data, X.data, t.data)[0]
    np.testing.assert_allclose(derivation.evaluate(w), expected)


@each("f", SIGMOIDS)
def test_logistic_regression_as_matrices(f):
    (X, t), w = data(), tensor("w", 3)
    y = f(X @ w + tensor("b")).named("y")
    assert derive(-(t * log(y) + (1 - t) * log(1 - y)).sum()).text(w) == "Xᵀ(y − t)"
    assert derive(nn.binary_cross_entropy(y, t)).text(w) == "Xᵀ(y − t)/m"


@each("f", ROW_SOFTMAXES)
def test_softmax_regression_as_matrices(f):
    (X, _), theta = data(), tensor("θ", 3, 4)
    H = X @ theta
    Z, rows = f(H).named("Z"), np.arange(6)
    expected = textbook.softmax_regression_gradient(theta.data, X.data, LABELS)
    for loss in (
        -log(Z[rows, LABELS]).mean(),
        -(Tensor(np.eye(4)[LABELS], label="I_y") * log(Z)).sum(axis=1).mean(),
        (log(exp(H).sum(axis=1)) - H[rows, LABELS]).mean(),
        nn.cross_entropy(H, LABELS),
    ):
        derivation = derive(loss, using=[Z])
        assert derivation.text(theta) == "Xᵀ(Z − I_y)/m"
        np.testing.assert_allclose(derivation.evaluate(theta), expected)


@each("f", SIGMOIDS)
def test_two_layers_as_matrices(f):
    (X, _), T = data(), tensor("T", 6, 2, requires_grad=False)
    W1, b1, W2 = tensor("W1", 3, 5), tensor("b1", 5), tensor("W2", 5, 2)
    Z1 = (X @ W1 + b1).named("Z1")
    Z2 = (f(Z1).named("A") @ W2).named("Z2")
    derivation = derive((((f(Z2).named("Y") - T) ** 2).sum() / 2).named("E"))
    assert [derivation.text(node) for node in (Z2, W2, Z1, W1, b1)] == [
        "(Y − T) ⊙ Y ⊙ (1 − Y)",
        "Aᵀ((Y − T) ⊙ Y ⊙ (1 − Y))",
        "((∂E/∂Z₂)W₂ᵀ) ⊙ A ⊙ (1 − A)",
        "Xᵀ ∂E/∂Z₁",
        "Σᵢ ∂E/∂Z₁",
    ]
    assert not any(word in str(derivation) for word in ("@", "broadcast", "reshape", "0.333"))


def test_a_vector_is_a_column():
    x, t = tensor("x", 3, requires_grad=False), tensor("t", 2, requires_grad=False)
    layer = nn.Linear(3, 2, rng=0)
    W, V = layer.weight.named("W"), tensor("V", 3, 2)
    assert derive(nn.squared_error((W @ x).named("y"), t)).text(W) == "−(t − y)xᵀ"
    assert derive(nn.squared_error(layer(x).named("y"), t)).text(W) == "−(t − y)xᵀ"
    assert derive(nn.squared_error((x @ V).named("y"), t)).text(V) == "−x(t − y)ᵀ"


def test_one_row_or_one_column_keeps_its_transpose():
    x, X = tensor("x", 1, 3, requires_grad=False), tensor("X", 5, 1, requires_grad=False)
    W, w = tensor("W", 3, 4), tensor("w", 1)
    assert derive(nn.cross_entropy(x @ W, [2])).text(W) == "xᵀ(softmax(x W) − I_y)"
    assert derive(((X @ w).named("y") ** 2).sum()).text(w) == "2Xᵀy"


def test_a_vector_that_is_broadcast_down_the_columns_says_so():
    X, s = tensor("X", 3, 3), tensor("s", 3)
    assert "Σ X ⊙ column(s)" in str(derive((X * s[:, None]).sum()))
    assert "Σ X ⊙ s" in str(derive((X * s).sum()))
    assert "X/row(Σⱼ X)" in str(derive((X / X.sum(axis=1)).sum()))


def test_neurons_have_the_numbers_of_their_weights_as_in_pictures():
    net = nn.MLP(2, [2, 1], activation="sigmoid", output_activation="sigmoid", rng=0)
    assert "net₅ = b₅ + w₅₃·y₃ + w₅₄·y₄" in str(derive(net([0.5, 0.2]) ** 2))
    net = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 2), nn.Tanh())
    assert "net₁ = W₁ y₀ + b₁" in str(derive(net([0.5, 0.2]).sum()))


def test_a_target_of_one_leaves_the_slope_of_the_sigmoid_in_its_usual_form():
    w = Value(0.3, "w")
    y = w.sigmoid().named("y")
    assert "σ(w)(1 − σ(w)) = y(1 − y)" in str(derive((y - 1) ** 2))
    assert derive(0.5 * (1 - y) ** 2).text(w) == "−y(1 − y)²"


def test_the_normal_distribution_function_is_a_capital_phi_in_latex():
    assert r"\Phi" in derive(nn.GELU()(Tensor([0.3, 0.5], True, "x")).sum()).latex


def test_constants_that_cancel_leave_no_factor_of_one():
    x, mean, std = Value(0.3, "x"), Value(0.1, "μ"), Value(0.9, "σ")
    density = exp(-((x - mean) ** 2) / (2 * std**2)) / (std * np.sqrt(2 * np.pi))
    assert derive(-log(density)).text(x) == "(x − μ)/σ²"


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x, w: x.prod(), "product_of_others(x)"),
        (lambda x, w: x[0].prod(), "product_of_others(x₀)e₀"),
        (lambda x, w: x.var(), "2(x − Σ x/m)/m"),
        (lambda x, w: x.var(ddof=1), "2(x − Σ x/m)/(m − 1)"),
        (lambda x, w: x.std(), "(x − Σ x/m)/(f·m)"),
        (lambda x, w: x.max(), "1{x = max(x)}/(Σ 1{x = max(x)})"),
        (lambda x, w: x.cumsum().sum(), "cumsum(ones, axis=0)[::-1]"),
        (lambda x, w: x.logsumexp(), "softmax(x)"),
        (lambda x, w: np.linalg.norm(x), "x/f"),
        (lambda x, w: (np.stack([w, x]) ** 2).sum(), "2x"),
        (lambda x, w: (np.concatenate([w, x]) ** 3).mean(), "3x²/m"),
        (lambda x, w: np.concatenate([w, x]).mean(), "1/m"),
        (lambda x, w: (np.stack([x, x * x]) * w).sum(), "w ⊙ (1 + 2x)"),  # and not w[0] or w[1]
        (lambda x, w: (x[1:] ** 2).sum(), "scatter(2x[1:], [1:])"),
        (lambda x, w: np.einsum("i,i", x, w), "w"),
    ],
)
def test_reductions_and_array_ops_have_short_formulas(f, expected):
    x, w = Tensor([1.0, 0.0, 3.0], True, "x"), Tensor([0.5, -2.0, 1.5], True, "w")
    root = f(x, w).named("f")
    derivation = derive(root)
    root.backward()
    assert derivation.text(x) == expected
    np.testing.assert_allclose(derivation.evaluate(x), x.grad)


@pytest.mark.parametrize(
    ("f", "line"),
    [
        (lambda X: X.prod(axis=1).sum(), "∂f/∂X = product_of_others(X, axis=1)"),
        (lambda X: X.prod(), "it is prod(x)/x"),
        (lambda X: X.var(axis=0).sum(), "f = Σ Σᵢ (X − Σᵢ X/m)²/m"),
        (lambda X: np.linalg.det(X), "∂f/∂X = cofactors(X)"),
        (lambda X: np.linalg.norm(X[0], 1), "f = Σ |X[0]|\n"),
        (lambda X: (X[:, 1] ** 2).sum(), "∂f/∂X = scatter(2X[:, 1], [:, 1])"),
        (lambda X: (np.concatenate([X, X], axis=1) ** 2).sum(), "concatenate(X, X, axis=1)"),
        (lambda X: np.tril(X).sum(), "f = Σ where(mask, X, 0)"),
        (lambda X: (X[[1, 0]] ** 2).sum(), "c holds positions: [1, 0]."),
    ],
)
def test_array_ops_say_what_they_work_along(f, line):
    assert line in str(derive(f(Tensor([[1.0, 2.0], [0.0, 4.0]], True, "X")).named("f")))

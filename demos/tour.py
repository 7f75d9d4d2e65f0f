"""The tour: backpropagation on one neuron, the textbook's formulas checked, five models trained.

    python demos/tour.py

Its pictures go into ./pictures. It downloads nothing, because scikit-learn ships the data:
diabetes (Efron, Hastie, Johnstone and Tibshirani), breast cancer (Wolberg, Street and
Mangasarian) and handwritten digits (Alpaydin and Kaynak).
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import (
    load_breast_cancer,
    load_diabetes,
    load_digits,
    make_circles,
    make_moons,
)
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict

from tinygrad_edu import Tensor, Value, compiler, exp, grad, jacobian, log, nn, show, step, textbook
from tinygrad_edu.models import (
    LinearUnit,
    LogisticRegression,
    MLPClassifier,
    Perceptron,
    SoftmaxRegression,
)

FOLDER = Path("pictures")
GATE_INPUTS = np.array([[1, 1], [0, 0], [1, 0], [0, 1]])
AND, XOR = [1, 0, 0, 0], [0, 0, 1, 1]


def heading(title, *lines):
    print(f"\n{title}\n{'─' * len(title)}", *lines, "", sep="\n", flush=True)


def one_neuron():
    heading("1. Backpropagation through one neuron", "y = σ(w0·x0 + w1·x1 + b), then y.backward()")
    w0, w1, b = Value(2.0, "w0"), Value(-3.0, "w1"), Value(-3.0, "b")
    x0, x1 = Value(-1.0, "x0"), Value(-2.0, "x1")
    net = (w0 * x0 + w1 * x1 + b).named("net")
    y = net.sigmoid().named("y")
    y.backward()
    print(f"  {'node':6}{'value':>8}{'∂y/∂node':>12}")
    for node in (y, net, w0, x0, w1, x1, b):
        print(f"  {node.label:6}{node.data:8.4f}{node.grad:12.4f}")
    return y


# Built from exp and arithmetic, so that the engine has to find their derivatives by itself.
def sigmoid(x):
    return 1 / (1 + exp(-x))


def softmax(h):
    return exp(h) / exp(h).sum(axis=-1, keepdims=True)


def gradient_pairs():
    """Each formula's name and text, its result, and the engine's result, on random inputs."""
    normal = np.random.default_rng(0).normal
    X, theta = normal(size=(6, 3)), normal(size=(3, 4))
    w, b, h = normal(size=3), normal(), normal(size=4)
    t, labels = np.array([0, 1, 1, 0, 1, 0]), np.array([0, 1, 2, 3, 1, 2])

    def perceptron_loss(w):
        net = X @ w + b
        return ((step(net) - t) * net).sum()

    def logistic_loss(w):
        y = sigmoid(X @ w + b)
        return -(t * log(y) + (1 - t) * log(1 - y)).sum()

    yield (
        ("sigmoid", "σ′ = σ(1 − σ)"),
        textbook.sigmoid_derivative(h),
        grad(lambda x: sigmoid(x).sum())(h),
    )
    yield (
        ("softmax", "∂zᵢ/∂hⱼ = zᵢ(1{i=j} − zⱼ)"),
        textbook.softmax_jacobian(h),
        jacobian(softmax)(h),
    )
    yield (
        ("cross-entropy", "∇ℓ = z − e_y"),
        textbook.cross_entropy_gradient(h, 2),
        grad(lambda h: -log(softmax(h)[2]))(h),
    )
    yield (
        ("perceptron", "Δw = η Σ (t − y)x"),
        textbook.perceptron_update(w, b, X, t, learning_rate=0.1)[0],
        -0.1 * grad(perceptron_loss)(w),
    )
    yield (
        ("linear unit", "∇E = −Σ (t − y)x"),
        textbook.linear_unit_gradient(w, b, X, t)[0],
        grad(lambda w: ((t - (X @ w + b)) ** 2).sum() / 2)(w),
    )
    yield (
        ("logistic regression", "∇ℓ = Σ (y − t)x"),
        textbook.logistic_gradient(w, b, X, t)[0],
        grad(logistic_loss)(w),
    )
    yield (
        ("softmax regression", "∇ℓ = Xᵀ(Z − I_y)/m"),
        textbook.softmax_regression_gradient(theta, X, labels),
        grad(lambda theta: -log(softmax(X @ theta)[np.arange(6), labels]).mean())(theta),
    )

    layers = [nn.Linear(3, 4, rng=0), nn.Linear(4, 4, rng=1), nn.Linear(4, 2, rng=2)]
    y, nets = Tensor(X[0]), []
    for layer in layers:
        nets.append(layer(y))
        y = sigmoid(nets[-1])
    (((t[:2] - y) ** 2).sum() / 2).backward()
    weights, biases = [layer.weight.data for layer in layers], [layer.bias.data for layer in layers]
    *hidden, output = textbook.mlp_deltas(weights, biases, X[0], t[:2])
    yield ("output neuron", "δ = (t − y) y(1 − y)"), output, -nets[-1].grad
    yield ("hidden neuron", "δ = y(1 − y) Σₖ δₖwₖ"), hidden, [-net.grad for net in nets[:-1]]


def derivations():
    """Each formula's name and text, and the two nodes of which it is the derivative."""
    normal = np.random.default_rng(0).normal
    X, t = Tensor(normal(size=(6, 3)), label="X"), Tensor([0, 1, 1, 0, 1, 0], label="t")
    x, h = Value(1.0, "x"), Tensor(normal(size=4), True, "h")
    w, theta = Tensor(normal(size=3), True, "w"), Tensor(normal(size=(3, 4)), True, "θ")
    yield "sigmoid", "σ(1 − σ)", sigmoid(x).named("σ"), x
    yield "cross-entropy", "z − e_y", -log(softmax(h).named("z")[Tensor(2, label="y")]), h
    yield "linear unit", "−Xᵀ(t − y)", ((t - (X @ w).named("y")) ** 2).sum() / 2, w
    y = sigmoid(X @ w).named("y")
    yield "logistic regression", "Xᵀ(y − t)", -(t * log(y) + (1 - t) * log(1 - y)).sum(), w
    Z = softmax(X @ theta).named("Z")
    yield "softmax regression", "Xᵀ(Z − I_y)/m", -log(Z[range(6), [0, 1, 2, 3, 1, 2]]).mean(), theta


def closed_forms():
    heading(
        "2. The textbook's formulas, beside the engine",
        "The engine gets only the function, and applies the chain rule. Each row shows a",
        "gradient's largest entry both ways, and the largest difference over all entries.",
    )
    print(f"  {'':46}{'formula':>10}{'engine':>10}{'difference':>12}")
    differences = []
    for (name, text), *pair in gradient_pairs():
        formula, engine = map(np.ravel, pair)
        i = abs(formula).argmax()
        differences.append(abs(formula - engine).max())
        print(f"  {name:21}{text:25}{formula[i]:10.5f}{engine[i]:10.5f}{differences[-1]:12.1g}")
    print(f"\n  The largest difference is {np.max(differences):.1g}. Here δ = −∂E/∂net.")

    print("\n  On symbols, the same rules give the formulas themselves (show.derive):\n")
    print(f"  {'':21}{'textbook':25}derived")
    for name, text, node, x in derivations():
        print(f"  {name:21}{text:25}{show.derive(node, x).text(x)}")


def held_out(model, X, y):
    """A prediction for each sample, from a model that was fitted on the other four fifths."""
    return cross_val_predict(model, X, y, cv=KFold(5, shuffle=True, random_state=0))


def sigmoid_mlp(hidden, epochs):
    """The network of the δ recursion: sigmoid neurons, squared error and plain descent."""
    return MLPClassifier(
        (hidden,), "sigmoid", loss="squared_error", learning_rate=5.0, epochs=epochs, random_state=0
    )


def row(model, data, score):
    print(f"  {model:22}{data:28}{score}", flush=True)


def five_models():
    """Print the scores, and return what the pictures need."""
    heading(
        "3. Five models learn, on the engine's gradients",
        "Scores are on held-out samples, by five-fold cross-validation. AND and XOR have",
        "only four rows, so there the models see them all.",
    )
    perceptron = Perceptron(random_state=0).fit(GATE_INPUTS, AND)
    row("perceptron", "AND", f"{sum(perceptron.predict(GATE_INPUTS) == AND)} of 4 right")

    X, y = load_diabetes(return_X_y=True)
    ours, best = (r2_score(y, held_out(unit, X, y)) for unit in (LinearUnit(), LinearRegression()))
    row("linear unit", f"diabetes, {len(X)} patients", f"R² {ours:.3f}, least squares {best:.3f}")

    X, y = load_breast_cancer(return_X_y=True)
    accuracy = np.mean(held_out(LogisticRegression(), X, y) == y)
    row("logistic regression", f"breast cancer, {len(X)} tumours", f"accuracy {accuracy:.3f}")

    X, y = load_digits(return_X_y=True)
    X = X / 16  # pixels from 0 to 1
    descent = SoftmaxRegression(learning_rate=0.5, epochs=40, random_state=0)
    accuracy = np.mean(held_out(descent, X, y) == y)
    row("softmax regression", f"digits, {len(X):,} images", f"accuracy {accuracy:.3f}")

    xor = sigmoid_mlp(3, epochs=2000).fit(GATE_INPUTS, XOR)
    row("sigmoid MLP 2-3-1", "XOR", f"{sum(xor.predict(GATE_INPUTS) == XOR)} of 4 right")

    read = held_out(sigmoid_mlp(32, epochs=40), X, y)
    row("sigmoid MLP 64-32-10", f"digits, {len(X):,} images", f"accuracy {np.mean(read == y):.3f}")
    return perceptron, xor, (X, y, read)


def gates_figure(perceptron, xor):
    figure = Figure(figsize=(14, 4.2), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    show.plot_boundary(perceptron, GATE_INPUTS, AND, left).set_title("The perceptron on AND")
    show.plot_boundary(xor, GATE_INPUTS, XOR, middle).set_title("The sigmoid MLP on XOR")
    show.plot_loss(xor, right).set_title("The MLP's loss as it learns XOR")
    return figure


def digits_figure(X, y, read):
    figure = Figure(figsize=(12, 3.5), layout="constrained")
    kinds = {"right": np.flatnonzero(read == y), "wrong": np.flatnonzero(read != y)}
    for strip, (kind, samples) in zip(figure.subfigures(2), kinds.items(), strict=True):
        title = f"The sigmoid MLP reads {len(samples):,} held-out digits {kind}. The first ten:"
        strip.suptitle(title, fontsize=14)
        for ax, i in zip(strip.subplots(1, 10), samples, strict=False):
            ax.imshow(X[i].reshape(8, 8), cmap="Greys")
            ax.set(xlabel=f"{y[i]} read as {read[i]}", xticks=[], yticks=[])
    return figure


def playground():
    """The course's models, from the perceptron to a deep MLP, on five data sets."""
    radius = np.linspace(0.4, 3, 100)
    arm = np.column_stack([radius * np.cos(3 * radius), radius * np.sin(3 * radius)])
    data = {
        "AND": (GATE_INPUTS, AND),
        "XOR": (GATE_INPUTS, XOR),
        "moons": make_moons(200, noise=0.12, random_state=0),
        "circles": make_circles(200, noise=0.08, factor=0.5, random_state=0),
        "spiral": (np.vstack([arm, -arm]), np.repeat([0, 1], 100)),
    }
    models = {
        "perceptron": Perceptron(learning_rate=0.1),
        "linear unit": LinearUnit(learning_rate=0.05),
        "logistic regression": LogisticRegression(learning_rate=0.5),
        "softmax regression": SoftmaxRegression(learning_rate=0.5),
        "sigmoid MLP": sigmoid_mlp(4, epochs=None),
        "tanh MLP": MLPClassifier((8, 8), "tanh", learning_rate=0.2),
        "deep sigmoid MLP": MLPClassifier((6,) * 5, "sigmoid", learning_rate=0.5),
        "deep ReLU MLP": MLPClassifier((8,) * 4, "relu", learning_rate=0.1),
    }
    return show.playground(models, data)


def pictures(y, perceptron, xor, digits):
    heading("4. Pictures", f"They are in {FOLDER.resolve()}")
    FOLDER.mkdir(exist_ok=True)
    network = show.draw_network(xor, GATE_INPUTS[2], XOR[2])
    for name, save, caption in [
        ("neuron.png", show.draw(y).save, "the neuron above, with every value and gradient"),
        ("neuron.html", show.explain(y).save, "its backward pass, to click through in a browser"),
        ("gates.png", gates_figure(perceptron, xor).savefig, "how AND and XOR were solved"),
        ("xor_network.png", network.save, "the XOR network, with each weight and δ"),
        ("digits.png", digits_figure(*digits).savefig, "digits that the MLP reads right and wrong"),
    ]:
        save(FOLDER / f"tour_{name}")
        print(f"  {'tour_' + name:22}{caption}")
    if compiler.is_available():
        playground().save(FOLDER / "tour_playground.html")
        print(f"  {'tour_playground.html':22}all these models, training live in a browser")
    else:
        print("\n  With llvmlite installed, the tour also writes a page where they train live.")


def main():
    show.use_utf8()
    print("A tour of tinygrad_edu")
    y = one_neuron()
    closed_forms()
    pictures(y, *five_models())
    print("\nNext: docs/tutorial.md, or the lessons, from demos/01_chain_rule.py on.")


if __name__ == "__main__":
    main()

"""The plots, read back from their Axes."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeClassifier

from tests.show import examples
from tinygrad_edu import History, Value, models, nn, textbook
from tinygrad_edu.show import plot_boundary, plot_descent, plot_gradient_flow, plot_loss

POINTS, AND = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 0, 0, 1])


@pytest.fixture
def ax():
    return Figure(figsize=(3, 2), dpi=40).subplots()


def legend(ax):
    return [entry.get_text() for entry in ax.get_legend().get_texts()]


def outlines(ax):
    """The vertices of every contour line."""
    lines = [c for c in ax.collections if getattr(c, "filled", None) is False]
    return np.concatenate([p.vertices for c in lines for p in c.get_paths()])


def test_without_axes_a_plot_gets_a_new_figure():
    pyplot.switch_backend("agg")
    first, second = plot_loss([3, 2]), plot_loss([Value(3.0), Value(2.0)])
    assert first.figure is not second.figure and list(second.lines[0].get_ydata()) == [3, 2]
    pyplot.close("all")


def test_loss_curves_come_from_histories_models_and_lists(ax):
    model = models.LinearUnit(learning_rate=0.1, epochs=4).fit(POINTS, AND)
    runs = {"_a": History([1.0, 0.001]), r"$\b$": model, 3: [2, 1]}
    assert plot_loss(runs, ax=ax) is ax and ax.get_yscale() == "log"
    assert [list(line.get_ydata()) for line in ax.lines] == [[1, 0.001], model.loss_curve_, [2, 1]]
    assert legend(ax) == ["_a", r"$\b$", "3"]
    ax.figure.savefig(io.BytesIO())


def test_a_diverged_run_can_be_plotted(ax):
    plot_loss([1, 1e10, 1e308, np.inf, np.nan], ax).figure.savefig(io.BytesIO())
    assert np.isfinite(ax.lines[0].get_ydata()).sum() == 2


def test_a_short_log_scale_has_ticks_between_its_powers_of_ten(ax):
    plot_loss(np.geomspace(2, 0.05), ax, log=True)
    assert {"0.05", "0.1", "0.2", "0.5", "1", "2"} <= {t.get_text() for t in ax.get_yticklabels()}


def linear(scale, bias):
    layer = nn.Linear(2, 1)
    layer.weight.data, layer.bias.data = scale, bias
    return layer


def value_neuron(activation):
    neuron = nn.Neuron(2, activation=activation)
    neuron.w[0].data, neuron.w[1].data, neuron.b.data = 1, 1, -1.5
    return neuron


class OfValues(nn.Module):
    def __init__(self):
        self.b = Value(-1.5)

    def forward(self, x):
        return x[0] + x[1] + self.b


@pytest.mark.parametrize(
    ("model", "line"),
    [
        (linear(4, -6), ["output = 0"]),
        (linear(0.5, -0.25), ["output = 0.5"]),  # a linear unit, which aims at 0 and 1
        (nn.Sequential(linear(4, -6), nn.Sigmoid()), ["output = 0.5"]),
        (value_neuron("sigmoid"), ["output = 0.5"]),
        (value_neuron("tanh"), ["output = 0"]),
        (OfValues(), ["output = 0"]),
        (lambda x: x[:, 0] + x[:, 1] > 1.5, []),
        (lambda x: x @ [[0, 1], [0, 1]] + [1.5, 0], []),
        (models.LinearUnit().fit(POINTS, AND), ["output = 0.5"]),
    ],
)
def test_the_boundary_is_where_the_model_changes_its_mind(ax, model, line):
    assert plot_boundary(model, POINTS, AND, ax=ax, resolution=30) is ax
    assert_allclose(outlines(ax).sum(axis=1), 1.5, atol=0.03)
    assert legend(ax) == ["0", "1", *line]


def test_small_logits_are_not_taken_for_probabilities_and_a_threshold_can_be_given(ax):
    plot_boundary(linear(0.1, 0.4), POINTS, AND[::-1], ax=ax, resolution=10)
    assert "output = 0" in legend(ax) and len(ax.collections) == 3
    plot_boundary(linear(1, 0), POINTS, ax=ax, threshold=0.7, resolution=10)
    assert_allclose(outlines(ax).sum(axis=1), 0.7)


def test_a_models_own_threshold_labels_and_columns_are_used(ax):
    frame = pd.DataFrame(POINTS, columns=["a", "b"])
    model = models.LogisticRegression(threshold=0.9).fit(frame, np.where(AND, "yes", "no"))
    plot_boundary(model, frame[["b", "a"]], pd.Series(np.where(AND, "yes", "no")), ax=ax)
    assert (ax.get_xlabel(), legend(ax)) == ("a", ["no", "yes"])
    on_line = model.predict_proba(pd.DataFrame(outlines(ax), columns=["a", "b"]))[:, 1]
    assert_allclose(on_line, 0.9, atol=0.02)


def test_any_classifier_of_several_classes(ax):
    plot_boundary(DecisionTreeClassifier().fit(POINTS, [5, 6, 7, 7]), POINTS, [5, 6, 7, 7], ax)
    assert legend(ax) == ["5", "6", "7"]
    assert np.abs(outlines(ax) - 0.5).min(axis=1).max() < 0.01


@pytest.mark.parametrize("loss", [lambda w: (w**2).sum(), lambda a, b: a * a + b * b])
def test_descent_is_drawn_over_the_contours_of_the_loss(ax, loss):
    path = [[2.0, 1.0], [1.0, -0.5], [0.0, 0.0]]
    assert plot_descent(loss, path, ax=ax) is ax
    assert ax.lines[0].get_xydata().tolist() == path
    contours = ax.collections[1]
    radii = np.linalg.norm(contours.get_paths()[4].vertices, axis=1)
    assert_allclose(radii**2, contours.levels[4], rtol=0.02)


def test_a_diverging_path_leaves_the_picture(ax):
    path = [[(-2.0) ** k, 1.0] for k in range(1000)] + [[np.inf, np.nan]]
    plot_descent(lambda w: w[0] ** 2, path, ax).figure.savefig(io.BytesIO())
    assert ax.get_xlim()[1] < 20


def valley(w):
    return ((w[0] - 1) ** 2 + 10 * w[1] ** 2) / 2


def descent(eta):
    return [1, 0] + [-4, 1.5] * (1 - eta * np.array([1, 10])) ** np.arange(41)[:, None]


def minimum(ax):
    return next(line.get_xydata() for line in ax.lines if line.get_marker() == "+")


def test_a_slow_path_is_shown_with_its_minimum_unless_a_window_is_given(ax):
    plot_descent(valley, descent(0.005), ax)
    assert_allclose(minimum(ax), [[1, 0]], atol=1e-3)
    assert ax.get_xlim()[1] > 1
    plot_descent(valley, descent(0.005), ax, window=((-4, -2), (0, 3)))
    assert (ax.get_xlim(), ax.get_ylim()) == ((-4, -2), (0, 3))
    with pytest.raises(ValueError, match="left, right"):
        plot_descent(valley, descent(0.005), ax, window=(-4, -2, 0, 3))


@pytest.mark.parametrize(
    "loss", [lambda w: w[0] ** 2 - w[1] ** 2, lambda w: (-w.sum()).softplus(), lambda w: w[0] ** 2]
)
def test_no_minimum_is_marked_where_there_is_no_single_one(ax, loss):
    assert not minimum(plot_descent(loss, [[1, 0.1], [0.5, 0.2], [0.2, 0.4]], ax)).size


def test_a_path_that_slowly_diverges_is_cut_and_says_so(ax):
    plot_descent(valley, {"swings": descent(0.19), "large": descent(0.205)}, ax)
    # 11.25 · 1.05²ᵏ first passes twice the starting loss of 19.25 at k = 13.
    assert legend(ax) == ["swings", "large, diverges\n(13 of 40 steps shown)"]
    assert len(ax.lines[0].get_xdata()) == 41 and ax.get_ylim()[1] < 5


@pytest.mark.parametrize("mazur", [examples.mazur_mlp, examples.mazur_sequential])
def test_gradient_flow_is_the_rms_of_each_layer(ax, mazur):
    net, x, t = mazur(), examples.X, examples.T
    by_hand = textbook.mlp_gradients(examples.WEIGHTS, examples.BIASES, x, t)
    expected = [np.sqrt(np.mean(np.append(w, b) ** 2)) for w, b in by_hand]
    plot_gradient_flow(net, [x], [t], ax=ax)
    assert not any(np.any(p.grad) for p in net.parameters())
    nn.squared_error(net(x), t).backward()
    assert plot_gradient_flow(net, ax=ax) is ax
    assert_allclose([line.get_ydata() for line in ax.lines], [expected] * 2)


def test_a_dead_layer_is_marked_and_a_model_brings_its_loss(ax):
    plot_gradient_flow(nn.MLP(2, [3, 1], activation="step", rng=0), POINTS, AND, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["0"]
    model = models.LogisticRegression(learning_rate=0.1, epochs=2).fit(POINTS, AND)
    w, b = textbook.logistic_gradient(model.coef_[0], model.intercept_[0], POINTS, AND)
    plot_gradient_flow(model, POINTS, AND, ax=ax)
    assert_allclose(ax.lines[-1].get_ydata(), np.sqrt(np.mean(np.append(w, b) ** 2)) / 4)


@pytest.mark.parametrize(
    ("plot", "arguments", "message"),
    [
        (plot_loss, [[]], "one loss for each epoch"),
        (plot_loss, [models.Perceptron()], "Call fit first"),
        (plot_boundary, [linear(1, 0), np.ones((4, 3)), AND], "two features"),
        (plot_boundary, [linear(1, 0), POINTS, [0, 1]], "4 rows"),
        (plot_boundary, [linear(1, 0), POINTS, [0.1, 0.2, 0.3, 0.4]], "for classifiers"),
        (plot_boundary, [lambda x: x[0] + x[1], POINTS, AND], r"x\[:, 0\]"),
        (plot_descent, [sum, [[1, 2, 3]]], "two parameters"),
        (plot_descent, [lambda w: w, [[1, 2]]], "one number"),
        (plot_gradient_flow, [nn.MLP(2, [1])], r"backward\(\) first"),
    ],
)
def test_bad_arguments_are_named_before_anything_is_drawn(ax, plot, arguments, message):
    with pytest.raises(ValueError, match=message):
        plot(*arguments, ax=ax)
    assert not ax.has_data()


@pytest.mark.parametrize("width", [2000, 20_000])
def test_the_memory_of_a_boundary_does_not_grow_with_the_network(ax, width):
    net = nn.Sequential(nn.Linear(2, width, rng=0), nn.ReLU(), nn.Linear(width, 1, rng=1))
    tracemalloc.start()
    plot_boundary(net, POINTS, AND, ax, resolution=50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # all points at once would take 80 MB, or 800 MB


def test_a_window_shows_a_boundary_that_is_far_from_the_data(ax):
    def line(x):
        return x[:, 0] - 5

    plot_boundary(line, POINTS, AND, ax)
    assert "window=" in ax.texts[0].get_text()
    ax.clear()
    plot_boundary(line, POINTS, AND, ax, window=((0.5, 8), (-1, 2)))
    assert (ax.get_xlim(), ax.get_ylim(), len(ax.texts)) == ((0.5, 8), (-1, 2), 0)
    assert_allclose(outlines(ax)[:, 0], 5)
    with pytest.raises(ValueError, match="left, right"):
        plot_boundary(line, POINTS, AND, ax, window=(0, 8))

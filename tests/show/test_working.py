"""Notations, the working of `deltas`, and pictures with numbers left out."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from tests.show.examples import LABELS, T, X, arrows, mazur_mlp, mazur_sequential, texts
from tinygrad_edu import Value, models, nn, optim
from tinygrad_edu.engine import ACTIVATIONS
from tinygrad_edu.show import Notation, deltas, draw_network

both_kinds = pytest.mark.parametrize("mazur", [mazur_mlp, mazur_sequential])
all_notations = pytest.mark.parametrize("notation", [None, "neurons", "layers"])


def by_name(table):
    return {step.name: step for step in table.steps}


def three_four_two():
    return nn.MLP(3, [4, 2], activation="sigmoid", output_activation="sigmoid", rng=0)


def gelu_tanh(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def calculated(numbers):
    """What a student gets by typing a line of the working into a calculator."""
    code = re.sub(r"1\{(.*?)\}", r"(\1)", numbers.replace("½", "0.5*").replace("²", "**2"))
    functions = {name: lambda x, op=op: float(op(x)) for name, op in ACTIVATIONS.items()}
    functions |= {"σ": lambda x: 1 / (1 + np.exp(-x)), "exp": np.exp, "log": np.log}
    functions |= {"where": np.where, "Φ": norm.cdf}
    functions["slope"] = lambda x: (gelu_tanh(x + 1e-30j) / 1e-30).imag  # a complex step
    code = code.replace("gelu_tanh′", "slope")
    return eval(code.replace("−", "-").replace("·", "*"), functions)


@both_kinds
def test_mazurs_working_has_his_numbers(mazur):
    table = deltas(mazur(), X, T, notation="neurons", learning_rate=0.5, update_biases=False)
    steps = by_name(table)
    published = {"a₃": 0.593269992, "y₆": 0.772928465, "E": 0.298371109, "δ₅": -0.138498562}
    published |= {"δ₄": -0.009954255, "new E": 0.291027774}
    published |= {"new w₅₃": 0.4 - 0.5 * 0.082167041, "new w₃₁": 0.15 - 0.5 * 0.000438568}
    assert_allclose([steps[name].value for name in published], [*published.values()], atol=5e-10)
    assert steps["δ₅"].numbers == "0.751365 · (1 − 0.751365) · (0.01 − 0.751365)"
    assert steps["new w₅₃"].symbols == "w₅₃ + ηδ₅a₃" and "new w₅b" not in steps
    assert [used.name for used in steps["δ₃"].uses] == ["a₃", "w₅₃", "δ₅", "w₆₃", "δ₆"]
    kinds = ["net", "output"] * 4 + ["loss"] + ["delta"] * 4 + ["new-weight"] * 8 + ["new-loss"]
    assert [step.kind for step in table.steps] == kinds


def test_neurons_are_numbered_after_the_inputs():
    arguments = three_four_two(), [1, 0, 1], [1, 0]
    steps = by_name(deltas(*arguments, notation="neurons"))
    assert steps["net₄"].symbols == "w₄₁x₁ + w₄₂x₂ + w₄₃x₃ + w₄b"
    assert steps["δ₄"].symbols == "a₄(1 − a₄)(w₈₄δ₈ + w₉₄δ₉)"
    shown = texts(draw_network(*arguments, notation="neurons", numbers=False))
    assert {"x₁", "x₃", "a₄", "a₇", "8", "9", "w₄₁", "w₄b", "w₉₇", "δ = −∂E/∂net"} <= set(shown)
    assert not any(re.search(r"\d\.\d", line) for line in shown)


def test_two_digit_numbers_are_kept_apart():
    steps = deltas(nn.MLP(11, [12, 1], rng=0), np.ones(11), [1], None, notation="layers").steps
    names = {used.id: used.name for step in steps for used in step.uses}
    assert {"w¹₁₁,₁", "w¹₁,₁₁", "w¹₁₁"} <= set(names.values())
    assert len(set(names.values())) == len(names)


def test_layers_has_the_other_sign_and_says_so():
    table = deltas(mazur_mlp(), X, T, notation="layers", learning_rate=0.5)
    assert table.delta[1][0] == table.recursion[1][0] == pytest.approx(+0.138498562)
    assert by_name(table)["δ²₁"].symbols == "a²₁(1 − a²₁)(a²₁ − y₁)"
    assert by_name(table)["new w²₁₂"].symbols == "w²₁₂ − ηδ²₁a¹₂"
    assert "δ²₁ = 0.138499" in texts(table.picture())
    for form in (str(table), table.markdown, table._repr_html_(), table.picture().svg):
        assert "δ = +∂C/∂z" in form and "net" not in re.sub("<.*?>", "", form)
    assert r"{\delta} = +\partial C/\partial z" in table.latex


def test_a_notation_of_ones_own():
    mine = Notation(net="u_{n}", weight="θ_{m}{n}", delta="e_{n}", loss="J", sign=1, first=0)
    table = deltas(mazur_mlp(), X, T, notation=mine)
    assert by_name(table)["e₂"].symbols == "a₂(1 − a₂)(θ₂₄e₄ + θ₂₅e₅)"
    assert str(table).startswith("e = +∂J/∂u, where J = ")


NETWORKS = [
    *((nn.MLP(2, [3, 1, 2], name, name, rng=1), T, None) for name in [*ACTIVATIONS, "identity"]),
    (nn.MLP(2, [2, 3], "tanh", rng=0), 1, nn.cross_entropy),
    (nn.MLP(2, [2, 2], "tanh", rng=0), [0.3, 0.7], nn.cross_entropy),
    (nn.MLP(2, [2, 1], "tanh", rng=0), 1, nn.binary_cross_entropy_with_logits),
    (nn.MLP(2, [2, 1], "tanh", "sigmoid", rng=0), 0, nn.binary_cross_entropy),
    (nn.Sequential(nn.Linear(2, 2, bias=False, rng=0)), T, None),
]


@pytest.mark.parametrize("notation", ["neurons", "layers"])
@pytest.mark.parametrize(("net", "target", "loss"), NETWORKS)
def test_the_printed_numbers_give_the_printed_result(net, target, loss, notation):
    table = deltas(net, [0.5, -2], target, loss, notation=notation, learning_rate=0.3, digits=15)
    for step in table.steps:
        assert calculated(step.numbers) == pytest.approx(step.value, abs=1e-12), step


@pytest.mark.parametrize(
    ("activation", "loss", "line"),
    [
        (lambda net: net * net.sigmoid(), None, "δ₃ = f′(net₃)(t₃ − y₃) = "),
        (nn.softmax, None, "y₄ = softmax₂(net₃, net₄) = "),
        (nn.Tanh(), nn.mse_loss, "δ₃ = (1 − y₃²)(−∂E/∂y₃) = "),
    ],
)
def test_what_has_no_closed_form_takes_its_number_from_the_engine(activation, loss, line):
    net = nn.Sequential(nn.Linear(2, 2, rng=0), activation)
    table = deltas(net, X, T, loss, notation="neurons", learning_rate=1)
    assert line in str(table)
    assert_allclose([s.formula.data for s in table.steps], [s.value for s in table.steps])


def test_a_fitted_classifier_has_the_working_of_its_own_loss():
    x, labels = pd.DataFrame({"age": [0.0, 1, 2], "mass": [1.0, 0, 2]}), ["cat", "dog", "eel"]
    model = models.SoftmaxRegression(epochs=3, learning_rate=0.1).fit(x, labels)
    steps = by_name(deltas(model, x.iloc[1], "dog", notation="neurons"))
    assert steps["δ₄"].symbols == "t₄ − y₄" and steps["net₃"].symbols.startswith("w₃₁ · age + ")
    assert steps["y₄"].value == pytest.approx(model.predict_proba(x)[1, 1])
    assert list(steps)[:4] == ["net₃", "net₄", "net₅", "y₃"]  # a softmax needs all nets


@pytest.mark.parametrize(
    ("model", "loss", "output"),
    [
        (models.Perceptron(), None, "step(net₂)"),
        (models.LinearUnit(), None, "net₂"),
        (models.LogisticRegression(), None, "σ(net₂)"),
        (models.SoftmaxRegression(), None, "exp(net₂)/(exp(net₂) + exp(net₃))"),
        (nn.Linear(1, 1, rng=0), nn.perceptron_loss, "step(net₂)"),
        (nn.Linear(1, 1, rng=0), nn.binary_cross_entropy_with_logits, "σ(net₂)"),
        (nn.Linear(1, 2, rng=0), nn.cross_entropy, "exp(net₂)/(exp(net₂) + exp(net₃))"),
    ],
)
def test_y_is_the_output_of_a_lecture_and_never_a_logit(model, loss, output):
    if loss is None:
        model.fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    table = deltas(model, [2], 0, loss, notation="neurons", learning_rate=0.1)
    steps = by_name(table)
    assert (steps["y₂"].symbols, steps["δ₂"].symbols) == (output, "t₂ − y₂")
    assert_allclose([s.formula.data for s in table.steps], [s.value for s in table.steps])
    assert "t − y" in str(table) and "(y)" not in str(table)


def test_a_saturated_classifier_is_printed_with_no_warning():
    net = nn.Linear(1, 1, rng=0)
    net.weight.data = [[1000]]
    table = deltas(net, [1], 0, nn.binary_cross_entropy_with_logits)
    assert (table.output[-1], table.delta[-1]) == (1, -1) and "NaN" not in str(table)


def test_another_loss_on_a_classifier_is_shown_to_take_the_net():
    model = models.LogisticRegression().fit([[0], [1], [2], [3]], [0, 1, 0, 1])
    table = deltas(model, [2], 1, nn.squared_error, notation="neurons")
    assert "E = ½ Σ (t − net)²" in str(table) and "t − y" not in str(table)
    assert by_name(table)["δ₂"].symbols == "−∂E/∂net₂"


@all_notations
def test_the_update_is_a_step_of_sgd_and_leaves_the_network_alone(notation):
    net = mazur_sequential()
    net[0].bias.requires_grad = False
    table = deltas(net, X, T, notation=notation, learning_rate=0.5)
    assert net[2].weight.data[0, 0] == 0.4
    nn.squared_error(net(X), T).backward()
    optim.SGD(net.parameters(), lr=0.5).step()
    assert_allclose(table.new_weights, [layer.weight.data for layer in net[::2]])
    assert_allclose(table.new_biases, [layer.bias.data for layer in net[::2]])
    assert table.new_loss == pytest.approx(nn.squared_error(net(X), T).item())
    assert sum(step.kind == "new-bias" for step in table.steps) == 2


@both_kinds
def test_a_table_is_made_again_from_other_numbers(mazur):
    net = mazur()
    first = deltas(net, X, T, notation="neurons", learning_rate=0.5)
    for parameter in net.parameters():
        parameter.data = parameter.data * -2
    second = deltas(net, [1, 2], [0, 1], notation="neurons", learning_rate=0.5)
    numbers = dict(weights=second.weights, biases=second.biases, x=[1, 2], target=[0, 1])
    assert str(first.replace(**numbers)) == str(second) != str(first) == str(first.replace())
    with pytest.raises(ValueError, match=r"shapes \[\(2, 2\), \(2, 2\)\]"):
        first.replace(weights=[[1, 2], [3, 4]])


@pytest.mark.parametrize("how", ["hidden", "blanks"])
def test_nothing_in_a_picture_depends_on_a_number_that_is_left_out(how):
    table = deltas(nn.MLP(2, [3, 2], "tanh", rng=0), X, T, notation="neurons", max_neurons=2)
    other = table.replace(weights=[-1234.5 * w[::-1] for w in table.weights])
    left_out = {how: ["weight", "net", "output", "delta", "loss"]}
    assert table.picture(**left_out).svg == other.picture(**left_out).svg
    assert table.picture().svg != other.picture().svg


def test_each_number_neuron_and_arrow_has_an_id():
    table = deltas(mazur_mlp(), X, T, notation="neurons")
    picture = table.picture(hidden=["delta-0-1"], blanks=["net-1-0"])
    found = re.findall(r'class="(?:node|edge) (.+?)"', picture.svg.replace("&#45;", "-"))
    ids = {part.id for step in table.steps for part in [step, *step.uses]}
    assert ids | {"neuron-1-0", "arrow-0-1-0"} <= set(found) and len(found) == len(set(found))
    assert {"δ₄", "δ₃ = −0.00877135", "net₅ = _________"} <= set(texts(picture))


@pytest.mark.parametrize(
    "x",
    [
        [Value(1.0, "age"), Value(2.0, "<mass>")],
        {"age": 1, "<mass>": 2},
        pd.Series({"age": 1, "<mass>": 2}),
        pd.DataFrame({"age": [1], "<mass>": [2]}),
    ],
)
@all_notations
def test_the_inputs_keep_their_own_labels(x, notation):
    assert {"age", "<mass>"} <= set(texts(draw_network(mazur_mlp(), x, T, notation=notation)))
    assert " · <mass> + " in deltas(mazur_mlp(), x, T, notation=notation).steps[0].symbols


def test_the_forward_pass_alone():
    for picture in draw_network(mazur_mlp(), X), draw_network(mazur_mlp(), X, T, backward=False):
        assert "y = 0.7514" in texts(picture) and "δ" not in picture.svg
    assert "t = 0.99" in texts(picture)
    assert "w²₁₂" in texts(draw_network(mazur_mlp(), notation="layers"))


def test_every_layer_of_a_deep_narrow_network_fits_a_slide():
    picture = draw_network(nn.MLP(1, [1] * 10, "sigmoid", rng=0), [1], [1], notation="neurons")
    assert sum(line.startswith("δ") for line in texts(picture)) == 11 and len(arrows(picture)) == 10
    assert 1 < picture.size[0] / picture.size[1] < 2.5
    wide = nn.MLP(3, [3] * 7, rng=0)
    assert "3 more layers" in texts(draw_network(wide, [1, 2, 3]))
    assert len(arrows(draw_network(wide, [1, 2, 3], max_layers=7))) == 63
    assert "6 more layers" in texts(draw_network(wide, [1, 2, 3], max_layers=1))


def test_a_wide_network_has_a_table_and_a_new_loss_but_no_working():
    table = deltas(nn.Sequential(nn.Linear(784, 10, rng=0)), np.ones(784), np.ones(10), None)
    assert "working is left out" in str(table) and "tabular" in table.latex
    with pytest.raises(ValueError, match="at most 100"):
        table.steps  # noqa: B018
    table = deltas(three_four_two(), [1, 0, 1], [1, 0], learning_rate=1, max_neurons=2)
    assert f"After one update, E = {table.new_loss:.6g}" in str(table)


def test_the_files_hold_the_working(tmp_path):
    table = deltas(mazur_mlp(), X, T, notation="neurons")
    for name, line in {"a.txt": "δ₅ = y₅(1", "a.md": "- δ₅ = y₅(1", "a.tex": "y_{5}(1 - "}.items():
        table.save(tmp_path / name)
        assert line in (tmp_path / name).read_text(encoding="utf-8")


def test_the_latex_compiles_and_stays_inside_the_page(xelatex, tmp_path):
    net = nn.Sequential(nn.Linear(12, 2, rng=0), nn.Tanh(), nn.Linear(2, 10, rng=1))
    x = dict(zip(LABELS, np.linspace(-1, 1, 12), strict=False))
    odd = Notation(net=r"\input_{n}_%", loss="$", weight="λ^[{l}]_{j}{k}")
    deltas(net, x, 1, nn.cross_entropy, notation=odd, learning_rate=1).save(tmp_path / "a.tex")
    others = [deltas(net, x, np.ones(10), nn.mse_loss, max_neurons=n).latex for n in (2, 12)]
    source = (tmp_path / "a.tex").read_text(encoding="utf-8")
    source = source.replace(r"\end{document}", "".join(others) + r"\end{document}")
    (tmp_path / "a.tex").write_text(source, encoding="utf-8")
    assert "Overfull" not in xelatex(tmp_path / "a.tex")


def test_bad_options_are_named():
    tied = nn.Linear(2, 2)
    for message, call in {
        "'neurons', 'layers'": lambda: deltas(mazur_mlp(), X, T, notation="neuron"),
        "above 0": lambda: deltas(mazur_mlp(), X, T, learning_rate=-1),
        "its target": lambda: deltas(mazur_mlp(), X, None),
        "two places": lambda: deltas(nn.Sequential(tied, tied), X, T, learning_rate=1),
        "{l} {j} {n}": lambda: Notation(net="z_{i}"),
        "sign must be": lambda: Notation(sign=0),
        "'deltas' is no kind": lambda: deltas(mazur_mlp(), X, T).picture(["deltas"]),
    }.items():
        with pytest.raises(ValueError, match=re.escape(message)):
            call()

"""Worksheets: every key is recomputed by hand-written formulas, from the numbers on its sheet."""

import html
import math
import re

import numpy as np
import pytest

from tinygrad_edu import Op, Tensor, Value, maximum, models, nn, show, textbook, where


def values(*labels):
    return [Value(1.0, label) for label in labels]


def pages(sheet, tmp_path):
    sheet.save(tmp_path / "sheet.html")
    return (tmp_path / "sheet.html").read_text(encoding="utf-8").split("<article")[1:]


def listed(page, kind):
    """The `name = numbers` of a page's lists, as a dict."""
    lists = " ".join(re.findall(rf'<ul class="{kind}">(.*?)</ul>', page))
    pairs = (html.unescape(item).rsplit(" = ", 1) for item in re.findall("<li>(.*?)</li>", lists))
    return {name: np.array(eval(number.replace("−", "-"))) for name, number in pairs}


def assert_keys(sheet, solve, tmp_path, decimals=9):
    """`solve` takes what a sheet gives, and returns what its key must say."""
    seen = set()
    for page, key in zip(pages(sheet, tmp_path), pages(sheet.key, tmp_path), strict=True):
        given, answers = listed(page, "given"), listed(key, "answers")
        expected = solve(given)
        assert answers.keys() == expected.keys()
        assert len(re.findall(r"<li>[^<]* = \[*<u>", page)) == len(answers)
        for name, number in answers.items():
            assert np.all(abs(number - expected[name]) <= 0.501 * 10.0**-decimals), (name, given)
            if decimals > 4:
                assert np.all(abs(number - number.round(3)) < 1e-12)
            if name[0] == "δ" or name.startswith("∂E"):
                assert np.all(number != 0)
        assert ("Round each answer to 4 decimals" in page) == (decimals == 4)
        assert not re.search(r"\d\.\d{9}|\de−\d", re.sub("<[^>]*>", "", key))  # no rounding noise
        seen.add(str(given))
    assert len(seen) == len(sheet.problems)


def neuron(activation):
    w, x, b, t = values("w", "x", "b", "t")
    y = getattr(((w * x).named("p") + b).named("net"), activation)().named("y")
    return ((y - t).named("e") ** 2).named("E")


def solve_neuron(given, f, slope):
    w, x, b, t, rate = (given[name] for name in "wxbtη")
    y = f(net := w * x + b)
    d_net = 2 * (y - t) * slope(net)
    assert t in (0, 1) and all(2 * number == round(2 * number) != 0 for number in (w, x, b))
    answers = {"p": w * x, "net": net, "y": y, "e": y - t, "E": (y - t) ** 2}
    answers |= {"∂E/∂e": 2 * (y - t), "∂E/∂y": 2 * (y - t), "∂E/∂net": d_net, "∂E/∂p": d_net}
    answers |= {"∂E/∂w": d_net * x, "∂E/∂x": d_net * w, "∂E/∂b": d_net}
    return answers | {"new w": w - rate * d_net * x, "new b": b - rate * d_net}


def test_a_relu_neuron_has_exact_answers(tmp_path):
    sheet = show.worksheet(neuron("relu"), 30, learning_rate=0.1)
    assert_keys(sheet, lambda g: solve_neuron(g, lambda z: max(z, 0), lambda z: z > 0), tmp_path)


def test_a_sigmoid_neuron_states_its_rounding(tmp_path):
    sheet = show.worksheet(neuron("sigmoid"), 10, learning_rate=0.5)
    functions = textbook.sigmoid, textbook.sigmoid_derivative
    assert_keys(sheet, lambda given: solve_neuron(given, *functions), tmp_path, decimals=4)
    assert len({problem.data for problem in sheet.problems}) > 5


def test_local_derivatives_with_the_values_given(tmp_path):
    a, b = values("a", "b")
    sheet = show.worksheet(((a / b).named("q") * a).named("f"), 10, ask="local derivatives")

    def solve(given):
        a, b = given["a"], given["b"]
        assert given["q"] == pytest.approx(a / b)
        return {"∂f/∂q": a, "∂f/∂a": a / b, "∂q/∂a": 1 / b, "∂q/∂b": -a / b**2}

    assert_keys(sheet, solve, tmp_path)


def test_softmax_regression_keeps_its_labels_one_hot(tmp_path):
    X, W = Tensor([[1, 2], [-1, 0.5]], label="X"), Tensor(np.ones((2, 3)), True, "W")
    loss = nn.cross_entropy((X @ W).named("H"), [0, 1]).named("E")

    def solve(given):
        X, W, e_y = given["X"], given["W"], given["e_y"]
        assert sorted(e_y.ravel()) == [0, 0, 0, 0, 1, 1] and e_y.sum(1).tolist() == [1, 1]
        d_H = (textbook.softmax(X @ W) - e_y) / 2
        return {"∂E/∂H": d_H, "∂E/∂W": X.T @ d_H}

    assert_keys(show.worksheet(loss, 5, ask=["gradients"]), solve, tmp_path, decimals=4)


def test_data_keeps_its_numbers_because_one_array_may_come_from_another(tmp_path):
    X, t = Tensor([[1.0, 3], [2, -1]]), Tensor([0.0, 1], label="t")
    p = (X.T.named("A") @ Tensor([0.1, 0.2], True, "w")).sigmoid()
    loss = -(t * p.log() + (1 - t).named("u") * (1 - p).log()).sum()
    sheet = show.worksheet(loss, 5, keep=[X])
    for page, problem in zip(pages(sheet, tmp_path), sheet.problems, strict=True):
        w = listed(page, "given")["w"]
        first, second = textbook.sigmoid(w[0] + 2 * w[1]), textbook.sigmoid(3 * w[0] - w[1])
        assert problem.item() == pytest.approx(-math.log(1 - first) - math.log(second))


def test_a_sheet_defines_all_that_its_questions_need(tmp_path):
    net = nn.Sequential(nn.Linear(2, 2, rng=0), nn.LeakyReLU(0.1), nn.Linear(2, 2, rng=0))
    sheet = show.worksheet(show.deltas(net, [1, 2], 1, nn.cross_entropy), 5)
    page = pages(sheet, tmp_path)[0]
    assert listed(page, "given")["negative_slope"] == 0.1 and "y⁽¹⁾₀ = exp(" in page
    assert all(abs(table.delta[-1]).min() > 0.001 for table in sheet.problems)  # not saturated
    perceptron = models.Perceptron().fit([[0, 0], [1, 1]], [0, 1])
    (page,) = pages(show.worksheet(show.deltas(perceptron, [1, 1], 0)), tmp_path)
    assert "t₀" in listed(page, "given") and "E = (y⁽⁰⁾₀ − t₀) net⁽⁰⁾₀" in page


@pytest.mark.parametrize(("activation", "decimals"), [("relu", 9), ("sigmoid", 4)])
def test_a_delta_table(activation, decimals, tmp_path):
    net = nn.MLP(2, [2, 1], activation=activation, output_activation=activation, rng=0)
    table = show.deltas(net, [1, 0], [1], notation="neurons", learning_rate=0.5)
    f = textbook.sigmoid if activation == "sigmoid" else lambda net: max(net, 0)

    def slope(net):
        return textbook.sigmoid_derivative(net) if activation == "sigmoid" else net > 0

    def solve(given):
        found, feeds = dict(given), {"₃": "₁₂", "₄": "₁₂", "₅": "₃₄"}
        outputs = {"₁": given["x₁"], "₂": given["x₂"], "b": 1}
        for j, sources in feeds.items():
            found[f"net{j}"] = sum(given[f"w{j}{i}"] * outputs[i] for i in sources + "b")
            outputs[j] = found[f"{'y' if j == '₅' else 'a'}{j}"] = f(found[f"net{j}"])
        found["E"] = (given["t₅"] - outputs["₅"]) ** 2 / 2
        found["δ₅"] = slope(found["net₅"]) * (given["t₅"] - outputs["₅"])
        for j in "₃₄":
            found[f"δ{j}"] = slope(found[f"net{j}"]) * given[f"w₅{j}"] * found["δ₅"]
        for j, sources in feeds.items():
            for i in sources + "b":
                found[f"new w{j}{i}"] = given[f"w{j}{i}"] + 0.5 * found[f"δ{j}"] * outputs[i]
        return {name: number for name, number in found.items() if name not in given}

    sheet = show.worksheet(table, 5)
    assert all(isinstance(problem, show.DeltaTable) for problem in sheet.problems)
    assert_keys(sheet, solve, tmp_path, decimals)


def test_kept_numbers_are_used_as_they_are_printed(tmp_path):
    w, x = Value(1 / 3, "w"), Value(1.0, "x")
    sheet = show.worksheet((w * x * 300).named("E"), 3, keep=[w], ask="gradients")
    for key in pages(sheet.key, tmp_path):
        assert listed(key, "answers")["∂E/∂x"] == 99.99


def test_a_classifiers_target_stays_a_class():
    X, y = [[0, 1], [1, 0], [1, 1]] * 2, ["a", "b", "c"] * 2
    table = show.deltas(models.SoftmaxRegression().fit(X, y), X[0], "a")
    problems = show.worksheet(table, 12, keep=["x"]).problems
    assert {problem.target for problem in problems} == {"a", "b", "c"}
    assert all(problem.x.tolist() == [0, 1] for problem in problems)


def test_nothing_but_the_given_numbers_differs_between_sheets(tmp_path):
    """So no colour, width, tooltip or hidden text can depend on an answer."""
    for problem in neuron("sigmoid"), show.deltas(nn.MLP(1, [1], rng=0), [1], [1]):
        sheets = pages(show.worksheet(problem, 6), tmp_path)
        for page in sheets:
            text = re.sub(r"<[^>]*>", " ", re.search("<svg.*</svg>", page, re.DOTALL)[0])
            numbers = {float(x) for x in re.findall(r"(?<= )−?[\d.]+(?= )", text.replace("−", "-"))}
            given = {abs(float(number)) for number in listed(page, "given").values()}
            assert numbers <= given | {0, 1, 2} and "<title" not in page
        if isinstance(problem, Value):
            styles = {
                str(sorted(set(re.findall(r'(?:stroke|fill)\S*="[^"]*"', p)))) for p in sheets
            }
            assert len(styles) == 1


def test_variants_avoid_kinks_and_the_edges_of_domains():
    a, b = values("a", "b")
    own = Op("own", np.abs, lambda grad, out, x: grad * (2.0 * (x >= 0) - 1))
    for problem in show.worksheet(maximum(a, 1) * own(a - b) * b.sqrt(), 20).problems:
        a, b = problem.inputs[0].inputs[1].inputs[0].operands
        assert 1 != a != b > 0 and math.isfinite(problem.data)


def test_the_problem_stays_as_it_was_and_the_same_rng_gives_the_same_sheets(tmp_path):
    w, x = Value(7.25, "w"), Value(1.0, "x")
    y = w * x * x
    first, again, other = (
        pages(show.worksheet(y, 4, keep=[w], rng=r), tmp_path) for r in (1, 1, 2)
    )
    assert first == again != other and all(listed(page, "given")["w"] == 7.25 for page in first)
    assert (w.data, x.data, y.data, x.grad, y.label) == (7.25, 1, 7.25, 0, "")


def test_each_variant_prints_on_one_page(visit):
    net = nn.MLP(3, [4, 2], activation="sigmoid", output_activation="sigmoid", rng=0)
    table = show.deltas(net, [1, 0, 1], [1, 0], learning_rate=0.5)
    for problem in neuron("relu"), table:
        pdf = visit(show.worksheet(problem, 2)).pdf(format="A4")
        assert len(re.findall(rb"/Type /Page\b", pdf)) == 2


def network(inputs, *layers):
    net = nn.MLP(inputs, layers, activation="sigmoid", rng=0)
    return show.deltas(net, [1] * inputs, [1] * layers[-1], notation="neurons", learning_rate=0.5)


SMALLEST_TEXT = """texts => Math.min(...texts.filter((text) => text.textContent.trim()).map(
    (text) => text.getAttribute("font-size") * text.getScreenCTM().a * 72 / 96))"""


@pytest.mark.parametrize(
    ("problem", "in_picture"),
    [(neuron("relu"), "grad ___"), (network(3, 4, 2), "δ₄ = ___"), (network(4, 5, 2), ">w₅₁<")],
)
def test_a_picture_can_be_read_on_paper(problem, in_picture, visit, tmp_path):
    sheet = show.worksheet(problem)
    assert in_picture in re.search("<svg.*</svg>", pages(sheet, tmp_path)[0], re.DOTALL)[0]
    for version in sheet, sheet.key:
        page = visit(version, size=(703, 1032))  # A4, within the margins
        page.emulate_media(media="print")
        smallest = page.eval_on_selector_all("svg text", SMALLEST_TEXT)
        page.emulate_media(media="null")
        assert 5.95 < smallest < 13
        version.save(tmp_path / "sheet.tex")
        scale = re.search(r"scale=([\d.]+)", (tmp_path / "sheet.tex").read_text("utf-8"))[1]
        sizes = re.findall(r'font-size="([\d.]+)"[^>]*>[^<&]*\d', pages(version, tmp_path)[0])
        assert float(scale) * min(map(float, sizes)) >= 6


def test_with_no_room_for_a_picture_the_formulas_give_the_network(xelatex, tmp_path):
    sheet = show.worksheet(network(20, 2))
    (page,) = pages(sheet, tmp_path)
    assert "<svg" not in page and "no picture" in page and "net₂₁ = w₂₁,₁x₁ + " in page
    sheet.save(tmp_path / "sheet.tex")
    assert "Overfull" not in xelatex(tmp_path / "sheet.tex")


def test_the_latex_compiles_with_its_pictures(xelatex, tmp_path):
    w, x = Value(1.0, "w_{#1} & $"), Value(1.0, "x")
    table = show.deltas(nn.MLP(2, [2, 1], activation="sigmoid", rng=0), [1, 1], [1])
    sheets = show.worksheet((w * x).tanh(), 2, learning_rate=0.1), show.worksheet(table)
    for name, sheet in {"a b": sheets[0], "key": sheets[0].key, "table": sheets[1].key}.items():
        sheet.save(tmp_path / f"{name}.tex")
        xelatex(tmp_path / f"{name}.tex")
    assert len(list(tmp_path.glob("worksheet-pictures/*.pdf"))) == 5


def test_labels_stay_text(tmp_path):
    (page,) = pages(show.worksheet(Value(1.0, "<script>") * Value(1.0, r"$\x_")).key, tmp_path)
    assert "<script" not in page and "&lt;script&gt;" in page


x, y = values("x", "y")
t = Tensor([1.0, -1.0], requires_grad=True)


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        (x * x, {"variants": 100}, r"Found only \d+ of the 100 variants.*Ask for fewer"),
        (x * y, {"keep": [x, y]}, "no number to vary"),
        (abs(x + y), {"keep": [x * y]}, "leaves of this graph"),
        (where(t > 0, t, 0).sum(), {}, "uses a mask"),
        ((t * (t > 0)).sum(), {}, "uses a mask"),
        (x * y, {"learning_rate": 0.00025}, "rounder"),
        (x * y, {"learning_rate": -1}, "learning_rate must"),
        (t * t, {}, "one number"),
        (sum([x * y] * 60), {}, "at most 50 nodes"),
        (x * y, {"ask": ["update"]}, "learning_rate="),
        (x * y, {"ask": ["grads"]}, "ask lists"),
        (x * y, {"variants": 10**6}, "at most 500"),
        (nn.MLP(1, [1]), {}, r"show\.deltas"),
    ],
)
def test_what_cannot_be_a_worksheet_says_why(problem, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        show.worksheet(problem, **options)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_problem_with_no_valid_variant_says_why():
    with pytest.raises(ValueError, match="not finite"):
        show.worksheet((-x * x).log())
    with pytest.raises(ValueError, match="kink or a jump"):
        show.worksheet((2 * x).floor() * x)


def test_a_key_leaves_out_an_update_that_was_not_asked_for(tmp_path):
    loss = (Value(2, "w") * Value(3, "x")).named("E")
    for ask in (["gradients"], ["gradients", "update"]):
        show.worksheet(loss, ask=ask, learning_rate=0.5).key.save(tmp_path / "key.html")
        assert ("new w" in (tmp_path / "key.html").read_text("utf-8")) == ("update" in ask)


def test_a_matrix_has_a_blank_for_each_entry(tmp_path):
    W = Tensor(np.ones((2, 3)), requires_grad=True, label="W")
    show.worksheet((W * W).sum().named("E"), ask="gradients").save(tmp_path / "sheet.html")
    row = "[<u></u>, <u></u>, <u></u>]"
    assert f"∂E/∂W = [{row}, {row}]" in (tmp_path / "sheet.html").read_text("utf-8")


def test_a_sheet_gives_every_constant_that_the_key_uses(tmp_path):
    w = Tensor(1.0, requires_grad=True, label="w")
    loss = (nn.LeakyReLU(0.2)(1 / 3 * w) - 0.123456) ** 2
    show.worksheet(loss).save(tmp_path / "sheet.html")
    sheet = (tmp_path / "sheet.html").read_text("utf-8")
    assert all(constant in sheet for constant in ("(1/3)·w", "slope=0.2", "0.123456"))


def test_a_network_whose_sheet_could_not_be_solved_is_refused():
    net = nn.Sequential(nn.Linear(1, 2), nn.Dropout(), nn.Linear(2, 1))
    with pytest.raises(ValueError, match="eval"):
        show.worksheet(show.deltas(net, [1], [1]))
    with pytest.raises(ValueError, match="name its loss"):
        show.worksheet(show.deltas(net[0], [1], [1, 1], lambda y, t: (y * t).sum()))

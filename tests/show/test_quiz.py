"""The stepper's quiz: its answers are the engine's, and it marks them as a teacher would."""

import html
import json
import re

import numpy as np
import pytest

from tests.show.examples import neuron
from tests.show.stepping import (
    RIGHT,
    WRONG,
    active_box,
    answer,
    matrix_product,
    mazur_by_neuron,
    press,
    text,
)
from tests.show.test_explain import ON_MATRICES, ON_NUMBERS
from tinygrad_edu import Op, Tensor, Value, nn
from tinygrad_edu.engine import ACTIVATIONS
from tinygrad_edu.show import deltas, explain
from tinygrad_edu.show.explanations.quiz import MISSING_PATH, NO_LOCAL, NO_UPSTREAM, SIGN


def at_last_question(page):
    press(page, "End", "ArrowLeft", "q")
    return page


def verdicts(page, *answers):
    """What each answer to the open question gets, at a first try."""
    return page.evaluate(
        """answers => answers.map(typed => {
            const part = name => document.querySelector(`.bp-${name}`);
            const [question, step] = [part("question").textContent, part("slider").value];
            part("answer").value = typed;
            part("check").click();
            const verdict = part("verdict").textContent;
            part("restart").click();
            part("quiz").click();
            part("slider").value = step;
            part("slider").dispatchEvent(new Event("input"));
            part("quiz").click();
            if (part("question").textContent !== question) part("reveal").click();
            return verdict;
        })""",
        answers,
    )


def named(*slips):
    return [f"✗ {slip} Try again." for slip in slips]


def test_nothing_on_screen_gives_an_answer_away(visit):
    page = visit(explain(neuron()))
    press(page, "q", "End")
    assert text(page, "question") == "∂y/∂net =" and active_box(page)[2] == "grad ?"
    assert "0.19" not in page.text_content(".bp-stage") and "1 − y" not in text(page, "rows")
    assert answer(page, "0.5") == WRONG and "y·(1 − y)" in text(page, "rows")
    assert answer(page, "0.2") == RIGHT and active_box(page)[2] == "grad 0.1966"

    page = at_last_question(visit(explain(Value(4.0, "x").log() * -3)))
    arrow = page.locator(".edge.bp-active > path:not(.bp-halo)")
    look = "line => ['stroke', 'strokeWidth', 'strokeDasharray'].map(name => line.style[name])"
    assert text(page, "question") == "∂v1/∂x =" and "0.25" not in page.text_content(".bp-stage")
    assert answer(page, "1/4") == RIGHT and text(page, "question") == "∂out/∂x ="
    assert "0.75" not in page.text_content(".bp-stage")
    assert arrow.evaluate(look) == ["var(--neutral)", "1.5", "none"]
    assert answer(page, "-0.75") == RIGHT and arrow.evaluate(look)[0] == "var(--negative)"


def test_numbers_are_read_as_meant(visit):
    page = at_last_question(visit(explain(Value(3.0, "x") * -0.2)))
    typed = ["-1 / 5", "- 0.2", "–0.2", "−0,2", "－０．２", "= -0.2", "(-.2)", "-2e-1", " -0.20 "]
    assert verdicts(page, *typed) == [RIGHT] * len(typed)
    unreadable = verdicts(page, "", "abc", "1 - 0.2", "-0.2.0", "0x10", "1/")
    assert set(unreadable) == {"Type one number, as a decimal or a fraction."}


@pytest.mark.parametrize(
    ("factors", "digits", "right", "wrong"),
    [
        ([0.145], 4, ["0.15", "0.14", "0.146"], ["0.1", "0.16", "0.148"]),
        ([-0.1, -0.2, 0.3], 4, ["0", "0.0"], ["0.001"]),
        ([0.923, -1.0, 0.154], 2, ["0.077"], ["0", "0.16"]),
        ([-1.0, 1.00349], 4, ["0.00349", "0.003"], ["0", "0.004"]),  # 1.003 − 1, as printed
        ([1e-9], 4, ["1e-9"], ["0"]),
    ],
)
def test_which_rounding_is_right(visit, factors, digits, right, wrong):
    x = Value(2.0, "x")
    first, *others = (factor * x for factor in factors)
    page = at_last_question(visit(explain(sum(others, first), digits=digits)))
    assert [v == RIGHT for v in verdicts(page, *right, *wrong)] == [
        typed in right for typed in right + wrong
    ]


def test_a_slip_is_named_only_when_it_is_that_slip(visit):
    x = Value(2.0, "x")
    page = at_last_question(visit(explain(5 * x**3 + 7 * x)))  # 7 has arrived, and 5 × 12 comes
    assert verdicts(page, "-12", "8") == [*named(SIGN), WRONG]
    assert answer(page, "12") == RIGHT and text(page, "question") == "∂out/∂x ="
    slips = named(SIGN, SIGN, NO_UPSTREAM, NO_LOCAL, MISSING_PATH, MISSING_PATH)
    assert verdicts(page, "-67", "-53", "19", "12", "60", "7", "50") == [*slips, WRONG]

    page = at_last_question(visit(explain(-(x**3))))  # −1 × 12: either of two slips gives 12
    assert answer(page, "12") == RIGHT and answer(page, "12") == WRONG


def test_after_an_error_it_goes_on_from_the_right_number_and_ends_with_a_score(visit):
    page = visit(explain(3 * Value(2.0, "x") ** 3))
    press(page, "q", "End")
    assert answer(page, "3") == RIGHT
    press(page, "Enter")
    assert answer(page, "-12") == named(SIGN)[0]
    assert answer(page, "6") == "✗ Not right. Go on from ∂v1/∂x = 12."
    assert "= 12" in text(page, "rows") and answer(page, "36") == RIGHT
    press(page, "Enter")
    assert text(page, "score") == "Score: 2 of 3 at the first try."
    assert text(page, "missed") == f"✗ ∂v1/∂x: {SIGN}"
    page.click(".bp-missed button")
    assert text(page, "title") == "From v1 back to x"


def test_the_quiz_keeps_its_place_and_its_progress(visit):
    page = visit(explain(neuron()))
    press(page, "End", "ArrowLeft", "ArrowLeft", "q")
    assert text(page, "count") == "15 / 17" and answer(page, "-1") == RIGHT
    page.click(".bp-quiz")
    page.click(".bp-quiz")
    page.reload()
    press(page, "End")  # an open question cannot be skipped
    assert text(page, "count") == "15 / 17" and text(page, "question") == "∂y/∂w0 ="


def test_a_question_on_tensors_has_its_numbers_and_a_box_for_each_entry(visit):
    page = at_last_question(visit(matrix_product()))
    assert "Xᵀ @ (∂L/∂H)" in text(page, "rows")
    assert "X = 1 2 3 −1 0.5 2 ∂L/∂H = 9 4 −1 −9 8.5 5" in text(page, "rows")
    assert answer(page, "10.25", "-20.5").startswith("Type a number in each box")
    assert answer(page, "10.25", "36", "-20.5", "27") == WRONG
    assert answer(page, "10,25", "-41/2", "36", "27") == RIGHT

    page = at_last_question(visit(explain(Tensor([1.0, -2.0], requires_grad=True).mean())))
    assert verdicts(page, "0,5; 0,5", "[0.5, 0.5]", "0.5,0.5", "1/2 1 / 2") == [RIGHT] * 4
    page = at_last_question(visit(explain(Tensor([[1.0] * 3] * 4, requires_grad=True).sum())))
    assert verdicts(page, "4x3", "(4, 3)", "4 × 3", "3x4") == [RIGHT] * 3 + [WRONG]


def test_stepping_by_neuron_gives_mazurs_numbers(visit):
    page = visit(mazur_by_neuron())
    assert text(page, "count") == "1 / 24" and "x₁ = 0.05" in text(page, "rows")
    page.click(".neuron-0-0")
    assert text(page, "title") == "Compute δ₃" and "δ = −∂E/∂net" in text(page, "phase")
    assert "δ₃ = a₃(1 − a₃)(w₅₃δ₅ + w₆₃δ₆)" in text(page, "rows").replace(" )", ")")
    press(page, "q")
    assert "877" not in page.text_content(".bp-stage")
    slips = named(SIGN, NO_UPSTREAM, NO_LOCAL, MISSING_PATH)
    assert verdicts(page, "0.00877", "0.2413", "-0.03635", "-0.01337") == slips
    assert answer(page, "-0.00877") == RIGHT and "δ₃ = −0.008771" in page.text_content("svg")
    press(page, "Enter")
    assert answer(page, "-0.00995") == RIGHT
    press(page, "Enter")
    assert text(page, "question") == "the change of w₅₃ ="
    slips = named("That is the new value: give only the change.", "You forgot to multiply by η.")
    assert verdicts(page, "0.3589", "-0.08217", "-0.04108") == [*slips, RIGHT]
    press(page, "End")
    page.click(".bp-reveal")
    assert "w₅₃ = 0.3589" in page.text_content("svg")


# --- What Python writes into the page ---


def questions_in(content, folder):
    content.save(file := folder / "page.html")
    data = re.search(r'data-page="([^"]*)"', file.read_text(encoding="utf-8"))[1]
    return [q for frame in json.loads(html.unescape(data))["frames"] for q in frame["questions"]]


def numbers(texts):
    return np.array([x.replace("−", "-").replace("∞", "inf") for x in texts], dtype=float)


def assert_only_rounding_differs(questions):
    for question in questions:
        exact, *others = map(numbers, question["accepted"])
        for other in others:
            np.testing.assert_allclose(other, exact, 0.01, 0.002, err_msg=question["name"])


@pytest.mark.parametrize("shape", [None, (2, 2)])
def test_every_op_is_asked_about_and_the_last_answer_is_the_gradient(shape, tmp_path):
    rng = np.random.default_rng(0)
    numbers_of = {label: rng.uniform(0.5, 2, shape) for label in "ab"}
    a, b = (Tensor(x, True, n) if shape else Value(x, n) for n, x in numbers_of.items())
    total = sum(op(a, b) for op in (ON_MATRICES if shape else ON_NUMBERS))
    total = (total.mean() if shape else total).named("L")
    questions = questions_in(explain(total), tmp_path)
    total.backward()
    assert_only_rounding_differs(questions)
    for leaf in (a, b):
        (final,) = (question for question in questions if question["name"] == f"∂L/∂{leaf.label}")
        assert numbers(final["accepted"][0]).tolist() == np.ravel(leaf.grad).tolist()


def test_a_users_op_is_given_its_derivative(tmp_path):
    cube = Op("cube", lambda x: x**3, lambda grad, out, x: grad * 3 * x**2)
    (question,) = questions_in(explain(cube(Value(2.0, "x"))), tmp_path)
    assert question["givens"][-1]["sides"] == ["∂out/∂x", "3·x²"]


NETWORKS = {name: (nn.MLP(2, [2, 2], activation=name, rng=0), [1, 0], None) for name in ACTIVATIONS}
NETWORKS |= {
    "logits": (nn.MLP(2, [2, 3], activation="tanh", rng=0), 1, nn.cross_entropy),
    "one logit": (nn.MLP(2, [1], rng=0), [1], nn.binary_cross_entropy_with_logits),
    "own loss": (nn.MLP(2, [2, 1], rng=0), [1], lambda y, t: (y**4).sum()),
    "no bias": (nn.Sequential(nn.Linear(2, 2, bias=False, rng=0), nn.LeakyReLU(0.2)), [1, 0], None),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_by_neuron_the_answers_are_the_tables(name, tmp_path):
    net, target, loss = NETWORKS[name]
    table = deltas(net, [0.7, -0.4], target, loss, notation="layers", learning_rate=0.5)
    questions = questions_in(table, tmp_path)
    assert_only_rounding_differs(questions)
    asked = {question["name"]: numbers(question["accepted"][0])[0] for question in questions}
    assert asked["z¹₁"] == table.net[0][0] and asked["δ¹₁"] == table.delta[0][0]
    change = table.new_weights[0][0, 1] - table.weights[0][0, 1]
    assert asked["the change of w¹₁₂"] == pytest.approx(change)


def test_a_network_that_is_too_large_to_step_through_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"at most 12 .* draw_network"):
        deltas(nn.MLP(2, [13, 1]), [1, 2], [1]).save(tmp_path / "page.html")
    assert not list(tmp_path.iterdir())

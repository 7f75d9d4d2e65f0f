"""The stepper, and the legibility of pictures, in real Chromium."""

import re
from itertools import combinations
from urllib.parse import quote

import pytest

from tests.show import examples
from tests.show.examples import LABELS, awkward, neuron
from tinygrad_edu import Tensor, Value, nn
from tinygrad_edu.show import draw, draw_network, explain


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def answer(page, typed):
    page.fill(".bp-answer", typed)
    press(page, "Enter")
    return page.inner_text(".bp-verdict")


def active_box(page):
    return page.locator(".node.bp-active text").all_text_contents()


def start_quiz(page):
    page.check(".bp-quiz")
    press(page, "End")


def test_the_buttons_step_both_ways(visit):
    page = visit(explain(neuron()))
    at_first = page.inner_html(".bp-stage")
    assert "0.7311" not in page.text_content("svg")
    page.click(".bp-next")
    assert active_box(page) == ["v1 = w0·x0", "−2", ""] and "= 2·(−1)" in page.inner_text(
        ".bp-rows"
    )
    page.click(".bp-last")
    assert active_box(page) == ["x0", "−1", "grad 0.3932"]
    assert page.locator(".edge.bp-active text").all_text_contents() == ["2"]
    assert "= 0.1966 × 2" in page.inner_text(".bp-rows")
    page.click(".bp-back")
    assert active_box(page)[0] == "w0" and "grad 0.3932" not in page.text_content("svg")
    page.click(".bp-first")
    assert page.text_content("svg").count("grad") == at_first.count("grad ") == 0


def test_the_keys_and_the_slider(visit):
    page = visit(explain(neuron()))
    press(page, "ArrowLeft", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft")
    assert page.inner_text(".bp-count") == "3 / 16"
    press(page, "End", "ArrowRight")
    assert page.inner_text(".bp-count") == "16 / 16"
    page.fill(".bp-slider", "7")
    assert page.inner_text(".bp-title") == "From y back to net"
    press(page, "ArrowRight")  # the slider has the focus, and must not step a second time
    assert page.input_value(".bp-slider") == "8"
    press(page, "Home")
    assert page.inner_text(".bp-count") == "1 / 16"


def test_play_runs_until_a_key_stops_it(visit):
    page = visit(explain(neuron()))
    page.click(".bp-play")
    page.wait_for_function("document.querySelector('.bp-slider').value >= 2")
    press(page, "Home")
    assert page.inner_text(".bp-play") == "Play"


def test_the_quiz_hides_a_gradient_until_it_is_typed(visit):
    page = visit(explain(Value(3.0, "x").log() * -2))
    start_quiz(page)
    assert answer(page, "-2") == "✓ Right."
    press(page, "ArrowRight", "ArrowRight")
    assert active_box(page) == ["x", "3", "grad ?"] and "0.6667" not in page.text_content(
        ".bp-stage"
    )
    assert answer(page, "-0.68").startswith("✗") and "sign" in answer(page, "0.6667")
    assert answer(page, "") == answer(page, "abc") == "Type one number."
    assert active_box(page)[2] == "grad ?"
    assert answer(page, "−0,67") == "✓ Right." and active_box(page)[2] == "grad −0.6667"


def test_the_quiz_cannot_be_skipped_and_wants_paths_added(visit):
    x = Value(3.0, "x")
    page = visit(explain(x * x))
    press(page, "End")
    start_quiz(page)
    assert page.inner_text(".bp-question") == "∂out/∂x so far ="
    page.click(".bp-reveal")
    press(page, "ArrowRight")
    assert "other paths" in answer(page, "3") and answer(page, "12/2") == "✓ Right."


def test_the_quiz_on_tensors_asks_for_numbers_or_a_shape(visit):
    W = Tensor([[1.0, 2.0]] * 4, requires_grad=True, label="W")
    page = visit(explain(W.sum(0), upstream=[1, 2]))
    start_quiz(page)
    assert answer(page, "(2, 4)").startswith("✗") and answer(page, "(4, 2)") == "✓ Right."
    page = visit(explain((Tensor([1.0, -2.0], requires_grad=True) * [5, 7]).sum()))
    start_quiz(page)
    assert answer(page, "1") == "Type 2 numbers, with commas." and answer(page, "1,1") == "✓ Right."


def test_two_steppers_on_one_page_keep_to_themselves(visit):
    page = visit(explain(neuron())._repr_html_() + explain(neuron())._repr_html_())
    second = page.locator(".backprop").nth(1)
    second.locator(".bp-next").click()
    press(page, "ArrowRight")
    assert page.locator(".bp-count").all_inner_texts() == ["1 / 16", "3 / 16"]
    page.locator(".bp-next").first.click()
    assert page.locator(".bp-count").all_inner_texts() == ["2 / 16", "3 / 16"]
    assert active_box(page) == ["v1 = w0·x0", "−2", "", "v2 = w1·x1", "6", ""]


def test_an_untrusted_notebook_shows_the_steps_as_text_and_a_trusted_one_the_stepper(visit):
    explanation = explain(neuron() * Value(2.0, "<b>"))
    trusted = explanation._repr_html_()
    untrusted = re.sub(
        r"<script.*?</script>| hidden", "", trusted, flags=re.S
    )  # as JupyterLab does
    page = visit(f"<div id='old'>{untrusted}</div><div id='new'>{trusted}</div>")
    assert page.inner_text("#old").strip() == str(explanation)
    assert page.locator("#old button, #new pre").count() == 0
    page.click("#new .bp-next")
    assert page.inner_text("#new .bp-count").startswith("2 / ")


def test_in_jupyterlab_a_wide_picture_shrinks_to_its_cell_and_a_small_one_keeps_its_size(visit):
    wide, small = draw_network(nn.MLP(3, [4, 2], rng=0), [1, 2, 3], [0, 1]), draw(Value(1.0) ** 2)
    images = [f'<img src="data:image/svg+xml,{quote(p._repr_svg_())}">' for p in (wide, small)]
    page = visit(f"<div style='width: 900px'>{''.join(images)}</div>")  # a cell, at 1,366 px
    widths = [image.bounding_box()["width"] for image in page.locator("img").all()]
    assert wide.size[0] > 900 and widths == pytest.approx([900, small.size[0] * 96 / 72], abs=1)


def test_labels_stay_text_and_a_large_graph_scrolls_to_the_work(visit):
    page = visit(explain(awkward() * Value(1.0, "<img src=x.png>") * Value(1.0, " ")))
    labels = {*LABELS, "<img src=x.png>"}
    assert labels <= set(page.locator("svg text").all_text_contents())
    assert labels <= set(page.locator(".bp-equation > :first-child").all_text_contents())
    for key in ("End", "Home"):
        press(page, key)
        box, view = (page.locator(s).first.bounding_box() for s in (".node.bp-active", ".bp-graph"))
        assert 0 <= box["x"] < view["width"] and view["y"] <= box["y"] < view["y"] + view["height"]


def mazur_drawn():
    error = nn.squared_error(examples.mazur_mlp()(examples.X), examples.T)
    error.backward()
    return draw(error)


@pytest.mark.parametrize(
    ("picture", "least_height"),
    [
        (lambda: draw_network(examples.mazur_mlp(), examples.X, examples.T), 20),
        (lambda: draw_network(nn.MLP(30, [30, 3], rng=0), range(30), [0, 1, 0]), 12),
        (lambda: draw_network(nn.MLP(5, [4, 5, 2, 3], rng=0), range(5), [0, 1, 0]), 8),
        (mazur_drawn, 8),
    ],
)
def test_no_text_overlaps_on_a_slide(visit, picture, least_height):
    page = visit(f"<style>svg {{width: 1600px; height: 900px}}</style>{picture().svg}")
    boxes = page.evaluate(
        """[...document.querySelectorAll("text")].filter(t => t.textContent.trim())
           .map(t => ({text: t.textContent, ...t.getBoundingClientRect().toJSON()}))"""
    )
    assert len(boxes) > 40 and min(box["height"] for box in boxes) >= least_height
    overlapping = [
        (a["text"], b["text"])
        for a, b in combinations(boxes, 2)
        if min(a["right"], b["right"]) > max(a["left"], b["left"])
        and min(a["bottom"], b["bottom"]) > max(a["top"], b["top"])
    ]
    assert overlapping == []

"""The stepper, and the legibility of pictures, in real browsers."""

import re
from itertools import combinations
from urllib.parse import quote

import pytest

from tests.show import examples
from tests.show.examples import LABELS, awkward, neuron
from tests.show.stepping import (
    RIGHT,
    WRONG,
    active_box,
    answer,
    matrix_product,
    mazur,
    mazur_by_neuron,
    press,
    text,
)
from tinygrad_edu import Value, nn
from tinygrad_edu.show import draw, draw_network, explain

# --- Moving about ---


def test_the_buttons_step_both_ways_and_end_with_the_gradients_and_a_key(visit):
    page = visit(explain(neuron()))
    at_first = page.text_content("svg")
    assert "0.7311" not in at_first and "grad" not in at_first
    page.click(".bp-next")
    assert active_box(page) == ["v1 = w0·x0", "−2", ""] and "= 2·(−1)" in text(page, "rows")
    page.click(".bp-last")
    assert "∂y/∂w0 = −0.1966" in text(page, "rows") and "∂y/∂b = 0.1966" in text(page, "rows")
    assert "negative" in text(page, "key") and page.is_visible(".bp-key")
    page.click(".bp-back")
    assert active_box(page) == ["x0", "−1", "grad 0.3932"] and not page.is_visible(".bp-key")
    assert page.locator(".edge.bp-active text").all_text_contents() == ["2"]
    assert "= 0.1966 × 2" in text(page, "rows")
    page.click(".bp-back")
    assert active_box(page)[0] == "w0" and "grad 0.3932" not in page.text_content("svg")
    page.click(".bp-first")
    assert page.text_content("svg") == at_first


def test_the_keys_the_slider_a_click_on_a_box_and_a_reload(visit):
    page = visit(explain(neuron()))
    press(page, "ArrowLeft", "ArrowRight", "PageDown", "PageDown", " ", "PageUp", "ArrowLeft")
    assert text(page, "count") == "3 / 17"
    page.fill(".bp-slider", "7")
    assert text(page, "title") == "From y back to net"
    press(page, "ArrowRight", "PageDown")  # the slider has the focus, and must not step twice
    assert page.input_value(".bp-slider") == "9"
    page.locator(".node", has_text=re.compile(r"^\s*w1")).click()
    assert text(page, "title") == "From v2 back to w1"
    page.reload()
    assert text(page, "title") == "From v2 back to w1" and page.url.endswith("#13")


def test_play_runs_until_a_key_stops_it(visit):
    page = visit(explain(neuron()))
    page.click(".bp-play")
    page.wait_for_function("document.querySelector('.bp-slider').value >= 2")
    press(page, "Home")
    assert text(page, "play") == "Play"


def test_every_tab_stop_shows_the_focus(visit):
    page = visit(mazur())
    stops = []
    for _ in range(10):
        press(page, "Tab")
        stops.append(page.evaluate("getComputedStyle(document.activeElement).outline"))
    assert all("solid" in outline and "3px" in outline for outline in stops)
    assert page.evaluate("document.activeElement.className") == "bp-quiz"


def test_a_large_graph_fills_the_view_follows_the_step_and_can_be_dragged_and_zoomed(visit):
    page = visit(mazur(), (1280, 720), touch=True)
    view, picture = page.locator(".bp-view").bounding_box(), page.locator("svg").bounding_box
    width = picture()["width"]
    assert width > view["width"] and picture()["height"] > 0.9 * view["height"]
    left = picture()["x"]
    page.mouse.move(400, 300)
    page.mouse.down()
    page.mouse.move(200, 300, steps=2)
    page.mouse.up()
    assert picture()["x"] == pytest.approx(left - 200, abs=1) and text(page, "count")[:2] == "1 "
    press(page, "End", "ArrowLeft")  # the view glides to the step
    page.wait_for_function("document.querySelector('.bp-view').scrollLeft < 50")
    press(page, "+")
    assert picture()["width"] == pytest.approx(1.25 * width, rel=0.01)
    press(page, "0")
    assert 0.9 * view["width"] < (width := picture()["width"]) <= view["width"]
    screen = page.context.new_cdp_session(page)
    for kind, gap in [("Start", 50), ("Move", 100), ("Move", 200), ("End", 0)]:
        fingers = [{"x": 300, "y": 300}, {"x": 300 + gap, "y": 300}] * bool(gap)
        screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})
    assert picture()["width"] == pytest.approx(2 * width, rel=0.01)


def test_a_network_has_short_names_that_the_graph_and_the_panel_share(visit):
    page = visit(mazur())
    press(page, "End", "ArrowLeft")
    name, value, gradient = active_box(page)
    assert (value, gradient) == ("0.15", "grad 0.0004386") and name == "w₃₁"
    assert text(page, "title").endswith(f"back to {name}") and f"/∂{name}" in text(page, "rows")
    press(page, "Home")
    assert "input = 0.05, 0.1 b₃ = 0.35" in text(page, "rows")


def test_labels_stay_text(visit):
    page = visit(explain(awkward() * Value(1.0, "<img src=x.png>") * Value(1.0, " ")))
    labels = {*LABELS, "<img src=x.png>"}
    assert labels <= set(page.locator("svg text").all_text_contents())
    assert labels <= set(page.locator(".bp-equation > :first-child").all_text_contents())


# --- Screens ---

PROJECTORS, PHONES = [(1920, 1080), (1280, 720)], [(390, 664), (844, 340)]
ON_SCREEN = """() => {
    const all = css => [...document.querySelectorAll(css)].filter(e => e.checkVisibility());
    const inside = (e, frame) => {
        const box = e.getBoundingClientRect();
        return box.left >= frame.left - 1 && box.right <= frame.right + 1
            && box.top >= frame.top - 1 && box.bottom <= frame.bottom + 1;
    };
    const frameOf = e => e.closest(".bp-working, .bp-panel, .bp-controls").getBoundingClientRect();
    const screen = new DOMRect(0, 0, innerWidth, innerHeight);
    const view = document.querySelector(".bp-view").getBoundingClientRect();
    const needed = all(".bp-title, .bp-equation, .bp-term, .bp-role, .bp-question, .bp-answer,"
        + ".bp-verdict, button");
    const drawn = all(".bp-active text");
    const size = e => parseFloat(getComputedStyle(e).fontSize) * (e.getScreenCTM?.().a ?? 1);
    const light = colour => colour.match(/\\d+/g).slice(0, 3).reduce((a, b) => a + +b, 0) > 384;
    const style = selector => getComputedStyle(document.querySelector(selector));
    const fills = all(".node:has(text) > :not(text, .bp-halo)").map(e => getComputedStyle(e).fill);
    return {
        outside: needed.filter(e => !inside(e, screen) || !inside(e, frameOf(e)))
            .map(e => e.outerHTML),
        smallest: Math.min(...[...needed, ...drawn].map(size)),
        graph: drawn.some(e => e.textContent && inside(e, view)) ? view.height : 0,
        paper: [style(".backprop").backgroundColor, style(".bp-panel").backgroundColor, ...fills]
            .map(light),
        ink: [style(".bp-title").color, style(".bp-box text, .input-0 text").fill].map(light),
    };
}"""


@pytest.mark.parametrize("size", PROJECTORS + PHONES, ids=str)
@pytest.mark.parametrize(("touch", "theme"), [(True, "light"), (False, "dark")])
@pytest.mark.parametrize(
    ("make", "steps_back"), [(mazur, 1), (mazur_by_neuron, 14), (matrix_product, 1)]
)
def test_a_step_and_its_question_are_on_screen(visit, size, touch, theme, make, steps_back):
    page = visit(make(), size, theme, touch)
    page.emulate_media(reduced_motion="reduce")  # the view jumps to the step, so there is no wait

    def use(button, *keys):
        page.tap(f".bp-{button}") if touch else press(page, *keys)

    def check(theme):
        seen = page.evaluate(ON_SCREEN)
        assert seen["outside"] == [] and seen["graph"] > 150
        assert seen["smallest"] >= (16 if size in PROJECTORS else 12.5)
        assert set(seen["paper"]) == {theme == "light"} and set(seen["ink"]) == {theme == "dark"}

    page.evaluate(f"location.hash = {int(text(page, 'count').split()[-1]) - steps_back + 1}")
    page.wait_for_function("document.querySelector('.bp-slider').value > 0")
    use("back", "PageUp")
    check(theme)
    use("quiz", "q")
    if touch:
        page.locator(".bp-answer").first.tap()
    page.keyboard.insert_text("7 7 7 7" if make is matrix_product else "7")
    use("check", "Enter")
    assert text(page, "verdict") == WRONG and page.is_visible(".bp-reveal")
    check(theme)
    page.emulate_media(color_scheme=(other := {"light": "dark", "dark": "light"}[theme]))
    use("reveal", *["Tab"] * (page.locator(".bp-answer").count() + 1), "Enter")
    assert text(page, "verdict").startswith("Go on from")
    check(other)


# --- In notebooks, and in Firefox ---


def test_two_steppers_on_one_page_keep_to_themselves(visit):
    page = visit(explain(neuron())._repr_html_() + explain(neuron())._repr_html_())
    page.locator(".bp-next").nth(1).click()
    press(page, "ArrowRight")
    assert page.locator(".bp-count").all_inner_texts() == ["1 / 17", "3 / 17"]
    page.locator(".bp-next").first.click()
    assert page.locator(".bp-count").all_inner_texts() == ["2 / 17", "3 / 17"]
    assert "#" not in page.url


def test_an_untrusted_notebook_shows_the_steps_as_text_and_a_trusted_one_the_stepper(visit):
    explanation = explain(neuron() * Value(2.0, "<b>"))
    trusted = explanation._repr_html_()
    # As JupyterLab does
    untrusted = re.sub(r"<script.*?</script>| hidden", "", trusted, flags=re.S)
    page = visit(f"<div id='old'>{untrusted}</div><div id='new'>{trusted}</div>")
    assert page.inner_text("#old").strip() == str(explanation)
    assert page.locator("#old button, #new pre").count() == 0
    page.click("#new .bp-next")
    assert page.inner_text("#new .bp-count").startswith("2 / ")


def test_in_a_live_jupyterlab_it_takes_the_keys_and_follows_the_theme(run_in_jupyterlab):
    page = run_in_jupyterlab("from tinygrad_edu import Value, show\nshow.explain(Value(3.0) ** 2)")
    page.click(".bp-next")
    press(page, "q", "End")
    page.keyboard.type("dd")  # the notebook's own keys for deleting a cell
    assert page.input_value(".bp-answer") == "dd" and answer(page, "6") == RIGHT
    press(page, "Enter")
    assert text(page, "score") == "Score: 1 of 1 at the first try."
    page.evaluate(
        "jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
    )
    page.wait_for_function(
        "getComputedStyle(document.querySelector('.backprop')).backgroundColor == 'rgb(20, 24, 30)'"
    )


def test_in_firefox(visit_in_firefox):
    from marionette_driver.keys import Keys

    firefox = visit_in_firefox(mazur_by_neuron())

    def find(selector):
        return firefox.find_element("css selector", selector)

    find(".bp-quiz").click()
    find(".bp-next").send_keys(Keys.PAGE_DOWN)
    find(".bp-answer").send_keys("0,3775" + Keys.ENTER)
    assert find(".bp-verdict").text == RIGHT
    firefox.refresh()
    assert find(".bp-question").text == "a₃ ="
    seen = firefox.execute_script(f"return ({ON_SCREEN})()")
    assert seen["outside"] == [] and seen["smallest"] >= 16 and seen["graph"] > 150
    assert set(seen["paper"]) == {True} and set(seen["ink"]) == {False}


# --- Pictures ---


def test_in_jupyterlab_a_wide_picture_shrinks_to_its_cell_and_a_small_one_keeps_its_size(visit):
    wide, small = draw_network(nn.MLP(3, [4, 2], rng=0), [1, 2, 3], [0, 1]), draw(Value(1.0) ** 2)
    images = [f'<img src="data:image/svg+xml,{quote(p._repr_svg_())}">' for p in (wide, small)]
    page = visit(f"<div style='width: 900px'>{''.join(images)}</div>")  # a cell, at 1,366 px
    widths = [image.bounding_box()["width"] for image in page.locator("img").all()]
    assert wide.size[0] > 900 and widths == pytest.approx([900, small.size[0] * 96 / 72], abs=1)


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

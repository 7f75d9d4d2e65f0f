"""The playground in a browser, offline: it trains as the engine does, and each control works."""

import time
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs, make_moons

from tinygrad_edu import Op, nn, optim, show, train
from tinygrad_edu.models import (
    LinearUnit,
    MLPClassifier,
    MLPRegressor,
    Perceptron,
    SoftmaxRegression,
)

X, Y = make_moons(60, noise=0.2, random_state=0)
_, THREE = make_blobs(60, centers=3, random_state=0)
GATES, AND = [[1, 1], [0, 0], [1, 0], [0, 1]], [1, 0, 0, 0]
SESSION = "document.querySelector('.backprop').session"
IS_DRAWN = f"['changed', 'pending', 'scoresAreOld', 'measuring'].every((busy) => !{SESSION}[busy])"

bump = Op("bump", lambda x: 1 / (1 + x * x), lambda grad, out, x: grad * -2 * x * out * out)


def wait_until(page, condition):
    """Playwright's own waits look less often, and first load a large script into each page."""
    script = """async () => {
        for (const start = Date.now(); !(%s); await new Promise((go) => setTimeout(go))) {
            if (Date.now() - start > 30000) throw new Error("The page took too long.");
        }
    }"""
    page.evaluate(script % condition)


def ready(page):
    wait_until(page, f"document.querySelector('[aria-busy=false]') && {IS_DRAWN}")
    return page


def drawn(page):
    wait_until(page, IS_DRAWN)


def read(page, path):
    return page.evaluate(f"{SESSION}.{path}")


def weights(page):
    return np.array(page.evaluate(f"[...{SESSION}.state.weights]"))


def click(page, name):
    page.click(f".bp-{name}")
    drawn(page)


def choose(page, menu, name):
    page.select_option(f".bp-{menu}", name)
    wait_until(page, f"{SESSION}.setup.choice.{menu} === '{name}'")
    ready(page)


def slide(page, name, key):
    page.press(f".bp-{name} input", key)


def number(text):
    return float(text.strip("()%+").replace("−", "-").replace(",", ""))


def flat(net):
    return np.concatenate([np.ravel(p.data) for p in net.parameters()])


def mlp(activation=None, seed=0, dtype=None):
    first, last = nn.Linear(2, 5, dtype=dtype, rng=seed), nn.Linear(5, 1, dtype=dtype, rng=seed + 1)
    return nn.Sequential(first, activation or nn.Tanh(), last)


def regularised():
    return nn.Sequential(nn.BatchNorm1d(5), nn.ReLU(), nn.Dropout(0.2, rng=0))


def train_in_order(page, batch_size):
    """Takes 250 steps in the page, and returns the rows that it was told to use."""
    rows = np.random.default_rng(1).integers(len(X), size=250 * batch_size)
    page.evaluate(f"{SESSION}.useOrder({rows.tolist()}, false)")
    page.evaluate(f"{SESSION}.train(250)")
    drawn(page)
    assert read(page, "state.steps") == 250
    return rows


def download(page, net):
    with page.expect_download() as started:
        page.click(".bp-download")
    nn.load(net, started.value.path())
    return net


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (Perceptron(0.1), Y),
        (SoftmaxRegression(0.2, batch_size=10, l2=0.01), THREE),
        (MLPRegressor(4, "tanh", learning_rate=0.01, batch_size=5, reduction="sum"), X[:, 0] ** 2),
    ],
    ids=["perceptron", "softmax", "regressor"],
)
def test_an_estimator_gets_the_weights_of_fit(visit, model, y):
    page = ready(visit(show.playground(model.set_params(random_state=0), X, y)))
    rows = train_in_order(page, model.batch_size)
    model.set_params(epochs=1, shuffle=False, compile=False).fit(X[rows], y[rows])
    np.testing.assert_allclose(weights(page), flat(model.network_), rtol=0, atol=1e-9)
    expected = model.predict(X)
    download(page, model.set_params(epochs=0).fit(X, y).network_)
    np.testing.assert_allclose(model.predict(X), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("build", "optimizer", "tolerance"),
    [
        (lambda seed: mlp(seed=seed), lambda p: optim.Adam(p, 0.02), 1e-9),
        (lambda seed: nn.MLP(2, [4, 1], "tanh", rng=seed), lambda p: optim.SGD(p, 0.1, 0.9), 1e-9),
        (lambda seed: mlp(bump, seed), lambda p: optim.SGD(p, 0.3), 1e-9),
        (lambda seed: mlp(regularised(), seed), lambda p: optim.SGD(p, 0.1), 1e-9),
        (lambda seed: mlp(None, seed, np.float32), lambda p: optim.SGD(p, 0.3), 1e-4),
    ],
    ids=["adam", "values", "own op", "batch norm and dropout", "float32"],
)
def test_a_module_gets_the_weights_of_the_engine(visit, build, optimizer, tolerance):
    net, loss = build(0), nn.binary_cross_entropy_with_logits

    def outputs(net, x):
        return [net(sample) for sample in x] if isinstance(net, nn.MLP) else net(x)

    page = ready(visit(show.playground(net, X, Y, loss, optimizer(net.parameters()))))
    rows = train_in_order(page, 10)
    options = {"batch_size": 10, "shuffle": False}
    job = (lambda x, t: loss(outputs(net, x), t), optimizer(net.parameters()), X[rows], Y[rows])
    train(*job, **options)
    np.testing.assert_allclose(weights(page)[: len(flat(net))], flat(net), 0, tolerance)
    found, expected = (
        np.ravel([y.data for y in outputs(n.eval(), X)]) for n in (download(page, build(5)), net)
    )
    np.testing.assert_allclose(found, expected, rtol=0, atol=10 * tolerance)

    held_out = np.array(read(page, "points.map(point => point.heldOut)"))
    assert held_out.sum() == 12
    for i, rows in enumerate([~held_out, held_out]):
        shown_loss = number(page.locator(".bp-loss b").nth(i).inner_text())
        accuracy = number(page.locator(".bp-accuracy b").nth(i).inner_text())
        assert shown_loss == pytest.approx(loss(expected[rows], Y[rows]).item(), rel=0.006)
        assert accuracy == pytest.approx(100 * np.mean((expected > 0)[rows] == Y[rows]), abs=0.06)


@cache
def course():
    models = {"MLP": MLPClassifier(4, "tanh", learning_rate=0.1), "perceptron": Perceptron(0.1)}
    optimizers = {"SGD": None, "Adam": optim.Adam}
    return show.playground(models, {"moons": (X, Y), "AND": (GATES, AND)}, optimizer=optimizers)


def test_play_pause_speed_reset_and_new_weights(visit):
    page = ready(visit(course()))
    start = weights(page)
    slide(page, "speed", "End")
    page.click(".bp-play")
    wait_until(page, f"{SESSION}.state.steps > 20000")
    click(page, "play")  # it responds at full speed
    steps = read(page, "state.steps")
    assert number(page.inner_text(".bp-steps")) == steps
    assert number(page.locator(".bp-accuracy b").first.inner_text()) > 90
    assert read(page, "history.length") > 1
    slide(page, "speed", "Home")
    page.click(".bp-play")
    page.wait_for_timeout(200)
    click(page, "play")
    assert 0 < read(page, "state.steps") - steps < 30
    click(page, "reset")
    assert page.inner_text(".bp-steps") == "0" and (weights(page) == start).all()
    click(page, "new-weights")
    assert (weights(page) != start).all()


def test_one_step_is_explained_with_the_engines_gradient_at_the_sliders_rate(visit):
    net = mlp()
    page = ready(visit(show.playground(net, X, Y)))
    slide(page, "rate", "ArrowRight")
    assert page.inner_text(".bp-rate b") == "0.2"
    click(page, "one-step")
    batch = read(page, "state.batch")
    assert not any(read(page, f"points[{row}].heldOut") for row in batch)
    nn.binary_cross_entropy_with_logits(net(X[batch]), Y[batch]).backward()
    w, grad = flat(net), np.concatenate([p.grad.ravel() for p in net.parameters()])
    rows = [text.split("\t") for text in page.locator(".bp-rows tr").all_inner_texts()]
    assert rows[1][::2] == ["0.weight[0, 1]", "− 0.2 ×", "=", rows[1][6]]
    shown = [[number(row[column]) for row in rows] for column in (1, 3, 5, 6)]
    np.testing.assert_allclose(shown, [w, grad, w - 0.2 * grad, -0.2 * grad], rtol=0.006)
    sizes = [number(text) for text in page.locator(".bp-size").all_inner_texts()]
    expected = [np.sqrt(np.mean(net[i].weight.grad ** 2)) for i in (0, 2)]
    np.testing.assert_allclose(sizes, expected, rtol=0.06)

    page.click(".bp-lines [value=gradients]")
    drawn(page)
    thickest = max(abs(net[i].weight.grad).max() for i in (0, 2))
    assert number(page.inner_text(".bp-thickest").split()[1]) == pytest.approx(thickest, 0.06)
    page.get_by_label("neuron 2 of layer 1").click()
    drawn(page)
    names = page.locator(".bp-rows th").all_inner_texts()
    assert names == ["0.weight[1, 0]", "0.weight[1, 1]", "0.bias[1]"]
    assert page.inner_text(".bp-fit-title") == "Output of neuron 2 of layer 1"


def test_the_menus_and_the_keys(visit):
    page = ready(visit(course()))
    choose(page, "optimizer", "Adam")
    page.evaluate("document.activeElement.blur()")
    page.keyboard.press("ArrowRight")
    drawn(page)
    assert page.inner_text(".bp-rule") == "the update of Adam"
    assert abs(weights(page)[0] - read(page, "state.before[0]")) == pytest.approx(0.001, 1e-3)
    for menu, name in [("optimizer", "SGD"), ("model", "perceptron"), ("data", "AND")]:
        choose(page, menu, name)
    assert page.locator(".bp-held-out").first.is_hidden()
    page.evaluate("document.activeElement.blur()")
    for _ in range(4):
        page.keyboard.press("ArrowRight")
    drawn(page)
    assert page.inner_text(".bp-epochs") == "1" and weights(page).any()
    page.keyboard.press("r")
    assert not weights(page).any()
    page.keyboard.press("n")
    assert weights(page).all()
    page.keyboard.press(" ")
    wait_until(page, f"{SESSION}.state.steps > 0")


def pixel_of(page, x):
    box = page.locator(".bp-plot").bounding_box()
    axes = "document.querySelector('.backprop').views.plot.axes"
    left, top = page.evaluate(f"([x1, x2]) => [{axes}.x(x1), {axes}.y(x2)]", x)
    return box["x"] + left, box["y"] + top


def colour_at(page, x):
    script = """([x1, x2]) => {
        const { axes, surface } = document.querySelector('.backprop').views.plot;
        const pixel = new OffscreenCanvas(1, 1).getContext("2d");
        pixel.drawImage(surface.canvas, -axes.x(x1), -axes.y(x2));
        return [...pixel.getImageData(0, 0, 1, 1).data];
    }"""
    red, _, blue, _ = page.evaluate(script, x)
    return "blue" if blue > red else "orange"


def test_points_are_added_moved_and_removed_and_the_regions_follow(visit):
    page = ready(visit(show.playground(Perceptron(0.1), GATES, AND)))
    page.locator(".bp-tools button").nth(1).click()
    page.mouse.click(*pixel_of(page, [0.2, 0.8]))
    page.mouse.move(*pixel_of(page, [0, 1]))
    page.mouse.down()
    page.mouse.move(*pixel_of(page, [0.5, 0.1]))
    page.mouse.up()
    found = read(page, "points.map(point => [...point.x, point.label])")
    np.testing.assert_allclose(found[3:], [[0.5, 0.1, 0], [0.2, 0.8, 1]], atol=0.01)
    page.evaluate(f"{SESSION}.train(500)")
    drawn(page)
    assert page.inner_text(".bp-accuracy b") == "100%"
    assert [colour_at(page, x) for x in ([0.1, 1.2], [0.7, -0.2])] == ["blue", "orange"]
    page.click("text=Remove")
    page.mouse.click(*pixel_of(page, [0, 0]))
    assert [0, 0] not in read(page, "points.map(point => point.x)")
    click(page, "restore")
    assert read(page, "points.map(point => point.x)") == GATES

    page.locator(".bp-tools button").first.click()
    for key in ("Enter", "Shift+ArrowUp", "Shift+ArrowUp"):
        page.press(".bp-plot", key)
    assert read(page, "points[4].x") == pytest.approx([0.5, 0.5 + 2 * 1.7 / 40])
    page.press(".bp-plot", "Delete")
    assert read(page, "points.length") == 4


def test_divergence_is_reported_with_a_reset(visit):
    page = ready(visit(show.playground(nn.Linear(1, 1, rng=0), X[:, 0], X[:, 1])))
    assert page.inner_text(".bp-fit-title") == "Fitted curve" and page.is_hidden(".bp-accuracy")
    slide(page, "rate", "End")
    page.click(".bp-play")
    page.wait_for_selector("text=Training diverged")
    click(page, "recover")
    assert page.is_hidden(".bp-diverged") and page.inner_text(".bp-steps") == "0"


def test_a_loss_that_becomes_nan_is_reported_though_its_gradient_is_finite(visit):
    net = nn.Linear(1, 1, rng=0)
    net.weight.data, net.bias.data = [[0]], [0.1]
    page = ready(visit(show.playground(net, X[:, 0], X[:, 1], lambda y, t: y.log().mean())))
    assert page.is_hidden(".bp-diverged")
    click(page, "one-step")  # to a bias of 0.1 − 0.1 / 0.1
    assert page.is_visible(".bp-diverged") and np.isfinite(weights(page)).all()


def test_a_dead_relu_is_marked_and_many_features_have_no_plot(visit):
    net = nn.Sequential(nn.Linear(4, 12, rng=0), nn.ReLU(), nn.Linear(12, 1, rng=0))
    net[0].bias.data = [9, -9, *[9] * 9, -9]
    page = ready(visit(show.playground(net, np.hstack([X, X]), Y)))
    assert page.is_hidden(".bp-fit")
    assert page.get_attribute(".bp-dead", "title") == "neuron 2 of layer 1"
    assert page.locator(".bp-dead-count").all_inner_texts() == [" ✕2", ""]
    click(page, "more")
    assert page.locator(".bp-rows tr").count() == len(flat(net))


def test_one_data_set_serves_a_regressor_and_a_classifier(visit):
    models = {"line": nn.Linear(2, 1, rng=0), "classes": nn.Linear(2, 3, rng=0)}
    page = ready(visit(show.playground(models, X, THREE)))
    page.fill(".bp-new-target input", "1.5")
    page.mouse.click(*pixel_of(page, [-1, -1]))
    assert read(page, "points[60].target") == [1.5]
    choose(page, "model", "classes")
    assert read(page, "points.map(point => point.label)") == THREE.tolist()


def test_two_targets_that_the_output_is_to_match_stand_at_their_own_heights(visit):
    page = ready(visit(show.playground(LinearUnit(0.1), [[1], [2]], [3, 5])))
    opacity = """(points) => {
        const { axes, pointLayer } = document.querySelector(".backprop").views.plot;
        const { context, canvas: { width, height } } = pointLayer.surface;
        const { data } = context.getImageData(0, 0, width, height);
        const pixel = ([x, y]) => Math.round(axes.y(y)) * width + Math.round(axes.x(x));
        return points.map((point) => data[4 * pixel(point) + 3]);
    }"""
    assert page.evaluate(opacity, [[1, 3], [2, 5], [1, 4]]) == [255, 255, 0]


def test_names_stay_text(visit):
    name = "</script><img src=x> $js \"'&amp;"
    frame = pd.DataFrame(GATES, columns=[name, "b"])
    page = ready(visit(show.playground({name: mlp()}, frame, [name, "z", "z", "z"])))
    assert page.locator("img").count() == 0
    for selector in (".bp-model option", ".bp-input", ".bp-tools button"):
        assert page.locator(selector).first.text_content().endswith(name)


@pytest.mark.parametrize(("size", "theme"), [((1920, 1080), "dark"), ((1280, 720), "light")])
def test_all_of_it_fits_a_projector(visit, size, theme):
    page = ready(visit(course(), size, theme))
    assert page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") == list(size)
    assert page.locator(".bp-plot").bounding_box()["height"] > 0.45 * size[1]


def test_on_a_phone_a_tap_adds_a_point_and_play_stays_in_view(visit):
    page = ready(visit(course(), (390, 844), touch=True))
    assert page.evaluate("document.body.scrollWidth") == 390
    page.touchscreen.tap(*pixel_of(page, [-1, -1]))
    assert read(page, "points[60].x") == pytest.approx([-1, -1], abs=0.03)
    page.locator(".bp-step").scroll_into_view_if_needed()
    assert 0 <= page.locator(".bp-play").bounding_box()["y"] < 20


def test_two_in_one_notebook_train_apart(visit):
    page = visit(course()._repr_html_() * 2)
    wait_until(page, "document.querySelectorAll('[aria-busy=false]').length === 2")
    page.locator(".bp-one-step").last.click()
    page.wait_for_selector(".bp-steps:text-is('1')")
    assert page.locator(".bp-steps").all_inner_texts() == ["0", "1"]


def test_it_trains_in_firefox(visit_in_firefox):
    firefox = visit_in_firefox(course())
    firefox.find_element("css selector", ".bp-play").click()
    deadline = time.monotonic() + 60
    while number(firefox.find_element("css selector", ".bp-steps").text) < 200:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert number(firefox.find_element("css selector", ".bp-accuracy b").text) > 75


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("bias", [-1, 0])  # the log is NaN, or infinite
def test_a_loss_that_is_not_finite_at_the_start_stops_training_and_says_so(visit, bias):
    net = nn.Linear(1, 1, rng=0)
    net.weight.data, net.bias.data = [[0]], [bias]
    page = ready(visit(show.playground(net, X[:, 0], X[:, 1], lambda y, t: y.log().mean())))
    assert "cannot start" in page.inner_text(".bp-diverged") and page.is_visible(".bp-diverged")
    assert "learning rate" not in page.inner_text(".bp-diverged")
    page.evaluate("document.querySelector('.bp-play').click()")
    page.evaluate("document.querySelector('.bp-one-step').click()")
    page.wait_for_timeout(200)
    assert page.is_disabled(".bp-play") and page.inner_text(".bp-steps") == "0"

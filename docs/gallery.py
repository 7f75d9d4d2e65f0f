"""Regenerate the pictures of the manual: `python docs/gallery.py [folder]`.

The screenshots need Playwright (the `test` extra) and `chromium` on the PATH.
"""

import runpy
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from sklearn.datasets import make_moons

from tinygrad_edu import Tensor, Value, grad, nn, optim, show, train

WIDTH = 1400  # pixels


def neuron() -> Value:
    w0, w1, b = Value(2.0, "w0"), Value(-3.0, "w1"), Value(-3.0, "b")
    x0, x1 = Value(-1.0, "x0"), Value(-2.0, "x1")
    return (w0 * x0 + w1 * x1 + b).named("net").sigmoid().named("y")


def mazur() -> nn.MLP:
    """The network of Matt Mazur's worked example."""
    net = nn.MLP(2, [2, 2], activation="sigmoid", output_activation="sigmoid")
    numbers = [0.15, 0.20, 0.35, 0.25, 0.30, 0.35, 0.40, 0.45, 0.60, 0.50, 0.55, 0.60]
    for parameter, number in zip(net.parameters(), numbers, strict=True):
        parameter.data = number
    return net


def graphs() -> Iterator[tuple[str, Value | Tensor]]:
    yield "neuron", neuron()

    X = Tensor([[1.0, 2.0], [0.5, -1.0], [-2.0, 0.0]], label="X")
    theta = Tensor([[0.1, -0.2], [0.3, 0.4]], requires_grad=True, label="θ")
    yield "tensors", nn.cross_entropy((X @ theta).named("h"), [0, 1, 1]).named("ℓ")

    net = nn.MLP(2, [16, 16, 1], rng=0)
    points, labels = make_moons(100, noise=0.1, random_state=0)
    yield "folded", sum((net(x) - t) ** 2 for x, t in zip(points, labels, strict=True)) / 100


def pictures() -> Iterator[tuple[str, show.Picture]]:
    for name, result in graphs():
        result.backward()
        yield name, show.draw(result)
    y = nn.MLP(1, [1, 1], activation="tanh", rng=2)([Value(2.0)])
    y.backward()
    yield "modules", show.draw(y, digits=2)
    yield "network", show.draw_network(mazur(), [0.05, 0.10], [0.01, 0.99])
    chain = nn.MLP(1, [1, 1, 1], activation="sigmoid", output_activation="sigmoid")
    for parameter, number in zip(chain.parameters(), [1.0, 0.0] * 3, strict=True):
        parameter.data = number
    yield "network-deep", show.draw_network(chain, [1], [0], notation="layers", digits=2)


def plots() -> Iterator[tuple[str, plt.Axes]]:
    X, y = make_moons(200, noise=0.15, random_state=0)
    histories = {}
    for lr in (0.01, 0.1, 1.0):
        net = nn.Sequential(nn.Linear(2, 16, rng=0), nn.Tanh(), nn.Linear(16, 1, rng=1))
        sgd = optim.SGD(net.parameters(), lr, momentum=0.9)

        def loss(x: Tensor, t: Tensor, net: nn.Module = net) -> Tensor:
            return nn.binary_cross_entropy_with_logits(net(x), t)

        histories[f"η = {lr}"] = train(loss, sgd, X, y, epochs=400)
    yield "loss", show.plot_loss(histories)
    yield "boundary", show.plot_boundary(net, X, y)

    def valley(w: Tensor) -> Tensor:
        return (w[0] ** 2 + 10 * w[1] ** 2) / 2

    paths = {}
    for lr in (0.03, 0.15, 0.21):
        path = paths[f"η = {lr}"] = [np.array([-4.0, 1.5])]
        for _ in range(30):
            path.append(path[-1] - lr * grad(valley)(path[-1]))
    yield "descent", show.plot_descent(valley, paths)

    nets = {a: nn.MLP(2, [8] * 9 + [1], activation=a, rng=0) for a in ("sigmoid", "tanh", "relu")}
    yield "gradient-flow", show.plot_gradient_flow(nets, X, y)


def screenshot(path: Path) -> None:
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        show.explain(neuron()).save(file := Path(folder, "backprop.html"))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 540})
        page.goto(file.as_uri())
        for _ in range(12):
            page.keyboard.press("ArrowRight")
        page.screenshot(path=path)


def playground_screenshot(path: Path) -> None:
    """The tour's playground, once it has learnt the spiral."""
    from playwright.sync_api import sync_playwright

    tour = runpy.run_path(str(Path(__file__).parents[1] / "demos/tour.py"))
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        tour["playground"]().save(file := Path(folder, "playground.html"))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.goto(file.as_uri())
        page.select_option(".bp-model", "tanh MLP")
        page.select_option(".bp-data", "spiral")
        page.wait_for_selector("text=batches of 10")
        session = "document.querySelector('.backprop').session"
        for _ in range(60):
            page.evaluate(f"{session}.train(100)")
            page.wait_for_function(f"!{session}.changed")
        page.screenshot(path=path)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    names = ["stepper", "playground"]
    for name, picture in pictures():
        width = picture.size[0]  # in points, of which an inch has 72
        picture.save(folder / f"{name}.png", dpi=72 * max(1, WIDTH / width))
        names.append(name)
    for name, ax in plots():
        ax.figure.savefig(folder / f"{name}.png", dpi=110)
        names.append(name)
    screenshot(folder / "stepper.png")
    playground_screenshot(folder / "playground.png")
    for name in names:  # a palette makes each file about a third of the size
        image = Image.open(path := folder / f"{name}.png").convert("RGB")
        image.quantize(256, kmeans=1, dither=Image.Dither.NONE).save(path, optimize=True)
    print(f"Wrote {len(names)} pictures to {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("gallery"))

"""The playground at its fastest, in Chromium, beside `train(compile=True)` on the same job.

    python benchmarks/playground.py

The page draws all its plots while it trains. It needs two idle cores: one trains, and one draws.
"""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright
from sklearn.datasets import make_moons
from timing import fastest, heading, report

from tinygrad_edu import nn, optim, show, train

X, y = make_moons(200, noise=0.2, random_state=0)
EPOCHS, ROUNDS = 20_000, 3

# Counts for two seconds, and then times a click on Pause until the button has changed.
MEASURE = """async () => {
    const { session, views } = document.querySelector(".backprop");
    const button = document.querySelector(".bp-play");
    const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
    button.click();
    await sleep(500);
    let frames = 0;
    const draw = views.draw;
    views.draw = (player) => { frames += 1; draw.call(views, player); };
    const [first, started] = [session.state.steps, performance.now()];
    await sleep(2000);
    const [steps, clicked] = [session.state.steps - first, performance.now()];
    views.draw = draw;
    button.click();
    while (button.textContent !== "Play") await new Promise(requestAnimationFrame);
    const seconds = (clicked - started) / 1000;
    return [steps / seconds, frames / seconds, performance.now() - clicked];
}"""


def network():
    first, second, third = nn.Linear(2, 8, rng=0), nn.Linear(8, 8, rng=1), nn.Linear(8, 1, rng=2)
    return nn.Sequential(first, nn.Tanh(), second, nn.Tanh(), third)


def train_natively():
    net = network()
    sgd = optim.SGD(net.parameters(), 0.1)

    def loss_fn(x, t):
        return nn.binary_cross_entropy_with_logits(net(x), t)

    train(loss_fn, sgd, X, y, EPOCHS, batch_size=10, rng=0, compile=True)


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        show.playground(network(), X, y).save(file := Path(folder, "playground.html"))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 720}, offline=True)
        page.goto(file.as_uri())
        page.wait_for_selector("[aria-busy=false]")
        page.press(".bp-speed input", "End")
        rounds = [
            (page.evaluate(MEASURE), *fastest(train_natively, rounds=1)) for _ in range(ROUNDS)
        ]
    steps, frames, pause = max(in_page for in_page, _ in rounds)
    native = min(seconds for _, seconds in rounds) / (EPOCHS * len(X) / 10)
    heading()
    report(
        "playground, a step of 2-8-8-1 on 10 samples", "our machine code", 1 / steps, native, 0.5
    )
    print(f"\n{steps:,.0f} steps and {frames:.0f} frames a second. Pause took {pause:.0f} ms.")


if __name__ == "__main__":
    main()

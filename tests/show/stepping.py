"""Pages, and ways to use them, that the tests of the stepper and its quiz share."""

from tests.show import examples
from tinygrad_edu import Tensor, nn
from tinygrad_edu.show import deltas, explain

RIGHT, WRONG = "✓ Right.", "✗ Not right. Try again."


def mazur():
    return explain(nn.squared_error(examples.mazur_mlp()(examples.X), examples.T))


def mazur_by_neuron():
    net = examples.mazur_mlp()
    return deltas(net, examples.X, examples.T, notation="neurons", learning_rate=0.5)


def matrix_product():
    X = Tensor([[1.0, 2.0], [3.0, -1.0], [0.5, 2.0]], label="X")
    W = Tensor([[0.5, -1.0], [2.0, 1.5]], requires_grad=True, label="W")
    return explain(((X @ W).named("H") ** 2).sum().named("L"))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def text(page, name):
    return " ".join(page.inner_text(f".bp-{name}").split())


def active_box(page):
    """The lines of the box that the step is about. The other active box is to its right."""
    return page.locator(".node.bp-active").evaluate_all(
        """boxes => [...boxes.sort((a, b) => a.getBBox().x - b.getBBox().x)[0]
           .querySelectorAll("text")].map(line => line.textContent)"""
    )


def answer(page, *typed):
    for box, content in zip(page.locator(".bp-answer").all(), typed, strict=False):
        box.fill(content)
    press(page, "Enter")
    return text(page, "verdict")

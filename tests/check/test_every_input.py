"""A report on each input, what the pattern between them says, and homework as it is handed in."""

from itertools import pairwise

import numpy as np
import pytest

from tinygrad_edu import Op, Value, assert_gradcheck, gradcheck, nn

rng = np.random.default_rng(0)
X, T = rng.normal(size=(5, 3)), rng.random(size=(5, 2))
W1, b1, W2, b2 = WEIGHTS = [rng.normal(size=shape) for shape in [(3, 4), 4, (4, 2), 2]]


def text(report):
    return " ".join(str(report).split())


def statuses(report):
    return {name: result.status for name, result in report.results.items()}


def logistic(x):
    return 1 / (1 + np.exp(-x))


def slope(x):
    return logistic(x) * (1 - logistic(x))


# --- The input and the output confused ---


@pytest.mark.parametrize("x", [0.7, [0.7, -1.3, 2.0], X])
@pytest.mark.parametrize(
    ("f", "g"),
    [
        (logistic, lambda z: slope(logistic(z))),
        (logistic, lambda z: z * (1 - z)),
        (np.tanh, lambda z: 1 - z**2),
        (np.tanh, lambda z, dout: dout / np.cosh(np.tanh(z)) ** 2),
        (np.exp, lambda z: z),
        (Op("mine", logistic, lambda grad, out, x: grad * slope(out)), None),
        (Op("mine", logistic, lambda grad, out, x: grad * x * (1 - x)), None),
    ],
)
def test_the_input_and_the_output_confused(f, g, x):
    report = gradcheck(f, x, gradient=g)
    assert report.kind == "input and output" and "were confused" in text(report), report


def test_a_formula_that_fits_the_output_at_one_point_alone_is_not_called_confused():
    assert gradcheck(lambda x: x**2, 3.0, gradient=lambda x: x + 15).kind == "other"


def test_a_formula_is_not_called_confused_because_all_its_slopes_are_small():
    report = gradcheck(lambda x: 1e-9 * np.sin(x), 0.8, gradient=lambda x: 1e-9 * np.cos(1.1 * x))
    assert (report.status, report.kind) == ("fail", "other")


# --- The L2 term ---


@pytest.mark.parametrize(("used", "lost"), [(0, "+0.2 * W"), (0.1, "+0.1 * W"), (0.4, "-0.2 * W")])
@pytest.mark.parametrize(
    ("loss", "gradient", "start"),
    [
        (lambda W: np.sin(X @ W).sum(), lambda W: X.T @ np.cos(X @ W), W1),
        (lambda W: np.logaddexp(0, X @ W).mean(), lambda W: X.T @ logistic(X @ W) / 5, W1[:, 0]),
        (lambda W: np.exp(W), np.exp, 0.5),
    ],
)
def test_an_l2_term_that_is_lost_halved_or_doubled(loss, gradient, start, used, lost):
    def f(W):
        return loss(W) + 0.1 * np.sum(W**2)

    report = gradcheck(f, start, gradient=lambda W: gradient(W) + used * W)
    assert report.kind == "L2 term" and lost in text(report), report
    assert gradcheck(f, start, gradient=lambda W: gradient(W) + 0.1 * W**3).kind == "other"


# --- A network of two layers ---


def loss(W1, b1, W2, b2):
    return ((logistic(X @ W1 + b1) @ W2 + b2 - T) ** 2).sum() / 2


def backprop(mistake=None):
    def gradient(W1, b1, W2, b2):
        z = X @ W1 + b1
        h = logistic(z)
        delta2 = (h @ W2 + b2 - T) * (-1 if mistake == "t - y" else 1)
        dW2 = h.T @ delta2
        if mistake == "moved early":
            W2 -= 0.1 * dW2
        local = {"left out": 1, "at the output": slope(h)}.get(mistake, slope(z))
        delta1 = delta2 @ W2.T * local
        if mistake == "unfinished":
            return None, None, dW2, delta2.sum(0)
        if mistake == "two":
            return -X.T @ delta1, delta1.sum(0), dW2, delta2
        return X.T @ delta1, delta1.sum(0), dW2, delta2.sum(0)

    return gradient


@pytest.mark.parametrize("mistake", ["left out", "at the output", "moved early"])
def test_a_fault_between_the_layers(mistake):
    report = gradcheck(loss, *WEIGHTS, gradient=backprop(mistake))
    assert statuses(report) == {"W1": "fail", "b1": "fail", "W2": "pass", "b2": "pass"}
    assert "lead to W2, b2 are right" in text(report) and "between the layers" in text(report)
    assert "df/dW1[" in text(report) and "df/db1[" in text(report.results["b1"])


def test_a_fault_that_all_gradients_share():
    report = gradcheck(loss, *WEIGHTS, gradient=backprop("t - y"))
    assert report.kind == "sign" and "derivative of the loss" in text(report)
    assert "between the layers" not in text(report)


def test_each_input_has_its_own_kind():
    report = gradcheck(loss, *WEIGHTS, gradient=backprop("two"))
    assert [result.kind for result in report.results.values()] == ["sign", None, None, "shape"]
    assert "lost minus" in text(report) and "a sum over axis 0" in text(report)


def test_unfinished_homework():
    assert_gradcheck(loss, *WEIGHTS, gradient=backprop(), require_all=True)
    assert_gradcheck(loss, *WEIGHTS, gradient=backprop("unfinished"))
    report = gradcheck(loss, *WEIGHTS, gradient=backprop("unfinished"), require_all=True)
    assert (report.status, report.kind) == ("fail", "unchecked")
    assert list(statuses(report).values()) == ["unchecked", "unchecked", "pass", "pass"]
    with pytest.raises(AssertionError, match="no gradient was returned for W1, b1"):
        assert_gradcheck(loss, *WEIGHTS, gradient=lambda *_: [None] * 4, require_all=True)


def test_a_dict_of_gradients_may_lack_some_but_has_no_others():
    def f(p):
        return p["a"] * p["b"]

    report = gradcheck(f, {"a": 1.5, "b": 2.5}, gradient=lambda p: {"b": p["a"]})
    assert statuses(report) == {"p['a']": "unchecked", "p['b']": "pass"}
    with pytest.raises(ValueError, match="'db'"):
        gradcheck(f, {"a": 1.5, "b": 2.5}, gradient=lambda p: {"db": p["a"]})


def test_labels_need_no_gradient():
    report = gradcheck(
        lambda x, i: x[i], [0.5, 1.5], 1, gradient=lambda x, i: np.eye(2)[i], require_all=True
    )
    assert report.ok and statuses(report) == {"x": "pass", "i": "unchecked"}


# --- Other conventions ---


def affine_forward(x, w):
    return x @ w, (x, w)


def affine_backward(dout, cache):
    return dout @ cache[1].T, cache[0].T @ dout


def loss_and_gradient(w):
    return (w * w).sum(), 2 * w


@pytest.mark.parametrize(
    ("f", "inputs", "g", "remedy"),
    [
        (loss_and_gradient, [b1], loss_and_gradient, r"f returns a tuple.*\(loss, grad\)"),
        (lambda w: w @ w, [b1], loss_and_gradient, r"gradient returns a tuple.*\(loss, grad\)"),
        (affine_forward, [X, W1], lambda x, w, dout: None, r"\(out, cache\)"),
        (lambda x: (x, {"x": x}), [X], np.ones_like, r"\(out, cache\)"),
        (lambda x, w: x @ w, [X, W1], affine_backward, r"takes \(dout, cache\).*the same 2 inputs"),
        (np.sin, [b1], lambda x, delta: delta * np.cos(x), "named `upstream` or `dout`"),
    ],
)
def test_another_convention_gets_the_remedy(f, inputs, g, remedy):
    with pytest.raises(TypeError, match=remedy):
        gradcheck(f, *inputs, gradient=g)


def test_the_remedies_work():
    assert_gradcheck(
        lambda w: loss_and_gradient(w)[0], b1, gradient=lambda w: loss_and_gradient(w)[1]
    )
    assert_gradcheck(
        lambda x, w: affine_forward(x, w)[0],
        X,
        W1,
        gradient=lambda x, w, dout: affine_backward(dout, affine_forward(x, w)[1]),
        require_all=True,
    )
    assert_gradcheck(np.sin, b1, gradient=lambda dout, cache: dout * np.cos(cache))
    assert_gradcheck(lambda dout: dout**2, b1, gradient=lambda dout: 2 * dout)


def test_a_tuple_that_can_be_an_output_is_pointed_out():
    with_cache = gradcheck(lambda x: (np.sin(x), x), b1, gradient=lambda dout, x: dout * np.cos(x))
    assert not with_cache.ok and "(out, cache)" in text(with_cache)
    assert "(loss, grad)" in text(gradcheck(loss_and_gradient, b1))


# --- The engine's gradient ---

halved = Op("halved", np.tanh, lambda grad, out, x: grad * (1 - out**2) / 2)


@pytest.mark.parametrize("between", [halved, lambda h: h.detach(), lambda h: h + h.detach()])
def test_the_layers_behind_a_fault_fail_and_the_others_pass(between):
    net = nn.Sequential(*(nn.Linear(*sizes, rng=0) for sizes in pairwise([3, 4, 2])))
    report = gradcheck(lambda: (net[1](between(net[0](X))) ** 2).sum(), parameters=net)
    assert report.status == "fail" and "right 1.weight, 1.bias" in text(report), report
    assert list(statuses(report).values()) == ["fail", "fail", "pass", "pass"]


def test_two_wrong_rules_are_both_reported():
    flipped = Op("flipped", np.sin, lambda grad, out, x: -grad * np.cos(x))
    report = gradcheck(lambda a, b, c: halved(a) + flipped(b) * c.exp(), 0.5, 1.5, 2.5)
    assert [result.op for result in report.results.values()] == ["halved", "flipped", None]
    assert report.results["c"].ok and "'halved'" in text(report) and "'flipped'" in text(report)


def test_two_networks_in_one_loss_have_distinct_names():
    first, second = (nn.Sequential(nn.Linear(3, 3, rng=seed)) for seed in range(2))
    parameters = first.parameters() + second.parameters()
    report = gradcheck(lambda: first(second(X).detach()).sum(), parameters=parameters)
    expected = {"0.weight": "pass", "0.bias": "pass", "0.weight#2": "fail", "0.bias#2": "fail"}
    assert statuses(report) == expected and "0.weight#2" in text(report)
    w = [Value(number, "w") for number in (0.5, 1.5, 2.5)]
    assert len(gradcheck(lambda a: a * w[1] * w[2], w[0], parameters=w[1:]).results) == 3

"""What `draw` shows, read back from its SVG."""

import re

import numpy as np
import pytest

from tests.show import examples
from tests.show.examples import T, X, arrows, boxes, chain, neuron, texts
from tinygrad_edu import Op, Tensor, Value, grad, nn, stack, where
from tinygrad_edu.show import draw, explain, style
from tinygrad_edu.show.graphs import layout

PARAMETER, INPUT, RESULT = (style.BOXES[k]["fillcolor"] for k in ("parameter", "input", "result"))


def drawn(root, **options):
    root.backward()
    return draw(root, **options)


def test_the_neuron_has_its_published_numbers_and_a_long_sum_is_one_box():
    assert sorted(boxes(drawn(neuron(), digits=2))) == sorted(
        [
            (PARAMETER, "w0", "2", "grad −0.2"),
            (PARAMETER, "w1", "−3", "grad −0.39"),
            (PARAMETER, "b", "−3", "grad 0.2"),
            (INPUT, "x0", "−1", "grad 0.39"),
            (INPUT, "x1", "−2", "grad −0.59"),
            (RESULT, "w0·x0", "−2", "grad 0.2"),
            (RESULT, "w1·x1", "6", "grad 0.2"),
            (RESULT, "net = w0·x0 + w1·x1 + b", "1", "grad 0.2"),
            (RESULT, "y = σ(net)", "0.73", "grad 1"),
        ]
    )


def test_arrows_carry_the_local_derivative_and_show_sign_without_colour():
    found = {arrow["label"]: arrow for arrow in arrows(drawn(neuron()))}
    assert set(found) == {"−1", "2", "−2", "−3", "1", "0.1966"}
    assert found["2"]["stroke"] == style.POSITIVE and "stroke-dasharray" not in found["2"]
    assert found["−2"]["stroke"] == style.NEGATIVE and "stroke-dasharray" in found["−2"]
    widths = [float(found[label]["stroke-width"]) for label in ("−1", "−2", "−3")]
    assert widths[0] < widths[1] < widths[2]


def test_before_backward_there_are_no_gradients_and_drawing_changes_nothing():
    y = neuron()
    before = examples.state(y)
    shown = texts(draw(y))
    assert "before backward()" in shown and not any(line.startswith("grad") for line in shown)
    assert examples.state(y) == before


def test_a_gradient_that_has_piled_up_is_shown_and_pointed_out():
    y = Value(2.0, "x") ** 2
    assert "zero_grad" not in drawn(y).svg
    assert "grad 8" in texts(picture := drawn(y)) and "zero_grad" in picture.svg


def test_a_leaf_that_moved_shows_the_number_that_the_graph_was_built_from():
    x = Value(3.0, "x")
    y = x * x
    x.data = 10
    assert (INPUT, "x", "3", "grad 6") in boxes(drawn(y))


@pytest.mark.parametrize("x", [Value(3.0), Tensor(3.0, requires_grad=True)])
def test_x_times_x_has_two_arrows(x):
    assert [arrow["label"] for arrow in arrows(drawn(x * x))] == ["3", "3"]


def test_two_nodes_with_one_label_are_two_boxes():
    found = boxes(drawn(Value(2.0, "a") * Value(5.0, "a")))
    assert (INPUT, "a", "2", "grad 5") in found and (INPUT, "a#2", "5", "grad 2") in found


def test_a_partial_sum_that_is_named_or_used_twice_keeps_its_box():
    a, b, c = Value(1.0, "a"), Value(2.0, "b"), Value(4.0, "c")
    part = a + b
    assert len(boxes(draw(part + c))) == 4
    assert len(boxes(draw((part + c) * part))) == 6
    part.label = "s"
    assert len(boxes(draw(part + c))) == 5


def test_parameters_can_be_listed():
    a, b = Value(1.0, "a"), Value(2.0, "b")
    assert PARAMETER not in [box[0] for box in boxes(draw(a * b))]
    assert (PARAMETER, "a", "1") in boxes(draw(a * b, parameters=[a]))


@pytest.mark.parametrize(
    "form", [dict, lambda pairs: pairs, iter, lambda pairs: pairs[0][1], lambda p: [p[0][1]]]
)
def test_parameters_come_in_the_forms_that_diagnose_takes(form):
    layer, x = nn.Linear(2, 1, bias=False), Tensor([1.0, 2.0], requires_grad=True)
    for parameters in form(layer.named_parameters()), layer:
        found = boxes(draw(layer(x), parameters=parameters))
        assert [box[1] for box in found if box[0] == PARAMETER] == ["weight"]


def test_several_results_share_one_picture():
    x = Value(2.0, "x")
    part = x + 1
    results = [part, (part + x).named("y"), (x * Tensor([1.0, 2.0, 3.0], label="v")).named("z")]
    titles = sorted(box[1] for box in boxes(draw(results)))
    assert titles == ["v", "x", "x + 1", "y = x + 1 + x", "z = x·v"]
    assert {"y₅ = σ(net₅)", "y₆ = σ(net₆)"} <= set(texts(draw(examples.mazur_mlp()(X))))
    assert "Cut" in draw([Value(1.0, chr(0x3B1 + i)).sin() for i in range(25)], max_nodes=9).svg


@pytest.mark.parametrize("sigmoid", [Value.sigmoid, lambda net: 1 / (1 + (-net).exp())])
def test_a_network_of_labelled_values_folds_into_its_neurons(sigmoid):
    a = {i: Value(i / 2, f"x{i}") for i in (1, 2, 3)}
    for layer in (4, 5, 6, 7), (8, 9):
        nets = {j: sum(Value(0.1, f"w{j}{i}") * a[i] for i in a) + Value(0.0, "b") for j in layer}
        a = {j: sigmoid(net).named(f"a{j}") for j, net in nets.items()}
    found = {box[1]: box[2] for box in boxes(drawn((1 - a[8]) ** 2 + a[9] ** 2))}
    assert [found[f"neuron of a{j}"] for j in (4, 7, 8)] == [f"{n} parameters" for n in (4, 4, 5)]
    assert {"x1", "x2", "x3"} <= set(found) and not any("w" in title for title in found)


def test_a_box_of_many_leaves_is_named_after_the_first_and_the_last():
    leaves = [Value(1.0, f"w{i}") for i in (84, 9, *range(10, 80), 100, 97)]
    assert "w9 … w100" in texts(draw(sum(leaves)))


def test_the_squared_error_of_values_is_drawn_as_in_a_lecture():
    y, t = Value(0.75, "y"), Value(1.0, "t")
    titles = [box[1] for box in boxes(drawn(nn.squared_error([y], [t]).named("E")))]
    assert sorted(titles) == ["(t − y)²", "E = 0.5·(t − y)²", "t", "t − y", "y"]


def test_softmax_regression_at_zero_has_zeros_fractions_and_brackets():
    x = Tensor([[1.0, 0.3], [1.0, -1.0], [1.0, 0.7]], label="X")
    theta = Tensor(np.zeros((2, 3)), requires_grad=True, label="θ")
    picture = drawn(nn.cross_entropy(x @ theta, [0, 1, 2]))
    assert 0 < np.abs(theta.grad[0]).max() < 1e-15  # rounding errors: the true gradient is 0
    shown = [line.strip() for line in next(box for box in boxes(picture) if box[1] == "θ")]
    assert shown[shown.index("grad") + 1 :] == ["0", "0", "0", "−0.1", "1/3", "−0.2333"]
    assert "0.3333" not in picture.svg and "e−17" not in picture.svg and "1/3" in picture.svg
    assert picture.graph.source.count('sides="LTB"') == picture.graph.source.count('"RTB"') == 6


def test_a_tiny_gradient_is_no_rounding_error():
    x = Tensor([1.0, 1.0], requires_grad=True, label="x")
    picture = drawn((x * Tensor([1.0, -2.776e-17])).sum())
    assert " −2.776e−17 " in next(box for box in boxes(picture) if box[1] == "x")


def left_to_right(picture, pattern):
    found = re.findall(rf' x="([-\d.]+)" y="([-\d.]+)"[^>]*>({pattern})[ <]', picture.svg)
    return [name for _, _, name in sorted(found, key=lambda place: float(place[0]))]


def test_a_recurrence_runs_from_left_to_right_with_distinct_names(monkeypatch):
    monkeypatch.setattr(layout, "_WRAP_ASPECT", np.inf)  # keep it in one line
    cell, h = nn.Sequential(nn.Linear(2, 2, rng=0), nn.Tanh()), Tensor([1.0, 2.0], label="h")
    for _ in range(3):
        h = cell(h)
    names = [f"{name}⁽{step}⁾" for step in "¹²³" for name in ("net", "y")]
    assert left_to_right(drawn(h.sum()), r"\w+⁽.⁾") == names
    assert all(f"  {name} = " in str(explain(h.sum())) for name in names)

    w, h = Value(0.5, "w"), Value(0.0, "h")
    for step in 1, 2, 3:  # a depth-first search reaches the last x first
        h = (w * Value(step, "x") + h).named("net").tanh()
    assert {("x", "1"), ("x#2", "2"), ("x#3", "3")} <= {box[1:3] for box in boxes(draw(h))}
    assert left_to_right(draw(h), "net#?.?") == ["net", "net#2", "net#3"]
    assert left_to_right(draw(h), "x#?.?") == ["x", "x#2", "x#3"]


def test_draw_explain_and_the_stepper_use_the_names_of_deltas():
    error = nn.squared_error(examples.mazur_mlp()([Value(x) for x in X]), T)
    forms = draw(error).svg, str(explain(error)), explain(error).html
    for name in "x₂", "w₃₁", "w₆₄", "b₅", "net₄", "y₄", "y₆":
        assert all(name in form for form in forms)
    assert not any("neurons.0.w" in form for form in forms)
    assert "∂out/∂w₅₃ = 0.08217" in forms[1] and r"\partial w_{53}" in explain(error).latex


@pytest.mark.parametrize(
    "error",
    [
        lambda: sum(nn.MLP(11, [12, 1], rng=0)(range(11)) for _ in range(2)),
        lambda: sum(map(nn.MLP(1, [2, 1], "identity", rng=0), [Value(1.0), Value(2.0, "net₂")])),
        lambda: sum(nn.Sequential(nn.Linear(2, 2), nn.Tanh())(X).sum() for _ in range(2)),
        lambda: nn.MLP(1, [1])([Value(1.0, "b")]) * nn.Neuron(1)([Value(1.0, "w0")]),
    ],
)
def test_no_two_nodes_have_the_same_name(error):
    forward = str(explain(error())).split("\n\n")[0].splitlines()[1:]
    assert len({line.split(" = ")[0] for line in forward}) == len(forward)


def by_hand():
    x = [Value(number, f"x{i}") for i, number in enumerate(X)]
    for rows, bias in zip(examples.WEIGHTS, examples.BIASES, strict=True):
        b = Value(bias, "b")
        x = [(Value(u, "w") * x[0] + Value(v, "w") * x[1] + b).sigmoid() for u, v in rows]
    return sum(0.5 * (t - y) ** 2 for t, y in zip(T, x, strict=True))


@pytest.mark.parametrize(
    "error",
    [
        by_hand,
        lambda: nn.squared_error(examples.mazur_mlp()(X), T),
        lambda: nn.squared_error(examples.mazur_mlp()([Value(x) for x in X]), T),
        lambda: nn.squared_error(examples.mazur_sequential()(X), T),
    ],
)
def test_mazurs_network_is_whole_and_at_most_three_times_as_wide_as_high(error):
    picture = drawn(error())
    assert picture.size[0] <= 3 * picture.size[1]
    assert all(number in picture.svg for number in ("0.2984", "0.08217", "0.0004386"))


def test_neurons_and_layers_are_framed_and_named():
    shown = texts(drawn(nn.squared_error(examples.mazur_mlp()(X), T)))
    counts = [shown.count(name) for name in ("layers.1", "neurons.0", "w₅₄", "y₃ = σ(net₃)")]
    assert counts == [1, 2, 1, 1] and "net₆ = b₆ + Σ w·x" in shown


@pytest.mark.parametrize("x", [[1.0, 2.0], [Value(1.0), Value(2.0)]])
def test_the_frames_of_neurons_run_from_top_to_bottom(x):
    svg = draw(sum(nn.MLP(2, [3], rng=0)(x))).svg
    titles = re.findall(r' y="([-\d.]+)"[^>]*>neurons\.(\d)<', svg)
    assert [number for _, number in sorted(titles, key=lambda t: float(t[0]))] == ["0", "1", "2"]


def test_a_neurons_sum_has_the_inputs_and_weights_as_local_derivatives():
    y = examples.mazur_mlp().layers[0]([Value(x) for x in X])
    labels = sorted(arrow["label"] for arrow in arrows(drawn(y[0] * y[1], digits=2)))
    into_sums = ["1", "0.05", "0.1", "0.15", "0.2", "1", "0.05", "0.1", "0.25", "0.3"]
    assert list(filter(None, labels)) == sorted([*into_sums, "0.24", "0.24", "0.59", "0.6"])


def test_a_lone_neuron_keeps_its_products():
    y = nn.MLP(2, [1], rng=0)([Value(1.0, "x0"), Value(2.0, "x1")])
    assert {"w0·x0", "w1·x1"} <= set(texts(draw(y)))


def test_a_sequentials_frames_count_layers_as_deltas_does():
    shown = texts(draw(examples.mazur_sequential()(X)))
    assert sorted(line for line in shown if line.startswith("layer")) == ["layer 0", "layer 1"]


def test_unlabelled_arrays_have_the_names_that_explain_gives_them():
    v = Tensor([1.0, 2.0, 3.0], requires_grad=True, label="v")
    loss = ((Tensor([0.0, 1.0, 5.0]) - v) ** 2).sum()
    picture = drawn(loss)
    assert {"v1", "v2 = v1 − v", "2·v2"} <= set(texts(picture))
    assert "v2 = v1 − v" in str(explain(loss))
    assert (PARAMETER, "v") in [box[:2] for box in boxes(picture)]


def test_the_names_inside_a_module_leave_the_other_names_as_in_explain():
    loss = (examples.mazur_sequential()(X) ** 2).sum()
    assert "v2 = y₁²" in str(explain(loss)) and "v2 = y₁²" in texts(draw(loss))


@pytest.mark.parametrize("f", [lambda x, y: (x + y) * x**2, lambda x, y: x**2 * (y + x)])
def test_the_arrows_of_a_shared_node_do_not_cross(f):
    lines = [arrow["d"] for arrow in arrows(drawn(f(Value(3.0, "x"), Value(-1.0, "y"))))]
    points = [np.array(re.findall(r"([-\d.]+),([-\d.]+)", line), float) for line in lines]
    left = sorted(points, key=lambda line: line[0, 0])[:3]  # those from x and y
    assert list(np.argsort([p[0, 1] for p in left])) == list(np.argsort([p[-1, 1] for p in left]))


def test_two_networks_with_the_same_names_get_frames_of_their_own():
    first, second = (nn.Sequential(nn.Linear(2, 2, rng=0)) for _ in range(2))
    assert {"layer 0", "layer 0 #2"} <= set(texts(draw(second(first(X)).sum())))


def test_small_tensors_show_their_numbers_and_other_ops_their_rule():
    A, W = Tensor([[1, 2]], label="A"), Tensor([[3], [4]], requires_grad=True, label="W")
    picture = drawn(A @ W)
    lines = [line.strip() for line in next(box for box in boxes(picture) if box[1] == "W")]
    assert lines == [PARAMETER, "W", "shape (2, 1)", "value", "3", "4", "grad", "1", "2"]
    assert "Aᵀ @ grad" in texts(picture)


def test_a_million_numbers_are_summed_up():
    x = Tensor(np.linspace(-1, 2, 1_000_000).reshape(1000, 1000), requires_grad=True, label="x")
    found = boxes(drawn((x**2).sum()))
    assert (PARAMETER, "x", "shape (1000, 1000)", "−1 … 2", "grad −2 … 4") in found


def test_a_chain_of_100_000_ops_is_cut_and_says_how_much_is_missing():
    x = Value(0.5, "x")
    for _ in range(100_000):
        x = -x
    picture = drawn(x)
    kept = sum(box[0] in (INPUT, RESULT) and len(box) == 4 for box in boxes(picture))
    assert f"Cut: {100_001 - kept:,} of 100,001 nodes left out." in texts(picture)
    assert (INPUT, "x", "0.5", "grad 1") in boxes(picture) and max(picture.size) < 1300


def test_a_very_long_sum_says_how_long():
    assert (RESULT, "sum of 3,001 terms", "3000", "grad 1") in boxes(drawn(chain(3000), digits=3))


def test_a_network_folds_into_neurons_and_then_into_layers():
    net = nn.MLP(3, [6, 6, 1], rng=0)
    y = net([1.0, 2.0, 3.0]) ** 2
    assert texts(drawn(y)).count("7 parameters") == 7
    assert {"24 parameters", "42 parameters"} <= set(texts(draw(y, max_nodes=10)))
    assert "Folded" in draw(y).svg and "Folded" not in draw(y, max_nodes=300).svg


def test_a_network_too_tall_for_a_slide_is_folded():
    assert "Folded" in draw(nn.MLP(2, [4, 4, 1], rng=0)([1.0, 2.0])).svg


def test_the_samples_of_a_batch_fold_together():
    w = Value(1.0, "w")
    found = boxes(drawn(sum((w * x).tanh() for x in range(500))))
    assert "sum of 500 terms" in [box[1] for box in found]
    assert len(found) == 4 and (RESULT, "tanh", "500 nodes", "0 … 1", "grad 1") in found


def test_countless_arrows_between_two_boxes_are_drawn_once():
    picture = drawn(stack([Value(1.0, "x")] * 5000).sum())
    assert len(arrows(picture)) == 2 and "Repeated arrows" in picture.svg


@pytest.mark.parametrize("max_nodes", [1, 2, 5, 20])
def test_a_tangle_is_cut_to_size(max_nodes):
    rng, nodes = np.random.default_rng(0), [Value(1.0, name) for name in "abcdefg"]
    for _ in range(400):
        a, b = (nodes[i] for i in rng.integers(-min(20, len(nodes)), 0, 2))
        nodes.append((a * b).tanh() + nodes[-1])
    picture = drawn(nodes[-1], max_nodes=max_nodes)
    assert sum(len(box) > 2 for box in boxes(picture)) <= max(2, max_nodes) and "Cut" in picture.svg


def test_odd_numbers_and_shapes_are_drawn():
    with np.errstate(all="ignore"):
        assert {"NaN", "grad NaN"} <= set(texts(drawn(Value(-1.0).sqrt())))
        assert {"−∞", "grad ∞"} <= set(texts(drawn(Value(0.0).log())))
    x = Tensor([1.0, -1.0], requires_grad=True, label="x", dtype=np.float32)
    assert "empty" in texts(drawn(x[:0].sum()))
    assert "shape (2,)" in texts(drawn(where(x > 0, x, 0).sum()))
    assert boxes(draw(Tensor(2.0, label="alone"))) == [(INPUT, "alone", "2")]


def test_a_users_op_is_drawn_by_name():
    cube = Op("<cube>", lambda x: x**3, lambda grad, out, x: grad * 3 * x**2)
    assert {"<cube>(x)", "12"} <= set(texts(drawn(cube(Value(2.0, "x")))))


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="draw_network"):
        draw(nn.MLP(2, [1]))
    with pytest.raises(TypeError, match="got a float"):
        draw([Value(1.0), 2.0])
    with pytest.raises(TypeError, match="Call it"):
        draw(Value(1.0), parameters=nn.MLP(2, [1]).parameters)
    with pytest.raises(ValueError, match="max_nodes"):
        draw(Value(1.0), max_nodes=0)


def test_a_clipped_gradient_is_not_taken_for_a_rounding_error():
    clip = Op("clip_grad", lambda x: x, lambda grad, out, x: np.clip(grad, -1, 1))
    y = 5 * clip(Value(2.0, "w") * 3)
    y.backward()
    assert "grad 3" in draw(y).svg and "grad 0" not in draw(y).svg


def test_a_gradient_inside_the_loss_shows_no_guard_against_zero_times_infinity():
    w, x = Value(0.5, "w"), Value(1.5, "x")
    assert "zero_wins" not in str(explain((grad(lambda x: (w * x).tanh())(x) - 1) ** 2))

"""How gradients add up, and how graphs are built, walked, copied and freed."""

import copy
import gc
import pickle
import subprocess
import sys
import threading
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tinygrad_edu import Op, Tensor, Value, nn, no_grad, optim, stack


def test_backward_twice_adds_to_leaves_and_replaces_in_inner_nodes(node):
    x = node(2.0)
    y = 3 * x * x
    y.backward()
    y.backward()
    assert (x.grad, y.grad) == (24, 1)


def test_two_losses_share_an_inner_node(node):
    x = node(3.0)
    h = x * x
    (2 * h).backward()
    (5 * h).backward()
    assert (x.grad, h.grad) == (42, 5)


def test_backward_on_a_leaf(node):
    x = node(3.0)
    x.backward()
    x.backward()
    assert x.grad == 2


def test_zero_grad():
    v, t = Value(1.0), Tensor([1.0], requires_grad=True)
    assert v.grad == 0.0 and t.grad is None
    (v * t).backward()
    v.zero_grad()
    t.zero_grad()
    assert v.grad == 0.0 and t.grad is None


def test_grad_may_be_set_to_none(node):
    x = node(3.0)
    x.grad = None
    (x * x).backward()
    assert x.grad == 6


def test_a_node_shows_its_op_and_inputs(node):
    x = node(3.0)
    y = 2 - x
    assert (y.op.name, y.inputs[0].item(), x.op, x.inputs) == ("sub", 2, None, ())
    assert y.inputs[1] is x and y.inputs[0] is y.inputs[0]


def test_sum_of_3000_nodes(node):
    xs = [node(float(i)) for i in range(3000)]
    sum(x * x for x in xs).backward()
    assert [x.grad for x in xs] == [2 * i for i in range(3000)]


@pytest.mark.parametrize(("kind", "depth"), [("Value", 1_000_000), ("Tensor", 50_000)])
def test_a_long_chain_is_built_walked_printed_and_freed(kind, depth):
    y = x = Value(0.0) if kind == "Value" else Tensor(0.0, requires_grad=True)
    for _ in range(depth):
        y = y + x
    y.backward()
    assert x.grad == depth + 1 and len(repr(y)) < 80
    first = weakref.ref(x)
    del x, y
    assert first() is None


def test_doubling_50_times_takes_50_steps(node):
    y = x = node(1.0)
    for _ in range(50):
        y = y + y
    y.backward()
    assert x.grad == 2**50


@pytest.mark.parametrize("net", [nn.MLP(2, [3, 2], rng=0), nn.Linear(2, 2, rng=0)], ids=repr)
def test_a_step_frees_its_graph_with_the_collector_off(net):
    sgd = optim.SGD(net.parameters(), lr=0.1)
    gc.collect()
    gc.disable()
    try:
        h = net([1.0, 2.0])
        loss = nn.cross_entropy(h, 1)
        loss.backward()
        sgd.step()
        watched = [weakref.ref(loss), weakref.ref(h[0] if isinstance(h, list) else h)]
        del loss, h
        assert [ref() for ref in watched] == [None, None]
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_the_same_program_gives_the_same_bits(node):
    def run():
        rng = np.random.default_rng(0)
        nodes = [node(number) for number in rng.normal(size=5)]
        for _ in range(300):
            i, j = rng.integers(len(nodes), size=2)
            nodes.append((nodes[i] * nodes[j]).tanh() + nodes[i])
        sum(nodes).backward()
        return [float(x.grad) for x in nodes], nodes  # kept, so the next run has other addresses

    assert run()[0] == run()[0]


COPIERS = pytest.mark.parametrize(
    "copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["deepcopy", "pickle"]
)


@COPIERS
def test_a_deep_graph_can_be_copied(node, copied):
    y = x = node(1.0)
    for _ in range(3000):
        y = y + x
    y2, x2 = copied((y, x))
    (2 * y2).backward()
    assert x2.grad == 6002 and not x.grad


@COPIERS
def test_a_mixed_graph_can_be_copied_after_a_pass(copied):
    v, t = Value(2.0), Tensor([1.0, 3.0], requires_grad=True)
    loss = nn.mse_loss([v * v], [0.0]) + (stack([v, v]) * t)[t.detach() > 2].sum()
    loss.backward()
    loss2, v2, t2 = copied((loss, v, t))
    loss2.backward()
    assert (v.grad, v2.grad, t2.grad.tolist()) == (35, 70, [0, 4])


@COPIERS
def test_a_copied_mask_still_counts_as_numbers(copied):
    mask = copied(Tensor([True, False]))
    assert (mask + mask).tolist() == [2, 0]


@COPIERS
@pytest.mark.parametrize("net", [nn.MLP(2, [3, 1], rng=0), nn.Linear(2, 1, rng=0)], ids=repr)
def test_a_copied_module_works_and_is_independent(net, copied):
    net.parameters()[0].data  # noqa: B018  (an array has been handed out)
    before, twin = net([1.0, 2.0]).item(), copied(net)
    assert twin([1.0, 2.0]).item() == before
    twin([1.0, 2.0]).backward()
    optim.SGD(twin.parameters(), lr=0.1).step()
    assert twin([1.0, 2.0]).item() < before == net([1.0, 2.0]).item()


def test_a_graph_loaded_in_a_new_process_can_be_built_upon():
    graphs = []
    for x in Value(1.0), Tensor(1.0, requires_grad=True):
        y = x
        for _ in range(2000):
            y = y + x
        y.backward()
        x.zero_grad()
        graphs.append((y, x))
    program = (
        "import pickle, sys\n"
        "for y, x in pickle.load(sys.stdin.buffer): (y * x).backward(); print(float(x.grad))"
    )
    run = subprocess.run(
        [sys.executable, "-c", program], input=pickle.dumps(graphs), capture_output=True, check=True
    )
    assert run.stdout.split() == [b"4002.0", b"4002.0"]


def test_no_grad_is_per_thread(node):
    x, results = node(3.0), []
    with no_grad():
        thread = threading.Thread(target=lambda: results.append(x * x))
        thread.start()
        thread.join()
        assert (x * x).op is None
    results[0].backward()
    assert x.grad == 6


@pytest.mark.parametrize("decorator", [no_grad, no_grad()])
def test_no_grad_as_a_decorator_ends_with_the_call(node, decorator):
    x, halve = node(3.0), decorator(lambda x: x / 2)
    assert halve(x).op is None and halve(x).op is None
    with pytest.raises(TypeError):
        halve(None)
    assert (x / 2).op is not None


def test_threads_may_run_backward_through_shared_nodes():
    x = Value(1.0)
    y = sum(x * 1.0 for _ in range(5000))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        threads = [threading.Thread(target=y.backward) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert x.grad == 20_000


def test_a_rule_may_run_a_backward_pass_of_its_own(node):
    w = node(3.0)
    spy = Op("spy", lambda x: x, lambda grad, out, x: (10 * w).backward() or grad)
    (spy(w * 1) * w).backward()
    assert w.grad == 16


def test_a_rule_that_raises_leaves_the_leaves_alone(node):
    w = node(3.0)
    broken = Op("broken", lambda x: x, lambda grad, out, x: [][0])
    with pytest.raises(IndexError):
        (broken(w * 1) * w).backward()
    assert not w.grad
    (w * w).backward()
    assert w.grad == 6


def test_backward_needs_one_number_or_an_upstream():
    x = Tensor([1.0, 2.0], requires_grad=True)
    with pytest.raises(ValueError, match=r"shape is \(2,\).*\.sum\(\)"):
        (x * x).backward()
    with pytest.raises(ValueError, match="upstream has shape"):
        (x * x).backward([1.0])
    assert x.grad is None
    (x * x).backward([1, 10])
    assert_array_equal(x.grad, [2, 40])


def test_backward_needs_a_graph(node):
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        Tensor([1.0]).sum().backward()
    with no_grad():
        y = node(1.0) * 2
    with pytest.raises(RuntimeError, match="no_grad"):
        y.backward()


def test_values_and_tensors_mix():
    v, t = Value(2.0), Tensor([1.0, 3.0], requires_grad=True)
    ((v * v) * t).sum().backward()
    assert (v.grad, t.grad.tolist()) == (16, [4, 4]) and type(v.grad) is float


def test_a_value_may_have_tensors_below_it():
    v, t = Value(2.0), Tensor([1.0, 3.0], requires_grad=True)
    h = v * v
    loss = nn.squared_error([h, v], t * h) * v  # ½((t₀h − h)² + (t₁h − v)²)·v
    assert isinstance(loss, Value)
    loss.backward()
    assert (loss.data, v.grad, h.grad, t.grad.tolist()) == (100, 270, 60, [0, 80])


@pytest.mark.parametrize("use", ["matmul", "array", "Linear", "Linear after .data"])
def test_a_weight_used_many_times_is_stored_once(use):
    layer = nn.Linear(300, 300, rng=0)
    array = layer.weight.data if use in ("array", "Linear after .data") else None
    step = {"matmul": layer.weight.__matmul__, "array": lambda h: array @ h}.get(use, layer)
    h = Tensor(np.ones(300), requires_grad=True)
    tracemalloc.start()
    try:
        for _ in range(100):
            h = step(h).tanh()
        h.sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10 * 300 * 300 * 8

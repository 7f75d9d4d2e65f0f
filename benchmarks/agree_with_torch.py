"""Run random programs on our engine and on PyTorch, and account for every difference.

    python benchmarks/agree_with_torch.py [programs]

Each program has shared nodes, broadcasting, indexing, reductions and matrix products. Half of them
start from ordinary numbers. The others start from numbers that land on kinks, ties, edges of
domains and overflow. Values and gradients are compared, and second derivatives on ordinary numbers.

Where the two differ, the script finds the steps at which they part, on the same operands and the
same upstream gradient. Each such step must fall under a convention of docs/conventions.md, and the
difference must vanish once PyTorch is given our steps at those places alone. If not, it fails.
"""

import random
import sys
from collections import Counter
from functools import partial

import numpy as np
import torch

import tinygrad_edu as tg
from tinygrad_edu.engine import backward_pass, order

F = torch.nn.functional
AWKWARD = [0.0, 0.0, 1.0, 1.0, -1.0, 0.5, 2.0, -3.0, 800.0, -800.0]
SHAPES = [(), (3,), (1, 3), (3, 1), (3, 3), (2, 3, 3)]


def same(f):
    return f, f


# name: (ours, PyTorch's). Each is a single PyTorch op, so that a convention can be applied to it.
UNARY = {
    **{
        name: same(lambda x, name=name: getattr(x, name)())
        for name in "exp log log1p sqrt sin cos tanh sigmoid relu abs sum mean prod".split()  # noqa: SIM905
    },
    "neg": same(lambda x: -x),
    "square": same(lambda x: x**2),
    "cube": same(lambda x: x**3),
    "power of 2": same(lambda x: 2**x),
    "softplus": (tg.softplus, lambda x: F.softplus(x, threshold=700)),
    "clip": same(lambda x: x.clip(-1, 1)),
    "max": (lambda x: x.max(), torch.amax),
    "min": (lambda x: x.min(), torch.amin),
}
OF_ROWS = {
    "softmax": same(lambda x: x.softmax(-1)),
    "log_softmax": same(lambda x: x.log_softmax(0)),
    "logsumexp": same(lambda x: x.logsumexp(-1)),
    "row sum": same(lambda x: x.sum(axis=-1, keepdims=True)),
    "row max": (lambda x: x.max(-1), lambda x: x.amax(-1)),
    "var": (lambda x: x.var(0), lambda x: x.var(0, correction=0)),
    "row": same(lambda x: x[-1]),
    "repeated rows": same(lambda x: x[[0, -1, 0]]),
    "swapaxes": same(lambda x: x.swapaxes(0, -1)),
}
BINARY = {
    "add": same(lambda a, b: a + b),
    "sub": same(lambda a, b: a - b),
    "mul": same(lambda a, b: a * b),
    "div": same(lambda a, b: a / b),
    "pow": same(lambda a, b: a**b),
    "matmul": same(lambda a, b: a @ b),
    "maximum": (tg.maximum, torch.maximum),
    "minimum": (tg.minimum, torch.minimum),
    "where": (lambda a, b: tg.where(a > 0.3, a, b), lambda a, b: torch.where(a > 0.3, a, b)),
    "stack": (lambda a, b: tg.stack([a, b]), lambda a, b: torch.stack([a, b])),
}
OPS = UNARY | OF_ROWS | BINARY


def random_program(seed):
    """Inputs, and steps (name, positions of its operands) whose shapes fit."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    shapes = rng.choices(SHAPES, k=3)
    inputs = [
        numbers.choice(AWKWARD, s) if seed % 2 else numbers.uniform(0.2, 2, s) for s in shapes
    ]
    nodes, steps = [tg.Tensor(x) for x in inputs], []
    while len(steps) < 10:
        name = rng.choice(list(rng.choice([UNARY, OF_ROWS, BINARY, BINARY])))
        operands = [rng.randrange(len(nodes) - 3, len(nodes)), rng.randrange(len(nodes))]
        operands = operands[: 1 + (name in BINARY)]
        if name in OF_ROWS and not nodes[operands[0]].ndim:
            continue
        try:
            nodes.append(OPS[name][0](*(nodes[i] for i in operands)))
        except ValueError:  # the shapes do not fit
            continue
        steps.append((name, operands))
    return [np.array(x) for x in inputs], steps


def run(steps, inputs, call):
    """The result, and every node."""
    nodes = list(inputs)
    for position, (name, operands) in enumerate(steps):
        nodes.append(call(position, name, [nodes[i] for i in operands]))
    return nodes[-1].sum() + nodes[-2].sum(), nodes


def ours(position, name, operands):
    return OPS[name][0](*operands)


def theirs(position, name, operands):
    return OPS[name][1](*operands)


def our_gradients(f, inputs, upstream=None):
    """[f(inputs), its gradient for each input]"""
    leaves = [tg.Tensor(x, requires_grad=True) for x in inputs]
    (out := f(leaves)).backward(upstream)
    return [out.data, *(np.zeros(x.shape) if x.grad is None else x.grad for x in leaves)]


def their_gradients(f, inputs, upstream=1.0):
    leaves = [torch.tensor(x, requires_grad=True) for x in inputs]
    out = f(leaves)
    upstream = torch.tensor(upstream, dtype=torch.float64)
    grads = torch.autograd.grad(out, leaves, upstream, materialize_grads=True)
    return [x.detach().numpy() for x in (out, *grads)]


def largest(x):
    return np.abs(x[np.isfinite(x)]).max(initial=1)


def differ(a, b, tolerance=1e-9):
    """Elementwise. NaN and ±∞ must match exactly, and the rest relative to the largest."""
    return ~np.isclose(a, b, rtol=0, atol=tolerance * largest(b), equal_nan=True)


def agree(found, expected, tolerance=1e-9):
    return not any(differ(a, b, tolerance).any() for a, b in zip(found, expected, strict=True))


def convention(name, operands, upstream, found, expected):
    """The convention that explains why one step's gradients differ, or None."""
    if differ(found[0], expected[0]).any():
        return None  # no convention changes a value
    wrong = [differ(a, b) for a, b in zip(found, expected, strict=True)]
    here, there = (
        np.concatenate([x[w] for x, w in zip(xs, wrong, strict=True)], None)
        for xs in (found, expected)
    )
    chooses = name in ("relu", "clip", "maximum", "minimum", "max", "min", "row max")
    if (upstream == 0).any() and np.isnan(there).all():
        return "a zero upstream wins"
    if chooses and any(np.isnan(x).any() for x in operands):
        return "a NaN is never the one chosen"
    if chooses and not np.isfinite(upstream).all() and (here == 0).all():
        return "what is not chosen gets 0, whatever arrives"
    if name == "pow" and any((x == 0).any() for x in (*operands, found[0])):
        return "powers at zero"
    infinite = not all(np.isfinite(x).all() for x in (*operands, upstream))
    if name in ("var", "prod", "logsumexp") and infinite and np.isnan(here + there).all():
        return "infinities inside a reduction"
    if name == "logsumexp" and (np.abs(found[0]) > 1e6).any():
        return "the gradient of logsumexp sums to 1 at any size"
    return None


class OurStep(torch.autograd.Function):
    """One of our steps, inside PyTorch's graph."""

    @staticmethod
    def forward(ctx, name, *operands):
        ctx.name, ctx.operands = name, [x.detach().numpy() for x in operands]
        return torch.tensor(ours(None, name, map(tg.Tensor, ctx.operands)).data)

    @staticmethod
    def backward(ctx, upstream):
        grads = our_gradients(partial(ours, None, ctx.name), ctx.operands, upstream.numpy())[1:]
        return None, *map(torch.tensor, grads)


def explain(steps, inputs, found):
    """The conventions behind a program's difference. None among them marks a fault."""
    out, nodes = run(steps, [tg.Tensor(x, requires_grad=True) for x in inputs], ours)
    totals = backward_pass(order(out), np.float64(1))  # here an upstream of 0 always wins
    plain = [out.data, *(np.asarray(totals.get(x, np.zeros(x.shape))) for x in nodes[:3])]
    reasons, close = {}, set()
    if not agree(found, plain):
        only_nans = agree(map(np.where, map(np.isnan, found), plain, found), plain)
        reasons["edge"] = "a 0 by chance at the edge of a domain gives NaN" if only_nans else None
    for position, ((name, used), node) in enumerate(zip(steps, nodes[3:], strict=True)):
        if (upstream := totals.get(node)) is not None:
            upstream = np.asarray(upstream)
            operands = [nodes[i].data for i in used]
            here = our_gradients(partial(ours, position, name), operands, upstream)
            there = their_gradients(partial(theirs, position, name), operands, upstream)
            # A gradient's rounding error is relative to the upstream gradient.
            scale = [1, *[largest(upstream)] * len(operands)]
            if agree(map(np.divide, here, scale), map(np.divide, there, scale), tolerance=1e-14):
                close.add(position)
            elif not agree(here, there):
                reasons[position] = convention(name, operands, upstream, here, there)

    def vanishes_with_ours_at(positions):
        def call(position, name, operands):
            if position in positions:
                return OurStep.apply(name, *operands)
            return theirs(position, name, operands)

        return agree(plain, their_gradients(lambda xs: run(steps, xs, call)[0], inputs))

    if vanishes_with_ours_at(reasons):
        return set(reasons.values())
    if vanishes_with_ours_at({*reasons, *close}):
        return {*reasons.values(), "rounding in the last digits, which a kink or an edge magnifies"}
    return {None}


def second_derivatives_agree(steps, inputs):
    def f(call, x):
        return run(steps, [x, *rest], call)[0] + 0 * (x * x).sum()

    rest = list(map(tg.Tensor, inputs[1:]))
    found = np.asarray(tg.hessian(partial(f, ours))(inputs[0]))
    rest = list(map(torch.tensor, inputs[1:]))
    expected = torch.autograd.functional.hessian(partial(f, theirs), torch.tensor(inputs[0]))
    return agree([found], [expected.numpy()])


def compare(seed):
    """The verdicts on one program."""
    inputs, steps = random_program(seed)
    found = our_gradients(lambda xs: run(steps, xs, ours)[0], inputs)
    if not agree(found, their_gradients(lambda xs: run(steps, xs, theirs)[0], inputs)):
        return explain(steps, inputs, found)
    nodes = run(steps, map(tg.Tensor, inputs), ours)[1]
    if seed % 2 or not all(np.isfinite(x).all() for x in [*nodes, *found]):
        return {"the same value and gradients"}
    return {"the same, and the same Hessian" if second_derivatives_agree(steps, inputs) else None}


@np.errstate(all="ignore")
def main(programs=1000):
    verdicts = {seed: compare(seed) for seed in range(programs)}
    counts = Counter(verdict for found in verdicts.values() for verdict in found if verdict)
    print(f"{programs} programs against PyTorch {torch.__version__}; one may meet two conventions.")
    for verdict, count in counts.most_common():
        print(f"{count:6}  {verdict}")
    unexplained = [seed for seed, found in verdicts.items() if None in found]
    print(f"{len(unexplained):6}  unexplained", *unexplained)
    return bool(unexplained)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

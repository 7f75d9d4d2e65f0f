"""`CASES`: calls of every built-in op that has a rule, for the table-driven tests.

A row is a `Case`:

- `op`, the op's name in `BUILTINS`;
- `f`, a function of one node for each input. It also runs on plain arrays. Its graph holds that
  op, and mostly nothing else. The result may have any shape;
- `inputs`, seeded float64 arrays, read-only, inside the op's domain and away from its kinks. The
  gradient is wanted for every one of them;
- `id`, a name for the test.

The first row of an elementwise op also gives its `formula` in x, y and z, for sympy to
differentiate. Between them, the rows of an op run each of its rules.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tinygrad_edu import Tensor, concatenate, nn, stack
from tinygrad_edu.engine.op import BUILTINS


class Case(NamedTuple):
    op: str
    f: Callable[..., Any]
    inputs: tuple[np.ndarray, ...]
    id: str

    def tensors(self, dtype=None):
        """Fresh leaves that hold the inputs."""
        return [Tensor(x, requires_grad=True, dtype=dtype) for x in self.inputs]


CASES: list[Case] = []
FORMULAS: dict[str, str] = {}
_rng = np.random.default_rng(0)
_rows = Counter()


def row(op, *inputs, f=None, formula=None, **params):
    """Add a case. Without `f`, it is the op itself, called with `params`."""
    if formula:
        FORMULAS[op] = formula
    _rows[op] += 1
    inputs = tuple(np.array(x, dtype=float) for x in inputs)
    for x in inputs:
        x.flags.writeable = False
    f = f or (lambda *nodes: BUILTINS[op](*nodes, **params))
    CASES.append(Case(op, f, inputs, f"{op}-{_rows[op]}"))


def spread(low, high, shape):
    """Numbers in random order between `low` and `high`, no two of them close."""
    n = int(np.prod(shape))
    steps = (_rng.permutation(n) + _rng.uniform(0.25, 0.75, n)) / n
    return (low + (high - low) * steps).reshape(shape)


def positive(*shape):
    return spread(0.4, 2.0, shape)


def real(*shape):
    """Of both signs, and away from 0."""
    signs = _rng.permutation(np.resize([1, -1], int(np.prod(shape)))).reshape(shape)
    return signs * positive(*shape)


def probability(*shape):
    return spread(0.1, 0.9, shape)


MASK = np.array([[True, False, True], [False, False, True]])

# --- Elementwise ---

for op, sign in {"add": "+", "sub": "-", "mul": "*", "div": "/"}.items():
    row(op, real(2, 3), real(2, 3), formula=f"x {sign} y")
    row(op, real(3, 1), real(4))
    row(op, real(), real(2))
row("pow", positive(2, 3), real(2, 3), formula="x**y")
row("pow", positive(3, 1), real(2))
row("pow", real(2, 3), f=lambda x: x**3)
row("pow", real(2, 3), f=lambda x: x**2)
row("pow", real(2, 3), f=lambda x: 3**x)
row("neg", real(2, 3), formula="-x")
for op in ["exp", "sin", "cos", "sinh", "cosh", "tanh", "abs", "sign"]:
    row(op, real(2, 3), formula=f"{op}(x)")
row("expm1", real(2, 3), formula="exp(x) - 1")
row("tan", spread(-1, 1, (2, 3)), formula="tan(x)")
row("arctan", real(2, 3), formula="atan(x)")
for op in ["arcsin", "arccos", "arctanh"]:
    row(op, spread(-0.7, 0.7, (2, 3)), formula=f"a{op[3:]}(x)")
row("arcsinh", real(2, 3), formula="asinh(x)")
row("arccosh", 1 + positive(2, 3), formula="acosh(x)")
row("arctan2", real(2, 4), real(4), formula="atan2(x, y)")
row("hypot", real(2, 3), real(3), formula="sqrt(x**2 + y**2)")
# Each formula holds near these numbers.
row("floor", [-0.3, 0.6], formula="Heaviside(x) - 1")
row("ceil", [-0.6, 0.3], formula="Heaviside(x)")
row("trunc", [-1.6, 1.6], formula="sign(x)")
row("rint", [-0.7, 1.3], formula="sign(x)")
row("sigmoid", real(2, 3), formula="1 / (1 + exp(-x))")
row("softplus", real(2, 3), formula="log(1 + exp(x))")
row("relu", real(2, 3), formula="Max(x, 0)")
row("step", real(2, 3), formula="Heaviside(x)")
row("identity", real(2, 3), formula="x")
row("log", positive(2, 3), formula="log(x)")
row("log1p", positive(2, 3), formula="log(1 + x)")
row("log2", positive(2, 3), formula="log(x, 2)")
row("log10", positive(2, 3), formula="log(x, 10)")
row("sqrt", positive(2, 3), formula="sqrt(x)")
row("root", positive(2, 3), degree=3, formula="cbrt(x)")
row("root_slope", positive(2, 3), degree=3, formula="diff(cbrt(x), x)")
for op, name in {"maximum": "Max", "minimum": "Min"}.items():
    row(op, [[0.3, -1.2, 1.7], [-0.6, 0.9, 0.1]], [0.8, -0.4, 1.1], formula=f"{name}(x, y)")
row("clip", [-1.7, -0.3, 0.4, 1.9], [-1.1, -0.9, -0.5, -0.8], 1.2, formula="Min(Max(x, y), z)")
row("where", real(2, 3), real(3), f=lambda x, y: BUILTINS["where"](MASK, x, y))
row("astype", real(2, 3), dtype=np.dtype(float))
row("zero_wins", real(2, 3), f=lambda product: BUILTINS["zero_wins"](MASK, product))

# --- Along an axis ---

for op in ["sum", "mean", "max", "min", "prod", "logsumexp"]:
    row(op, real(2, 3), axis=None, keepdims=False)
    row(op, real(2, 3), axis=-1, keepdims=False)
    row(op, real(2, 3, 2), axis=(0, 2), keepdims=True)
for op in ["softmax", "log_softmax"]:
    row(op, real(2, 3), axis=-1)
    row(op, real(3, 2), axis=0)
row("cumsum", real(2, 5), axis=1)
row("cumsum", real(3, 2), axis=0)

# --- Matrix products ---

row("matmul", real(2, 3), real(3, 4))
row("matmul", real(3), real(3))
row("matmul", real(2, 3), real(3))
row("matmul", real(3), real(3, 2))
row("matmul", real(2, 2, 3), real(3))
row("matmul", real(3), real(2, 3, 2))
row("matmul", real(2, 1, 2, 3), real(2, 3, 2))
row("linear", real(4, 3), real(2, 3), real(2))
row("linear", real(3), real(2, 3), real(2))
row("linear", real(2, 2, 3), real(2, 3))

LINALG = ["inv", "det", "slogdet", "solve"]  # the compiler refuses these
for op in LINALG[:3]:
    row(op, 4 * np.eye(3) + real(2, 3, 3) / 2)
row("solve", 4 * np.eye(3) + real(2, 3, 3) / 2, real(3, 2))
row("solve", 4 * np.eye(2) + real(2, 2) / 2, real(3, 2, 1))

# --- Shapes, indexing and joining ---

row("reshape", real(2, 3), shape=(3, -1))
row("transpose", real(2, 3, 2), axes=(1, 2, 0))
row("broadcast_to", real(3, 1), shape=(2, 3, 2))
row("index", real(3, 4), f=lambda x: x[1:, None, ::-2])
row("index", real(3, 4), f=lambda x: x[..., 1])
row("index", real(3, 4), f=lambda x: x[[0, 0, 2], [1, 1, -1]])
row("index", real(2, 3), f=lambda x: x[MASK])
row("scatter", real(2), key=(1, slice(0, 2)), shape=(2, 3))
row(
    "scatter",
    real(3),
    f=lambda x: BUILTINS["scatter"](x, np.array([2, 0, 2]), key=("array",), shape=(4,)),
)
row("stack", real(2, 3), real(2, 3), f=lambda x, y: stack([x, y], axis=1))
row("stack", real(), real(), real(), f=lambda *parts: stack(parts))
row("concatenate", real(2, 1), real(2, 3), f=lambda x, y: concatenate([x, y], axis=-1))
row("windows", real(5, 2, 4), size=(3, 2), step=(2, 1), axes=(0, 2))
row("add_windows", real(2, 2, 3), shape=(2, 6), size=(3,), step=(2,), axes=(1,))

# --- Layers ---

row("leaky_relu", real(2, 3), formula="Max(x, 0) + Min(x, 0) / 100")
row("leaky_relu", real(2, 3), slope=0.3)
row("normal_cdf", real(2, 3), formula="(1 + erf(x / sqrt(2))) / 2")
row("gelu", real(2, 3), formula="x * (1 + erf(x / sqrt(2))) / 2")
row("gelu_tanh", real(2, 3), formula="x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2")
row("first_max", real(3, 2))

# --- Losses ---

row(
    "binary_cross_entropy",
    probability(2, 3),
    probability(2, 3),
    formula="-y * log(x) - (1 - y) * log(1 - x)",
)
row(
    "binary_cross_entropy_with_logits",
    real(2, 3),
    probability(2, 3),
    formula="y * log(1 + exp(-x)) + (1 - y) * log(1 + exp(x))",
)
row("nll", -positive(2, 3), probability(2, 3), axis=None, scale=0.5)
row("nll", -positive(2, 3), probability(2, 3), axis=-1, scale=1.0)
row("cross_entropy", real(2, 3), f=lambda h: nn.cross_entropy(h, [2, 0]))
row("cross_entropy", real(2, 3), f=lambda h: nn.cross_entropy(h, [1, 1], reduction="none"))

COMPILED_CASES = [case for case in CASES if case.op not in LINALG]

"""WebAssembly, run by Node.js, gives the weights of uncompiled training."""

import base64
import json
import os
import shutil
import subprocess

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler.compare import NO_DATA, OPTIMISERS, TOLERANCE
from tests.compiler.programs import random_program
from tinygrad_edu import Tensor, compiler, nn, optim, train
from tinygrad_edu.training import Batches, EagerStep

STEPS = 3
RUN = """
const job = JSON.parse(require("fs").readFileSync(0));
const module = new WebAssembly.Module(Buffer.from(job.code, "base64"));
const image = Buffer.from(job.memory, "base64");
const memory = new WebAssembly.Memory({ initial: 1 + Math.ceil(image.length / 65536) });
const env = { __linear_memory: memory };
for (const name of ["sin", "cos", "pow", "atan"]) env[name] = env[name + "f"] = Math[name];
const { run } = new WebAssembly.Instance(module, { env }).exports;
Buffer.from(memory.buffer).set(image);
const steps = Number(run(...job.pointers, 0n, BigInt(job.steps), BigInt(job.samples), 1n));
const after = Buffer.from(memory.buffer).toString("base64");
console.log(JSON.stringify({ steps, memory: after }));
"""


def section_ids(code):
    """After 8 bytes of header, each section is an id, a size in LEB128, and its contents."""
    at = 8
    while at < len(code):
        yield code[at]
        digits = next(n for n in range(1, 6) if code[at + n] < 128)
        at += 1 + digits + sum((code[at + 1 + n] & 127) << 7 * n for n in range(digits))


def train_in_node(program, start, batches, rate):
    """The module gets no other imports than its memory and four functions, or it fails to load."""
    if not shutil.which("node"):
        stop = pytest.fail if os.environ.get("REQUIRE_BROWSER") == "1" else pytest.skip
        stop("There is no node on the PATH. On Debian: apt-get install nodejs")
    assert 10 in section_ids(program.code) and 11 not in section_ids(program.code)  # code, no data
    memory = bytearray(program.memory)
    values = {"variables": start, "rates": rate}
    for name, numbers in values.items():
        cells = program.cells[name]
        for (at, size), number in zip(cells, np.broadcast_to(numbers, len(cells)), strict=True):
            memory[at : at + size] = np.array(number, f"f{size}").tobytes()
    pointers, plan = [program.start], np.tile(np.arange(batches.samples), STEPS)
    for array in (batches.X, batches.y, plan, np.zeros(STEPS)):
        pointers.append(len(memory))
        memory += array.tobytes()
    job = {"pointers": pointers, "steps": STEPS, "samples": batches.samples}
    job["code"], job["memory"] = (base64.b64encode(b).decode() for b in (program.code, memory))
    answer = json.loads(
        subprocess.check_output(["node", "-e", RUN], input=json.dumps(job).encode())
    )
    assert answer["steps"] == STEPS
    after = base64.b64decode(answer["memory"])
    return [np.frombuffer(after, f"f{size}", 1, at)[0] for at, size in program.cells["weights"]]


def assert_same_weights(params, loss_fn, X, y, optimiser="sgd", dtype=np.float64):
    optimizer = OPTIMISERS[optimiser](params)
    batches = Batches(np.asarray(X), np.asarray(y, float), None, False, 0)
    wasm = compiler.WasmCompiler(EagerStep(loss_fn, optimizer, batches))
    program = wasm.step()
    optimizer.lr *= 2  # after compiling, as the page's slider does
    found = train_in_node(program, wasm.starting_values(optimizer), batches, optimizer.lr)
    train(loss_fn, optimizer, batches.X, batches.y, STEPS)
    expected = np.concatenate([np.ravel(p.data) for p in params])
    np.testing.assert_allclose(found, expected, TOLERANCE[dtype], TOLERANCE[dtype])


@pytest.mark.parametrize("seed", range(6))
def test_random_programs(seed):
    dtype = [np.float64, np.float32][seed % 2]
    build, X, y = random_program(seed, dtype)
    assert_same_weights(*build(), X, y, list(OPTIMISERS)[seed % 3], dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_functions_that_a_c_library_would_supply(dtype):
    w = Tensor([0.8, 0.9, 1.2], requires_grad=True, dtype=dtype)
    functions = [tg.sin, tg.cos, np.tan, np.arctan, tg.exp, tg.log, tg.sqrt, lambda w: w**w]
    assert_same_weights([w], lambda x, t: sum(f(w).sum() for f in functions), *NO_DATA, dtype=dtype)


def test_a_product_that_the_host_would_give_to_blas():
    net, X = nn.Linear(100, 100, rng=0), np.random.default_rng(0).normal(size=(320, 100))
    assert_same_weights(net.parameters(), lambda x, t: nn.mse_loss(net(x), t), X, X)


def test_convolution_and_pooling():
    layers = [nn.Conv2d(1, 2, 3, rng=0), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 1, rng=0)]
    net, X = nn.Sequential(*layers), np.random.default_rng(0).normal(size=(3, 1, 6, 6))
    assert_same_weights(net.parameters(), lambda x, t: nn.mse_loss(net(x), t), X, [0, 1, 2])


def test_bytecode_for_values():
    net = nn.MLP(2, [3, 1], "tanh", rng=0)

    def loss_fn(xs, ts):
        return nn.squared_error([net(x) for x in xs], ts)

    assert_same_weights(net.parameters(), loss_fn, [[0.5, 1], [1, -1]], [0, 1], "adam")


def test_an_update_that_ignores_lr_has_no_rate_to_set():
    class Fixed(optim.Optimizer):
        def update(self, theta, grad, state):
            return theta - 0.1 * grad, state

    w = Tensor([1.0], requires_grad=True)
    step = EagerStep(lambda x, t: (w * w).sum(), Fixed([w], 1), Batches(*NO_DATA, None, False, 0))
    assert len(compiler.WasmCompiler(step).step().cells["rates"]) == 0

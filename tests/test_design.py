"""Imports run one way, and a new op is one row."""

import ast
import re
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import tinygrad_edu

PACKAGE = Path(tinygrad_edu.__file__).parent


def imports():
    """Each (file, the file or package that it imports), also inside functions."""
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
                for alias in node.names:
                    inner = base / alias.name
                    is_module = inner.is_dir() or inner.with_suffix(".py").exists()
                    yield file.with_suffix(""), inner if is_module and not node.module else base


def siblings(file, target):
    """The two entries of one folder that hold `file` and `target`."""
    depth = next(
        i for i, (a, b) in enumerate(zip(file.parts, target.parts, strict=False)) if a != b
    )
    return Path(*file.parts[: depth + 1]), Path(*target.parts[: depth + 1])


def test_imports_run_one_way_between_files_and_between_packages():
    graph = {}
    for file, target in imports():
        importer, imported = siblings(file, target)
        graph.setdefault(importer, set()).add(imported)
    assert len(list(TopologicalSorter(graph).static_order())) > 100  # raises on a cycle


def test_another_package_is_imported_through_its_init():
    def is_interface(file, target):
        entry = siblings(file, target)[1]
        return target == entry or target in (PACKAGE / "engine/ops", PACKAGE / "engine/arrays")

    assert [(str(f), str(t)) for f, t in imports() if not is_interface(f, t)] == []


USE_SILU = """
import numpy as np
from tinygrad_edu import Tensor, Value, compiler, gradcheck, nn, optim, show, train

assert gradcheck(lambda x: x.silu(), [0.5, -2.0]).ok
y = Value(0.5, "x").silu()
y.backward()
assert "silu" in show.draw(y).svg and "σ(x)" in str(show.explain(y))
assert "silu" in show.draw_network(nn.MLP(1, [2, 1], activation="silu"), [1], [1]).svg
exec(source := compiler.to_source(y))
assert abs(backprop(0.5)[1]["x"] - y.inputs[0].grad) < 1e-15
weights = [Tensor([0.5, -2.0], requires_grad=True) for _ in range(2)]
for w, compile in zip(weights, (False, True)):
    train(lambda x, t: w.silu().sum(), optim.SGD([w], 0.1), [[0]], [0], 5, compile=compile)
np.testing.assert_allclose(weights[0].data, weights[1].data, rtol=1e-13)
"""


def test_the_row_in_the_manual_is_all_that_a_new_op_needs(tmp_path):
    manual = (PACKAGE.parent / "docs/engine.md").read_text(encoding="utf-8")
    shutil.copytree(PACKAGE, tmp_path / PACKAGE.name)
    with open(tmp_path / PACKAGE.name / "engine/ops.py", "a", encoding="utf-8") as table:
        table.write(re.search(r"^silu = .*?^\)\n", manual, re.DOTALL | re.MULTILINE)[0])
    subprocess.run([sys.executable, "-c", USE_SILU], cwd=tmp_path, check=True)

"""Reports and errors are ASCII, so that they print whatever the encoding of the output."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.check.random_graphs import random_function
from tinygrad_edu import Op, Tensor, check, diagnose, gradcheck

PROGRAM = """
import numpy as np
from tinygrad_edu import Value, diagnose, gradcheck
print(gradcheck(np.cos, [0.5, 2.0], gradient=np.sin))
print(gradcheck(np.cumsum, [0.5, 2.0], gradient=np.ones_like))
print(diagnose(Value(0.0).log()))
"""


@pytest.mark.parametrize("encoding", ["cp1252", "gbk"])
def test_a_failed_check_prints_into_a_pipe(encoding):
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert all(word in done.stdout for word in (b"FAIL (sign)", b"FAIL (shape)", b"BROKEN"))


def test_no_string_in_the_source_but_a_docstring_leaves_ascii():
    for path in Path(check.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings:
                assert str(node.value).isascii(), f"{path.name}, line {node.lineno}"


def test_no_error_or_warning_of_the_library_leaves_ascii():
    for path in Path(check.__file__).parents[1].rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("Error", "warn")):
                assert ast.unparse(node).isascii(), f"{path.name}, line {node.lineno}"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_many_reports():
    wrong = Op("wrong", np.sin, lambda grad, out, x: grad * np.sqrt(x))
    endings = [wrong, np.log, np.sqrt, np.sign, lambda y: y * y.detach(), lambda y: y / (y - y)]
    reports = []
    for seed in range(60):
        f, point = random_function(seed)
        ending = endings[seed // 2 % len(endings)]

        def g(x, y, f=f, ending=ending):
            return ending(f(x, y))

        reports.append(gradcheck(g, *point))
        reports.append(diagnose(g(*(Tensor(x, requires_grad=True) for x in point))))
    assert len({report.status for report in reports}) >= 5
    assert all(str(report).isascii() for report in reports)

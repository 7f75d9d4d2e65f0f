"""The tour and the lessons run, draw, and show what their text says they show."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from numpy.testing import assert_allclose

from tinygrad_edu import diagnose

ROOT = Path(__file__).parent.parent
DEMOS = ROOT / "demos"
LESSONS = sorted(DEMOS.glob("[0-9][0-9]_*.py"))


def assert_pictures(folder, printed):
    """Something was drawn, no picture is blank, and the output names just the files that exist."""
    files = sorted((folder / "pictures").iterdir())
    assert {file.name for file in files} == set(re.findall(r"\w+\.(?:png|html)\b", printed))
    pictures = [file for file in files if file.suffix == ".png"]
    assert pictures
    for picture in pictures:
        pixels = plt.imread(picture)[..., :3]
        assert min(pixels.shape[:2]) >= 300 and pixels.std() > 0.05, picture.name


def test_the_tour_piped_under_cp1252(tmp_path):
    command = [sys.executable, "-W", "error::RuntimeWarning", DEMOS / "tour.py"]
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    tour = subprocess.run(command, cwd=tmp_path, env=windows, capture_output=True, encoding="utf-8")
    assert tour.returncode == 0, tour.stderr
    assert "Warning" not in tour.stderr
    printed = tour.stdout
    assert "σ′ = σ(1 − σ)" in printed
    derived = printed.split("derived\n")[1].split("\n\n")[0].splitlines()
    assert len(derived) == 5 and all(row[23:48].strip() == row[48:] for row in derived)

    rows = re.findall(r" (-?\d+\.\d{5}) +(-?\d+\.\d{5}) +(\S+)$", printed, re.MULTILINE)
    formula, engine, difference = np.array(rows, dtype=float).T
    assert len(rows) == 9 and formula.all()
    assert_allclose(engine, formula, atol=1e-5)
    assert difference.max() <= 1e-12

    assert re.search(r"perceptron +AND +4 of 4", printed)
    assert re.search(r"sigmoid MLP \S+ +XOR +4 of 4", printed)
    ours, least_squares = map(float, re.search(r"R² (\S+), least squares (\S+)", printed).groups())
    assert abs(ours - least_squares) <= 0.01
    for model in ("logistic regression +breast", "softmax regression +digits", "MLP .* digits"):
        assert float(re.search(rf"{model}.* accuracy (\S+)", printed)[1]) >= 0.95, model

    assert str(tmp_path.resolve() / "pictures") in printed
    assert_pictures(tmp_path, printed)


def close(a, b, atol=1e-12):
    return np.allclose(a, b, rtol=0, atol=atol)


def falls(losses):
    return bool((np.diff(losses) < 0).all())


# What each lesson's text claims, as expressions of the variables that the lesson leaves behind.
CLAIMS = {
    "01": ["(x.grad, y.grad) == (21, 9)"],
    "02": [
        "close(x.grad, y.data * (1 - y.data))",
        "close(J, np.diag(z) - np.outer(z, z))",
        "close(gradient, z - [0, 0, 0, 1])",
        "show.derive(sigma).text(score) == 'σ(1 − σ)'",
        "derivation.text(scores) == 'z − e_y'",
    ],
    "03": [
        "learn(AND)[0][-1] == 0",
        "set(mistakes[2:]) == {4}",
        "str(weights[-4:]) == str(weights[-8:-4])",
    ],
    "04": [
        "close(ends['η = 0.03: right'], ends['least squares'], 0.01)",
        "error(start) > error(ends['η = 0.002: too small']) > 10 * error(ends['least squares'])",
        "error(ends['η = 0.041: too large']) > 100 * error(start)",
        "0.03 < 2 / curvatures.max() < 0.041",
    ],
    "05": [
        "derivation.text(w) == 'Xᵀ(y − t)'",
        "history.loss[-1] < history.loss[0] / 2",
        "falls([(malignant & (y > threshold)).sum() for threshold in titles])",
        "falls([(~malignant & (y > threshold)).sum() for threshold in titles])",
    ],
    "06": [
        "derivation.text(theta) == 'Xᵀ(Z − I_y)/m'",
        "close(theta.grad, formula)",
        "falls(curves['whole set']) and falls(curves['batches of 32'])",
        "not falls(curves['single samples'])",
    ],
    "07": [
        "close(derivation.evaluate(net1), -delta1) and 'W₂ᵀ' in derivation.text(net1)",
        "close(delta2, [-0.138498562, 0.038098237], 1e-9)",
        "close(net[0].weight.grad, -np.outer(delta1, x))",
        "close(nn.squared_error(net(x), t).item(), 0.291027774, 1e-9)",
    ],
    "08": [
        "close(histories['sigmoid'].loss[-1], np.log(2), 0.005)",
        "histories['tanh'].loss[-1] < 0.1",
        "diagnose(loss(nets['sigmoid'](X), t)).kind == 'vanishing'",
    ],
    "10": [
        "list(slopes.values()) == [24, 8, 16]",
        "late['right'] < 0.02 and late['no zero_grad'] > 0.9",
        "close(delta_after_update(0), right_delta) and delta_after_update(5) * right_delta < 0",
    ],
    "11": [
        "difference < 1e-12",
        "all(close(run.loss, histories['engine'].loss, 1e-9) for run in histories.values())",
    ],
    "12": [
        "[report.kind for report in reports.values()] == [None, 'double activation', 'symmetric', "
        "'no activation', 'broadcast', 'saturated', 'stale gradient', 'learning rate']",
        "curves['right'][-1] < 0.05 and min(curves['softmax twice']) > 0.313",
        "close(curves['column − vector'][-1], 0.25, 0.005)",
        "max(curves['no zero_grad'][-100:]) > 0.25",
    ],
    "13": [
        "runs['no remedy'][1][-1, 0] < 0.03 and runs['no remedy'][1][-1, 1] > 1",
        "all(runs[name][1][-1, 0] > 0.1 for name in ('weight decay', 'dropout'))",
        "all(runs[name][1][-1, 1] < 0.5 for name in ('weight decay', 'dropout'))",
    ],
    "14": ["close(by_hand, conv.weight.grad[0, 0])", "accuracy > 0.96"],
    "15": [
        "right['without attention'] < 3 and right['with attention'] == 100",
        "0.75 < histories['with attention'].loss[-1] < 0.9",
        "list(weights[4:].argmax(axis=1)) == [3, 2, 1, 0]",
    ],
}


# Losses in which `diagnose` must find nothing.
HEALTHY = {
    "05": ["loss(X, t)"],
    "07": ["error", "nn.squared_error(net(x), t)"],
    "08": ["loss(nets['tanh'](X), t)"],
    "10": ["f", "nn.squared_error(y2, t)"],
    "11": ["E", "loss(X, t)"],
}


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_lesson(lesson, tmp_path, monkeypatch):
    piped = io.TextIOWrapper(io.BytesIO(), "gbk" if LESSONS.index(lesson) % 2 else "cp1252")
    monkeypatch.setattr(sys, "stdout", piped)
    monkeypatch.chdir(tmp_path)
    variables = {"__name__": "__main__"}  # and no __file__, as in a notebook
    try:
        with matplotlib.rc_context(), np.printoptions():
            exec(compile(lesson.read_text(encoding="utf-8"), lesson, "exec"), variables)
    finally:
        plt.close("all")
    assert piped.encoding == "utf-8"
    piped.seek(0)
    assert_pictures(tmp_path, piped.read())
    for claim in CLAIMS.get(lesson.name[:2], []):
        assert eval(claim, variables | {"close": close, "falls": falls}), claim
    for loss in HEALTHY.get(lesson.name[:2], []):
        assert (report := diagnose(eval(loss, variables))).ok, report


def notebook_of(lesson):
    _, *parts = re.split(r"^# %%(.*)\n", lesson.read_text(encoding="utf-8"), flags=re.MULTILINE)
    cells = [
        nbformat.v4.new_markdown_cell(re.sub(r"(?m)^# ?", "", text))
        if "[markdown]" in kind
        else nbformat.v4.new_code_cell(text.strip())
        for kind, text in zip(parts[::2], parts[1::2], strict=True)
    ]
    return nbformat.v4.new_notebook(cells=cells)


def test_a_lesson_shows_its_pictures_inline_in_jupyter(tmp_path):
    notebook = notebook_of(DEMOS / "10_classic_mistakes.py")  # it has a graph and a plot
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    client = NotebookClient(notebook, timeout=120, kernel_name="python3")
    client.execute(cwd=tmp_path, env=environment | {"IPYTHONDIR": str(tmp_path / "ipython")})
    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])]
    (graph,) = [data["image/svg+xml"] for data in shown if "image/svg+xml" in data]
    assert "24" in graph and graph.startswith("<svg")
    # The plot is a PNG, and the graph has one too, for a notebook that is not trusted.
    assert ["image/svg+xml" in data for data in shown if "image/png" in data] == [True, False]


@pytest.mark.parametrize("script", sorted(DEMOS.glob("*.py")), ids=lambda script: script.stem)
def test_every_demo_is_listed_and_is_run_by_a_test(script):
    assert f"({script.name})" in (DEMOS / "README.md").read_text(encoding="utf-8")
    elsewhere = (ROOT / "tests/models/test_demos.py").read_text(encoding="utf-8")
    assert script in LESSONS or script.name == "tour.py" or f"{script.stem}.main(" in elsewhere

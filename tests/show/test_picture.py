"""Saving: four formats, no system Graphviz, no noise, and no harm to an old file."""

import io
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import graphviz
import pytest
from PIL import Image

from tests.show.examples import LABELS, awkward, mazur_mlp, neuron, texts
from tinygrad_edu import Value
from tinygrad_edu.show import Picture, draw, draw_network, explain

SCRIPT = """
import sys
from tinygrad_edu import Value, show
for suffix in ("svg", "png", "pdf", "dot"):
    show.draw(Value(2.0, "x") ** 2).save("graph." + suffix)
print("still heard", file=sys.stderr)
print(sorted({"matplotlib", "sklearn", "scipy"} & set(sys.modules)))
"""


def test_a_fresh_process_saves_every_format_quietly_with_nothing_on_its_path(tmp_path):
    command, env = [sys.executable, "-c", SCRIPT], os.environ | {"PATH": ""}
    run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (run.stderr, run.stdout) == ("still heard\n", "[]\n")
    starts = {path.suffix: path.read_bytes()[:4] for path in tmp_path.iterdir()}
    assert starts == {".svg": b"<svg", ".png": b"\x89PNG", ".pdf": b"%PDF", ".dot": b"digr"}


def test_graphviz_own_warnings_are_passed_on(capfd):
    graph = graphviz.Digraph()
    graph.node("a", color="no such colour")
    assert "a" in texts(Picture(graph))
    assert "no such colour" in capfd.readouterr().err


def test_labels_are_kept_as_typed_in_svg_and_dot(tmp_path):
    picture = draw(awkward())
    assert set(LABELS) <= set(texts(picture))
    picture.save(tmp_path / "graph.dot")
    again = graphviz.Source((tmp_path / "graph.dot").read_text(encoding="utf-8"))
    assert set(LABELS) <= set(texts(Picture(again)))


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext, from poppler-utils")
def test_labels_are_kept_as_typed_in_pdf(tmp_path):
    draw(awkward()).save(tmp_path / "graph.pdf")
    text = subprocess.check_output(["pdftotext", tmp_path / "graph.pdf", "-"]).decode()
    assert [label for label in LABELS if label.isascii() and label not in text] == []


def test_control_characters_and_endless_labels_leave_the_svg_valid():
    numbered = Value(3.0)
    numbered.label = 7
    shown = texts(draw(Value(1.0, "a\x00\n\nb") * Value(2.0, "z" * 50_000) * numbered))
    assert {r"a\x00\n\nb", "z" * 79 + "…", "7"} <= set(shown)


def test_a_png_has_the_resolution_asked_for_up_to_a_limit(tmp_path):
    picture = draw(neuron())
    picture.save(tmp_path / "graph.PNG", dpi=144)
    assert Image.open(tmp_path / "graph.PNG").width == pytest.approx(2 * picture.size[0], abs=2)
    wide = graphviz.Digraph(node_attr={"width": "300"})
    wide.node("a")
    Picture(wide).save(tmp_path / "wide.png")
    assert Image.open(tmp_path / "wide.png").width == pytest.approx(8000, abs=2)


def test_an_untrusted_notebook_is_offered_a_png():
    from IPython.core.formatters import DisplayFormatter

    picture = draw(neuron())
    offered, _ = DisplayFormatter().format(picture)
    assert set(offered) == {"image/svg+xml", "image/png", "text/plain"}  # HTML would come first
    image = Image.open(io.BytesIO(picture._repr_png_()))
    assert image.width == pytest.approx(picture.size[0] * 96 / 72, abs=2)


def test_changes_to_the_graph_reach_the_picture():
    picture = draw(neuron())
    assert isinstance(picture.graph, graphviz.Digraph) and "mine" not in texts(picture)
    picture.graph.node("mine")
    assert "mine" in texts(picture) and "mine" in picture._repr_svg_()


def test_a_saved_network_keeps_its_layout(tmp_path):
    picture = draw_network(mazur_mlp(), [0, 1], [1, 0])
    picture.save(tmp_path / "net.dot")
    assert Picture(graphviz.Source.from_file(tmp_path / "net.dot")).size == picture.size
    assert "layout=neato" in (tmp_path / "net.dot").read_text(encoding="utf-8")


@pytest.mark.parametrize(("show", "name"), [(draw, "old.png"), (explain, "old.html")])
def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch, show, name):
    (tmp_path / name).write_text("old")

    def disk_full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        show(neuron()).save(tmp_path / name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


def test_saving_over_a_file_keeps_its_link_and_its_permissions(tmp_path):
    real, link = tmp_path / "real.svg", tmp_path / "link.svg"
    real.touch(0o600)
    link.symlink_to(real)
    draw(neuron()).save(link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600 and real.stat().st_size


def test_bad_paths_are_named(tmp_path):
    picture = draw(neuron())
    with pytest.raises(ValueError, match=r"\.svg, \.png, \.pdf, \.dot"):
        picture.save(tmp_path / "graph.jpg")
    with pytest.raises(FileNotFoundError, match="no folder"):
        picture.save(tmp_path / "missing" / "graph.svg")
    assert not list(tmp_path.iterdir())


def test_threads_may_draw_at_once():
    with ThreadPoolExecutor(4) as pool:
        drawn = list(pool.map(lambda i: texts(draw(Value(1.0, f"x{i}").exp())), range(12)))
    assert all(f"x{i}" in shown for i, shown in enumerate(drawn))

"""Every example in the README and the manual runs, and every link leads somewhere."""

import inspect
import re
import textwrap
from pathlib import Path

import pytest

from tinygrad_edu import Value

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def examples(page):
    return list(re.finditer(r"^```python\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        lines_before = "\n" * example.string.count("\n", 0, example.start(1))
        exec(compile(lines_before + example[1], str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text_of(page), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", h).replace(" ", "-") for h in headings]


def test_the_manual_quotes_the_real_backward_pass():
    source = textwrap.dedent(inspect.getsource(Value.backward))
    assert f"```py\n{source}```" in text_of(ROOT / "docs/engine.md")


def test_the_readme_lists_every_page_of_the_manual():
    readme = text_of(ROOT / "README.md")
    assert [p.name for p in ROOT.glob("docs/*.md") if f"(docs/{p.name})" not in readme] == []

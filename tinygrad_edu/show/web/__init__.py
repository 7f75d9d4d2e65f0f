"""The HTML, CSS and JavaScript of the interactive pages."""

import html
import json
from importlib.resources import files
from string import Template


def read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def fill(template: str, **parts: str) -> str:
    """A template with its `$names` replaced. The caller escapes any text of the user's."""
    return Template(read(template)).substitute(parts)


def for_notebook(content: str, text: str) -> str:
    """Interactive HTML, with `text` in its place wherever scripts may not run."""
    in_script = json.dumps(content, ensure_ascii=False).replace("</", "<\\/")
    return fill("notebook.html", content=in_script, text=html.escape(text))

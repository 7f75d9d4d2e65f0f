"""Join the HTML, CSS and JavaScript of a page into one piece of HTML.

Each page has a folder here, with `page.html`, any number of `.css` and `.js` files, and a
`main.js` that exports `start(root, data)`. `common.css` and `common.js` come first in every page.

The scripts are ES modules, but a single file has nothing to import from. So they are joined in
alphabetical order, without `import` and `export`. Their top-level names must therefore differ, and
an imported name may be used only inside a function.
"""

import html
import json
import re
from pathlib import Path
from string import Template
from typing import Any

Json = dict[str, Any]

_FOLDER = Path(__file__).parent
_MODULE_SYNTAX = re.compile(r"^import [^;]*;\n|^export ", re.MULTILINE)


def fragment(name: str, title: str, data: Json, **markup: str) -> str:
    """The page in the folder `name`, to put inside other HTML.

    `data` goes to its `start`. `markup` is HTML that fills each `$placeholder` of its `page.html`.
    """
    return _fill(
        "fragment.html",
        name=name,
        title=html.escape(title),
        data=html.escape(json.dumps(data, ensure_ascii=False, allow_nan=False)),
        css=_joined(name, "css"),
        content=_fill(f"{name}/page.html", **markup),
        js=_MODULE_SYNTAX.sub("", _joined(name, "js")),
    )


def document(title: str, fragment: str) -> str:
    """A whole file, in which the fragment fills the window."""
    return _fill("document.html", title=html.escape(title), content=fragment)


def for_notebook(fragment: str, text: str) -> str:
    """The fragment, with `text` in its place wherever scripts may not run."""
    in_script = json.dumps(fragment, ensure_ascii=False).replace("</", "<\\/")
    return _fill("notebook.html", content=in_script, text=html.escape(text))


def _joined(name: str, suffix: str) -> str:
    files = [_FOLDER / f"common.{suffix}", *sorted((_FOLDER / name).glob(f"*.{suffix}"))]
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


def _fill(template: str, /, **parts: str) -> str:
    return Template((_FOLDER / template).read_text(encoding="utf-8")).substitute(parts)

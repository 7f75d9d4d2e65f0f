"""Output to files and to the console, in UTF-8."""

import io
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from ..files import FilePath, write_whole


def save(path: FilePath, formats: Mapping[str, Callable[[], str | bytes]]) -> None:
    """Write what `formats` makes for the suffix of `path`."""
    path = Path(path)
    if (suffix := path.suffix.lower()) not in formats:
        raise ValueError(f"Cannot save {path.name!r}. End the name in one of {', '.join(formats)}.")
    content = formats[suffix]()
    write_whole(path, content.encode() if isinstance(content, str) else content)


def use_utf8() -> None:
    """Make `print` write UTF-8.

    On Windows, output that goes to a file or a pipe has the local encoding, such as cp1252 or GBK.
    Printing a table or an explanation then raises `UnicodeEncodeError`.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # a notebook's output is Unicode already
        sys.stdout.reconfigure(encoding="utf-8")

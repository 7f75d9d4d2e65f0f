"""Saving in the format that a file's name asks for."""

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

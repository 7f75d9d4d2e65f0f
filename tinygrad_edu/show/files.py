"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

FilePath = str | os.PathLike[str]


def save(path: FilePath, formats: Mapping[str, Callable[[], str | bytes]]) -> None:
    """Write what `formats` makes for the suffix of `path`."""
    path = Path(path).expanduser()
    if (suffix := path.suffix.lower()) not in formats:
        raise ValueError(f"Cannot save {path.name!r}. End the name in one of {', '.join(formats)}.")
    target = path.resolve()  # a link stays a link
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path.parent)!r}. Create it first.")
    content = formats[suffix]()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)

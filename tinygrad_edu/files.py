"""Writing a file so that a failure leaves the old one whole."""

import os

FilePath = str | os.PathLike[str]


def write_whole(path: FilePath, contents: bytes) -> None:
    """The new file takes the old one's place in a single rename, once all of it is on the disk."""
    from pathlib import Path  # imported late, to keep `import tinygrad_edu` quick

    target = Path(path).expanduser().resolve()  # a link stays a link
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent} to save in. Create it first.")
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder. Name a file inside it.")
    draft = target.with_name(f".{os.urandom(8).hex()}.saving")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)

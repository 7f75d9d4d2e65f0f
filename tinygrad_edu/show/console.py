"""Printing δ, ∂ and Σ where the system's encoding does not have them."""

import io
import sys


def use_utf8() -> None:
    """Make `print` write UTF-8.

    On Windows, output that goes to a file or a pipe has the local encoding, such as cp1252 or GBK.
    Printing a table or an explanation then raises `UnicodeEncodeError`.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # a notebook's output is Unicode already
        sys.stdout.reconfigure(encoding="utf-8")

"""Numbers and labels as text, and the escapes that keep a label text in each format."""

import math
import re
import unicodedata
from fractions import Fraction

import numpy as np

from ..engine import Numeric
from ..validation import checked_count

GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"  # the letters that LaTeX has a name for
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def checked_digits(digits: int) -> int:
    return min(checked_count("digits", digits), 17)  # a float64 has no more


def number(x: Numeric, digits: int = 4) -> str:
    """A number to `digits` significant digits, with a true minus sign.

    >>> number(-0.138498), number(12345.6), number(1.5e-7), number(-0.0)
    ('−0.1385', '12346', '1.5e−7', '0')
    >>> number(math.tanh(6)), number(1 - 1e-16)
    ('0.999988', '1')
    """
    x = float(x) + 0.0
    if math.isnan(x):
        return "NaN"
    text = f"{x:.{digits}g}"
    if digits >= 4 and text in ("1", "-1") and (gap := 1 - abs(x)) > 1e-7:
        # A saturated output keeps its nines, or 1 − y² = 2.5e−5 would read as 1 − 1².
        text = f"{x:.{2 - math.ceil(math.log10(gap))}f}"
    if "e+" in text and abs(x) < 1e6:
        text = f"{x:.0f}"
    return re.sub(r"e\+?(-?)0*", r"e\1", text).replace("-", "−").replace("inf", "∞")


def exact(x: Numeric, digits: int = 4) -> str:
    """As `number`, but 1/m and simple fractions are not rounded.

    >>> exact(1 / 3), exact(-2 / 9), exact(1 / 150), exact(0.25), exact(0.3333)
    ('1/3', '−2/9', '1/150', '0.25', '0.3333')
    """
    x = float(x)
    if 1e-6 < abs(x) < 1 and not math.isclose(float(f"{x:.{digits}g}"), x, rel_tol=1e-14):
        for fraction in (Fraction(x).limit_denominator(12), Fraction(1, round(1 / x))):
            if math.isclose(fraction, x, rel_tol=1e-14):
                return str(fraction).replace("-", "−")
    return number(x, digits)


def is_small(data: Numeric) -> bool:
    """Whether all of an array's numbers fit in a box or on a line."""
    shape = np.shape(data)
    return 0 < math.prod(shape) <= 12 and len(shape) <= 2 and max(shape, default=0) <= 6


def numbers(data: Numeric, digits: int = 4) -> str:
    """A number or a small array on one line. Of a large array, only the shape."""
    if not np.shape(data):
        return number(data, digits)
    if not is_small(data):
        return f"shape {np.shape(data)}"
    return "[" + ", ".join(numbers(row, digits) for row in data) + "]"


def extremes(data: Numeric, digits: int = 4) -> str:
    """The smallest and the largest number of an array."""
    ends = [number(end(data), digits - 1 or 1) for end in (np.min, np.max) if np.size(data)]
    return " … ".join(dict.fromkeys(ends)) or "empty"


def printable(label: object) -> str:
    """A label on one line. A control character, which XML forbids, is spelt as Python spells it."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(label))


def shortened(label: object, most: int = 80) -> str:
    text = printable(label)
    return text if len(text) <= most else text[: most - 1] + "…"


def subscript(index: object) -> str:
    """Digits are lowered. Most letters have no such form, so they stay as they are."""
    return str(index).translate(str.maketrans("0123456789()", "₀₁₂₃₄₅₆₇₈₉₍₎"))


def superscript(index: object) -> str:
    return str(index).translate(str.maketrans("0123456789()−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁽⁾⁻"))


def greek_in_latex(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return "\\" + (name.lower() if letter.islower() else name.title())


def natural_order(name: str) -> list[str]:
    """A sort key that puts w2 before w10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


_LATEX = {
    **{character: "\\" + character for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    "-": "-{}",  # or two would join into a dash
}


def latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def latex_length(maths: str) -> int:
    """About how many characters it takes on the page."""
    return len(re.sub(r"\\[a-z]+|[{}^_ ]", "", maths))

"""Write a formula down, as plain text or as LaTeX."""

import re
from typing import Any

import numpy as np

from ..engine.arrays import ARRAY
from . import text
from .symbols import Symbol

# How tightly an expression binds. One that binds less tightly than its place asks gets brackets.
LOOSE, SUM, PRODUCT, POWER, ATOM = range(5)

# op: (text, LaTeX, how it binds, what each operand's place asks)
_FORMS: dict[str, tuple[str, str, int, tuple[int, ...]]] = {
    "add": ("{} + {}", "{} + {}", SUM, (SUM, SUM)),
    "sub": ("{} − {}", "{} - {}", SUM, (SUM, PRODUCT)),
    "mul": ("{}·{}", r"{} \cdot {}", PRODUCT, (PRODUCT, PRODUCT)),
    "div": ("{}/{}", r"\frac{{{}}}{{{}}}", PRODUCT, (PRODUCT, POWER)),
    "matmul": ("{} @ {}", r"{} \mathbin{{@}} {}", SUM, (POWER, POWER)),
    "outer": ("{} ⊗ {}", r"{} \otimes {}", SUM, (POWER, POWER)),
    "pow": ("{}^{}", "{{{}}}^{{{}}}", POWER, (ATOM, ATOM)),
    "neg": ("−{}", "-{}", SUM, (PRODUCT,)),
    "identity": ("{}", "{}", ATOM, (ATOM,)),
    "abs": ("|{}|", r"\left|{}\right|", ATOM, (LOOSE,)),
    "sqrt": ("√{}", r"\sqrt{{{}}}", POWER, (ATOM,)),
    "sigmoid": ("σ({})", r"\sigma\left({}\right)", ATOM, (LOOSE,)),
    "T": ("{}ᵀ", r"{{{}}}^\top", POWER, (ATOM,)),
    "less": ("1{{{} < {}}}", r"\mathbf{{1}}\{{{} < {}\}}", ATOM, (SUM, SUM)),
    "less_equal": ("1{{{} ≤ {}}}", r"\mathbf{{1}}\{{{} \le {}\}}", ATOM, (SUM, SUM)),
    "greater": ("1{{{} > {}}}", r"\mathbf{{1}}\{{{} > {}\}}", ATOM, (SUM, SUM)),
    "greater_equal": ("1{{{} ≥ {}}}", r"\mathbf{{1}}\{{{} \ge {}\}}", ATOM, (SUM, SUM)),
    "equal": ("1{{{} = {}}}", r"\mathbf{{1}}\{{{} = {}\}}", ATOM, (SUM, SUM)),
    "not_equal": ("1{{{} ≠ {}}}", r"\mathbf{{1}}\{{{} \ne {}\}}", ATOM, (SUM, SUM)),
    "logical_and": ("{}·{}", r"{} \cdot {}", PRODUCT, (PRODUCT, PRODUCT)),
}
_SPOKEN = {"broadcast_to": "broadcast", "logical_or": "or", "logical_not": "not"}
_RAISED = str.maketrans("0123456789−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
_COMPOUND = re.compile(r"[\w) ][-−+*/·×=]|^[-−]")
_MOST_ARGUMENTS = 6


class Text:
    """Plain text. With `values`, a name that stands for one number is replaced by it."""

    form = 0  # the column of _FORMS
    times, sum, ellipsis = "×", "Σ", "…"

    def __init__(self, digits: int = 4, values: bool = False) -> None:
        self.digits, self.values = digits, values

    def __call__(self, symbol: Symbol, place: int = LOOSE) -> str:
        written, binds = self.written(symbol)
        return self.brackets(written) if binds < place else written

    def numbers(self, data: Any) -> str:
        return text.numbers(data, self.digits)

    def factor(self, data: Any) -> str:
        """A number that follows an operator."""
        written = self.numbers(data)
        return self.brackets(written) if written[0] in "−-" else written

    def name(self, symbol: Symbol) -> str:
        return symbol.params["name"]

    def words(self, words: str) -> str:
        return words

    def function(self, name: str) -> str:
        return name

    def brackets(self, inside: str) -> str:
        return f"({inside})"

    def partial(self, of: Symbol, by: Symbol) -> str:
        return f"∂{self(of, ATOM)}/∂{self(by, ATOM)}"

    def written(self, symbol: Symbol) -> tuple[str, int]:
        """The formula, and how tightly it binds."""
        head, args, params = symbol.head, symbol.args, symbol.params
        if head == "number" or (head == "name" and self.values and not symbol.shape):
            value = np.ravel(symbol.data)[0] if symbol.size else 0
            written = self.numbers(value)
            return written, ATOM if re.fullmatch(r"[\d.]+", written) else SUM
        if head == "name":  # a label such as "a+b" needs brackets of its own
            copy = self.words(f"#{params['copy']}") if params.get("copy", 1) > 1 else ""
            return self.name(symbol) + copy, LOOSE if _COMPOUND.search(params["name"]) else ATOM
        if head == "partial":
            return self.partial(*args), ATOM if self.form else SUM
        if head == "transpose" and tuple(params["axes"]) == (1, 0):
            head = "T"
        if head == "linear":
            product = Symbol("matmul", (args[0], Symbol("T", args[1:2], 0)), 0)
            return self.written(Symbol("add", (product, args[2]), 0) if args[2:] else product)
        if head == "index":
            return f"{self(args[0], ATOM)}[{self.key(params['key'], args[1:])}]", ATOM
        if head == "terms":  # a long sum
            return " + ".join(self.arguments(args, SUM)), SUM
        if head in _FORMS:
            return self.operator(head, args)
        inside = self.arguments(args, LOOSE)
        if params.get("axis") not in (None, -1) and head not in ("stack", "concatenate"):
            axes = params["axis"]
            axes = axes[0] if isinstance(axes, tuple) and len(axes) == 1 else axes
            inside.append(self.words(f"axis={axes}"))
        name = text.printable(params["name"]) if head == "call" else _SPOKEN.get(head, head)
        return self.function(name) + self.brackets(", ".join(inside)), ATOM

    def operator(self, head: str, args: tuple[Symbol, ...]) -> tuple[str, int]:
        *forms, binds, places = _FORMS[head]
        if self.form and head in ("div", "sqrt", "pow"):  # the layout does the bracketing
            places = (ATOM, LOOSE) if head == "pow" else (LOOSE,) * len(args)
        parts = [self(arg, place) for arg, place in zip(args, places, strict=True)]
        if head == "add" and parts[1][0] in "−-":
            parts[1] = self.brackets(parts[1])
        if head == "mul" and not self.form and parts[1][0].isdigit():  # w.1·0.1 is hard to read
            return " · ".join(parts), binds
        if head == "pow" and not self.form and re.fullmatch(r"−?\d+", power := self(args[1])):
            return parts[0] + power.translate(_RAISED), POWER
        return str(forms[self.form]).format(*parts), binds

    def arguments(self, args: tuple[Symbol, ...], place: int) -> list[str]:
        if len(args) <= _MOST_ARGUMENTS:
            return [self(arg, place) for arg in args]
        return [self(args[0], place), self(args[1], place), self.ellipsis, self(args[-1], place)]

    def key(self, key: tuple[Any, ...], arrays: tuple[Symbol, ...]) -> str:
        remaining = iter(arrays)

        def written(part: Any) -> str:
            if isinstance(part, slice):
                bounds = ("" if b is None else str(b) for b in (part.start, part.stop, part.step))
                return ":".join(bounds).removesuffix(":")
            if part is Ellipsis:
                return self.ellipsis
            return self(next(remaining)) if part == ARRAY else self.words(str(part))

        return ", ".join(map(written, key))


class Latex(Text):
    """LaTeX, for maths mode. With `math`, the user's labels are LaTeX already."""

    form = 1
    times, sum, ellipsis = r"\times", r"\sum", r"\dots"

    def __init__(self, digits: int = 4, math: bool = False, values: bool = False) -> None:
        super().__init__(digits, values)
        self.math = math

    def numbers(self, data: Any) -> str:
        if not np.shape(data):
            written = text.number(data, self.digits).replace("−", "-").replace("∞", r"\infty")
            return re.sub(r"e(-?\d+)", r" \\cdot 10^{\1}", written).replace("NaN", r"\mathrm{NaN}")
        if not text.is_small(data):
            return self.words(text.numbers(data))
        rows = (" & ".join(map(self.numbers, row)) for row in np.atleast_2d(data))
        return r"\begin{bmatrix}" + r" \\ ".join(rows) + r"\end{bmatrix}"

    def name(self, symbol: Symbol) -> str:
        name = symbol.params["name"]
        if symbol.params.get("tex"):
            return symbol.params["tex"]
        if self.math:
            return f"{{{name}}}"
        return rf"\mathit{{{name}}}" if name.isascii() and name.isalnum() else self.words(name)

    def words(self, words: str) -> str:
        return rf"\text{{{text.latex(words)}}}"

    def function(self, name: str) -> str:
        return rf"\mathop{{{self.words(name)}}}\!"

    def brackets(self, inside: str) -> str:
        return rf"\left({inside}\right)"

    def partial(self, of: Symbol, by: Symbol) -> str:
        return rf"\frac{{\partial {self(of, ATOM)}}}{{\partial {self(by, ATOM)}}}"

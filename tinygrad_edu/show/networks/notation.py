"""`Notation`: what a lecture calls each number of a network, and which sign its δ has."""

import re
from dataclasses import dataclass

from ...symbolic import text

_FIELD = re.compile(r"\{([^{}]*)\}")


@dataclass(frozen=True, kw_only=True)
class Notation:
    """A template for each name. `_` starts a subscript, and `^` a superscript.

    `{l}` is the layer, `{j}` a neuron's place in it, and `{k}` the place of a weight's source.
    `{n}` and `{m}` stand for `{j}` and `{k}` where all inputs and neurons are numbered in one run.
    Counting starts at `first`, and δ = `sign` × ∂loss/∂net. The defaults are "neurons".

    >>> from tinygrad_edu import nn
    >>> from tinygrad_edu.show import Notation, deltas
    >>> mine = Notation(net="u_{n}", weight="w_{m}{n}", loss="J", sign=+1)
    >>> [step.name for step in deltas(nn.MLP(1, [1]), [2], [1], notation=mine).steps]
    ['u₂', 'y₂', 'J', 'δ₂']
    """

    input: str = "x_{n}"
    weight: str = "w_{n}{m}"
    bias: str = "w_{n}b"
    net: str = "net_{n}"
    hidden: str = "a_{n}"
    output: str = "y_{n}"
    target: str = "t_{n}"
    delta: str = "δ_{n}"
    loss: str = "E"
    learning_rate: str = "η"
    sign: int = -1
    first: int = 1

    def __post_init__(self) -> None:
        if self.sign not in (-1, 1) or self.first not in (0, 1):
            raise ValueError(
                f"sign must be -1 or +1, and first 0 or 1, but they are {self.sign!r} and "
                f"{self.first!r}."
            )
        for kind, template in vars(self).items():
            if kind in ("sign", "first"):
                continue
            known = {"weight": "ljknm", "loss": "", "learning_rate": ""}.get(kind, "ljn")
            is_name = isinstance(template, str) and template[:1] not in "_^"
            if not is_name or not set(_FIELD.findall(template)) <= set(known):
                fields = " ".join(f"{{{field}}}" for field in known) or "no field"
                raise ValueError(
                    f"{kind} must be a name such as {getattr(Notation, kind)!a}, which may use "
                    f"{fields}, but is {template!a}."
                )

    def name(self, kind: str, **numbers: int) -> tuple[str, str]:
        """One name, as text and as LaTeX."""
        template = text.printable(getattr(self, kind))
        if any(numbers[field] > 9 for field in _FIELD.findall(template)):
            template = template.replace("}{", "},{")  # w₁₁,₂ is not w₁,₁₂
        base, *scripts = re.split("([_^])", _FIELD.sub(lambda f: str(numbers[f[1]]), template))
        name, tex = base, symbols_in_latex(base)
        for mark, script in zip(scripts[::2], scripts[1::2], strict=True):
            name += text.subscript(script) if mark == "_" else text.superscript(script)
            tex = f"{{{tex}}}" if f"{mark}{{" in tex else tex  # TeX forbids a double subscript
            tex += f"{mark}{{{symbols_in_latex(script)}}}"
        return name, tex

    def letter(self, kind: str) -> str:
        """A name without its indices."""
        return text.printable(re.split("[_^{]", getattr(self, kind))[0])

    def translate(self, formula: str) -> str:
        """A formula about the output layer, from the letters E, net, y, t and δ into these."""
        kinds = {"E": "loss", "net": "net", "y": "output", "t": "target", "δ": "delta"}
        letters = re.compile(r"(?<![A-Za-z_])(E|net|y|t|δ)(?![A-Za-z_])")
        return letters.sub(lambda found: self.letter(kinds[found[0]]), formula)

    @property
    def definition(self) -> str:
        return self.translate(f"δ = {'−' if self.sign < 0 else '+'}∂E/∂net")


def _by_layer(layer: str, *, net: str, output: str, target: str, **others: object) -> Notation:
    letters = dict(net=net, hidden=output, output=output, bias="b", delta="δ")
    templates = {kind: f"{letter}^{layer}_{{j}}" for kind, letter in letters.items()}
    templates |= dict(weight=f"w^{layer}_{{j}}{{k}}", target=f"{target}_{{j}}")
    return Notation(**templates, **others)  # type: ignore[arg-type]


DEFAULT = _by_layer("({l})", net="net", output="y", target="t", input="x_{j}", first=0)
_NAMED = {
    None: DEFAULT,
    "neurons": Notation(),
    "layers": _by_layer("{l}", net="z", output="a", target="y", input="x_{j}", loss="C", sign=1),
}


def checked_notation(notation: Notation | str | None) -> Notation:
    if isinstance(notation, Notation):
        return notation
    if notation not in list(_NAMED):
        raise ValueError(
            f"notation must be None, 'neurons', 'layers' or a show.Notation, not {notation!r}."
        )
    return _NAMED[notation]


def symbols_in_latex(symbols: str) -> str:
    """Letters and signs for maths mode. Whatever LaTeX would act on stays text."""

    def written(found: re.Match[str]) -> str:
        part = found[0]
        if part.isascii() and part.isalpha():
            return part if len(part) == 1 else rf"\mathrm{{{part}}}"
        if part in text.GREEK:
            return f"{{{text.greek_in_latex(part)}}}"
        return {"−": "-", "∂": r"\partial ", "′": "'"}.get(part, rf"\text{{{text.latex(part)}}}")

    return re.sub(r"[A-Za-z]+|[^0-9()\[\],=+/ ]", written, symbols)

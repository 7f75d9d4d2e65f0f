"""Print a graph's forward and backward pass as the NumPy that one would write by hand."""

import math
from collections import Counter
from typing import Any

import numpy as np

from ..engine import ACTIVATIONS, Node, Numeric, Op, backward_pass, contribution, order, shape_of
from ..symbolic import NUMPY_HELPERS, Identifiers, NumPy, Printed
from .tracing import BOOL, FLOAT64, Symbol, explaining_refusals, symbol

MAX_NODES = 250_000
_LONGEST_INLINE = 64  # characters; a longer expression gets a line and a name of its own
_RESERVED = {"np", "backprop", "__debug__", *ACTIVATIONS, *NUMPY_HELPERS}


class Source(str):
    """The text of a Python module. `arguments` holds data to call its function `backprop` with."""

    arguments: dict[str, Any]

    def _repr_markdown_(self) -> str:
        return f"```python\n{self}```"


def to_source(loss: Node) -> Source:
    """A NumPy function `backprop` that returns `loss` and a dict of its gradients.

    Its arguments are the graph's leaves and constant arrays, named by their labels. Shapes, plain
    numbers and the branches that Python took are those of this graph.

    >>> from tinygrad_edu import Value
    >>> w, x = Value(2.0, "w"), Value(3.0, "x")
    >>> print(to_source((w * x - 1) ** 2))
    import numpy as np
    <BLANKLINE>
    <BLANKLINE>
    def backprop(w, x):
        # Forward
        sub = w * x - 1
        loss = sub ** 2
    <BLANKLINE>
        # Backward
        d_loss = 1.0
        d_sub = d_loss * (2 * sub)
        d_x = d_sub * w
        d_w = d_sub * x
        return loss, {"w": d_w, "x": d_x}
    <BLANKLINE>
    """
    if not isinstance(loss, Node) or not loss.requires_grad:
        raise TypeError(
            "to_source takes the loss itself: a Value, or a Tensor that needs a gradient, as in "
            "to_source(nn.mse_loss(net(x), t))."
        )
    if math.prod(loss.shape) != 1:
        raise ValueError(f"A loss is one number, but the shape is {loss.shape}. Take its .sum().")
    nodes = order(loss)
    if len(nodes) > MAX_NODES:
        raise ValueError(
            f"The graph has {len(nodes):,} nodes, and to_source prints up to {MAX_NODES:,}. "
            "Use one sample, or Tensors in place of Values."
        )
    with explaining_refusals():
        passes = _Passes(nodes)
    # Guards against 0 × ∞ are clutter, so they appear only where they are seen to be needed.
    source = passes.source(guarded=False)
    branches = any(node.op and node.op.name == "where" for node in nodes)
    return passes.source(guarded=True) if branches or _needs_guards(source) else source


def _needs_guards(source: Source) -> bool:
    module: dict[str, Any] = {}
    exec(source, module)  # our own text, in which the user's labels are mere identifiers
    try:
        with np.errstate(all="ignore"):
            loss, grads = module["backprop"](*source.arguments.values())
    except (ArithmeticError, TypeError):  # Python's floats cannot be divided by 0, or indexed
        return True
    return any(np.isnan(result).any() for result in (loss, *grads.values()))


class _Passes:
    """Both passes through a graph, on symbols."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes, self.names = nodes, Identifiers(_RESERVED)
        self.arguments: dict[str, Any] = {}
        self.given: dict[Symbol, str] = {}
        self.symbols: dict[Any, Symbol] = {}
        operands = {}
        for node in nodes:
            if node.op is not None:
                operands[node] = list(map(self._operand, node.inputs, node.sources, node.operands))
                self.symbols[node] = Symbol.apply(node.op, operands[node], node.params)
        if nodes[-1].op is None:
            self._operand(nodes[-1], nodes[-1], nodes[-1].snapshot())
        out = self.symbols[nodes[-1]]
        self.seed = Symbol("input", (), out.shape, out.dtype, weak=out.weak)

        def on_symbols(node: Node, position: int, upstream: Numeric) -> Symbol:
            call = (self.symbols[node], operands[node], node.params)
            return symbol(contribution(node.op, position, upstream, *call))

        self.grads = backward_pass(nodes, self.seed, on_symbols)

    def _operand(self, node: Node, source: Node | None, data: Numeric) -> Any:
        if node.op is not None and source is not None:
            return self.symbols[node]
        if source is None and not (node.label or shape_of(data) or np.result_type(data) is BOOL):
            return data
        by_node = source is not None or (node.label and node.op is None)
        return self._argument(node if by_node else id(data), node, data)

    def _argument(self, key: Any, node: Node, data: Numeric) -> Symbol:
        if key not in self.symbols:
            name = self.names.new(node.label or ("mask" if np.result_type(data) is BOOL else "x"))
            self.arguments[name] = np.array(data)[()]
            dtype = getattr(data, "dtype", FLOAT64)
            s = Symbol("constant", (), shape_of(data), dtype, {"data": np.asarray(data)})
            self.symbols[key], self.given[s] = s, name
        s = self.symbols[key]
        if s.params["data"] is not data and not np.array_equal(s.params["data"], data, True):
            raise ValueError(
                f"{self.given[s]!r} changed while this graph was built. Build it anew."
            )
        return s

    def source(self, guarded: bool) -> Source:
        loss, inner = self.nodes[-1], [node for node in self.nodes if node.op is not None]
        titles = {n: self.given[self.symbols[n]] for n in self.nodes if n.op is None}
        leaves = list(titles)
        shown = {*leaves, *(node for node in inner if node.label), loss}
        results = [self.symbols[loss], *(self.grads[node] for node in shown)]
        writer = _Writer(self.given, Identifiers(self.names.taken), results, guarded)
        # An unlabelled node gets its lines too if its value or its gradient is needed twice.
        last_with_grad = {writer.bare(self.grads[node]): node for node in inner}
        shown |= {node for grad, node in last_with_grad.items() if writer.uses[grad] > 1}
        shown |= {node for node in inner if writer.uses[self.symbols[node]] > 1}

        writer.lines.append("# Forward")
        for node in filter(shown.__contains__, inner):
            title = node.label or ("loss" if node is loss else node.op.name)
            titles[node] = writer.assign(title, self.symbols[node])
        seed = writer.known[self.seed] = writer.names.new(f"d_{titles[loss]}")
        one = f"np.{self.seed.dtype}(1)" if guarded else "1.0"
        one = f"np.ones({loss.shape}, np.{self.seed.dtype})" if loss.shape else one
        writer.lines += ["", "# Backward", f"{seed} = {one}"]
        grads = {loss: seed}
        labelled = {writer.bare(self.grads[node]) for node in inner if node.label}
        for node in filter(shown.__contains__, self.nodes[-2::-1]):
            grad = writer.bare(self.grads[node])
            if node.op is None or node.label or not (grad in writer.known or grad in labelled):
                grads[node] = writer.assign(f"d_{titles[node]}", self.grads[node])
        items = [f'"{titles[node]}": {grads[node]}' for node in leaves]
        writer.lines += _wrapped(f"return {titles[loss]}, {{", items, "}")
        function = _function("backprop", list(self.arguments), writer.lines)

        helpers = [text for name, text in NUMPY_HELPERS.items() if f"{name}(" in function]
        helpers += dict.fromkeys(text for op in writer.called for text in _definitions(op))
        source = Source("\n\n\n".join(["import numpy as np", *helpers, function]) + "\n")
        source.arguments = self.arguments
        return source


class _Writer:
    """Writes symbols as lines. What is short and is used once stays inside its user's line."""

    def __init__(
        self, given: dict[Symbol, str], names: Identifiers, results: list[Symbol], guarded: bool
    ) -> None:
        self.known, self.names, self.guarded = dict(given), names, guarded
        self.lines: list[str] = []
        self.called: dict[Any, None] = {}
        everything = order(Symbol("results", tuple(results), (), FLOAT64), self._args)
        self.uses = Counter(arg for s in everything for arg in self._args(s))

    def bare(self, s: Symbol) -> Symbol:
        """`s` without the ops around it that would change nothing."""
        while not s.call and (
            (s.op == "zero_wins" and not self.guarded)
            or (s.op in ("broadcast_to", "reshape") and s.shape == s.args[0].shape)
        ):
            s = s.args[-1]
        return s

    def _args(self, s: Symbol) -> list[Symbol]:
        return (
            [] if s in self.known else [self.bare(a) for a in ([s.call[1]] if s.call else s.args)]
        )

    def assign(self, title: str, result: Symbol) -> str:
        """Write a line that gives `result` a name, after the lines that it needs."""
        result = self.bare(result)
        texts: dict[Symbol, Printed] = {}
        for s in order(result, self._args):
            if s in self.known:
                texts[s] = Printed(self.known[s])
                continue
            parts = [texts[arg] for arg in self._args(s)]
            if s.call:
                self.called[s.call[0]] = None
                texts[s] = Printed(f"{s.call[0].name}({parts[0].text})")
            else:
                texts[s] = NumPy(self.guarded).write(s, parts)
            if s is not result and (self.uses[s] > 1 or len(texts[s].text) > _LONGEST_INLINE):
                texts[s] = Printed(self._line("temp", s, texts[s]))
        return self._line(title, result, texts[result])

    def _line(self, title: str, s: Symbol, text: Printed) -> str:
        name = self.names.new(title)
        self.known.setdefault(s, name)
        self.lines.append(f"{name} = {text.text}")
        return name


def _definitions(op: Op) -> list[str]:
    """An activation as a function, from its own forward, after those that it calls."""
    x = Symbol("input", (), (), FLOAT64)
    out = op.forward(x)
    writer = _Writer({x: "x"}, Identifiers(_RESERVED), [out], guarded=True)
    writer.assign("y", out)
    *lines, last = writer.lines
    own = _function(op.name, ["x"], [*lines, last.replace("y =", "return", 1)])
    return [*(text for inner in writer.called for text in _definitions(inner)), own]


def _function(name: str, arguments: list[str], lines: list[str]) -> str:
    body = [f"    {line}".rstrip() for line in lines]
    return "\n".join([*_wrapped(f"def {name}(", arguments, "):"), *body])


def _wrapped(opening: str, items: list[str], closing: str) -> list[str]:
    line = f"{opening}{', '.join(items)}{closing}"
    return [line] if len(line) <= 90 else [opening, *(f"    {item}," for item in items), closing]

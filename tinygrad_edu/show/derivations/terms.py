"""Run the engine's ops and rules on symbols."""

import math
import operator
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from ... import symbolic
from ...engine import BUILTINS, Builtin, Function, Numeric, Op, Params, arrays
from ...symbolic import Formula, as_formula, text
from .algebra import Algebra, Call, is_call, run, without_ones

ARITHMETIC: dict[str, Function] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "pow")},
    "div": operator.truediv,
}

MASK_NOTE = "is a constant: a graph does not record the comparison that made it"
_PLAIN_NOTE = "is a constant that has no label"
_INDEX_NOTE = "holds positions: {}. If a sort or an argmax chose them, they change with its input"

# What some ops compute, in simpler ops. Their derivatives still come from their own rules.
_MEANINGS: dict[str, Function] = {
    "identity": lambda x: x,
    "astype": lambda x, dtype: x,
    "zero_wins": lambda factor, product: product,
    "log1p": lambda x: (1 + x).log(),
    "expm1": lambda x: x.exp() - 1,
    "root": lambda x, degree: x.sqrt() if degree == 2 else x ** (1 / degree),
    "root_slope": lambda x, degree: 1 / (degree * arrays.root(x, degree=degree) ** (degree - 1)),
    "linear": lambda x, w, *b: sum(b, w @ x if x.ndim == 1 else x @ w.T),
    "mean": lambda x, **how: x.scaled(x.sum(**how), 1 / arrays.count(x, how["axis"])),
    "logsumexp": lambda x, **how: x.exp().sum(**how).log(),
    "log_softmax": lambda h, axis: h.softmax(axis).log(),
    "nll": lambda log_z, t, axis, scale: -t.scaled((t * log_z).sum(axis), scale),
    "cross_entropy": lambda h, t, **how: BUILTINS["nll"](h.log_softmax(), t, **how),
    "binary_cross_entropy": lambda y, t: -(t * y.log() + (1 - t) * (1 - y).log()),
    "binary_cross_entropy_with_logits": lambda net, t: net.softplus() - t * net,
}


def number(x: float) -> Expr:
    """0.1 as the fraction 1/10, with which algebra is exact."""
    if math.isfinite(x) and float(fraction := Fraction(x).limit_denominator(10**5)) == x:
        return sympy.Rational(fraction) if abs(x) < 1e6 else sympy.Float(x)
    return sympy.Float(x)


class Term(Formula):
    """A formula as it was written, and `expr`, its meaning in sympy.

    In a graph that stacks single numbers, the `expr` of an array is an array of expressions.
    """

    def __init__(self, algebra: Algebra, expr: Any, written: Formula) -> None:
        super().__init__(written.op, written.args, written.data, **written.params)
        self.algebra, self.expr = algebra, expr

    def __bool__(self) -> bool:
        raise TypeError("A formula must hold for all values, so it cannot branch on one.")

    @classmethod
    def apply(cls, op: Op, args: Sequence[Any], params: Params) -> "Term":
        algebra = next(arg.algebra for arg in args if isinstance(arg, Term))
        if op.name in ("index", "scatter") and (term := _indexed(op, args, params)) is not None:
            return term
        terms = [as_term(algebra, arg) for arg in args]
        if op.name == "index" and not algebra.by_element:
            for term in terms[1:]:
                if algebra.notes.get(term.expr) == _PLAIN_NOTE:
                    listed = text.shortened(str(np.asarray(term.data, int).tolist()), 40)
                    algebra.notes[term.expr] = _INDEX_NOTE.format(listed)
        if not isinstance(op, Builtin):
            return applied(op.name, op, terms, params)
        if op.name in _MEANINGS:
            return _MEANINGS[op.name](*terms, **params)
        if op.name == "transpose" and list(params["axes"]) == sorted(params["axes"]):
            return terms[0]  # as einsum may write it
        if op.name == "softmax" and algebra.by_element:
            z = terms[0].exp() / terms[0].exp().sum(params["axis"], keepdims=True)
            return Term(algebra, z.expr, Formula("softmax", terms, z.data, **params))
        if op.name == "mul" and terms[1].shape[1:] == (1,) and _column_and_row(*terms[::-1]):
            terms.reverse()
        if op.name in ("matmul", "mul") and (vectors := _column_and_row(*terms)):
            return applied("outer", np.outer, vectors, {}, is_builtin=True)
        params = {} if op.name == "matmul" else params
        return applied(op.name, op, terms, params, is_builtin=True)

    def on_data(self, function: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.shape, np.ndim, np.size, np.ones_like, np.zeros_like):
            return function(self.data, **kwargs)
        terms = [as_term(self.algebra, arg) for arg in args]
        return applied(function.__name__, function, terms, kwargs)

    def count(self, count: int) -> "Term":
        """The number of terms in a mean, as the symbol m."""
        if self.algebra.by_element:
            return as_term(self.algebra, count)
        note = f"is {count}, the number of terms in the mean"
        return of_symbol(self.algebra, self.algebra.constant("m", count, note))

    def scaled(self, term: Numeric, scale: float) -> Numeric:
        return term if scale == 1 else term / self.count(round(1 / scale))


def of_symbol(algebra: Algebra, symbol: Expr) -> Term:
    return Term(algebra, symbol, algebra.names[symbol])


def applied(
    name: str, function: Any, terms: Sequence[Term], params: Params, is_builtin: bool = False
) -> Term:
    algebra, exprs = terms[0].algebra, [term.expr for term in terms]
    data = run(function, [term.data for term in terms], params)
    is_elementwise = getattr(function, "elementwise", False) and is_builtin
    is_elementwise |= not any(term.shape for term in terms) and not np.shape(data)
    shapes = () if is_elementwise and name not in _ON_SHAPES else tuple(t.shape for t in terms)
    call = Call(name, function, params, shapes, np.shape(data), is_builtin)

    def on_exprs(*args: Expr) -> Expr:
        if is_builtin and name == "where" and 0 in args[1:]:  # a rule that lets one branch through
            return args[0] * args[1] + algebra.builtin("logical_not", args[0]) * args[2]
        if is_builtin and name in ARITHMETIC:
            return ARITHMETIC[name](*args)
        return args[0] if is_builtin and name == "broadcast_to" else algebra.call(call, *args)

    if not algebra.by_element:
        expr = on_exprs(*exprs)
    elif not shapes:
        expr = np.frompyfunc(on_exprs, len(exprs), 1)(*exprs)
    elif is_builtin:  # NumPy can move, add and multiply expressions
        boxed = [np.broadcast_to(np.array(term.expr, object), term.shape) for term in terms]
        expr = np.frompyfunc(sympy.S.Zero.__add__, 1, 1)(
            getattr(function, "forward", function)(*boxed, **params)
        )
    else:
        raise TypeError(f"{name} takes whole arrays.")
    return Term(algebra, expr, written(call, terms, data))


_ON_SHAPES = ("sum", "reshape", "transpose", "stack", "index", "scatter", "broadcast_to")


def written(call: Call, args: Sequence[Formula], data: Numeric) -> Formula:
    """A call in a lecture's notation, where a vector is a column."""

    def transposed(x: Formula) -> Formula:
        return Formula("T", [x], np.transpose(x.data))

    if not call.is_builtin:
        return symbolic.call(call.name, args, data, **call.params)
    first, last = args[0], args[-1]
    if call.name == "matmul" and first.ndim == 1:
        pair = (transposed(first), last) if last.ndim == 1 else (transposed(last), first)
        return Formula("matmul", pair, data)
    if call.name == "div" and first.op == "neg":
        return Formula("neg", [Formula("div", (first.args[0], last), -data)], data)
    if call.name == "logical_not":
        return Formula("sub", (as_formula(1), first), data)
    if call.name == "outer":
        return Formula("matmul", (first, transposed(last)), data)
    if call.name == "reshape" and without_ones(first.shape) == without_ones(np.shape(data)):
        return first.with_data(data, reshaped=first)
    if call.name == "broadcast_to":
        return symbolic.call("repeat", args, data)
    if call.name == "sum" and first.size == np.size(data):
        return first.with_data(data)
    if call.name == "stack" and not first.shape:
        return symbolic.call("", args, data)
    return symbolic.tidied(call.name, args, data, **call.params)


def as_term(algebra: Algebra, data: Numeric, is_tensor: bool = False) -> Term:
    """A constant that has no label.

    A graph does not record ops on constants: of `1 - t` or `X.T` it has only the numbers. So the
    numbers are looked up among the constants that are known.
    """
    if isinstance(data, Term):
        return data
    data = np.asarray(data)
    if data.dtype == bool and not algebra.by_element:
        return of_symbol(algebra, algebra.constant("mask", data, MASK_NOTE))
    data = data if data.dtype.kind == "f" else data.astype(float)
    if algebra.by_element:
        plain = symbolic.call("", [as_formula(x) for x in data.flat], data)
        expr = np.frompyfunc(number, 1, 1)(data)
        return Term(algebra, expr, plain if data.shape else as_formula(data))
    candidates = algebra.constants if data.shape or is_tensor else []
    for symbol in candidates:
        known = algebra.names[symbol].data
        for form in (lambda c: c, lambda c: 1 - c, lambda c: -c, lambda c: c.T):
            if np.size(known) == data.size and symbol.name != "ones":
                found = form(known * 1.0).astype(data.dtype)
                if np.array_equal(np.squeeze(found), np.squeeze(data)):
                    return form(of_symbol(algebra, symbol)).reshape(data.shape)
    if data.size and np.all(data == data.flat[0]):
        return Term(algebra, number(float(data.flat[0])), Formula("number", (), data))
    return of_symbol(algebra, algebra.constant("c", data, _PLAIN_NOTE))


def _column_and_row(a: Term, b: Term) -> list[Term]:
    """The two vectors, if a product is their outer product."""
    is_outer = a.ndim == 2 and a.shape[0] > 1 == a.shape[1] and b.shape in ((b.size,), (1, b.size))
    if not is_outer or a.algebra.by_element or b.size == 1:
        return []
    vectors = [a.ravel(), b.ravel()]
    return [] if vectors[0].expr.find(lambda part: is_call(part, "reshape")) else vectors


def _indexed(op: Op, args: Sequence[Any], params: Params) -> Term | None:
    """h[y], and its rule, as products with a one-hot vector. None for other kinds of index."""
    x, *indices = args
    algebra, key = x.algebra, params["key"]
    if not indices and all(part in (None, ..., slice(None)) for part in key):
        return x.reshape(params["shape"] if op.name == "scatter" else np.shape(x.data[key]))
    shape = params.get("shape", x.shape)
    positions = np.arange(math.prod(shape)).reshape(shape)
    picked = arrays.index.forward(
        positions, *(getattr(i, "data", i) if isinstance(i, Term) else i for i in indices), key=key
    )
    rows = np.arange(math.prod(shape[:-1])).reshape(shape[:-1])
    if algebra.by_element or not shape or not np.array_equal(picked // shape[-1], rows):
        return None
    if rows.shape and not indices:  # X[:, 1] is a column, and has no labels
        return None
    label = indices[-1].params.get("name") if indices and isinstance(indices[-1], Term) else None
    at = label or ("y" if rows.shape else str(picked))
    one_hot = of_symbol(algebra, one_hot_symbol(algebra, positions == picked[..., None], at))
    if op.name == "index":
        return Term(
            algebra, (one_hot * x).sum(-1).expr, Formula("pick", [x], x.data.ravel()[picked], at=at)
        )
    # Where the one-hot vector is 1, z_y is z. So e_y·f(z_y) is e_y ⊙ f(z).
    spread = one_hot * x.reshape((*x.shape, 1) if x.shape else ())
    new = {
        call: call.args[0] / one_hot.expr if picked_by(call, one_hot.expr, shape) else call
        for call in spread.expr.atoms(sympy.Function)
        if call.call.shapes or not call.call.is_builtin  # only elementwise ops are looked into
    }
    if len(algebra.one_hot) > 1:  # θ₀ and θ₁ are clearer than θ and θ₁
        return spread
    return Term(algebra, algebra.substitute(spread.expr, new), spread)


def picked_by(expr: Expr, one_hot: Expr, shape: tuple[int, ...]) -> bool:
    """Whether it is Σⱼ one_hot ⊙ z, which picks one element from each row of z."""
    if not is_call(expr, "sum") or one_hot not in sympy.Mul.make_args(expr.args[0]):
        return False
    return expr.call.shapes == (shape,) and expr.call.axes == (len(shape) - 1,)


def one_hot_symbol(algebra: Algebra, data: Numeric, at: str) -> Expr:
    name, note = f"e_{at}", f"is one-hot: 1 at position {data.argmax()}, and else 0"
    if data.ndim > 1:
        name, note = f"I_{at}", "has the one-hot vector of each label as a row"
    symbol = algebra.constant(name, data, note)
    algebra.one_hot[symbol] = at
    return symbol

"""Make a formula short, by factoring it and by writing it in the labels of the graph.

For y = 1/(1 + exp(−x)), the slope is exp(−x)/(1 + exp(−x))². Solve the definition of y for exp(x),
put that in, and factor: the result is y(1 − y).
"""

from collections.abc import Iterator
from functools import lru_cache

import sympy
from sympy import Add, Dummy, Expr, Mul, Symbol

from .algebra import MAX_TERMS, Algebra, count_terms, divisors, is_call, size, symbols_in

_LONGEST = 80  # symbols in an expression that is worth trying to simplify

Definitions = dict[Symbol, Expr]


def simplify(algebra: Algebra, expr: Expr) -> Expr:
    """The shortest of several equal forms."""
    if size(expr) > _LONGEST or not expr.args:
        return expr
    forms = [factored(algebra, expr)]
    if _replaceable(algebra, expr):
        forms += _in_labels(algebra, expr, algebra.definitions)
        near = {y: d for y, d in algebra.definitions.items() if symbols_in(d) & symbols_in(expr)}
        spelt_out = {y: _spelt_out(algebra, d) for y, d in near.items()}
        if (start := _spelt_out(algebra, expr)) != expr or spelt_out != near:
            forms += _in_labels(algebra, start, spelt_out)
    # f/x is not a form of exp(y), even if f = x·exp(y): it fails at x = 0.
    allowed = divisors(expr) | divisors(forms[0])
    allowed |= {label for label, d in algebra.definitions.items() if d in allowed}
    return min((form for form in forms if divisors(form) <= allowed), key=size)


def _in_labels(algebra: Algebra, expr: Expr, definitions: Definitions) -> list[Expr]:
    parts = _replaceable(algebra, expr)
    related = {
        label: definition
        for label, definition in definitions.items()
        if symbols_in(definition) & symbols_in(expr) and parts & _replaceable(algebra, definition)
        if not (label.name == "out" and is_call(definition, "sum"))  # z₀ says more than `out`
    }
    if not related:
        return []
    form = factored(algebra, _as_factors(algebra, expr, related))
    return [form, *_by_solving(algebra, expr, related)] if _replaceable(algebra, form) else [form]


def factored(algebra: Algebra, expr: Expr) -> Expr:
    """`expr` or its factored form, whichever is shorter. The same goes for its calls' arguments."""
    if not expr.args or size(expr) > 2 * _LONGEST:
        return expr
    expr = _inside_calls(algebra, expr)
    return min(expr, _factor(expr), key=size)


@lru_cache(maxsize=1024)
def _factor(expr: Expr) -> Expr:
    dummies: dict[Expr, Expr] = {}
    rational = _hidden(expr, dummies)
    symbols = len(rational.free_symbols)
    if max(map(count_terms, Mul.make_args(rational))) > 10 * MAX_TERMS or symbols > 12:
        return expr
    # Factoring a polynomial in many symbols is slow, and mostly finds only common factors.
    factor = sympy.factor if symbols <= 4 or divisors(rational) else sympy.factor_terms
    forms = [factor(rational)]
    if symbols == 1 and not divisors(forms[0]):
        forms.insert(0, sympy.expand(forms[0]))  # 1 − y², and not (1 + y)(1 − y)
    parts = {dummy: part for part, dummy in dummies.items()}
    return min((form.xreplace(parts) for form in forms), key=size)


def _inside_calls(algebra: Algebra, expr: Expr) -> Expr:
    step = factored if is_call(expr, "sum", "matmul", "outer", "transpose") else _inside_calls
    return algebra.rebuild(expr, [step(algebra, arg) for arg in expr.args])


def _hidden(expr: Expr, dummies: dict[Expr, Expr]) -> Expr:
    """A ratio of polynomials: each other part gets a dummy symbol, which `dummies` records."""
    if expr.is_Symbol or expr.is_Rational:
        return expr
    if expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer):
        return expr.func(*(_hidden(arg, dummies) for arg in expr.args))
    return dummies.setdefault(expr, Dummy())


def _replaceable(algebra: Algebra, expr: Expr) -> set[Expr]:
    """Its calls, and its labels that stand for an exp: the parts that a label may replace."""

    def is_exp(symbol: Symbol) -> bool:
        return is_call(algebra.definitions.get(symbol, symbol).as_base_exp()[0], "exp")

    return expr.atoms(sympy.Function) | set(filter(is_exp, expr.free_symbols))


def _spelt_out(algebra: Algebra, expr: Expr) -> Expr:
    """With σ and softmax written in exp, so that two spellings of them can meet."""
    expr = algebra.rebuild(expr, [_spelt_out(algebra, arg) for arg in expr.args])
    if is_call(expr, "sigmoid"):
        return 1 / (1 + algebra.builtin("exp", -expr.args[0]))
    if is_call(expr, "exp") and expr.args[0].is_Add:  # exp(h − max h), which avoids overflow
        shift = Add(
            *(t for t in expr.args[0].args if t.is_Number or is_call(t.as_coeff_Mul()[1], "max"))
        )
        if shift != 0:
            return algebra.builtin("exp", expr.args[0] - shift) * algebra.builtin("exp", shift)
    if is_call(expr, "softmax"):
        exp = algebra.builtin("exp", expr.args[0])
        return exp / algebra.total(exp, expr.call.shape, expr.call.axes)
    return expr


def _as_factors(algebra: Algebra, expr: Expr, definitions: Definitions) -> Expr:
    """Use all definitions such as z = exp(h)/S at once, as exp(h) = z·S. S itself stays whole."""
    new: dict[Expr, Expr] = {}
    for label, definition in definitions.items():
        powers = [factor.as_base_exp() for factor in Mul.make_args(definition)]
        found = [(b, n) for b, n in powers if n in (1, -1) and b in _replaceable(algebra, b)]
        if found:
            base, n = min(found, key=lambda power: not is_call(power[0], "exp"))
            new = {b: b for b, _ in powers} | new | {base: (label * base**n / definition) ** n}
    return algebra.substitute(expr, new)


def _by_solving(algebra: Algebra, expr: Expr, definitions: Definitions) -> Iterator[Expr]:
    """Solve each definition in turn for one of its calls, and keep what shortens `expr`."""
    for label, definition in definitions.items():
        shared = _replaceable(algebra, expr) & _replaceable(algebra, definition)
        dummies: dict[Expr, Expr] = {part: part for part in shared if part.is_Symbol}
        rational = _hidden(definition, dummies)
        if not shared or len(dummies) > 1 or count_terms(rational) > MAX_TERMS:
            continue
        parts = {dummy: part for part, dummy in dummies.items()}
        equation = sympy.numer(sympy.together(rational - label))
        for part in sorted(shared & dummies.keys(), key=sympy.default_sort_key):
            terms = sympy.Poly(equation, dummies[part]).terms()
            if len(terms) != 2:
                continue
            ((high,), a), ((low,), b) = terms  # a·partʰⁱᵍʰ + b·partˡᵒʷ = 0
            if high - low == 1 or is_call(part, "exp"):  # exp is positive, so it has one root
                solution = (-b / a).xreplace(parts) ** sympy.Rational(1, high - low)
                start = expr if high - low == 1 else _factor(expr)
                new = _factor(_inside_calls(algebra, algebra.substitute(start, {part: solution})))
                if size(new) < size(expr):
                    yield (expr := new)

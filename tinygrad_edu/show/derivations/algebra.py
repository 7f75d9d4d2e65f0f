"""Formulas in sympy, for numbers and arrays alike.

sympy does the elementwise arithmetic, in which factors commute and shapes broadcast. Anything else,
from exp to a matrix product, is a `Call`: a function of which sympy knows nothing. The identities
that hold for calls are in this file.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np
import sympy
from numpy.lib.array_utils import normalize_axis_tuple
from sympy import Add, Expr, Mul, Symbol
from sympy.utilities.lambdify import implemented_function

from ...engine import BUILTINS, Function, Numeric, Op, Params, broadcasts
from ...symbolic import Formula, Identifiers, Text, named

Shape = tuple[int, ...]
MAX_TERMS = 60  # of an expression that is multiplied out
IDENTITY_NOTE = "is the identity matrix"
_SYMPY_NAMES = {"arctan": "atan", "abs": "Abs", "maximum": "Max", "minimum": "Min"} | {
    name: name for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")
}


@dataclass(frozen=True, eq=False)
class Call:
    name: str
    function: Function
    params: Params
    shapes: tuple[Shape, ...] = ()  # of the arguments. An elementwise function has none.
    shape: Shape = ()
    is_builtin: bool = True

    def run(self, *data: Numeric) -> Numeric:
        return run(self.function, data, self.params)

    @property
    def axes(self) -> tuple[int, ...]:
        """Those that it works along."""
        axis, ndim = self.params["axis"], len(self.shapes[0])
        return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def run(function: Function, data: Sequence[Numeric], params: Params) -> Numeric:
    if isinstance(function, Op):  # a layer's op takes only Tensors, but its base class takes arrays
        return Op.__call__(function, *data, **params)
    return function(*data, **params)


def call_of(expr: Expr) -> Call | None:
    return getattr(expr.func, "call", None)


def is_call(expr: Expr, *names: str) -> bool:
    call = call_of(expr)
    return call is not None and call.is_builtin and call.name in names


@lru_cache(maxsize=4096)
def size(expr: Expr) -> int:
    """Roughly, how many symbols it takes to write."""
    if expr.is_Number:
        return int(abs(expr) != 1)
    if (expr.is_Pow and is_call(expr.base, "exp")) or is_call(expr, "reshape"):
        return size(expr.args[0])
    return sum(map(size, expr.args)) + (len(expr.args) - 1 if expr.is_Add else not expr.is_Mul)


@lru_cache(maxsize=4096)
def symbols_in(expr: Expr) -> frozenset[Symbol]:
    """sympy's `free_symbols`, which walks the whole expression each time."""
    return frozenset([expr] if expr.is_Symbol else []).union(*map(symbols_in, expr.args))


def count_terms(expr: Expr) -> float:
    """An estimate of its number of terms, if it were multiplied out over one denominator."""
    if expr.is_Pow and expr.exp.is_Integer:
        return max(count_terms(expr.base), 1.2) ** min(abs(int(expr.exp)), 50)
    if expr.is_Mul:
        return math.prod(map(count_terms, expr.args))
    if not expr.is_Add:
        return 1
    return sum(map(count_terms, expr.args)) * math.prod(map(count_terms, divisors(expr)))


def divisors(expr: Expr) -> set[Expr]:
    return {part.base for part in expr.atoms(sympy.Pow) if part.exp.is_negative}


def common_factor(expr: Expr) -> tuple[Expr, Expr]:
    """(2, y − t) for 2y − 2t. sympy always multiplies such a number into the brackets."""
    constant, rest = expr.as_coeff_Add()
    sizes = {abs(term.as_coeff_Mul()[0]) for term in Add.make_args(rest)}
    if constant != 0 and (constant.is_Integer or min(sizes) != 2):
        sizes.add(abs(constant))
    factor = sizes.pop() if expr.is_Add and len(sizes) == 1 else sympy.S.One
    return factor, expr / factor


def without_ones(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


class Algebra:
    """The symbols of one derivation, and the calls among them."""

    def __init__(self, labels: set[str], by_element: bool) -> None:
        self.taken, self.by_element = set(labels), by_element
        self.names: dict[Symbol, Formula] = {}  # each with its numbers in the graph
        self.rank: dict[Symbol, int] = {}  # the order in which they were made
        self.notes: dict[Symbol, str] = {}
        self.constants: list[Symbol] = []
        self.one_hot: dict[Symbol, str] = {}  # e_y, and its subscript
        self.definitions: dict[Symbol, Expr] = {}
        self._functions: dict[object, Callable[..., Expr]] = {}
        self._identifiers = Identifiers(())
        self.shape = cache(self._shape)

    def symbol(self, formula: Formula, note: str = "") -> Symbol:
        """A new symbol. Its name is only a name: nothing parses it."""
        name = formula.params.get("name") or Text()(formula)
        copy = formula.params.get("copy", 1)
        symbol = Symbol(f"{name}#{copy}" if copy > 1 else name)
        while symbol in self.names:
            symbol = Symbol(symbol.name + "′")
        self.names[symbol], self.notes[symbol] = formula, note
        self.rank[symbol] = len(self.rank)
        return symbol

    def constant(self, name: str, data: Numeric, note: str) -> Symbol:
        """The constant that holds `data`. Only if there is none does it get `name`."""
        for symbol in self.constants:
            if np.array_equal(self.names[symbol].data, data):
                return symbol
        names = (f"{name}{i}" if i > 1 else name for i in range(1, len(self.taken) + 2))
        self.taken.add(name := next(name for name in names if name not in self.taken))
        self.constants.append(self.symbol(named(name, data), note))
        return self.constants[-1]

    def is_identity(self, expr: Expr) -> bool:
        return self.notes.get(expr) == IDENTITY_NOTE

    def _shape(self, expr: Expr) -> Shape:
        """The shape that its parts broadcast to. An array of one number counts as a number."""
        if expr.is_Symbol:
            shape = self.names[expr].shape
        elif (call := call_of(expr)) and call.shapes:
            shape = call.shape
        else:
            shape = np.broadcast_shapes(*map(self.shape, expr.args))
        return shape if without_ones(shape) else ()

    def substitute(self, expr: Expr, new: Mapping[Expr, Expr]) -> Expr:
        """`expr` with some parts replaced. A part that is mapped to itself is left whole."""
        if expr in new or not expr.args:
            return new.get(expr, expr)
        return self.rebuild(expr, [self.substitute(arg, new) for arg in expr.args])

    def rebuild(self, expr: Expr, args: Sequence[Expr]) -> Expr:
        if tuple(args) == expr.args:
            return expr
        call = call_of(expr)
        return self.call(call, *args) if call else expr.func(*args)

    def in_sympy(self, expr: Expr) -> Expr:
        """With sympy's own functions. One that it lacks works in `lambdify` and `evalf`."""
        args, call = [self.in_sympy(arg) for arg in expr.args], call_of(expr)
        if call is None:
            return expr.func(*args) if args else expr
        if is_call(expr, *_SYMPY_NAMES):
            return getattr(sympy, _SYMPY_NAMES[call.name])(*args)
        if call not in self._functions:
            name = self._identifiers.new(call.name.replace("′", "_prime"))
            self._functions[call] = implemented_function(name, lambda *x: 1.0 * call.run(*x))
        return self._functions[call](*args)

    def builtin(self, name: str, *args: Expr) -> Expr:
        return self.call(Call(name, BUILTINS[name], {}), *args)

    def call(self, call: Call, *args: Expr) -> Expr:
        """`call(*args)`, simplified by its identities, if it has any."""
        identities = getattr(self, f"_{call.name}", None) if call.is_builtin else None
        return identities(call, *args) if identities else self.as_it_is(call, *args)

    def as_it_is(self, call: Call, *args: Expr) -> Expr:
        key = (call.name, call.function, repr(call.params), call.shapes)
        if key not in self._functions:
            self._functions[key] = sympy.Function(f"f{len(self._functions)}", call=call)
        return self._functions[key](*args)

    def reshape(self, x: Expr, old: Shape, new: Shape) -> Expr:
        return self._reshape(Call("reshape", BUILTINS["reshape"], {"shape": new}, (old,), new), x)

    def total(self, x: Expr, shape: Shape, axes: tuple[int, ...]) -> Expr:
        """The sum over `axes`, which stay as axes of length 1."""
        axes = tuple(axis for axis in sorted(axes) if shape[axis] != 1)
        if not axes:
            return x
        whole = self._one_sum(x, shape, axes)
        if count_terms(x) > MAX_TERMS:
            return whole
        terms = Add.make_args(sympy.expand_mul(x, deep=False))
        return min(whole, Add(*(self._one_sum(term, shape, axes) for term in terms)), key=size)

    def _one_sum(self, x: Expr, shape: Shape, axes: tuple[int, ...]) -> Expr:
        def own_shape(part: Expr) -> Shape:
            return np.broadcast_shapes(self.shape(part), (1,) * len(shape))

        outside, x = _split(x, lambda factor: any(own_shape(factor)[axis] > 1 for axis in axes))
        own = own_shape(x)
        if (repeats := math.prod(shape[axis] // own[axis] for axis in axes)) > 1:
            known = (m for m in self.constants if np.array_equal(self.names[m].data, repeats))
            outside *= next(known, repeats)  # x was broadcast, so it is added that many times
        axes = tuple(axis for axis in axes if own[axis] > 1)
        if not axes or self._adds_up_to_one(x, own, axes):
            return outside
        kept = tuple(1 if axis in axes else length for axis, length in enumerate(own))
        params = {"axis": axes, "keepdims": True}
        return outside * self.as_it_is(Call("sum", BUILTINS["sum"], params, (own,), kept), x)

    def _adds_up_to_one(self, x: Expr, shape: Shape, axes: tuple[int, ...]) -> bool:
        """A softmax does, however it is written, and so do one-hot targets."""
        if x in self.definitions:
            return self.total(self.definitions[x], shape, axes) == 1
        if x in self.constants and np.all(np.reshape(self.names[x].data, shape).sum(axes) == 1):
            where = "" if len(axes) == len(shape) else f" along axis {axes[0]}"
            self.notes[x] = self.notes[x] or f"adds up to 1{where}, which these formulas assume"
            return True
        return is_call(x, "softmax") and (x.call.shape, x.call.axes) == (shape, axes)

    # --- The identities, by the name of their op ---

    def _sum(self, call: Call, x: Expr) -> Expr:
        (shape,), axes = call.shapes, call.axes
        kept = tuple(1 if i in axes else length for i, length in enumerate(shape))
        return self.reshape(self.total(x, shape, axes), kept, call.shape)

    def _softmax(self, call: Call, x: Expr) -> Expr:
        axes = call.axes  # −1, 1 and (1,) may all mean the last axis
        is_last = axes == (len(call.shape) - 1,)
        return self.as_it_is(replace(call, params={"axis": -1 if is_last else axes}), x)

    def _exp(self, call: Call, x: Expr) -> Expr:
        """exp(−2x) is kept as exp(x)⁻², so that it cancels against exp(x)."""
        power = x.as_content_primitive()[0]
        power = power if power in (2, 3, 4) else 1
        power = -power if x.could_extract_minus_sign() else power
        x = x / power
        return (x.args[0] if is_call(x, "log") else self.as_it_is(call, x)) ** power

    def _reshape(self, call: Call, x: Expr) -> Expr:
        old, new, own, inner = call.shapes[0], call.shape, self.shape(x), call_of(x)
        if old == new or not own:
            return x
        if own == old and is_call(x, "reshape"):
            return self.reshape(x.args[0], x.call.shapes[0], new)
        if x.args and not (inner and inner.shapes) and without_ones(old) == without_ones(new):
            return self.rebuild(x, [self._reshape(call, arg) for arg in x.args])
        return self.as_it_is(call, x)

    def _in_full(self, x: Expr, shape: Shape) -> Expr:
        """Broadcasting is not written, except where an op that follows would be misread."""
        if self.shape(x) == shape or not without_ones(shape):
            return x
        return x * self.constant("ones", np.ones(shape), "is all ones")

    def _cumsum(self, call: Call, x: Expr) -> Expr:
        return self.as_it_is(call, self._in_full(x, call.shape))

    def _index(self, call: Call, x: Expr, *indices: Expr) -> Expr:
        whole = self.as_it_is(call, self._in_full(x, call.shapes[0]), *indices)
        return whole if indices else min(whole, self._part(call, x), key=size)

    def _part(self, index: Call, x: Expr) -> Expr:
        """x[key] with the index moved inwards: (2·concatenate(a, b))[:3] may be 2a."""
        shape, inner = index.shapes[0], call_of(x)
        distinct = np.random.default_rng(0).random  # numbers by which each element is recognised
        if self.shape(x) != shape:  # x is broadcast, and the index may take whole copies of it
            part = distinct(self.shape(x))
            taken = index.run(np.broadcast_to(part, shape))
            if broadcasts(part.shape, index.shape) and np.all(part == taken):
                return x
        elif is_call(x, "stack", "concatenate"):
            parts = [distinct(own) for own in x.call.shapes]
            for arg, part in zip(x.args, parts, strict=True):
                if np.array_equal(part, index.run(x.call.run(*parts))):
                    return arg
        elif x.args and not (inner and inner.shapes):  # an elementwise function
            return self.rebuild(x, [self._part(index, arg) for arg in x.args])
        return self.as_it_is(index, self._in_full(x, shape))

    def _transpose(self, call: Call, x: Expr) -> Expr:
        if call.params["axes"] != (1, 0):
            return self.as_it_is(call, x)
        own = np.broadcast_shapes(self.shape(x), (1, 1))
        if 1 in own:
            return self.reshape(x, self.shape(x), own[::-1])
        outside, x = _split(x, lambda factor: bool(self.shape(factor)))
        if self.is_identity(x):
            return outside * x
        if is_call(x, "transpose"):
            return outside * x.args[0]
        return outside * self.as_it_is(call, x)

    def _matmul(self, call: Call, a: Expr, b: Expr) -> Expr:
        left, right = call.shapes
        if not without_ones(left) or not without_ones(right):
            return self.reshape(a, left, call.shape) * self.reshape(b, right, call.shape)
        if len(left) == 1 and len(right) == 2:  # a vector is a column, so x @ W is Wᵀx
            flip = Call("transpose", BUILTINS["transpose"], {"axes": (1, 0)}, (right,), right[::-1])
            return self._matmul(replace(call, shapes=(flip.shape, left)), self.call(flip, b), a)
        outside, factors = sympy.S.One, []
        for x, shape in zip((a, b), call.shapes, strict=True):
            number, x = _split(x, lambda factor: bool(self.shape(factor)))
            outside *= number
            factors.append(self._in_full(x, shape))
        for x, other in (factors, factors[::-1]):
            if self.is_identity(x):
                return outside * other
        return outside * (self.as_it_is(call, *factors) if outside != 0 else 0)

    _outer = _matmul


def _split(x: Expr, stays: Callable[[Expr], bool]) -> tuple[Expr, Expr]:
    """The factors that a linear function lets out, and those that stay in it."""
    outside, inside = sympy.S.One, sympy.S.One
    for factor in Mul.make_args(x):
        number, factor = common_factor(factor)
        if factor.is_Add and factor.could_extract_minus_sign():  # so that Σ(y − t) = −Σ(t − y)
            number, factor = -number, -factor
        if stays(factor):
            outside, inside = outside * number, inside * factor
        else:
            outside *= number * factor
    return outside, inside

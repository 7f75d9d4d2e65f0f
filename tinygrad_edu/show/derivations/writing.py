"""From sympy to a `Formula`, with the signs and the order of terms that a person would choose."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial, reduce

import numpy as np
import sympy
from sympy import Add, Expr, Mul, Symbol

from ...engine import Numeric, zero_wins
from ...symbolic import Formula, as_formula, as_written
from .algebra import Algebra, common_factor, is_call, size, symbols_in
from .terms import picked_by, written

Signed = tuple[int, Formula]  # +1 or −1, and a formula to multiply by it
_LINEAR = ("sum", "matmul", "outer", "transpose", "reshape")


class Writer:
    """A formula carries its numbers, so writing one also evaluates it, at `values`."""

    def __init__(self, algebra: Algebra, values: Mapping[Symbol, Numeric], sums: set[Expr]) -> None:
        self.algebra, self.values = algebra, values
        self.sums = sums  # the sums that the user wrote: t − y is not to become y − t
        self.signed = cache(self._signed)

    def __call__(self, expr: Expr) -> Formula:
        sign, formula = self.signed(expr, 1)
        return formula if sign > 0 else as_written("neg", formula)

    def _signed(self, expr: Expr, wanted: int = 0) -> Signed:
        """If there is a choice, as between y − t and −(t − y), the sign is `wanted`."""
        if expr.is_Symbol:
            name = self.algebra.names[expr]
            return 1, name.with_data(_number_if_single(self.values.get(expr, name.data)))
        if expr.is_Add and common_factor(expr)[0] == 1:
            return self._sum(expr, wanted)
        if not expr.is_Function:
            return self._product(expr, wanted)
        call, args = expr.call, expr.args
        if is_call(expr, *_LINEAR):  # a sign passes through it
            sign, parts = self._with_sign(args, 1, wanted)
        else:
            sign, parts = 1, [self(arg) for arg in args]
        data = [part.data for part in parts]
        data = list(map(np.broadcast_to, data, call.shapes)) if call.shapes else data
        result = _number_if_single(call.run(*data))
        for one_hot, at in self.algebra.one_hot.items():
            if picked_by(expr, one_hot, self.algebra.shape(one_hot)) and size(args[0]) == 2:
                return 1, Formula("pick", [self(args[0] / one_hot)], result, at=at)
        return sign, written(call, parts, result)

    def _sum(self, expr: Expr, wanted: int, keeps_order: bool = True) -> Signed:
        terms = sorted(expr.args, key=lambda term: (not term.is_Number, self._newest(term)))
        signed = [self.signed(term, 0) for term in terms]
        if keeps_order and (expr in self.sums or -expr in self.sums):
            sign = 1 if expr in self.sums else -1
        elif len({sign for sign, _ in signed}) == 1:
            sign = signed[0][0]
        else:
            sign = wanted or (signed[0][0] if terms[0].is_Number else 1)
        (first_sign, total), *others = sorted(signed, key=lambda term: term[0] != sign)
        total = total if first_sign == sign else as_written("neg", total)
        for own, formula in others:
            total = as_written("add" if own == sign else "sub", total, formula)
        return sign, total

    def _product(self, expr: Expr, wanted: int) -> Signed:
        number, rest = expr.as_coeff_Mul()
        exponents: dict[Expr, Expr] = {}
        for factor in Mul.make_args(rest) if rest != 1 else ():
            base, power = factor.as_base_exp()
            if is_call(base, "exp") and power.is_Integer:
                base, power = base.func(base.args[0] * power), sympy.S.One
            elif power.is_Integer:
                common, base = common_factor(base)
                largest = max(abs(term.as_coeff_Mul()[0]) for term in Add.make_args(base))
                if largest % 10 == 0 and sympy.denom(number) % 5 == 0 and power == 1:
                    common, base = common * largest, base / largest  # not (100y − 99)/100
                number *= common**power
            if -base in exponents and power.is_Integer:  # (1 − y)(y − 1) is −(1 − y)²
                base, number = -base, number * (-1) ** power
            exponents[base] = exponents.get(base, 0) + power
        powers = sorted(exponents.items(), key=lambda pair: self._place(pair[0], exponents))
        odd = [base for base, power in powers if power.is_odd]
        sign, parts = self._with_sign(odd, -1 if number.is_negative else 1, wanted)
        written_odd = dict(zip(odd, parts, strict=True))
        above: list[Formula] = []
        below: list[Formula] = []
        for base, power in powers:
            if power.is_odd:
                part = written_odd[base]
            else:
                part = self.signed(base, 0)[1] if power.is_even else self(base)
            is_below = power.is_negative
            power = -power if is_below else power
            (below if is_below else above).append(
                part if power == 1 else as_written("pow", part, self(power))
            )
        top, bottom = sympy.fraction(abs(number))
        if bottom > 4 and 10**6 % bottom == 0:  # 0.35, and not 7/20
            top, bottom = abs(number), 1
        if abs(top - 1) > 1e-12 or not above:  # floats may have cancelled
            above.insert(0, as_formula(float(top)))
        if bottom != 1:
            below.insert(0, as_formula(float(bottom)))
        product = reduce(partial(as_written, "mul"), above)
        if below:
            product = as_written("div", product, reduce(partial(as_written, "mul"), below))
        for mask in above:  # as in the engine, a mask that is 0 gives 0, even against ∞ or NaN
            if mask.dtype == bool and mask is not product:
                product.data = zero_wins(mask.data, product.data)
        return sign, product

    def _with_sign(
        self, factors: Sequence[Expr], sign: int, wanted: int
    ) -> tuple[int, list[Formula]]:
        """The sign of a product, and its factors. One is turned round if that gives `wanted`."""
        # y(1 − y) stays so, even if the user wrote y − 1 elsewhere.
        slopes = {f for f in factors if f.is_Add and {1 - f, 1 + f}.intersection(factors)}
        signed = [self._sum(f, 0, False) if f in slopes else self.signed(f, 0) for f in factors]
        for own, _ in signed:
            sign *= own
        for i in sorted(range(len(factors)), key=lambda i: factors[i].as_coeff_Add()[0] != 0):
            is_slope = factors[i] in slopes or (1 - factors[i]).is_Pow or (1 + factors[i]).is_Pow
            if sign == -wanted and not is_slope:  # nor does 1 − y² turn round
                turned = self.signed(factors[i], -signed[i][0])
                if turned[0] != signed[i][0]:
                    sign, signed[i] = wanted, turned
        return sign, [formula for _, formula in signed]

    def _newest(self, expr: Expr) -> int:
        return max((self.algebra.rank[symbol] for symbol in symbols_in(expr)), default=-1)

    def _place(self, base: Expr, bases: Collection[Expr]) -> tuple[int, ...]:
        """The order of factors: w·x and x·cos(x), but (t − y)y(1 − y)x, as the chain rule goes."""
        is_elementwise_call = base.is_Function and not base.call.shapes and 1 - base not in bases
        direction = -1 if any(other.is_Add or is_call(other, "matmul") for other in bases) else 1
        is_array, symbols = bool(self.algebra.shape(base)), len(symbols_in(base))
        return is_array, is_elementwise_call, direction * self._newest(base), -symbols, size(base)


def _number_if_single(data: Numeric) -> Numeric:
    return np.ravel(data)[0] if np.size(data) == 1 else data

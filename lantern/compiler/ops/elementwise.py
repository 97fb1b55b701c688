"""Operations on scalars, and on tensors element by element.

Tensor operands have one shape; a scalar operand stands for every element. None of these can fail: staging emits
the checks that Python needs beside them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lantern.compiler.ir.builder import current, located, resolved
from lantern.compiler.ir.nodes import FALSE, TRUE, Constant, Op, Value, constant, literal
from lantern.compiler.ir.types import BOOL, INT, Sizes, Tensor, Type
from lantern.compiler.ops.rules import Elements, Index, Lowering, Operation, Push, Sweep
from lantern.compiler.ops.sizes import dim

# One for each operand: a value, a number, a boolean mask, or None for zero. The rule gets the result, then operands.
Partials = Callable[..., Sequence[Any]]

ELEMENTWISE: dict[str, Elementwise] = {}
COSTLY = 10


class CastAttrs(NamedTuple):
    dtype: np.dtype


class Elementwise(Operation[CastAttrs | None]):
    """Only `cast` has attributes."""

    def __init__(
        self,
        name: str,
        evaluate: Callable[..., Any] | None = None,
        partials: Partials | None = None,
        *,
        cost: int = 1,
        predicate: bool = False,
        simplify: Callable[..., Value | None] | None = None,
    ) -> None:
        self.name, self.evaluate, self.partials = name, evaluate, partials
        self.cost, self.predicate, self.simplify = cost, predicate, simplify
        self.cheap = cost == 1
        ELEMENTWISE[name] = self

    def __call__(self, *operands: Any, **attrs: Any) -> Value:
        """Python numbers among the operands take the dtype of the others."""
        dtype = next((x.dtype for x in self.data(operands) if isinstance(x, Value)), INT)
        values = [x if isinstance(x, Value) else constant(x, dtype) for x in operands]
        return self.emit(values, self.attrs_type(**attrs))

    def data(self, operands: Sequence[Any]) -> Sequence[Any]:
        """The operands that must agree in dtype."""
        return operands

    def result_dtype(self, operands: Sequence[Value], attrs: CastAttrs | None) -> np.dtype:
        return attrs.dtype if attrs else BOOL if self.predicate else operands[-1].dtype

    def infer(self, attrs: CastAttrs | None, *operands: Value) -> Type:
        shape: Sizes = ()
        for x in operands:
            assert isinstance(x.type, Tensor), "an operand is not a value"
            if shape and x.type.shape and x.type.shape != shape:
                shape = tuple(b if a is None else a for a, b in zip(shape, x.type.shape, strict=True))
            shape = shape or x.type.shape
        first, *others = self.data(operands)
        for x in others:
            assert x.dtype == first.dtype, "the dtypes differ"
        return Tensor(self.result_dtype(operands, attrs), shape)

    def fold(self, attrs: CastAttrs | None, *operands: Value) -> Value | None:
        if self.evaluate and None not in map(literal, operands):
            return _evaluated(self, attrs, *operands)
        if operands[-1].dtype.kind == "c" and self not in (select, cast):  # a product with one may change a zero's sign
            return None
        simpler = self.simplify(*operands, *attrs or ()) if self.simplify else None
        return simpler if simpler is not None and simpler.rank == max(x.rank for x in operands) else None

    def size(self, op: Op, axis: int) -> Value:
        return dim(next(x for x in op.operands if x.shape), axis=axis)

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if self.partials is None or (adjoint := sweep.take(op.result)) is None:
            return
        for operand, partial in zip(op.operands, self.partials(op.result, *op.operands), strict=True):
            if partial is not None and sweep.active(operand):
                sweep.add(operand, cast(_chain(adjoint, partial), dtype=operand.dtype))

    def tangent(self, op: Op, push: Push) -> Value | None:
        partials = self.partials(op.result, *op.operands) if self.partials else ()
        pairs = zip(map(push.tangent, op.operands), partials, strict=False)
        terms = [_chain(cast(t, dtype=op.result.dtype), partial) for t, partial in pairs if t and partial is not None]
        return functools.reduce(accumulate, terms) if terms else None

    def lower(self, op: Op, lowering: Lowering) -> None:
        inputs = [lowering.elements(x) for x in op.operands]

        def at(index: Index) -> Value:
            elements = [x.at(index) for x in inputs]
            with located(op.location):  # it may be fused into the loop of another line
                return self.element(elements, self.attrs(op))

        shape = max((x.shape for x in inputs), key=lambda sizes: (len(sizes), sum(map(_is_constant, sizes))))
        loads = frozenset().union(*(x.loads for x in inputs))
        cost = self.cost + sum(x.cost for x in inputs)
        lowering.define(op.result, Elements(op.result.dtype, shape, at, loads=loads, cost=cost))

    def element(self, operands: Sequence[Value], attrs: CastAttrs | None) -> Value:
        """What the loop over a tensor computes."""
        return self.emit(operands, attrs)


@functools.lru_cache(maxsize=4096)
def _evaluated(primitive: Any, attrs: CastAttrs | None, *operands: Value) -> Value:
    with np.errstate(all="ignore"):
        number = primitive.evaluate(*(x.dtype.type(literal(x)) for x in operands), *attrs or ())
    return constant(number, primitive.result_dtype(operands, attrs))


class _Select(Elementwise):
    def data(self, operands: Sequence[Any]) -> Sequence[Any]:
        return operands[1:]


class _Cast(Elementwise):
    attrs_type = CastAttrs


class _Bits(Elementwise):
    def result_dtype(self, operands: Sequence[Value], attrs: CastAttrs | None) -> np.dtype:
        return INT


class _Hypot(Elementwise):
    def element(self, operands: Sequence[Value], attrs: CastAttrs | None) -> Value:
        """Unlike the C library's, this runs in vector lanes. A power of two keeps the squares in range."""
        a, b = map(absolute, operands)
        exponents, larger = np.finfo(a.dtype).maxexp, maximum(a, b)
        limit, shift = 2.0 ** (exponents * 3 // 8), 2.0 ** (exponents * 11 // 16)
        scale = select(greater(larger, limit), 1 / shift, select(less(larger, 1 / limit), shift, constant(1, a.dtype)))
        # A second selection, of the inverse, would lead GCC to take a root for each case in every lane.
        root = divide(sqrt(add(_square(multiply(a, scale)), _square(multiply(b, scale)))), scale)
        return select(bitwise_or(equal(a, math.inf), equal(b, math.inf)), math.inf, root)


class _Erf(Elementwise):
    # A minimax fit of erf(x) / x by a quotient of series in x^2. Past the limit, a float32 erf is 1.
    LIMIT = 3.92
    ABOVE = 1.1283791, 0.19040756, 0.05274874, 0.003765633, 0.00028487784, 2.0500079e-06
    BELOW = 1.0, 0.50207704, 0.11410945, 0.014969248, 0.0011625299, 3.809064e-05

    def element(self, operands: Sequence[Value], attrs: CastAttrs | None) -> Value:
        """Unlike the C library's, this runs in vector lanes. It is within 3.5e-7 of its value."""
        if operands[0].dtype != np.float32:
            return super().element(operands, attrs)
        size = absolute(operands[0])
        above, below = (polynomial(series, _square(size)) for series in (self.ABOVE, self.BELOW))
        fitted = divide(multiply(size, above), below)
        return copysign(select(bitwise_or(greater(size, self.LIMIT), greater(fitted, 1)), 1, fitted), operands[0])


class Formula(Elementwise):
    """One that no back end knows. Lowering writes it out, also for a scalar."""

    def __init__(self, name: str, formula: Callable[..., Value], partials: Partials) -> None:
        super().__init__(name, None, partials, cost=2 * COSTLY)
        self.formula = formula

    def element(self, operands: Sequence[Value], attrs: CastAttrs | None) -> Value:
        return self.formula(*operands)


def polynomial(coefficients: Sequence[float], x: Value) -> Value:
    """The lowest power comes first. Terms are taken in pairs, which halves the chain of dependent operations."""
    if len(coefficients) == 1:
        return constant(coefficients[0], x.dtype)
    pair = add(multiply(x, coefficients[1]), coefficients[0])
    return add(multiply(polynomial(coefficients[2:], x), _square(x)), pair) if coefficients[2:] else pair


def _is_constant(value: Value) -> bool:
    return isinstance(value, Constant)


def _chain(adjoint: Value, partial: Any) -> Value:
    if isinstance(partial, Value) and partial.dtype == BOOL:
        return select(partial, adjoint, 0)
    return chain(adjoint, partial)


def assume(condition: Value, truth: bool) -> None:
    """Record what is known from here to the end of the current block."""
    if isinstance(condition, Constant):
        return
    current().remember(condition, TRUE if truth else FALSE)
    if op := condition.made_by(invert):
        assume(op.operands[0], not truth)
    elif op := condition.made_by(bitwise_and if truth else bitwise_or):
        for operand in op.operands:
            assume(operand, truth)


def _is_exact(value: Value) -> bool:
    """Floats are left out of rules that signed zeros or NaN would break."""
    return value.dtype.kind != "f"


def _simplify_add(a: Value, b: Value) -> Value | None:
    if not _is_exact(a):
        return None
    if literal(a) is not None:
        return add(b, a)
    if literal(b) is not None and (op := a.made_by(add)) and literal(op.operands[1]) is not None:
        return add(op.operands[0], add(op.operands[1], b))
    return a if literal(b) == 0 else None


def _simplify_subtract(a: Value, b: Value) -> Value | None:
    if not _is_exact(a):
        return None
    if (op := b.made_by(subtract)) and op.operands[0] is a and not b.shape:
        return op.operands[1]
    if (op := a.made_by(add)) and b in op.operands and not b.shape:
        return op.operands[1 - op.operands.index(b)]
    return (
        add(a, negative(b)) if literal(b) is not None and a.dtype == INT else constant(0, a.dtype) if a is b else None
    )


def _simplify_multiply(a: Value, b: Value) -> Value | None:
    for x, y in (a, b), (b, a):
        if literal(x) == 1:
            return y
        if literal(x) == 0 and _is_exact(x):
            return x
    return None


def _simplify_chain(a: Value, b: Value) -> Value | None:
    for x, y in (a, b), (b, a):
        if literal(x) == 0:
            return constant(0, x.dtype)
        if literal(x) is not None and math.isfinite(literal(x)):
            return negative(y) if literal(x) == -1 else multiply(y, x)
    return None


def _simplify_accumulate(a: Value, b: Value) -> Value | None:
    first, second = a.made_by(select), b.made_by(select)
    if first and second and first.operands[1:] == second.operands[1:] and literal(first.operands[2]) == 0:
        if first.operands[0] is _undo(second.operands[0], invert) or second.operands[0] is _undo(
            first.operands[0], invert
        ):
            return first.operands[1]  # a selection has parted it, and it meets again
    return a if literal(b) == 0 else b if literal(a) == 0 else None


def _simplify_chain_add(a: Value, b: Value, c: Value) -> Value | None:
    return add(c, a) if literal(b) == 1 else subtract(c, a) if literal(b) == -1 else None


def _simplify_select(condition: Value, a: Value, b: Value) -> Value | None:
    if (known := literal(resolved(condition))) is not None:
        return a if known else b
    if a is TRUE and b is FALSE:
        return condition
    if a is FALSE and b is TRUE:
        return invert(condition)
    if a.dtype == INT and (test := condition.made_by(less, greater)) and test.operands in ([a, b], [b, a]):
        return (minimum if (test.primitive is less) == (test.operands[0] is a) else maximum)(a, b)
    return a if a is b else None


def _simplify_equal(a: Value, b: Value) -> Value | None:
    if a is b and _is_exact(a):
        return TRUE
    # Tags are selections between constants, and tests of them should lead back to the condition.
    if (op := a.made_by(select)) and all(map(_is_constant, [b, *op.operands[1:]])):
        return select(op.operands[0], equal(op.operands[1], b), equal(op.operands[2], b))
    return None


def _simplify_logic(absorbing: Value, neutral: Value) -> Callable[[Value, Value], Value | None]:
    def simplify(a: Value, b: Value) -> Value | None:
        if absorbing in (a, b):
            return absorbing
        return a if b is neutral or a is b else b if a is neutral else None

    return simplify


def _undo(a: Value, primitive: Elementwise) -> Value | None:
    return op.operands[0] if (op := a.made_by(primitive)) else None


def _overflows(exact: Callable[[int, int], int]) -> Callable[[Any, Any], bool]:
    return lambda a, b: not -(2**63) <= exact(int(a), int(b)) < 2**63


def _extreme_partials(wins: Elementwise) -> Partials:
    """A tie shares the derivative equally."""

    def partials(y: Value, a: Value, b: Value) -> Sequence[Value]:
        one, half, zero = (constant(x, y.dtype) for x in (1, 0.5, 0))
        tie = select(equal(a, b), half, zero)
        return select(wins(a, b), one, tie), select(wins(b, a), one, tie)

    return partials


def _power_partials(y: Value, a: Value, b: Value) -> Sequence[Value]:
    return chain(b, power(a, subtract(b, 1))), chain(y, log(a))


def _simplify_power(a: Value, b: Value) -> Value | None:
    if literal(a) == -1 and a.dtype == INT:
        return subtract(1, multiply(bitwise_and(b, 1), 2))
    return a if literal(b) == 1 else multiply(a, a) if literal(b) == 2 else None


def _atan2_partials(y: Value, a: Value, b: Value) -> Sequence[Value]:
    scale = divide(1, hypot(a, b))
    return chain(chain(b, scale), scale), negative(chain(chain(a, scale), scale))


def _smooth(name: str, slope: Callable[[Value, Value], Any]) -> Elementwise:
    """A function of one float from the C library; `slope` takes the result and the operand."""
    return Elementwise(name, None, lambda y, x: [slope(y, x)], cost=COSTLY)


def _square(x: Value) -> Value:
    return multiply(x, x)


add: Elementwise = Elementwise("add", np.add, lambda y, a, b: (1, 1), simplify=_simplify_add)
subtract: Elementwise = Elementwise("subtract", np.subtract, lambda y, a, b: (1, -1), simplify=_simplify_subtract)
multiply: Elementwise = Elementwise("multiply", np.multiply, lambda y, a, b: (b, a), simplify=_simplify_multiply)
negative: Elementwise = Elementwise("negative", np.negative, lambda y, a: [-1], simplify=lambda a: _undo(a, negative))
divide: Elementwise = Elementwise(
    "divide", np.divide, lambda y, a, b: (divide(1, b), negative(chain(y, divide(1, b)))), cost=4
)
# The product of an adjoint and a partial derivative: zero if either is, even if the other is infinite or NaN.
chain: Elementwise = Elementwise("chain", None, lambda y, a, b: (b, a), simplify=_simplify_chain)
# The sum of two terms of an adjoint. Unlike the user's sums, these may be regrouped.
accumulate: Elementwise = Elementwise("accumulate", np.add, lambda y, a, b: (1, 1), simplify=_simplify_accumulate)
# `chain(a, b) + c`, with one rounding where that is faster.
chain_add: Elementwise = Elementwise("chain_add", simplify=_simplify_chain_add)
floor_divide: Elementwise = Elementwise(
    "floor_divide", np.floor_divide, cost=COSTLY, simplify=lambda a, b: a if literal(b) == 1 and _is_exact(a) else None
)
remainder = Elementwise("remainder", np.remainder, lambda y, a, b: (1, negative(floor_divide(a, b))), cost=COSTLY)
fmod = Elementwise("fmod", np.fmod, lambda y, a, b: (1, rint(divide(subtract(y, a), b))), cost=COSTLY)
power: Elementwise = Elementwise("power", None, _power_partials, cost=COSTLY, simplify=_simplify_power)
absolute = Elementwise("absolute", np.absolute, lambda y, a: [sign(a)])
sign: Elementwise = Elementwise("sign", np.sign)
copysign: Elementwise = Elementwise("copysign", np.copysign, lambda y, a, b: (multiply(sign(a), sign(y)), None))
nextafter = Elementwise("nextafter", np.nextafter, lambda y, a, b: (1, None), cost=COSTLY)
floor = Elementwise("floor", np.floor)
ceil = Elementwise("ceil", np.ceil)
trunc = Elementwise("trunc", np.trunc)
rint: Elementwise = Elementwise("rint", np.rint)

less = Elementwise("less", np.less, predicate=True)
less_equal = Elementwise("less_equal", np.less_equal, predicate=True)
greater = Elementwise("greater", np.greater, predicate=True)
greater_equal = Elementwise("greater_equal", np.greater_equal, predicate=True)
equal: Elementwise = Elementwise("equal", np.equal, predicate=True, simplify=_simplify_equal)
# `equal`, for two sizes that would otherwise broadcast. `optimise.equal_sizes` takes it to be likely, and replaces it.
same_size = Elementwise("same_size", np.equal, predicate=True, simplify=_simplify_equal)
not_equal = Elementwise("not_equal", np.not_equal, predicate=True)
add_overflows = Elementwise("add_overflows", _overflows(int.__add__), predicate=True)
subtract_overflows = Elementwise("subtract_overflows", _overflows(int.__sub__), predicate=True)
multiply_overflows = Elementwise("multiply_overflows", _overflows(int.__mul__), predicate=True)
power_overflows = Elementwise(
    "power_overflows", predicate=True, cost=COSTLY, simplify=lambda a, b: FALSE if literal(a) in (-1, 0, 1) else None
)

maximum = Elementwise("maximum", np.maximum, _extreme_partials(greater))
minimum = Elementwise("minimum", np.minimum, _extreme_partials(less))
rectify = Elementwise("rectify", lambda a: np.maximum(a, 0), lambda y, a: [not_equal(y, 0)])
select: Elementwise = _Select("select", None, lambda y, c, a, b: (None, c, invert(c)), simplify=_simplify_select)
cast: Elementwise = _Cast(
    "cast",
    lambda a, dtype: (a if dtype.kind in "bc" else a.real).astype(dtype),
    lambda y, a: [1],
    simplify=lambda a, dtype: a if a.dtype == dtype else None,
)
stop_gradient = Elementwise("stop_gradient", lambda a: a)
# Has the value of its first operand and the derivative of its second.
straight_through = Elementwise("straight_through", None, lambda y, value, carrier: (None, 1))
iteration = Elementwise("iteration")  # marks the index of a parallel loop, and equals it
likely = Elementwise("likely", lambda a: a)  # equals a condition, and says that it nearly always holds
direction = Elementwise("direction", lambda a: a)  # marks the number of a column or row of a Jacobian, and equals it
fma = Elementwise("fma", None, lambda y, a, b, c: (b, a, 1))

bits_of = _Bits("bits_of")  # of a float64
bitwise_and: Elementwise = Elementwise("bitwise_and", np.bitwise_and, simplify=_simplify_logic(FALSE, TRUE))
bitwise_or: Elementwise = Elementwise("bitwise_or", np.bitwise_or, simplify=_simplify_logic(TRUE, FALSE))
bitwise_xor = Elementwise("bitwise_xor", np.bitwise_xor)
invert: Elementwise = Elementwise("invert", np.invert, simplify=lambda a: _undo(a, invert))
left_shift = Elementwise("left_shift", np.left_shift)
right_shift = Elementwise("right_shift", np.right_shift)

sqrt: Elementwise = _smooth("sqrt", lambda y, x: divide(0.5, y))
cbrt = _smooth("cbrt", lambda y, x: divide(1 / 3, _square(y)))
exp: Elementwise = _smooth("exp", lambda y, x: y)
exp2 = _smooth("exp2", lambda y, x: multiply(y, math.log(2)))
expm1 = _smooth("expm1", lambda y, x: exp(x))
log: Elementwise = _smooth("log", lambda y, x: divide(1, x))
log2 = _smooth("log2", lambda y, x: divide(1 / math.log(2), x))
log10 = _smooth("log10", lambda y, x: divide(1 / math.log(10), x))
log1p = _smooth("log1p", lambda y, x: divide(1, add(x, 1)))
sin: Elementwise = _smooth("sin", lambda y, x: cos(x))
cos: Elementwise = _smooth("cos", lambda y, x: negative(sin(x)))
tan = _smooth("tan", lambda y, x: add(_square(y), 1))
arcsin = _smooth("arcsin", lambda y, x: divide(1, sqrt(subtract(1, _square(x)))))
arccos = _smooth("arccos", lambda y, x: divide(-1, sqrt(subtract(1, _square(x)))))
arctan = _smooth("arctan", lambda y, x: divide(1, add(_square(x), 1)))
sinh: Elementwise = _smooth("sinh", lambda y, x: cosh(x))
cosh: Elementwise = _smooth("cosh", lambda y, x: sinh(x))
tanh = _smooth("tanh", lambda y, x: subtract(1, _square(y)))
arcsinh = _smooth("arcsinh", lambda y, x: divide(1, hypot(x, 1)))
arccosh = _smooth("arccosh", lambda y, x: divide(1, multiply(sqrt(subtract(x, 1)), sqrt(add(x, 1)))))
arctanh = _smooth("arctanh", lambda y, x: divide(1, subtract(1, _square(x))))
erf = _Erf("erf", None, lambda y, x: [multiply(exp(negative(_square(x))), 2 / math.sqrt(math.pi))], cost=COSTLY)
erfc = _smooth("erfc", lambda y, x: multiply(exp(negative(_square(x))), -2 / math.sqrt(math.pi)))
gamma = _smooth("gamma", lambda y, x: multiply(y, polygamma(0, x)))
lgamma = _smooth("lgamma", lambda y, x: polygamma(0, x))
polygamma: Elementwise = Elementwise("polygamma", None, lambda y, n, x: (None, polygamma(add(n, 1), x)), cost=COSTLY)
arctan2 = Elementwise("arctan2", None, _atan2_partials, cost=COSTLY)
hypot: Elementwise = _Hypot(
    "hypot", None, lambda y, a, b: (chain(a, divide(1, y)), chain(b, divide(1, y))), cost=COSTLY
)

# The costly functions that vector lanes can compute. The others are calls to the C library.
VECTORISED = (exp, expm1, log, log1p, tanh, sqrt, power)

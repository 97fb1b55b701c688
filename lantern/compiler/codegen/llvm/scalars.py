"""The instructions for each elementwise operation, with the meanings that csrc/include/lantern/scalar.h gives them.

What is too long to write out is a call to the runtime's own copy of that header's function.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lantern.compiler.codegen.llvm.emitter import Emitter, Operand, number, type_of
from lantern.compiler.codegen.llvm.lanes import Lanes
from lantern.compiler.ir.nodes import Op
from lantern.compiler.ir.types import BOOL
from lantern.compiler.ops import elementwise as ew

PURE = " nounwind willreturn memory(none)"

# For floats, integers and booleans.
_INSTRUCTIONS = {
    ew.add: ("fadd", "add", "or"),
    ew.accumulate: ("fadd", "add", "or"),
    ew.subtract: ("fsub", "sub", "xor"),
    ew.multiply: ("fmul", "mul", "and"),
    ew.divide: ("fdiv",),
    ew.bitwise_and: ("", "and", "and"),
    ew.bitwise_or: ("", "or", "or"),
    ew.bitwise_xor: ("", "xor", "xor"),
}
_ORDERINGS = {ew.less: "lt", ew.less_equal: "le", ew.greater: "gt", ew.greater_equal: "ge"}
_ROUNDINGS = {ew.floor: "floor", ew.ceil: "ceil", ew.trunc: "trunc", ew.rint: "rint"}
_INTRINSICS = {**_ROUNDINGS, ew.absolute: "fabs", ew.sqrt: "sqrt", ew.copysign: "copysign", ew.fma: "fma"}
_OVERFLOWS = {ew.add_overflows: "sadd", ew.subtract_overflows: "ssub", ew.multiply_overflows: "smul"}
_IDENTITIES = (ew.stop_gradient, ew.iteration, ew.straight_through, ew.likely)
_IN_LANES = (ew.exp, ew.expm1, ew.log, ew.tanh)


def elementwise(out: Emitter, op: Op, operands: list[Operand], in_lanes: bool, may_regroup: bool) -> Operand:
    primitive, dtype, (first, *others) = op.primitive, op.operands[-1].dtype, operands
    assert isinstance(primitive, ew.Elementwise)
    scalars = _Scalars(out, dtype, in_lanes)
    if primitive in _IDENTITIES or (primitive in _ROUNDINGS and dtype.kind != "f"):
        return first
    if primitive in _INSTRUCTIONS:
        name = _INSTRUCTIONS[primitive][0 if dtype.kind == "f" else 2 if dtype == BOOL else 1]
        return out.binary(f"{name} reassoc nsz" if may_regroup and name == "fadd" else name, *operands)
    if primitive in _ORDERINGS:
        return scalars.order(_ORDERINGS[primitive], *operands)
    if primitive in _INTRINSICS and dtype.kind == "f":
        return out.intrinsic(_INTRINSICS[primitive], *operands)
    if primitive in _OVERFLOWS:
        both = out.external("{i64, i1}", f"llvm.{_OVERFLOWS[primitive]}.with.overflow.i64", *operands)
        return out.get("i1", f"extractvalue {both}, 1")
    if primitive in _IN_LANES and in_lanes:
        return getattr(Lanes(out, first.type), primitive.name)(first)
    if primitive is ew.cast:
        return scalars.cast(first, op.result.dtype)
    written_out: Callable[..., Operand | None] = getattr(scalars, primitive.name, lambda *_: None)
    return written_out(first, *others) or scalars.library(primitive.name, operands, op.result.dtype)


class _Scalars:
    """A method that is named after a primitive computes it, or gives None to leave it to the library."""

    def __init__(self, out: Emitter, dtype: np.dtype, in_lanes: bool) -> None:
        self.out, self.dtype, self.in_lanes = out, dtype, in_lanes
        self.is_float, self.is_signed, self.type = dtype.kind == "f", dtype.kind == "i", type_of(dtype)
        self.zero = number(self.type, 0)

    def library(self, name: str, operands: list[Operand], result: np.dtype) -> Operand:
        """Its integers all come and go as 64 bits."""
        symbol = f"lantern_{name}_{self.dtype.kind}{self.dtype.itemsize}"
        if self.is_float:
            return self.out.external(self.type, symbol, *operands, attributes=PURE)
        wide = (self.out.convert("sext" if self.is_signed else "zext", x, "i64") for x in operands)
        return self.out.convert("trunc", self.out.external("i64", symbol, *wide, attributes=PURE), type_of(result))

    def order(self, test: str, a: Operand, b: Operand) -> Operand:
        return self.out.compare(("o" if self.is_float else "s" if self.is_signed else "u") + test, a, b)

    def equal(self, a: Operand, b: Operand) -> Operand:
        return self.out.compare("oeq" if self.is_float else "eq", a, b)

    def not_equal(self, a: Operand, b: Operand) -> Operand:
        return self.out.compare("une" if self.is_float else "ne", a, b)

    def select(self, condition: Operand, a: Operand, b: Operand) -> Operand:
        return self.out.select(condition, a, b)

    def negative(self, x: Operand) -> Operand:
        return self.out.get(x.type, f"fneg {x}") if self.is_float else self.out.subtract(self.zero, x)

    def bits_of(self, x: Operand) -> Operand:
        return self.out.convert("bitcast", x, "i64")

    def invert(self, x: Operand) -> Operand:
        return self.out.binary("xor", x, -1)

    def absolute(self, x: Operand) -> Operand:
        return self.select(self.order("lt", x, self.zero), self.negative(x), x)

    def sign(self, x: Operand) -> Operand:
        rest = self.select(self.equal(x, self.zero), self.zero, x)
        return self.out.select(
            self.order("gt", x, self.zero), 1, self.out.select(self.order("lt", x, self.zero), -1, rest)
        )

    def rectify(self, x: Operand) -> Operand:
        return self.select(self.order("le", x, self.zero), self.zero, x)

    def maximum(self, a: Operand, b: Operand, test: str = "gt") -> Operand:
        winner = self.select(self.order(test, a, b), a, b)
        return self.select(self.not_equal(a, a), a, winner) if self.is_float else winner

    def minimum(self, a: Operand, b: Operand) -> Operand:
        return self.maximum(a, b, "lt")

    def left_shift(self, x: Operand, count: Operand, how: str = "shl") -> Operand:
        fits = self.out.compare("ult", count, 8 * self.dtype.itemsize)
        past = self.out.binary(how, x, 8 * self.dtype.itemsize - 1) if how == "ashr" else self.zero
        return self.select(fits, self.out.binary(how, x, count), past)

    def right_shift(self, x: Operand, count: Operand) -> Operand:
        return self.left_shift(x, count, "ashr" if self.is_signed else "lshr")

    def floor_divide(self, a: Operand, b: Operand) -> Operand | None:
        return None if self.is_float else self._divide(a, b)[0]

    def remainder(self, a: Operand, b: Operand) -> Operand | None:
        return None if self.is_float else self._divide(a, b)[1]

    def _divide(self, a: Operand, b: Operand) -> tuple[Operand, Operand]:
        """The divisors that would trap, 0 and -1, give the product and no remainder."""
        out = self.out
        may_trap = out.compare("ule", out.add(b, 1), 1) if self.is_signed else self.equal(b, self.zero)
        divisor, kind = out.select(may_trap, 1, b), "s" if self.is_signed else "u"
        quotient, rest = out.binary(f"{kind}div", a, divisor), out.binary(f"{kind}rem", a, divisor)
        if self.is_signed:
            differ = self.order("lt", out.binary("xor", rest, b), self.zero)
            rounded_up = out.binary("and", self.not_equal(rest, self.zero), differ)
            quotient = self.select(rounded_up, out.subtract(quotient, 1), quotient)
            rest = self.select(rounded_up, out.add(rest, b), rest)
        return self.select(may_trap, out.multiply(a, b), quotient), rest

    def chain(self, a: Operand, b: Operand) -> Operand:
        product = self.out.multiply(a, b)
        if self.in_lanes:
            return self.select(self._either_is_zero(a, b), self.zero, product)
        return self._unless_zero_met_infinity(product, a, b, self.zero)

    def chain_add(self, a: Operand, b: Operand, c: Operand) -> Operand:
        return self._unless_zero_met_infinity(self.out.intrinsic("fmuladd", a, b, c), a, b, c)

    def _either_is_zero(self, a: Operand, b: Operand) -> Operand:
        return self.out.binary("or", self.equal(a, self.zero), self.equal(b, self.zero))

    def _unless_zero_met_infinity(self, result: Operand, a: Operand, b: Operand, instead: Operand) -> Operand:
        out = self.out
        with out.when(self.not_equal(result, result), is_rare=True) as usual:
            out.keep_branch()
            mended, rare = self.select(self._either_is_zero(a, b), instead, result), out.label
        return out.merge((result, usual), (mended, rare))

    def cast(self, x: Operand, dtype: np.dtype) -> Operand:
        out, type = self.out, type_of(dtype)
        if dtype == BOOL:
            return self.not_equal(x, self.zero)
        if dtype.kind != "f":
            return self._truncated(x, dtype) if self.is_float else self._resized(x, type)
        if self.is_float:
            return out.convert("fpext" if type == "double" else "fptrunc", x, type)
        return out.convert("sitofp" if self.is_signed else "uitofp", x, type)

    def _resized(self, x: Operand, type: str) -> Operand:
        is_narrower = int(type[1:]) < int(x.type[1:])
        return self.out.convert("trunc" if is_narrower else "sext" if self.is_signed else "zext", x, type)

    def _truncated(self, x: Operand, dtype: np.dtype) -> Operand:
        out, bits = self.out, 32 if np.can_cast(dtype, np.int32) else 64
        fits = out.compare("olt", out.intrinsic("fabs", x), 2.0 ** (bits - 1))
        whole = self.select(fits, out.convert("fptosi", x, f"i{bits}"), number(f"i{bits}", 2 ** (bits - 1)))
        if dtype == np.uint64:
            high = self.select(out.compare("olt", x, 2.0**64), out.convert("fptoui", x, "i64"), number("i64", 0))
            whole = self.select(out.compare("oge", x, 2.0**63), high, whole)
        return self._resized(whole, type_of(dtype))

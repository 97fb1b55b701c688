"""The branch-free functions of csrc/include/lantern/lanes.h, step for step and with its constants.

They are written out in each loop, since a call would keep LLVM from vectorising it. That header explains the steps.
Its `power`, `log1p`, `sin` and `cos` are not here: those stay calls to the C library.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from lantern._runtime import lane_format
from lantern.compiler.codegen.llvm.emitter import Emitter, Like, Operand, number


class Lanes:
    def __init__(self, out: Emitter, type: str) -> None:
        self.out, self.type, self.integer = out, type, "i32" if type == "float" else "i64"
        self.constants, self.exp_series, self.log_series = lane_format(type == "double")
        self.bias, self.fraction_bits = int(self.constants["bias"]), int(self.constants["fraction_bits"])

    def exp(self, x: Operand) -> Operand:
        out = self.out
        exponent, excess = self._split(self._clamped(x, "exp_underflowed"), 2 * self.bias)
        half = out.binary("lshr", exponent, 1)
        scale = self._power_of_two(half)
        return out.multiply(self._fma(excess, scale, scale), self._power_of_two(out.subtract(exponent, half)))

    def expm1(self, x: Operand) -> Operand:
        out = self.out
        exponent, excess = self._split(self._clamped(x, "exp_negligible"), self.bias - 1)
        scale = self._power_of_two(exponent)
        half = self._fma(excess, scale, out.subtract(scale, 0.5))
        is_tiny = out.compare("olt", out.intrinsic("fabs", x), self.constants["epsilon"] / 4)
        return out.select(is_tiny, x, out.add(half, half))

    def tanh(self, x: Operand) -> Operand:
        out = self.out
        argument = self._limited("olt", out.multiply(out.intrinsic("fabs", x), -2), "exp_negligible")
        exponent, excess = self._split(argument, self.bias)
        scale = self._power_of_two(exponent)
        above, below = (self._fma(excess, scale, out.add(scale, one)) for one in (-1, 1))
        return out.intrinsic("copysign", out.binary("fdiv", above, below), x)

    def log(self, x: Operand) -> Operand:
        out, whole = self.out, 1 / self.constants["epsilon"]
        is_subnormal = out.compare("olt", x, self.constants["least_normal"])
        normal = out.multiply(x, out.select(is_subnormal, whole, self._number(1)))
        root_half = self._bits(self._number(math.sqrt(0.5)))
        shifted = out.add(self._bits(normal), out.subtract(self._bits(self._number(1)), root_half))
        f = out.subtract(self._float(out.add(out.binary("and", shifted, 2**self.fraction_bits - 1), root_half)), 1)
        biased = out.binary("or", out.binary("lshr", shifted, self.fraction_bits), self._bits(self._number(whole)))
        offset = out.select(is_subnormal, whole + self.bias + self.fraction_bits, self._number(whole + self.bias))
        n = out.subtract(self._float(biased), offset)
        s = out.binary("fdiv", f, out.add(f, 2))
        square = out.multiply(s, s)
        series = self._polynomial(self.log_series, square, out.multiply(square, square))
        correction = self._fma(series, square, out.get(self.type, f"fneg {f}"))
        low = self._fma(s, correction, out.multiply(n, self.constants["ln2_low"]))
        result = out.add(self._fma(n, self.constants["ln2_high"], f), low)
        special = out.select(out.compare("oeq", x, 0), -math.inf, out.select(out.compare("olt", x, 0), math.nan, x))
        return out.select(out.binary("and", out.compare("ogt", x, 0), out.compare("olt", x, math.inf)), result, special)

    def _number(self, value: float) -> Operand:
        return number(self.type, value)

    def _bits(self, x: Operand) -> Operand:
        return self.out.convert("bitcast", x, self.integer)

    def _float(self, bits: Operand) -> Operand:
        return self.out.convert("bitcast", bits, self.type)

    def _fma(self, a: Operand, b: Like, c: Like) -> Operand:
        return self.out.intrinsic("fmuladd", a, b, c)

    def _power_of_two(self, biased: Operand) -> Operand:
        return self._float(self.out.binary("shl", biased, self.fraction_bits))

    def _limited(self, is_past: str, x: Operand, limit: str) -> Operand:
        return self.out.select(self.out.compare(is_past, x, self.constants[limit]), self.constants[limit], x)

    def _clamped(self, x: Operand, least: str) -> Operand:
        return self._limited("olt", self._limited("ogt", x, "exp_overflowed"), least)

    def _polynomial(self, coefficients: Sequence[float], x: Operand, square: Operand) -> Operand:
        if len(coefficients) == 1:
            return self._number(coefficients[0])
        pair = self._fma(x, coefficients[1], coefficients[0])
        return self._fma(self._polynomial(coefficients[2:], x, square), square, pair) if coefficients[2:] else pair

    def _split(self, x: Operand, offset: int) -> tuple[Operand, Operand]:
        rounder = 1.5 / self.constants["epsilon"] + offset
        rounded = self._fma(x, 1 / math.log(2), rounder)
        n = self.out.subtract(rounded, rounder)
        r = self._fma(n, -self.constants["ln2_low"], self._fma(n, -self.constants["ln2_high"], x))
        square = self.out.multiply(r, r)
        return self._bits(rounded), self._fma(self._polynomial(self.exp_series, r, square), square, r)

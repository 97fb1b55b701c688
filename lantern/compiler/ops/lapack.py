"""LAPACK's routines, on each matrix of a stack. csrc/runtime/lapack.h describes their flat operands and result."""

from __future__ import annotations

from enum import IntFlag
from typing import NamedTuple

from lantern.compiler.ir.nodes import Op, Value
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.rules import Push, Sweep, emit_like
from lantern.compiler.ops.tuned import Tuned


class Flag(IntFlag):
    VECTORS, FULL, UPPER, ADJOINT, SUBSET = 1, 2, 4, 8, 16


class Settings(NamedTuple):
    matrices: Value
    rows: Value
    columns: Value
    sides: Value
    is_complex: Value
    flags: Value
    first: Value
    last: Value


class _Routine(Tuned):
    """It has no derivative, so staging detaches its operands, and gives its results theirs by refinement."""

    works_on_images = False

    def __init__(self, name: str) -> None:
        super().__init__(name, 3, rank=1)


class _Substitution(_Routine):
    """A solution by the constant factors `a`, which is linear in `b`."""

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if (adjoint := sweep.take(op.result)) is not None:
            (a, b, c), sizes, given = self.parts(op.operands)
            settings = Settings(*given)
            flags = ew.bitwise_xor(settings.flags, int(Flag.ADJOINT))
            sweep.add(b, self(a, adjoint, c, *sizes, *settings._replace(flags=flags)))

    def tangent(self, op: Op, push: Push) -> Value | None:
        a, b, *others = op.operands
        return (slope := push.tangent(b)) and emit_like(op, a, slope, *others)


SYMMETRIC_DRIVERS = ("syev", "syevd", "syevr", "syevx", "sygv", "sygvd", "sygvx")
_FACTORISATIONS = ("gesv", "getrf", "potrf", "geqrf", "gesdd", "gelsd", "gees", "geev", *SYMMETRIC_DRIVERS)
ROUTINES = {name: _Routine(name) for name in _FACTORISATIONS} | {
    name: _Substitution(name) for name in ("getrs", "trtrs")
}

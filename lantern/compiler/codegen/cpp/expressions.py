"""The C++ expression for each operation that has no regions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lantern.compiler.codegen.cpp.spelling import Types, number_type
from lantern.compiler.ir.nodes import Op, Value, literal
from lantern.compiler.ir.types import BOOL, FLOAT, INT, has_count
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import alloc, overlap, read, rereads
from lantern.compiler.ops.ownership import is_in_frame
from lantern.compiler.ops.shadows import epoch, fork, shadow, snapshot
from lantern.compiler.ops.sizes import dim, stride
from lantern.compiler.ops.tables import field_of, get, identical, new_table, table_type
from lantern.compiler.ops.tape import mark_tape
from lantern.compiler.ops.views import reshape, view, window_of

ATOM, PREFIX, PRODUCT, SUM, LOOSE, LOGICAL = range(6)

_INFIX = {
    ew.add: ("+", SUM),
    ew.accumulate: ("+", SUM),
    ew.subtract: ("-", SUM),
    ew.multiply: ("*", PRODUCT),
    ew.divide: ("/", PRODUCT),
    ew.less: ("<", LOOSE),
    ew.less_equal: ("<=", LOOSE),
    ew.greater: (">", LOOSE),
    ew.greater_equal: (">=", LOOSE),
    ew.equal: ("==", LOOSE),
    ew.not_equal: ("!=", LOOSE),
    ew.bitwise_and: ("&", LOOSE),
    ew.bitwise_or: ("|", LOOSE),
    ew.bitwise_xor: ("^", LOOSE),
}


class Code(NamedTuple):
    text: str
    binding: int = ATOM

    def within(self, loosest: int) -> str:
        return self.text if self.binding <= loosest else f"({self.text})"


def infix(left: Code, symbol: str, right: Code, binding: int) -> Code:
    """Comparisons and bit operations always bracket one another, as compilers' warnings ask."""
    loosest = PREFIX if symbol in "&|^" else min(binding, SUM)
    return Code(f"{left.within(loosest)} {symbol} {right.within(min(loosest, binding - 1))}", binding)


class Expressions:
    def __init__(self, types: Types, code: Callable[[Value, bool], Code]) -> None:
        self.types, self.code = types, code
        self.lanes_forms: Sequence[ew.Elementwise] = ()  # the functions to take from lanes.h, which may round otherwise
        self.is_vectorised = False  # whether to spell the same values in ways that suit vector lanes
        self.plain_variables: set[Value] = set()  # arrays with no axes that are only read and written

    def plain(self, value: Value) -> Code:
        return self.code(value, False)

    def arguments(self, values: Sequence[Value], *first: str) -> str:
        return ", ".join([*first, *(self.code(value, True).text for value in values)])

    def of(self, op: Op) -> Code:
        primitive, operands = op.primitive, op.operands
        if isinstance(primitive, ew.Elementwise):
            return self.elementwise(op)
        if primitive is read:
            element = self.element(operands[0], operands[1:])
            return Code(f"lt::lanes::truth({element})" if self.is_vectorised and op.result.dtype == BOOL else element)
        if primitive is get:
            return Code(self.cell(op))
        if primitive is view:
            return Code(self.view(op))
        if primitive in (dim, stride):
            return Code(
                f"{self.plain(operands[0]).text}.{'shape' if primitive is dim else 'strides'}[{dim.attrs(op).axis}]"
            )
        if primitive is identical:
            return Code(" == ".join(f"{self.plain(x).text}.owner" for x in operands), LOOSE)
        if primitive is epoch:
            return Code("++cx->epoch", PREFIX)
        return Code(self.library_call(op))

    def library_call(self, op: Op) -> str:
        primitive, operands = op.primitive, op.operands
        if primitive is alloc:
            function = f"{'zeros' if alloc.attrs(op).zeroed else 'empty'}<{number_type(op.result.dtype)}>"
            return f"lt::{function}({', '.join(['cx', *(self.plain(size).text for size in operands)])})"
        if primitive is new_table:
            row, rows = self.types.row(new_table.attrs(op).of), self.plain(operands[0]).text
            function = "table" if has_count(op.result.type) else "on_tape"
            return f"LANTERN_ROWS_IN_FRAME({row}, {rows})" if is_in_frame(op) else f"lt::{function}<{row}>(cx, {rows})"
        if primitive in (shadow, fork):
            return f"lt::{primitive.name}({self.arguments(operands, 'cx')}, {shadow.attrs(op).level})"
        if primitive in (snapshot, mark_tape):
            return f"lt::{primitive.name}({self.arguments(operands, 'cx')})"
        if primitive is reshape and reshape.attrs(op).strided:
            return f"lt::strided({self.arguments(operands)})"
        assert primitive in (reshape, overlap, rereads), f"{primitive} should have been lowered"
        return f"lt::{primitive.name}({self.arguments(operands)})"

    def elementwise(self, op: Op) -> Code:
        primitive, operands, dtype = op.primitive, op.operands, op.result.dtype
        if primitive in (ew.stop_gradient, ew.iteration):
            return self.code(operands[0], True)
        if primitive is ew.cast and self.is_vectorised and (operands[0].dtype, dtype) == (INT, FLOAT):
            return Code(f"lt::lanes::to_double({self.arguments(operands)})")
        if primitive is ew.cast:
            truncates = operands[0].dtype.kind == "f" and dtype.kind in "iu"
            function = f"lt::truncate<{number_type(dtype)}>" if truncates else f"static_cast<{number_type(dtype)}>"
            return Code(f"{function}({self.arguments(operands)})")
        if primitive in (ew.bitwise_and, ew.bitwise_or) and dtype == BOOL and not self.is_vectorised:
            return Code(f" {_INFIX[primitive][0] * 2} ".join(self.plain(x).within(LOOSE) for x in operands), LOGICAL)
        if primitive not in (*_INFIX, ew.negative, ew.invert):
            space = "lt::lanes" if primitive in self.lanes_forms else "lt"
            return Code(f"{space}::{primitive.name}({self.arguments(operands)})")
        # Bare literals alone would be computed as `int`.
        first = self.code(operands[0], all(literal(x) is not None for x in operands))
        if primitive is ew.add and dtype == INT and -(2**63) < (literal(operands[1]) or 0) < 0:
            return infix(first, "-", Code(str(-literal(operands[1]))), SUM)
        if primitive in _INFIX:
            symbol, binding = _INFIX[primitive]
            code = infix(first, symbol, self.plain(operands[1]), binding)
        else:
            symbol = "-" if primitive is ew.negative else "!" if dtype == BOOL else "~"
            code = Code(symbol + first.within(ATOM), PREFIX)
        # C++ computes narrow integers, and the bit operations of booleans, as `int`.
        widened = dtype.kind != "f" and dtype.itemsize < 4 and not (primitive.predicate or code.text[0] == "!")
        return Code(f"{number_type(dtype)}({code.text})") if widened else code

    def stride(self, array: Value, axis: int) -> Code:
        known = array.layout.strides[axis]
        return (
            Code(f"{self.plain(array).text}.strides[{axis}]")
            if known is None
            else Code(str(known), PREFIX * (known < 0))
        )

    def offset(self, array: Value, steps: Sequence[tuple[int, Value]]) -> Code:
        """The distance covered by so many steps along each of some axes."""
        fixed, total = 0, None
        for axis, count in steps:
            assert count.dtype == INT
            known = array.layout.strides[axis]
            if literal(count) is not None and (known is not None or literal(count) == 0):
                fixed += literal(count) * (known or 0)
                continue
            term = self.stride(array, axis) if literal(count) == 1 else self.plain(count)
            if known != 1 and literal(count) != 1:
                term = infix(term, "*", self.stride(array, axis), PRODUCT)
            total = term if total is None else infix(total, "+", term, SUM)
        if total is None:
            return Code(str(fixed), PREFIX * (fixed < 0))
        return infix(total, "+", Code(str(fixed)), SUM) if fixed else total

    def element(self, array: Value, index: Sequence[Value]) -> str:
        if array in self.plain_variables:
            return self.plain(array).text
        return f"{self.plain(array).text}.data[{self.offset(array, list(enumerate(index))).text}]"

    def cell(self, op: Op) -> str:
        table, row = op.operands[:2]
        return f"{self.plain(table).text}[{self.plain(row).text}].{self.types.field(table_type(table), field_of(op))}"

    def view(self, op: Op) -> str:
        base, window = op.operands[0], window_of(op)
        name, start = self.plain(base).text, self.offset(base, list(enumerate(window.starts)))
        parts = [f"{name}.owner", f"{name}.data" + ("" if start.text == "0" else f" + {start.within(PRODUCT)}")]
        if window.sizes:
            steps = [
                [(walk.along, walk.step) for walk in window.walks if walk.axis == axis]
                for axis in range(op.result.rank)
            ]
            parts.append("{" + ", ".join(self.plain(size).text for size in window.sizes) + "}")
            parts.append("{" + ", ".join(self.offset(base, each).text for each in steps) + "}")
        return "{" + ", ".join(parts) + "}"

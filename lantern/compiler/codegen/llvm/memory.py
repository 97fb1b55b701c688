"""Arrays and tables, their reference counts and their shadows: csrc/include/lantern/memory.h, as instructions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence

from lantern._runtime import BLOCK_OFFSETS, KERNELS
from lantern.compiler.codegen.llvm.emitter import NULL, Operand, listed, long, number, type_of
from lantern.compiler.codegen.llvm.frames import Frame, Parts, slots_of
from lantern.compiler.codegen.llvm.scalars import PURE
from lantern.compiler.codegen.rows import Rows
from lantern.compiler.ir.nodes import Op, Value
from lantern.compiler.ir.types import Array, has_count, known_size
from lantern.compiler.ops import host, memory, ownership, products, shadows, tables, tape, tuned, views
from lantern.compiler.ops import sizes as size_ops

_FIRST_SIZE = 2  # among the parts of an array


class Memory:
    """Each method gives the parts of its operation's result, if it has one."""

    def __init__(self, out: Frame, rows: Rows, has_threads: bool) -> None:
        self.out, self.rows, self.has_threads = out, rows, has_threads

    def sizes(self, array: Value) -> Parts:
        return self.out.parts(array)[_FIRST_SIZE : _FIRST_SIZE + array.rank]

    def strides(self, array: Value) -> Parts:
        return self.out.parts(array)[_FIRST_SIZE + array.rank :]

    def offset(self, array: Value, steps: Iterable[tuple[int, Value]]) -> Operand:
        strides = self.strides(array)
        terms = [self.out.multiply(self.out.scalar(count), strides[axis]) for axis, count in steps]
        return functools.reduce(self.out.add, terms) if terms else long(0)

    def address(self, array: Value, index: Sequence[Value]) -> Operand:
        return self.out.advance(self.out.parts(array)[1], self.offset(array, enumerate(index)), _unit(array))

    def read(self, op: Op) -> Parts:
        array, *index = op.operands
        return [self.out.load(type_of(array.dtype), self.address(array, index), _unit(array))]

    def write(self, op: Op) -> None:
        array, value, *index = op.operands
        address, x = self.address(array, index), self.out.scalar(value)
        if memory.is_addition(op):
            old = self.out.load(x.type, address, _unit(array))
            x = self.out.binary("or", old, x) if x.type == "i1" else self.out.add(old, x)
        self.out.store(x, address, _unit(array))

    def view(self, op: Op) -> Parts:
        base, window = op.operands[0], views.window_of(op)
        strides = [
            self.offset(base, ((walk.along, walk.step) for walk in window.walks if walk.axis == axis))
            for axis in range(op.result.rank)
        ]
        return [self.out.scalar(base), self.address(base, window.starts), *map(self.out.scalar, window.sizes), *strides]

    def reshape(self, op: Op) -> Parts:
        owner, data = self.out.parts(op.operands[0])[:_FIRST_SIZE]
        given = list(map(self.out.scalar, op.operands[1:]))
        return [owner, data, *given] if views.reshape.attrs(op).strided else self.out.dense(owner, data, given)

    def dim(self, op: Op) -> Parts:
        return [self.sizes(op.operands[0])[size_ops.dim.attrs(op).axis]]

    def stride(self, op: Op) -> Parts:
        return [self.strides(op.operands[0])[size_ops.dim.attrs(op).axis]]

    def alloc(self, op: Op) -> Parts:
        out, sizes, itemsize = self.out, list(map(self.out.scalar, op.operands)), op.result.dtype.itemsize
        if not ownership.is_in_frame(op):
            owner = self._allocate(itemsize, sizes, memory.alloc.attrs(op).zeroed)
            return out.dense(owner, self._contents(owner), sizes)
        size = (known_size(op.result.shape) or 0) * itemsize
        data = out.temporary(size, 16)
        if memory.alloc.attrs(op).zeroed or not sizes:
            out.clear(data, size)
        return out.dense(NULL, data, sizes)

    def _allocate(self, unit: int, counts: Sequence[Operand], zeroed: bool) -> Operand:
        return self.out.service("allocate", self._bytes(unit, counts), number("i1", zeroed), result="ptr")

    def _bytes(self, unit: int, counts: Sequence[Operand]) -> Operand:
        """A count too large to hold comes out negative, which the runtime refuses."""
        out, size, overflows = self.out, long(unit), number("i1", False)
        for count in counts:
            both = out.external("{i64, i1}", "llvm.smul.with.overflow.i64", size, count)
            size = out.get("i64", f"extractvalue {both}, 0")
            overflows = out.binary("or", overflows, out.get("i1", f"extractvalue {both}, 1"))
        return out.select(overflows, -1, size)

    def _contents(self, owner: Operand) -> Operand:
        return self.out.advance(owner, BLOCK_OFFSETS["contents"], "i8")

    def table(self, op: Op) -> Parts:
        out, row, count = self.out, self.rows.of(tables.new_table.attrs(op).of), self.out.scalar(op.operands[0])
        if ownership.is_in_frame(op):  # it has no header, and nothing looks for one
            return [
                out.advance(out.get("ptr", f"alloca [{row.width} x i64], {count}"), -BLOCK_OFFSETS["contents"], "i8")
            ]
        if not has_count(op.result.type):
            return [out.advance(self._take_tape(self._bytes(8 * row.width, [count])), -BLOCK_OFFSETS["contents"], "i8")]
        owner = self._allocate(8 * row.width, [count], bool(row.references))
        layout = out.module.data(f"constant [{len(row.layout)} x i64] [{listed(list(map(long, row.layout)))}]")
        out.store(layout, out.advance(owner, BLOCK_OFFSETS["row"], "i8"), "header")
        return [owner]

    def _take_tape(self, size: Operand) -> Operand:
        out, top = self.out, self.out.context_field("tape_top")
        room = out.subtract(self._tape_address("tape_end"), self._tape_address("tape_top"))
        with out.when(out.compare("uge", size, room), is_rare=True):
            out.service("extend_tape", size)
        start = out.load("ptr", top, "context")
        out.store(out.advance(start, size, "i8"), top, "context")
        return start

    def _tape_address(self, field: str) -> Operand:
        return self.out.convert("ptrtoint", self.out.load("ptr", self.out.context_field(field), "context"), "i64")

    def mark_tape(self, op: Op) -> Parts:
        return [self._tape_address("tape_top")]

    def rewind_tape(self, op: Op) -> None:
        self.out.service("rewind_tape", self.out.scalar(op.operands[0]))

    def lap(self, op: Op) -> None:
        self.out.service("lap", self.out.scalar(op.operands[0]))

    def _cell(self, op: Op) -> Operand:
        table, index = op.operands[:2]
        row = self.rows.of(tables.table_type(table))
        start = self.out.advance(self._contents(self.out.scalar(table)), self.out.scalar(index), f"[{row.width} x i64]")
        return self.out.advance(start, row.offsets[tables.field_of(op)])

    def get(self, op: Op) -> Parts:
        return self.unpack(op.result, self._cell(op), "cell")

    def unpack(self, value: Value, words: Operand, kind: str) -> Parts:
        return [
            self.out.load(slot, self.out.advance(words, word), kind) if isinstance(slot, str) else slot
            for word, slot in enumerate(slots_of(value.type))
        ]

    def put(self, op: Op) -> None:
        out, cell, table, x = self.out, self._cell(op), tables.table_type(op.operands[0]), op.operands[2]
        if has_count(x.type):
            self._retain(out.scalar(x))
            self._release(out.load("ptr", cell, "cell"))
        slots = slots_of(table.fields[tables.field_of(op)][1])
        for word, part in enumerate(out.parts(x)):
            if isinstance(slots[word], str) or not table.write_once:  # Python reads the others whole
                out.store(part, out.advance(cell, word), "cell")

    def identical(self, op: Op) -> Parts:
        return [self.out.compare("eq", *map(self.out.scalar, op.operands))]

    def retain(self, op: Op) -> None:
        self._retain(self.out.scalar(op.operands[0]))

    def release(self, op: Op) -> None:
        self._release(self.out.scalar(op.operands[0]))

    def _retain(self, owner: Operand) -> None:
        with self.out.when(self.out.compare("ne", owner, NULL)):
            self._count(owner, 1)

    def _release(self, owner: Operand) -> None:
        out = self.out
        with out.when(out.compare("ne", owner, NULL)), out.when(out.compare("eq", self._count(owner, -1), 0)):
            out.service("destroy", owner)

    def _count(self, owner: Operand, change: int) -> Operand:
        out, references = self.out, self.out.advance(owner, BLOCK_OFFSETS["references"], "i8")
        if self.has_threads:
            return out.add(out.get("i64", f"atomicrmw add {references}, {long(change)} monotonic"), change)
        out.store(count := out.add(out.load("i64", references, "header"), change), references, "header")
        return count

    def epoch(self, op: Op) -> Parts:
        field = self.out.context_field("epoch")
        self.out.store(epoch := self.out.add(self.out.load("i64", field, "context"), 1), field, "context")
        return [epoch]

    def _unless_null(self, owner: Operand, service: str, *arguments: Operand) -> Operand:
        with self.out.when(self.out.compare("ne", owner, NULL)) as skipped:
            found, called = self.out.service(service, owner, *arguments, result="ptr"), self.out.label
        return self.out.merge((NULL, skipped), (found, called))

    def shadow(self, op: Op) -> Parts:
        out, (owner, *rest) = self.out, self.out.parts(op.operands[0])
        level, distance = number("i32", shadows.shadow.attrs(op).level.number), out.words([long(0)])
        shadow = self._unless_null(owner, "shadow", out.scalar(op.operands[1]), level, distance)
        return [shadow, out.advance(rest[0], out.load("i64", distance, "words"), "i8"), *rest[1:]] if rest else [shadow]

    def snapshot(self, op: Op) -> Parts:
        return [self._unless_null(self.out.scalar(op.operands[0]), "snapshot")]

    def fork(self, op: Op) -> Parts:
        out, (owner, *rest) = self.out, self.out.parts(op.operands[0])
        begin, end = self._extent(op.operands[0])
        start, level = out.convert("inttoptr", begin, "ptr"), number("i32", shadows.shadow.attrs(op).level.number)
        return [out.service("fork", owner, start, out.subtract(end, begin), level, result="ptr"), *rest]

    def _extent(self, array: Value) -> tuple[Operand, Operand]:
        out, itemsize = self.out, array.dtype.itemsize
        data = out.convert("ptrtoint", out.parts(array)[1], "i64")
        begin, end, is_empty = data, out.add(data, itemsize), number("i1", False)
        for size, stride in zip(self.sizes(array), self.strides(array), strict=True):
            reach = out.multiply(out.multiply(out.subtract(size, 1), stride), itemsize)
            begin, end = out.add(begin, out.intrinsic("smin", reach, 0)), out.add(end, out.intrinsic("smax", reach, 0))
            is_empty = out.binary("or", is_empty, out.compare("eq", size, 0))
        return out.select(is_empty, data, begin), out.select(is_empty, data, end)

    def overlap(self, op: Op) -> Parts:
        begins, ends = zip(*map(self._extent, op.operands), strict=True)
        return [self.out.compare("ult", self.out.intrinsic("umax", *begins), self.out.intrinsic("umin", *ends))]

    def rereads(self, op: Op) -> Parts:
        out, (target, source) = self.out, op.operands
        in_bytes = [out.multiply(self.strides(x)[0], x.dtype.itemsize) for x in op.operands]
        given = out.parts(target)[1], out.parts(source)[1], self.sizes(target)[0], *in_bytes
        return [out.compare("ne", out.external("i64", "lantern_rereads", *given, attributes=PURE), 0)]

    def product(self, op: Op) -> None:
        out, (result, *factors), attrs = self.out, op.operands, products.gemm.attrs(op)

        def matrix(x: Value) -> Operand:
            column = [long(1)] * (2 - x.rank)
            return out.words([out.parts(x)[1], *self.sizes(x), *column, *self.strides(x), *column])

        service = "multiply_floats" if result.dtype.itemsize == 4 else "multiply_doubles"
        manner = [number("i1", flag) for flag in (attrs.add, attrs.chained, attrs.shared)]
        out.service(service, out.parts(result)[1], *map(matrix, factors), *manner)

    def run_kernel(self, op: Op) -> None:
        out, operands, (name, strided) = self.out, list[Operand](), tuned.run_kernel.attrs(op)
        for position, x in enumerate(op.operands):
            parts, is_dense = out.parts(x), isinstance(x.type, Array) and not (strided and position)
            operands += out.dense(parts[0], parts[1], self.sizes(x)) if is_dense else parts
        kernel = number("i32", KERNELS[name])
        is_double = number("i1", op.operands[0].dtype.itemsize == 8)
        out.service("tuned_kernel", kernel, is_double, out.words(operands))


def _unit(array: Value) -> str:
    return type_of(array.dtype) if array.dtype.itemsize > 1 else "i8"


RULES: dict[object, Callable[[Memory, Op], Parts | None]] = {
    memory.read: Memory.read,
    memory.write: Memory.write,
    memory.alloc: Memory.alloc,
    memory.overlap: Memory.overlap,
    memory.rereads: Memory.rereads,
    views.view: Memory.view,
    views.reshape: Memory.reshape,
    size_ops.dim: Memory.dim,
    size_ops.stride: Memory.stride,
    tables.new_table: Memory.table,
    tables.get: Memory.get,
    tables.put: Memory.put,
    tables.identical: Memory.identical,
    tape.mark_tape: Memory.mark_tape,
    tape.rewind_tape: Memory.rewind_tape,
    ownership.retain: Memory.retain,
    ownership.release: Memory.release,
    shadows.epoch: Memory.epoch,
    shadows.shadow: Memory.shadow,
    shadows.fork: Memory.fork,
    shadows.snapshot: Memory.snapshot,
    products.matvec: Memory.product,
    products.gemm: Memory.product,
    tuned.run_kernel: Memory.run_kernel,
    host.lap: Memory.lap,
}

"""Whether the iterations of a plain loop may run in any order, and how to take out of it the part that may not."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from lantern.compiler.analysis.aliases import Cells
from lantern.compiler.analysis.dependence import Dependences, Loop
from lantern.compiler.ir.builder import Builder, append, current, named
from lantern.compiler.ir.nodes import (
    Block,
    Op,
    Program,
    Value,
    defined_in,
    free_values,
    fresh_like,
    inputs_of,
    substitute,
    walk,
)
from lantern.compiler.ir.types import Array, Function, Table, is_scalar
from lantern.compiler.lower.outlining import closed_functions
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.host import check, fill, send
from lantern.compiler.ops.memory import alloc, is_addition, read, write
from lantern.compiler.ops.products import gemm, matvec
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.searches import is_search
from lantern.compiler.ops.shadows import epoch, fork, shadow, snapshot
from lantern.compiler.ops.tables import put, table_type
from lantern.compiler.ops.tuned import run_kernel

MOST_ACCESSES = 400  # in a loop that is looked into
_ONE_AT_A_TIME = (send, fill, epoch, shadow, fork, snapshot, parallel, run_kernel)


def runs_one_at_a_time(op: Op) -> bool:
    return op.primitive in _ONE_AT_A_TIME and not is_search(op)


class Independence:
    def __init__(self, program: Program) -> None:
        self.dependences, self.closed = Dependences(program), closed_functions(program)
        self.visible = self.dependences.aliases.visible()

    def can_leave_its_context(self, op: Op) -> bool:
        """Whether an iteration can run in a helper of the call. A closure from outside holds its maker's context."""
        if any(isinstance(x.type, Function) and x.op not in self.closed for x in free_values(op.blocks[0])):
            return False
        ops = [*walk(op.blocks[0]), *walk(self.dependences.callees(Loop(op)))]
        return not any(map(runs_one_at_a_time, ops))

    def shared_sums(self, op: Op) -> list[Value] | None:
        """The buffers that the iterations all add to, or None if they meet in any other way."""
        (body,), analysed, aliases = op.blocks, Loop(op), self.dependences.aliases
        outside = free_values(body)
        if not self.can_leave_its_context(op):
            return None
        ops = [*walk(body), *walk(self.dependences.callees(analysed))]
        # An iteration can reach an array from outside only through one of these.
        shared = {aliases.of(x) for x in outside if isinstance(x.type, Array)}
        shared |= aliases.behind(x for x in outside if isinstance(x.type, Table) and _is_looked_into(x, ops))
        shared |= {
            memory for memory in aliases.behind(outside) if isinstance(memory, Cells) and not memory.table.write_once
        }
        accesses = {x: own for x, own in self.dependences.accesses_in(analysed).items() if x.memory in shared}
        accesses = {
            x: own for x, own in accesses.items() if not (isinstance(x.memory, Cells) and x.memory.table.write_once)
        }
        # After an error, the caller must see what the earlier iterations wrote, and nothing of the later ones.
        may_fail = any(op.primitive is check for op in ops)
        if len(accesses) > MOST_ACCESSES or (may_fail and any(x.writes and x.memory in self.visible for x in accesses)):
            return None
        contested = {a.memory for a, _ in self.dependences.carried(analysed, accesses)}
        sums: dict[Value, None] = {}
        for access, own in accesses.items():
            if access.memory in contested:
                if not (access.writes and access.subscripts and all(map(_only_adds, own))):
                    return None
                sums[access.subscripts[-1][0]] = None
        can_be_copied = all(x not in analysed.varying and x.layout.contiguous and x.dtype.kind == "f" for x in sums)
        return list(sums) if can_be_copied else None


def _is_looked_into(table: Value, ops: Iterable[Op]) -> bool:
    """A forward loop only fills its table."""
    return any(table in op.operands[op.primitive is put :] for op in ops) or not table_type(table).write_once


def _only_adds(op: Op) -> bool:
    return is_addition(op) or (op.primitive in (gemm, matvec) and gemm.attrs(op).add)


def recurrence_of(body: Block) -> list[Op] | None:
    """The operations that depend on what the loop carries, if they only do a little arithmetic and save numbers."""
    late, found = set(body.params[1:]), []
    for op in body.ops if late else ():
        if not late.isdisjoint(inputs_of(op)):
            is_cheap = isinstance(op.primitive, ew.Elementwise) and op.primitive.cost < ew.COSTLY
            is_saving = op.primitive is put and table_type(op.operands[0]).write_once
            if not (is_cheap or (is_saving and op.operands[0] not in defined_in(body))):
                return None
            late.update(op.results)
            found.append(op)
    return found if all(is_scalar(x.type) for x in late) else None


class Terms:
    """Parts a loop in two: iterations that carry nothing and store terms, and its recurrence on those terms."""

    def __init__(self, op: Op, recurrence: list[Op], count: Value) -> None:
        self.op, self.recurrence, (body,) = op, recurrence, op.blocks
        late = {*body.params, *(x for each in recurrence for x in each.results)}
        wanted = dict.fromkeys([*(x for each in recurrence for x in each.operands), *body.outputs])
        early = set(defined_in(body)) - late
        self.arrays = {x: named(alloc(count, dtype=x.dtype, zeroed=False), x.name) for x in wanted if x in early}

    def compute(self, index: Value, start: Value, changes: Mapping[Value, Value]) -> None:
        """Emits one iteration. Terms are stored from that of index `start` on."""
        (body,) = self.op.blocks
        part = Block([], [op for op in body.ops if op not in self.recurrence])
        substitute(part, {body.params[0]: named(index, body.params[0].name), **changes})
        current().block.ops += part.ops
        for x, array in self.arrays.items():
            write(array, x, ew.subtract(index, start))

    def combine(self, start: Value) -> None:
        """Emits the loop itself, with only its recurrence left in it."""
        (body,), index = self.op.blocks, self.op.blocks[0].params[0]
        (row,) = body.params[:1] = fresh_like([index])
        with Builder(Block()) as loads:
            loaded = {x: read(array, row) for x, array in self.arrays.items()} | {index: ew.add(start, row)}
        body.ops = loads.block.ops + self.recurrence
        substitute(body, loaded)
        append(self.op)

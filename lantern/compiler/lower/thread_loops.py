"""Shares a user's loop, or its backward twin, among threads if its iterations are independent and its work is large.

Two kinds of dependence are allowed, and with neither does a result depend on the number of threads:

- What the loop carries, such as a sum, is computed afterwards and in order, from the terms that the iterations stored.
- An array that all iterations only add to, such as a parameter's gradient, has a copy for each task but the first. The
  copies are added in order, and their number depends only on sizes.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from lantern.compiler.analysis.aliases import Cells
from lantern.compiler.analysis.dependence import Dependences, Loop
from lantern.compiler.ir.builder import Builder, append, current, located, named, region
from lantern.compiler.ir.nodes import (
    ONE,
    TRUE,
    ZERO,
    Block,
    Op,
    Program,
    Value,
    defined_in,
    free_values,
    fresh_like,
    inputs_of,
    literal,
    substitute,
    uses_in,
    walk,
)
from lantern.compiler.ir.types import INT, Array, Function, Table, Tensor, is_scalar, known_size
from lantern.compiler.lower.outlining import closed_functions
from lantern.compiler.lower.polls import work_of
from lantern.compiler.lower.work import LEAST_FOR_THREADS, estimate_work
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import (
    UNREACHED_LIMIT,
    call,
    define,
    if_,
    is_chunk,
    is_counted,
    is_element_loop,
    loop,
    repeat,
)
from lantern.compiler.ops.element_loops import element_loop, for_each
from lantern.compiler.ops.host import check, fill, send
from lantern.compiler.ops.memory import alloc, is_addition, read, write
from lantern.compiler.ops.products import gemm, matvec
from lantern.compiler.ops.regions import ParallelAttrs, parallel
from lantern.compiler.ops.shadows import epoch, fork, shadow, snapshot
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.tables import put, table_type
from lantern.compiler.ops.tuned import run_kernel
from lantern.compiler.ops.views import product, root_of, with_root

MOST_TASKS, FEWEST_ITERATIONS = 128, 8  # with fewer iterations, the operations inside them use the threads better
WORK_PER_COPIED_ELEMENT = 64  # in each task, so that the copies cost little
ITERATIONS_PER_COPY = 100  # a copy that is larger than the work of so many is not worth compiling
LEAST_WORK_PER_TASK = LEAST_FOR_THREADS // 16
LONGEST_STRIP = 2**18  # of the iterations whose terms are in memory at once
MOST_ACCESSES = 400  # in a loop that is looked into
DEEPEST = 1  # of the loops and functions around it. Further in, it is likely to be short
_ONE_AT_A_TIME = (send, fill, epoch, shadow, fork, snapshot, parallel, run_kernel)


def thread_loops(program: Program) -> None:
    if any(map(_is_candidate, walk(program.body))):
        _Threader(program).visit(program.body, 0)


def _is_candidate(op: Op) -> bool:
    """A cheap innermost loop is left to `lanes` and `split_loops`."""
    if op.primitive is not loop or is_element_loop(op) or is_chunk(op) or not is_counted(op):
        return False
    kinds = {inner.primitive for inner in walk(op.blocks[0])}
    is_costly = any(isinstance(kind, ew.Elementwise) and kind.cost >= ew.COSTLY for kind in kinds)
    is_long = (literal(op.operands[0]) or FEWEST_ITERATIONS) >= FEWEST_ITERATIONS
    return is_long and kinds.isdisjoint(_ONE_AT_A_TIME) and (is_costly or bool(kinds & {loop, call, gemm, matvec}))


class _Threader:
    def __init__(self, program: Program) -> None:
        self.dependences, self.closed = Dependences(program), closed_functions(program)
        self.visible, self.used = self.dependences.aliases.visible(), set(uses_in(program.body))

    def visit(self, block: Block, depth: int) -> None:
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                with located(op.location):
                    if _is_candidate(op) and self.try_to_share(op):
                        continue
                inner_depth = depth + (op.primitive in (loop, define))
                if inner_depth <= DEEPEST and op.primitive is not parallel and not is_element_loop(op):
                    for inner in op.blocks:
                        self.visit(inner, inner_depth)
                append(op)

    def try_to_share(self, op: Op) -> bool:
        recurrence = _recurrence(op.blocks[0])
        if recurrence is None or (sums := self.shared_sums(Loop(op))) is None:
            return False
        each = sum(map(work_of, op.blocks[0].ops))
        if sum(known_size(x.shape) or 0 for x in sums) > ITERATIONS_PER_COPY * each:  # it touches little of them
            return False
        work, integers = estimate_work(op), self.dependences.integers
        if integers.most(integers.form(work)) < LEAST_FOR_THREADS:
            return False
        if len(op.results) > 1 and integers.most(integers.form(op.operands[0])) > LONGEST_STRIP:
            _share_in_strips(op, recurrence, sums, work)
        else:
            _share(op, recurrence, sums, work, ZERO)
        return True

    def shared_sums(self, analysed: Loop) -> list[Value] | None:
        """The buffers that the iterations all add to, or None if they meet in any other way."""
        (body,), aliases = analysed.op.blocks, self.dependences.aliases
        outside = free_values(body)
        if any(
            isinstance(x.type, Function) and x.op not in self.closed for x in outside
        ):  # it holds its maker's context
            return None
        ops = [*walk(body), *walk(self.dependences.callees(analysed))]
        if any(op.primitive in _ONE_AT_A_TIME for op in ops):
            return None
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


def _recurrence(body: Block) -> list[Op] | None:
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


def _task_count(count: Value, work: Value, sums: list[Value]) -> Value:
    copied = reduce(ew.add, (product(shape_of(x)) for x in sums), ONE)
    each = ew.maximum(ew.multiply(copied, WORK_PER_COPIED_ELEMENT), LEAST_WORK_PER_TASK)
    tasks = ew.maximum(ew.minimum(ew.minimum(ew.floor_divide(work, each), count), MOST_TASKS), ONE)
    is_large = ew.bitwise_and(ew.greater_equal(work, LEAST_FOR_THREADS), ew.greater_equal(count, FEWEST_ITERATIONS))
    return named(ew.select(is_large, tasks, ONE), "tasks")


def _share_in_strips(op: Op, recurrence: list[Op], sums: list[Value], work: Value) -> None:
    """So that a long sum needs no memory in proportion to its length. The operation becomes the loop over strips."""
    count = ew.maximum(op.operands[0], 0)
    strips = ew.add(ew.floor_divide(ew.subtract(count, 1), LONGEST_STRIP), 1)
    with region(fresh_like(op.blocks[0].params)) as strip:
        number, *carried = strip.block.params
        start = _within_reach(ew.multiply(number, LONGEST_STRIP))
        length = ew.minimum(ew.subtract(count, start), LONGEST_STRIP)
        inner = Op(loop, [length, TRUE, *carried], op.attrs, op.blocks, op.location)
        _, *results = [inner.add_result(x.type, x.name) for x in op.results]
        _share(inner, recurrence, sums, ew.floor_divide(work, ew.maximum(strips, 1)), start)
        strip.block.outputs = [TRUE, *results]
    iterations, op.results[0] = op.results[0], Value(Tensor(INT), "strips", op)
    op.operands[0], op.blocks = strips, [strip.block]
    append(op)
    iterations.op = append(Op(ew.maximum, [count, ZERO], location=op.location, results=[iterations]))


def _share(op: Op, recurrence: list[Op], sums: list[Value], work: Value, start: Value) -> None:
    """Emits the tasks, and then the loop itself with only its recurrence left in it. Its index counts from `start`."""
    (body,), count = op.blocks, ew.maximum(op.operands[0], 0)
    tasks = _task_count(op.operands[0], work, sums)
    index, late = body.params[0], {*body.params, *(x for each in recurrence for x in each.results)}
    wanted = [*(x for each in recurrence for x in each.operands), *body.outputs]
    early = set(defined_in(body)) - late
    terms = {x: named(alloc(count, dtype=x.dtype, zeroed=False), x.name) for x in dict.fromkeys(wanted) if x in early}
    copies = {x: alloc(ew.subtract(tasks, 1), *shape_of(x), dtype=x.dtype, zeroed=False) for x in sums}
    with region([Value(Tensor(INT), "task")]) as task:
        is_first, row = ew.equal(task.block.params[0], 0), ew.subtract(task.block.params[0], 1)
        own = {x: _own_sum(x, is_first) for x in sums}
        views = {x: with_root(x, own[root_of(x)]) for x in free_values(body) if root_of(x) in own}
        part = Block([index], [each for each in body.ops if each not in recurrence])
        _emit_part(part, terms, views, start, count, tasks)
        with region() as later:
            for x, copy in copies.items():
                for_each(shape_of(x), lambda at, x=x, copy=copy: write(copy, read(own[x], *at), row, *at))  # type: ignore[misc]
        if_(is_first, Block(), later.block)
    parallel(tasks, task.block, ParallelAttrs())
    for x, copy in copies.items():
        _add_rows(x, copy)
    (row,) = body.params[:1] = fresh_like([index])
    with Builder(Block()) as loads:
        loaded = {x: read(array, row) for x, array in terms.items()} | {index: ew.add(start, row)}
    body.ops = loads.block.ops + recurrence
    substitute(body, loaded)
    append(op)


def _own_sum(x: Value, is_first: Value) -> Value:
    with region() as later:
        later.block.outputs = [alloc(*shape_of(x), dtype=x.dtype, zeroed=True)]
    return named(if_(is_first, Block(outputs=[x]), later.block, [x.type])[0], x.name)


def _emit_part(
    body: Block, terms: dict[Value, Value], views: dict[Value, Value], start: Value, count: Value, tasks: Value
) -> None:
    """The iterations of the current task. The first few tasks take one more than the rest."""
    (task,), (index,) = current().block.params, body.params
    share, spare = ew.floor_divide(count, tasks), ew.remainder(count, tasks)
    first = ew.add(ew.multiply(task, share), ew.minimum(task, spare))
    length = ew.add(share, ew.cast(ew.less(task, spare), dtype=INT))
    first, length = _within_reach(ew.add(start, first)), _within_reach(length)

    def iteration(offset: Value) -> None:
        position = named(ew.add(first, offset), index.name)
        substitute(body, {index: position} | views)
        current().block.ops += body.ops
        for x, array in terms.items():
            write(array, x, ew.subtract(position, start))

    repeat(length, iteration)


def _within_reach(x: Value) -> Value:
    """The same number, now known not to wrap in a sum of two."""
    return ew.maximum(ew.minimum(x, UNREACHED_LIMIT), 0)


def _add_rows(total: Value, rows: Value) -> None:
    def add_row(row: Value) -> None:
        for_each(shape_of(total), lambda at: write(total, read(rows, row, *at), *at, add=True))

    element_loop(shape_of(rows)[0], add_row)

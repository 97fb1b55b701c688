"""Shares a user's loop, or its backward twin, among threads if its iterations are independent and its work is large.

Two kinds of dependence are allowed, and with neither does a result depend on the number of threads:

- What the loop carries, such as a sum, is computed afterwards and in order, from the terms that the iterations stored.
- An array that all iterations only add to, such as a parameter's gradient, has a copy for each task but the first. The
  copies are added in order, and their number depends only on sizes.
"""

from __future__ import annotations

from collections import Counter
from functools import reduce

from lantern.compiler.ir.builder import Builder, append, located, named, region
from lantern.compiler.ir.nodes import (
    ONE,
    TRUE,
    ZERO,
    Block,
    Effect,
    Op,
    Program,
    Value,
    constant,
    free_values,
    fresh_like,
    literal,
    uses_in,
    walk,
)
from lantern.compiler.ir.types import INT, Tensor, known_size
from lantern.compiler.lower.independent_loops import Independence, Terms, recurrence_of, runs_one_at_a_time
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
    is_in_lanes,
    loop,
    repeat,
)
from lantern.compiler.ops.element_loops import element_loop, for_each
from lantern.compiler.ops.memory import WriteAttrs, alloc, index_of, is_addition, read, write
from lantern.compiler.ops.products import gemm, matvec
from lantern.compiler.ops.regions import ParallelAttrs, parallel
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.tasks import share_of
from lantern.compiler.ops.tuned import run_kernel
from lantern.compiler.ops.views import part_at, product, root_of, with_root

MOST_TASKS, FEWEST_ITERATIONS = 128, 8  # with fewer iterations, the operations inside them use the threads better
WORK_PER_COPIED_ELEMENT = 256  # in each task, so that the copies cost little
ITERATIONS_PER_COPY = 100  # a copy that is larger than the work of so many is not worth compiling
LEAST_WORK_PER_TASK = LEAST_FOR_THREADS // 16
LONGEST_STRIP = 2**18  # of the iterations whose terms are in memory at once
DEEPEST = 1  # of the loops and functions around it. Further in, it is likely to be short


def thread_loops(program: Program) -> None:
    for op in walk(program.body):
        if is_element_loop(op) and any(map(is_element_loop, op.blocks[0].ops)):
            for inner in filter(is_in_lanes, op.blocks[0].ops):
                _spell_as_additions(inner.blocks[0])
    if any(map(_is_candidate, walk(program.body))):
        _Threader(program).visit(program.body, 0)


def _spell_as_additions(body: Block) -> None:
    """A sum along the first axes reads each of its totals and stores it again."""
    uses, loads = Counter(uses_in(body)), set[Op | None]()
    for op in list(body.ops):
        step = op.operands[1].made_by(ew.add) if op.primitive is write and not is_addition(op) else None
        load = step.operands[0].op if step and step.result.dtype.kind == "f" else None
        if step and load and load in loads and load.operands == [op.operands[0], *index_of(op)]:
            if uses[load.result] == uses[step.result] == 1:
                op.operands[1], op.attrs = step.operands[1], WriteAttrs(add=True)
                body.ops = [each for each in body.ops if each not in (load, step)]
        if op.primitive is read:
            loads.add(op)
        elif op.primitive.effect is not Effect.NONE:
            loads.clear()


def _is_candidate(op: Op) -> bool:
    """A cheap innermost loop is left to `lanes` and `split_loops`."""
    if op.primitive is not loop or _is_for_split_loops(op) or is_chunk(op) or not is_counted(op):
        return False
    kinds = {inner.primitive for inner in walk(op.blocks[0])}
    is_costly = any(isinstance(kind, ew.Elementwise) and kind.cost >= ew.COSTLY for kind in kinds)
    is_long = (literal(op.operands[0]) or FEWEST_ITERATIONS) >= FEWEST_ITERATIONS
    is_heavy = is_costly or bool(kinds & {loop, call, gemm, matvec, run_kernel})
    return is_long and is_heavy and not any(map(runs_one_at_a_time, walk(op.blocks[0])))


def _is_for_split_loops(op: Op) -> bool:
    """That pass takes the loops over elements, but for stacks of matrix products and sums along the first axes."""
    if not is_element_loop(op) or is_in_lanes(op):
        return is_element_loop(op)
    ops = list(walk(op.blocks[0]))
    additions = [each for each in ops if is_addition(each) and each.operands[0].rank]
    varying = _following(op.blocks[0].params[0], ops) if additions else set()
    sums_rows = any(varying.isdisjoint([each.operands[0], *index_of(each)]) for each in additions)
    return not sums_rows and not any(each.primitive in (gemm, matvec) for each in ops)


def _following(index: Value, ops: list[Op]) -> set[Value]:
    found = {index}
    for op in ops:
        if not found.isdisjoint(op.operands) or (op.primitive.effect is not Effect.NONE and not op.blocks):
            found.update(op.results)
    return found


class _Threader:
    def __init__(self, program: Program) -> None:
        self.independence = Independence(program)

    def visit(self, block: Block, depth: int) -> None:
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                with located(op.location):
                    if _is_candidate(op) and self.try_to_share(op):
                        continue
                inner_depth = depth + (op.primitive in (loop, define))
                if inner_depth <= DEEPEST and op.primitive is not parallel and not _is_for_split_loops(op):
                    for inner in op.blocks:
                        self.visit(inner, inner_depth)
                append(op)

    def try_to_share(self, op: Op) -> bool:
        recurrence = recurrence_of(op.blocks[0])
        if recurrence is None or (sums := self.independence.shared_sums(op)) is None:
            return False
        each = sum(map(work_of, op.blocks[0].ops))
        if sum(known_size(x.shape) or 0 for x in sums) > ITERATIONS_PER_COPY * each:  # it touches little of them
            return False
        work, integers = estimate_work(op), self.independence.dependences.integers
        if integers.most(integers.form(work)) < LEAST_FOR_THREADS:
            return False
        if len(op.results) > 1 and integers.most(integers.form(op.operands[0])) > LONGEST_STRIP:
            _share_in_strips(op, recurrence, sums, work)
        else:
            _share(op, recurrence, sums, work, ZERO)
        return True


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
    terms = Terms(op, recurrence, count)
    copies = {x: alloc(ew.subtract(tasks, 1), *shape_of(x), dtype=x.dtype, zeroed=False) for x in sums}
    with region([Value(Tensor(INT), "task")]) as task:
        is_first, row = ew.equal(task.block.params[0], 0), ew.subtract(task.block.params[0], 1)
        own = {x: _own_sum(x, copies[x], row, is_first) for x in sums}
        views = {x: with_root(x, own[root_of(x)]) for x in free_values(body) if root_of(x) in own}
        first, length = share_of(task.block.params[0], tasks, count)
        first = _within_reach(ew.add(start, first))
        repeat(_within_reach(length), lambda offset: terms.compute(ew.add(first, offset), start, views))
    parallel(tasks, task.block, ParallelAttrs())
    for x, copy in copies.items():
        _add_rows(x, copy)
    terms.combine(start)


def _own_sum(x: Value, copies: Value, row: Value, is_first: Value) -> Value:
    with region() as later:
        (own,) = later.block.outputs = [part_at(copies, [row])]
        for_each(shape_of(x), lambda at: write(own, constant(0, x.dtype), *at))
    return named(if_(is_first, Block(outputs=[x]), later.block, [x.type])[0], x.name)


def _within_reach(x: Value) -> Value:
    """The same number, now known not to wrap in a sum of two."""
    return ew.maximum(ew.minimum(x, UNREACHED_LIMIT), 0)


def _add_rows(total: Value, rows: Value) -> None:
    def add_row(row: Value) -> None:
        for_each(shape_of(total), lambda at: write(total, read(rows, row, *at), *at, add=True))

    element_loop(shape_of(rows)[0], add_row)

"""Lets independent iterations that apply the same weights take turns, so that they share each matrix product.

Each runs until it needs such a product, wherever in its own branches and recursion that is. The runtime then multiplies
the weight by the vectors of all that wait for it. So the nodes that are ready in a batch of trees make one product.
"""

from __future__ import annotations

from collections.abc import Callable

from lantern.compiler.analysis.weights import products_of_weights
from lantern.compiler.ir.builder import Builder, append, current, located, region
from lantern.compiler.ir.nodes import ZERO, Block, Op, Program, Value, blocks_of, defined_in, literal, substitute, walk
from lantern.compiler.ir.types import INT, Tensor
from lantern.compiler.lower.independent_loops import Independence, Terms, recurrence_of
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import LoopAttrs, LoopKind, is_counted, is_element_loop, loop, repeat
from lantern.compiler.ops.products import matmul, matvec, weight_and_vector
from lantern.compiler.ops.regions import ParallelAttrs, parallel
from lantern.compiler.ops.tasks import groups_that_share_products, share_of
from lantern.compiler.ops.views import root_of

FEWEST_ITERATIONS, MOST_GROUPS = 4, 256
_INTERLEAVED = LoopAttrs(LoopKind.INTERLEAVED)


def choose_interleaved_loops(program: Program) -> None:
    """They stay loops for now, so that a weight's adjoint gets one queue for all their iterations."""
    if any(
        op.primitive in (loop, parallel) and any(map(weight_and_vector, walk(op.blocks[0])))
        for op in walk(program.body)
    ):
        _Chooser(program).visit(program.body)


class _Chooser:
    def __init__(self, program: Program) -> None:
        self.independence = Independence(program)
        self.aliases = self.independence.dependences.aliases

    def visit(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                is_loop = op.primitive in (loop, parallel) and not is_element_loop(op)
                products = products_of_weights(op.blocks[0], self.aliases) if is_loop else []
                with located(op.location):
                    if products and self.try_to_interleave(op):
                        for product in products:
                            product.attrs = matmul.attrs(product)._replace(shared=True)
                        continue
                for inner in op.blocks:
                    self.visit(inner)
                append(op)

    def try_to_interleave(self, op: Op) -> bool:
        (body,), count = op.blocks, op.operands[0]
        if (literal(count) or FEWEST_ITERATIONS) < FEWEST_ITERATIONS or any(map(_holds_tasks, body.ops)):
            return False
        if op.primitive is parallel or loop.attrs(op).kind is LoopKind.TASKS:
            if not self.independence.can_leave_its_context(op):
                return False
            if op.primitive is parallel:
                _in_groups(count, lambda task: _splice_in(body, task))
            else:
                append(op).attrs = _INTERLEAVED
            return True
        recurrence = recurrence_of(body) if is_counted(op) else None
        if recurrence is None or (sums := self.independence.shared_sums(op)) is None:
            return False
        terms = Terms(op, recurrence, count := ew.maximum(count, 0))
        if sums:  # the threads share out each product instead
            repeat(count, lambda index: terms.compute(index, ZERO, {}), attrs=_INTERLEAVED)
        else:
            _in_groups(count, lambda index: terms.compute(index, ZERO, {}))
        terms.combine(ZERO)
        return True


def _holds_tasks(op: Op) -> bool:
    return op.primitive is loop and loop.attrs(op).kind is LoopKind.TASKS


def _splice_in(body: Block, index: Value) -> None:
    substitute(body, {body.params[0]: index})
    current().block.ops += body.ops


def _in_groups(count: Value, iteration: Callable[[Value], None]) -> None:
    groups = ew.minimum(groups_that_share_products(count), MOST_GROUPS)
    with region([Value(Tensor(INT), "group")]) as group:
        first, length = share_of(group.block.params[0], groups, count)
        repeat(length, lambda offset: iteration(ew.add(first, offset)), attrs=_INTERLEAVED)
    parallel(groups, group.block, ParallelAttrs())


def interleave_loops(program: Program) -> None:
    """The runtime knows a weight by its address, so one that an iteration has had to copy is not shared after all."""
    sharing, counts = set[Op](), dict[Value, Value]()
    for op in walk(program.body):
        if op.primitive is loop and loop.attrs(op).kind is LoopKind.INTERLEAVED:
            (body,) = op.blocks
            inside = {x for block in blocks_of(body) for x in defined_in(block)}
            sharing.update(x for x in walk(body) if x.primitive is matvec and root_of(x.operands[1]) not in inside)
            counts[op.results[0]] = op.operands[0]
            op.primitive, op.attrs, op.operands = parallel, ParallelAttrs(in_turns=True), op.operands[:1]
            op.results, body.outputs = [], []
        elif op.primitive is matvec and op not in sharing:
            op.attrs = matvec.attrs(op)._replace(shared=False)
    if counts:
        substitute(program.body, counts)

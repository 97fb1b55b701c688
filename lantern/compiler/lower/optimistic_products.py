"""Uses plain products for the chain rule, in a program that can be run again if that was wrong.

The two differ only where the plain one is NaN, and arithmetic hands a NaN on. So the program looks for one in its
results, and wherever else such a number might be judged. If it finds one it ends, having changed nothing, and its
caller turns to a version with careful products.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator

from lantern._runtime import Kind, Layout
from lantern.compiler.analysis.aliases import Aliases, Memory
from lantern.compiler.analysis.reach import close
from lantern.compiler.boundary import actions
from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import Effect, Op, Program, Value, blocks_of, constant, walk
from lantern.compiler.ir.types import Array, Table, has_adjoint, known_size
from lantern.compiler.lower.polls import work_of
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import define, is_element_loop
from lantern.compiler.ops.element_loops import element_loop, split
from lantern.compiler.ops.host import Message, check, fill, send
from lantern.compiler.ops.memory import alloc, read, write
from lantern.compiler.ops.products import gemm, matvec
from lantern.compiler.ops.searches import is_search
from lantern.compiler.ops.shadows import shadow
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.tables import get, new_table, put
from lantern.compiler.ops.tuned import run_kernel
from lantern.compiler.ops.views import product, reshape, root_of

LEAST_WORK = 20_000  # in additions. With less, a second compilation would cost more than was ever saved
MOST_OPERATIONS = 8000  # and so it would with a long program
LARGEST_MATRIX = 1 << 12  # elements. With a larger one, the time goes to its products
_PLAIN: dict[object, ew.Elementwise] = {ew.chain: ew.multiply, ew.chain_add: ew.fma}
# Each gives NaN for NaN, or else what it would for any other number.
_HAND_ON = {
    *(ew.add, ew.accumulate, ew.subtract, ew.negative, ew.multiply, ew.divide, ew.chain, ew.chain_add, ew.fma),
    *(ew.select, ew.cast, ew.stop_gradient, ew.straight_through, ew.absolute, ew.maximum, ew.minimum),
    *(ew.sqrt, ew.exp, ew.expm1, ew.log, ew.log1p, ew.tanh, ew.sin, ew.cos, ew.power),
}


def multiply_optimistically(program: Program) -> None:
    ops = list(walk(program.body)) if program.may_retry else []
    products = [op for op in ops if op.primitive in _PLAIN]
    if not products or not _is_worthwhile(program, ops):
        return
    aliases = Aliases(program)
    visible = aliases.visible()
    if any(_is_seen_outside(op, aliases, visible) for op in ops):
        return
    kernels = [op for op in ops if op.primitive in (gemm, matvec) and gemm.attrs(op).chained]
    doubtful: set[Hashable] = {*(op.result for op in products), *map(aliases.touched_by, kernels)}
    close(doubtful, [edge for op in ops for edge in _flows(op, aliases)])
    judges = {
        op: doubted
        for op in ops
        if _judges(op) and (doubted := [x for x in op.operands if x in doubtful and has_adjoint(x.type)])
    }
    for op in _tests_of_range(ops):
        judges.pop(op, None)
    results = [x for x in dict.fromkeys(program.body.outputs) if not doubtful.isdisjoint([x, *aliases.behind([x])])]
    cannot_fail = (inner for op in ops if is_element_loop(op) or op.primitive is split for inner in walk(op.blocks[0]))
    searched_or_raised = aliases.behind(x for op in ops if is_search(op) or op.primitive is check for x in op.operands)
    if not doubtful.isdisjoint(searched_or_raised) or any(op in judges for op in cannot_fail):
        return
    if not all(map(_can_be_searched, results)):
        return
    for op in products:
        op.primitive = _PLAIN[op.primitive]
    for op in kernels:
        op.attrs = gemm.attrs(op)._replace(chained=False)
    message = Message("NaN", Layout(Kind.CONSTANT, None), actions.met_nan, ())
    for block in list(blocks_of(program.body)):
        before, block.ops = block.ops, []
        with Builder(block):
            for op in before:
                with located(op.location):
                    for x in judges.get(op, ()):
                        check(ew.equal(x, x), message=message)
                append(op)
            for x in map(_summed, results) if block is program.body else ():
                check(ew.equal(x, x), message=message)


def _is_worthwhile(program: Program, ops: list[Op]) -> bool:
    matrices = (x for op in ops if op.primitive in (gemm, matvec) for x in op.operands)
    if len(ops) > MOST_OPERATIONS or any(op.primitive is run_kernel and not is_search(op) for op in ops):
        return False
    if any((known_size(x.shape) or 0) > LARGEST_MATRIX for x in matrices):
        return False
    return any(op.primitive in (define, split) for op in ops) or sum(map(work_of, program.body.ops)) >= LEAST_WORK


def _is_seen_outside(op: Op, aliases: Aliases, visible: set[Memory]) -> bool:
    if op.primitive is shadow:  # the gradient of an argument's tables is read from theirs
        return bool(shadow.attrs(op).level.tables)
    if op.primitive.effect is Effect.WRITES and op.primitive is not fill:
        return aliases.touched_by(op) in visible and not root_of(op.operands[0]).made_by(alloc, new_table)
    return op.primitive in (send, fill)


def _flows(op: Op, aliases: Aliases) -> Iterator[tuple[Hashable, Hashable]]:
    floats = [x for x in op.operands if has_adjoint(x.type)]
    if op.primitive.effect is Effect.REGIONS:
        yield from aliases.flows.edges(op)
    elif op.primitive in (write, put):
        yield from ((x, aliases.touched_by(op)) for x in floats)
    elif op.primitive in (gemm, matvec):
        yield from ((aliases.of(x), aliases.touched_by(op)) for x in op.operands[1:])
    elif op.primitive in (read, get) and has_adjoint(op.result.type):
        yield aliases.touched_by(op), op.result
    elif op.primitive in _HAND_ON and has_adjoint(op.result.type):
        yield from ((x, op.result) for x in floats)


def _judges(op: Op) -> bool:
    """Whether it might make something else of a NaN."""
    if isinstance(op.primitive, ew.Elementwise):
        return op.primitive not in _HAND_ON or not has_adjoint(op.result.type)
    return op.primitive is check


def _tests_of_range(ops: list[Op]) -> Iterator[Op]:
    """Those that only choose between two ways to the same number."""
    uses = Counter(x for op in ops for x in op.operands)
    return (x.op for op in ops if op.primitive is ew.likely for x in op.operands if x.op and uses[x] == 1)


def _can_be_searched(result: Value) -> bool:
    return not isinstance(result.type, Table) and (not isinstance(result.type, Array) or result.type.contiguous)


def _summed(result: Value) -> Value:
    """Of magnitudes, so that infinities do not make a NaN."""
    if not isinstance(result.type, Array):
        return result
    line = reshape(result, size := product(shape_of(result)))

    def step(index: Value, so_far: Value) -> list[Value]:
        return [ew.accumulate(so_far, ew.absolute(read(line, index)))]

    return element_loop(size, step, [constant(0, result.dtype)], in_lanes=True)[0]

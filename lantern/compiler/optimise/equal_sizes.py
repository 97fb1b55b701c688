"""Finds the run-time sizes that are equal, so that nothing is compiled as if it might broadcast, and loops can merge.

A size is followed back to the program's inputs, also around a loop that keeps it. Where two that NumPy would broadcast
still differ as formulas, a short program gets a second version for when they are equal, and tests that as it starts.
"""

from __future__ import annotations

from functools import reduce

from lantern.compiler.analysis.flows import Partition
from lantern.compiler.ir.builder import Builder, append, located, named
from lantern.compiler.ir.nodes import (
    TRUE,
    ZERO,
    Block,
    Constant,
    Op,
    Program,
    Value,
    blocks_of,
    constant,
    copy_block,
    literal,
    types_of,
    walk,
)
from lantern.compiler.ir.types import Array, Tensor, has_adjoint, is_scalar
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, is_subroutine, loop
from lantern.compiler.ops.memory import read, write
from lantern.compiler.ops.regions import gradient, leaves_of, tangent
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.sizes import dim, sized
from lantern.compiler.ops.subroutines import weight_of
from lantern.compiler.ops.views import reshape, view

LONGEST_COPIED = 1500  # by weight
FEW = 4  # elements
Axis = tuple[Value, int]


def equate_sizes(program: Program) -> bool:
    """Returns whether it changed anything."""
    if not any(_has_open_size(x) for x in program.body.params) and not any(map(_is_test, walk(program.body))):
        return False
    general = program.body
    if program.device == "cpu":
        with Builder(Block(general.params)) as top:
            may_copy = weight_of(general.ops) <= LONGEST_COPIED
            if may_copy and _Sizes(program, general, speculates=True).gains_by_guessing():
                top.block.ops, top.known = [], {}
                fast = _Sizes(program, copy_block(Block([], general.ops, general.outputs)), speculates=True)
                fast.apply()
                slow = Block([], general.ops, general.outputs)
                holds = reduce(ew.bitwise_and, fast.conditions + fast.roomy)
                top.block.outputs = if_(holds, fast.body, slow, types_of(general.outputs))
            else:
                _Sizes(program, general, speculates=False).apply()
                top.block.ops += general.ops
                top.block.outputs = general.outputs
        program.body = top.block
    for op in filter(_is_test, walk(program.body)):
        op.primitive = ew.equal
    return True


def _is_test(op: Op) -> bool:
    return op.primitive is ew.same_size


def _has_open_size(x: Value) -> bool:
    return isinstance(x.type, Tensor | Array) and None in x.shape and not isinstance(x, Constant)


def _own_blocks(block: Block) -> list[Block]:
    """A subroutine can use nothing from outside."""
    inner = (each for op in block.ops if not is_subroutine(op) for each in op.blocks)
    return [block, *(found for each in inner for found in _own_blocks(each))]


class _Sizes:
    """Emits, at the current point, a formula of the inputs for each size that has one."""

    def __init__(self, program: Program, body: Block, speculates: bool) -> None:
        self.program, self.body, self.speculates = program, body, speculates
        self.inputs = set(program.body.params)
        self.blocks = _own_blocks(body)
        ops = list(walk(body))
        self.sources: dict[Value, Value] = {}  # what a parameter or a result starts as
        self.next: dict[Value, Value] = {}  # what a loop's parameter becomes
        for op in ops:
            if op.primitive is loop:
                params, outputs = op.blocks[0].params[1:], op.blocks[0].outputs[1:]
                self.sources |= dict(zip([*params, *op.results[1:]], [*op.operands[2:], *params], strict=True))
                self.next |= dict(zip(params, outputs, strict=True))
            elif op.primitive in (gradient, tangent):
                self.sources |= dict(zip(op.blocks[0].params, leaves_of(op), strict=True))
        self.varying: set[Axis] = set()
        own = set(self.blocks)
        self.tests = [op.result for block in blocks_of(body) if block in own for op in block.ops if _is_test(op)]
        while True:
            self.formulas: dict[Value, Value | None] = {}
            self.sizes: dict[Axis, Value | None] = {}
            self.equals, self.conditions, self.roomy = Partition(), list[Value](), list[Value]()
            for test in self.tests:
                self.formula(test)
            changing = {
                (x, axis) for x in self.next if _has_open_size(x) for axis in range(x.rank) if self.changes(x, axis)
            }
            if not changing:
                break
            self.varying |= changing

    def gains_by_guessing(self) -> bool:
        if not (self.conditions or self.roomy):
            return False
        plain = _Sizes(self.program, self.body, speculates=False)
        return any(self.formula(test) is TRUE and plain.formula(test) is not TRUE for test in self.tests)

    def changes(self, param: Value, axis: int) -> bool:
        if (before := self.size(param, axis)) is None:
            return False
        after = self.size(self.next[param], axis)
        return after is None or self.equals.find(before) is not self.equals.find(after)

    def formula(self, x: Value) -> Value | None:
        if isinstance(x, Constant) or x in self.inputs:
            return x
        if x not in self.formulas:
            self.formulas[x] = self.find_formula(x)
        return self.chosen(self.formulas[x])

    def chosen(self, formula: Value | None) -> Value | None:
        found = self.equals.find(formula)
        assert found is None or isinstance(found, Value)
        return found

    def find_formula(self, x: Value) -> Value | None:
        if (op := x.op) is None or not is_scalar(x.type) or has_adjoint(x.type):
            return None
        if op.primitive is dim:
            return self.size(op.operands[0], dim.attrs(op).axis)
        if not isinstance(op.primitive, ew.Elementwise) or op.primitive is ew.iteration:
            return None
        if op.primitive is ew.select and (test := self.formula(op.operands[0])) and literal(test) is not None:
            return self.formula(op.operands[1 if literal(test) else 2])
        operands = list(filter(None, map(self.formula, op.operands)))
        if len(operands) < len(op.operands):
            return None
        if not _is_test(op):
            return self.unclamped(op, *operands) or emit_like(op, *operands)
        are_equal = ew.equal(*operands)
        if not self.speculates or literal(are_equal) is not None:
            return are_equal
        self.conditions.append(are_equal)
        self.equals.unite(*sorted(operands, key=lambda size: (literal(size) is None, not size.made_by(dim))))
        return TRUE

    def unclamped(self, op: Op, size: Value, *others: Value) -> Value | None:
        """A slice such as `x[1:]` is cut short only if the array is almost empty."""
        if not (self.speculates and op.primitive in (ew.maximum, ew.minimum)):
            return None
        size, bound = (size, *others) if literal(size) is None else (*others, size)
        shift = size.made_by(ew.add)
        length, offset = shift.operands if shift else (size, ZERO)
        if not length.made_by(dim) or any(literal(x) is None or abs(literal(x)) > FEW for x in (bound, offset)):
            return None
        self.roomy.append(ew.greater_equal(size, bound))
        return size if op.primitive is ew.maximum else bound

    def size(self, x: Value, axis: int) -> Value | None:
        if x.shape[axis] is not None:
            return constant(x.shape[axis])
        if (x, axis) not in self.sizes:
            self.sizes[x, axis] = None if (x, axis) in self.varying else self.find_size(x, axis)
        return self.chosen(self.sizes[x, axis])

    def find_size(self, x: Value, axis: int) -> Value | None:
        if x in self.inputs:
            twin, along = self.program.twin_sizes.get((x, axis), (x, axis))
            return dim(twin, axis=along)
        if x in self.sources:
            return self.size(self.sources[x], axis)
        if x.op is None:
            return None
        if x.op.primitive is if_:
            arms = [block.outputs[x.op.results.index(x)] for block in x.op.blocks]
            found = {self.size(arm, axis) for arm in arms}
            return found.pop() if len(found) == 1 else None
        with Builder(Block()):
            size = x.op.primitive.size(x.op, axis)
        return size and self.formula(size)

    def apply(self) -> None:
        """Puts the formulas in place, and says of each value that comes from a join or from outside how large it is."""
        ops = [op for block in self.blocks for op in block.ops]
        arrivals = [
            *self.program.body.params,
            *self.sources,
            *(x for op in ops if op.primitive is if_ for x in op.results),
        ]
        known = {x: sizes for x in arrivals if _has_open_size(x) and (sizes := self.shape(x))}
        for op in ops:
            if op.primitive is dim:
                self.formula(op.result)
        formulas = {x: found for x in list(self.formulas) if (found := self.formula(x))}
        stated: dict[Value, Value] = {}
        self.rewrite(self.body, self.program.body.params, known, formulas, stated)

    def shape(self, x: Value) -> list[Value] | None:
        sizes = list(filter(None, (self.size(x, axis) for axis in range(x.rank))))
        is_plain = x in self.inputs and all(size is dim(x, axis=axis) for axis, size in enumerate(sizes))
        can_be_stated = not isinstance(x.type, Array) or x.type.contiguous
        return sizes if len(sizes) == x.rank and can_be_stated and not is_plain else None

    def rewrite(
        self,
        block: Block,
        params: list[Value],
        known: dict[Value, list[Value]],
        formulas: dict[Value, Value],
        stated: dict[Value, Value],
    ) -> None:
        def state(values: list[Value]) -> None:
            for x in filter(known.__contains__, values):
                stated[x] = named((reshape if isinstance(x.type, Array) else sized)(x, *known[x]), x.name)

        def renamed(x: Value, looks_inside: bool) -> Value:
            """An array that is passed on stays the one that it was."""
            return formulas.get(x) or (stated.get(x, x) if looks_inside or isinstance(x.type, Tensor) else x)

        ops, block.ops = block.ops, []
        with Builder(block):
            state(params)
            for op in ops:
                op.operands = [renamed(x, op.primitive in (read, write, view, dim)) for x in op.operands]
                for inner in op.blocks if not is_subroutine(op) else ():
                    self.rewrite(inner, inner.params, known, formulas, stated)
                append(op)
                with located(op.location):
                    state(op.results)
            block.outputs = [renamed(x, False) for x in block.outputs]
            for n, param in enumerate(block.params):  # so that the adjoint of a loop's parameter has them too
                if param in self.next and param in known and isinstance(param.type, Tensor):
                    block.outputs[n] = sized(block.outputs[n], *known[param])

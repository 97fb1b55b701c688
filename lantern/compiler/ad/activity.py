"""Which values, memory and operations of one differentiation depend on its leaves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import product

from lantern.compiler.analysis.aliases import Aliases, Cells, Held, Memory
from lantern.compiler.analysis.flows import Partition
from lantern.compiler.analysis.reach import close
from lantern.compiler.ir.nodes import Block, Constant, Effect, Op, Program, Value, blocks_of, defined_in, uses_in, walk
from lantern.compiler.ir.types import Array, Function, Tensor, has_adjoint
from lantern.compiler.ops.control import call, define, if_, is_eager
from lantern.compiler.ops.elementwise import Elementwise
from lantern.compiler.ops.memory import alloc, new
from lantern.compiler.ops.regions import custom_adjoint, gradient, level_of, refusal_of, values_of
from lantern.compiler.ops.views import reshape, root_of


class Activity:
    def __init__(self, program: Program, derivative: Op, undone: Iterable[Op] = ()) -> None:
        """The writes that are `undone` have a backward step, whatever they store."""
        self.program, (self.body,) = program, derivative.blocks
        self.aliases = Aliases(program, apart=derivative)
        self.written = self.aliases.written_in(self.body)
        self.inside = {value for block in blocks_of(self.body) for value in defined_in(block)}
        self.ops = list(walk(self.body))
        self.varied = seeds_of(derivative, self.aliases)
        seeds, dependencies = set(self.varied), [edge for op in self.ops for edge in dependencies_of(op, self.aliases)]
        close(self.varied, dependencies)
        for op in self.ops:
            if op.primitive is custom_adjoint:
                _refuse_if_bypassed(op, set(seeds), dependencies)
        self._working = self._find_working_ops(undone)
        self.roots: dict[Memory, dict[Value, None]] = defaultdict(dict)
        for value in *self.body.params, *uses_in(self.body):
            if isinstance(value.type, Array) and not isinstance(value, Constant):
                self.roots[self.aliases.of(value)][root_of(value)] = None
        self.passed_shadows: dict[Value, list[int]] = {}  # by function: the parameters that come with their shadows
        self._passed_down = self._find_passed_down() if derivative.primitive is gradient else set()
        self._final_reads: set[Op] = set()
        self._find_final_reads(self.body, frozenset())
        self._reshaped = {self.aliases.of(op.result) for op in self.aliases.flows.ops if op.primitive is reshape}

    def is_active(self, value: Value) -> bool:
        return _holds_floats(value) and node_of(value, self.aliases) in self.varied

    def reaches_active_memory(self, value: Value) -> bool:
        return not self.varied.isdisjoint(self.aliases.behind([value]))

    def has_backward_step(self, op: Op) -> bool:
        return op in self._working

    def is_repeatable(self, read: Op) -> bool:
        """Whether a read would give the same in the backward pass."""
        return read in self._final_reads or self.aliases.is_stable(read, self.written)

    def has_own_shadow(self, root: Value) -> bool:
        """Whether a buffer is reached only through this root or parameters, so its shadow can be a local array."""
        made_once = root.made_by(alloc, new) or root in self.body.params or root not in self.inside
        is_alone = len(self.roots[memory := self.aliases.of(root)]) == 1 or memory in self._passed_down
        return bool(made_once) and self.may_have_dense_shadow(root) and is_alone

    def may_have_dense_shadow(self, root: Value) -> bool:
        """A `reshape` relies on the layout of what it is applied to."""
        return root.layout.contiguous or self.aliases.of(root) not in self._reshaped

    def _find_passed_down(self) -> set[Memory]:
        """The arrays that reach functions only as the arguments of calls by name. Their shadows can go the same way."""
        as_values = {x for op in self.ops if op.primitive is call for x in op.operands[1:]}
        named = (op for op in self.ops if op.primitive is define and op.result not in as_values)
        params = {x: (op.result, n) for op in named for n, x in enumerate(op.blocks[0].params)}
        found = set()
        for memory, roots in self.roots.items():
            buffers = [x for x in roots if x not in params]
            outer = [x for x in buffers if x in self.body.params or x not in self.inside]
            is_plain = all(x.layout.contiguous and (x in outer or x.made_by(alloc, new)) for x in buffers)
            are_apart = len(outer) <= 1 or memory not in self.written
            if memory in self.varied and len(buffers) < len(roots) and is_plain and are_apart:
                found.add(memory)
                for function, position in (params[x] for x in roots if x in params):
                    self.passed_shadows.setdefault(function, []).append(position)
        return found

    def _find_final_reads(self, block: Block, later: frozenset[Memory]) -> None:
        """Those after which nothing writes their memory. `later` is what may be written once the block has ended."""
        for op in reversed(block.ops):
            if op.primitive.effect is Effect.READS and self.aliases.touched_by(op) not in later:
                self._final_reads.add(op)
            for inner in op.blocks:  # any but a branch may run again, but an eager iteration has been reversed by then
                again = () if op.primitive is if_ else map(self.aliases.writes, inner.ops)
                self._find_final_reads(inner, frozenset() if is_eager(op) else later.union(*again))
            if not (written := self.aliases.writes(op)) <= later:
                later |= written

    def _find_working_ops(self, undone: Iterable[Op]) -> set[Hashable]:
        # Functions that are passed to one another change their signatures together.
        groups, find = Partition(), self.aliases.flows.functions.find
        for op in self.ops:
            if op.primitive in (call, define):
                functions = op.operands if op.primitive is call else [op.result, *op.blocks[0].params]
                for function in functions:
                    if isinstance(function.type, Function):
                        groups.unite(find(functions[0]), find(function))
        edges: list[tuple[Hashable, Hashable]] = []
        for op in self.ops:
            edges += [(inner, op) for block in op.blocks for inner in block.ops if op.primitive is not custom_adjoint]
            if op.primitive in (call, define):
                group = groups.find(find(op.operands[0] if op.primitive is call else op.result))
                edges += [(op, group), (group, op)]
        working: set[Hashable] = {*filter(self.works_itself, self.ops), *undone}
        close(working, edges)
        return working

    def works_itself(self, op: Op) -> bool:
        if op.primitive.effect is Effect.WRITES:
            return _stored_floats(op) is not None and self.aliases.touched_by(op) in self.varied
        if op.primitive is new:
            return self.is_active(op.operands[0])
        return any(has_adjoint(result.type) and result in self.varied for result in op.results)


def seeds_of(derivative: Op, aliases: Aliases) -> set[Hashable]:
    fields = [(table, field) for table in level_of(derivative).tables for field in range(len(table.fields))]
    in_tables = {each for field in fields for each in (Cells(*field), aliases.of(Held(*field)))}
    return {node_of(x, aliases) for x in derivative.blocks[0].params} | in_tables


def node_of(value: Value, aliases: Aliases) -> Hashable:
    return aliases.of(value) if isinstance(value.type, Array) else value


def dependencies_of(op: Op, aliases: Aliases) -> Iterator[tuple[Hashable, Hashable]]:
    primitive = op.primitive
    if primitive is custom_adjoint:
        yield from product(op.operands, op.results)
    elif primitive.effect is Effect.REGIONS:
        for edge in aliases.flows.edges(op):
            if all(has_adjoint(node.type) for node in edge if isinstance(node, Value)):
                yield edge
    elif primitive.effect is Effect.WRITES:
        if stored := _stored_floats(op):
            yield stored, aliases.touched_by(op)
    elif primitive.effect is Effect.READS:
        if has_adjoint(op.result.type):
            yield aliases.touched_by(op), op.result
    elif (
        op.results and _holds_floats(op.result) and not (isinstance(primitive, Elementwise) and not primitive.partials)
    ):
        yield from ((x, node_of(op.result, aliases)) for x in op.operands if has_adjoint(x.type))


def _refuse_if_bypassed(op: Op, reached: set[Hashable], dependencies: list[tuple[Hashable, Hashable]]) -> None:
    """A custom adjoint knows only of its inputs, so its values must not be active through anything else."""
    inputs = set(op.operands[: len(op.blocks[0].outputs)])
    close(reached, [(source, target) for source, target in dependencies if target not in inputs])
    if not reached.isdisjoint(values_of(op)):
        raise refusal_of(op)


def _stored_floats(op: Op) -> Value | None:
    return next((x for x in op.operands[1:] if has_adjoint(x.type)), None)


def _holds_floats(value: Value) -> bool:
    return isinstance(value.type, Tensor | Array) and value.dtype.kind == "f"

"""Keeps the numbers that a loop over elements saves for its backward twin in arrays, so that both can be kernels.

Tables are the host's, which would have to launch each iteration. A table of tables becomes arrays with more axes.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from lantern.compiler.codegen.cuda.scheduling import fits_in_kernel, touches_arrays
from lantern.compiler.ir.builder import Builder, append, located, named
from lantern.compiler.ir.nodes import Block, Op, Program, Value, blocks_of, defined_in, literal, substitute, walk
from lantern.compiler.ir.types import Table, Tensor, is_scalar
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import is_in_lanes, loop
from lantern.compiler.ops.memory import alloc, read, write
from lantern.compiler.ops.tables import field_of, get, new_table, put, table_type

Field = tuple[Table, int]


def save_numbers_in_arrays(program: Program) -> None:
    converter = _Converter(program)
    for block in blocks_of(program.body):
        for op in block.ops:
            if op.primitive is loop:
                converter.consider(op, block)
    if converter.plans:
        converter.rewrite(program.body)
        substitute(program.body, converter.loaded)


class _Converter:
    def __init__(self, program: Program) -> None:
        self.users: dict[Value, list[Op | None]] = defaultdict(list)  # None stands for the outputs of a block
        for block in blocks_of(program.body):
            for op in block.ops:
                for value in op.operands:
                    self.users[value].append(op)
            for value in block.outputs:
                self.users[value].append(None)
        self.makers = Counter(_table_of(op) for op in walk(program.body) if op.primitive is new_table)
        self.plans: dict[Op, dict[Field, list[Value]]] = {}  # for an outermost loop, the sizes of each array
        self.converted: set[Table] = set()
        self.arrays: dict[Field, Value] = {}
        self.rows: dict[Value, list[Value]] = defaultdict(list)  # that lead to an inner table
        self.loaded: dict[Value, Value] = {}

    def consider(self, op: Op, home: Block) -> None:
        (body,) = op.blocks
        tables = {each.operands[0] for each in body.ops if each.primitive is put}
        made = next(iter(tables)).made_by(new_table) if len(tables) == 1 else None
        if made is None or made not in home.ops or table_type(made.result) in self.converted:
            return
        inside = {value for block in blocks_of(body) for value in defined_in(block)}
        plan: dict[Field, list[Value]] = {}
        if not self.plan(made.result, made.operands, inside, plan):
            return
        kinds = {table for table, _ in plan}
        if len(kinds) == 1 and any(map(is_in_lanes, walk(body))):
            return  # a loop around whole arrays does well on the host
        if touches_arrays(op) and fits_in_kernel(op, ignoring=lambda each: _table_of(each) in kinds):
            self.plans[op] = plan
            self.converted |= kinds

    def plan(self, table: Value, sizes: Sequence[Value], inside: set[Value], plan: dict[Field, list[Value]]) -> bool:
        """Whether all that is done with a table, and with those in it, can be done with arrays."""
        kind, holders = table_type(table), 0
        if not kind.write_once or self.makers[kind] > 1:
            return False
        for op in self.users[table]:
            if op is None or op.primitive not in (get, put):
                return False
            if op.operands[0] is not table:
                holders += 1
                continue
            x = op.result if op.primitive is get else op.operands[2]
            plan[kind, field_of(op)] = list(sizes)
            if is_scalar(x.type):
                continue
            if not isinstance(x.type, Table):
                return False
            if op.primitive is get:
                if not all(user and user.primitive is get for user in self.all_users(x)):
                    return False
            elif not (made := x.made_by(new_table)) or (size := _invariant(made.operands[0], inside)) is None:
                return False
            elif not self.plan(x, [*sizes, size], inside, plan):
                return False
        return holders == (len(sizes) > 1)

    def all_users(self, table: Value) -> list[Op | None]:
        inner = [op.result for op in self.users[table] if op and op.primitive is get]
        return self.users[table] + [op for x in inner if isinstance(x.type, Table) for op in self.all_users(x)]

    def rewrite(self, block: Block) -> None:
        for op in block.ops:
            if op.primitive is put and _table_of(op) in self.converted and isinstance(op.operands[2].type, Table):
                self.rows[op.operands[2]] = [*self.rows[op.operands[0]], op.operands[1]]
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                with located(op.location):
                    self.allocate(self.plans.get(op, {}))
                    if _table_of(op) not in self.converted:
                        append(op)
                    elif op.primitive is not new_table:
                        self.convert(op)
                for inner in op.blocks:
                    self.rewrite(inner)

    def allocate(self, plan: dict[Field, list[Value]]) -> None:
        for (table, position), sizes in plan.items():
            name, type = table.fields[position]
            if isinstance(type, Tensor):
                array = alloc(*(ew.maximum(size, 0) for size in sizes), dtype=type.dtype, zeroed=False)
                self.arrays[table, position] = named(array, f"saved_{name}")

    def convert(self, op: Op) -> None:
        index = [*self.rows[op.operands[0]], op.operands[1]]
        array = self.arrays.get((table_type(op.operands[0]), field_of(op)))
        if op.primitive is put and array:
            write(array, op.operands[2], *index)
        elif op.primitive is get and array:
            self.loaded[op.result] = read(array, *index)
        elif op.primitive is get:
            self.rows[op.result] = index


def _table_of(op: Op) -> Table | None:
    if op.primitive is new_table:
        return table_type(op.result)
    return table_type(op.operands[0]) if op.primitive in (get, put) else None


def _invariant(size: Value, inside: set[Value]) -> Value | None:
    """The number of rows, or a negative number in place of none, if every iteration makes as many."""
    if size in inside and (op := size.made_by(ew.maximum)) and literal(op.operands[1]) == 0:
        size = op.operands[0]
    return None if size in inside else size

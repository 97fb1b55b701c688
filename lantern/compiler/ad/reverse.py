"""Reverse mode.

A block runs forward up to its first call. The rest of the block becomes the continuation `k`, which the callee
calls with its results and which returns their adjoints. Once the callee returns, the block runs backward, with all
that it computed still in its frame. Branches, counted loops and the functions that `halves` chooses need no
continuation: their backward halves come after the rest of the block, and `residuals` connects the halves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from lantern.compiler.ad.activity import Activity
from lantern.compiler.ad.eager_loops import Seeds
from lantern.compiler.ad.open_loops import holds_call
from lantern.compiler.ad.replays import rewound, take_snapshots, written_from
from lantern.compiler.ad.residuals import Residuals
from lantern.compiler.ad.results import Results, recurrence
from lantern.compiler.ad.steps import (
    add_all,
    apply_custom_adjoint,
    carry_sums,
    floats,
    join_arms,
    move_adjoint,
    reverse_view,
)
from lantern.compiler.ad.sweep import BlockSweep, PrivateSweep
from lantern.compiler.ad.undoing import Undoing
from lantern.compiler.analysis.aliases import Memory
from lantern.compiler.analysis.dependence import Dependences, Loop
from lantern.compiler.analysis.weights import products_of_weights
from lantern.compiler.ir.builder import Builder, append, current, located, named, region
from lantern.compiler.ir.nodes import (
    TRUE,
    Block,
    Op,
    Value,
    constant,
    defined_in,
    replaced,
    substitute,
    types_of,
)
from lantern.compiler.ir.types import (
    INT,
    Array,
    Function,
    Stretch,
    Table,
    Tensor,
    Type,
    has_adjoint,
)
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import (
    PLAIN_LOOP,
    LoopAttrs,
    LoopKind,
    call,
    define,
    if_,
    is_chunk,
    is_counted,
    loop,
    repeat,
    signature,
)
from lantern.compiler.ops.memory import alloc, index_of, new, read, write
from lantern.compiler.ops.regions import checkpoint, custom_adjoint, level_of, parallel, refusal_of
from lantern.compiler.ops.rules import Operation, emit_like
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.tape import mark_tape, rewind_tape
from lantern.compiler.ops.tasks import groups_that_share_products, share_of
from lantern.compiler.ops.views import spread, view

# What ends a block: a continuation to call with its outputs, or a function that emits something else.
Ending = Value | Callable[[BlockSweep], None]


def pull_back(op: Op, activity: Activity, undoing: Undoing, seeds: dict[Op, Seeds], has_tape: bool) -> list[Value]:
    """Emit the forward and backward passes of a `gradient`. Returns what stands for its results."""
    (body,), reverser = op.blocks, _Reverser(activity, undoing, seeds, has_tape)
    y, *others = body.outputs
    results = Results(others, any(map(reverser.takes_continuation, body.ops)))

    outcomes = {x: alloc(*shape_of(x), dtype=x.dtype, zeroed=False) for x in undoing.arguments}

    def seed(sweep: BlockSweep) -> None:
        results.store()
        for argument, outcome in outcomes.items():
            write(outcome, read(argument))
        sweep.add(y, constant(1, y.dtype))

    def gradient_of(leaf: Value) -> Value:
        if not isinstance(leaf.type, Array):
            return sweep.take_or_zero(leaf)
        return sweep.shadow(leaf) if activity.has_own_shadow(leaf) else new(read(sweep.shadow(leaf)))

    sweep = BlockSweep(activity, level_of(op), op.operands[0], body.params)
    reverser.run_delimited(body, seed, sweep)
    for argument, outcome in outcomes.items():
        write(argument, read(outcome))
    return [*map(gradient_of, body.params), *results.load()]


class _Reverser:
    def __init__(self, activity: Activity, undoing: Undoing, seeds: dict[Op, Seeds], has_tape: bool) -> None:
        self.activity, self.has_tape, self.residuals = activity, has_tape, Residuals(activity)
        self.undoing, self.seeds = undoing, seeds
        activity.varied -= {op.result for each in seeds.values() for op in each.reads}
        # Found while the program is still whole.
        replayed = [op for op in activity.ops if op.primitive in (checkpoint, parallel) and len(op.blocks) == 2]
        self.overwritten = {op: written_from(op, activity.body, activity.aliases) for op in replayed}
        self.divided: dict[Op, set[Memory]] = {}
        if loops := [op for op in replayed if op.primitive is parallel]:
            dependences = Dependences(activity.program, activity.aliases)
            self.divided = {op: dependences.divided(Loop(op)) for op in loops}
        self.calls: dict[Value, list[Op]] = defaultdict(list)
        for op in activity.ops:
            if op.primitive is call:
                self.calls[op.operands[0]].append(op)
        self.passed = activity.passed_shadows
        self.backward_halves: dict[Value, Value] = {}

    def takes_continuation(self, op: Op) -> bool:
        return holds_call(op, self.activity.has_backward_step)

    def run_delimited(self, block: Block, ending: Ending, sweep: BlockSweep) -> None:
        """Nothing that it saves is needed afterwards."""
        if not self.has_tape:
            self.run(block.ops, block.outputs, ending, sweep)
            return
        outer, self.residuals.stretch = self.residuals.stretch, Stretch()
        mark = named(mark_tape(stretch=self.residuals.stretch), "mark")
        self.run(block.ops, block.outputs, ending, sweep)
        rewind_tape(mark, stretch=self.residuals.stretch)
        self.residuals.stretch = outer

    def run(self, ops: Sequence[Op], outputs: Sequence[Value], ending: Ending, sweep: BlockSweep) -> None:
        """Emit operations, then their ending, then their backward steps."""
        split = next((position for position, op in enumerate(ops) if self.takes_continuation(op)), len(ops))
        for op in ops[:split]:
            sweep.owned.update(op.results)
            if op.primitive is define and self.activity.has_backward_step(op):
                (self.split_function if define.attrs(op).in_halves else self.convert_function)(op, sweep)
            if op in self.seeds:
                with located(op.location):
                    self.run_eagerly(op, sweep)
            else:
                append(op)
        if split < len(ops):
            with located(ops[split].location):
                self.continue_from(
                    ops[split], self.continuation(ops[split], ops[split + 1 :], outputs, ending, sweep), sweep
                )
        elif isinstance(ending, Value):
            add_all(sweep, outputs, call(ending, *outputs))
        else:
            ending(sweep)
        self.reverse(ops[:split], current().block, sweep)

    def run_eagerly(self, op: Op, sweep: BlockSweep) -> None:
        """Emit a loop together with its backward pass."""
        seeds = self.seeds[op]
        for array, seed in seeds.arrays.items():
            write(sweep.shadow(array), spread(seed, shape_of(array)), add=True)
        if op.primitive is parallel:
            self.reverse_parallel(op, sweep)
            return
        (body,) = op.blocks
        with region(body.params) as both:
            inner = sweep.inner(body.params, return_scalars=True)
            additions, terms = recurrence(body)
            results = Results(terms, any(map(self.takes_continuation, body.ops)))

            def seed_sums(last: BlockSweep) -> None:
                results.store()
                for position, seed in seeds.sums.items():
                    last.add(body.outputs[position], seed)

            self.run_delimited(body, seed_sums, inner)
            loaded = dict(zip(terms, results.load(), strict=True))
            for each in additions:
                loaded[each.result] = named(emit_like(each, *replaced(each.operands, loaded)), each.result.name)
            both.block.outputs = replaced(body.outputs, loaded)
            outer = inner.outer_terms()
            op.operands += carry_sums(outer, op.operands[0])
        op.blocks, op.attrs = [both.block], PLAIN_LOOP
        sums = [op.add_result(x.type, x.name) for x in both.block.params[len(body.params) :]]
        append(op)
        for value, adjoint in zip(outer, sums, strict=True):
            sweep.add(value, ew.cast(adjoint, dtype=value.dtype))

    def continuation(
        self, op: Op, rest: Sequence[Op], outputs: Sequence[Value], ending: Ending, sweep: BlockSweep
    ) -> Value:
        """The function that takes the results of `op`, runs the rest of its block and returns their adjoints."""
        if not rest and list(outputs) == op.results and isinstance(ending, Value):
            return ending
        for result in op.results:
            result.op = None
        with region(op.results) as body:
            inner = sweep.inner(op.results)
            self.run(rest, outputs, ending, inner)
            body.block.outputs = list(map(inner.take_or_zero, floats(op.results)))
        return append(define.declare("k", body.block, types_of(floats(op.results)))).result

    def continue_from(self, op: Op, k: Value, sweep: BlockSweep) -> None:
        if op.primitive is call:
            add_all(sweep, op.operands, call(*op.operands, *self.shadows_for(op, sweep), k))
            return
        assert op.primitive is if_, "loops that hold calls have become functions"
        arms = []
        for block in op.blocks:
            with region():
                arms.append(sweep.inner([], return_scalars=True))
                self.run(block.ops, block.outputs, k, arms[-1])
        join_arms(op.operands[0], arms, sweep)

    def convert_function(self, op: Op, sweep: BlockSweep) -> None:
        """`f(x) -> y` becomes `f(x, k) -> dx`."""
        (body,) = op.blocks
        for value in op.result, *body.params:
            value.type = _with_continuation(value.type)
        (*params, continuation), results = signature(op.result).params, signature(op.result).results
        k, shadows = Value(continuation, "k"), self.shadow_params(op)
        op.result.type = Function((*params, *types_of(shadows.values()), continuation), results)
        with region([*body.params, *shadows.values(), k]) as converted, located(op.location):
            inner = sweep.inner(body.params)
            inner.cells.update(shadows)
            self.run(body.ops, body.outputs, k, inner)
            converted.block.outputs = list(map(inner.take_or_zero, floats(body.params)))
        op.blocks = [converted.block]

    def split_function(self, op: Op, sweep: BlockSweep) -> None:
        """`f(x) -> y` becomes `f(x) -> (y, saved)` and `d_f(x, saved, dy) -> dx`, which return to their caller."""
        (body,), kind = op.blocks, self.residuals.new_kind()
        seeds = [Value(y.type, f"d_{y.name}") for y in floats(body.outputs)]
        declared = signature(op.result)
        op.result.type = Function(declared.params, (*declared.results, kind))
        for use in self.calls[op.result]:
            use.add_result(kind, "saved")
        shadows = self.shadow_params(op)
        backward = Block([*body.params, Value(kind), *shadows.values(), *seeds])
        twin = define.declare(f"d_{op.result.name}", backward, types_of(floats(body.params)), define.attrs(op))
        self.backward_halves[op.result] = twin.result
        with located(op.location):
            with Builder(backward), located(op.location.backward):
                inner = sweep.inner(defined_in(body))
                inner.cells.update(shadows)
                add_all(inner, body.outputs, seeds)
                self.reverse(body.ops, body, inner)
                backward.outputs = list(map(inner.take_or_zero, floats(body.params)))
            with Builder(backward):
                self.residuals.connect_function(body, backward, kind)
            backward.params += [*shadows.values(), *seeds]
            append(twin)

    def reverse_call(self, op: Op, sweep: BlockSweep) -> None:
        (function, *arguments), (*results, saved) = op.operands, op.results
        given = *self.shadows_for(op, sweep), *map(sweep.take_or_zero, floats(results))
        add_all(sweep, arguments, call(self.backward_halves[function], *arguments, saved, *given))

    def shadow_params(self, function: Op) -> dict[Value, Value]:
        params = function.blocks[0].params
        return {params[n]: Value(params[n].type, f"d_{params[n].name}") for n in self.passed.get(function.result, ())}

    def shadows_for(self, op: Op, sweep: BlockSweep) -> list[Value]:
        return [sweep.shadow(op.operands[1 + n]) for n in self.passed.get(op.operands[0], ())]

    def reverse(self, ops: Sequence[Op], home: Block, sweep: BlockSweep) -> None:
        """Emit the backward steps of operations that need no continuation."""
        for op in list(ops):
            if op.primitive is define and define.attrs(op).in_halves and op.result not in self.backward_halves:
                if self.activity.has_backward_step(op):
                    self.split_function(op, sweep)
        undone = None  # the last operation that has put memory back
        for op in reversed(list(ops)):
            if op in self.undoing.rereadable:
                self.residuals.rereads[op.result] = undone
            if self.activity.has_backward_step(op) and op.primitive is not define:
                is_undone = op in self.undoing
                with located(op.location.backward):
                    self.reverse_step(op, home, sweep)
                if is_undone:
                    undone = next(x for x in reversed(current().block.ops) if x.blocks or x.primitive in (write, call))

    def reverse_step(self, op: Op, home: Block, sweep: BlockSweep) -> None:
        if op in self.seeds:
            for position in self.seeds[op].sums:
                sweep.add(op.operands[position + 1], sweep.take_or_zero(op.results[position]))
        elif op in self.undoing.overwritten:
            self.undo(op, sweep)
        elif op.primitive is view:
            reverse_view(op, sweep)
        elif isinstance(op.primitive, Operation):
            op.primitive.adjoint(op, sweep)
        elif op.primitive is if_:
            self.reverse_if(op, sweep)
        elif op.primitive is loop:
            self.reverse_loop(op, home, sweep)
        elif op.primitive is call:
            self.reverse_call(op, sweep)
        elif op.primitive is custom_adjoint:
            apply_custom_adjoint(op, sweep)
        else:
            with rewound(take_snapshots(op, home, op, self.activity.aliases, self.overwritten[op])):
                (self.reverse_checkpoint if op.primitive is checkpoint else self.reverse_parallel)(op, sweep)

    def undo(self, op: Op, sweep: BlockSweep) -> None:
        if self.activity.works_itself(op):
            write.adjoint(op, sweep)
        write(op.operands[0], self.undoing.overwritten[op], *index_of(op))

    def reverse_checkpoint(self, op: Op, sweep: BlockSweep) -> None:
        """Run the region again, this time with saving, inside a delimiter of its own."""
        again = op.blocks.pop()
        adjoints = [sweep.take(result) if has_adjoint(result.type) else None for result in op.results]
        arrays = [result for result in op.results if isinstance(result.type, Array) and sweep.active(result)]
        shadows = {array: sweep.shadow(array) for array in arrays}
        if any(isinstance(x.type, Table) for x in op.results if self.activity.reaches_active_memory(x)):
            raise refusal_of(op)

        def seed(inner: BlockSweep) -> None:
            for output, result, adjoint in zip(again.outputs, op.results, adjoints, strict=True):
                if adjoint is not None:
                    inner.add(output, adjoint)
                elif result in shadows:
                    move_adjoint(shadows[result], inner.shadow(output))

        inner = sweep.inner([], return_scalars=True)
        self.run_delimited(again, seed, inner)
        add_all(sweep, list(inner.outer_terms()), list(inner.outer_terms().values()))

    def reverse_parallel(self, op: Op, sweep: BlockSweep) -> None:
        again, (count,) = op.blocks.pop(), op.operands
        divided = self.activity.aliases.written_in(again) | self.divided[op]
        shares = self.has_tape and bool(products_of_weights(again, self.activity.aliases))
        groups, group = Value(Tensor(INT), "groups"), Value(Tensor(INT), "group")
        with region([group]) as backward:
            inner = PrivateSweep(sweep, group, divided)
            first, length = share_of(group, groups, count)

            def replay(offset: Value) -> None:
                substitute(again, {again.params[0]: ew.add(first, offset)})
                self.run_delimited(again, lambda _: None, inner.inner([]))

            repeat(length, replay, attrs=LoopAttrs(LoopKind.TASKS if shares else LoopKind.PLAIN))
        chosen = inner.make_rows(groups_that_share_products(count) if shares else count)
        substitute(backward.block, {groups: chosen})
        attrs = parallel.attrs(op)
        parallel(chosen, backward.block, attrs._replace(in_order=attrs.in_order or inner.shares_adjoints))
        inner.combine()

    def reverse_if(self, op: Op, sweep: BlockSweep) -> None:
        adjoints = [sweep.take(result) if has_adjoint(result.type) else None for result in op.results]
        arms = []
        for block in op.blocks:
            with region():
                arms.append(sweep.inner(defined_in(block), return_scalars=True))
                for output, adjoint in zip(block.outputs, adjoints, strict=True):
                    if adjoint is not None:
                        arms[-1].add(output, adjoint)
                self.reverse(block.ops, block, arms[-1])
        join_arms(op.operands[0], arms, sweep)
        for block, arm in zip(op.blocks, arms, strict=True):
            self.residuals.connect_arm(op, block, arm.builder.block)

    def reverse_loop(self, op: Op, home: Block, sweep: BlockSweep) -> None:
        (body,) = op.blocks
        count = ew.maximum(op.operands[0], 0) if is_counted(op) else op.results[0]  # a limit seldom has to be saved
        carried = [n for n, param in enumerate(body.params) if has_adjoint(param.type) and sweep.active(param)]
        initial = [sweep.take_or_zero(op.results[n]) for n in carried]
        params = [Value(body.params[n].type, f"d_{body.params[n].name}") for n in carried]
        step = Value(Tensor(INT), "back")
        with Builder(Block()) as prologue:
            row = named(ew.subtract(ew.subtract(count, 1), step), body.params[0].name)
        with region([step, *params]) as backward:
            inner = sweep.inner(defined_in(body), return_scalars=True)
            for n, param in zip(carried, params, strict=True):
                inner.add(body.outputs[n], param)
            self.reverse(body.ops, body, inner)
            backward.block.outputs = [TRUE, *(inner.take_or_zero(body.params[n]) for n in carried)]
            outer = inner.outer_terms()
            initial += carry_sums(outer, count)
        self.residuals.connect_loop(home, op, backward.block, row, prologue.block)
        sums = loop(
            count, TRUE, initial, backward.block, LoopAttrs(LoopKind.CHUNK if is_chunk(op) else LoopKind.PLAIN)
        )[1:]
        for value, adjoint in zip([*(op.operands[n + 1] for n in carried), *outer], sums, strict=True):
            sweep.add(value, ew.cast(adjoint, dtype=value.dtype))


def _with_continuation(type: Type) -> Type:
    if not isinstance(type, Function):
        return type
    k = Function(type.results, tuple(filter(has_adjoint, type.results)))
    return Function((*map(_with_continuation, type.params), k), tuple(filter(has_adjoint, type.params)))

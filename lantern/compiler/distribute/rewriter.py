"""The pass itself: from the inputs, through each operation, to the results."""

from __future__ import annotations

from lantern.compiler.boundary.devices import NEW_DEALING, POINTERS, WHOLE
from lantern.compiler.distribute import arrays, derivatives, kernels, loops
from lantern.compiler.distribute.divisions import Bounds, Counted, Dealt, Split, is_one_run
from lantern.compiler.distribute.emitter import Emitter, local_type
from lantern.compiler.distribute.lookups import look_up_rows
from lantern.compiler.distribute.moves import Mover, with_item
from lantern.compiler.distribute.placement import Placement
from lantern.compiler.distribute.schemes import Scheme
from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import Block, Op, Program, Value, constant, substitute
from lantern.compiler.ir.types import Function
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import define, loop
from lantern.compiler.ops.exchanges import Workers, close_pointers, take
from lantern.compiler.ops.host import fill
from lantern.compiler.ops.memory import new, read, write
from lantern.compiler.ops.regions import custom_adjoint, gradient, tangent
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import reshape
from lantern.compiler.optimise.dead_code import remove_dead_code


def distribute(program: Program) -> None:
    look_up_rows(program)
    remove_dead_code(program)
    workers: Workers = program.workers
    placement, body = Placement(program, workers), program.body
    parts = {x: Value(local_type(x.type, split), x.name) for x, split in placement.inputs.items()}
    has_derivatives = any(op.primitive in (gradient, tangent) for op in placement.aliases.flows.ops)
    mover = Mover(workers, lambda x: e.placed(x, None), has_derivatives)
    e: Emitter = Emitter(_visit, placement, placement, mover, {x: x for x in body.params})
    with Builder(Block()) as builder, located(workers.location):
        copied = _enter(e, parts)
        e.visit_block(body)
        outputs = _results(e, body.outputs)
        _copy_back(e, copied)
    body.ops, body.outputs, program.twin_sizes = builder.block.ops, outputs, {}
    for x, part in parts.items():  # staging knows parameters by identity
        x.type = part.type
    substitute(body, {part: x for x, part in parts.items()})


def _visit(e: Emitter, op: Op) -> None:
    if e.own and op in e.own.accesses:
        loops.emit_own_access(e, op, e.own)
    elif plan := e.known.plans.get(op):
        loops.emit_planned(e, op, plan)
    elif op.primitive is loop:
        loops.emit_with_deferred_sums(e, op, _join)
    elif op in e.placement.joins:
        _join(e, op)
    elif op.primitive is take:
        e.define(op.result, arrays.taken(e, op))
    elif op.primitive is close_pointers:
        e.define(op.result, arrays.closed_pointers(e, op))
    elif op.primitive in arrays.RULES and any(map(e.known.is_spread, [*op.operands, *op.results])):
        arrays.RULES[op.primitive](e, op)
    else:
        kernels.emit_by(e.known.schemes.get(op) or Scheme(), e, op)
    if op.primitive is fill and e.is_uniform:  # Python may give each worker another time, or another fresh seed
        e.mover.hand_on(e.values[op.operands[0]], e.mover.is_first(), "agree on what Python has computed")


def _join(e: Emitter, op: Op) -> None:
    joins = e.placement.joins[op]
    if op.primitive is gradient:
        derivatives.emit_gradient(e, op, joins)
    elif op.primitive is custom_adjoint:
        derivatives.emit_custom_adjoint(e, op, joins)
    elif op.primitive is define:
        (body,), made = op.blocks, Op(define, [], op.attrs)
        signature = Function(tuple(map(e.type_of, body.params)), tuple(map(e.type_of, body.outputs, joins.outputs[0])))
        e.values[op.result] = made.add_result(signature, op.result.name)
        made.blocks = [e.rewritten(body, joins.outputs[0])]
        append(made)
    else:
        operands = e.passed(op.operands, joins.operands)
        e.receive(op.results, e.append_like(op, operands, list(map(e.rewritten, op.blocks, joins.outputs))))


def _enter(e: Emitter, parts: dict[Value, Value]) -> dict[Value, Value]:
    """Gives the inputs that the program sees only as copies, each with the worker's own array."""
    copied = {}
    for x, split in e.placement.inputs.items():
        if split.division == Counted(x):
            e.mover.count(x, dim(parts[x], axis=0))
    for x, split in e.placement.inputs.items():
        sizes = with_item(shape_of(parts[x]), split.axis, e.mover.extent(split.division).length)
        e.values[x] = own = reshape(parts[x], *sizes)
        cause = e.placement.pins.get(e.placement.aliases.of(x))
        if cause or isinstance(split.division, Bounds):
            e.where = cause.location if cause else e.mover.workers.location
            with located(e.where):
                contents = ew.add(read(own), _offset(e, x, split)) if isinstance(split.division, Bounds) else read(own)
                e.values[x], copied[x] = new(e.moved(contents, split, e.known.split_of(x))), own
    e.where = e.mover.workers.location
    return copied


def _offset(e: Emitter, pointers: Value, split: Split) -> Value:
    """Outside the program, pointers count from the worker's first entry."""
    assert isinstance(split.division, Bounds)
    return ew.cast(e.mover.extent(split.division.entries).first, dtype=pointers.dtype)


def _copy_back(e: Emitter, copied: dict[Value, Value]) -> None:
    for x, own in copied.items():
        if e.placement.aliases.of(x) in e.placement.aliases.written:
            contents = e.contents(x, split := e.placement.inputs[x])
            write(own, ew.subtract(contents, _offset(e, x, split)) if isinstance(split.division, Bounds) else contents)


def _results(e: Emitter, outputs: list[Value]) -> list[Value]:
    found: dict[int, Value] = {}
    for n, may_be_pointers in e.mover.workers.results.items():
        split = e.known.split_of(outputs[n])
        if split and not (is_one_run(split.division) or (may_be_pointers and isinstance(split.division, Bounds))):
            split = None
        found[n], found[n + 1], found[n + 2] = e.placed(outputs[n], split), *map(constant, _described(split))
    return [found[n] if n in found else e.placed(x, None) for n, x in enumerate(outputs)]


def _described(split: Split | None) -> tuple[int, int]:
    if split is None:
        return WHOLE, NEW_DEALING
    axis, rows = (POINTERS, split.division.rows) if isinstance(split.division, Bounds) else split
    return axis, rows.matrix if isinstance(rows, Dealt) and rows.matrix is not None else NEW_DEALING

"""Has a convolution or a batch normalisation apply the bias, residual and rectifier that follow it."""

from __future__ import annotations

from collections import Counter

from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import ONE, ZERO, Block, Op, Program, Value, blocks_of, literal, uses_in, walk
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.normalization import normalize, normalize_to_affine, normalize_to_input
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.tuned import is_absent
from lantern.compiler.ops.views import Window, view, window_of
from lantern.compiler.ops.windows import convolve

CHANNELS = 3
ADDEND = {convolve: 2, normalize: 4}  # its place among the operands. The last of them says whether to rectify


def fuse_epilogues(program: Program) -> None:
    if not any(op.primitive in ADDEND for op in walk(program.body)):
        return
    uses = Counter(uses_in(program.body))
    uses.subtract(op.operands[0] for op in walk(program.body) if op.primitive is dim)
    for block in blocks_of(program.body):
        _fuse_in(block, uses)
    for op in walk(program.body):
        if op.primitive in (normalize_to_affine, normalize_to_input):
            _absorb_mask(op)


def _fuse_in(block: Block, uses: Counter[Value]) -> None:
    """The last operation of a chain becomes the kernel, since only there is the residual known to exist."""
    open_ended: set[Value] = set()
    ops, block.ops = block.ops, []
    for op in ops:
        with Builder(block), located(op.location):
            for position, x in enumerate(op.operands):
                if x in open_ended and x.op is not None and (operands := _absorbed(x.op, op, position)):
                    op.primitive, op.operands = x.op.primitive, operands
                    break
            append(op)
        if op.primitive in ADDEND and op.operands[-1] is ZERO and uses[op.result] == 1:
            open_ended.add(op.result)


def _absorbed(kernel: Op, user: Op, position: int) -> list[Value] | None:
    operands, place = list(kernel.operands), ADDEND[kernel.primitive]  # type: ignore[index]
    if user.primitive is ew.rectify:
        return [*operands[:-1], ONE]
    if user.primitive is not ew.add or not is_absent(operands[place]):
        return None
    other = user.operands[1 - position]
    addend = _per_channel(other) if kernel.primitive is convolve else other if other.rank else None
    return None if addend is None else [*operands[:place], addend, *operands[place + 1 :]]


def _per_channel(x: Value) -> Value | None:
    """The vector that a tensor repeats at every pixel."""
    if (op := x.made_by(view)) is None:
        return None
    window = window_of(op)
    if any(step.axis != CHANNELS and x.shape[step.axis] != 1 for step in window.walks):
        return None
    walks = [step._replace(axis=0) for step in window.walks if step.axis == CHANNELS]
    return Window(window.starts, [window.sizes[CHANNELS]], walks).of(op.operands[0])


def _absorb_mask(op: Op) -> None:
    """Replaces `select(y != 0, adjoint, 0)`, where `y` is the rectified result of the same normalisation."""
    mask = op.operands[0].made_by(ew.select)
    test = mask and mask.operands[0].made_by(ew.not_equal)
    forward = test and test.operands[0].made_by(normalize)
    if not (mask and test and forward and literal(mask.operands[2]) == 0 == literal(test.operands[1])):
        return
    is_same = forward.operands[:4] == op.operands[1:5] and forward.operands[-2] is op.operands[-2]
    if is_same and is_absent(forward.operands[4]) and forward.operands[-1] is ONE and mask.operands[1].rank:
        op.operands = [mask.operands[1], *op.operands[1:-1], ONE]

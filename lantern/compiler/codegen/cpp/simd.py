"""What the C++ compiler must be told, or spared, for it to vectorise a loop over elements."""

from __future__ import annotations

from collections import Counter

from lantern.compiler.ir.nodes import Effect, Op, Value, defined_in, literal, walk
from lantern.compiler.ir.types import BOOL, FLOAT
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import is_element_loop, is_in_lanes, loop
from lantern.compiler.ops.memory import read

SHORTEST_EXTREME = 16  # of fewer elements, combining the lanes costs more than they save
_HAS_LANES_FORM = (ew.exp, ew.expm1, ew.log, ew.log1p, ew.tanh, ew.chain)
_HAS_LONG_LANES_FORM = (ew.power, ew.sin, ew.cos)  # which is slower than the C library's in a loop that stays scalar


def lanes_forms(op: Op) -> tuple[ew.Elementwise, ...]:
    """The functions that a loop in lanes takes from lanes.h."""
    return _HAS_LANES_FORM + _HAS_LONG_LANES_FORM * (not any(map(_stays_a_call, walk(op.blocks[0]))))


def _stays_a_call(op: Op) -> bool:
    if op.primitive in (ew.sin, ew.cos):
        return op.result.dtype == FLOAT
    return _is_costly(op) and op.primitive not in ew.VECTORISED


def _is_costly(op: Op) -> bool:
    return isinstance(op.primitive, ew.Elementwise) and op.primitive.cost >= ew.COSTLY


def extreme_reductions(op: Op, uses: Counter[Value]) -> list[str] | None:
    """OpenMP's operator for each carried value, if the loop does nothing but find maxima and minima."""
    (body,), count = op.blocks, literal(op.operands[0])
    if not is_element_loop(op) or loop.attrs(op).polls or (count is not None and count < SHORTEST_EXTREME):
        return None
    if not all(inner.primitive is read or _is_cheap(inner) for inner in body.ops):
        return None
    found = []
    for so_far, output in zip(body.params[1:], body.outputs[1:], strict=True):
        step = output.made_by(ew.maximum, ew.minimum)
        if not step or so_far not in step.operands or (uses[so_far], uses[output]) != (1, 1) or output.dtype == BOOL:
            return None
        found.append(step.primitive.name if output.dtype.kind == "f" else step.primitive.name[:3])
    return found or None


def must_stay_whole(op: Op) -> bool:
    """GCC splits a loop around a triangular one, and then fails to vectorise the sums in the copies."""
    inner = [x for x in walk(op.blocks[0]) if x.primitive is loop]
    return any(is_in_lanes(x) and len(x.results) > 1 and literal(x.operands[0]) is None for x in inner)


def declarations_for(reductions: set[str]) -> list[str]:
    """For floats, since OpenMP's own `max` and `min` would lose a NaN."""
    return [
        f"#pragma omp declare reduction({name} : float, double : omp_out = lt::{name}(omp_out, omp_in))"
        " initializer(omp_priv = omp_orig)"
        for name in sorted(reductions & {"maximum", "minimum"})
    ]


def _is_cheap(op: Op) -> bool:
    return op.primitive.effect is Effect.NONE and (not _is_costly(op) or op.primitive is ew.sqrt)


def uniform_reads(op: Op) -> list[Op]:
    """Those that are the same in every lane, where loading them ahead lets a power's logarithm leave the loop.

    The iterations are independent, so none writes what they all read.
    """
    (body,) = op.blocks
    if literal(op.operands[0]) in (0, 1) or not any(inner.primitive is ew.power for inner in body.ops):
        return []
    varying = set(defined_in(body))

    def is_uniform(array: Value, *index: Value) -> bool:
        steps = zip(index, array.layout.strides, strict=True)
        return array not in varying and all(
            i not in varying or (i is body.params[0] and stride == 0) for i, stride in steps
        )

    return [inner for inner in body.ops if inner.primitive is read and is_uniform(*inner.operands)]

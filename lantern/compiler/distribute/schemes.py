"""How each operation on tensors runs on the workers' parts. One with no rule here runs on whole operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from lantern.compiler.distribute.divisions import Bounds, Counted, Division, Split, is_one_run
from lantern.compiler.ir.nodes import Op, Primitive, Value
from lantern.compiler.ir.types import BOOL
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import fourier, searches, windows
from lantern.compiler.ops.attention import attend
from lantern.compiler.ops.memory import overlap, rereads
from lantern.compiler.ops.pairs import pair
from lantern.compiler.ops.products import matmul
from lantern.compiler.ops.reductions import kept_axes, reduce
from lantern.compiler.ops.regions import no_derivative
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.sparse import count_kept
from lantern.compiler.ops.tuned import Tuned, is_absent
from lantern.compiler.ops.views import product

Splits = Sequence[Split | None]  # of the operands


@dataclass
class Scheme:
    """Its keys are positions among the operands."""

    operands: dict[int, Split] = field(default_factory=dict)  # the others are whole
    result: Split | None = None
    combine: ew.Elementwise | None = None  # if each worker's result is only a term of the whole one
    sizes: dict[int, Division] = field(default_factory=dict)  # totals, for which a worker gives its own count
    # Positions along a divided axis, which a kernel takes, and gives, counted from the worker's first.
    positions: dict[int, Division] = field(default_factory=dict)
    gives_positions: Division | None = None
    # Changes the operands for the worker whose first row is given.
    adjust: Callable[[list[Value], Value], None] | None = None


class Facts(Protocol):
    def total_of(self, size: Value) -> Division | None:
        """The division of which a run-time size is the total."""

    def points_into(self, x: Value) -> Division | None:
        """The division in which the elements of a split tensor are positions, each held by the same worker."""


Rule = Callable[[Op, Splits, Facts], Scheme | None]
RULES: dict[Primitive, Rule] = {}


def rule(*primitives: Primitive) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


def scheme_of(op: Op, splits: Splits, facts: Facts) -> Scheme:
    found = _elementwise if isinstance(op.primitive, ew.Elementwise) else RULES.get(op.primitive)
    return (found and any(splits) and found(op, splits, facts)) or Scheme()


def _elementwise(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    split = next(filter(None, splits))
    if (
        isinstance(split.division, Bounds)
        and op.primitive not in (ew.cast, ew.stop_gradient)
        and op.result.dtype != BOOL
    ):
        return None  # the result would pass for the pointers of the same entries
    return Scheme({n: split for n, x in enumerate(op.operands) if x.rank}, split)


@rule(pair)
def _pair(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    return _elementwise(op, splits, facts)


def _as_they_lie(splits: Splits) -> dict[int, Split]:
    return {n: split for n, split in enumerate(splits) if split}


@rule(no_derivative)
def _first_operand(op: Op, splits: Splits, facts: Facts) -> Scheme:
    return Scheme(_as_they_lie(splits), splits[0])


@rule(overlap, rereads)
def _anywhere(op: Op, splits: Splits, facts: Facts) -> Scheme:
    return Scheme(_as_they_lie(splits), combine=ew.maximum)


@rule(reduce)
def _reduce(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    (split,), combine = filter(None, splits), reduce.attrs(op).combine
    if split.axis in kept_axes(op):
        is_pointers = isinstance(split.division, Bounds)
        return None if is_pointers else Scheme({0: split}, split.along(kept_axes(op).index(split.axis)))
    return None if combine is ew.add and isinstance(split.division, Bounds) else Scheme({0: split}, combine=combine)


@rule(matmul)
def _matmul(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    if any(split and isinstance(split.division, Bounds) for split in splits):
        return None
    for side, split in enumerate(splits):
        if split and split.axis == side:
            return Scheme({side: split}, split)
    terms = next(filter(None, splits))
    return Scheme({0: terms.along(1), 1: terms.along(0)}, None, ew.add)


def _by_first_axis(op: Op, splits: Splits, batched: Sequence[int]) -> Scheme | None:
    """For a kernel that treats each item of the first axis alone."""
    assert isinstance(op.primitive, Tuned)
    split = next((each for n in batched if (each := splits[n]) and each.axis == 0), None)
    given = [n for n in batched if not is_absent(op.operands[n])]
    return split and Scheme(dict.fromkeys(given, split), split, sizes={op.primitive.tensor_count: split.division})


def _define_batched(batched: Sequence[int], *primitives: Primitive) -> None:
    rule(*primitives)(lambda op, splits, facts: _by_first_axis(op, splits, batched))


_define_batched([0], windows.convolve, *searches.SORTS.values())
_define_batched([0], fourier.fourier, fourier.fourier_of_reals, fourier.fourier_to_reals)
_define_batched([1], windows.CONVOLUTIONS[windows.INPUT])
_define_batched([0, 1], windows.pool, windows.unpool)


@rule(attend)
def _attend(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    is_one_mask_for_all = op.operands[3].shape[0] == 1
    found = _by_first_axis(op, splits, range(3 if is_one_mask_for_all else 4))
    if not (found and found.result and is_one_run(found.result.division)):
        return None
    found.adjust = _skip_earlier_scores
    return found


def _skip_earlier_scores(operands: list[Value], first: Value) -> None:
    """Dropout's mask is a hash of each score's position."""
    queries, keys, *_, position = operands
    earlier = product([first, *shape_of(queries)[1:3], shape_of(keys)[2]])
    operands[-1] = ew.add(position, ew.cast(earlier, dtype=position.dtype))


@rule(searches.count_marks, count_kept)
def _count_marks(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    (split,) = filter(None, splits)
    return Scheme({0: split}, combine=ew.add) if is_one_run(split.division) else None


@rule(searches.list_marks)
def _list_marks(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    (split,), found = filter(None, splits), facts.total_of(op.operands[1])
    if not (isinstance(found, Counted) and split.axis == 1 and op.operands[0].shape[0] == 1):
        return None
    return Scheme({0: split}, Split(0, found), sizes={1: found}, gives_positions=split.division)

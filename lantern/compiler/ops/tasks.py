"""How the iterations of a parallel loop are dealt out. No count here depends on the number of threads."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from lantern.compiler.ir.nodes import ONE, Value
from lantern.compiler.ir.types import INT
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import product

FEWEST_COPIES, ELEMENTS_IN_COPIES = 16, 1 << 22
SHARERS = 16  # tasks that a thread takes at once, if they can share their products


def most_copies(arrays: Iterable[Value]) -> Value:
    """How many tasks may each have a copy of them all."""
    elements = reduce(ew.add, (product(shape_of(x)) for x in arrays), ONE)
    return ew.maximum(ew.floor_divide(ELEMENTS_IN_COPIES, elements), FEWEST_COPIES)


def share_of(task: Value, tasks: Value, count: Value) -> tuple[Value, Value]:
    """The first of its iterations, and how many they are. The first few tasks take one more than the rest."""
    share, spare = ew.floor_divide(count, tasks), ew.remainder(count, tasks)
    first = ew.add(ew.multiply(task, share), ew.minimum(task, spare))
    return first, ew.add(share, ew.cast(ew.less(task, spare), dtype=INT))


def groups_that_share_products(count: Value) -> Value:
    return ew.floor_divide(ew.add(count, SHARERS - 1), SHARERS)

"""Which arrays can enter and leave a subroutine as tensors.

Arrays that meet in one parameter are taken to share memory, whichever call they come from. Tensors have no memory, so
the callers stay as independent as if each had its own copy, and the adjoints are plain results.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.ir.nodes import ONE, ZERO, Block, Effect, Op, Program, Value, blocks_of, walk
from lantern.compiler.ir.types import DTYPES, Array, Table, Tensor, known_size
from lantern.compiler.ops.host import send
from lantern.compiler.ops.memory import read
from lantern.compiler.ops.regions import copy_for_view, never_written
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.subroutines import Subroutine, invoke
from lantern.compiler.ops.views import reshape, root_of, view, window_of

SMALL_ARRAY = 1 << 10  # elements. A tensor's adjoint costs its whole size, however little of it is read


class Interface(NamedTuple):
    params: frozenset[int]  # the positions of those that can be tensors
    results: frozenset[int]
    written: frozenset[np.dtype]  # of the caller's memory that it may write
    dtypes_by_reference: frozenset[np.dtype]  # of the arrays that cannot


class Interfaces:
    def __init__(self, inputs_overlap: bool) -> None:
        self._inputs_overlap = inputs_overlap  # then arrays of unlike dtypes may share memory too
        self._known: dict[Subroutine, Interface] = {}

    def of(self, subroutine: Subroutine) -> Interface:
        if subroutine not in self._known:
            self._known[subroutine] = self._find(subroutine)
        return self._known[subroutine]

    def _find(self, subroutine: Subroutine) -> Interface:
        body = subroutine.body
        aliases = Aliases(Program("", body))
        ops, exposed, written = aliases.flows.ops, list(body.params), set[np.dtype]()
        for op in ops:
            is_watched = op.primitive in (send, never_written, copy_for_view)
            exposed += [x for x in op.operands + op.results if is_watched or isinstance(x.type, Table)]
            if op.primitive is invoke:
                inner = self.of(invoke.attrs(op).subroutine)
                written |= inner.written
                exposed += [x for n, x in enumerate(op.operands) if n not in inner.params]
                exposed += [x for n, x in enumerate(op.results) if n not in inner.results]
        foreign = aliases.behind(exposed)
        for op in ops:
            if op.primitive.effect is Effect.WRITES and _is_array(op.operands[0]) and aliases.touched_by(op) in foreign:
                written.update(DTYPES if self._inputs_overlap else [op.operands[0].dtype])
        # A placeholder has no room for the gaps between strided elements, so it cannot be read.
        only_read = self._only_read(body) - {x for x in subroutine.optional if not x.layout.contiguous}
        params = {n for n, x in enumerate(body.params) if x in only_read and x.dtype not in written}
        counts = Counter(map(aliases.of, body.outputs))
        results = {
            n
            for n, x in enumerate(body.outputs)
            if _is_array(x) and x.layout.contiguous and aliases.of(x) not in foreign and counts[aliases.of(x)] == 1
        }
        rest = [x for n, x in enumerate(body.params) if n not in params]
        rest += [x for n, x in enumerate(body.outputs) if n not in results]
        dtypes = frozenset(x.dtype for x in rest if _is_array(x))
        return Interface(frozenset(params), frozenset(results), frozenset(written), dtypes)

    def _only_read(self, body: Block) -> set[Value]:
        """The array parameters of which nothing matters but their contents, and that are small or read whole."""
        others = {root_of(x) for block in blocks_of(body) for x in block.outputs}
        sources: list[Value] = []
        whole: set[Value] = set()
        for op in walk(body):
            if op.primitive in (dim, view) or (op.primitive is reshape and not reshape.attrs(op).strided):
                continue
            passed = (
                self.of(invoke.attrs(op).subroutine).params if op.primitive is invoke else [0] * (op.primitive is read)
            )
            for position, x in enumerate(op.operands):
                if position not in passed:
                    others.add(root_of(x))
                elif _is_array(x):
                    sources.append(root_of(x))
                    whole.update([root_of(x)] * (_covers_its_root(x) and not _is_element(op)))
        partly_read = set(sources) - whole
        return {x for x in body.params if _is_array(x) and x not in others and (x not in partly_read or _is_small(x))}


def retype_views_of_tensors(body: Block) -> None:
    """For after parameters have become tensors."""
    for op in walk(body):
        if op.primitive in (view, reshape) and _is_array(op.result) and not _is_array(op.operands[0]):
            op.result.type = Tensor(op.result.dtype, op.result.shape)


def _is_array(x: Value) -> bool:
    return isinstance(x.type, Array)


def _is_small(x: Value) -> bool:
    size = known_size(x.shape)
    return size is not None and size <= SMALL_ARRAY


def _is_element(op: Op) -> bool:
    return op.primitive is read and len(op.operands) > 1


def _covers_its_root(x: Value) -> bool:
    """At least a fair part of it. A size that only the running program knows is taken to be the whole."""
    size, whole = known_size(x.shape), known_size(root_of(x).shape)
    if size is not None:
        return whole is not None and 4 * size >= whole
    while op := x.made_by(view, reshape):
        x = op.operands[0]
        if op.primitive is view:
            window = window_of(op)
            kept = {step.along for step in window.walks if step.step is ONE and window.starts[step.along] is ZERO}
            if any(size != 1 and axis not in kept for axis, size in enumerate(x.shape)):
                return False
    return True

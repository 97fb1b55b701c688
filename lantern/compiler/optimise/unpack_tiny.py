"""Passes tiny tensors through joins as scalars, so that they stay in registers and are never allocated."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from lantern.compiler.analysis.flows import Flows, SignatureEntry
from lantern.compiler.ir.nodes import Program, Value
from lantern.compiler.ir.types import Function, Tensor, Type, known_size
from lantern.compiler.ops.tiny import is_tiny, pack, unpack
from lantern.compiler.optimise.joins import JoinRewriter


def unpack_tiny_tensors(program: Program) -> None:
    _Unpacker(Flows(program)).rewrite(program.body)


class _Unpacker(JoinRewriter):
    def __init__(self, flows: Flows) -> None:
        super().__init__(flows)
        # The functions and calls that share a signature's entry may know more or less about its sizes.
        self.types: dict[Hashable, set[Type]] = defaultdict(set)
        for op in flows.ops:
            for source, target in flows.edges(op):
                for entry, value in (source, target), (target, source):
                    if isinstance(entry, SignatureEntry) and isinstance(value, Value):
                        self.types[entry].add(value.type)
            if op.blocks and op.results and isinstance(declared := op.results[0].type, Function):
                for entry, type in zip(
                    flows.entries(op.result, True, len(declared.results)), declared.results, strict=True
                ):
                    self.types[entry].add(type)

    def parts(self, target: Hashable, type: Type) -> list[Type] | None:
        if not isinstance(type, Tensor) or not is_tiny(type) or not self.types.get(target, set()) <= {type}:
            return None
        return [Tensor(type.dtype)] * (known_size(type.shape) or 0)

    def split(self, source: Value, type: Type) -> list[Value]:
        assert isinstance(type, Tensor)
        return unpack(source, type.shape)

    def join(self, parts: list[Value], type: Type) -> Value:
        assert isinstance(type, Tensor)
        return pack(*parts, shape=type.shape)

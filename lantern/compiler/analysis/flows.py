"""How values pass through joins: into the results of branches, around loops, and into and out of functions."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from lantern.compiler.ir.nodes import Op, Program, Value, walk
from lantern.compiler.ir.types import Function
from lantern.compiler.ops.control import call, define, if_, loop
from lantern.compiler.ops.regions import (
    checkpoint,
    custom_adjoint,
    gradient,
    leaves_of,
    replay,
    split_leaving,
    tangent,
    values_of,
)


class Partition:
    """Disjoint sets. Anything not yet united is a set of its own."""

    def __init__(self) -> None:
        self.parent: dict[Hashable, Hashable] = {}

    def find(self, item: Hashable) -> Hashable:
        root = item
        while root in self.parent:
            root = self.parent[root]
        while item in self.parent:
            self.parent[item], item = root, self.parent[item]
        return root

    def unite(self, first: Hashable, second: Hashable) -> bool:
        """Returns whether they were apart."""
        first, second = self.find(first), self.find(second)
        if first != second:
            self.parent[second] = first
        return first != second


class SignatureEntry(NamedTuple):
    """A parameter or result of all the functions that may reach one call."""

    functions: Hashable
    is_result: bool
    position: int


Node = Value | SignatureEntry


class Flows:
    def __init__(self, program: Program) -> None:
        self.ops = list(walk(program.body))
        self.functions = Partition()
        self.joins = [op for op in self.ops if op.blocks or op.primitive is call]  # the others have no edges
        users = [op for op in self.joins if op.primitive in (call, define) and _takes_function(op)]
        while any([self.functions.unite(*edge) for op in users for edge in self.edges(op) if _passes_function(edge)]):
            pass

    def entries(self, function: Hashable, is_result: bool, count: int) -> list[SignatureEntry]:
        return [SignatureEntry(self.functions.find(function), is_result, position) for position in range(count)]

    def edges(self, op: Op) -> Iterator[tuple[Node, Node]]:
        """Each source with the target that it is copied to."""
        for sources, targets in self._rows(op):
            yield from zip(sources, targets, strict=True)

    def _rows(self, op: Op) -> list[tuple[Sequence[Node], Sequence[Node]]]:
        if op.primitive in (if_, checkpoint, replay):
            return [(block.outputs, op.results) for block in op.blocks]
        if op.primitive is call:
            function, *arguments = op.operands
            entering = self.entries(function, False, len(arguments))
            leaving = self.entries(function, True, len(op.results))
            return [(arguments, entering), (leaving, op.results)]
        if not op.blocks:
            return []
        params, outputs = op.blocks[0].params, op.blocks[0].outputs
        if op.primitive is loop:
            return [(op.operands[2:], params[1:]), (outputs[1:], params[1:]), (params[1:], op.results[1:])]
        if op.primitive in (gradient, tangent):
            return [(leaves_of(op), params), (split_leaving(op, outputs)[1], split_leaving(op, op.results)[1])]
        if op.primitive is not define:
            return [(values_of(op), op.results)] if op.primitive is custom_adjoint else []
        entering, leaving = self.entries(op.result, False, len(params)), self.entries(op.result, True, len(outputs))
        return [(entering, params), (outputs, leaving)]


def _takes_function(op: Op) -> bool:
    params = op.operands[1:] if op.primitive is call else op.blocks[0].params
    return any(isinstance(x.type, Function) for x in params)


def _passes_function(edge: tuple[Node, Node]) -> bool:
    return any(isinstance(node, Value) and isinstance(node.type, Function) for node in edge)

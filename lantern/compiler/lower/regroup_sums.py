"""Shortens the chain of dependent operations from one iteration of a backward loop to the next.

A loop over scalars runs at the speed of that chain. The terms of an adjoint may be added in any order, so those that
share a factor are merged, each product is fused with its addition, and what is ready last is added last.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from lantern.compiler.ir.builder import Builder, append, located, named
from lantern.compiler.ir.nodes import (
    Block,
    Constant,
    Op,
    Program,
    Value,
    constant,
    inputs_of,
    substitute,
    uses_in,
    walk,
)
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import is_element_loop, loop


def regroup_sums(program: Program) -> None:
    for op in walk(program.body):
        if op.primitive is loop and not is_element_loop(op):
            if any(inner.primitive is ew.accumulate for inner in op.blocks[0].ops):
                _Regrouper(op.blocks[0]).rewrite()


class _Regrouper:
    def __init__(self, body: Block) -> None:
        self.body = body
        # How many operations after the start of the iteration each value that depends on the last one is ready.
        self.depth = dict.fromkeys(body.params[1:], 1)
        uses = Counter(uses_in(body))
        sums = {op.result for op in body.ops if op.primitive is ew.accumulate}
        self.partial = {x for total in sums if total.op for x in total.op.operands if x in sums and uses[x] == 1}

    def rewrite(self) -> None:
        ops, self.body.ops, better = self.body.ops, [], {}
        with Builder(self.body):
            for op in ops:
                append(op)
                if depth := max((self.depth.get(x, 0) for x in inputs_of(op)), default=0):
                    self.depth.update(dict.fromkeys(op.results, depth + 1))
                    if op.primitive is ew.accumulate and op.result not in self.partial:
                        with located(op.location):
                            better[op.result] = self.regrouped(op)
        for total, value in better.items():  # a lone term may be another of the sums
            better[total] = named(better.get(value, value), total.name)
        substitute(self.body, better)

    def regrouped(self, op: Op) -> Value:
        weights: dict[Value, Value] = {}
        for late, weight in self.terms(op):
            weights[late] = ew.add(weights[late], weight) if late in weights else weight
        first, *rest = sorted(weights, key=lambda late: self.depth.get(late, 0))
        total = ew.chain(first, weights[first])
        for late in rest:
            total = ew.chain_add(late, weights[late], total)
        return total

    def terms(self, op: Op) -> Iterator[tuple[Value, Value]]:
        """Each as a product of what is ready later and what is ready sooner."""
        for term in op.operands:
            if term in self.partial and term.op:
                yield from self.terms(term.op)
                continue
            weight = constant(1, term.dtype)
            if negation := term.made_by(ew.negative):
                term, weight = negation.operands[0], ew.negative(weight)
            product = term.made_by(ew.chain, ew.multiply) if term in self.depth else None
            if product and (product.primitive is ew.chain or _is_plain_factor(product.operands[1])):
                sooner, term = sorted(product.operands, key=lambda x: self.depth.get(x, 0))
                weight = ew.chain(sooner, weight)
            if negation := term.made_by(ew.negative):
                term, weight = negation.operands[0], ew.negative(weight)
            yield term, weight


def _is_plain_factor(value: Value) -> bool:
    """One for which `chain` and `multiply` agree."""
    return isinstance(value, Constant) and 0 < abs(value.literal) < float("inf")

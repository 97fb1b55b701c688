"""Turns the work that the CPU's runtime would do into plain loops, which can then become kernels."""

from __future__ import annotations

from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import TRUE, Program, blocks_of, constant
from lantern.compiler.ir.types import INT, Tensor
from lantern.compiler.ops.control import LoopAttrs, LoopKind, loop
from lantern.compiler.ops.element_loops import uniform
from lantern.compiler.ops.memory import alloc, allocates_zeros, store, uses_host_variable
from lantern.compiler.ops.regions import parallel


def spell_out_loops(program: Program) -> None:
    for block in blocks_of(program.body):
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in map(append, ops):
                if op.primitive is parallel:
                    op.primitive, op.operands, op.attrs = loop, [*op.operands, TRUE], LoopAttrs(LoopKind.PARALLEL)
                    op.blocks[0].outputs = [TRUE]
                    op.add_result(Tensor(INT))
                elif allocates_zeros(op) and not uses_host_variable(op):
                    op.attrs = alloc.attrs(op)._replace(zeroed=False)
                    with located(op.location):
                        store(uniform(constant(0, op.result.dtype), op.operands), op.result)

"""Gives matrix products operands that cuBLAS can take, and no float32 sum so long that it could drift."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.codegen.cuda.reductions import Reduction
from lantern.compiler.ir.builder import Builder, append, located, region
from lantern.compiler.ir.nodes import FALSE, TRUE, Block, Op, Program, Value, blocks_of, constant, literal
from lantern.compiler.ir.types import Array
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.batches import multiply_batches
from lantern.compiler.ops.control import if_, repeat
from lantern.compiler.ops.device import multiply_sections, rounded_up_quotient
from lantern.compiler.ops.memory import alloc, compute, elements_of, store
from lantern.compiler.ops.products import ProductKernelAttrs, gemm, matvec, store_mended, terms_of_product
from lantern.compiler.ops.sizes import dim, shape_of, stride
from lantern.compiler.ops.tuned import run_kernel
from lantern.compiler.ops.views import part_at, product, spread, transpose

LONGEST_STRIDE = 2**31 - 1
LONGEST_WHOLE_SUM = 8192  # as on the CPU
# Sections are as short as their products fit in the GPU's cache, within these limits.
SHORTEST_SECTION, LONGEST_SECTION, CACHED_ELEMENTS = 256, 4096, 1 << 22


def prepare_library_calls(program: Program) -> None:
    """A library runs on after a kernel's check has failed, so it must not write what the caller can see."""
    aliases = Aliases(program)
    visible = aliases.visible()
    for block in list(blocks_of(program.body)):
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                if op.primitive not in (gemm, matvec, run_kernel):
                    append(op)
                    continue
                with located(op.location):
                    _call_library(op, aliases.of(op.operands[0]) in visible, program.precision)


def _call_library(op: Op, is_visible: bool, precision: str) -> None:
    target, (adds, chained, _) = op.operands[0], ProductKernelAttrs() if op.primitive is run_kernel else gemm.attrs(op)
    if is_apart := is_visible or chained:
        op.operands[0] = alloc(*shape_of(target), dtype=target.dtype, zeroed=False)
    must_not_drift = target.dtype == np.float32 and precision == "float32"
    if op.primitive is not run_kernel:
        out, a, b = map(_as_matrix, op.operands)
        _multiply(out, _readable(a), _readable(b), adds and not is_apart, must_not_drift)
    elif run_kernel.attrs(op).kernel == multiply_batches.name and must_not_drift:
        _multiply_stacks(op)
    else:
        append(op)
    if chained:
        store_mended(out, terms_of_product(a, b), _as_matrix(target), adds)
    elif is_apart:
        store(elements_of(op.operands[0]), target, adds)


def _multiply(out: Value, a: Value, b: Value, add: bool, must_not_drift: bool) -> None:
    def whole() -> None:
        gemm(out, a, b, add=add, chained=False)

    _either(_is_long(out, a) if must_not_drift else FALSE, lambda: _multiply_in_sections(out, a, b, add), whole)


def _multiply_stacks(op: Op) -> None:
    out = op.operands[0]
    pairs = zip(op.operands[1:3], op.operands[3:5], strict=True)
    a, b = (transpose(x, (0, 2, 1)) if literal(is_flipped) else x for x, is_flipped in pairs)

    def multiply_one(n: Value) -> None:
        _multiply_in_sections(part_at(out, [n]), part_at(a, [n]), part_at(b, [n]), False)

    _either(_is_long(out, a), lambda: repeat(dim(out, axis=0), multiply_one), lambda: append(op))


def _is_long(out: Value, a: Value) -> Value:
    return ew.bitwise_and(ew.greater(shape_of(a)[-1], LONGEST_WHOLE_SUM), ew.greater(product(shape_of(out)), 0))


def _multiply_in_sections(out: Value, a: Value, b: Value, add: bool) -> None:
    terms, shape = dim(a, axis=1), shape_of(out)
    cached = rounded_up_quotient(ew.multiply(terms, product(shape)), CACHED_ELEMENTS)
    depth = ew.minimum(ew.maximum(cached, SHORTEST_SECTION), LONGEST_SECTION)
    parts = alloc(rounded_up_quotient(terms, depth), *shape, dtype=out.dtype, zeroed=False)
    multiply_sections(parts, a, b)
    store(Reduction(elements_of(parts), ew.add, (0,)).elements(), out, add)


def _either(condition: Value, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
    if literal(condition) is not None:
        (then if literal(condition) else otherwise)()
        return
    with region() as first:
        then()
    with region() as second:
        otherwise()
    if_(condition, first.block, second.block)


def _as_matrix(x: Value) -> Value:
    return x if x.rank == 2 else spread(x, [*shape_of(x), constant(1)], [0])


def _readable(x: Value) -> Value:
    """cuBLAS wants rows or columns without gaps, which do not overlap."""
    sizes, strides = shape_of(x), [stride(x, axis=axis) for axis in range(2)]

    def is_made_of_lines(along: int, across: int) -> Value:
        apart = ew.bitwise_and(
            ew.greater_equal(strides[across], sizes[along]), ew.less_equal(strides[across], LONGEST_STRIDE)
        )
        return ew.bitwise_and(
            ew.bitwise_or(ew.equal(sizes[along], 1), ew.equal(strides[along], 1)),
            ew.bitwise_or(ew.equal(sizes[across], 1), apart),
        )

    if x.layout.contiguous or (fits := ew.bitwise_or(is_made_of_lines(1, 0), is_made_of_lines(0, 1))) is TRUE:
        return x
    with region() as copying:
        copying.block.outputs = [compute(elements_of(x))]
    return if_(fits, Block(outputs=[x]), copying.block, [Array(x.dtype, x.shape, (None, None), False)])[0]

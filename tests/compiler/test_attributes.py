"""An operation has exactly the attributes that its primitive declares."""

import pytest

from lantern.compiler.ir.builder import Builder
from lantern.compiler.ir.checker import InvalidIR, check_program
from lantern.compiler.ir.nodes import ZERO, Block, Program, Value
from lantern.compiler.ir.printer import print_program
from lantern.compiler.ir.types import FLOAT, Array
from lantern.compiler.ops.memory import alloc, read, write
from lantern.compiler.ops.products import MatmulAttrs, matmul


def program_of(build):
    with Builder(Block([Value(Array.dense(FLOAT, (3, 3)), "a")])) as builder:
        build(*builder.block.params)
    return Program("f", builder.block)


@pytest.mark.parametrize(
    "build",
    [
        lambda a: write(a, read(a), adds=True),
        lambda a: read(a, add=True),
        lambda a: alloc(ZERO, dtype=FLOAT),
    ],
)
def test_a_misspelt_misplaced_or_missing_attribute_is_an_error(build):
    with pytest.raises(TypeError):
        program_of(build)


def test_the_attributes_of_another_primitive_are_neither_read_nor_accepted():
    program = program_of(lambda a: write(a, read(a)))
    op = program.body.ops[-1]
    with pytest.raises(AssertionError, match="does not have the attributes of matmul"):
        matmul.attrs(op)
    op.attrs = MatmulAttrs()
    with pytest.raises(InvalidIR, match="its attributes are MatmulAttrs"):
        check_program(program, "a test")


def test_a_default_that_is_spelt_out_is_the_same_operation():
    def build(a):
        x = read(a)
        assert matmul(x, x) is matmul(x, x, chained=False) is not matmul(x, x, chained=True)

    program_of(build)


def test_the_printer_leaves_out_defaults():
    text = print_program(program_of(lambda a: (write(a, x := read(a), add=False), write(a, x, add=True))))
    assert "write(%a, %0)" in text and "write(%a, %0, add=True)" in text

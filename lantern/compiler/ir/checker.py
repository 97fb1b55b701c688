"""Checks that a program is well scoped and well typed."""

from __future__ import annotations

from lantern.compiler.ir.nodes import Block, Constant, Program, Value, defined_in
from lantern.compiler.ir.printer import print_program
from lantern.compiler.ir.types import Function


class InvalidIR(Exception):
    """A bug in the compiler: some pass made an ill-formed program."""


def check_program(program: Program, after: str) -> None:
    try:
        _check_block(program.body, set(), set())
    except AssertionError as error:
        raise InvalidIR(f"the IR is invalid after {after}: {error}\n{print_program(program)}") from error


def _check_block(block: Block, visible: set[Value], seen: set[Value]) -> None:
    """The tests run this after every pass, so it makes no list or generator for an operation."""

    def define(value: Value) -> None:
        assert value not in seen, f"{value} is defined twice"
        seen.add(value)
        visible.add(value)

    for param in block.params:
        assert param.op is None, "a parameter claims to be a result"
        define(param)
    for op in block.ops:
        for value in op.operands:
            assert value in visible or isinstance(value, Constant), f"{op} uses {value} outside its scope"
        if op.blocks:
            for result in op.results:
                if isinstance(result.type, Function):  # visible in its own body, which is how it recurses
                    define(result)
            for inner in op.blocks:
                _check_block(inner, visible, seen)
        for result in op.results:
            assert result.op is op, f"a result of {op} names another operation"
            if not (op.blocks and isinstance(result.type, Function)):
                define(result)
        try:
            assert type(op.attrs) is op.primitive.attrs_type, f"its attributes are {op.attrs}"
            op.primitive.check(op)
        except AssertionError as error:
            raise AssertionError(f"{op} on {op.operands}: {error}") from error
    for value in block.outputs:
        assert value in visible or isinstance(value, Constant), f"a block's output uses {value} outside its scope"
        assert not isinstance(value.type, Function), "a function is returned"
    visible.difference_update(defined_in(block))

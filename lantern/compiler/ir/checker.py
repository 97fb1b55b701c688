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
    def define(values: list[Value]) -> None:
        assert seen.isdisjoint(values), f"one of {values} is defined twice"
        seen.update(values)
        visible.update(values)

    def use(values: list[Value], user: object) -> None:
        for value in values:
            assert value in visible or isinstance(value, Constant), f"{user} uses {value} outside its scope"

    assert all(param.op is None for param in block.params), "a parameter claims to be a result"
    define(block.params)
    for op in block.ops:
        use(op.operands, op)
        assert all(result.op is op for result in op.results), f"a result of {op} names another operation"
        # A function is visible in its own body, which is how it recurses.
        define([result for result in op.results if isinstance(result.type, Function)])
        for inner in op.blocks:
            _check_block(inner, visible, seen)
        define([result for result in op.results if not isinstance(result.type, Function)])
        try:
            assert type(op.attrs) is op.primitive.attrs_type, f"its attributes are {op.attrs}"
            op.primitive.check(op)
        except AssertionError as error:
            raise AssertionError(f"{op} on {op.operands}: {error}") from error
    use(block.outputs, "a block's output")
    assert not any(isinstance(output.type, Function) for output in block.outputs), "a function is returned"
    visible.difference_update(defined_in(block))

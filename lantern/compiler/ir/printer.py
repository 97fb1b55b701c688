"""The IR as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from lantern.compiler.ir.nodes import Block, Constant, Program, Value


def print_program(program: Program) -> str:
    printer = _Printer()
    lines = [f"program {program.name}({printer.declare(program.body.params)}):", *printer.block(program.body, "  ")]
    return "\n".join(lines) + "\n"


def _shown(attrs: Any) -> Iterator[str]:
    """The attributes that differ from their defaults. Errors that are kept for later say nothing of the program."""
    for name, value in attrs._asdict().items() if attrs else ():
        is_default = name in attrs._field_defaults and value == attrs._field_defaults[name]
        if not is_default and not isinstance(value, Exception | FunctionType):
            yield f"{name}={value}"


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}
        self.taken: Counter[str] = Counter()

    def name(self, value: Value) -> str:
        if isinstance(value, Constant):
            return "undefined" if value.literal is None else repr(value.literal)
        if value not in self.names:
            count = self.taken[value.name]
            self.taken[value.name] += 1
            suffix = str(count) if not value.name else f".{count}" if count else ""
            self.names[value] = f"%{value.name}{suffix}"
        return self.names[value]

    def declare(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {value.type}" for value in values)

    def block(self, block: Block, indent: str) -> Iterator[str]:
        line = None
        for op in block.ops:
            results = f"{self.declare(op.results)} = " if op.results else ""
            arguments = [*map(self.name, op.operands), *_shown(op.attrs)]
            position = "" if op.location.line == line else f"  # line {op.location.line}"
            line = op.location.line
            yield f"{indent}{results}{op.primitive.name}({', '.join(arguments)}){position}"
            for inner in op.blocks:
                yield f"{indent}  block({self.declare(inner.params)}):"
                yield from self.block(inner, indent + "    ")
        if block.outputs:
            yield f"{indent}yield {', '.join(map(self.name, block.outputs))}"

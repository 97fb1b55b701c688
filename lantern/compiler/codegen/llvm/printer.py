"""Prints a lowered program as an LLVM module. Each local function and continuation becomes a function of its own."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from lantern.compiler.codegen.llvm.emitter import CONTEXT, Module, Operand, listed, long, number, phi
from lantern.compiler.codegen.llvm.frames import ENVIRONMENT, Frame, Parts, passed_types
from lantern.compiler.codegen.llvm.memory import RULES, Memory
from lantern.compiler.codegen.llvm.scalars import elementwise
from lantern.compiler.codegen.rows import Rows
from lantern.compiler.codegen.translation import Translation, describe, has_threads, one_line
from lantern.compiler.ir.nodes import Block, Op, Program, Value, free_values, types_of, walk
from lantern.compiler.ir.types import Type, has_adjoint, is_reference, words
from lantern.compiler.lower.polls import must_poll
from lantern.compiler.ops.control import (
    UNTESTED_LIMITS,
    call,
    define,
    if_,
    is_in_lanes,
    is_outlined_loop,
    loop,
    signature,
)
from lantern.compiler.ops.element_loops import split
from lantern.compiler.ops.elementwise import Elementwise
from lantern.compiler.ops.host import Message, check, fill, message_of, send
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.tuned import run_kernel
from lantern.errors import NOWHERE

# Runaway recursion must run out of stack, not spin for ever.
_ATTRIBUTES = 'nounwind "disable-tail-calls"="true" "prefer-vector-width"="512"'


def print_llvm(program: Program) -> Translation:
    unit = _Unit(Module(), Rows(program), has_threads(program))
    _Printer(unit, Frame(unit.module, "@lantern_main")).main(program.body)
    return Translation(f"; {one_line(program.name)}, compiled by Lantern\n{unit.module.text()}", list(unit.sites))


@dataclass
class _Unit:
    module: Module
    rows: Rows
    has_threads: bool
    sites: dict[Message, int] = field(default_factory=dict)
    numbers: itertools.count[int] = field(default_factory=itertools.count)


class _Printer:
    """Prints one function."""

    def __init__(self, unit: _Unit, out: Frame) -> None:
        self.unit, self.out, self.memory = unit, out, Memory(out, unit.rows, unit.has_threads)
        self.location = NOWHERE
        self.in_lanes = False
        self.sums: set[Value] = set()  # what a loop over lanes carries, and so may regroup

    def main(self, body: Block) -> None:
        out, inputs, at = self.out, Operand("ptr", "%inputs"), 0
        for param in body.params:
            out.define(param, self.memory.unpack(param, out.advance(inputs, at), "words"))
            at += words(param.type)
        self.operations(body)
        results = self.all_parts(body.outputs)
        out.service("finish", out.words(results), long(len(results)))
        out.do("ret void")
        out.finish(f"void {out.name}({CONTEXT}, {inputs}) {_ATTRIBUTES}")

    def all_parts(self, values: Sequence[Value]) -> Parts:
        return [part for value in values for part in self.out.parts(value)]

    def operations(self, block: Block) -> None:
        for op in block.ops:
            if (line := op.location.whole_line) not in (self.location, NOWHERE):
                self.location = line
                self.out.do(f"; {describe(op.location)}")
            if op.primitive in _CONTROL:
                _CONTROL[op.primitive](self, op)
            elif isinstance(op.primitive, Elementwise):
                if is_sum := not self.sums.isdisjoint(op.operands):
                    self.sums.add(op.result)
                operands = self.all_parts(op.operands)
                self.out.define(op.result, [elementwise(self.out, op, operands, self.in_lanes, is_sum)])
            else:
                if op.primitive is run_kernel:
                    self.poll()
                if parts := RULES[op.primitive](self.memory, op):
                    self.out.define(op.result, parts)

    def region(self, block: Block, types: Sequence[Type]) -> Parts:
        with self.out.region():
            self.operations(block)
            return self.out.passed(block.outputs, types)

    def poll(self) -> None:
        out = self.out
        flag = out.get("i8", f"load volatile i8, {out.load('ptr', out.context_field('attention'), 'context')}")
        with out.when(out.compare("ne", flag, 0), is_rare=True):
            out.service("attend")

    def enter(self) -> None:
        out = self.out
        mark = out.load("ptr", out.context_field("stack_mark"), "context")
        with out.when(out.compare("ult", out.reserve(1, 1), mark), is_rare=True):
            out.service("pass_stack_mark")
        self.poll()

    def site(self, op: Op) -> Operand:
        return long(self.unit.sites.setdefault(message_of(op), len(self.unit.sites)))

    def check(self, op: Op) -> None:
        out = self.out
        fails, holds = out.labels("fails", "holds")
        out.branch(out.binary("xor", out.scalar(op.operands[0]), 1), fails, holds, is_rare=True)
        out.start(fails)
        with out.region():
            operands = self.all_parts(op.operands[1:])
            out.service("fail", self.site(op), out.words(operands), long(len(operands)))
        out.do(f"unreachable  ; {one_line(message_of(op).label)}")
        out.start(holds)

    def send(self, op: Op) -> None:
        out, operands = self.out, self.all_parts(op.operands)
        marks = [number("i8", not word and is_reference(x.type)) for x in op.operands for word in range(words(x.type))]
        references = out.module.data(f"constant [{len(marks)} x i8] [{listed(marks)}]")
        out.service("send", self.site(op), out.words(operands), references, long(len(operands)))

    def branch(self, op: Op) -> None:
        out, arms = self.out, []
        *starts, joined = out.labels("then", "else", "joined")
        out.branch(out.scalar(op.operands[0]), starts[0], starts[1])
        for label, block in zip(starts, op.blocks, strict=True):
            out.start(label)
            if block.ops and not self.in_lanes and any(has_adjoint(result.type) for result in op.results):
                out.keep_branch()  # a simulation's branches are mostly predictable, and its floats a long chain
            outputs = self.region(block, types_of(op.results))
            arms.append(zip(outputs, itertools.repeat(out.jump(joined))))
        out.start(joined)
        out.receive(op.results, [out.merge(*sources) for sources in zip(*arms, strict=True)])

    def loop(self, op: Op) -> None:
        out, (body,), (limit, *initial) = self.out, op.blocks, op.operands
        if not any(inner.primitive is call for inner in walk(body)):
            self.all_parts(free_values(body))  # so that no iteration loads a capture
        types = types_of([initial[0], *body.params[1:]])
        entering, count = [long(0), *out.passed(initial, types)], out.scalar(limit)
        head, inside, after = out.labels("loop", "body", "done")
        before = out.jump(head)
        out.start(head)
        place = len(out.lines)
        index, go, *carried = variables = [out.fresh(x.type) for x in entering]
        out.branch(
            go if limit in UNTESTED_LIMITS else out.binary("and", go, out.compare("slt", index, count)), inside, after
        )
        out.start(inside)
        out.receive(body.params, [index, *carried])
        if must_poll(op):
            self.poll()
        outputs, note = self.iteration(op, types)
        leaving = [out.binary("add nuw nsw", index, 1), *outputs]
        latch = out.jump(head, note)
        out.lines[place:place] = [
            f"  {x.text} = {phi((first, before), (later, latch))}"
            for x, first, later in zip(variables, entering, leaving, strict=True)
        ]
        out.start(after)
        out.receive(op.results, [index, *carried])

    def iteration(self, op: Op, types: Sequence[Type]) -> tuple[Parts, str]:
        """The outputs of the body, and what to tell LLVM about the loop."""
        out, (body,), module = self.out, op.blocks, self.unit.module
        outer, note = (self.in_lanes, self.sums, out.access_note), ""
        self.in_lanes = is_in_lanes(op)
        if self.in_lanes:
            group = module.distinct_node("")
            self.sums, out.access_note = set(body.params[1:]), f", !llvm.access.group {group}"
            independent = module.node(f'!"llvm.loop.parallel_accesses", {group}')
            note = f", !llvm.loop {module.distinct_node(f'@, {independent}')}"
        outputs = self.region(body, types)
        self.in_lanes, self.sums, out.access_note = outer
        return outputs, note

    def closure(
        self,
        name: str,
        params: Sequence[Operand],
        fill_in: Callable[[_Printer], Parts],
        itself: Value | None = None,
        convention: str = "",
        is_apart: bool = False,
    ) -> Parts:
        """`fill_in` prints the body of the function, and gives what it returns."""
        frame = Frame(self.unit.module, f"@{name}{next(self.unit.numbers)}", self.out, itself)
        results = fill_in(_Printer(self.unit, frame))
        returned = Operand(_struct([x.type for x in results]), "poison" if results else "")
        for position, x in enumerate(results):
            returned = frame.get(returned.type, f"insertvalue {returned}, {x}, {position}")
        frame.do(f"ret {returned}")
        attributes = f"{'noinline ' * is_apart}{_ATTRIBUTES}"
        frame.finish(f"internal {convention}{returned.type} {frame.name}({listed(params)}) {attributes}")
        return [Operand("ptr", frame.name), self.out.environment_for(frame)]

    def body_of(
        self, block: Block, types: Sequence[Type] = (), enters: bool = True
    ) -> tuple[Parts, Callable[[_Printer], Parts]]:
        """The parameters of a function that runs a block, and what prints it."""
        params = [Operand(type, f"%p{n}") for n, type in enumerate(passed_types(types_of(block.params)))]

        def fill_in(inner: _Printer) -> Parts:
            inner.out.receive(block.params, params)
            if enters:
                inner.enter()
            return inner.region(block, types)

        return params, fill_in

    def function(self, op: Op) -> None:
        is_loop = is_outlined_loop(op)
        params, fill_in = self.body_of(op.blocks[0], signature(op.result).results, enters=not is_loop)
        name = "continuation" if op.result.name == "k" else "function"
        made = self.closure(name, [CONTEXT, ENVIRONMENT, *params], fill_in, op.result, "fastcc ", is_apart=is_loop)
        self.out.define(op.result, made)

    def call(self, op: Op) -> None:
        function, *arguments = op.operands
        self.call_into(op.results, self.out.parts(function), self.out.passed(arguments, signature(function).params))

    def call_into(self, results: Sequence[Value], function: Parts, arguments: Parts) -> None:
        out, types, (code, environment) = self.out, passed_types(types_of(results)), function
        if code.text == out.name:
            # LLVM 22's propagation of constants does not visit a call again when that very call widens one of its
            # operands. So a parameter that is passed on in another's place must reach it through an instruction.
            arguments = [out.get(x.type, f"freeze {x}") for x in arguments]
        returned = out.call(_struct(types), code.text, CONTEXT, environment, *arguments, convention="fastcc ")
        out.receive(results, [out.get(type, f"extractvalue {returned}, {n}") for n, type in enumerate(types)])
        out.forget_loads()

    def parallel(self, op: Op) -> None:
        params, fill_in = self.body_of(op.blocks[0])
        task = self.closure("task", [CONTEXT, *params, ENVIRONMENT], fill_in)
        service = parallel.attrs(op).service
        self.out.service(service, self.out.scalar(op.operands[0]), *task)

    def split(self, op: Op) -> None:
        out, (count, is_large) = self.out, self.all_parts(op.operands)
        params, fill_in = self.body_of(op.blocks[0], enters=False)
        code, environment = self.closure("kernel", [CONTEXT, *params, ENVIRONMENT], fill_in, is_apart=True)
        with out.when(is_large):
            out.service("split", count, code, environment)
        with out.when(out.binary("xor", is_large, 1)):
            out.call("void", code.text, CONTEXT, long(0), count, environment)


def _struct(types: Sequence[str]) -> str:
    return f"{{{listed(types)}}}" if types else "void"


_CONTROL: dict[object, Callable[[_Printer, Op], None]] = {
    check: _Printer.check,
    send: _Printer.send,
    fill: _Printer.send,
    if_: _Printer.branch,
    loop: _Printer.loop,
    define: _Printer.function,
    call: _Printer.call,
    parallel: _Printer.parallel,
    split: _Printer.split,
}

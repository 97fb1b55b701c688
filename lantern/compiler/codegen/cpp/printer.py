"""Prints a lowered program as C++. Functions that capture something, and continuations, are lambdas."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from lantern.compiler.codegen.cpp.expressions import ATOM, PREFIX, Code, Expressions
from lantern.compiler.codegen.cpp.simd import (
    declarations_for,
    extreme_reductions,
    lanes_forms,
    must_stay_whole,
    uniform_reads,
)
from lantern.compiler.codegen.cpp.spelling import Names, Types, comment, number_type
from lantern.compiler.codegen.rows import Rows
from lantern.compiler.codegen.translation import Translation, describe, has_threads
from lantern.compiler.ir.nodes import (
    FALSE,
    TRUE,
    ZERO,
    Block,
    Constant,
    Effect,
    Op,
    Primitive,
    Program,
    Value,
    blocks_of,
    free_values,
    literal,
    uses_in,
    walk,
)
from lantern.compiler.ir.types import Array, has_count, is_scalar, words
from lantern.compiler.lower.frames import ROOM_BYTES
from lantern.compiler.lower.outlining import closed_functions, is_glue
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
from lantern.compiler.ops.host import Message, check, fill, lap, message_of, send
from lantern.compiler.ops.memory import alloc, is_addition, read, write
from lantern.compiler.ops.ownership import is_in_frame, release, retain
from lantern.compiler.ops.products import gemm, matvec
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.tables import put
from lantern.compiler.ops.tape import rewind_tape
from lantern.compiler.ops.tuned import run_kernel
from lantern.errors import NOWHERE

LONGEST_INLINE = 72


def print_cpp(program: Program) -> Translation:
    printer = Printer(Expressions, types_for(program, Types, Names()), Counter(uses_in(program.body)))
    printer.closed = closed_functions(program)
    in_halves = (op for op in walk(program.body) if op.primitive is define and define.attrs(op).in_halves)
    printer.only_called = {op.result for op in in_halves if op not in printer.closed}
    bodies = [program.body, *(op.blocks[0] for op in walk(program.body) if op.primitive is define)]
    printer.glue = lightly = set(filter(is_glue, bodies))
    printer.main(program.body, program.body in lightly)
    heading = [comment(f"{program.name}, compiled by Lantern"), "#include <lantern/program.h>", ""]
    if has_threads(program):
        heading.insert(1, "#define LANTERN_THREADS")
    if lightly:
        heading.insert(1, "#define LANTERN_MOSTLY_KERNELS")
    heading += declarations_for(printer.reductions)
    if structs := printer.types.declarations():
        heading += ["namespace {", *structs, "}  // namespace", ""]
    return Translation("\n".join(heading + printer.functions + printer.lines) + "\n", list(printer.sites))


def types_for(program: Program, kind: type[Types], names: Names) -> Types:
    return kind(names, Rows(program), {param.type for block in blocks_of(program.body) for param in block.params})


class Printer:
    uses_simd = True

    def __init__(self, expressions: type[Expressions], types: Types, uses: Counter[Value]) -> None:
        self.names, self.types, self.uses = types.names, types, uses
        self.expressions = expressions(types, self.code)
        self.statements: dict[Primitive, Callable[[Op], None]] = {
            write: self.write,
            put: self.put,
            matvec: self.product,
            gemm: self.product,
            run_kernel: self.kernel,
            lap: self.lap,
            retain: self.count,
            release: self.count,
            rewind_tape: self.count,
            check: self.message,
            send: self.message,
            fill: self.message,
            if_: self.branch,
            loop: self.loop,
            define: self.function,
            call: self.call,
            parallel: self.parallel,
            split: self.split,
        }
        self.variables: dict[Value, str] = {}
        # Expressions that wait to be written into their one user. None waits past a statement with an effect.
        self.waiting: dict[Value, Code] = {}
        self.sites: dict[Message, int] = {}
        self.closed: set[Op] = set()  # the functions that need not be lambdas
        self.only_called: set[Value] = set()  # lambdas that are given themselves, and so are called directly
        self.captured: set[Value] = set()  # the arrays that the current lambda holds by reference
        self.glue: set[Block] = set()  # the bodies to optimise lightly
        self.reductions: set[str] = set()  # OpenMP's operators that the loops use
        self.functions: list[str] = []
        self.lines: list[str] = []
        self.depth = self.closures = 0  # of the braces around the next line, and of those that are lambdas
        self.closures_around: dict[Value, int] = {}  # where each variable was declared
        self.location = self.commented = NOWHERE

    def code(self, value: Value, typed: bool = False) -> Code:
        if isinstance(value, Constant):
            text = self.types.constant(value, typed)
            return Code(text, PREFIX if text.startswith("-") else ATOM)
        return self.waiting.pop(value, None) or Code(self.variables[value])

    def text(self, value: Value) -> str:
        return self.code(value).text

    def name(self, value: Value) -> str:
        self.variables[value], self.closures_around[value] = self.names.fresh(value.name), self.closures
        return self.variables[value]

    def line(self, text: str) -> None:
        if self.location not in (self.commented, NOWHERE):
            self.commented = self.location
            self.lines.append("    " * self.depth + comment(describe(self.location)))
        self.lines.append("    " * self.depth + text)

    def statement(self, text: str) -> None:
        """Write a line that may have an effect, after whatever was computed before it."""
        for value in list(self.waiting):
            self.declare(value, self.waiting.pop(value).text)
        self.line(text)

    def declare(self, value: Value, text: str, qualifier: str = "const ") -> None:
        self.line(f"{qualifier}{self.types.spell(value.type)} {self.name(value)} = {text};")

    @contextmanager
    def braces(self, heading: str, closing: str = "}") -> Iterator[None]:
        self.statement(f"{heading} {{")
        outer, is_lambda = (self.depth, self.closures), closing.endswith(";")
        self.depth, self.closures = self.depth + 1, self.closures + is_lambda
        yield
        self.depth, self.closures = outer
        self.lines.append("    " * self.depth + closing)

    def main(self, body: Block, lightly: bool) -> None:
        signature = "void lantern_main(lt::Context* cx, [[maybe_unused]] const lt::Word* inputs)"
        with self.braces(f'extern "C" {"LANTERN_LIGHTLY " * lightly}{signature}'):
            at = 0
            for param in body.params:
                if self.uses[param]:
                    self.line(
                        f"const auto {self.name(param)} = lt::unpack<{self.types.spell(param.type)}>(inputs + {at});"
                    )
                at += words(param.type)
            self.block(body)
            self.statement(f"lt::finish({self.expressions.arguments(body.outputs, 'cx')});")

    def block(self, block: Block) -> None:
        # A loop's limit is read again at every iteration, so it has to be a variable.
        direct = {x for op in block.ops for x in op.operands[op.primitive is loop :]}.union(block.outputs)
        for op in block.ops:
            if op.location is not NOWHERE:
                self.location = op.location.whole_line
            if op.primitive in self.statements:
                self.statements[op.primitive](op)
            elif op.primitive is alloc and is_in_frame(op):
                self.array_in_frame(op)
            elif op.primitive is alloc and alloc.attrs(op).has_room:
                self.array_with_room(op)
            else:
                self.compute(op, op.result in direct and self.uses[op.result] == 1)

    def compute(self, op: Op, has_one_user_here: bool) -> None:
        code, result = self.expressions.of(op), op.result
        movable = op.primitive.effect in (Effect.NONE, Effect.READS) and is_scalar(result.type)
        if movable and has_one_user_here and not result.name and len(code.text) <= LONGEST_INLINE:
            self.waiting[result] = code
        elif is_in_frame(op):
            self.line(f"auto* const {self.name(result)} = {code.text};")
        else:
            self.declare(result, code.text)

    def array_in_frame(self, op: Op) -> None:
        array, macro = op.result, "LANTERN_ZEROS_IN_FRAME" if alloc.attrs(op).zeroed else "LANTERN_EMPTY_IN_FRAME"
        if not array.rank:
            self.line(f"{number_type(array.dtype)} {self.name(array)} = 0;")
            self.expressions.plain_variables.add(array)
            return
        sizes = ", ".join(map(str, array.shape))
        self.line(f"{macro}({self.name(array)}, {number_type(array.dtype)}, {sizes});")

    def array_with_room(self, op: Op) -> None:
        room, dtype, zeroed = self.names.fresh("room"), op.result.dtype, str(alloc.attrs(op).zeroed).lower()
        self.line(f"{number_type(dtype)} {room}[{ROOM_BYTES // dtype.itemsize}];")
        self.declare(op.result, f"lt::in_room<{zeroed}>({self.expressions.arguments(op.operands, room, 'cx')})")

    def write(self, op: Op) -> None:
        array, x, *index = op.operands
        self.statement(f"{self.expressions.element(array, index)} {'+=' if is_addition(op) else '='} {self.text(x)};")

    def put(self, op: Op) -> None:
        cell, x = self.expressions.cell(op), op.operands[2]
        self.statement(f"lt::assign(cx, {cell}, {self.text(x)});" if has_count(x.type) else f"{cell} = {self.text(x)};")

    def product(self, op: Op) -> None:
        mode = "lt::add_to" if gemm.attrs(op).add else "lt::store_in"
        manner = "lt::chained" if gemm.attrs(op).chained else "lt::plainly"
        shared = ", lt::shared" * gemm.attrs(op).shared
        self.statement(f"lt::product({self.expressions.arguments(op.operands, 'cx', mode, manner)}{shared});")

    def kernel(self, op: Op) -> None:
        name, strided = run_kernel.attrs(op)
        arguments = self.expressions.arguments(op.operands, "cx", f"lt::Kernel::{name}")
        self.statement(f"lt::{'run_strided' if strided else 'run'}({arguments});")

    def lap(self, op: Op) -> None:
        self.statement(f"cx->lap(cx, {self.text(op.operands[0])});")

    def count(self, op: Op) -> None:
        self.statement(f"lt::{op.primitive.name}({'cx, ' * (op.primitive is not retain)}{self.text(op.operands[0])});")

    def site_of(self, message: Message) -> str:
        return str(self.sites.setdefault(message, len(self.sites)))

    def message(self, op: Op) -> None:
        message = message_of(op)
        site = self.site_of(message)
        if op.primitive is not check:
            text = f"lt::send({self.expressions.arguments(op.operands, 'cx', site)});"
        else:
            guard = "" if op.operands[0] is FALSE else f"if ({negated(self.code(op.operands[0]))}) "
            text = f"{guard}lt::fail({self.expressions.arguments(op.operands[1:], 'cx', site)});"
        self.statement(f"{text}  {comment(message.label)}")

    def branch(self, op: Op) -> None:
        for result in op.results:
            self.line(f"{self.types.spell(result.type)} {self.name(result)};")
        then, otherwise = op.blocks
        condition = self.code(op.operands[0])
        if not then.ops and not op.results:
            then, otherwise, condition = otherwise, then, Code(negated(condition))
        with self.braces(f"if ({condition.text})"):
            self.arm(then, op.results)
            if otherwise.ops or op.results:
                self.lines.append("    " * (self.depth - 1) + "} else {")
                self.arm(otherwise, op.results)

    def arm(self, block: Block, results: Sequence[Value]) -> None:
        self.block(block)
        self.assign([self.variables[result] for result in results], block.outputs)

    def assign(self, targets: Sequence[str], values: Sequence[Value]) -> None:
        """All at once: no value sees the new contents of a target."""
        moves = [(target, self.text(value), value) for target, value in zip(targets, values, strict=True)]
        later = []
        for position, (target, text, value) in enumerate(moves):
            if any(re.search(rf"\b{target}\b", other) for _, other, _ in moves[position + 1 :]) and text != target:
                later.append((target, self.names.fresh(f"next_{target}")))
                self.line(f"const {self.types.spell(value.type)} {later[-1][1]} = {text};")
            elif text != target:
                self.line(f"{target} = {text};")
        for target, text in later:
            self.line(f"{target} = {text};")

    def loop(self, op: Op) -> None:
        """GCC vectorises an array that is reached through a lambda's reference badly, so a loop takes copies."""
        outer = self.captured
        used = [x for x in free_values(op.blocks[0]) if x in outer] if outer else []
        names = {x: self.variables[x] for x in used}
        for x in used:
            self.declare(x, names[x])
        self.captured = set()
        self.bare_loop(op)
        self.captured = outer
        self.variables.update(names)

    @contextmanager
    def capturing(self, body: Block) -> Iterator[None]:
        outer, self.captured = self.captured, {x for x in free_values(body) if isinstance(x.type, Array) and x.rank}
        yield
        self.captured = outer

    def bare_loop(self, op: Op) -> None:
        (body,), (limit, go, *initial) = op.blocks, op.operands
        index, *carried = body.params
        for param, value in zip(carried, initial, strict=True):
            self.declare(param, self.text(value), qualifier="")
        i, targets, outputs = self.name(index), [self.variables[param] for param in carried], body.outputs[1:]
        self.variables.update(zip(op.results, [i, *targets], strict=True))
        tests, start = [f"{i} < {self.text(limit)}"] * (limit not in UNTESTED_LIMITS), f"long {i} = 0"
        if go is not TRUE or body.outputs[0] is not TRUE:
            flag = self.names.fresh("go")
            self.line(f"bool {flag} = {self.text(go)};")
            tests, targets, outputs = [flag, *tests], [*targets, flag], [*outputs, body.outputs[0]]
        if self.uses[op.results[0]]:
            self.line(f"{start};")
            start = ""
        heading = f"for ({start}; {' && '.join(tests)}; ++{i})"
        lanes, expressions = self.uses_simd and is_in_lanes(op), self.expressions
        extremes = extreme_reductions(op, self.uses) if self.uses_simd else None
        reductions = ["+"] * len(targets) if lanes else extremes
        originals = self.copy_captures(body) if reductions else {}
        if reductions is not None:
            self.reductions.update(reductions)
            body = self.read_ahead(op) if lanes else body
            clauses = (f" reduction({each} : {target})" for each, target in zip(reductions, targets, strict=True))
            self.statement("#pragma omp simd" + "".join(clauses))
        with self.braces(heading):
            self.start_iteration(op)
            outer = expressions.lanes_forms, expressions.is_vectorised
            expressions.lanes_forms = lanes_forms(op) if lanes else ()
            expressions.is_vectorised = reductions is not None
            self.block(body)
            self.assign(targets, outputs)
            expressions.lanes_forms, expressions.is_vectorised = outer
        self.variables.update(originals)

    def copy_captures(self, body: Block) -> dict[Value, str]:
        """Gives the arrays' own names. GCC takes a reduction to change a closure, and would gather each element."""
        arrays = [op.operands[0] for op in body.ops if op.primitive in (read, write) and op.operands[0].rank]
        originals = {x: self.variables[x] for x in arrays if self.closures_around.get(x, self.closures) < self.closures}
        for array, original in originals.items():
            self.variables[array] = self.names.fresh(array.name)
            self.statement(f"const auto {self.variables[array]} = {original};")
        return originals

    def read_ahead(self, op: Op) -> Block:
        """Gives the rest of the body."""
        (body,), limit, ahead = op.blocks, op.operands[0], uniform_reads(op)
        for each in ahead:
            array, *index = each.operands
            element = self.expressions.element(array, [ZERO if i is body.params[0] else i for i in index])
            guarded = element if (literal(limit) or 0) > 0 else f"{self.text(limit)} > 0 ? {element} : 0"
            self.statement(f"const {self.types.spell(each.result.type)} {self.name(each.result)} = {guarded};")
        return Block(body.params, [each for each in body.ops if each not in ahead], body.outputs)

    def start_iteration(self, op: Op) -> None:
        if must_poll(op):
            self.line("lt::poll(cx);")
        if loop.attrs(op).keeps_order:
            self.line("lt::keep_order();")
        if self.uses_simd and not is_in_lanes(op) and must_stay_whole(op):
            self.line(f"lt::hide({self.text(op.blocks[0].params[0])});")

    def function(self, op: Op) -> None:
        if op in self.closed:
            self.closed_function(op)
            return
        (body,), name = op.blocks, self.name(op.result)
        is_direct = op.result in self.only_called
        if not is_direct:
            self.statement(f"{self.types.spell(op.result.type)} {name};")
        captures = ["&", "cx", *self.scalars_used(body)]
        params = [self.types.parameter(x.type) + (f" {self.name(x)}" if self.uses[x] else "") for x in body.params]
        params[:0] = [f"[[maybe_unused]] const auto& {name}"] * is_direct
        closure = name if is_direct else self.names.fresh(f"{name}_body")
        results = self.types.results(signature(op.result).results)
        level = " LANTERN_LIGHTLY" if body in self.glue else " LANTERN_FULLY" if self.glue else ""
        heading = f"const auto {closure} = [{', '.join(captures)}]({', '.join(params)}){level} -> {results}"
        with self.braces(heading, "};"), self.capturing(body):
            self.function_body(op)
        if not is_direct:
            self.lines.append("    " * self.depth + f"{name}.bind({closure});")

    def scalars_used(self, body: Block) -> list[str]:
        """These are captured by value, so that the C++ compiler can keep them in registers."""
        return list(dict.fromkeys(self.variables[x] for x in free_values(body) if is_scalar(x.type)))

    def closed_function(self, op: Op) -> None:
        (body,), outer = op.blocks, (self.lines, self.depth, self.waiting, self.commented)
        self.lines, self.depth, self.waiting, self.commented = [], 0, {}, NOWHERE
        params = [self.types.parameter(x.type) + (f" {self.name(x)}" if self.uses[x] else "") for x in body.params]
        results, level = self.types.results(signature(op.result).results), "LANTERN_LIGHTLY " * (body in self.glue)
        listed = ", ".join(["[[maybe_unused]] lt::Context* cx", *params])
        with self.braces(f"LANTERN_APART {level}static {results} {self.name(op.result)}({listed})"):
            self.function_body(op)
        self.functions += [*self.lines, ""]
        self.lines, self.depth, self.waiting, self.commented = outer

    def function_body(self, op: Op) -> None:
        (body,) = op.blocks
        if not is_outlined_loop(op):
            self.line("lt::enter(cx);")
        self.block(body)
        returned = ", ".join(map(self.text, body.outputs))
        if body.outputs:
            self.statement(f"return {returned if len(body.outputs) == 1 else '{' + returned + '}'};")

    def parallel(self, op: Op) -> None:
        (body,) = op.blocks
        task = f" {self.name(body.params[0])}" if self.uses[body.params[0]] else ""
        heading = f"[{', '.join(['&', *self.scalars_used(body)])}](lt::Context* cx, long{task}) LANTERN_KERNEL"
        service = parallel.attrs(op).service
        with self.braces(f"lt::{service}(cx, {self.text(op.operands[0])}, {heading}", "});"), self.capturing(body):
            self.line("lt::enter(cx);")
            self.block(body)

    def split(self, op: Op) -> None:
        (body,), operands = op.blocks, ", ".join(map(self.text, op.operands))
        params = ", ".join(["[[maybe_unused]] lt::Context* cx", *(f"long {self.name(x)}" for x in body.params)])
        with self.braces(f"lt::split(cx, {operands}, [=]({params}) LANTERN_KERNEL", "});"):
            self.block(body)

    def call(self, op: Op) -> None:
        arguments = [*["cx"] * (op.operands[0].op in self.closed), *map(self.text, op.operands[1:])]
        arguments[:0] = [self.text(op.operands[0])] * (op.operands[0] in self.only_called)
        text = f"{self.text(op.operands[0])}({', '.join(arguments)})"
        if not any(self.uses[result] for result in op.results):
            self.statement(f"{text};")
        elif len(op.results) == 1:
            self.statement(f"const {self.types.spell(op.result.type)} {self.name(op.result)} = {text};")
        else:
            returned = self.names.fresh("returned")
            self.statement(f"const auto {returned} = {text};")
            for position, result in enumerate(op.results):
                if self.uses[result]:
                    self.declare(result, f"{returned}.r{position}")


def negated(condition: Code) -> str:
    if condition.binding == PREFIX and condition.text[0] == "!":
        return condition.text[1:]
    return f"!{condition.within(ATOM)}"

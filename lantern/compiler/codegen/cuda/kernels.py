"""Prints the block of a launch as a CUDA kernel.

In a team, all threads run the scalar code and get the same values, so they take the same path and may meet at a barrier
anywhere outside a loop that is shared out. The first thread writes for all.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from lantern.compiler.codegen.cpp.expressions import Code, Expressions
from lantern.compiler.codegen.cpp.printer import Printer, negated
from lantern.compiler.codegen.cpp.spelling import Names, Types, comment, number_type
from lantern.compiler.ir.nodes import FALSE, Block, Constant, Effect, Op, Value, free_values, uses_in, walk
from lantern.compiler.ir.types import Array, words
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import Across, loop, shared_across
from lantern.compiler.ops.device import add_atomically, launch, unbox
from lantern.compiler.ops.host import Message, check, message_of
from lantern.compiler.ops.memory import alloc, is_addition, read

# NVIDIA's compiler includes standard headers of its own accord. None of their macros ends like this.
SUFFIX = "_"
_LEADER = "threadIdx.x == 0"
_FIRST_AND_STEP = {
    "grid": ("lt::device::thread_in_grid()", "lt::device::threads_in_grid()"),
    "blocks": ("blockIdx.x", "gridDim.x"),
    "team": ("threadIdx.x", "blockDim.x"),
}
_WRAPPING = {
    ew.add: "add",
    ew.accumulate: "add",
    ew.subtract: "subtract",
    ew.multiply: "multiply",
    ew.negative: "negative",
}


@dataclass
class Kernel:
    lines: list[str]
    threads: int
    arguments: list[Value]
    checks: list[Message]  # their site numbers follow the arguments, so that like kernels are one

    def essence(self) -> tuple[int, str]:
        """The same for kernels that differ only in names and comments."""
        numbers: dict[str, int] = {}
        code = re.sub(r"\s*//.*", "", "\n" + "\n".join(self.lines))
        return self.threads, re.sub(rf"\b\w+{SUFFIX}\b", lambda x: f"#{numbers.setdefault(x[0], len(numbers))}", code)


def print_kernel(op: Op, host_types: Types, uses: Counter[Value]) -> Kernel:
    (body,), (threads, is_team) = op.blocks, launch.attrs(op)
    undefined = (x for x in uses_in(body) if isinstance(x, Constant) and isinstance(x.type, Array))
    arguments = [*free_values(body), *dict.fromkeys(undefined)]
    printer = _KernelPrinter(Types(Names(SUFFIX), host_types.rows, set()), uses, is_team)
    printer.body(body, arguments)
    return Kernel(printer.lines, threads, arguments, list(printer.sites))


class _KernelExpressions(Expressions):
    def of(self, op: Op) -> Code:
        if op.primitive is unbox:
            return Code(f"lt::device::unbox({self.arguments(op.operands)})")
        if op.primitive in _WRAPPING and op.result.dtype.kind in "iu":
            return Code(f"lt::device::{_WRAPPING[op.primitive]}({self.arguments(op.operands)})")
        return super().of(op)


class _KernelPrinter(Printer):
    uses_simd = False

    def __init__(self, types: Types, uses: Counter[Value], is_team: bool) -> None:
        super().__init__(_KernelExpressions, types, uses)
        self.statements[add_atomically] = self.write
        self.depth = 1
        self.is_together = is_team  # whether the whole team is at this point
        self.unfinished: set[str] = set()  # the kinds of access that other threads may still be making
        self.first_site = 0
        self.outer_index = self.inner_index = "0"
        self.on_failure = "return;"

    def body(self, block: Block, arguments: list[Value]) -> None:
        self.line("if (lt::device::is_cancelled(report, inputs)) return;")
        for value in arguments:
            spelled = self.types.spell(value.type)
            self.line(f"const auto {self.name(value)} = lt::device::input<{spelled}>(inputs + {self.first_site});")
            self.first_site += words(value.type)
        self.block(block)

    def code(self, value: Value, typed: bool = False) -> Code:
        is_argument = isinstance(value, Constant) and value in self.variables
        return Code(self.variables[value]) if is_argument else super().code(value, typed)

    def before(self, accesses: set[str]) -> None:
        """Waits for the rest of the team, if what they may be doing could conflict."""
        if not self.is_together or not accesses:
            return
        kinds = accesses | self.unfinished
        if self.unfinished and kinds not in ({"read"}, {"leader's write"}):
            self.statement("__syncthreads();")
            self.unfinished = set()
        self.unfinished = self.unfinished | accesses

    def compute(self, op: Op, has_one_user_here: bool) -> None:
        if op.primitive is read:
            self.before({"read"})
        super().compute(op, has_one_user_here)

    def array_in_frame(self, op: Op) -> None:
        assert not alloc.attrs(op).zeroed
        array, macro = op.result, "LANTERN_SHARED" if self.is_together else "LANTERN_EMPTY_IN_FRAME"
        self.line(f"{macro}({self.name(array)}, {number_type(array.dtype)}, {', '.join(map(str, array.shape))});")

    def write(self, op: Op) -> None:
        self.before({"leader's write"})
        array, x, *index = op.operands
        element, number = self.expressions.element(array, index), self.code(x, True).text
        if op.primitive is add_atomically:
            text = f"lt::device::add_atomically({element}, {number});"
        elif is_addition(op):
            text = f"lt::device::add_to({element}, {number});"
        else:
            text = f"{element} = {number};"
        self.statement(f"if ({_LEADER}) {text}" if self.is_together else text)

    def site_of(self, message: Message) -> str:
        return f"inputs[{self.first_site + int(super().site_of(message))}]"

    def message(self, op: Op) -> None:
        condition, *shown = op.operands
        failed, message = "true" if condition is FALSE else negated(self.code(condition)), message_of(op)
        where = "report", "inputs", self.outer_index, self.inner_index, self.site_of(message)
        report = f"lt::device::fail({self.expressions.arguments(shown, *where)});"
        with self.braces(f"if ({failed})"):
            self.line(f"{f'if ({_LEADER}) ' * self.is_together}{report}  {comment(message.label)}")
            self.line(self.on_failure)

    def arm(self, block: Block, results: Sequence[Value]) -> None:
        """A barrier in one arm counts for neither the other nor what follows."""
        at_start = self.unfinished
        super().arm(block, results)
        self.unfinished = self.unfinished | at_start

    def start_iteration(self, op: Op) -> None:
        pass

    def loop(self, op: Op) -> None:
        across = shared_across(op)
        if across in ("grid", "team"):
            self.loop_of_threads(op, across)
            return
        # The next iteration, or what follows the loop, may come after any point of the body.
        at_any_point = self.unfinished = self.unfinished | _accesses_in(op.blocks[0])
        if across:
            self.shared_loop(op, across)
        else:
            super().loop(op)
        self.unfinished = at_any_point

    def loop_of_threads(self, op: Op, across: Across) -> None:
        (body,), initial = op.blocks, op.operands[2:]
        self.before(_accesses_in(body))
        for param, value, fold in zip(body.params[1:], initial, loop.attrs(op).combines, strict=True):
            start = self.code(value, True).text
            self.declare(param, f"{_LEADER} ? {start} : 0" if fold is ew.add else start, qualifier="")
        outside = self.is_together, self.on_failure, self.outer_index, self.inner_index
        if must_meet := self.is_together and any(inner.primitive is check for inner in walk(body)):
            failed, done = self.names.fresh("failed"), self.names.fresh("done")
            self.line(f"bool {failed} = false;")
            self.on_failure = f"{failed} = true; goto {done};"
        self.is_together = False
        self.shared_loop(op, across)
        self.is_together, self.on_failure, self.outer_index, self.inner_index = outside
        if must_meet:
            self.line(f"{done}: if (__syncthreads_or({failed})) return;")
        for param, result, fold in zip(body.params[1:], op.results[1:], loop.attrs(op).combines, strict=True):
            self.declare(result, f"lt::device::across_block<lt::device::Fold::{fold.name}>({self.variables[param]})")
        if must_meet or initial:
            self.unfinished = set()

    def shared_loop(self, op: Op, across: Across) -> None:
        (body,), (first, step) = op.blocks, _FIRST_AND_STEP[across]
        i = self.name(body.params[0])
        self.outer_index, self.inner_index = (self.outer_index, i) if across == "team" else (i, "0")
        with self.braces(f"for (long {i} = {first}; {i} < {self.text(op.operands[0])}; {i} += {step})"):
            self.block(body)
            self.assign([self.variables[param] for param in body.params[1:]], body.outputs[1:])


def _accesses_in(block: Block) -> set[str]:
    ops = list(walk(block))
    kinds = {"read": any(op.primitive is read for op in ops)}
    kinds["write"] = any(op.primitive.effect is Effect.WRITES for op in ops)
    return {kind for kind, occurs in kinds.items() if occurs}

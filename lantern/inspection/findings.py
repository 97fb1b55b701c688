"""Reads from a lowered program what each line costs in memory, and how its loops run."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lantern.compiler.analysis.dependence import Dependences
from lantern.compiler.ir.nodes import Block, Op, Program, Value, walk
from lantern.compiler.ir.types import Array, is_scalar
from lantern.compiler.lower.fuse_loops import calls_library
from lantern.compiler.lower.lanes import why_scalar
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import define, if_, is_element_loop, is_in_lanes, is_subroutine, loop
from lantern.compiler.ops.element_loops import split
from lantern.compiler.ops.host import EXCHANGE, message_of, send
from lantern.compiler.ops.memory import alloc, write
from lantern.compiler.ops.products import gemm, matvec
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.tables import put, table_type
from lantern.compiler.ops.tuned import run_kernel
from lantern.compiler.ops.views import root_of, transposed_from
from lantern.errors import Location
from lantern.inspection.estimates import Estimates
from lantern.inspection.wording import Place, heading, listed, place_of

NARROWEST_SYMMETRIC, SMALL_PRODUCT = 24, 64**3


class Amount(NamedTuple):
    name: str  # the user's, or empty
    bytes: int | None
    times: int | None  # that it is made


@dataclass
class Findings:
    """Of one line."""

    work: Counter[str] = field(default_factory=Counter)
    made: list[Amount] = field(default_factory=list)
    saved: dict[Value, Amount] = field(default_factory=dict)


class Around(NamedTuple):
    times: int | None = 1  # that the code runs
    is_repeated: bool = False
    threads: str = ""


def times_of(outer: int | None, inner: int | None) -> int | None:
    return None if outer is None or inner is None else outer * inner


class Survey:
    def __init__(self, program: Program, examples: Mapping[Value, Any], names: set[str]) -> None:
        self.estimates, self.dependences, self.names = Estimates(program, examples), Dependences(program), names
        self.lines: dict[Place, Findings] = defaultdict(Findings)
        self.made: dict[Value, Around] = {}
        for location, text in program.remarks:
            self.note(location, text)
        self.visit(program.body, Around())

    def visit(self, block: Block, around: Around) -> None:
        for op in block.ops:
            if op.primitive is loop and loop.attrs(op).is_fallback:
                continue
            self.made.update(dict.fromkeys(op.results, around))
            if op.primitive is alloc and op.result.rank:
                self.lines[place_of(op.location)].made.append(self.amount(op.result, around.times))
            for value in self.saved_by(op):
                where = value.op.location if value.op else op.location
                self.lines[place_of(where)].saved.setdefault(
                    value, self.amount(value, self.made.get(value, around).times)
                )
            is_whole_nest = is_element_loop(op) and not any(x.primitive in (gemm, matvec) for x in walk(op.blocks[0]))
            if text := self.nest(op, around) if is_whole_nest else self.describe(op):
                self.note(op.location, text)
            arm = self.estimates.arm(op) if op.primitive is if_ else None
            for inner in [arm] if arm else op.blocks if not is_whole_nest else ():
                self.visit(inner, self.inside(op, around))

    def note(self, location: Location, text: str) -> None:
        self.lines[place_of(location)].work[f"on the way back, {text}" if location.is_backward else text] += 1

    def name_of(self, x: Value) -> str:
        return x.name if x.name in self.names else ""

    def amount(self, x: Value, times: int | None) -> Amount:
        return Amount(self.name_of(x), self.estimates.bytes(x), times)

    def inside(self, op: Op, around: Around) -> Around:
        if op.primitive is split:
            is_large = self.estimates.number(op.operands[1])
            return around._replace(threads={True: "on threads", None: "on threads if it is large"}.get(is_large, ""))
        if op.primitive in (loop, parallel):
            count = self.estimates.iterations(op)
            return around._replace(times=times_of(around.times, count), is_repeated=True)
        return Around(None, not is_subroutine(op)) if op.primitive is define else around

    def saved_by(self, op: Op) -> Iterator[Value]:
        """What it stores for the backward pass, or as part of that pass uses of the forward one."""
        if op.primitive is put and table_type(op.operands[0]).write_once:
            if isinstance((value := root_of(op.operands[2])).type, Array) or is_scalar(value.type):
                yield value
        elif op.location.is_backward:
            users = walk(Block(ops=[op])) if is_element_loop(op) else [op]
            for value in (root_of(x) for user in users for x in user.operands[user.primitive is write :]):
                if value.op and value in self.made and not value.op.location.is_backward:
                    is_array = value.op.primitive is alloc and not alloc.attrs(value.op).holds_adjoint
                    if is_array or (
                        is_scalar(value.type) and self.made[value].times is None and value.dtype.kind == "f"
                    ):
                        yield value

    def describe(self, op: Op) -> str:
        if op.primitive in (gemm, matvec):
            shapes = (" by ".join(str(size or "?") for size in self.estimates.shape(x)) for x in op.operands[1:])
            text = "a matrix product, of {} with {}, by a tuned kernel".format(*shapes)
            return text + ", which computes one half and mirrors it" * self.is_symmetric(op)
        if op.primitive is run_kernel:
            return f"the tuned kernel `{run_kernel.attrs(op).kernel}`"
        if op.primitive is parallel:
            is_shared = parallel.attrs(op).in_turns
            return "iterations take turns, to share their matrix products" if is_shared else "a loop is threaded"
        if op.primitive is send and message_of(op).label != EXCHANGE:  # those have their own remarks
            return "a call of Python"
        if op.primitive is loop and not is_element_loop(op) and not any(map(_is_plain_loop, walk(op.blocks[0]))):
            return f"a loop stays scalar, since {why_scalar(op, self.dependences, self.name_of)}"
        return ""

    def is_symmetric(self, product: Op) -> bool:
        """As csrc/runtime/products.cpp decides."""
        _, a, b = product.operands
        if product.primitive is not gemm or not (transposed_from(a) is b or transposed_from(b) is a):
            return False
        side, depth = (size or 0 for size in self.estimates.shape(a))
        return side >= NARROWEST_SYMMETRIC and side * side * depth > SMALL_PRODUCT and not gemm.attrs(product).add

    def nest(self, op: Op, around: Around) -> str:
        """Also tells the other lines that were fused into it."""
        ops = list(walk(Block(ops=[op])))
        arithmetic = [x for x in ops if isinstance(x.primitive, ew.Elementwise) and x.result.dtype.kind == "f"]
        others = sorted({x.location for x in arithmetic if place_of(x.location) != place_of(op.location)})
        if op.location.text.startswith(("for ", "while ")):  # the other lines are its own body
            others = []
        for location in others:
            self.note(location, f"fused into the loop of {_line(op.location, location)}")
        lanes = [x for x in ops if is_in_lanes(x)]
        if lanes and not all(map(calls_library, lanes)):
            manner = "is vectorised"
        elif lanes:
            manner = "stays scalar, since it calls a function that has no vector form"
        else:
            manner = "runs over elements in order"
        fused = list(dict.fromkeys(_line(each, op.location) for each in others))
        threads = f", and runs {around.threads}" * bool(around.threads)
        return f"a loop {manner}{threads}" + (f", fused with {listed(fused)}" if fused else "")


def _is_plain_loop(op: Op) -> bool:
    return op.primitive is loop and not is_element_loop(op)


def _line(location: Location, seen_from: Location) -> str:
    if location.filename == seen_from.filename and not location.is_lanterns:
        return f"line {location.line}"
    where, text = heading(place_of(location))
    return where or text

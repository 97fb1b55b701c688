"""The IR of a function, for tests of what a pass promises."""

import importlib
import pkgutil

from lantern.api import dispatch, versions
from lantern.api.compiled import Compiled
from lantern.compiler import ops, pipeline
from lantern.compiler.ir.nodes import Primitive, walk
from lantern.compiler.ops.control import is_element_loop
from lantern.compiler.ops.host import message_of
from lantern.compiler.stage.decisions import Decisions

PRIMITIVES = {
    each.name
    for module in pkgutil.iter_modules(ops.__path__)
    for each in vars(importlib.import_module(f"lantern.compiler.ops.{module.name}")).values()
    if isinstance(each, Primitive)
} | set(ops.elementwise.ELEMENTWISE)


def optimised(function, *arguments):
    """After differentiation, while it still has tensors."""
    compiled = function if isinstance(function, Compiled) else Compiled(function)
    with dispatch.compiling():
        program = versions.stage_call(compiled, arguments, {}, Decisions()).program
    pipeline.optimise(program)
    return program


def lowered(function, *arguments):
    program = optimised(function, *arguments)
    pipeline.lower_to_loops(program)
    return program


def find(where, name, **attrs):
    """The operations of that name in a program, or in the regions of an operation."""
    assert name in PRIMITIVES, f"no operation is called {name!r}, so none could be found"
    blocks = [where.body] if hasattr(where, "body") else where.blocks
    named = (op for block in blocks for op in walk(block) if op.primitive.name == name)
    return [op for op in named if all(getattr(op.attrs, key) == value for key, value in attrs.items())]


def element_loops(where):
    """The innermost loops over elements."""
    return [op for op in find(where, "loop") if is_element_loop(op) and not find(op, "loop")]


def own_loops(where):
    """The user's loops and their backward twins."""
    return [op for op in find(where, "loop") if not is_element_loop(op)]


def checks(where, error):
    return [op for op in find(where, "check") if message_of(op).label == error.__name__]

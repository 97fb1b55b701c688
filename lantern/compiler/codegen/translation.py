"""What the printers of all back ends share."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from lantern.compiler.ir.nodes import Program, walk
from lantern.compiler.ir.types import has_count
from lantern.compiler.ops.control import call
from lantern.compiler.ops.host import Message
from lantern.compiler.ops.ownership import release, retain
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.tables import put
from lantern.errors import Location


class Translation(NamedTuple):
    source: str
    messages: list[Message]  # by the site numbers that the source uses


def one_line(text: str) -> str:
    """Safe in a comment. In C++ a backslash, or its trigraph, would join the next line to it."""
    return re.sub(r"\?{2,}", "?", re.sub(r"[^ -\[\]-~]", "?", text[:110]))


def describe(location: Location) -> str:
    return one_line(f"{Path(location.filename).name}:{location.line}: {location.text}")


def has_threads(program: Program) -> bool:
    """Whether threads may count references. Only such a program pays for atomic counts."""
    tasks = (inner for op in walk(program.body) if op.primitive is parallel for inner in walk(op.blocks[0]))
    return any(
        op.primitive in (retain, release, call) or (op.primitive is put and has_count(op.operands[2].type))
        for op in tasks
    )

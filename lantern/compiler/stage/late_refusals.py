"""What is refused inside a branch on data need not stop the program, whose data may never lead there.

Staging first tries without this, since most refusals are only a sign that a decision or a shortcut was wrong.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from lantern.compiler.ir.nodes import FALSE
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.outputs import raise_unless
from lantern.compiler.stage.raising import Raised
from lantern.errors import CompileError


@dataclass
class LateRefusals:
    are_allowed: bool = False
    found: list[CompileError] = field(default_factory=list)  # in arms, whether or not they could wait


late_refusals = AttemptLocal(LateRefusals)


def in_arm(body: Callable[[], Any]) -> Any:
    try:
        return body()
    except CompileError as error:
        late_refusals().found.append(error)
        if late_refusals().are_allowed:
            refuse_on_arrival(error)
        raise


def refuse_on_arrival(error: CompileError) -> None:
    """The program raises it if it gets here, with the lines that led to it."""
    problem, remedy, calls = error.args
    raise_unless(FALSE, Raised(CompileError, partial(CompileError, problem, remedy), (), None, calls))

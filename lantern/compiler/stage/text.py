"""Strings that are made from run-time values."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lantern.compiler.boundary import actions
from lantern.compiler.ir.types import INT
from lantern.compiler.ops.host import Meaning
from lantern.compiler.ops.memory import alloc, read
from lantern.compiler.stage import rules
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import Container
from lantern.compiler.stage.decisions import current_decisions
from lantern.compiler.stage.outputs import fill_from_python, natively
from lantern.compiler.stage.values import Choice, Collection, Deferred, NDArray, Reference, is_static


def text(make: Callable[..., str], *arguments: Any) -> Any:
    """Made now if it can be, and otherwise by Python: when it is used, unless what it shows could change by then.

    Such text cannot cross a join or lie on the heap. Once that has been needed, the library gives it code points.
    """
    if is_static(arguments):
        return natively(make, *arguments)
    if str in current_decisions().on_heap:
        return call(rules.method_of(str, "__spell_out__"), Deferred(str, make, arguments))
    return _made_at_once(make, arguments) if _may_change(arguments) else Deferred(str, make, arguments)


def _may_change(x: Any) -> bool:
    if isinstance(x, Choice):
        return any(map(_may_change, x.alternatives.values()))
    if isinstance(x, Deferred):
        return x.result_type is not str and _may_change(x.arguments)
    return (
        any(map(_may_change, x))
        if isinstance(x, tuple)
        else isinstance(x, NDArray | Container | Reference | Collection)
    )


def _made_at_once(make: Callable[..., str], arguments: tuple[Any, ...]) -> Deferred:
    """The program asks Python for the length, and then for the bytes."""
    mailbox = actions.Mailbox()
    measure, hand_over = partial(actions.measure_text, mailbox, make), partial(actions.hand_over_text, mailbox)
    length = alloc(dtype=INT, zeroed=False)
    fill_from_python("text", measure, arguments, [NDArray(length)], Meaning("measure", make))
    contents = NDArray(alloc(read(length), dtype=np.dtype(np.uint8), zeroed=False))
    fill_from_python("text", hand_over, [], [contents], Meaning("hand over"))
    return Deferred(str, actions.decode, (contents,))

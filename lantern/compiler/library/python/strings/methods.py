"""Declares the methods of `str`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from lantern.compiler.library.python.strings.spelling import as_text, is_text
from lantern.compiler.stage.branches import over_choices
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import try_to_make_static
from lantern.compiler.stage.rules import F, declare
from lantern.compiler.stage.values import Deferred, Packed, is_static


def text_method(name: str) -> Callable[[F], F]:
    """For compiled Python, whose strings are then plain constants or live at run time. Python folds constants."""

    def implement(implementation: F) -> F:
        @declare(getattr(str, name), method=(str, name), folds=True)
        @functools.wraps(implementation)
        def stage(x: Any, /, *given: Any, **named: Any) -> Any:
            def apply(*settled: Any) -> Any:
                count = 1 + len(given)
                return call(implementation, *settled[:count], **dict(zip(named, settled[count:], strict=True)))

            others = *given, *named.values()
            if is_static((x, *others)):
                return call(getattr(str, name), x, *given, **named)
            prefer_constants(x, *others)
            return over_choices(apply, [as_text(x), *[as_text(each) if is_text(each) else each for each in others]])

        return declare(compiled=True, split="all")(implementation)

    return implement


def prefer_constants(*operands: Any) -> None:
    """Text such as `f"layer{i}"` may go on to name an attribute, so a short loop around it is unrolled."""
    if not any(isinstance(x, Packed) for x in operands) and any(isinstance(x, Deferred) for x in operands):
        try_to_make_static(operands, specialise=False)

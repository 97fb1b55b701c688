"""Lists that would become arrays of different types on different paths, as any that may be empty does.

A function of NumPy's that cannot go on with one has its call staged again, once for each array that it may become.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from lantern.compiler.stage.branches import over_choices
from lantern.compiler.stage.decisions import DecisionKey, current_decisions, decide
from lantern.compiler.stage.error_modes import inside_library
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.positions import current_site, refuse
from lantern.compiler.stage.values import Choice, is_static, python_type

_site = AttemptLocal[DecisionKey](lambda: None)  # of the user's call


def with_lists_settled(stage: Callable[..., Any], given: list[Any], call: Callable[..., Any]) -> Any:
    """`stage` takes the arguments of a call that the user has made of NumPy's or SciPy's."""

    def converted(x: Any) -> Any:
        if python_type(x) not in (list, tuple) or is_static(x):
            return x
        with inside_library():
            array = call(np.asarray, x)
        return array if isinstance(array, Choice) else x

    with _site.replaced(current_site()):
        if _site() in current_decisions().converted_lists:
            return over_choices(stage, list(map(converted, given)))
        return stage(*given)


def settle_or_refuse(problem: str, remedy: str) -> NoReturn:
    decide(current_decisions().converted_lists, _site())
    refuse(problem, remedy)

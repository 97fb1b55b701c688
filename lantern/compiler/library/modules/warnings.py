"""`warnings`. The filters of a `catch_warnings` are known at compile time, and go along with each warning."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from lantern.compiler.boundary import effects
from lantern.compiler.stage.catching import catching
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.containers import Container
from lantern.compiler.stage.exceptions import WITH
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.nesting import Thunk
from lantern.compiler.stage.outputs import send
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Composite, python_type, stands_for

_innermost = AttemptLocal[Container | None](lambda: None)  # holds the filters


def _filters() -> tuple[Any, ...]:
    return static(own.load("filters"), "the filters of warnings") if (own := _innermost()) else ()


@declare(warnings.warn)
def _warn(message: Any, category: Any = None, stacklevel: Any = 1) -> None:
    is_warning = issubclass(python_type(message), Warning)
    kind = python_type(message) if is_warning else static(category, "a category") or UserWarning
    send("warnings.warn", partial(effects.warn, _filters()), (message, category), raises=(kind,))


@declare(warnings.filterwarnings)
def _filter(action: Any, message: Any = "", category: Any = Warning) -> None:
    if static(action, "an action") == "error":
        problem = "compiled code has none of NumPy's warnings, and so cannot turn warnings into errors"
        refuse(problem, 'use `np.errstate(all="raise")`')
    added = static((action, message, category), "a filter of warnings")
    if own := _innermost():
        own.store("filters", (*_filters(), added))
    else:
        send("warnings.filterwarnings", warnings.filterwarnings, added)


declare(warnings.simplefilter)(lambda action, category=Warning: _filter(action, "", category))


@dataclass(eq=False)
class CatchWarnings(Composite):
    action: Any
    category: Any

    real_type = stands_for(warnings.catch_warnings)


declare(warnings.catch_warnings)(lambda *, action=None, category=Warning: CatchWarnings(action, category))


@declare(method=(CatchWarnings, WITH))
def _with(manager: CatchWarnings, body: Callable[[Any], None], suppressed: Thunk) -> None:
    with _innermost.replaced(Container({"filters": _filters()})):
        if manager.action is not None:
            _filter(manager.action, "", manager.category)
        # It catches nothing, but keeps the body's calls from being shared with those under other filters.
        catching(lambda: body(None), [], cleans_up=True)

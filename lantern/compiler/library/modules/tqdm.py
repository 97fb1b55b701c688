"""Progress bars. Python keeps the bar, and the program tells it of each step."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import tqdm

from lantern.compiler.boundary import effects
from lantern.compiler.boundary.actions import Mailbox
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.exceptions import WITH
from lantern.compiler.stage.iteration import Pushing, Sequence, source_of
from lantern.compiler.stage.nesting import Thunk
from lantern.compiler.stage.outputs import send
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Composite, python_type, stands_for

with warnings.catch_warnings(action="ignore"):  # of missing widgets, in a notebook that may never use them
    import tqdm.auto


@dataclass(eq=False)
class Bar(Composite):
    mailbox: Mailbox
    iterable: Any

    real_type = stands_for(tqdm.tqdm)


def _define_class(cls: Any, over_range: Any) -> None:
    @declare(cls)
    def bar(iterable: Any = None, desc: Any = None, total: Any = None, **options: Any) -> Bar:
        if total is None and hasattr(python_type(iterable), "__len__"):
            source = source_of(iterable)
            total = source.length() if isinstance(source, Sequence) else None
        made, options = Bar(Mailbox(), iterable), {"desc": desc, "total": total, **options}
        send("tqdm", partial(effects.open_bar, made.mailbox, cls, tuple(options)), tuple(options.values()))
        return made

    declare(over_range)(lambda *bounds, **options: bar(call(range, *bounds), **options))


_define_class(tqdm.tqdm, tqdm.trange)
_define_class(tqdm.auto.tqdm, tqdm.auto.trange)


def _tell(name: str, bar: Bar, /, *arguments: Any, **keywords: Any) -> None:
    send("tqdm", partial(effects.tell_bar, bar.mailbox, name, tuple(keywords)), (*arguments, *keywords.values()))


def _define_method(name: str) -> None:
    declare(method=(Bar, name), split="none")(lambda bar, /, *given, **named: _tell(name, bar, *given, **named))


for _name in "update", "close", "refresh", "write", "set_description", "set_postfix", "set_postfix_str":
    _define_method(_name)


@declare(method=(Bar, "__iter__"))
def _iterate(bar: Bar) -> Pushing:
    def run(consume: Callable[[Any], Any]) -> Any:
        stopped = counted.run(consume)
        _tell("close", bar)  # also after a `break`
        return stopped

    counted = call(_counted, bar, bar.iterable).source
    return Pushing(run)


@declare(compiled=True)
def _counted(bar: Any, iterable: Any) -> Any:
    for item in iterable:
        yield item
        bar.update()


@declare(method=(Bar, WITH))
def _with(bar: Bar, body: Callable[[Any], None], suppressed: Thunk) -> None:
    body(bar)
    _tell("close", bar)

"""`logging`. Python does the logging, at the moment of the call."""

from __future__ import annotations

import logging
from functools import partial
from typing import Any

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary import actions
from lantern.compiler.stage.outputs import send
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched, current_steps
from lantern.compiler.stage.values import Deferred, Opaque


@declare(instances=logging.Logger)
@declare(instances=logging.RootLogger)
def _import_logger(fetched: Fetched) -> Deferred:
    current_steps().expect(fetched, Layout(Kind.INSTANCE, cls := type(fetched.object)))
    return Deferred(cls, actions.itself, (Opaque(cls, fetched.register, born=0),))


declare(logging.getLogger)(lambda name=None: Deferred(logging.Logger, logging.getLogger, (name,)))


def _define_level(name: str) -> None:
    @declare(method=(logging.Logger, name), split="none")
    def log(logger: Any, /, *arguments: Any) -> None:
        send("logging", partial(actions.call_method, name), (logger, *arguments))

    declare(getattr(logging, name), split="none")(lambda *arguments: send("logging", getattr(logging, name), arguments))


for _name in "debug", "info", "warning", "error", "critical", "log":
    _define_level(_name)

"""A plan is all that staging has learnt about the Python side of one version of a function.

Each object that staging looks at becomes a step: fetch it from an earlier one, and test that it is what the program
was compiled for. The runtime follows the steps at every call, and keeps what each finds in a register of that number.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lantern import _runtime
from lantern._runtime import MISSING, Fetch, Layout
from lantern.compiler.boundary.messages import Handler
from lantern.compiler.boundary.paths import Path

Recall = Callable[[Fetch, Any, Any, Any], Any]  # from how, where, by what key and what was found, to what to use


@dataclass
class Step:
    fetch: Fetch
    source: int
    key: Any
    layout: Layout
    differentiated: bool
    example: Any
    path: Path


class Register(NamedTuple):
    """Among the arguments of an assumption, it stands for what the step of this number has found."""

    number: int


class Assumption(NamedTuple):
    """The answer to a question that staging asked once, such as `getattr(np, "pi")`.

    Calls do not test it. Another process asks again before it uses the plan.
    """

    steps_before: int
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    answer: Any


@dataclass
class Plan:
    """It holds the arguments of the call that it was made for, so a version must not keep it."""

    steps: list[Step]
    assumptions: list[Assumption]
    classes: list[_runtime.HeapClass]
    input_words: int
    result: Layout
    inputs_overlap: bool
    obstacle: str = ""  # why it must not be stored, if staging has relied on something that it could not record
    # These are known once the program has been printed.
    handlers: Sequence[Handler] = ()  # by the numbers that the code uses
    is_brief: bool = False  # whether a call is too short to be worth releasing the GIL for

    def for_runtime(self, entry: int, stack_limit: int, gpu: _runtime.Gpu | None, notes: Any) -> _runtime.Version:
        return _runtime.Version(
            entry=entry,
            steps=[_runtime.Step(x.fetch, x.source, x.key, x.layout, x.differentiated) for x in self.steps],
            classes=self.classes,
            input_words=self.input_words,
            result=self.result,
            handlers=[handler.for_runtime() for handler in self.handlers],
            stack_limit=stack_limit,
            inputs_overlap=self.inputs_overlap,
            is_brief=self.is_brief,
            gpu=gpu,
            notes=notes,
        )

    def try_on(self, given: Any, recall: Recall | None = None, gpu: _runtime.Gpu | None = None) -> _runtime.Miss | None:
        """Why the runtime would turn down a call with these positional and keyword arguments, if it would."""
        trial = _runtime.Dispatcher()
        trial.add(self.for_runtime(0, 0, gpu, None))
        return trial.find(recall, given)


def fetch_part(how: Fetch, source: Any, key: Any) -> Any:
    """What the runtime finds at a step that has a source."""
    match how:
        case Fetch.ITEM:
            return source[key]
        case Fetch.KEY:
            return source.get(key, MISSING)
        case Fetch.CALL:
            return key(source)
        case Fetch.CLASS_ATTRIBUTE:
            return next((vars(base)[key] for base in source.__mro__ if key in vars(base)), MISSING)
    try:
        return object.__getattribute__(source, key)
    except (AttributeError, ValueError):
        return MISSING


def ask(function: Callable[..., Any], arguments: tuple[Any, ...], steps: Sequence[Step]) -> Any:
    return function(*(steps[x.number].example if isinstance(x, Register) else x for x in arguments))

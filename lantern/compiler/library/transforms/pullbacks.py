"""`vjp`.

The function runs once with its effects. Each derivative then comes from a replay of it, which starts from the state
in which it first ran and leaves no trace.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from lantern.compiler.ir.builder import append
from lantern.compiler.ir.nodes import Op
from lantern.compiler.library.transforms.gradients import Application, ArgumentKey, weighted_sum
from lantern.compiler.library.transforms.structures import map_floats
from lantern.compiler.ops import regions
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import Mark, current_journal
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.nesting import derivative_counts, nested
from lantern.compiler.stage.positions import refusal
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Staged

is_in_pullback = AttemptLocal(bool)  # in the first run of its function, or in a replay


@dataclass(eq=False)
class Pullback(Staged):
    application: Application
    keys: list[ArgumentKey]
    mark: Mark
    has_custom_adjoints: bool = False

    @contextmanager
    def replaying(self) -> Iterator[None]:
        journal = current_journal()
        then, now = journal.changes(self.mark), journal.mark()
        for slot, value in then.items():
            journal.write(slot, value)
        problem = "this pullback is used outside the region that made it, or needs a list or record that has changed"
        attrs = regions.ReplayAttrs(refusal(problem, "call it right after `vjp`"), pullback=self)
        append(regions.beginning_of(regions.replay, attrs))
        with is_in_pullback.replaced(True):
            yield
        append(Op(regions.end, []))
        journal.roll_back(now)


def linearise(application: Application, keys: list[ArgumentKey]) -> tuple[Any, Pullback]:
    pullback = Pullback(application, keys, current_journal().mark())
    custom_adjoints = derivative_counts().custom_adjoints
    regions.moment(pullback=pullback)
    with is_in_pullback.replaced(True):
        result = application.run({})
    pullback.has_custom_adjoints = derivative_counts().custom_adjoints > custom_adjoints
    return result, pullback


def vjp(f: Any, /, *primals: Any) -> tuple[Any, Pullback]:
    return linearise(Application.of(f, primals), list(range(len(primals))))


@declare(method=(Pullback, "__call__"), split="none")
def _pull(pullback: Pullback, cotangent: Any) -> tuple[Any, ...]:
    # The replay may put back the very memory that the cotangent is in.
    cotangent = map_floats(lambda x: call(np.copy, x), cotangent, otherwise=lambda x: x)
    with pullback.replaying():
        return pullback.application.reverse(pullback.keys, lambda result: weighted_sum(result, cotangent))[1]


@declare(split="none")
def push(pullback: Pullback, tangents: tuple[Any, ...]) -> Any:
    with pullback.replaying():
        return pullback.application.forward(dict(zip(pullback.keys, tangents, strict=True)), keeps_patterns=True)[1]


@declare(split="none")
def pull_without_effects(f: Any, primals: tuple[Any, ...], cotangent: Any) -> tuple[Any, ...]:
    """For a pullback that is called from Python, which hands it copies of the state."""
    pullback = Pullback(Application.of(f, primals), list(range(len(primals))), current_journal().mark())
    regions.moment(pullback=pullback)
    return _pull(pullback, cotangent)


@declare(split="none")
def call_without_effects(f: Any, *arguments: Any) -> Any:
    """For a call that the program does not make, and that only a derivative needs."""
    pullback = Pullback(Application.of(f, arguments), [], current_journal().mark())
    regions.moment(pullback=pullback)
    with pullback.replaying(), nested(boundaries=1):
        return pullback.application.run({})

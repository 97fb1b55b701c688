"""Chooses between staging a call in place and sharing a summary.

A function is staged in place, where it sees all that its caller knows, until its repeats add up to much code.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from lantern.compiler.ir.builder import current
from lantern.compiler.ir.nodes import TRUE, constant
from lantern.compiler.ops import subroutines
from lantern.compiler.stage.containers import Unshareable
from lantern.compiler.stage.decisions import DecisionKey, TooMuchEffort, current_decisions, decide
from lantern.compiler.stage.error_modes import is_inside_library, is_watched_for_errors, own_modes
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.loops import repeats
from lantern.compiler.stage.nesting import nesting, speculation
from lantern.compiler.stage.positions import call_chain, call_stack, entered_layers, tells_layers_apart
from lantern.compiler.stage.raising import catchers, running_generator
from lantern.compiler.stage.signatures import Signature
from lantern.compiler.stage.summaries import Recording, Summary
from lantern.compiler.stage.values import NDArray, Number, python_type, tick
from lantern.errors import Trace

MOST_CANDIDATES = 8  # summaries to try for one description of the arguments, which differ in what they read
MOST_FRUITLESS = 16  # summaries in a row, before the code is staged in place again
WORTH_STARTING_AGAIN = 8  # a copy takes about so many times longer to compile than to stage
MOST_CONSTANT_FLOATS = 2  # values of one argument, before it becomes a run-time value
_FLOATS = (float, np.float32, np.float64)


class Sharing:
    def __init__(self) -> None:
        self.shared, self.start = set(current_decisions().shared), tick()
        self.summaries: dict[Hashable, list[Summary]] = defaultdict(list)
        self.effort: Counter[Hashable] = Counter()  # the staged values that calls in place have made
        self.wasted: dict[Hashable, int] = {}  # that effort, for the code that came to be shared in this attempt
        self.fruitless: Counter[Hashable] = Counter()  # summaries since one was last used again
        self.unshareable: set[Hashable] = set()
        self.floats: dict[Hashable, set[str]] = defaultdict(set)

    def stage(
        self,
        code: Hashable,
        name: str,
        site: DecisionKey,
        given: tuple[Any, ...],
        body: Callable[[Any], Any],
        is_inside_caller: bool = False,
    ) -> Any:
        """The result of `body(given)`, which depends on nothing else but `code` and what it reads.

        The body of a loop `is_inside_caller`: it has no line of its own in a trace.
        """
        if (deadline := current_decisions().deadline) and tick() > deadline:
            raise TooMuchEffort
        if not self.may_share(code, site):
            return body(given)
        kind = code, *(x.value.type if isinstance(x, NDArray) else python_type(x) for x in given)
        if code not in self.shared and repeats()[kind] >= subroutines.REPEATS_OUTSIDE_LOOPS:
            self.shared.add(code)
            self.wasted[code] = self.effort[kind]
            if not current_decisions().shared:  # the first is often the only one, so it need not wait for the end
                self.start_again_if_worthwhile()
        if code in self.shared and current_decisions().take_shortcut():
            has_caller = not all(call.is_library for call in call_stack())
            trace = call_chain()[: -1 if is_inside_caller or not has_caller else None]
            try:
                summary, signature = self.summary_for(code, name, given, body, trace)
            except Unshareable:
                return body(given)
            return summary.apply(signature, site, trace)
        block, start, began = current().block, len(current().block.ops), tick()
        result = body(given)
        if len(block.ops) > start:
            repeats()[kind] += subroutines.weight_of(block.ops[start:])
            self.effort[kind] += 0 if subroutines.must_be_inlined(block.ops[start:]) else tick() - began
        return result

    def start_again_if_worthwhile(self) -> None:
        """So that the first calls of what is now shared are shared too."""
        if sum(self.wasted.values()) * WORTH_STARTING_AGAIN >= tick() - self.start:
            decide(current_decisions().shared, *(code for code, effort in self.wasted.items() if effort))

    def may_share(self, code: Hashable, site: DecisionKey) -> bool:
        """Parallel loops, speculation, `try` and `np.errstate` all have to look into the code of their calls."""
        is_watched = (
            nesting().parallel_loops or speculation().guard is not TRUE or catchers() or is_watched_for_errors()
        )
        is_needed_in_place = code in self.unshareable or site in current_decisions().on_heap
        is_needed_in_place |= tells_layers_apart() and bool(entered_layers())
        return current_decisions().takes_shortcuts and not is_watched and not is_needed_in_place

    def summary_for(
        self, code: Hashable, name: str, given: tuple[Any, ...], body: Callable[[Any], Any], trace: Trace
    ) -> tuple[Summary, Signature]:
        given = tuple(self.generalised((code, n), x) for n, x in enumerate(given))
        context = nesting()._replace(regions=0, boundaries=0), is_inside_library(), own_modes(), running_generator()
        signature = Signature()
        candidates = self.summaries[code, context, signature.describe(given)]
        for summary in candidates:
            if summary.fits(signature):
                self.fruitless[code] = 0
                return summary, signature
            signature = Signature()
            signature.describe(given)
        self.fruitless[code] += 1
        if (
            self.fruitless[code] > MOST_FRUITLESS
            or (made := Recording(signature).run(name, body, given, trace)) is None
        ):
            self.unshareable.add(code)
            raise Unshareable
        candidates[:] = [made, *candidates[: MOST_CANDIDATES - 1]]
        return made, signature

    def generalised(self, parameter: Hashable, x: Any) -> Any:
        """Integers stay constants, since they give sizes and pick items."""
        if type(x) not in _FLOATS:
            return x
        self.floats[parameter].add(repr(x))
        is_varying = len(self.floats[parameter]) > MOST_CONSTANT_FLOATS
        return Number(constant(x, np.dtype(type(x))), type(x)) if is_varying else x


current_sharing = AttemptLocal(Sharing)

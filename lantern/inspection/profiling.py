"""`profile`."""

from __future__ import annotations

import html
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Any, NamedTuple

from lantern import _runtime, settings
from lantern.api import dispatch, versions
from lantern.api.compiled import as_compiled
from lantern.compiler import pipeline
from lantern.compiler.codegen import choice
from lantern.compiler.lower.laps import Section, place_laps
from lantern.errors import CompileError, hide_compiler_frames
from lantern.inspection.explaining import matrices_of
from lantern.inspection.wording import Place, as_time, heading, place_of

SHOWN_LINES, WIDEST_SOURCE = 20, 70


class Line(NamedTuple):
    filename: str
    lineno: int
    layer: str  # in place of those two, in a model that has no line of the user's
    forward: float  # in seconds
    backward: float


@dataclass(repr=False)
class Profile:
    """What `profile` returns. It prints as a table, in a terminal or a notebook.

    `result` is what the call returned. `lines` has the slowest line first, each with its `filename`, its `lineno`, and
    its `forward` and `backward` seconds. For a model that has no line of yours, `layer` names the layer instead.
    """

    lines: list[Line]
    result: Any

    @property
    def seconds(self) -> float:
        """The time of the whole call, without compiling."""
        return sum(line.forward + line.backward for line in self.lines)

    def _rows(self) -> list[tuple[str, ...]]:
        def row(lines: Sequence[Line], where: str, text: str) -> tuple[str, ...]:
            times = sum(line.forward for line in lines), sum(line.backward for line in lines)
            share = f"{sum(times) / self.seconds:.0%}" if self.seconds else ""
            return share, *(as_time(each) if each else "-" for each in times), where, text

        rows = [row([line], *heading(line[:3])) for line in self.lines[:SHOWN_LINES]]
        if rest := self.lines[SHOWN_LINES:]:
            rows.append(row(rest, "", f"({len(rest)} more)"))
        return [("Share", "Forward", "Backward", "Line", "Source"), *rows, row(self.lines, "", "(in all)")]

    def __repr__(self) -> str:
        rows = self._rows()
        width = max(len(row[3]) for row in rows)
        cut = (text if len(text) <= WIDEST_SOURCE else text[: WIDEST_SOURCE - 3] + "..." for *_, text in rows)
        return "\n".join(
            f"{share:>5} {forward:>9} {backward:>9}  {where:{width}}  {text}"
            for (share, forward, backward, where, _), text in zip(rows, cut, strict=True)
        )

    def _repr_html_(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            styles = [*["text-align: right"] * 3, "text-align: left", "text-align: left; font-family: monospace"]
            pairs = zip(styles, map(html.escape, cells), strict=True)
            return "<tr>" + "".join(f'<{tag} style="{style}">{cell}</{tag}>' for style, cell in pairs) + "</tr>"

        first, *others = self._rows()
        return "<table>" + row(first, "th") + "".join(row(each, "td") for each in others) + "</table>"


def profile(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Profile:
    """Compile `f` with timers, run it once, and return the time of each line in the forward and backward passes.

    `f` may be a function, its gradient or a module, and its writes do happen. The arrays must be on the CPU.
    """
    function, args = as_compiled(f, args)
    sections: list[Section] = []
    try:
        with dispatch.compiling():
            staged = versions.stage_as_called(function, args, kwargs, is_inspected=True)
            if staged.program.workers and any(x._holders.workers for x in matrices_of(staged)):
                raise ValueError("profile times one process; give it matrices that the driver holds, or use `explain`")
            if staged.program.device != "cpu":
                raise ValueError("profile times code on the CPU; for a GPU, use NVIDIA's Nsight Systems")
            staged.program.may_retry = False  # there is only this version
            dispatch.configure_threads()
            timers = update_wrapper(partial(place_laps, sections=sections), place_laps)
            plan, binary, _ = pipeline.compile_staged(staged, choice.chosen_name(function._backend), timers=timers)
    except CompileError as error:
        hide_compiler_frames(error)
        raise
    dispatcher, stopwatch = _runtime.Dispatcher(), _runtime.Stopwatch(len(sections))
    dispatcher.add(plan.for_runtime(binary.entry, settings.stack_limit(), None, None))
    stopwatch.start()
    try:
        result = dispatcher.call((args, kwargs))
    finally:
        seconds = stopwatch.stop()
    if type(result) is _runtime.Miss:
        raise RuntimeError(f"the arguments or globals of {function!r} changed while it was being compiled")
    return Profile(_by_line(sections, seconds), result)


def _by_line(sections: list[Section], seconds: list[float]) -> list[Line]:
    times: dict[Place, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for costs, spent in zip(sections, seconds, strict=True):
        whole = sum(costs.values())
        for location, cost in costs.items():
            times[place_of(location)][location.is_backward] += spent * cost / whole
    lines = [Line(*place, forward, backward) for place, (forward, backward) in times.items() if forward or backward]
    return sorted(lines, key=lambda line: -line.forward - line.backward)

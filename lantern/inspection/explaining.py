"""`explain`."""

from __future__ import annotations

import html
import math
import textwrap
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

from lantern.api import dispatch, versions
from lantern.api.compiled import as_compiled
from lantern.compiler import pipeline
from lantern.compiler.stage.programs import StagedProgram
from lantern.errors import CompileError, hide_compiler_frames
from lantern.inspection.estimates import Estimates, assume_estimated_entries
from lantern.inspection.findings import Amount, Findings, Survey
from lantern.inspection.wording import Place, as_bytes, heading, listed, place_of
from lantern.model import Model

WIDTH = 100


class Explanation(str):
    """Text that shows as itself at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"


def explain(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """A report, as a string, on what each line of `f` would cost for these arguments. Nothing is built or run.

    It gives the shapes, the memory, what a gradient saves, and whether each loop is fused, vectorised or threaded. `f`
    may be a function, its gradient or a module. The arrays must be on the CPU.
    """
    function, args = as_compiled(f, args)
    try:
        with dispatch.compiling():
            staged = versions.stage_as_called(function, args, kwargs, is_inspected=True)
            if staged.program.device != "cpu":
                raise ValueError('explain describes code for the CPU; for a GPU, use `source(..., stage="cuda")`')
            shapes = _shapes(staged)
            pipeline.optimise(staged.program)
            assume_estimated_entries(staged.program, staged.examples)
            pipeline.lower_without_finishing(staged.program)
            names = {each.name for each in staged.assignments} | set(function._parameters)
            lines = Survey(staged.program, staged.examples, names).lines
    except CompileError as error:
        hide_compiler_frames(error)
        raise
    parts = [_summary(type(f).__name__ if isinstance(f, Model) else staged.program.name, lines.values())]
    if workers := staged.program.workers:
        parts += [
            textwrap.fill(choice, WIDTH) for choice in dict.fromkeys(x._holders.choice for x in matrices_of(staged))
        ]
        parts += ["The sizes of memory and loops are those of the first worker."] * (workers.count > 1)
    for place in sorted({*shapes, *lines}):
        if facts := [*shapes[place], *_facts(lines[place])]:
            wrapped = (textwrap.fill(x, WIDTH, initial_indent="    ", subsequent_indent="      ") for x in facts)
            parts.append("\n".join(["  ".join(filter(None, heading(place))), *wrapped]))
    return Explanation("\n\n".join(parts))


def matrices_of(staged: StagedProgram) -> list[Any]:
    """Of a program whose rows are split."""
    return [staged.plan.steps[register].example for register in staged.program.workers.matrices]


def _shapes(staged: StagedProgram) -> dict[Place, dict[str, None]]:
    estimates, found = Estimates(staged.program, staged.examples), defaultdict[Place, dict[str, None]](dict)
    for location, name, dtype, sizes, sparse in staged.assignments:
        numbers = list(map(estimates.number, sizes))
        spelt = ["?" if number is None else str(number) for number in numbers]
        text = f"{dtype} of shape ({', '.join(spelt)}{',' * (len(spelt) == 1)})" if sizes else f"one {dtype}"
        if sparse:
            text = f"a {sparse[0]} of {text}{_sparsity(estimates.number(sparse[1]), numbers)}"
        found[place_of(location)][f"`{name}` is {text}"] = None
    return found


def _sparsity(entries: int | None, shape: list[int | None]) -> str:
    area = math.prod(size or 0 for size in shape)
    return f", with about {entries:,} entries ({entries / area:.2g} of all)" if entries is not None and area else ""


def _facts(findings: Findings) -> Iterator[str]:
    for text, count in findings.work.items():
        yield text + f" ({count} times)" * (count > 1)
    if findings.made:
        yield f"makes {_counted(len(findings.made), 'array')}: {_memory(findings.made, repeated=False)}"
    if saved := list(findings.saved.values()):
        names, unnamed = dict.fromkeys(f"`{each.name}`" for each in saved if each.name), sum(not x.name for x in saved)
        what = [*names, *[_counted(unnamed, "other value" if names else "value")] * bool(unnamed)]
        yield f"the gradient saves {listed(what)}: {_memory(saved, repeated=True)}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _memory(amounts: Collection[Amount], repeated: bool) -> str:
    """What is saved adds up over the iterations. What is only made is freed in each."""
    fixed = sum((x.bytes or 0) * (x.times or 0 if repeated else 1) for x in amounts)
    each = sum(x.bytes or 0 for x in amounts if repeated and x.times is None)
    parts = [as_bytes(fixed)] * bool(fixed) + [f"{as_bytes(each)} for each iteration or call"] * bool(each)
    return listed(parts + ["as much as the data asks for"] * any(x.bytes is None for x in amounts) or ["0 bytes"])


def _summary(name: str, lines: Collection[Findings]) -> str:
    made, saved = [x for line in lines for x in line.made], [x for line in lines for x in line.saved.values()]
    text = f"{name}, on the CPU. "
    text += f"Estimated memory of all its arrays: {_memory(made, repeated=False)}." if made else "It makes no array."
    text += f" The gradient saves {_memory(saved, repeated=True)}." if saved else ""
    return textwrap.fill(text, WIDTH)

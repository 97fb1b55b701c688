"""The speed suite's table and chart."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from benchmarks.tools import TOOLS

BEGIN, END = "<!-- speed table: begin -->", "<!-- speed table: end -->"
CHART = "speed.svg"
FRAMEWORKS = ("torch", "compile", "jax")
PACKAGES = {"torch": "torch", "compile": "torch", "jax": "jax"}

# Seconds a call, by workload and then by tool.
Results = dict[str, dict[str, float]]

_SECTION = re.compile(f"{BEGIN}.*{END}", re.S)


def _line(first: str, others: Sequence[str]) -> str:
    return f"| {first:10} | {' | '.join(f'{cell:>17}' for cell in others)} |"


def heading(tools: Sequence[str]) -> str:
    titles = [*(f"{TOOLS[tool].title}, ms" for tool in tools), "Speed-up"]
    return f"{_line('Workload', titles)}\n{_line('---', ['---:'] * len(titles))}"


def row(name: str, tools: Sequence[str], seconds: dict[str, float]) -> str:
    cells = [_three_figures(seconds[tool] * 1e3) if tool in seconds else "-" for tool in tools]
    rivals = [seconds[tool] for tool in FRAMEWORKS if tool in seconds]
    return _line(name, [*cells, f"{min(rivals) / seconds['lantern']:.2f}x" if rivals else "-"])


def _three_figures(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.95 else f"{number:#.3g}"


def conditions(tools: Sequence[str]) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    packages = dict.fromkeys(["numpy", *(PACKAGES[tool] for tool in tools if tool in PACKAGES)])
    return (
        "The speed-up is Lantern's over the fastest framework in its row. A dash is a version that does not exist or "
        "did not compile in time.\n"
        f"Measured on {len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, with Python "
        f"{platform.python_version()}, {', '.join(f'{each} {version(each)}' for each in packages)}, and "
        f"{'treebank' if os.environ.get('LANTERN_DATA') else 'random'} trees."
    )


def has_markers(page: Path) -> bool:
    return page.is_file() and _SECTION.search(page.read_text()) is not None


def rewrite(page: Path, tools: Sequence[str], results: Results) -> None:
    table = "\n".join([heading(tools), *(row(name, tools, seconds) for name, seconds in results.items())])
    parts = [BEGIN, re.sub(" +", " ", table), conditions(tools), f"![Each tool's time over Lantern's]({CHART})", END]
    page.write_text(_SECTION.sub(lambda _: "\n\n".join(parts), page.read_text()))
    save_chart(page.with_name(CHART), tools, results)


def save_chart(path: Path, tools: Sequence[str], results: Results) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.2 + 0.32 * len(results)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="black", linewidth=1, label=TOOLS["lantern"].title)
    for tool, marker in zip(tools[1:], "osD^", strict=False):
        ratios = [seconds.get(tool, np.nan) / seconds["lantern"] for seconds in results.values()]
        axes.plot(ratios, range(len(results)), marker, label=TOOLS[tool].title)
    axes.set(xscale="log", xlabel="time over Lantern's (further right is slower)", ylim=(len(results) - 0.5, -0.5))
    axes.set_yticks(range(len(results)), list(results))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(which="minor", bottom=False, labelbottom=False)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(tools), frameon=False)
    # Text stays text, which keeps the file small; a fixed salt and no date keep its diffs small.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lantern"}):
        figure.savefig(path, metadata={"Date": None})

"""Times each workload's value and gradient in Lantern and its peers.

Each tool runs in a process of its own, and the tools take turns for several rounds. The first round tries each of a
peer's settings, and the others keep the best. A time counts only if its value agrees with plain NumPy's and its
gradient with every other tool's. The whole suite also rewrites the table and the chart of docs/performance.md.
"""

from __future__ import annotations

import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.measure import Measurement, measure
from benchmarks.processes import MeasurementError, in_new_process
from benchmarks.tools import TOOLS, one_of, workload_parser
from benchmarks.workloads import WORKLOADS

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
PEERS = [tool for tool in TOOLS if tool != "lantern"]


def race(name: str, tools: Sequence[str], rounds: int, compile_timeout: float) -> dict[str, float]:
    """The seconds of a call in each tool that can run the workload."""
    workload = WORKLOADS[name]
    value = workload.function(*workload.inputs(1)[-1])
    answers: dict[str, Measurement] = {}

    def seconds(tool: str, settings: dict[str, str]) -> float | None:
        try:
            timeout = compile_timeout if tool == "compile" else None
            answers[tool] = in_new_process(measure, tool, name, settings=settings, timeout=timeout)
        except MeasurementError as error:
            if tool != "compile":
                sys.exit(f"{name} failed in {TOOLS[tool].title}: {error}")
            print(f"{name} does not run in {TOOLS[tool].title}: {error}", file=sys.stderr)
            return None
        require_agreement(name, tool, value, answers)
        return answers[tool].seconds

    times: dict[str, list[float]] = {}
    best: dict[str, dict[str, str]] = {}
    for tool in (each for each in tools if name in TOOLS[each].workloads):
        for settings in TOOLS[tool].settings:
            if (found := seconds(tool, settings)) is None:
                break
            if tool not in times or found < times[tool][0]:
                times[tool], best[tool] = [found], settings
    for tool in list(times) * (rounds - 1):
        if (found := seconds(tool, best[tool])) is not None:
            times[tool].append(found)
    return {tool: statistics.median(each) for tool, each in times.items()}


def require_agreement(name: str, tool: str, value: float, answers: dict[str, Measurement]) -> None:
    ours, title = answers[tool], TOOLS[tool].title
    if not np.isclose(ours.value, value, rtol=1e-4):
        sys.exit(f"{name}: {title} gives {ours.value}, and plain NumPy {value}")
    for other, theirs in answers.items():
        for got, want in zip(ours.gradients, theirs.gradients, strict=True):
            tolerance = 1e-3 if want.dtype == np.float32 else 1e-6
            if got.shape != want.shape or not np.linalg.norm(got - want) <= tolerance * np.linalg.norm(want):
                sys.exit(f"{name}: the gradients of {title} and {TOOLS[other].title} differ")


def main() -> None:
    parser = workload_parser("speed", __doc__)
    parser.add_argument(
        "--peers",
        type=lambda text: [one_of(PEERS)(each) for each in text.split(",") if each],
        default=PEERS,
        help=f"any of {','.join(PEERS)} (default: all)",
    )
    parser.add_argument("--rounds", type=int, default=3, help="turns for each tool (default: %(default)s)")
    parser.add_argument(
        "--timeout", type=float, default=60, help="seconds that a run of torch.compile may take (default: %(default)s)"
    )
    parser.add_argument("--page", type=Path, help="a page to rewrite, even for a part of the suite")
    options = parser.parse_args()
    if options.rounds < 1 or not options.timeout > 0:
        parser.error("--rounds and --timeout must be positive")
    is_whole = set(options.workloads) == set(WORKLOADS) and set(options.peers) == set(PEERS)
    page = options.page or (PAGE if is_whole else None)
    if page and not report.has_markers(page):
        parser.error(f"{page} needs the lines {report.BEGIN} and {report.END}")

    tools = ["lantern", *(peer for peer in PEERS if peer in options.peers)]
    print(report.heading(tools), flush=True)
    results: report.Results = {}
    for name in options.workloads:
        results[name] = race(name, tools, options.rounds, options.timeout)
        print(report.row(name, tools, results[name]), flush=True)
    if page:
        report.rewrite(page, tools, results)
        print(f"rewrote {page}")


if __name__ == "__main__":
    main()

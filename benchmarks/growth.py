"""How a gradient's time and peak memory grow with the work, and how compile time grows with the program."""

from __future__ import annotations

import runpy
import tempfile
import timeit
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.measure import measure
from benchmarks.processes import in_new_process
from benchmarks.resident import peak_bytes
from benchmarks.tools import TOOLS, workload_parser
from benchmarks.workloads import WORKLOADS

SCALES = (1, 10)
BLOCKS = (5, 10, 20, 40, 80)
BLOCK = """\
    v = np.tanh(v * {constant} + x)
    if v[{index}] > total:
        total += v[0] * {constant}
    for i in range(1, len(v)):
        total += np.sin(v[i] * v[i - 1])
"""


def lantern_peak(name: str, scale: int) -> int:
    """Of the first run, since a later one would reuse the blocks that it left in the pool."""
    import lantern

    calls = WORKLOADS[name].inputs(scale)
    lantern.source(lantern.value_and_grad(WORKLOADS[name].function), *calls[0])  # loads the compiler, and runs nothing
    return peak_bytes(TOOLS["lantern"].prepare(name, calls))


def torch_peak(name: str, scale: int) -> int:
    TOOLS["torch"].prepare(name, WORKLOADS[name].inputs(1)[:1])()  # loads its kernels
    return peak_bytes(TOOLS["torch"].prepare(name, WORKLOADS[name].inputs(scale)))


def show_growth_with_work(names: Sequence[str]) -> None:
    print(f"{'':12}{'ms a call':^27}{'peak MB':^27}{'peak MB in PyTorch':>18}")
    print(f"{'work':12}" + f"{'1x':>9}{'10x':>9}{'growth':>9}" * 2 + f"{'1x':>9}{'10x':>9}")
    for name in names:
        times = [in_new_process(measure, "lantern", name, scale).seconds * 1e3 for scale in SCALES]
        ours, theirs = ([in_new_process(peak, name, n) / 1e6 for n in SCALES] for peak in (lantern_peak, torch_peak))
        growths = (
            f"{small:9.2f}{large:9.2f}{large / small if small else np.nan:8.1f}x" for small, large in (times, ours)
        )
        print(f"{name:12}{''.join(growths)}{theirs[0]:9.2f}{theirs[1]:9.2f}", flush=True)


def compile_seconds(blocks: int) -> float:
    import lantern

    body = "".join(BLOCK.format(constant=0.5 + n / 1000, index=n % 8) for n in range(blocks))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long_program.py")
        path.write_text(f"import numpy as np\ndef program(x):\n    v, total = x, 0.0\n{body}    return total\n")
        gradient = lantern.grad(runpy.run_path(str(path))["program"])
        return timeit.timeit(lambda: gradient(np.linspace(0.0, 1.0, 32)), number=1)


def show_growth_with_length() -> None:
    print(f"{'lines':>6}{'seconds to compile':>20}{'ms a line':>11}")
    for blocks in BLOCKS:
        with tempfile.TemporaryDirectory() as cache:
            seconds = in_new_process(compile_seconds, blocks, settings={"LANTERN_CACHE_DIR": cache})
        lines = blocks * BLOCK.count("\n")
        print(f"{lines:6}{seconds:20.2f}{seconds / lines * 1e3:11.1f}", flush=True)


def main() -> None:
    parser = workload_parser("growth", __doc__)
    parser.add_argument("--only", choices=("work", "length"), help="one of the two tables (default: both)")
    options = parser.parse_args()
    if options.only != "length":
        show_growth_with_work(options.workloads)
    if options.only != "work":
        show_growth_with_length()


if __name__ == "__main__":
    main()

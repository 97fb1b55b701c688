"""The time that a new process takes to import Lantern, against NumPy alone."""

from __future__ import annotations

import functools
import subprocess
import sys

from benchmarks.timing import median_seconds

START_UP = "pass"
PEER = "import numpy"
# Users import both, so NumPy's time is counted whether or not Lantern imports it at once.
BOTH = "import numpy, lantern"


def main() -> None:
    rivals = {
        code: functools.partial(subprocess.run, [sys.executable, "-c", code], check=True)
        for code in (START_UP, PEER, BOTH)
    }
    seconds = median_seconds(rivals, rounds=15)
    imports = {code: seconds[code] - seconds[START_UP] for code in (PEER, BOTH)}
    for code, each in imports.items():
        print(f"{code:22} {each * 1e3:5.0f} ms  {each / imports[PEER]:5.2f}x NumPy's time")


if __name__ == "__main__":
    main()

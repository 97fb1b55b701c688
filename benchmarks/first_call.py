"""A gradient's first call in a new process: with an empty cache, against JAX's, and with a warm cache."""

from __future__ import annotations

import tempfile

from benchmarks.measure import first_call_seconds
from benchmarks.processes import in_new_process
from benchmarks.tools import KEEP_BLOCKS, workload_parser


def main() -> None:
    names = workload_parser("first_call", __doc__).parse_args().workloads
    print(f"{'seconds':12}{'JAX':>8}{'empty cache':>13}{'over JAX':>10}{'warm cache':>12}")
    for name in names:
        jax = in_new_process(first_call_seconds, "jax", name, settings=KEEP_BLOCKS)
        with tempfile.TemporaryDirectory() as cache:
            empty, warm = (
                in_new_process(first_call_seconds, "lantern", name, settings={"LANTERN_CACHE_DIR": cache})
                for _ in range(2)
            )
        print(f"{name:12}{jax:8.2f}{empty:13.2f}{empty / jax:9.2f}x{warm:12.2f}", flush=True)


if __name__ == "__main__":
    main()

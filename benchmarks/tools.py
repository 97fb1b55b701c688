"""Lantern and its peers: how to set each one going on a workload, and the settings that may suit it best."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Collection
from typing import NamedTuple

from benchmarks.peers import handwritten
from benchmarks.workloads import WORKLOADS
from benchmarks.workloads.calls import Calls, Run, run_each

# The peers are faster when glibc keeps large blocks. Lantern gets no such help.
KEEP_BLOCKS = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34)}
TORCH_SETTINGS = [KEEP_BLOCKS, KEEP_BLOCKS | {"OMP_NUM_THREADS": "1"}]
JAX_THREADS = [KEEP_BLOCKS, KEEP_BLOCKS | {"JAX_CPU_ENABLE_ASYNC_DISPATCH": "0", "PJRT_NPROC": "1"}]
# XLA then makes one kernel of a loop, which can be several times as fast.
WHOLE_LOOPS = {"XLA_FLAGS": "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"}
JAX_SETTINGS = [*JAX_THREADS, JAX_THREADS[-1] | WHOLE_LOOPS]


class Tool(NamedTuple):
    title: str
    prepare: Callable[[str, Calls], Run]  # converts the arguments, but compiles nothing that the first run would
    settings: list[dict[str, str]]
    workloads: Collection[str] = WORKLOADS


# Imports are local, since a process must load no tool but its own.
def _lantern(name: str, calls: Calls) -> Run:
    import lantern

    return run_each(lantern.value_and_grad(WORKLOADS[name].function), calls)


def _torch(name: str, calls: Calls) -> Run:
    from benchmarks.peers import torch_twins

    return torch_twins.prepare(name, calls, compiled=False)


def _torch_compile(name: str, calls: Calls) -> Run:
    from benchmarks.peers import torch_twins

    return torch_twins.prepare(name, calls, compiled=True)


def _jax(name: str, calls: Calls) -> Run:
    from benchmarks.peers import jax_twins

    return jax_twins.prepare(name, calls)


TOOLS = {
    "lantern": Tool("Lantern", _lantern, [{}]),
    "torch": Tool("PyTorch", _torch, TORCH_SETTINGS),
    "compile": Tool("torch.compile", _torch_compile, TORCH_SETTINGS),
    "jax": Tool("JAX", _jax, JAX_SETTINGS),
    "cpp": Tool("C++", handwritten.prepare, [KEEP_BLOCKS], handwritten.ARGUMENTS),
}


def one_of(names: Collection[str]) -> Callable[[str], str]:
    """An argument's type. With `choices`, argparse would refuse an empty list."""

    def check(name: str) -> str:
        if name not in names:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(names)}")
        return name

    return check


def workload_parser(program: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{program}", description=description)
    parser.add_argument(
        "workloads",
        nargs="*",
        type=one_of(WORKLOADS),
        default=list(WORKLOADS),
        help=f"any of {', '.join(WORKLOADS)} (default: all)",
    )
    return parser

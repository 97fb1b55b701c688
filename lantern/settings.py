"""The environment variables and choices that configure Lantern."""

from __future__ import annotations

import contextlib
import numbers
import os
import resource
import shlex
import stat
import tempfile
import time
from pathlib import Path

BACKENDS = ("cpp", "llvm")
GPU_PRECISIONS = ("float32", "tf32", "bfloat16")
MOST_THREADS = 1024
_FILE_CLOCK = 5  # Linux stamps files by CLOCK_REALTIME_COARSE, which lags the true time by up to a tick
PACKAGE_FOLDER, IMPORTED_AT = os.path.dirname(__file__), time.clock_gettime_ns(_FILE_CLOCK)

gpu = {"precision": "float32"}  # a program for a GPU tests this at every call
_chosen: dict[str, int] = {}


def disabled() -> bool:
    return os.environ.get("LANTERN_DISABLE", "") not in ("", "0")


def backend(requested: str | None) -> str | None:
    name = requested or os.environ.get("LANTERN_BACKEND") or None
    if name is not None and name not in BACKENDS:
        raise ValueError(f"unknown back end {name!r}; Lantern has {', '.join(map(repr, BACKENDS))}")
    return name


def cache_dir() -> Path:
    """Containers under YARN and Kubernetes often have no home, or one that they cannot write."""
    from platformdirs import user_cache_dir

    if chosen := os.environ.get("LANTERN_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    with contextlib.suppress(RuntimeError):  # there is no home
        if _can_be_written(usual := Path(user_cache_dir("lantern")).expanduser().absolute()):
            return usual
    return _private(scratch_dir() / f"lantern-cache-{os.geteuid()}")


def scratch_dir() -> Path:
    """In a Spark task, a folder on the executor's local disks, which Spark clears away."""
    return Path(os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0] or tempfile.gettempdir()).absolute()


def _can_be_written(folder: Path) -> bool:
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)


def _private(folder: Path) -> Path:
    """Libraries are loaded from it, and anyone could have made it first."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o022:
        raise PermissionError(f"others can write to {folder}, so Lantern keeps no code there; set LANTERN_CACHE_DIR")
    return folder


def cache_limit() -> int:
    return _positive_integer("LANTERN_CACHE_LIMIT", 256 << 20)


def compiler_command() -> list[str]:
    return shlex.split(os.environ.get("CXX", "")) or ["c++"]


def choose_num_threads(count: int) -> None:
    if not isinstance(count, numbers.Integral) or not 1 <= int(count) <= MOST_THREADS:
        raise ValueError(f"the number of threads must be a whole number from 1 to {MOST_THREADS}, not {count!r}")
    _chosen["threads"] = int(count)


def num_threads() -> int:
    return _chosen.get("threads") or min(
        MOST_THREADS, _positive_integer("LANTERN_NUM_THREADS", len(os.sched_getaffinity(0)))
    )


def choose_gpu_precision(name: str) -> None:
    if name not in GPU_PRECISIONS:
        raise ValueError(f"unknown precision {name!r}; Lantern has {', '.join(map(repr, GPU_PRECISIONS))}")
    gpu["precision"] = name


def memory_caps() -> list[tuple[int, int]]:
    """Each `ulimit` on this process's memory, and how much of it is left, in bytes."""
    caps = []
    for kind, field in (resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5):
        if (cap := resource.getrlimit(kind)[0]) > 0:
            pages = int(Path("/proc/self/statm").read_text().split()[field])
            caps.append((cap, cap - pages * resource.getpagesize()))
    return caps


def stack_limit() -> int:
    """Each thread's stack is only reserved, but even that counts against a cap on the process's memory."""
    limit = 4 << 30
    for cap, left in memory_caps():
        limit = min(limit, cap // 8)
        while limit > 8 << 20 and 4 * limit * num_threads() > left:  # by halves, so that versions mostly agree
            limit //= 2
    return _positive_integer("LANTERN_STACK_LIMIT", limit)


def _positive_integer(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip()
    if not text:
        return default
    if not text.isdecimal() or not 0 < int(text) < 2**62:
        raise ValueError(f"{name} must be a positive whole number, not {text!r}")
    return int(text)

"""Runs a measurement in a new process, so that it shares no thread pool, cache or heap with another."""

from __future__ import annotations

import contextlib
import importlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


class MeasurementError(Exception):
    """The process failed or ran out of time."""


def in_new_process(
    function: Callable[..., T], *arguments: Any, settings: Mapping[str, str] | None = None, timeout: float | None = None
) -> T:
    """`function` is at the top level of a module. `settings` are added to the environment."""
    spec = sys.modules[function.__module__].__spec__
    assert spec is not None, "run benchmarks with python -m"
    with tempfile.TemporaryDirectory(prefix="lantern-benchmark-") as folder:
        mailbox = Path(folder, "call")
        mailbox.write_bytes(pickle.dumps((spec.name, function.__name__, arguments)))
        with subprocess.Popen(
            [sys.executable, "-m", __name__, mailbox],
            env={**os.environ, **(settings or {})},
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,  # so that the compilers it starts end with it
        ) as child:
            try:
                _, complaints = child.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                raise MeasurementError(f"no result in {timeout:g} s") from None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
        if child.returncode:
            raise MeasurementError(f"exit code {child.returncode}\n{complaints[-2000:]}")
        return pickle.loads(mailbox.read_bytes())


def answer(mailbox: Path) -> None:
    module, name, arguments = pickle.loads(mailbox.read_bytes())
    mailbox.write_bytes(pickle.dumps(getattr(importlib.import_module(module), name)(*arguments)))


if __name__ == "__main__":
    answer(Path(sys.argv[1]))

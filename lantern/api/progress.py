"""Shows on a terminal that a long compile is still going."""

from __future__ import annotations

import shutil
import sys
import threading
import time
from typing import Self

QUIET_SECONDS = 5.0
SECONDS_BETWEEN_UPDATES = 0.5
_CLEAR_LINE = "\r\x1b[K"


class Progress:
    """One line on standard error, which is gone when the compile ends."""

    def __init__(self, name: str) -> None:
        self.name, self.phase = name, "staging"
        self._stream, self._started, self._ended = sys.stderr, time.monotonic(), threading.Event()
        self._thread = threading.Thread(target=self._show, name="lantern-progress", daemon=True)

    def begin(self, phase: str) -> None:
        self.phase = phase

    def __enter__(self) -> Self:
        # It may be None, or any object with a `write`.
        if getattr(self._stream, "isatty", bool)():
            self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()
        if self._thread.is_alive():
            self._thread.join()

    def _show(self) -> None:
        if self._ended.wait(QUIET_SECONDS):
            return
        while not self._ended.is_set():
            line = f"Compiling {self.name} for {time.monotonic() - self._started:.0f} s: {self.phase}"
            # A line that wrapped could not be cleared.
            self._write(line[: shutil.get_terminal_size().columns - 1])
            self._ended.wait(SECONDS_BETWEEN_UPDATES)
        self._write("")

    def _write(self, line: str) -> None:
        print(_CLEAR_LINE + line, end="", file=self._stream, flush=True)

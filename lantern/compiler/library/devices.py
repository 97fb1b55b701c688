"""For library code that does best in one way on a CPU and in another on a GPU."""

from __future__ import annotations

from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.state import staging


@declare()
def runs_on_gpu() -> bool:
    return staging().device == "cuda"

"""The warnings of NumPy's that are not about floating-point errors."""

from __future__ import annotations

import warnings

from lantern.compiler.stage.outputs import send
from lantern.compiler.stage.rules import declare


@declare()
def warn(message: str, category: type[Warning]) -> None:
    send("a warning", warnings.warn, (message, category))

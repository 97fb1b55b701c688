"""What Python does when compiled code warns."""

from __future__ import annotations

import contextlib
import warnings
from typing import Any


def warn(filters: tuple[tuple[Any, ...], ...], message: Any, category: Any) -> None:
    with warnings.catch_warnings() if filters else contextlib.nullcontext():
        for each in filters:
            warnings.filterwarnings(*each)
        warnings.warn(message, category, stacklevel=1)

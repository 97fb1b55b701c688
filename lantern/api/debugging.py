"""`debug_nans`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# A call asks the context only if this is not empty, so that it pays next to nothing otherwise.
open_blocks: list[None] = []
is_on = ContextVar("lantern.debug_nans", default=False)


@contextmanager
def debug_nans() -> Iterator[None]:
    """Within `with lantern.debug_nans():`, a compiled call raises `FloatingPointError` at the first NaN that it makes.

    The error gives the line, and says whether it was in the forward or the backward pass. A NaN in an argument raises
    nothing. Each function is compiled again for this, and runs more slowly. Other threads are not affected.
    """
    open_blocks.append(None)
    token = is_on.set(True)
    try:
        yield
    finally:
        is_on.reset(token)
        open_blocks.pop()

"""What staging knows of the callables that the API makes."""

from __future__ import annotations

from typing import Any


class Wrapper:
    """A Python callable that compiled code can call as well, such as a decorated function."""

    def fixed_parts(self) -> tuple[Any, ...]:
        """All that staging reads from it with no guard, because it never changes."""
        return ()

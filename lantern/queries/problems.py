"""Why the engine hands work to Spark."""

import contextlib
from collections.abc import Iterator

from lantern.errors import CompileError


class NotNative(Exception):
    """Found while planning: Spark runs this operator. The message is the reason that `explain` gives."""


class Trouble(Exception):
    """Found while running: a row is an error, or one that only Spark can judge. Spark then runs the whole query."""


class TooLarge(Trouble):
    """What the query must hold would not fit in memory."""

    operator: str | None = None  # the kind of the innermost that was being computed


@contextlib.contextmanager
def troubles_of_udfs() -> Iterator[None]:
    """Spark may never reach the row for which a udf raised. If it does, it wraps the error in its own way."""
    try:
        yield
    except CompileError:
        raise
    except Exception as error:
        raise Trouble(f"a udf raised {error!r}") from error

"""Why the engine hands work to Spark."""


class NotNative(Exception):
    """Found while planning: Spark runs this operator. The message is the reason that `explain` gives."""


class Trouble(Exception):
    """Found while running: a row is an error, or one that only Spark can judge. Spark then runs the whole query."""


class TooLarge(Trouble):
    """What the query must hold would not fit in memory."""

    operator: str | None = None  # the kind of the innermost that was being computed

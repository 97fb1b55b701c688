"""All that a stream does to one batch of its source."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from lantern.queries.columns import Table
from lantern.queries.sieves import Sieve, Test, fields_of

Batch = Callable[[], Table]  # any thread may call it
Step = Callable[[Table], Table]


class Work:
    """It can be pickled, with the tables that it joins."""

    def __init__(
        self,
        fields: Mapping[str, str],
        tests: tuple[Test, ...],
        steps: tuple[Step, ...],
        names: tuple[str, ...],
        merge: Step | None,
    ) -> None:
        self.fields, self.sieve, self.steps, self.names = fields, Sieve(tests), steps, names
        self.merge = merge  # shrinks the results of several batches, if they are partial states
        self.read = list(dict.fromkeys([*fields.values(), *(name for test in tests for name in fields_of(test))]))

    def __call__(self, batch: Batch) -> Table:
        def sifted() -> Table:
            return self.sieve.applied(batch()).named(self.fields)

        table = sifted()._replace(again=sifted)
        for step in self.steps:
            table = step(table)._replace(again=None)
        return table.named({name: name for name in self.names}).gathered()

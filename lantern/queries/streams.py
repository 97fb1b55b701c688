"""Batches on their way from a scan to the operator that needs them all. Stages gather into one loop until then."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lantern import settings
from lantern.queries import kinds, memory
from lantern.queries.columns import Table, concatenated
from lantern.queries.expressions import Expression, Fold, all_of, column, references_of, when
from lantern.queries.functions.casts import is_widening
from lantern.queries.guards import first_use
from lantern.queries.indexes import Index
from lantern.queries.kinds import Types
from lantern.queries.lookups import over_batch
from lantern.queries.loops import Loop, Recorder
from lantern.queries.lowering import kernel_of, needs_batch
from lantern.queries.problems import NotNative
from lantern.queries.sieves import Sieve, Test, renamed, test_for
from lantern.queries.sources import Held, Source
from lantern.queries.stages import Compute, Emit, Group, Keep, Probe, Stage
from lantern.queries.work import Batch, Step, Work

BATCHES_FOR_FLOATS = 16  # whatever the number of threads, since they decide the order of sums, also in a udf
MOST_PARTIAL_ROWS = 1 << 22
MOST_PROBES = 12  # in one loop
_NEVER_FAIL = frozenset(
    """Column Literal And Or Not IsNull IsNotNull IsNaN EqualTo EqualNullSafe LessThan LessThanOrEqual GreaterThan
    GreaterThanOrEqual In If CaseWhen Coalesce Like StartsWith EndsWith Contains Substring Year Month""".split()
)


@functools.lru_cache(maxsize=4096)
def may_fail(x: Expression) -> bool:
    return any(part.kind not in _NEVER_FAIL and not is_widening(part) for part in x.walk())


@functools.lru_cache(maxsize=4096)
def batch_calls_in(x: Expression) -> tuple[Expression, ...]:
    """Innermost first."""
    return tuple(filter(needs_batch, x.walk()))


@dataclass(frozen=True)
class Stream:
    source: Source
    fields: Mapping[str, str]  # the source's name for each column that is read
    types: Types  # of the columns that it has at its end
    recorder: Recorder | None
    tests: tuple[Test, ...] = ()
    steps: tuple[Step, ...] = ()
    stages: tuple[Stage, ...] = ()  # of the loop that is still open
    joined: tuple[tuple[Table, Index], ...] = field(default=())
    calls_udf: bool = False

    @staticmethod
    def of(table: Table, recorder: Recorder | None) -> Stream:
        source = Held(table)
        return Stream(source, {name: name for name in source.types}, source.types, recorder)

    @property
    def is_at_scan(self) -> bool:
        return not (self.steps or self.stages)

    def sifted(self, tests: Iterable[Test]) -> Stream:
        return replace(self, tests=(*self.tests, *(renamed(test, self.fields) for test in tests)))

    def filtered(self, conditions: Sequence[Expression]) -> Stream:
        """A scan takes what it can, but no row may escape an error by failing a later condition first."""
        tests, rest = [], list[Expression]()
        for x in conditions:
            may_go_first = self.is_at_scan and (x.kind == "IsNotNull" or not any(map(may_fail, rest)))
            tests.append(test) if may_go_first and (test := test_for(x)) else rest.append(x)
        stream = self.sifted(tests) if tests else self
        for x in rest:
            stream, (x,) = stream.with_batch_calls([x])
            stream = replace(stream, stages=(*stream.stages, Keep(x)))
        return stream

    def only(self, names: Iterable[str]) -> Stream:
        wanted = set(names)
        types = {name: type for name, type in self.types.items() if name in wanted}
        return replace(
            self, types=types, fields={name: self.fields[name] for name in types} if self.is_at_scan else self.fields
        )

    def ordered(self, names: Iterable[str]) -> Stream:
        return replace(self, types={name: self.types[name] for name in names})

    def projected(self, columns: Mapping[str, Expression]) -> Stream:
        types = {name: x.type for name, x in columns.items()}
        if self.is_at_scan and all(x.kind == "Column" for x in columns.values()):
            return replace(self, fields={name: self.fields[x.name] for name, x in columns.items()}, types=types)
        stream, computed = self.with_batch_calls(list(columns.values()))
        changed = tuple(
            (name, x) for name, x in zip(columns, computed, strict=True) if x.kind != "Column" or x.name != name
        )
        return replace(stream, stages=(*stream.stages, Compute(changed)) if changed else stream.stages, types=types)

    def extended(self, columns: Mapping[str, Expression]) -> Stream:
        return self.projected({**{name: column(name, type) for name, type in self.types.items()}, **columns})

    def probing(self, probe: Probe, table: Table, index: Index) -> Stream:
        stream = self.closed() if len(self.joined) >= MOST_PROBES else self
        added = {name: x.type for name, x in table.columns.items()} if probe.kind in ("inner", "left") else {}
        types = {**self.types, **added, **({probe.marker: kinds.BOOLEAN} if probe.marker else {})}
        return replace(stream, stages=(*stream.stages, probe), joined=(*stream.joined, (table, index)), types=types)

    def then(self, step: Step, types: Types) -> Stream:
        stream = self.closed()
        return replace(stream, steps=(*stream.steps, step), types=types)

    def with_batch_calls(self, expressions: Sequence[Expression]) -> tuple[Stream, Sequence[Expression]]:
        """The functions that cannot be part of a loop become columns. Those of other tables' columns are left."""
        stream, found = self, list(expressions)
        if any("Udf" in x.kinds for x in found):
            # A network's products are batched only in a loop without branches. A gradient would keep the joined rows.
            is_straight = all(isinstance(x, Compute) for x in self.stages)
            stream = replace(self if is_straight or self.recorder else self.closed(), calls_udf=True)
        for n in range(len(found)):
            while x := next((x for x in batch_calls_in(found[n]) if x.references <= stream.types.keys()), None):
                stream, found[n] = stream._with_call(x, found[n])
        return stream, found

    def _with_call(self, x: Expression, whole: Expression) -> tuple[Stream, Expression]:
        """Its arguments are null in the rows where Spark would not reach it, so that those raise no error."""
        use, call = first_use(whole, x), x
        assert use is not None
        if (guards := use.guards()) and may_fail(x) and references_of(guards) <= self.types.keys():
            arguments = (each if each.kind == "Literal" else when(all_of(guards), each) for each in x.arguments)
            call = replace(x, arguments=tuple(arguments))
        changed = use.replaced_by(column(name := name_for(call), x.type))
        if name in self.types:
            return self, changed
        computed = {name_for(each): each for each in call.arguments if each.kind not in ("Column", "Literal")}
        given = tuple(each if each.kind == "Literal" else column(name_for(each), each.type) for each in call.arguments)
        step = functools.partial(_with_result, name, replace(call, arguments=given))
        return self.extended(computed).then(step, {**self.types, name: x.type}), changed

    def closed(self, end: Group | None = None) -> Stream:
        """With no open loop."""
        step: Step
        if end is None and not self.stages:
            return self
        if end is None and all(
            isinstance(x, Compute) and all(each.kind == "Column" for _, each in x.columns) for x in self.stages
        ):
            step = functools.partial(Table.named, names={name: self._first_name(name) for name in self.types})
        else:
            emit = Emit(tuple((name, column(name, type)) for name, type in self.types.items()))
            step = Loop(self.stages, end or emit, self.joined, self.recorder)
        return replace(self, steps=(*self.steps, step), stages=(), joined=())

    def _first_name(self, name: str) -> str:
        for stage in reversed(self.stages):
            assert isinstance(stage, Compute)
            name = next((x.name for new, x in stage.columns if new == name), name)
        return name

    def work(self, merge: Step | None = None, most: int | None = None) -> Work:
        steps = self.closed().steps
        fan_out = math.prod(x.fan_out for x in steps if isinstance(x, Loop) and isinstance(x.end, Emit))
        return Work(self.fields, self.tests, steps, tuple(self.types), merge, 1 if self.recorder else fan_out, most)

    def batches(
        self, sums_floats: bool = False, most: int | None = None, merge: Step | None = None
    ) -> Generator[Table]:
        """The caller stops early if it wants only the first `most` rows."""
        work = self.work(merge, most)
        if not (work.steps or self.tests or most):
            count = 1
        elif most is not None:
            count = self.source.size() // max(4 * most, 1 << 16) + 1
        else:
            count = BATCHES_FOR_FLOATS if sums_floats or self.recorder or self.calls_udf else settings.num_threads()
        if self.recorder:
            return self.source.local_results(work, count)
        return self.source.results(work, count, most is not None)

    def table(self, most: int | None = None) -> Table:
        """With at least `most` rows, if there are so many."""
        parts = []
        with contextlib.closing(self.batches(most=most)) as batches:
            for batch in batches:
                parts.append(batch)
                memory.require_room()
                if most is not None and sum(part.length for part in parts) >= most:
                    break
        return concatenated(parts)

    def aggregated(self, keys: Mapping[str, Expression], folds: Sequence[Fold]) -> Table:
        """Each batch gives partial states, and those merge in the order of the batches."""
        stream, computed = self.with_batch_calls([*keys.values(), *(x for fold in folds for x in fold.inputs)])
        found = iter(computed)
        group = Group(
            tuple((name, next(found)) for name in keys),
            tuple(x._replace(inputs=tuple(next(found) for _ in x.inputs)) for x in folds),
        )
        merging = Group(
            tuple((name, column(name, x.type)) for name, x in keys.items()), tuple(x.merging() for x in folds)
        )
        types = {
            x.name: x.type for x in (*dict(merging.keys).values(), *(x for fold in merging.folds for x in fold.inputs))
        }
        has_floats = any(kinds.is_float(x.type) for fold in folds for x in fold.inputs)
        merge, parts = Loop((), merging, (), self.recorder, is_merge=True), list[Table]()
        with contextlib.closing(replace(stream.closed(group), types=types).batches(has_floats, merge=merge)) as batches:
            for batch in batches:
                parts.append(batch)
                memory.require_room()
                if sum(part.length for part in parts[1:]) > max(parts[0].length, MOST_PARTIAL_ROWS):
                    parts = [merge(concatenated(parts))]
        return parts[0] if len(parts) == 1 else merge(concatenated(parts))


class Chained(Source):
    """The batches of some streams that have the same columns."""

    def __init__(self, streams: Sequence[Stream]) -> None:
        self.streams, self.types = streams, streams[0].types

    def size(self) -> int:
        return sum(stream.source.size() for stream in self.streams)

    def batches(self, fields: Sequence[str], sieve: Sieve, count: int) -> Iterable[Batch]:
        for stream in self.streams:
            work = stream.work()
            yield from (functools.partial(work, x) for x in stream.source.batches(work.read, work.sieve, count))


def name_for(x: Expression) -> str:
    """For a column that holds it. It is the same in each run, so that the loops are too."""
    return x.name if x.kind == "Column" else x.digest


def _with_result(name: str, x: Expression, batch: Table) -> Table:
    batch, kernel = batch.gathered(), kernel_of(x)
    assert kernel is not None
    if not kinds.is_whole(x.type) and any(batch.columns[each].origins is not None for each in references_of([x])):
        raise NotNative(f"a derivative cannot pass through {x.kind}")
    return Table({**batch.columns, name: over_batch(x, kernel, batch)}, batch.length)

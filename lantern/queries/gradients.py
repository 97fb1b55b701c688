"""The gradient of a query, with respect to a model that its udfs read.

The forward run notes each loop whose floats depend on a udf, and gives each such result a place for its adjoint. Those
places travel with the values through all that the host does. The way back takes the loops in reverse, and Lantern
differentiates the same interpreter on each, with a sink that weighs the results by their adjoints.
"""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from lantern import arrays, trees
from lantern.api.decorators import grad
from lantern.api.trees import tree_map
from lantern.compiler.library.transforms.in_place import Reached, gradients_in_place
from lantern.queries import interpreter, intrinsics, kinds, memory
from lantern.queries.columns import Table
from lantern.queries.execution import Execution
from lantern.queries.explaining import expressions_of, subqueries_of
from lantern.queries.expressions import Expression
from lantern.queries.functions.udfs import function_of
from lantern.queries.loops import Loop, Lowered, compiled
from lantern.queries.lowering import needs_batch
from lantern.queries.pipelines import CAPACITY, ROWS, TABLES
from lantern.queries.plans import Aggregate, Filter, Join, Plan, Project, Transform
from lantern.queries.problems import NotNative
from lantern.queries.programs import Do, in_order, program_of
from lantern.queries.terms import Role, Term, apply, host, load, term, where
from lantern.queries.threads import check_for_stop, current_task, results_of

CHUNK = 1 << 14  # rows whose intermediate values are saved at once
_STEPS = "Round", "BRound", "Rint", "Signum"
RESULTS, ADJOINTS = Term(Role.HOST), Term(Role.HOST)


class _Backward:
    """The program that goes back through a loop."""

    def __init__(self, lowered: Lowered) -> None:
        pipeline, sink = lowered.pipeline, lowered.sink
        sources = {*pipeline.tracked.values(), *(x for x in lowered.inputs if x.function is function_of)}
        self.names: list[str] = []  # of the results that have a derivative
        weight = term(0.0)
        for names, values, weigh in sink.outputs:
            floats = [x.data for x in values if kinds.is_float(x.type)]
            if sources.isdisjoint(in_order(floats, set())):
                continue
            if weigh is None:
                raise NotNative(
                    "a derivative cannot pass through a key of GROUP BY or DISTINCT, or a choice of one row"
                )
            finals = [load(host(_finals, RESULTS, name, CAPACITY), sink.place) for name in names]
            adjoints = [load(host(_adjoints, RESULTS, name, CAPACITY, ADJOINTS), sink.place) for name in names]
            weight += where(values[0].null, 0.0, weigh(values, finals, adjoints))
            self.names += names
        self.tracked, total = pipeline.tracked, Term(Role.VARIABLE)
        actions = [*pipeline.actions, Do([apply(intrinsics.store, total, 0, load(total, 0) + weight)])]
        self.program, self.inputs = program_of(ROWS, [*self.tracked.values(), total, pipeline.rows[0]], actions)


_backward_of = functools.lru_cache(maxsize=128)(_Backward)


def _padded(values: np.ndarray, capacity: np.int64) -> np.ndarray:
    room = memory.full(int(capacity) + 1, 0, np.float64)
    room[: len(values)] = values
    return room


def _finals(results: Table, name: str, capacity: np.int64) -> np.ndarray:
    return _padded(results.columns[name].values, capacity)


def _adjoints(results: Table, name: str, capacity: np.int64, adjoints: np.ndarray) -> np.ndarray:
    return _padded(adjoints[results.columns[name].origins], capacity)


def _pull_back(model: Any, program: interpreter.Program, inputs: Any, tracked: Any, start: int, stop: int) -> Any:
    def weighed(columns: Any) -> Any:
        total = np.zeros(1)
        interpreter.run(program, inputs, start, stop, columns + (total,))
        return total[0]

    return gradients_in_place(weighed, model, tracked)


class _Entry(NamedTuple):
    task: int
    lowered: Lowered
    batch: Callable[[], Table]
    results: Table


class Tape:
    """A `Recorder`."""

    def __init__(self, model: Any) -> None:
        self.model, self.size, self._lock = model, 1, threading.Lock()
        self.entries: dict[Loop, list[_Entry]] = {}
        self.read: dict[Lowered, list[Any]] = {}  # the objects that each loop's udfs reach

    def __call__(self, loop: Loop, lowered: Lowered, inputs: interpreter.Inputs, batch: Table, results: Table) -> None:
        if not (lowered.udfs or lowered.pipeline.tracked):
            return
        with self._lock:
            if lowered.udfs and lowered not in self.read:
                self.read[lowered] = [
                    found for _, _, _, found, _ in lowered.compiled._inputs(lowered.program, inputs, 0, 0)[0]
                ]
            for name in (names := _backward_of(lowered).names):
                results.columns[name].origins = np.arange(self.size, self.size + results.length)
                self.size += results.length
            if names:
                entry = _Entry(
                    current_task(), lowered, batch.again or (lambda: batch), results.named({x: x for x in names})
                )
                self.entries.setdefault(loop, []).append(entry)

    def require_model_read(self) -> None:
        """Or the gradient would be zero, or lack a part, in silence."""
        parts = [
            part.value for part in trees.parts_in(self.model) if not isinstance(part.value, float | int | str | None)
        ]
        own, read = set(map(id, parts)), list(itertools.chain(*self.read.values()))
        if self.read and own.isdisjoint(map(id, read)):
            raise ValueError(
                "no udf of this query reads this model; pass the very object that they use, and not a copy"
            )
        for view, x in itertools.product(
            (x for x in read if arrays.is_array(x) and id(x) not in own), filter(arrays.is_array, parts)
        ):
            if arrays.share_elements(view, x):
                raise ValueError("a udf reads a view of an array of the model; take the view inside the function")

    def gradient(self, adjoints: np.ndarray) -> Any:
        """Sums go in the order of the batches, so the threads do not change them."""
        total = None
        for loop, entries in reversed(self.entries.items()):
            # The batches of a scan are independent, but one merge of partial states can feed the next.
            for stage in [[x] for x in reversed(entries)] if loop.is_merge else [sorted(entries, key=lambda x: x.task)]:
                for gradient, passed in results_of([functools.partial(self._back, loop, x, adjoints) for x in stage]):
                    total = _sum(total, gradient)
                    for origins, values in passed:
                        np.add.at(adjoints, origins, values[: len(origins)])
        return total

    def _back(self, loop: Loop, entry: _Entry, adjoints: np.ndarray) -> tuple[Any, list[tuple[Any, np.ndarray]]]:
        backward, batch = _backward_of(entry.lowered), entry.batch()
        host = loop.host(batch, entry.results.length, {RESULTS: entry.results, ADJOINTS: adjoints})
        inputs = interpreter.Inputs(tuple(map(host, backward.inputs)))
        tracked = interpreter.Inputs(tuple(map(host, backward.tracked.values())))
        run, total, length = (
            compiled(_pull_back, backward.program, entry.lowered.udfs),
            None,
            max(1, int(CHUNK / loop.fan_out)),
        )
        for start in range(0, max(batch.size, 1), length):
            check_for_stop()
            total = _sum(
                total,
                run(Reached(self.model), backward.program, inputs, tracked, start, min(start + length, batch.size)),
            )
        origins = [host(TABLES)[table].columns[name].origins for table, name in backward.tracked]
        return total[0], list(zip(origins, total[1], strict=True))  # type: ignore[index]


def _sum(total: Any, more: Any) -> Any:
    return more if total is None else tree_map(lambda a, b: a + b, total, more)


def _require_reachable(model: Any) -> None:
    if isinstance(model, tuple):
        for part in model:
            _require_reachable(part)
    elif isinstance(model, float | np.floating):
        raise TypeError("a number of the model must be an array, or be in a dict, list or object that the udf reads")


def _require_differentiable(plan: Plan, result: str) -> None:
    """Refuses what would silently cut a derivative off."""
    varying: set[str] = set()  # the columns of floats that depend on a udf

    def varies(x: Expression) -> bool:
        names = x.option("plan").types if x.kind == "Subquery" else [x.name] if x.kind == "Column" else []
        is_smooth = kinds.is_float(x.type) and x.kind not in _STEPS
        return is_smooth and (x.kind == "Udf" or not varying.isdisjoint(names) or any(map(varies, x.arguments)))

    for part in _inputs_first(plan):
        for x in (x for whole in expressions_of(part) for x in whole.walk()):
            if x.kind == "Udf" and needs_batch(x) and not (kinds.is_whole(x.type) or kinds.is_text(x.type)):
                raise NotNative("a derivative passes only through a udf that takes no timestamp and gives a number")
            if kinds.is_decimal(x.type) and any(map(varies, x.arguments)) and not isinstance(part, Filter | Join):
                raise NotNative("a derivative cannot pass through a decimal")
        if isinstance(part, Project):
            varying.update(name for name, x in part.columns.items() if varies(x))
        elif isinstance(part, Aggregate):
            varying.update(name for fold in part.folds if any(map(varies, fold.inputs)) for name in fold.outputs)
            varying.update(name for name, x in part.keys.items() if varies(x))
        elif isinstance(part, Transform) and not varying.isdisjoint(part.reads):
            varying.update(part.adds)
    if result not in varying:
        raise NotNative("its result is rounded, or is not computed in floats from a function of `lantern.spark.udf`")


def _inputs_first(plan: Plan) -> Iterator[Plan]:
    for child in (*plan.children, *subqueries_of(plan)):
        yield from _inputs_first(child)
    yield plan


def value_and_gradient(plan: Plan, name: str, model: Any) -> tuple[float, Any]:
    _require_reachable(model)
    _require_differentiable(plan, name)
    tape = Tape(model)
    table = Execution(tape).table(plan, [name])
    result = table.columns[name]
    if table.length != 1 or (result.nulls is not None and result.nulls[0]):
        found = "null, as an aggregate of no rows is" if table.length == 1 else f"{table.length} rows"
        raise ValueError(f"a gradient needs a result of one number, but this one is {found}")
    tape.require_model_read()
    adjoints = np.zeros(tape.size)
    adjoints[0 if result.origins is None else result.origins[0]] = 1
    gradient = tape.gradient(adjoints)
    return float(result.values[0]), _zeros(model) if gradient is None else gradient


def _zeros(model: Any) -> Any:
    return grad(_nothing)(model)


def _nothing(model: Any) -> float:
    return 0.0

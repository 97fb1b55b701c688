"""Brings a `Matrix` into a program. Staging sees the whole of it, and `compiler.distribute` then cuts the program."""

from __future__ import annotations

from typing import Any

from lantern import arrays
from lantern._runtime import Kind, Layout
from lantern.compiler.boundary.devices import OnWorkers
from lantern.compiler.ir.nodes import Value
from lantern.compiler.ir.types import INT, Array, Tensor
from lantern.compiler.ops.exchanges import Dealing, SplitInput, Workers
from lantern.compiler.ops.sizes import declare_size, dim
from lantern.compiler.stage import examples
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.outputs import array_layout, number_layout
from lantern.compiler.stage.positions import entry_location, refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.compiler.stage.target import current_device, current_target
from lantern.compiler.stage.values import NDArray
from lantern.distributed.matrix import Matrix


def structure(x: Matrix) -> tuple[Any, ...]:
    return x._rows.counts, x._axis, x.shape, x.isSparse


def first_row(x: Matrix) -> int:
    return sum(x._rows.counts[: x._holders.rank])


def own_rows(x: Matrix) -> int:
    return x._rows.counts[x._holders.rank]


@declare(instances=Matrix)
def bring(fetched: Fetched) -> Any:
    if not current_target().is_distributed:
        raise OnWorkers(len(fetched.object._rows.counts))
    return current_inputs().once(fetched, _imported)


def _imported(fetched: Fetched) -> Any:
    inputs = current_inputs()
    inputs.expect(fetched, Layout(Kind.INSTANCE, type(fetched.object)))
    counts, axis, shape, is_sparse = inputs.guarded(fetched, structure)
    split, own = SplitInput(axis, _dealing(fetched, counts), fetched.register), inputs.attribute(fetched, "_own")
    return _sparse(own, shape, split) if is_sparse else _array(own._replace(path=fetched.path), shape, split)


def _number(fetched: Fetched) -> Value:
    """It differs between the workers, or between clusters, which all compile the same program."""
    value, at = current_inputs().parameter(Tensor(INT), fetched)
    current_inputs().expect(fetched, number_layout(int, at))
    return value


def _dealing(fetched: Fetched, counts: tuple[int, ...]) -> int:
    inputs = current_inputs()
    if inputs.workers is None:
        team = inputs.attribute(fetched, "_holders")
        rank, most = (_number(inputs.attribute(team, name)) for name in ("rank", "most_gathered"))
        inputs.workers = Workers(len(counts), rank, most, team.register, entry_location())
    if inputs.workers.count != len(counts):
        problem = f"one matrix of this call lies on {inputs.workers.count} workers, and another on {len(counts)}"
        refuse(problem, "give `matrices` the same `numWorkers` for both")
    dealings = inputs.workers.dealings
    if all(each.counts != counts for each in dealings):
        first, length = (_number(inputs.computed(fetched, each)) for each in (first_row, own_rows))
        dealings.append(Dealing(counts, first, length))
    return [each.counts for each in dealings].index(counts)


def _array(fetched: Fetched, shape: tuple[int | None, ...], split: SplitInput) -> NDArray:
    inputs, x = current_inputs(), fetched.object
    if not examples.is_supported_array(x):
        refuse(f"{inputs.name_of(fetched)} holds {x.dtype}, which Lantern does not support", "convert it with `astype`")
    current_device().admit(x, inputs.name_of(fetched), may_be_mirrored=False)
    value, at = inputs.parameter(Array.dense(examples.array_type(x, shape).dtype, shape), fetched)
    sizes = [-1 if n == split.axis or size is None else size for n, size in enumerate(shape)]
    inputs.arrays[value] = array_layout(value.layout, arrays.is_writeable(x), at, sizes)
    inputs.expect(fetched, inputs.arrays[value])
    assert inputs.workers
    is_values = split.is_entries and split.values_of is None
    inputs.workers.inputs[value] = split._replace(values_of=value) if is_values else split
    return NDArray(value, arrays.is_writeable(x), born=0)


def _sparse(fetched: Fetched, shape: tuple[int, int], split: SplitInput) -> Any:
    from lantern.compiler.library.scipy.sparse.objects import instance

    inputs, lines = current_inputs(), shape[split.axis]
    inputs.expect(fetched, Layout(Kind.INSTANCE, type(fetched.object)))
    split = split._replace(axis=0, is_entries=True)
    data = _array(inputs.attribute(fetched, "data"), (None,), split)
    split = split._replace(values_of=data.value)
    indices = _array(inputs.attribute(fetched, "indices"), (None,), split)
    pointers = _array(inputs.attribute(fetched, "indptr"), (lines + 1,), split._replace(is_entries=False))
    with inputs.top:
        declare_size(indices.value, 0, dim(data.value, axis=0))
    made = instance(type(fetched.object), shape, data, indices, pointers)
    assert inputs.workers
    made.born, inputs.workers.sparse[split.register] = (
        0,
        (made, {"_shape": shape, "data": data, "indices": indices, "indptr": pointers}),
    )
    return made

"""Reading and writing `array[key]`."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import ONE, ZERO, Value
from lantern.compiler.ir.types import BOOL, INT, Array
from lantern.compiler.library.numpy.operands import (
    ARRAYS,
    as_array,
    assigned,
    broadcast_into,
    broadcast_shape,
    is_in_c_order,
    laid_out_like,
    operand,
    require_writeable,
    result,
    stretch,
    tensor,
    view_of,
)
from lantern.compiler.library.numpy.ufuncs import COMPUTE, evaluate
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.library.python.ranges import count_steps, slice_bounds
from lantern.compiler.library.python.sequences import is_on_heap, position
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.element_loops import for_each
from lantern.compiler.ops.exchanges import take
from lantern.compiler.ops.memory import alloc, load_at, new, read, rereads, store_at, write
from lantern.compiler.ops.reductions import reduce
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import Walk, Window, part_at, transpose
from lantern.compiler.stage.branches import dispatch, over_choices
from lantern.compiler.stage.calls import call, is_numeric
from lantern.compiler.stage.iteration import Sequence as Items
from lantern.compiler.stage.objects import has_user_class
from lantern.compiler.stage.outputs import late_refusal, require_that, throw
from lantern.compiler.stage.positions import refusal, refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.target import current_target
from lantern.compiler.stage.values import Choice, NDArray, is_number, number, plain_number, python_type

_OUT_OF_BOUNDS = "index {} is out of bounds for axis {} with size {}"


@dataclass
class _Selection:
    """`array` after basic indexing. Its first axes are left for the `indices`, which are integer tensors."""

    array: Value
    indices: list[Value]
    place: int  # where in the result their shape goes

    def __post_init__(self) -> None:
        self.outer = shape_of(self.indices[0])
        self.shape = self.outer + shape_of(self.array)[len(self.indices) :]
        count, rank = len(self.outer), len(self.shape)
        self.order = [*range(count, count + self.place), *range(count), *range(count + self.place, rank)]

    def visit(self, action: Callable[[Sequence[Value], list[Value]], None]) -> None:
        sizes = shape_of(self.array)

        def wrapped(at: Sequence[Value]) -> list[Value]:
            given = [read(index, *at) for index in self.indices]
            return [ew.select(ew.less(i, 0), ew.add(i, size), i) for i, size in zip(given, sizes, strict=False)]

        for_each(self.outer, lambda at: action(at, wrapped(at)), independent=False)

    def gathered(self) -> Value:
        """A new array, with its axes in the order of `shape`."""
        if current_target().is_distributed and len(self.indices) == 1 and self.array.dtype.kind != "c":
            return new(take(self.array, self.indices[0]))
        gathered = alloc(*self.shape, dtype=self.array.dtype, zeroed=False)
        self.visit(lambda at, index: store_at(gathered, at, load_at(self.array, index)))
        return gathered

    def spread(self, value: Value) -> Value:
        """A value to assign, with its axes in the order of `shape`."""
        stretched = broadcast_into(value, [self.shape[axis] for axis in self.order])
        return transpose(stretched, [self.order.index(axis) for axis in range(len(self.order))])


def _list_as_index(converted: NDArray) -> NDArray:
    """An empty list converts to floats, and yet is a valid index."""
    return NDArray(new(tensor(converted, INT))) if converted.value.shape == (0,) else converted


def _entries(key: Any) -> list[Any]:
    entries = []
    for entry in map(plain_number, key):
        if has_user_class(entry) and hasattr(python_type(entry), "__index__"):
            entry = number(as_int(entry), int)
        if issubclass(python_type(entry), list | tuple | range):
            entry = _list_as_index(operand(entry))
        kind = (
            entry.value.dtype.kind
            if isinstance(entry, NDArray)
            else np.dtype(python_type(entry)).kind
            if is_number(entry)
            else ""
        )
        if kind == "b" and not (isinstance(entry, NDArray) and entry.value.rank):
            refuse("a single boolean beside other indices is not supported", "use `if`, or convert it with `int`")
        if not (kind in ("i", "u", "b") or entry is None or entry is Ellipsis or isinstance(entry, slice)):
            throw(IndexError, "only integers, slices, ellipsis, None and integer or boolean arrays are valid indices")
        entries.append(entry)
    return entries


def _is_index_array(entry: Any) -> bool:
    return isinstance(entry, NDArray) and entry.value.rank > 0


def _axes_taken(entry: Any) -> int:
    if entry is None or entry is Ellipsis:
        return 0
    return entry.value.rank if isinstance(entry, NDArray) and entry.value.dtype == BOOL else 1


def _select(x: Value, key: Any) -> list[Value] | Value | _Selection:
    """The index of one element, a view, or a selection by arrays."""
    entries = _entries(key)
    spare = x.rank - sum(map(_axes_taken, entries))
    if spare < 0:
        throw(
            IndexError,
            "too many indices for array: array is {}-dimensional, but {} were indexed",
            x.rank,
            x.rank - spare,
        )
    if sum(entry is Ellipsis for entry in entries) > 1:
        throw(IndexError, "an index can only have a single ellipsis ('...')")
    is_advanced = any(map(_is_index_array, entries))
    shape, starts, sizes, walks = shape_of(x), list[Value](), list[Value](), list[Walk]()
    indices: dict[int, tuple[Value, int]] = {}  # by axis of the view: the index, and its axis in `x`

    def keep(start: Value, size: Value, step: Value) -> None:
        walks.append(Walk(len(sizes), len(starts), step))
        starts.append(start)
        sizes.append(size)

    advanced = []
    for number_, entry in enumerate(entries if any(each is Ellipsis for each in entries) else [*entries, Ellipsis]):
        if entry is None:
            sizes.append(ONE)
        elif entry is Ellipsis:
            for size in shape[len(starts) : len(starts) + spare]:
                keep(ZERO, size, ONE)
        elif isinstance(entry, slice):
            start, stop, step = slice_bounds(entry, shape[len(starts)])
            is_whole = start is ZERO and stop is shape[len(starts)] and step is ONE
            keep(start, stop if is_whole else count_steps(start, stop, step), step)
        elif is_advanced:
            advanced.append(number_)
            for index in _integer_indices(entry, shape[len(starts) :]):
                indices[len(sizes)] = index, len(starts)
                keep(ZERO, shape[len(starts)], ONE)
        else:
            size = shape[len(starts)]
            starts.append(position(entry, size, _OUT_OF_BOUNDS, entry, len(starts), number(size, int)))
    if not sizes and not any(entry is Ellipsis for entry in entries):
        return starts
    view = Window(starts, sizes, walks).of(x)
    if not is_advanced:
        return view
    common = broadcast_shape([shape_of(index) for index, _ in indices.values()], IndexError)
    checked = [_checked(stretch(index, common), shape[along], along) for index, along in indices.values()]
    order = [*indices, *(axis for axis in range(view.rank) if axis not in indices)]
    adjacent = advanced[-1] - advanced[0] + 1 == len(advanced)
    return _Selection(transpose(view, order), checked, order[0] if adjacent else 0)


def _integer_indices(entry: Any, sizes: Sequence[Value]) -> list[Value]:
    if not (isinstance(entry, NDArray) and entry.value.dtype == BOOL):
        return [tensor(entry, INT)]
    for given, size in zip(shape_of(entry.value), sizes, strict=False):
        template = (
            "boolean index did not match indexed array: size of axis is {} but size of corresponding boolean axis is {}"
        )
        require_that(ew.equal(given, size), IndexError, template, number(size, int), number(given, int))
    return [tensor(index) for index in call(np.nonzero, entry)]


def _checked(index: Value, size: Value, axis: int) -> Value:
    highest, lowest = (reduce(index, combine=each, axes=tuple(range(index.rank))) for each in (ew.maximum, ew.minimum))
    culprit = number(ew.select(ew.less(highest, size), lowest, highest), int)
    inside = ew.bitwise_and(ew.less(highest, size), ew.greater_equal(lowest, ew.negative(size)))
    require_that(inside, IndexError, _OUT_OF_BOUNDS, culprit, axis, number(size, int))
    return index


def _with_plain_key(key: Any, action: Callable[[Any], Any]) -> Any:
    entries = [
        dispatch(call(np.asarray, entry), _list_as_index) if is_on_heap(entry) or python_type(entry) is deque else entry
        for entry in (key if isinstance(key, tuple) else [key])
    ]
    return over_choices(lambda *plain: action(plain), list(map(_as_one_kind, entries)))


def _as_one_kind(entry: Any) -> Any:
    """It makes no difference which kind of integer an index is, so that needs no branch."""
    kinds = map(python_type, entry.alternatives.values()) if isinstance(entry, Choice) else [object]
    is_integer = all(kind is int or issubclass(kind, np.signedinteger) for kind in kinds)
    return number(as_int(entry), int) if is_integer else entry


def _is_single_boolean(key: Any) -> bool:
    """It is a mask for a new first axis."""
    return key.value.type == Array.dense(BOOL, ()) if isinstance(key, NDArray) else python_type(key) in (bool, np.bool_)


@declare(method=(ARRAYS, "__getitem__"), split="none")
def get_item(x: Any, key: Any) -> Any:
    array = as_array(x)
    if _is_single_boolean(key):
        return get_item(get_item(array, None), get_item(key, None))

    def get(key: Any) -> Any:
        found = _select(array.value, key)
        if isinstance(found, list):
            return number(read(array.value, *found), array.value.dtype.type)
        if isinstance(found, Value):
            # An array with no axes selects as an integer does, but like any index array it makes a copy.
            is_copy = any(isinstance(entry, NDArray) for entry in key)
            return laid_out_like(NDArray(new(read(found))), view_of(array, found)) if is_copy else view_of(array, found)
        gathered = found.gathered()
        ordered = gathered if found.place == 0 else new(read(transpose(gathered, found.order)))
        return NDArray(
            ordered,
            has_numpy_layout=ordered.rank < 2
            or (found.place == 0 and array.value.layout.contiguous and all(map(is_in_c_order, (array, *key)))),
        )

    return _with_plain_key(key, get)


def _is_whole_mask(key: Any, rank: int) -> bool:
    first, *others = _entries(key)
    return not others and isinstance(first, NDArray) and (first.value.dtype, first.value.rank) == (BOOL, rank)


def _refuse_rereading(target: Value, source: Any) -> None:
    """Lantern reads the whole source first. NumPy does not always, and what it then gives is an accident."""
    if target.rank == 1 and isinstance(source, NDArray) and source.value.rank and source.value.dtype == target.dtype:
        vector = broadcast_into(source.value, shape_of(target))
        if vector.layout.strides != target.layout.strides or None in target.layout.strides:
            problem = "these vectors overlap, and NumPy would read an element that the assignment has just overwritten"
            late_refusal(refusal(problem, "assign a `.copy()`"))(rereads(target, vector))


@declare(method=(np.ndarray, "__setitem__"), split="none")
def set_item(array: NDArray, key: Any, value: Any) -> None:
    require_writeable(array)
    if _is_single_boolean(key):
        return set_item(get_item(array, None), get_item(key, None), value)

    def put(key: Any, value: Any) -> None:
        found = _select(array.value, key)
        given = (tensor if isinstance(found, _Selection) else assigned)(value, array.value.dtype)
        if isinstance(found, list):
            if given.rank:
                throw(ValueError, "setting an array element with a sequence.")
            write(array.value, given, *found)
        elif isinstance(found, Value):
            # The last step of `a[key] += b` assigns a view to itself.
            if not (isinstance(value, NDArray) and value.value is found):
                stretched = broadcast_into(given, shape_of(found))
                _refuse_rereading(found, value)
                write(found, stretched)
        else:
            if given.rank > 1 and _is_whole_mask(key, array.value.rank):
                throw(TypeError, "NumPy boolean array indexing assignment requires a 0 or 1-dimensional input")
            source = found.spread(given)
            found.visit(lambda at, index: store_at(found.array, index, load_at(source, at)))

    _with_plain_key(
        key, lambda plain: put(plain, value) if is_numeric(value) else dispatch(value, lambda case: put(plain, case))
    )


@declare(method=(np.ufunc, "at"))
def _at(ufunc: np.ufunc, array: Any, key: Any, /, *others: Any) -> None:
    if ufunc not in COMPUTE or not isinstance(array, NDArray):
        refuse(f"this use of `np.{ufunc.__name__}.at` is not supported", "write it as a loop")
    require_writeable(array)

    def updated(old: Value, *given: Value) -> Value:
        return ew.cast(evaluate(ufunc, [result(x) for x in (old, *given)]), dtype=old.dtype)

    def apply(key: Any) -> None:
        found, given = _select(array.value, key), [tensor(x) for x in others]
        if not isinstance(found, _Selection):
            target = part_at(array.value, found) if isinstance(found, list) else found
            write(target, updated(read(target), *(broadcast_into(x, shape_of(target)) for x in given)))
            return
        sources = [found.spread(x) for x in given]
        found.visit(
            lambda at, index: store_at(
                found.array, index, updated(load_at(found.array, index), *(load_at(x, at) for x in sources))
            )
        )

    _with_plain_key(key, apply)


@declare(method=(np.ndarray, "__iter__"))
def _iterate(x: NDArray) -> Items:
    if not x.value.rank:
        throw(TypeError, "iteration over a 0-d array")

    def item(index: Any) -> Any:
        at = as_int(index)
        return (
            number(read(x.value, at), x.value.dtype.type) if x.value.rank == 1 else view_of(x, part_at(x.value, [at]))
        )

    return Items(lambda: number(dim(x.value, axis=0), int), item)

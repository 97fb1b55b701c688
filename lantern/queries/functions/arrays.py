"""Arrays and maps. Their elements compare as Spark's values do: NaN equals itself and is greatest, and -0.0 is 0.0."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import kinds
from lantern.queries.by_value import has_literal_rest, length_of, marks_of, spread, with_troubles
from lantern.queries.expressions import Expression, call, column
from lantern.queries.functions.casts import conversion
from lantern.queries.kinds import Type
from lantern.queries.lookups import Kernel, Total
from lantern.queries.lowering import host_function, kernel_of
from lantern.queries.nested import Runs, lists_of
from lantern.queries.nested_order import float_order, ordered_bytes


def _as_column(type: Type) -> Type:
    """Within an array, strings and bytes have Arrow's small types."""
    return {pa.string(): kinds.STRING, pa.binary(): pa.large_binary()}.get(type, type)


def _is_ordered(type: Type) -> bool:
    return kinds.is_comparable(type) and not pa.types.is_null(type)


def _has_ordered_elements(x: Expression) -> bool:
    type = x.arguments[0].type
    return _is_ordered(type.key_type if pa.types.is_map(type) else type.value_type)


def _keys(values: pa.Array) -> pa.Array:
    """They are equal and ordered in Arrow as the values are in Spark."""
    if kinds.is_float(values.type):
        return pa.array(float_order(values.to_numpy(zero_copy_only=False)), mask=marks_of(values.is_null()))
    return values.cast(_as_column(values.type)) if kinds.is_flat(values.type) else ordered_bytes(values)


def _order(runs: Runs, descends: bool = False, nulls_first: bool = False) -> np.ndarray:
    """Of the elements, within their rows. It is stable."""
    elements = runs.elements()
    table = pa.table({"row": runs.owners(), "null": elements.is_null(), "key": _keys(elements)})
    ways = ["descending" if x else "ascending" for x in (False, nulls_first, descends)]
    return pc.sort_indices(table, list(zip(table.column_names, ways, strict=True))).to_numpy().astype(np.int64)


def _has_zero(runs: Runs, is_negative: bool) -> np.ndarray:
    if not kinds.is_float(runs.values.type):
        return np.zeros(len(runs.lengths), bool)
    numbers = runs.elements().to_numpy(zero_copy_only=False)
    return runs.count((numbers == 0) & (np.signbit(numbers) == is_negative)) > 0


def _operands(lists: Any, *numbers: Any) -> tuple[Runs, list[np.ndarray]]:
    """A row is null if any argument is."""
    count = length_of(lists, *numbers)
    runs, arrays = Runs.of(lists, count), [x if isinstance(x, pa.Array) else pa.repeat(x, count) for x in numbers]
    nulls = np.any([runs.nulls, *(marks_of(x.is_null()) for x in arrays)], axis=0)
    runs = replace(runs, nulls=nulls, lengths=np.where(nulls, 0, runs.lengths))
    return runs, [x.fill_null(0).to_numpy().astype(np.int64) for x in arrays]


@host_function("CreateArray", strict=False)
def _create(x: Expression) -> Kernel | None:
    def kernel(*arguments: Any) -> pa.Array:
        count, width = length_of(*arguments), len(arguments)
        by_row = np.arange(count * width).reshape(width, count).T.ravel()
        return lists_of(np.full(count, width), pa.concat_arrays(spread(*arguments)).take(by_row))

    return kernel if x.arguments else None


def chained_lists(*arguments: Any) -> pa.Array:
    count = length_of(*arguments)
    parts = [Runs.of(x, count) for x in arguments]
    nulls = np.any([x.nulls for x in parts], axis=0)
    order = np.argsort(np.concatenate([x.owners() for x in parts]), kind="stable")
    elements = pa.concat_arrays([x.elements() for x in parts]).take(order)
    return lists_of(np.sum([x.lengths for x in parts], axis=0), elements, nulls)


def reversed_lists(lists: pa.Array) -> pa.Array:
    runs = Runs.of(lists)
    return runs.holding(runs.values.take((runs.starts + runs.lengths - 1)[runs.owners()] - runs.positions()))


@host_function("Size")
def _size(x: Expression) -> Kernel:
    """The reader sees to the -1 that a null gives without ANSI mode."""
    return Total(lambda lists: pa.array((runs := Runs.of(lists)).lengths, mask=runs.nulls).cast(x.type))


@host_function("GetArrayItem", "ElementAt", options=("failOnError",))
def _element(x: Expression) -> Kernel | None:
    if pa.types.is_map(x.arguments[0].type):
        return _map_value(x)

    def kernel(lists: Any, given: Any) -> tuple[pa.Array, np.ndarray]:
        runs, (numbers,) = _operands(lists, given)
        positions, is_error = numbers, np.zeros(len(numbers), bool)
        if x.kind == "ElementAt":
            positions, is_error = np.where(numbers < 0, runs.lengths + numbers, numbers - 1), numbers == 0
        if x.option("failOnError") == "true":
            is_error |= (positions < 0) | (positions >= runs.lengths)
        return runs.at(positions), (is_error | (np.abs(numbers) > 2**31)) & ~runs.nulls

    return kernel


def _first_positions(lists: Any, items: Any) -> tuple[Runs, np.ndarray]:
    """Of an item in each list or among each map's keys, or -1. A row is null if its item is."""
    count = length_of(lists, items)
    runs, wanted = Runs.of(lists, count), _keys(items if isinstance(items, pa.Array) else pa.repeat(items, count))
    keys = replace(runs, values=_keys(runs.values.field(0) if pa.types.is_map(lists.type) else runs.values))
    if isinstance(lists, pa.Scalar):
        positions = pc.index_in(wanted, keys.values, skip_nulls=True).fill_null(-1).to_numpy()
    else:
        owners, positions = runs.owners(), np.full(count, -1)
        hits = marks_of(pc.equal(keys.elements(), wanted.take(owners)))
        rows, firsts = np.unique(owners[hits], return_index=True)
        positions[rows] = runs.positions()[hits][firsts]
    return replace(runs, nulls=runs.nulls | marks_of(wanted.is_null())), positions


@host_function("GetMapValue")
def _map_value(x: Expression) -> Kernel | None:
    def kernel(maps: Any, keys: Any) -> pa.Array:
        runs, positions = _first_positions(maps, keys)
        return replace(runs, values=runs.values.field(1)).at(positions)

    return kernel if _has_ordered_elements(x) else None


@host_function("MapKeys", "MapValues")
def _map_side(x: Expression) -> Kernel:
    return Total(lambda maps: (runs := Runs.of(maps)).holding(runs.elements().field(int(x.kind == "MapValues"))))


@host_function("ArrayContains", "ArrayPosition")
def _search(x: Expression) -> Kernel | None:
    def kernel(lists: Any, items: Any) -> pa.Array:
        runs, positions = _first_positions(lists, items)
        if x.kind == "ArrayPosition":
            return pa.array(positions + 1, mask=runs.nulls).cast(x.type)
        nulls_before = np.append(0, marks_of(runs.values.is_null()).cumsum())
        has_null = nulls_before[runs.starts + runs.lengths] > nulls_before[runs.starts]
        return pa.array(positions >= 0, mask=runs.nulls | (has_null & (positions < 0)))

    return kernel if _has_ordered_elements(x) else None


@host_function("ArrayMin", "ArrayMax")
def _extreme(x: Expression) -> Kernel | None:
    def kernel(lists: pa.Array) -> pa.Array:
        runs = Runs.of(lists)
        ordered = Runs.of(runs.holding(runs.elements().take(_order(runs, descends=x.kind == "ArrayMax"))))
        return ordered.at(np.zeros(len(lists), np.int64))

    return kernel if _has_ordered_elements(x) else None


@host_function("SortArray")
def _sort(x: Expression) -> Kernel | None:
    def kernel(lists: pa.Array, ascends: pa.Scalar) -> tuple[pa.Array, np.ndarray]:
        """Spark's order of the two zeros depends on which of its sorts it picks."""
        runs = Runs.of(lists)
        order = _order(runs, descends=not ascends.as_py(), nulls_first=ascends.as_py())
        return runs.holding(runs.elements().take(order)), _has_zero(runs, True) & _has_zero(runs, False)

    return kernel if _has_ordered_elements(x) and has_literal_rest(x) else None


@host_function("ArrayDistinct")
def _distinct(x: Expression) -> Kernel | None:
    def kernel(lists: pa.Array) -> tuple[pa.Array, np.ndarray]:
        """Versions of Spark differ on whether -0.0 becomes 0.0."""
        runs = Runs.of(lists)
        codes = _keys(runs.elements()).dictionary_encode(null_encoding="encode").indices.to_numpy()
        is_first = np.zeros(len(codes), bool)
        is_first[np.unique(runs.owners() << 32 | codes, return_index=True)[1]] = True
        return runs.only(is_first), _has_zero(runs, is_negative=True)

    return kernel if _has_ordered_elements(x) else None


@host_function("ArrayUnion")
def _union(x: Expression) -> Kernel | None:
    distinct = _distinct(x)
    return distinct and (lambda *lists: distinct(chained_lists(*lists)))


@host_function("Sequence")
def _sequence(x: Expression) -> Kernel | None:
    """Of integers, or of dates a day apart."""
    element = x.type.value_type

    def kernel(*arguments: Any) -> tuple[pa.Array, np.ndarray]:
        arrays = [each.view(kinds.INT) if element == kinds.DATE else each for each in spread(*arguments)]
        nulls = np.any([marks_of(each.is_null()) for each in arrays], axis=0)
        first, last, *given = (np.where(nulls, 0, each.cast(kinds.LONG).fill_null(0).to_numpy()) for each in arrays)
        step, span = given[0] if given else np.where(first <= last, 1, -1), last - first
        is_long = np.abs(last.astype(np.float64) - first) >= np.maximum(1, np.abs(step / 1.0)).clip(None, 2**30) * 2**30
        troubles = is_long | ((span != 0) & (np.sign(span) != np.sign(step)))
        lengths = np.where(nulls | troubles, 0, span // np.where(step == 0, 1, step) + 1)
        runs = Runs(first, lengths, nulls, pa.nulls(0))
        values = first[owners := runs.owners()] + step[owners] * runs.positions()
        numbers = pa.array(values).cast(kinds.INT).view(element) if element == kinds.DATE else pa.array(values, element)
        return runs.holding(numbers), troubles

    return kernel if kinds.is_integer(element) or (element == kinds.DATE and len(x.arguments) == 2) else None


@host_function("Slice")
def _slice(x: Expression) -> Kernel:
    def kernel(*arguments: Any) -> tuple[pa.Array, np.ndarray]:
        runs, (starts, lengths) = _operands(*arguments)
        firsts = np.where(starts < 0, runs.lengths + starts, starts - 1)
        kept = np.where(firsts < 0, 0, np.minimum(lengths, runs.lengths - firsts).clip(0))
        part = replace(runs, starts=runs.starts + firsts, lengths=kept)
        return part.holding(part.elements()), ((starts == 0) | (lengths < 0)) & ~runs.nulls

    return kernel


def _between_numbers(values: pa.Array, type: Type) -> tuple[pa.Array, np.ndarray]:
    """One that does not fit is in trouble."""
    numbers, troubles = values.fill_null(0).to_numpy(), np.zeros(len(values), bool)
    with np.errstate(all="ignore"):
        converted = numbers.astype(type.to_pandas_dtype())
        if kinds.is_integer(type):
            troubles = converted != (np.trunc(numbers) if kinds.is_float(values.type) else numbers)
    return pa.array(converted, mask=marks_of(values.is_null())), troubles


@conversion(pa.types.is_list, pa.types.is_list, on_host=True)
def _cast_elements(x: Expression) -> Kernel | None:
    source, target = (_as_column(each.type.value_type) for each in (x.arguments[0], x))
    convert = kernel_of(call("Cast", target, column("element", source), **dict(x.options)))
    if pa.types.is_null(source):
        convert = functools.partial(pc.cast, target_type=target)
    elif all(kinds.is_integer(type) or kinds.is_float(type) for type in (source, target)):
        convert = functools.partial(_between_numbers, type=target)
    if convert is None:
        return None

    def kernel(lists: pa.Array) -> tuple[pa.Array, np.ndarray]:
        runs = Runs.of(lists)
        elements, troubles = with_troubles(convert(runs.elements().cast(source)))
        return runs.holding(elements), runs.count(troubles) > 0

    return kernel

"""Writes a function over a window as an expression of the columns that the window's operator adds."""

from __future__ import annotations

import pyarrow as pa

from lantern.queries import kinds
from lantern.queries.aggregates import Folds, filtered
from lantern.queries.digits import MOST_DIGITS
from lantern.queries.expressions import Expression, call, cast, literal, when
from lantern.queries.functions.zones import DAY
from lantern.queries.lowering import OPTIONS
from lantern.queries.problems import NotNative
from lantern.queries.windows import positions
from lantern.queries.windows.folding import folded
from lantern.queries.windows.holistic import holistic_value, is_holistic
from lantern.queries.windows.layout import Edge, Frame
from lantern.queries.windows.operators import Window

_RANKS = {
    "RowNumber": positions.row_number,
    "Rank": positions.rank,
    "DenseRank": positions.dense_rank,
    "PercentRank": positions.percent_rank,
    "CumeDist": positions.cume_dist,
}
OPTIONS.update(dict.fromkeys([*_RANKS, "NTile"], ()) | dict.fromkeys(["Lag", "Lead", "NthValue"], ("ignoreNulls",)))
_BEFORE, _AFTER = Frame(Edge("unbounded"), Edge("rows", -1)), Frame(Edge("rows", 1), Edge("unbounded"))


def value_over(window: Window, frame: Frame, function: Expression) -> Expression:
    if function.kind in _RANKS:
        return window.add(_RANKS[function.kind], [function.type])[0]
    if function.kind == "NTile":
        return window.add(positions.ntile, [function.type], _whole_number(function.arguments[0]))[0]
    if function.kind == "NthValue":
        return _nth(window, frame, function, _whole_number(function.arguments[1]))[0]
    if function.kind in ("Lag", "Lead"):
        x, _, default = function.arguments
        if (offset := frame.lower.offset) == 0:
            return x
        found, exists = _nth(window, _AFTER if offset > 0 else _BEFORE, function, offset)
        return found if default == literal(None, default.type) else when(exists, found, default)
    if is_holistic(function):
        return holistic_value(function, window, frame)
    if function.kind != "AggregateExpression" or function.option("isDistinct") == "true":
        raise NotNative("this function is not supported over a window")
    if (function := filtered(function)).kind in ("First", "Last"):
        return _nth(window, frame, function, 1 if function.kind == "First" else -1)[0]
    return _FoldsOver(window, frame).value_of(function)


class _FoldsOver(Folds):
    def __init__(self, window: Window, frame: Frame) -> None:
        super().__init__(window.names)
        self.window, self.frame = window, frame

    def add(self, kind: str, *inputs: Expression, mode: str = "ANSI") -> tuple[Expression, ...]:
        names = tuple(map(self.window.input, inputs))
        return self.window.add(folded, [x.type for x in inputs], self.frame, kind, mode, names)


def _nth(window: Window, frame: Frame, function: Expression, n: int) -> tuple[Expression, ...]:
    x, skips_nulls = function.arguments[0], function.option("ignoreNulls") == "true"
    return window.add(positions.nth_value, [x.type, kinds.BOOLEAN], frame, window.input(x), n, skips_nulls)


def _whole_number(x: Expression) -> int:
    if x.kind != "Literal" or x.value is None or abs(x.value) >= 2**31:
        raise NotNative("a window's offset is not a literal integer")
    return x.value


def edge_by_rows(offset: Expression) -> Edge:
    return Edge("rows", _whole_number(offset))


def bound_at(window: Window, offset: Expression, zone: str) -> Expression:
    """The sort key at one end of a frame. Overflow is trouble in every mode, since it leaves frames out of order."""
    ((key, descends, _),) = window.order
    if offset.kind != "Literal" or offset.value is None:
        raise NotNative("a window's offset is not a literal")
    if pa.types.is_temporal(type := key.type) and type != kinds.DURATION:
        return _moved(key, offset, -1 if descends else 1, zone)
    if kinds.is_decimal(type):
        if offset.type.scale > type.scale:
            raise NotNative("a window's offset has more places than its key")
        type = pa.decimal128(MOST_DIGITS, type.scale)
    return call("Subtract" if descends else "Add", type, key, cast(offset, type), evalMode="ANSI")


def _moved(key: Expression, offset: Expression, sign: int, zone: str) -> Expression:
    if offset.type != kinds.INTERVAL:
        if key.type != kinds.DATE:
            step = literal(sign * offset.value, offset.type)
            return call("TimestampAddInterval", key.type, key, step, timeZoneId=zone)
        days = offset.value // DAY if offset.type == kinds.DURATION else offset.value
        return call("DateAdd", key.type, key, literal(sign * days, kinds.INT))
    step = literal(tuple(sign * x for x in offset.value), kinds.INTERVAL)
    if key.type == kinds.DATE:
        return call("DateAddYMInterval", key.type, key, step)
    kind = "TimestampAddInterval" if any(offset.value[1:]) else "TimestampAddYMInterval"
    return call(kind, key.type, key, step, timeZoneId=zone)

"""Reads time zones from the JVM, whose rules may be of another year than Python's."""

from __future__ import annotations

import calendar
import datetime
import functools
import re
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.errors import PySparkException

from lantern.queries import kinds
from lantern.queries.expressions import Expression
from lantern.queries.functions.zones import DAY, SECOND, Zone
from lantern.spark._flare.java import Java

_NAMING_ARGUMENTS = {
    "FromUTCTimestamp": (1,),
    "ToUTCTimestamp": (1,),
    "ConvertTimezone": (0, 1),
    "make_timestamp": (6,),
}
_TRANSITION = re.compile(r"at (\S+?T[\d:]+)(\S+) to ([^\]]+)\]")
_EPOCH = datetime.date(1970, 1, 1)


def with_zones(x: Expression) -> Expression:
    """With the rules of the session's zone, if it may need them, and of those that its arguments name."""
    names = {
        f"zone{n}": each.value
        for n, each in enumerate(x.arguments)
        if n in _NAMING_ARGUMENTS.get(x.kind, ()) and each.kind == "Literal"
    }
    if x.kind != "Cast" or kinds.TIMESTAMP in (x.type, x.arguments[0].type):
        names["zone"] = x.option("timeZoneId")
    zones = tuple((option, _zone_named(name)) for option, name in names.items() if name is not None)
    return Expression(x.kind, x.type, x.arguments, x.options + zones) if zones else x


@functools.lru_cache(maxsize=256)
def _zone_named(name: str) -> Zone | None:
    jvm: Any = SparkContext._jvm
    try:
        zone = getattr(jvm, "org.apache.spark.sql.catalyst.util.DateTimeUtils").getZoneId(name)
    except (Py4JJavaError, PySparkException):
        return None
    rules = zone.getRules()
    # As one text, since there are hundreds, and each call is a round trip.
    listed = _TRANSITION.findall(jvm.String.valueOf(rules.getTransitions()))
    if not listed:
        return Zone(zone.getId(), [], [rules.getOffset(jvm.java.time.Instant.EPOCH).getTotalSeconds() * SECOND])
    changes = [(_micros_of(local) - _offset_of(before), _offset_of(after)) for local, before, after in listed]
    last, year = changes[-1][0], int(listed[-1][0][:4])
    yearly = (each for rule in rules.getTransitionRules() for each in _changes_by(rule, range(year, year + 404)))
    changes += sorted(each for each in yearly if each[0] > last)
    offsets = [_offset_of(listed[0][1]), *(offset for _, offset in changes)]
    return Zone(zone.getId(), [instant for instant, _ in changes], offsets, last + 400 * DAY)


def _micros_of(local: str) -> int:
    return calendar.timegm(datetime.datetime.fromisoformat(local).timetuple()) * SECOND


def _offset_of(text: str) -> int:
    seconds = sum(int(part) * unit for part, unit in zip(re.findall(r"\d+", text), (3600, 60, 1), strict=False))
    return (-seconds if text[0] == "-" else seconds) * SECOND


def _changes_by(rule: Java, years: range) -> list[tuple[int, int]]:
    """Each instant of a `ZoneOffsetTransitionRule`, with the offset after it."""
    month, day, weekday = rule.getMonth().getValue(), rule.getDayOfMonthIndicator(), rule.getDayOfWeek()
    weekday = weekday and weekday.getValue()

    def midnight_in(year: int) -> int:
        date = datetime.date(year, month, day if day > 0 else calendar.monthrange(year, month)[1] + 1 + day)
        direction = 1 if day > 0 else -1
        moved = direction * (direction * (weekday - date.isoweekday()) % 7) if weekday else 0
        return ((date - _EPOCH).days + moved) * DAY

    sample = rule.createTransition(years[0])
    time, after = sample.toEpochSecond() * SECOND - midnight_in(years[0]), sample.getOffsetAfter().getTotalSeconds()
    return [(midnight_in(year) + time, after * SECOND) for year in years]

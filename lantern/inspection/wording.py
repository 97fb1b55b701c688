"""Numbers, shapes and lines, as the reports give them."""

from __future__ import annotations

import os
from collections.abc import Iterable

from lantern import settings
from lantern.errors import NOWHERE, Location

Place = tuple[str, int]  # a file and a line


def place_of(location: Location) -> Place:
    return location.filename, location.line


def heading(place: Place) -> tuple[str, str]:
    """Where a line is, and its text."""
    if place == place_of(NOWHERE) or place[0].startswith(os.path.join(settings.PACKAGE_FOLDER, "")):
        return "", "(the call itself)"
    return f"{os.path.basename(place[0])}:{place[1]}", Location(*place, "").text


def in_units(amount: float, units: Iterable[tuple[float, str]]) -> str:
    size, name = max((each for each in units if each[0] <= amount), default=min(units))
    return f"{amount / size:,.0f} {name}" if amount / size >= 99.5 else f"{amount / size:.3g} {name}"


def as_bytes(count: float) -> str:
    return in_units(count, [(1, "bytes"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB")])


def as_time(seconds: float) -> str:
    return in_units(seconds, [(1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1, "s")])


def listed(items: Iterable[object]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last

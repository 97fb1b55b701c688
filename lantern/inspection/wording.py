"""Numbers, shapes and lines, as the reports give them."""

from __future__ import annotations

import os
from collections.abc import Iterable

from lantern.errors import Location

Place = tuple[str, int, str]  # a file and a line of the user's, or else a layer


def place_of(location: Location) -> Place:
    return ("", 0, location.layer) if location.is_lanterns else (location.filename, location.line, "")


def heading(place: Place) -> tuple[str, str]:
    """Where a line is, and its text."""
    filename, line, layer = place
    if not filename:
        return "", f"the layer {layer}" if layer else "(the call itself)"
    return f"{os.path.basename(filename)}:{line}", Location(filename, line, "").text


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

"""What the methods of a distribution add to its standard form: location, scale, support and invalid parameters."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _delivered(found: Any, is_valid: Any) -> Any:
    found = np.where(is_valid, found, np.nan)
    return found if found.ndim else found[()]


@declare(compiled=True)
def _are_positive(first: Any, *others: Any) -> Any:
    return (first > 0) & _are_positive(*others) if others else first > 0


@declare(compiled=True)
def density(family: Any, x: Any, shapes: Any, loc: Any, scale: Any, *, log: bool) -> Any:
    z = (x - loc) / scale
    found = np.where((z < family.low) | (z > family.high), -np.inf, family.log_density(z, *shapes))
    return _delivered(found - np.log(scale) if log else np.exp(found) / scale, _are_positive(scale, *shapes))


@declare(compiled=True)
def _log_tail(family: Any, z: Any, upper: bool, shapes: Any) -> Any:
    if family.log_tail is not None:
        return family.log_tail(z, upper, *shapes)
    own = family.tail(z, upper, *shapes)
    return np.where(own < 0.5, np.log(own), np.log1p(-family.tail(z, not upper, *shapes)))


@declare(compiled=True)
def _at_the_ends(is_below: Any, is_above: Any, inside: Any, upper: bool, log: bool) -> Any:
    nothing, everything = (-np.inf, 0.0) if log else (0.0, 1.0)
    return np.where(is_above if upper else is_below, nothing, np.where(is_below | is_above, everything, inside))


@declare(compiled=True)
def tail(family: Any, x: Any, shapes: Any, loc: Any, scale: Any, *, upper: bool, log: bool) -> Any:
    z = (x - loc) / scale
    inside = _log_tail(family, z, upper, shapes) if log else family.tail(z, upper, *shapes)
    found = _at_the_ends(z <= family.low, z >= family.high, inside, upper, log)
    return _delivered(found, _are_positive(scale, *shapes))


@declare(compiled=True)
def quantile(family: Any, q: Any, shapes: Any, loc: Any, scale: Any, *, upper: bool) -> Any:
    end = np.where(q == float(upper), family.low, family.high)
    z = np.where((q > 0) & (q < 1), family.quantile(q, upper, *shapes), end)
    return _delivered(z * scale + loc, _are_positive(scale, *shapes) & (q >= 0) & (q <= 1))


@declare(compiled=True)
def mass(family: Any, x: Any, shapes: Any, loc: Any, *, log: bool) -> Any:
    k, high = np.floor(x - loc), family.high(*shapes)
    found = np.where((k == x - loc) & (k >= 0) & (k <= high), family.log_mass(k, *shapes), -np.inf)
    return _delivered(found if log else np.exp(found), (high >= 0) & ~np.isnan(k))


@declare(compiled=True)
def discrete_tail(family: Any, x: Any, shapes: Any, loc: Any, *, upper: bool, log: bool) -> Any:
    k, high = np.floor(x - loc), family.high(*shapes)
    inside = family.tail(k, upper, *shapes)
    return _delivered(_at_the_ends(k < 0, k >= high, np.log(inside) if log else inside, upper, log), high >= 0)

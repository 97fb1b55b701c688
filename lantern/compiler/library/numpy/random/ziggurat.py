"""Marsaglia and Tsang's ziggurat. Its tables are measured from NumPy, so they agree to the bit.

For a normal number, the lowest eight bits choose a layer, the next one a sign, and those above a distance across the
layer. An exponential one skips three bits, and has no sign.
"""

from __future__ import annotations

from bisect import bisect_left
from functools import cache
from typing import Any

import numpy as np

from lantern.compiler.library.numpy.random.bits import MULTIPLIER, fraction, next_32, next_64
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare

LAYERS = 256
_UNDO_MULTIPLIER = pow(MULTIPLIER, -1, 2**128)
_SEARCH_RADIUS = 64  # around the limit that the widths imply, which is only off by rounding


@cache
def _measured_tables(kind: type[np.floating], is_normal: bool) -> tuple[np.ndarray, ...] | None:
    """For each layer: the width of a unit of distance, the least distance that needs a test, and the density."""
    generator, distances = np.random.Generator(np.random.PCG64(0)), 2 ** (np.finfo(kind).nmant + (not is_normal))

    def draw(layer: int, distance: int) -> tuple[Any, bool]:
        """NumPy's number if the bits are these, and whether it takes further bits to decide on it."""
        bits = distance << 9 | layer if is_normal else distance << 11 | layer << 3
        # A state below 2**64 is its own output.
        before, is_single = (bits - 1) * _UNDO_MULTIPLIER % 2**128, kind is np.float32
        state = {"state": {"state": before, "inc": 1}, "has_uint32": int(is_single), "uinteger": bits * is_single}
        generator.bit_generator.state = {"bit_generator": "PCG64", **state}
        drawn = generator.standard_normal(dtype=kind) if is_normal else generator.standard_exponential()
        return drawn, generator.bit_generator.state["state"]["state"] != (before if is_single else bits)

    widths = np.array([draw(layer, 1)[0] for layer in range(LAYERS)])
    limits = []
    for layer in range(LAYERS):
        guess = 0 if layer == 1 else int(widths[layer - 1] / widths[layer] * distances)
        near = range(max(guess - _SEARCH_RADIUS, 0), min(guess + _SEARCH_RADIUS, distances))
        position = bisect_left(near, True, key=lambda distance, layer=layer: draw(layer, distance)[1])  # type: ignore[misc]
        if position == len(near) or (position == 0 and guess):
            return None
        limits.append(near[position])
    edges = widths * distances
    densities = np.exp(-0.5 * edges * edges if is_normal else -edges)
    densities[0] = 1
    return widths.astype(kind), np.array(limits, np.uint64), densities.astype(kind)


@declare()
def _tables(kind: Any, is_normal: bool = True) -> tuple[Any, ...]:
    inputs = current_inputs()
    tables = inputs.assume(_measured_tables, kind, is_normal)
    if tables is None:
        problem = "this version of NumPy draws normal or exponential numbers in a way that Lantern does not know"
        refuse(problem, "draw them outside")
    places = (inputs.constant(table, "ziggurat", kind, is_normal, position) for position, table in enumerate(tables))
    return tuple(inputs.once(place, inputs.array) for place in places)


@declare(compiled=True)
def _tail(generator: Any, start: Any, kind: Any) -> Any:
    while True:
        beyond = -(1 / start) * np.log1p(-fraction(generator, kind))
        if -2 * np.log1p(-fraction(generator, kind)) > beyond * beyond:
            return start + beyond


@declare(compiled=True)
def gaussian_by_layers(generator: Any, kind: Any = np.float64) -> Any:
    widths, limits, densities = _tables(kind)
    distances = 2**23 if kind is np.float32 else 2**52
    while True:
        bits = next_32(generator) if kind is np.float32 else next_64(generator)
        layer, distance = int(bits & 255), bits >> 9 & distances - 1
        x = kind(distance) * widths[layer] * (1 - kind(bits >> 7 & 2))
        if distance < limits[layer]:
            return x
        if layer == 0:
            far = _tail(generator, widths[-1] * distances, kind)
            return -far if distance & 256 else far
        height = (densities[layer - 1] - densities[layer]) * fraction(generator, kind) + densities[layer]
        if height < np.exp(-0.5 * np.float64(x) * x):
            return x


@declare(compiled=True)
def exponential_by_layers(generator: Any) -> Any:
    widths, limits, densities = _tables(np.float64, False)
    while True:
        bits = next_64(generator)
        layer, distance = int(bits >> 3 & 255), bits >> 11
        x = np.float64(distance) * widths[layer]
        if distance < limits[layer]:
            return x
        if layer == 0:
            return widths[-1] * 2.0**53 - np.log1p(-fraction(generator))
        if (densities[layer - 1] - densities[layer]) * fraction(generator) + densities[layer] < np.exp(-x):
            return x

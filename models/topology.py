"""Finds the stiffest beam for a given amount of material, by the gradient of a sparse finite-element solve."""

from __future__ import annotations

import argparse
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

import lantern
from models.plots import checked_options, parser_of, result_plot

POISSON_RATIO = 0.3
PENALTY = 3  # SIMP's power, which makes densities between 0 and 1 poor value
VOID_STIFFNESS = 1e-9  # keeps the matrix regular
MOVE_LIMIT = 0.2
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])  # of an element, as x and y


def element_stiffness() -> np.ndarray:
    """Of a bilinear square in plane stress, by Gauss's rule. Each corner moves along x and then along y."""
    nu, signs, total = POISSON_RATIO, 2.0 * CORNERS - 1, np.zeros((8, 8))
    material = np.array([[1, nu, 0], [nu, 1, 0], [0, 0, (1 - nu) / 2]]) / (1 - nu**2)
    for point in signs / math.sqrt(3):
        along_x, along_y = (signs * (1 + signs * point)[:, ::-1] / 4).T
        strain = np.zeros((3, 8))
        strain[0, ::2], strain[1, 1::2], strain[2, ::2], strain[2, 1::2] = along_x, along_y, along_y, along_x
        total += strain.T @ material @ strain
    return total


class Beam(NamedTuple):
    """The first four have an item for each entry that an element adds to the stiffness matrix."""

    elements: np.ndarray
    unit_entries: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    load: np.ndarray
    smoothing: sparse.csr_array  # from the design to the densities


def half_beam(width: int, height: int, radius: float) -> Beam:
    """The right half of a beam that rests on its lower corners, and is pressed down in the middle of its top."""
    nodes = np.arange((height + 1) * (width + 1)).reshape(height + 1, width + 1)
    corners = np.stack([nodes[y : y + height, x : x + width].ravel() for x, y in CORNERS], axis=1)
    is_free, load = np.ones((nodes.size, 2), bool), np.zeros((nodes.size, 2))
    is_free[nodes[:, 0], 0] = is_free[nodes[0, -1], 1] = False
    load[nodes[-1, 0], 1] = -1
    unknowns = np.where(is_free, np.cumsum(is_free).reshape(-1, 2) - 1, -1)[corners].reshape(-1, 8)
    elements, i, j = np.nonzero((unknowns[:, :, None] >= 0) & (unknowns[:, None, :] >= 0))
    entries = element_stiffness()[i, j], unknowns[elements, i], unknowns[elements, j]
    return Beam(elements, *entries, load[is_free], density_filter(width, height, radius))


def density_filter(width: int, height: int, radius: float) -> sparse.csr_array:
    """A mean whose weights fall with distance. Without it, a checkerboard would pass for stiff."""
    weights, reach = sparse.csr_array((width * height, width * height)), math.ceil(radius) - 1
    for dy, dx in itertools.product(range(-reach, reach + 1), repeat=2):
        if (weight := radius - math.hypot(dx, dy)) > 0 and abs(dy) < height and abs(dx) < width:
            weights += weight * sparse.kron(sparse.eye_array(height, k=dy), sparse.eye_array(width, k=dx), "csr")
    return sparse.csr_array(sparse.diags_array(1 / weights.sum(axis=1)) @ weights)


def compliance(design: np.ndarray, beam: Beam) -> float:
    """The work that the load does. A stiffer beam has less."""
    stiffness = VOID_STIFFNESS + (beam.smoothing @ design) ** PENALTY
    entries, size = stiffness[beam.elements] * beam.unit_entries, len(beam.load)
    matrix = sparse.coo_array((entries, (beam.rows, beam.columns)), shape=(size, size)).tocsc()
    return beam.load @ spsolve(matrix, beam.load)


def volume(design: np.ndarray, beam: Beam) -> float:
    return np.mean(beam.smoothing @ design)


@lantern.diff
def improve(design: np.ndarray, beam: Beam, allowed: float) -> float:
    """One step of the optimality criteria, in place. Returns the compliance before it.

    Material moves to where it gains more than its price, which bisection sets so that the volume is `allowed`.
    """
    value, slopes = lantern.value_and_grad(compliance)(design, beam)
    gains = np.maximum(-slopes, 0) / lantern.grad(volume)(design, beam)
    least, most = np.maximum(design - MOVE_LIMIT, 0), np.minimum(design + MOVE_LIMIT, 1)
    low, high, trial = 1e-20 * value, 1e20 * value, design.copy()
    while high > low * (1 + 1e-6):
        price = np.sqrt(low * high)
        trial = np.clip(design * np.sqrt(gains / price), least, most)
        low, high = (price, high) if volume(trial, beam) > allowed else (low, price)
    design[:] = trial
    return value


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = parser_of("topology", __doc__, 100, is_random=False)
    parser.add_argument("--height", type=int, default=40, help="in elements; the span is six times it (default: 40)")
    parser.add_argument("--volume", type=float, default=0.5, help="the share that is material (default: %(default)s)")
    options = checked_options(parser, arguments)
    if options.height < 2 or not 0.01 <= options.volume <= 1:
        parser.error("--height must be at least 2, and --volume from 0.01 to 1")
    return options


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    width, height = 3 * options.height, options.height
    beam, design = half_beam(width, height, max(1.5, 0.06 * height)), np.full(width * height, options.volume)
    print(f"{len(design):,} elements, {len(beam.load):,} unknowns")
    history = np.array([improve(design, beam, options.volume) for _ in range(options.steps)])
    print(f"compliance with the material spread evenly: {history[0]:.1f}")
    print(f"compliance after {options.steps} steps: {compliance(design, beam):.1f}")
    print(f"volume: {volume(design, beam):.3f}")

    half = (beam.smoothing @ design).reshape(height, width)
    with result_plot(options.plot, history, "compliance", title="density of material") as axes:
        extent = -width, width, 0, height
        axes.imshow(np.hstack([half[:, ::-1], half]), "gray_r", vmin=0, vmax=1, origin="lower", extent=extent)
        axes.annotate("load", (0, height), (0, 1.4 * height), ha="center", arrowprops={"arrowstyle": "->"})
        axes.plot([-width, width], [-0.08 * height] * 2, "C0^", markersize=9)
        axes.set(xlim=(-1.05 * width, 1.05 * width), ylim=(-0.3 * height, 1.7 * height), xticks=[], yticks=[])


if __name__ == "__main__":
    main()

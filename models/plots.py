"""The command line and the figure of a program that ends by saving a plot."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from models.devices import DEVICES, require


def parse_options(
    name: str, description: str | None, steps: int, arguments: Sequence[str] | None
) -> argparse.Namespace:
    parser = parser_of(name, description, steps)
    parser.add_argument("--device", choices=DEVICES, default="cpu", help="where to train (default: %(default)s)")
    options = checked_options(parser, arguments)
    require(options.device)
    return options


def parser_of(name: str, description: str | None, steps: int, is_random: bool = True) -> argparse.ArgumentParser:
    """For a program that has options of its own, and runs only on the CPU."""
    parser = argparse.ArgumentParser(prog=f"python -m models.{name}", description=description)
    parser.add_argument("--steps", type=int, default=steps, help="updates to make (default: %(default)s)")
    if is_random:
        parser.add_argument("--seed", type=int, default=0, help="fixes the data and the first weights")
    parser.add_argument("--plot", type=Path, default=Path(f"{name}.png"), help="where to save (default: %(default)s)")
    return parser


def checked_options(parser: argparse.ArgumentParser, arguments: Sequence[str] | None) -> argparse.Namespace:
    options = parser.parse_args(arguments)
    for name, least in ("steps", 1), ("seed", 0):
        if getattr(options, name, least) < least:
            parser.error(f"--{name} must be at least {least}")
    formats = Figure().canvas.get_supported_filetypes()
    if not options.plot.parent.is_dir() or options.plot.suffix[1:].lower() not in formats:
        parser.error("--plot must be in a folder that exists, and end in a format such as .png, .svg or .pdf")
    return options


@contextmanager
def result_plot(path: Path, losses: np.ndarray, objective: str = "training loss", **labels: str) -> Iterator[Axes]:
    """Gives axes to draw the result on, and saves them beside the training curve."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    result, curve = figure.subplots(1, 2, width_ratios=(2, 1))
    yield result
    result.set(**labels)
    if result.get_legend_handles_labels()[1]:
        result.legend()
    curve.semilogy(losses, linewidth=0.8)
    curve.set(xlabel="step", ylabel=objective)
    figure.savefig(path)
    print(f"saved {path}")

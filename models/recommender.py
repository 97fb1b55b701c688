"""Predicts ratings by matrix factorisation. The loss names all of `u @ v.T`, and is computed only where it is rated."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

import lantern
from models.files import DataError
from models.plots import checked_options, parser_of, result_plot
from models.ratings import generated_ratings, read_ratings
from models.training import minimise

HELD_OUT = 10  # one rating in so many
RATE = 0.05


class Factors(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    user_biases: np.ndarray
    item_biases: np.ndarray


class Ratings(NamedTuple):
    values: sparse.csr_array  # less the mean of those that are trained on
    seen: sparse.csr_array  # `values != 0` would miss a rating that equals the mean


def errors(factors: Factors, ratings: Ratings) -> sparse.csr_array:
    u, v, user_biases, item_biases = factors
    return ratings.seen.multiply(u @ v.T + user_biases[:, None] + item_biases) - ratings.values


def loss(factors: Factors, ratings: Ratings, penalty: float) -> float:
    size = sum(np.sum(each * each) for each in factors)
    return (errors(factors, ratings).power(2).sum() + penalty * size) / ratings.seen.nnz


@lantern.diff
def root_mean_square_error(factors: Factors, ratings: Ratings) -> float:
    return np.sqrt(errors(factors, ratings).power(2).sum() / ratings.seen.nnz)


def split(everything: sparse.coo_array, rng: np.random.Generator) -> tuple[Ratings, Ratings]:
    """Those to train on, and those to hold out."""
    is_held_out = rng.permutation(everything.nnz) < everything.nnz // HELD_OUT
    values = everything.data - np.mean(everything.data[~is_held_out])

    def among(chosen: np.ndarray) -> Ratings:
        places = everything.row[chosen], everything.col[chosen]
        return Ratings(
            *(sparse.csr_array((x[chosen], places), everything.shape) for x in (values, np.ones_like(values)))
        )

    return among(~is_held_out), among(is_held_out)


def fitted(
    ratings: Ratings, rank: int, penalty: float, steps: int, rng: np.random.Generator
) -> tuple[Factors, np.ndarray]:
    """The factors, and each step's loss."""
    users, items = ratings.seen.shape
    u, v = rng.normal(0, 0.1, (users, rank)), rng.normal(0, 0.1, (items, rank))
    factors = Factors(u, v, np.zeros(users), np.zeros(items))
    return factors, minimise(loss, factors, RATE, steps, ratings, penalty)


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = parser_of("recommender", __doc__, 200)
    parser.add_argument("--data", type=Path, help="a MovieLens folder, or a file of users, items and ratings")
    parser.add_argument("--rank", type=int, default=16, help="factors of each user and item (default: %(default)s)")
    parser.add_argument("--penalty", type=float, default=14.0, help="on their squares (default: %(default)s)")
    options = checked_options(parser, arguments)
    if options.rank < 1 or not 0 <= options.penalty < math.inf:
        parser.error("--rank must be at least 1, and --penalty finite and at least 0")
    return options


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    rng = np.random.default_rng(options.seed)
    try:
        everything = read_ratings(options.data) if options.data else generated_ratings(rng)
    except DataError as error:
        sys.exit(str(error))
    if everything.nnz < HELD_OUT:
        sys.exit(f"{options.data} has {everything.nnz} ratings, and holding some out takes at least {HELD_OUT}")
    training, held_out = split(everything, rng)
    print(f"ratings from {options.data}" if options.data else "no --data, so these ratings are made up")
    users, items = everything.shape
    print(
        f"{users:,} users, {items:,} items; {training.seen.nnz:,} ratings to train on, {held_out.seen.nnz:,} held out"
    )

    biases, _ = fitted(training, 0, options.penalty, options.steps, rng)
    factors, losses = fitted(training, options.rank, options.penalty, options.steps, rng)
    scores = {
        "the mean rating": np.sqrt(np.mean(held_out.values.data**2)),
        "biases alone": root_mean_square_error(biases, held_out),
        f"biases and {options.rank} factors": root_mean_square_error(factors, held_out),
    }
    for name, score in scores.items():
        print(f"held-out RMSE of {name}: {score:.3f}")
    with result_plot(options.plot, losses, xlabel="held-out root mean square error") as axes:
        axes.bar_label(axes.barh(list(scores), list(scores.values()), height=0.5), fmt="%.3f", padding=3)
        axes.margins(x=0.15)


if __name__ == "__main__":
    main()

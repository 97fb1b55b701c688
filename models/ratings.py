"""Reads ratings in MovieLens's formats, or makes some up."""

from __future__ import annotations

import csv
import math
from array import array
from pathlib import Path

import numpy as np
from scipy import sparse

from models.files import DataError, read_text

FILE_NAMES = "ratings.csv", "ratings.dat", "u.data"
_COLUMNS = ("user",), ("movie", "item"), ("rating",)  # how the names in a header start


def read_ratings(path: Path) -> sparse.coo_array:
    """A row for each user and a column for each item, in the order in which they first appear."""
    if path.is_dir():
        if not (found := [path / name for name in FILE_NAMES if (path / name).is_file()]):
            raise DataError(f"{path} has none of {', '.join(FILE_NAMES)}")
        path = found[0]
    lines = read_text(path).replace("::", "\t").split("\n")
    first = next((line for line in lines if line.strip()), "")
    reader = csv.reader(lines, delimiter=next((mark for mark in "\t;," if mark in first), " "), skipinitialspace=True)
    users, items = dict[str, int](), dict[str, int]()
    rows, columns, values, line_numbers = array("i"), array("i"), array("d"), array("i")
    positions, width = None, 0
    try:
        for fields in ([field.strip() for field in row] for row in reader):
            if not any(fields):
                continue
            if not width:
                positions, width = _named_positions(fields), len(fields)
                if positions:
                    continue
            user, item, rating = _parsed(fields, positions or [0, 1, 2], width)
            rows.append(users.setdefault(user, len(users)))
            columns.append(items.setdefault(item, len(items)))
            values.append(rating)
            line_numbers.append(reader.line_num)
    except (ValueError, csv.Error) as error:
        raise DataError(f"{path}, line {reader.line_num}: {error}") from error
    if not values:
        raise DataError(f"{path} holds no ratings")
    _, firsts = np.unique(np.array(rows, np.int64) * len(items) + columns, return_index=True)
    if len(repeats := np.delete(line_numbers, firsts)):
        raise DataError(f"{path}, line {repeats[0]}: this user has rated this item before; keep one rating")
    return sparse.coo_array((np.array(values), (np.array(rows), np.array(columns))), (len(users), len(items)))


def _named_positions(fields: list[str]) -> list[int] | None:
    """None if the line is no header."""
    found = [[n for n, field in enumerate(fields) if field.lower().startswith(starts)] for starts in _COLUMNS]
    return [each[0] for each in found] if all(found) else None


def _parsed(fields: list[str], positions: list[int], width: int) -> tuple[str, str, float]:
    if width < len(positions):
        raise ValueError("expected a user, an item and a rating, between tabs, commas or `::`")
    if len(fields) <= max(positions) or any(fields[width:]):
        raise ValueError(f"it has {len(fields)} fields, and the first line {width}")
    user, item, text = (fields[position] for position in positions)
    if not (user and item):
        raise ValueError("the user or the item is missing")
    try:
        rating = float(text)
    except ValueError:
        rating = math.nan
    if not math.isfinite(rating):
        raise ValueError(f"the rating {text!r} is not a number such as 3.5")
    return user, item, rating


def generated_ratings(rng: np.random.Generator, users: int = 2000, items: int = 1000) -> sparse.coo_array:
    """One to five stars for 8% of the pairs, from biases, four hidden tastes and noise."""
    rows, columns = np.divmod(rng.choice(users * items, users * items * 8 // 100, replace=False), items)
    tastes, traits = rng.normal(0, 0.6, (users, 4)), rng.normal(0, 0.6, (items, 4))
    biases = rng.normal(0, 0.4, users)[rows] + rng.normal(0, 0.4, items)[columns]
    liking = 3.4 + biases + np.sum(tastes[rows] * traits[columns], axis=1) + rng.normal(0, 0.4, len(rows))
    return sparse.coo_array((np.clip(np.round(liking), 1, 5), (rows, columns)), (users, items))

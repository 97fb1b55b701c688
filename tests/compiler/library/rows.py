"""Calls a function on each row of some columns, compiled and plain. A string that is an argument is a constant."""

import pyarrow as pa

import lantern
from lantern.udfs.arguments import prepared, value_at

ERRORS = ValueError, IndexError, KeyError, TypeError, OverflowError, ZeroDivisionError


def on_row(f, columns, row):
    return f(*[value_at(column, row) for column in columns])


def columns_of(rows):
    return tuple(prepared(pa.array(column), "it") for column in zip(*rows, strict=True))


def outcome(f, *arguments):
    """As text, which tells apart the types of numbers, their last bits and the signs of zeros."""
    try:
        return repr(f(*arguments))
    except ERRORS as error:
        assert not isinstance(error, lantern.CompileError), error
        return type(error)


def check_rows(f, rows, backend=None):
    rows = [row if isinstance(row, tuple) else (row,) for row in rows]
    compiled, columns = lantern.diff(on_row, backend=backend), columns_of(rows)
    for number, row in enumerate(rows):
        assert outcome(compiled, f, columns, number) == outcome(f, *row), row

"""Python's `random`, with the same stream of numbers as CPython."""

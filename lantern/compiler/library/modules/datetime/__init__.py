"""Dates, naive datetimes and durations."""

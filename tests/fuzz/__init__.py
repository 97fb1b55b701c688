"""Random programs, compared with CPython and with finite differences."""

"""`functools.cache` and `lru_cache`."""

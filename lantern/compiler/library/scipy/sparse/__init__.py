"""Sparse matrices. `entries` computes with them, `objects` holds them as SciPy does, and the rest are SciPy's names."""

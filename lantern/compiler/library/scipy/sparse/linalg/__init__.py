"""`scipy.sparse.linalg`."""

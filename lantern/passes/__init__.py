"""Optimisations, one a file. `backends.pipeline` orders them."""

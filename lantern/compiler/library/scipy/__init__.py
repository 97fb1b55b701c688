"""SciPy, which is optional: each module here is imported once the program has imported its namesake."""

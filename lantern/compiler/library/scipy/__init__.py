"""SciPy, which is optional: each module or package here is imported once the program has imported its namesake."""

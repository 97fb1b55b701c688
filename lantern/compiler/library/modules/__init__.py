"""The standard library and other small packages. Each is imported once the program has imported its namesake."""

"""Programs built around known faults of differentiation tools. Each module lists its calls in CASES."""

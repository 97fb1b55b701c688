"""`np.random.Generator` over PCG64 and `RandomState` over MT19937, with the same streams of numbers as NumPy."""

"""Tools that show what becomes of a function, by the user's lines and names."""

"""Window functions, and the aggregate functions that need all the values of a group at once."""

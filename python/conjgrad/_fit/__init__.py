"""`least_squares` and its result."""

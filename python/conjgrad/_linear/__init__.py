"""`solve` and `LinearSystem`."""

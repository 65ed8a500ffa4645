"""Scores of results against labels, in NumPy alone."""

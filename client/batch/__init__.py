"""Scoring any number of images into a Parquet data set, and reading it back."""
